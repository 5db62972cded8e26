"""Readers and writers of the built-in formats."""

from __future__ import annotations

import json
import pickle
from typing import IO, Any

from targets.tables import convert, is_table


def _frame(value: Any) -> Any:
    import pandas as pd

    return convert(value, pd.DataFrame)


def read_csv(stream: IO[bytes], hint: Any, **options: Any) -> Any:
    import pandas as pd

    return pd.read_csv(stream, **options)


def write_csv(value: Any, stream: IO[bytes], **options: Any) -> None:
    frame = _frame(value)
    frame.to_csv(stream, **{"index": any(name is not None for name in frame.index.names), **options})


def read_tsv(stream: IO[bytes], hint: Any, **options: Any) -> Any:
    return read_csv(stream, hint, **{"sep": "\t", **options})


def write_tsv(value: Any, stream: IO[bytes], **options: Any) -> None:
    write_csv(value, stream, **{"sep": "\t", **options})


def read_parquet(stream: IO[bytes], hint: Any, **options: Any) -> Any:
    import pandas as pd

    return pd.read_parquet(stream, **options).copy()


def write_parquet(value: Any, stream: IO[bytes], **options: Any) -> None:
    _frame(value).to_parquet(stream, **options)


def read_txt(stream: IO[bytes], hint: Any, encoding: str = "utf-8-sig") -> Any:
    text = stream.read().decode(encoding)
    return text.splitlines() if hint is list else text


def write_txt(value: Any, stream: IO[bytes], encoding: str = "utf-8") -> None:
    if is_table(value):
        raise TypeError("a table is not text; choose a format such as csv")
    text = "".join(f"{line}\n" for line in value) if isinstance(value, list | tuple) else str(value)
    stream.write(text.encode(encoding))


def read_json(stream: IO[bytes], hint: Any, **options: Any) -> Any:
    return json.load(stream, **options)


def write_json(value: Any, stream: IO[bytes], **options: Any) -> None:
    if is_table(value):
        _frame(value).to_json(stream, **{"orient": "records", "date_format": "iso", **options})
    else:
        stream.write(json.dumps(value, **options).encode())


def read_yaml(stream: IO[bytes], hint: Any) -> Any:
    import yaml

    return yaml.safe_load(stream)


def write_yaml(value: Any, stream: IO[bytes], **options: Any) -> None:
    import yaml

    yaml.safe_dump(value, stream, encoding="utf-8", **options)


def read_pickle(stream: IO[bytes], hint: Any, **options: Any) -> Any:
    return pickle.load(stream, **options)


def write_pickle(value: Any, stream: IO[bytes], **options: Any) -> None:
    pickle.dump(value, stream, **options)
