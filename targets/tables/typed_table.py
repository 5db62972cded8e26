"""Tables held to a schema."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date, datetime, timedelta
from enum import Enum
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from targets import tables
from targets.errors import TargetError, closest, explained
from targets.formats.csv.options import Options
from targets.tables import frames
from targets.tables.schema import Field, Schema, is_record
from targets.tables.typed_column import Column, Habits, Misfit
from targets.threads import in_order

_SPELLING = ("decimal", "thousands", "date_format", "dayfirst", "true_values", "false_values")
_LEAST_TO_SPREAD = 50_000  # rows
_NOT_TEXT = ("integer", "floating", "boolean", "mixed-integer", "mixed-integer-float")


class Piece(NamedTuple):
    """Rows of one file, or of a value in memory."""

    table: Any
    source: str = ""
    options: Mapping[str, Any] = {}
    separator: str | None = None


class Reader:
    """`survey` learns from a piece how its file spells numbers and dates; `convert` uses what has been learnt."""

    def __init__(self, schema: Schema, only: list[str] | None = None) -> None:
        self.schema = schema
        self._fields = [field for field in schema.fields if only is None or field.name in only]
        self._habits: dict[str, dict[str, Habits]] = defaultdict(lambda: defaultdict(Habits))
        self._overall: dict[str, Habits] = defaultdict(Habits)
        self._rows: dict[str, int] = defaultdict(int)

    def survey(self, piece: Piece) -> dict[str, tuple[Any, Column]]:
        columns = self._columns(piece)
        spread: Any = in_order if len(piece.table) > _LEAST_TO_SPREAD else map
        for name, found in zip(columns, spread(Column.survey, (one for _, one in columns.values())), strict=True):
            habits = self._habits[piece.source][name]
            habits.marks |= found.marks
            habits.orders = found.orders | habits.orders
            self._overall[name].marks |= habits.marks
            self._overall[name].orders |= habits.orders
        return columns

    def convert(self, piece: Piece, columns: dict[str, tuple[Any, Column]] | None = None) -> Any:
        """A pandas frame of just the schema's columns. `columns` is what `survey` gave for this piece."""
        columns = columns or self._columns(piece)
        own, converted = self._habits[piece.source], {}
        neighbours = set().union(*(habits.marks for habits in own.values()))
        for name, (heading, column) in columns.items():
            overall = self._overall[name]
            orders = own[name].orders or (overall.orders if len(overall.orders) == 1 else {})
            try:
                converted[name] = column.converted(own[name].marks or neighbours or overall.marks, orders)
            except Misfit as misfit:
                row = self._rows[piece.source] + misfit.row + 1
                raise TargetError(f"row {row:,}, column {heading!r}: {misfit.problem}.") from None
        self._rows[piece.source] += len(piece.table)
        frame = pd.DataFrame(converted, copy=False)
        if isinstance(piece.table, pd.DataFrame) and not set(piece.table.index.names) & {
            h for h, _ in columns.values()
        }:
            frame.index = piece.table.index
        return frame

    def together(self, pieces: list[Piece]) -> list[Any]:
        """Frames for all the pieces, which settle each other's spellings."""
        if len(pieces) > 1 and (frame := self._as_one(pieces)) is not None:
            return [frame]
        surveyed = []
        converted: list[Any] = []
        for piece in pieces:
            with explained("read", piece.source):
                surveyed.append(self.survey(piece))
        for piece in pieces:
            with explained("read", piece.source):
                converted.append(self.convert(piece, surveyed[len(converted)]))
            surveyed[len(converted) - 1] = {}
        return converted

    def _as_one(self, pieces: list[Piece]) -> Any:
        """Many like parts in one go. None if they differ, or if an error has to be traced to its part."""
        first = pieces[0]
        for piece in pieces:
            is_alike = isinstance(piece.table, pa.Table) and piece.table.schema.equals(first.table.schema)
            if not is_alike or (piece.options, piece.separator) != (first.options, first.separator):
                return None
        whole = first._replace(table=pa.concat_tables(piece.table for piece in pieces))
        trial = Reader(self.schema, [field.name for field in self._fields])
        try:
            columns = trial.survey(whole)
            has_commas = any("," in habits.marks for habits in trial._overall.values())
            return None if has_commas and first.separator != ";" else trial.convert(whole, columns)
        except TargetError:
            return None

    def whole(self, value: Any) -> Any:
        piece = Piece(frames.to_table(value))
        return self.convert(piece, self.survey(piece))

    def _columns(self, piece: Piece) -> dict[str, tuple[Any, Column]]:
        table = piece.table
        if isinstance(table, pd.DataFrame) and any(name not in (None, *table.columns) for name in table.index.names):
            table = table.reset_index()
        names = frames.names_of(table)
        found = self.schema._replace(fields=tuple(self._fields)).match(names)
        options = Options({name: piece.options[name] for name in _SPELLING if name in piece.options})
        columns = {}
        for field in self._fields:
            heading = found.get(field.name, field.heading)
            if field.name not in found and field.default is None and (names or len(table)):
                raise TargetError(
                    f"there is no column {field.heading!r}, which {self.schema.record.__name__} needs. "
                    + closest(field.heading, map(str, names))
                )
            if field.name in found:
                given = table[heading]
            else:
                given = pd.Series([field.default() for _ in range(len(table))], dtype=object)
            columns[field.name] = heading, Column(given, field, options, piece.separator)
        return columns


def finish(frame: Any, hint: Any, schema: Schema) -> Any:
    """A converted frame as what `hint` names."""
    fields = [field for field in schema.fields if field.name in frame.columns]
    if tables.class_of(hint) is list:
        return list(_records(frame, schema, fields))
    if not tables.type_name(hint).startswith(("pyarrow", "polars")):
        return frames.to_type(frame, hint)
    table = frames.to_arrow(frame, index=False).replace_schema_metadata()
    for field in fields:
        if field.type is date:
            table = table.set_column(
                table.column_names.index(field.name), field.name, table[field.name].cast(pa.date32())
            )
    return frames.to_type(table, hint)


def _records(frame: Any, schema: Schema, fields: list[Field]) -> Iterator[Any]:
    columns = [_objects(frame[field.name], field) for field in fields]
    arguments = [field.argument for field in fields]
    for row, values in enumerate(zip(*columns, strict=True), 1):
        try:
            yield schema.record(**dict(zip(arguments, values, strict=True)))
        except (TypeError, ValueError) as error:
            said = str(error.args[0] if error.args else error).rstrip(".")
            raise TargetError(f"row {row:,} is not a valid {schema.record.__name__}: {said}. Fix the row.") from error


def _objects(column: Any, field: Field) -> list[Any]:
    kind = field.type
    if kind in (date, datetime, timedelta):
        array = pa.array(column, from_pandas=True)
        exact = pa.timestamp("us", array.type.tz) if kind is datetime else pa.duration("us")
        return array.cast(pa.date32() if kind is date else exact, safe=False).to_pylist()  # type: ignore[no-any-return]
    [values] = frames.to_lists(column.to_frame())
    if isinstance(kind, type) and issubclass(kind, Enum):
        return [value if value is None else kind(value) for value in values]
    if is_record(kind):
        return [tables.convert([one], list[kind])[0] if isinstance(one, dict) else one for one in values]  # type: ignore[valid-type]
    return values


def check(value: Any, schema: Schema) -> None:
    """Raise unless a function's result has the schema's columns, and holds values of their types."""
    table = frames.to_table(value)
    Reader(schema).whole(table)
    names = schema.match(frames.names_of(table))
    for field in schema.fields:
        if (name := names.get(field.name)) is None or field.type not in (int, float, bool, str):
            continue
        column = table[name] if isinstance(table, pd.DataFrame) else frames.to_series(table[name])
        column = column.reset_index(drop=True).dropna()
        found = pd.api.types.infer_dtype(column)
        is_wrong = found == "string" if field.type in (int, float, bool) else field.type is str and found in _NOT_TEXT
        if is_wrong and len(column):
            raise TargetError(
                f"row {column.index[0] + 1:,}, column {name!r}: {column.iloc[:1].tolist()[0]!r:.80} is not "
                f"of type {field.type_name}. Convert the column, or change the field's type."
            )
