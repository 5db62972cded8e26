"""Tables held to a schema."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from enum import Enum
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from targets.errors import TargetError, closest, explained
from targets.tables import frames, hints
from targets.tables.frames import Table
from targets.tables.parsing.notation import DATE_OPTIONS, NUMBER_OPTIONS, Notation
from targets.tables.schema import Field, Schema, is_record, schema_of
from targets.tables.typed_column import BadValue, Conventions, TypedColumn
from targets.threads import in_order

_LEAST_TO_SPREAD = 50_000  # rows
_NOT_TEXT = ("integer", "floating", "boolean", "mixed-integer", "mixed-integer-float")

_Columns = dict[str, tuple[Hashable, TypedColumn]]  # by field, each with its heading in the table


class Piece(NamedTuple):
    """Rows of one file, or of a value in memory."""

    table: Table
    source: str = ""
    options: Mapping[str, Any] = {}
    separator: str | None = None


class SchemaConverter:
    """`survey` learns from a piece how its file spells numbers and dates; `convert` uses what has been learnt."""

    def __init__(self, schema: Schema, only: list[str] | None = None) -> None:
        self.schema = schema
        self.fields = [field for field in schema.fields if only is None or field.name in only]
        self._by_source: dict[str, dict[str, Conventions]] = defaultdict(lambda: defaultdict(Conventions))
        self._overall: dict[str, Conventions] = defaultdict(Conventions)
        self._rows: dict[str, int] = defaultdict(int)

    def survey(self, piece: Piece) -> _Columns:
        columns = self._columns(piece)
        each = [one for _, one in columns.values()]
        is_large = len(piece.table) > _LEAST_TO_SPREAD
        surveys = in_order(TypedColumn.survey, each) if is_large else map(TypedColumn.survey, each)
        for name, found in zip(columns, surveys, strict=True):
            shown = self._by_source[piece.source][name]
            shown.marks |= found.marks
            shown.orders = found.orders | shown.orders
            self._overall[name].marks |= shown.marks
            self._overall[name].orders |= shown.orders
        return columns

    def convert(self, piece: Piece, columns: _Columns | None = None) -> pd.DataFrame:
        """A pandas frame of just the schema's columns. `columns` is what `survey` gave for this piece."""
        columns = columns or self._columns(piece)
        own, converted = self._by_source[piece.source], {}
        neighbours = set().union(*(shown.marks for shown in own.values()))
        for name, (heading, column) in columns.items():
            overall = self._overall[name]
            orders = own[name].orders or (overall.orders if len(overall.orders) == 1 else {})
            try:
                converted[name] = column.converted(own[name].marks or neighbours or overall.marks, orders)
            except BadValue as bad:
                row = self._rows[piece.source] + bad.row + 1
                raise TargetError(f"row {row:,}, column {heading!r}: {bad.problem}.") from None
        self._rows[piece.source] += len(piece.table)
        frame = pd.DataFrame(converted, copy=False)
        headings = {heading for heading, _ in columns.values()}
        if isinstance(piece.table, pd.DataFrame) and headings.isdisjoint(piece.table.index.names):
            frame.index = piece.table.index
        return frame

    def together(self, pieces: list[Piece]) -> list[pd.DataFrame]:
        """Frames for all the pieces, which settle each other's spellings."""
        if len(pieces) > 1 and (frame := self._as_one(pieces)) is not None:
            return [frame]
        surveyed: deque[_Columns] = deque()
        for piece in pieces:
            with explained("read", piece.source):
                surveyed.append(self.survey(piece))
        converted = []
        for piece in pieces:
            with explained("read", piece.source):
                converted.append(self.convert(piece, surveyed.popleft()))  # which frees what the survey worked out
        return converted

    def _as_one(self, pieces: list[Piece]) -> pd.DataFrame | None:
        """Many like parts in one go. None if they differ, or if an error has to be traced to its part."""
        first = pieces[0]
        for piece in pieces:
            is_alike = isinstance(piece.table, pa.Table) and piece.table.schema.equals(first.table.schema)
            if not is_alike or (piece.options, piece.separator) != (first.options, first.separator):
                return None
        whole = first._replace(table=pa.concat_tables(piece.table for piece in pieces))
        trial = SchemaConverter(self.schema, [field.name for field in self.fields])
        try:
            columns = trial.survey(whole)
            has_commas = any("," in shown.marks for shown in trial._overall.values())
            return None if has_commas and first.separator != ";" else trial.convert(whole, columns)
        except TargetError:
            return None

    def whole(self, value: object) -> pd.DataFrame:
        piece = Piece(frames.to_table(value))
        return self.convert(piece, self.survey(piece))

    def to_type(self, frame: pd.DataFrame, hint: object) -> Any:
        """A converted frame as what `hint` names."""
        fields = [field for field in self.fields if field.name in frame.columns]
        if hints.class_of(hint) is list:
            return list(_records(frame, self.schema, fields))
        if not hints.holds_arrow(hint):
            return frames.to_type(frame, hint)
        table = frames.to_arrow(frame, index=False).replace_schema_metadata()
        for name in (field.name for field in fields if field.type is date):
            table = table.set_column(table.column_names.index(name), name, table[name].cast(pa.date32()))
        return frames.to_type(table, hint)

    def _columns(self, piece: Piece) -> _Columns:
        table = piece.table
        if isinstance(table, pd.DataFrame) and any(name not in (None, *table.columns) for name in table.index.names):
            table = table.reset_index()
        names = frames.names_of(table)
        found = self.schema._replace(fields=tuple(self.fields)).match(names)
        notation = Notation({name: piece.options.get(name) for name in NUMBER_OPTIONS + DATE_OPTIONS})
        columns = {}
        for field in self.fields:
            heading = found.get(field.name, field.heading)
            if field.name in found:
                given = table[heading]
            elif field.default:
                given = pd.Series([field.default() for _ in range(len(table))], dtype=object)
            elif not names and not len(table):
                given = pd.Series([], dtype=object)
            else:
                raise TargetError(
                    f"there is no column {field.heading!r}, which {self.schema.record.__name__} needs. "
                    + closest(field.heading, map(str, names))
                )
            columns[field.name] = heading, TypedColumn(given, field, notation, piece.separator)
        return columns


def _records(frame: pd.DataFrame, schema: Schema, fields: list[Field]) -> Iterator[object]:
    columns = [_objects(frame[field.name], field) for field in fields]
    arguments = [field.argument for field in fields]
    for row, values in enumerate(zip(*columns, strict=True), 1):
        try:
            yield schema.record(**dict(zip(arguments, values, strict=True)))
        except (TypeError, ValueError) as error:
            said = str(error.args[0] if error.args else error).rstrip(".")
            raise TargetError(f"row {row:,} is not a valid {schema.record.__name__}: {said}. Fix the row.") from error


def _objects(column: pd.Series, field: Field) -> list[object]:
    kind = field.type
    if kind in (date, datetime, timedelta):
        array = pa.array(column, from_pandas=True)
        if kind is date:
            array = array.cast(pa.date32(), safe=False)
        else:
            with suppress(pa.ArrowInvalid):  # nanoseconds stay, in pandas' subclasses
                array = array.cast(pa.timestamp("us", array.type.tz) if kind is datetime else pa.duration("us"))
        return list(array.to_pylist())
    [values] = frames.to_lists(column.to_frame())
    if isinstance(kind, type) and issubclass(kind, Enum):
        return [value if value is None else kind(value) for value in values]
    if is_record(kind) and (inner := schema_of(list[kind])):  # type: ignore[valid-type]
        return [_record(one, inner) if isinstance(one, dict) else one for one in values]
    return values


def _record(values: dict[str, object], schema: Schema) -> object:
    converter = SchemaConverter(schema)
    return converter.to_type(converter.whole([values]), list)[0]


def check(value: object, schema: Schema) -> None:
    """Raise unless a function's result has the schema's columns, and holds values of their types."""
    table = frames.to_table(value)
    SchemaConverter(schema).whole(table)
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
