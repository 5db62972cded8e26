"""Text, bytes, numpy arrays and pickles."""

from __future__ import annotations

import io
import pickle
from typing import IO, Any, get_origin

from targets import tables, unpickling
from targets.errors import TargetError


def read_txt(stream: IO[bytes], hint: Any, encoding: str = "utf-8-sig") -> Any:
    if tables.is_table_type(hint):
        raise TargetError("it is text, not a table. Give its format, such as csv, or a pattern that leaves it out.")
    text = stream.read().decode(encoding)
    if (get_origin(hint) or hint) is list:
        return [line.removesuffix("\n") for line in io.StringIO(text, newline=None)]
    return text


def write_txt(value: Any, stream: IO[bytes], encoding: str = "utf-8") -> None:
    if tables.is_table(value):
        raise TargetError("a table is not text. Choose a format such as csv.")
    text = "".join(f"{line}\n" for line in value) if isinstance(value, list | tuple) else value
    stream.write(text if isinstance(text, bytes) else str(text).encode(encoding))


def read_bytes(stream: IO[bytes], hint: Any) -> bytes:
    return stream.read()


def write_bytes(value: Any, stream: IO[bytes]) -> None:
    if not isinstance(value, bytes | bytearray | memoryview):
        raise TargetError(f"a {type(value).__name__} is not bytes. Choose another format.")
    stream.write(value)


def read_npy(stream: IO[bytes], hint: Any, **options: Any) -> Any:
    import numpy as np

    # Shown only `read`, numpy does not go round a decompressor to the file's descriptor.
    source: Any = type("Source", (), {"read": stream.read})
    return np.lib.format.read_array(source, **{"allow_pickle": False, **options})


def write_npy(value: Any, stream: IO[bytes], **options: Any) -> None:
    import numpy as np

    is_converted = tables.is_table(value) or (isinstance(value, list | tuple) and not any(map(tables.is_table, value)))
    array = tables.convert(value, np.ndarray) if is_converted else np.asarray(value)
    sink: Any = type("Sink", (), {"write": stream.write})
    np.lib.format.write_array(sink, array, **{"allow_pickle": False, **options})


def read_pickle(stream: IO[bytes], hint: Any, **options: Any) -> Any:
    return unpickling.Unpickler(stream, **options).load()


def write_pickle(value: Any, stream: IO[bytes], **options: Any) -> None:
    pickle.dump(value, stream, **options)
