"""`typhoon.data`."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from dbnd_like.connectors.hooks.rows import QueryResult
from dbnd_like.errors import DbndError
from dbnd_like.flows.builtins.filesystem import Lines, bytes_of
from dbnd_like.reports.values import as_json
from targets import formats, tables
from targets.formats.base import File
from targets.target_config import TargetConfig

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["csv_to_dicts", "dicts_to_csv", "json_array_to_json_records", "json_dumps", "to_dataframe"]


def dicts_to_csv(data: Iterable[Mapping[str, object]], delimiter: str | None = None, dialect: str = "unix") -> str:
    """With a column for each key that any of them has."""
    rows = list(_records(data))
    if not all(isinstance(row, Mapping) for row in rows):
        raise DbndError(f"dicts_to_csv takes a list of mappings, and got {data!r:.60}.")
    text = io.StringIO()
    if names := list(dict.fromkeys(name for row in rows for name in row)):
        writer = csv.DictWriter(text, names, delimiter=delimiter or csv.get_dialect(dialect).delimiter, dialect=dialect)
        writer.writeheader()
        writer.writerows(rows)
    return text.getvalue()


def csv_to_dicts(
    data: object,
    fieldnames: Sequence[str] | None = None,
    delimiter: str | None = None,
    dialect: str | None = None,
    **options: object,
) -> list[dict[str, str]]:
    """Each cell as text. With `fieldnames` the first line is data too. `options` are those of loading a CSV file."""
    content = bytes_of(data, "read as CSV")
    if not content.strip():
        return []
    as_written = {"dtype": str, "keep_default_na": False, "skipfooter": 0}
    options = {"sep": delimiter, "names": fieldnames, **as_written, **options}
    if dialect:  # as in the csv module, a delimiter that is given wins over the dialect's
        options["dialect"] = csv.reader([], dialect, delimiter=delimiter or csv.get_dialect(dialect).delimiter).dialect
    frame = _load_csv(content, {"skiprows": 0, **options})
    if any(map(_is_unnamed, frame.columns[1:])):  # the first line may be a title
        frame = _load_csv(content, options)
    rows: list[Any] = frame.to_dict("records")
    return rows


def _is_unnamed(column: object) -> bool:
    return str(column).startswith("Unnamed: ")


def _load_csv(content: bytes, options: dict[str, object]) -> pd.DataFrame:
    """Without the empty columns that separators at the ends of lines make."""
    import pandas as pd

    from targets.loading import TableLoad
    from targets.tables.selection import Selection

    csv_format = formats.require("", TargetConfig("csv"))[0]
    file = File("the batch", csv_format, options, lambda: nullcontext(io.BytesIO(content)))
    frame: pd.DataFrame = TableLoad(file.name, [file], pd.DataFrame, Selection()).whole().fillna("")
    return frame.drop(columns=[name for name in frame.columns if _is_unnamed(name) and frame[name].eq("").all()])


def to_dataframe(data: Any) -> pd.DataFrame:
    """Of records, a mapping of columns, another kind of table, or a batch of a query."""
    import pandas as pd

    if isinstance(data, QueryResult):
        return pd.DataFrame(data.batch, columns=list(data.columns))
    return tables.convert(data, pd.DataFrame) if tables.is_table(data) else pd.DataFrame(data)


def json_array_to_json_records(data: Iterable[object]) -> str:
    """A line of JSON for each item."""
    records = _records(data)
    if isinstance(records, str | bytes | Mapping) or not isinstance(records, Iterable):
        raise DbndError(f"json_array_to_json_records takes a list, and got {data!r:.60}. Parse JSON with json.loads.")
    return Lines("\n".join(map(json_dumps, records)))


def json_dumps(batch: object) -> str:
    return json.dumps(as_json(_records(batch), lambda one: _records(one) if tables.is_table(one) else None))


def _records(data: Any) -> Any:
    """The rows of a table or of a query's batch as mappings; anything else as it is."""
    if isinstance(data, QueryResult):
        return [dict(zip(data.columns, row, strict=True)) for row in data.batch]
    if not tables.is_table(data):
        return data
    from targets.tables.frames import to_dicts

    frame = to_dataframe(data)
    return to_dicts(frame.reset_index() if any(frame.index.names) else frame)
