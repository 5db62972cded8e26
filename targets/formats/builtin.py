"""The built-in formats. To add one, write its reader and writer here, and give it a row in `FORMATS`.

Every program imports this module, so a function imports its library itself. A large format has a module of its own,
whose functions the row names by address.
"""

from __future__ import annotations

import io
import pickle
from functools import partial
from types import SimpleNamespace
from typing import IO, Any, get_origin

from targets import tables, unpickling
from targets.errors import TargetError
from targets.formats.base import Format, decoded


def read_txt(stream: IO[bytes], hint: object, encoding: str | None = None) -> str | list[str]:
    if tables.is_table_type(hint):
        raise TargetError("it is text, not a table. Give its format, such as csv, or a pattern that leaves it out.")
    text = decoded(stream.read(), encoding)
    if (get_origin(hint) or hint) is list:
        return [line.removesuffix("\n") for line in io.StringIO(text, newline=None)]
    return text


def write_txt(value: object, stream: IO[bytes], encoding: str = "utf-8") -> None:
    if tables.is_table(value):
        raise TargetError("a table is not text. Choose a format such as csv.")
    text = "".join(f"{line}\n" for line in value) if isinstance(value, list | tuple) else value
    stream.write(text if isinstance(text, bytes) else str(text).encode(encoding))


def read_bytes(stream: IO[bytes], hint: object) -> bytes:
    return stream.read()


def write_bytes(value: object, stream: IO[bytes]) -> None:
    if not isinstance(value, bytes | bytearray | memoryview):
        raise TargetError(f"a {type(value).__name__} is not bytes. Choose another format.")
    stream.write(value)


def read_npy(stream: IO[bytes], hint: object, **options: Any) -> object:
    import numpy as np

    # Shown only `read`, numpy does not go round a decompressor to the file's descriptor.
    source: Any = SimpleNamespace(read=stream.read)
    return np.lib.format.read_array(source, **{"allow_pickle": False, **options})


def write_npy(value: Any, stream: IO[bytes], **options: Any) -> None:
    import numpy as np

    is_converted = tables.is_table(value) or (isinstance(value, list | tuple) and not any(map(tables.is_table, value)))
    array = tables.convert(value, np.ndarray) if is_converted else np.asarray(value)
    sink: Any = SimpleNamespace(write=stream.write)
    np.lib.format.write_array(sink, array, **{"allow_pickle": False, **options})


def read_pickle(stream: IO[bytes], hint: object, **options: Any) -> object:
    return unpickling.Unpickler(stream, **options).load()


def write_pickle(value: object, stream: IO[bytes], **options: Any) -> None:
    pickle.dump(value, stream, **options)


def is_figure(value: object) -> bool:
    return any(hasattr(type(value), method) for method in ("savefig", "get_figure", "to_plotly_json"))


def read_image(stream: IO[bytes], hint: object) -> bytes:
    if tables.is_table_type(hint):
        raise TargetError(
            "it is an image, not a table. Take it as bytes or a Path, or give a pattern that leaves it out."
        )
    return stream.read()


def write_image(kind: str, value: object, stream: IO[bytes], **options: Any) -> None:
    from targets.formats import figures

    figures.write_image(kind, value, stream, **options)


FORMATS = (
    *(Format(kind, (kind,), read_image, partial(write_image, kind)) for kind in ("png", "svg", "pdf", "webp")),
    Format("jpeg", ("jpg", "jpeg"), read_image, partial(write_image, "jpeg")),
    Format("txt", ("txt", "text", "md", "log", "sql", "html"), read_txt, write_txt),
    Format("bytes", ("bin",), read_bytes, write_bytes),
    Format("npy", ("npy",), read_npy, write_npy, is_binary=True),
    Format("pickle", ("pickle", "pkl"), read_pickle, write_pickle, is_binary=True),
    Format("json", ("json",), "targets.formats.documents:read_json", "targets.formats.documents:write_json"),
    Format("yaml", ("yaml", "yml"), "targets.formats.documents:read_yaml", "targets.formats.documents:write_yaml"),
    Format(
        "jsonl",
        ("jsonl", "ndjson"),
        reader="targets.formats.documents:read_jsonl",
        writer="targets.formats.documents:write_jsonl",
        scanner="targets.formats.documents:scan_jsonl",
        writes_chunks=True,
    ),
    Format(
        "csv",
        ("csv", "psv"),
        writer="targets.formats.csv.writer:write_csv",
        footer="targets.formats.csv.blocks:footer_of",
        separator=",",
        writes_chunks=True,
        holds_table=True,
    ),
    Format(
        "tsv",
        ("tsv", "tab"),
        writer="targets.formats.csv.writer:write_tsv",
        footer="targets.formats.csv.blocks:footer_of",
        separator="\t",
        writes_chunks=True,
        holds_table=True,
    ),
    Format(
        "parquet",
        ("parquet", "pq"),
        writer="targets.formats.columnar:write_parquet",
        scanner="targets.formats.columnar:scan_parquet",
        is_binary=True,
        writes_chunks=True,
        holds_table=True,
    ),
    Format("db", ("dbrows",), scanner="targets.formats.table_copies:scan_copy", is_binary=True, holds_table=True),
    Format("delta", ("delta",), scanner="targets.formats.delta:scan_delta", holds_table=True),
    Format(
        "feather",
        ("feather", "arrow", "ipc"),
        writer="targets.formats.columnar:write_feather",
        scanner="targets.formats.columnar:scan_feather",
        is_binary=True,
        writes_chunks=True,
        holds_table=True,
    ),
    Format(
        "excel",
        ("xlsx",),
        writer="targets.formats.excel.writer:write_excel",
        scanner="targets.formats.excel.reader:scan_excel",
        footer="targets.formats.excel.reader:footer_of",
        read_only_extensions=("xlsm", "xlsb", "xls", "ods"),
        holds_table=True,
    ),
    Format(
        "sharded",
        ("sharded",),
        reader="targets.sharded.format:load",
        writer="targets.sharded.format:dump",
        holds_table=True,
        whole_path=True,
    ),
)
