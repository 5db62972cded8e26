"""Several tables as one: the union of their columns, each of one type that changes no value."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from targets.tables import clashes, compat, frames
from targets.tables.frames import EXACT, TEXT, ArrowColumn, Table

_SHORT_CHUNK = 1_000


def combine(pieces: Sequence[Table], sources: Sequence[str] = ()) -> Table:
    """pandas frames and Arrow tables, end to end. The result is Arrow if they all are. `sources` name them."""
    if sources:
        clashes.refuse(pieces, sources)
    pieces = [piece for piece in pieces if piece.shape[1]] or pieces[:1]
    if len(pieces) == 1:
        return pieces[0]
    if all(isinstance(piece, pa.Table) for piece in pieces):
        return _combine_arrow(pieces)
    return _combine_pandas([frames.to_pandas(piece) for piece in pieces])


def text_columns(table: Table) -> set[Any]:
    if isinstance(table, pa.Table):
        columns = zip(table.column_names, table.columns, strict=True)
        return {name for name, one in columns if frames.is_text(one.type) and one.null_count < len(one)}
    return {name for name, column in table.items() if _family(column) == "text"}


def type_sample(table: Table) -> Table:
    """The few rows that decide a table's dtypes: for each column a value, a missing one and the extreme integers."""
    if isinstance(table, pd.DataFrame):
        return table.iloc[sorted(_telling_pandas_rows(table) if len(table) else ())]
    return table.take(pa.array(sorted(_telling_arrow_rows(table) if len(table) else ()), pa.int64()))


def _telling_arrow_rows(table: pa.Table) -> set[int]:
    rows = {0}
    for column in table.columns:
        if column.null_count:
            rows |= {pc.index(column.is_null(), flag).as_py() for flag in (True, False)} - {-1}
        if frames.is_long(column):
            rows |= {pc.index(column, bound).as_py() for bound in pc.min_max(column).values()}
    return rows


def _telling_pandas_rows(frame: pd.DataFrame) -> set[int]:
    rows = {0}
    for _, column in frame.items():
        missing = column.isna().to_numpy()
        rows |= {int(missing.argmax()), int(missing.argmin())}
        if column.dtype.kind in "iu" and not missing.all():
            rows |= {int(column.argmin()), int(column.argmax())}
    return rows


def _combine_arrow(pieces: Sequence[pa.Table]) -> pa.Table:
    first = pieces[0].schema
    is_uniform = all(piece.schema.equals(first) for piece in pieces)
    table = pa.concat_tables(pieces if is_uniform else _retyped(pieces), promote_options="default")
    if not is_uniform and (notes := first.pandas_metadata):
        # pandas' notes on the first piece would turn a widened column back.
        kept = {one.name for one in first if one.type == table.schema.field(one.name).type}
        notes["columns"] = [note for note in notes["columns"] if note["field_name"] in kept]
        notes["index_columns"] = [name for name in notes["index_columns"] if type(name) is str and name in kept]
        table = table.replace_schema_metadata({"pandas": json.dumps(notes)})
    if "__index_level_0__" in table.column_names and pa.types.is_integer(table["__index_level_0__"].type):
        table = table.drop_columns("__index_level_0__")  # where the rows stood in their own parts
    return table.combine_chunks() if len(table) < _SHORT_CHUNK * len(pieces) else table


def _retyped(pieces: Sequence[pa.Table]) -> list[pa.Table]:
    found: dict[str, list[ArrowColumn]] = defaultdict(list)
    for piece in pieces:
        for name, column in zip(piece.column_names, piece.columns, strict=True):
            found[name].append(column)
    kinds = {name: _common_type(columns) for name, columns in found.items()}

    def retyped(name: str, column: ArrowColumn) -> ArrowColumn:
        if column.type == kinds[name]:
            return column
        return pa.nulls(len(column), kinds[name]) if column.null_count == len(column) else column.cast(kinds[name])

    return [
        piece
        if all(one.type == kinds[one.name] for one in piece.schema)
        else pa.table(
            list(map(retyped, piece.column_names, piece.columns)), piece.column_names, metadata=piece.schema.metadata
        )
        for piece in pieces
    ]


def _common_type(columns: list[ArrowColumn]) -> pa.DataType:
    filled = [column for column in columns if column.null_count < len(column)]
    kinds = list(dict.fromkeys(column.type for column in filled or columns))
    if len(kinds) == 1:
        return kinds[0]
    if any(map(frames.is_text, kinds)) or (any(map(pa.types.is_floating, kinds)) and any(map(_outdoes_floats, filled))):
        return TEXT
    if all(pa.types.is_timestamp(kind) and kind.tz for kind in kinds) and len({kind.tz for kind in kinds}) > 1:
        kinds = [pa.timestamp(kind.unit, "UTC") for kind in kinds]
    if any(map(pa.types.is_decimal, kinds)):  # Arrow's own choice has too few digits for an integer
        kinds = [pa.decimal128(20) if pa.types.is_integer(kind) else kind for kind in kinds]
    if pa.uint64() in kinds and all(map(pa.types.is_integer, kinds)):
        if all(pc.min(column).as_py() >= 0 for column in filled):
            return pa.uint64()
        return pa.int64() if all(pc.max(column).as_py() < 2**63 for column in filled) else TEXT
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds]
    try:
        return pa.unify_schemas([pa.schema([("", kind)]) for kind in plain], promote_options="permissive").types[0]
    except pa.ArrowException:
        moments = [kind for kind in plain if pa.types.is_timestamp(kind)]
        is_temporal = len(set(moments)) == 1 and all(kind in moments or pa.types.is_date(kind) for kind in plain)
        return moments[0] if is_temporal else TEXT


def _outdoes_floats(column: ArrowColumn) -> bool:
    if not pa.types.is_decimal(column.type):
        return frames.is_long(column)
    digits = pc.replace_substring_regex(column.cast(TEXT), r"E.*|\D", "")
    return bool(pc.max(pc.binary_length(pc.ascii_trim(digits, "0"))).as_py() > 15)


def _family(column: pd.Series) -> Literal["number", "text", "boolean", "other"] | None:
    if column.dtype.kind in "iuf":
        return "number" if column.notna().any() else None
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    kind = pd.api.types.infer_dtype((column.cat.categories if is_category else column).dropna())
    if column.isna().all():
        return None
    if kind == "string":
        return "text"
    return "boolean" if kind == "boolean" else "other"


def _combine_pandas(pieces: list[pd.DataFrame]) -> pd.DataFrame:
    keeps_index = all(map(frames.has_labels, (piece for piece in pieces if len(piece))))
    pieces = [piece if keeps_index or not any(piece.index.names) else piece.reset_index() for piece in pieces]
    first = pieces[0].dtypes
    if not all(piece.dtypes.equals(first) for piece in pieces):
        for name in dict.fromkeys(name for piece in pieces for name in piece.columns):
            pieces = _with_one_type(pieces, name)
    return pd.concat(pieces, ignore_index=not keeps_index)


def _fits(column: pd.Series, dtype: str) -> bool:
    bounds = np.iinfo(dtype.lower())
    return bounds.min <= int(column.min()) and int(column.max()) <= bounds.max


def _with_one_type(pieces: list[pd.DataFrame], name: Hashable) -> list[pd.DataFrame]:
    columns = [piece[name] for piece in pieces if name in piece]
    if len(columns) == len(pieces) and len({column.dtype for column in columns}) == 1:
        return pieces
    filled = [column for column in columns if column.notna().any()]
    families, dtypes = set(map(_family, filled)), list(dict.fromkeys(column.dtype for column in filled))
    is_long = any(one.dtype.kind in "iu" and max(int(one.max()), -int(one.min())) > EXACT for one in filled)
    is_whole = families == {"number"} and all((column.dropna() % 1 == 0).all() for column in filled)
    dtype: Any
    fitting = [kind for kind in ("Int64", "UInt64") if is_long and is_whole and all(_fits(one, kind) for one in filled)]
    if fitting:
        dtype = fitting[0]
    elif is_long or ("text" in families and len(dtypes) > 1) or families == {"number", "boolean"}:
        dtype = str
    elif len(dtypes) == 1 and not (isinstance(dtypes[0], np.dtype) and dtypes[0].kind in "iub"):
        dtype = dtypes[0]  # only the empty columns differ
    else:
        return pieces

    def retyped(piece: pd.DataFrame) -> pd.DataFrame:
        if name not in piece:
            return piece
        column, piece = piece[name], piece.copy(deep=False)
        if dtype is str:
            piece[name] = compat.as_text(column)
        else:
            piece[name] = column.astype(dtype) if column.notna().any() else pd.Series(index=column.index, dtype=dtype)
        return piece

    return list(map(retyped, pieces))
