"""JSON, JSON Lines and YAML."""

from __future__ import annotations

import io
import json
import os
from collections import Counter
from collections.abc import Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import islice
from typing import IO, TYPE_CHECKING, Any
from uuid import UUID

from targets import limits, private_apis, tables
from targets.errors import TargetError
from targets.formats.base import decoded
from targets.tables.schema import is_record, values_of

if TYPE_CHECKING:
    import pandas as pd

    from targets.formats.base import Request
    from targets.tables.frames import Table

_LINES_A_CHUNK = 50_000


def read_json(stream: IO[bytes], hint: object, encoding: str | None = None, **options: Any) -> Any:
    text = decoded(stream.read(), encoding)
    if options and tables.is_table_type(hint):
        import pandas as pd

        return pd.read_json(io.StringIO(text), **{"dtype": False, "precise_float": True, **options})
    try:
        value = _parsed(text, _decoder(**(_as_table(options) if tables.is_table_type(hint) else options)))
    except json.JSONDecodeError as error:
        has_more = private_apis.is_extra_json(error)
        advice = "If it has a value a line, give the format jsonl" if has_more else _advice(error)
        raise TargetError(f"line {error.lineno:,} is not valid JSON ({error.msg}). {advice}.") from None
    is_split = isinstance(value, dict) and {"columns", "data"} <= value.keys() <= {"columns", "data", "index"}
    return _from_split(**value) if is_split and tables.is_table_type(hint) else value


def _from_split(columns: list[object], data: list[object], index: list[object] | None = None) -> pd.DataFrame:
    """What pandas writes with `orient="split"`."""
    import pandas as pd

    from targets.tables.frames import from_plain, to_pandas

    frame = to_pandas(from_plain(data)).set_axis(columns, axis=1) if data else pd.DataFrame(columns=columns)
    return frame if index is None else frame.set_axis(index)


def write_json(value: object, stream: IO[bytes], **options: Any) -> None:
    if tables.is_table(value) and options.keys() - {"indent", "sort_keys", "ensure_ascii"}:
        from targets.tables.frames import to_pandas

        usual = {"orient": "records", "date_format": "iso", "double_precision": 15}
        stream.write(to_pandas(value).to_json(**{**usual, **options}).encode())
    else:
        stream.write(json.dumps(value, **{"default": _plain, "ensure_ascii": False, **options}).encode())


def read_jsonl(stream: IO[bytes], hint: object, **options: Any) -> list[Any]:
    return list(_lines(stream, **options))


def scan_jsonl(stream: IO[bytes], request: Request, **options: object) -> Iterator[Table]:
    from targets.tables.frames import from_plain

    values = _lines(stream, **_as_table(options))
    first = list(islice(values, _LINES_A_CHUNK))
    is_array = len(first) == 1 and type(first[0]) is list and all(type(one) is dict for one in first[0])
    yield from_plain(first[0] if is_array else first)  # JSON on one line, under this extension
    while batch := list(islice(values, _LINES_A_CHUNK)):
        yield from_plain(batch)


def write_jsonl(value: object, stream: IO[bytes], **options: Any) -> None:
    encode = json.JSONEncoder(**{"default": _plain, "ensure_ascii": False, **options}).encode
    for piece in tables.pieces_of(value):
        plain = _plain(piece) if tables.is_table(piece) else piece
        rows = plain if isinstance(plain, list | tuple) else [plain]
        stream.write("".join(f"{encode(row)}\n" for row in rows).encode())


def read_yaml(stream: IO[bytes], hint: object, encoding: str | None = None) -> Any:
    from targets.formats import yaml_nodes

    def refuse(error: TargetError) -> None:
        raise error

    with yaml_nodes.parsed(decoded(stream.read(), encoding).encode(), refuse, words_are_text=True) as (loader, node):
        return node and loader.construct_document(node)


def write_yaml(value: object, stream: IO[bytes], **options: Any) -> None:
    import yaml

    from targets.formats.yaml_nodes import EXPONENT, STANDARD

    class Dumper(yaml.SafeDumper):
        pass

    Dumper.add_implicit_resolver(f"{STANDARD}float", EXPONENT, list("-+.0123456789"))  # so that such text is quoted
    Dumper.add_representer(None, lambda dumper, one: dumper.represent_data(_plain(one)))
    stream.write(yaml.dump(value, None, Dumper, **{"sort_keys": False, "allow_unicode": True, **options}).encode())


def _lines(stream: IO[bytes], encoding: str = "utf-8-sig", **options: Any) -> Iterator[object]:
    decoder = _decoder(**options)
    with io.TextIOWrapper(stream, encoding) as text:
        for number, line in enumerate(text, 1):
            try:
                if not line.isspace():
                    yield _parsed(line, decoder)
            except json.JSONDecodeError as error:
                is_opening = number == 1 and line.strip() in ("[", "{", "[{")
                advice = "If the whole file is one value, give the format json" if is_opening else _advice(error)
                raise TargetError(f"line {number:,} is not valid JSON ({error.msg}). {advice}.") from None
            except TargetError as error:
                raise TargetError(f"line {number:,}: {error}") from None


def _decoder(cls: type[json.JSONDecoder] = json.JSONDecoder, **options: Any) -> json.JSONDecoder:
    return cls(**options)


def _as_table(options: dict[str, object]) -> dict[str, Any]:
    return options if "object_hook" in options else {"object_pairs_hook": _record, **options}


def _record(pairs: list[tuple[str, object]]) -> dict[str, object]:
    record = dict(pairs)
    if len(record) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise TargetError(f"a record has the key {key!r} twice, so a value would be lost. Rename or remove one.")
    return record


def _parsed(text: str, decoder: json.JSONDecoder) -> Any:
    try:
        value = decoder.decode(text)
    except RecursionError:
        raise _too_deep() from None
    level = [value] if len(text) > 2 * limits.NESTING and isinstance(value, dict | list) else []
    for _ in range(limits.NESTING):
        if not level:
            break
        members = (one.values() if isinstance(one, dict) else one for one in level)
        level = [inner for values in members for inner in values if type(inner) in (dict, list)]
    if level:
        raise _too_deep()
    return value


def _advice(error: json.JSONDecodeError) -> str:
    """The parser says what it expected, and not what it found."""
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip()
    if not after:
        return "It ends too early: save it again" if before else "It is empty: save it again"
    if before.endswith(",") and after.startswith(("]", "}")):
        return f"Remove the comma before column {error.colno:,}"
    if after.startswith(("//", "/*", "#")):
        return "Remove the comment, since JSON has none"
    return "Put text in double quotes" if after.startswith("'") else f"Fix it at column {error.colno:,}"


def _too_deep() -> TargetError:
    return TargetError(f"it nests deeper than the limit of {limits.NESTING} levels. Flatten it.")


def _plain(value: Any) -> object:
    """What stands for a value that JSON and YAML lack."""
    if type(value).__module__ == "numpy":
        # Python has no nanoseconds, so numpy would give bare integers.
        return (value.astype(str) if str(value.dtype).endswith("[ns]") else value).tolist()
    if tables.is_table(value):
        from targets.formats.headers import FLATTEN
        from targets.tables.frames import to_records

        records = to_records(value)
        if any(type(name) is tuple for name in next(iter(records), ())):
            raise TargetError(FLATTEN)
        return records
    if is_record(type(value)):
        return values_of(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, Decimal | UUID | timedelta | os.PathLike):
        return str(value)
    raise TargetError(f"this format cannot hold a {type(value).__name__}. Convert it, or choose pickle.")
