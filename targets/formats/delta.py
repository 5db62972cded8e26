"""Delta Lake tables, through deltalake. `lakes` finds them."""

from __future__ import annotations

import json
import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from tempfile import TemporaryDirectory
from typing import IO, TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from targets.errors import TargetError
from targets.extras import require
from targets.formats import columnar, lakes
from targets.formats.base import Request
from targets.formats.headers import FLATTEN
from targets.fs import remote_at
from targets.fs.paths import is_url
from targets.slices import WHOLE, Slice
from targets.sql import identifier, literal, range_test
from targets.tables import compat, frames
from targets.tables.selection import Condition, Selection

if TYPE_CHECKING:
    from deltalake import DeltaTable

_IN_ORDER = {"datafusion.execution.target_partitions": "1"}  # else the rows come in another order each time
_NOTE = "dbnd_like"  # in a commit: the slice that it wrote, and that slice's partitions
_DTYPE = b"dbnd_like.dtype"  # on a column: the nullable dtype of pandas that it had
_DTYPES = {
    pa.int8(): "Int8", pa.int16(): "Int16", pa.int32(): "Int32", pa.int64(): "Int64", pa.float32(): "Float32",
    pa.float64(): "Float64", pa.bool_(): "boolean", pa.string(): "string",
}  # fmt: skip
_UNNAMED = {"__index_level_0__": "index"}  # as in other formats that have no index
_WIDER = {pa.uint8(): pa.int16(), pa.uint16(): pa.int32(), pa.uint32(): pa.int64(), pa.uint64(): pa.int64()}


def open_table(folder: str, version: int | None = None, storage_options: dict[str, str] | None = None) -> DeltaTable:
    table: DeltaTable = require("deltalake", "delta").DeltaTable(
        _address(folder), version, _storage_options(folder) | (storage_options or {})
    )
    return table


def scan_delta(commit: IO[bytes], request: Request, folder: str | None = None, **options: Any) -> Iterator[pa.Table]:
    if folder is None:
        raise TargetError("it is not a Delta table, which is a folder with a _delta_log. Choose another format.")
    table = open_table(folder, **options)
    whole = pa.schema(table.schema().to_arrow())
    schema = _with_dtypes([whole.field(name) for name in request.among(whole.names)])
    rows = table.scan(schema.names, _predicate(request.filters, whole), _IN_ORDER)
    batches = (pa.table(batch).columns for batch in pa.RecordBatchReader.from_stream(rows))
    pieces = (pa.table(list(map(compat.cast_views, columns, schema.types)), schema=schema) for columns in batches)
    if request.streamed:
        yield schema.empty_table()
        yield from pieces
        return
    found = pa.concat_tables([schema.empty_table(), *pieces])
    keys = [(name, "ascending") for name in table.metadata().partition_columns if name in schema.names]
    yield found.sort_by(keys) if keys else found  # a commit lists its partitions in any order


def dataset(folder: str, version: int) -> pa.dataset.Dataset | None:
    """For an engine that chooses its own columns and rows. None if it takes more than the files to tell the rows."""
    from pyarrow import fs

    table, keys = open_table(folder, version), _storage_options(folder)
    # Arrow's threads may outlive Python, so they get a file system that does not need it.
    if keys:
        names = {"access_key": "access_key_id", "secret_key": "secret_access_key", "endpoint_override": "endpoint_url"}
        names |= {"session_token": "session_token", "region": "region"}
        settings = {name: keys.get(f"aws_{key}") for name, key in names.items()}
        root, files = folder.partition("://")[2], fs.S3FileSystem(anonymous="aws_skip_signature" in keys, **settings)
    elif not is_url(folder):
        root, files = os.path.abspath(folder), fs.LocalFileSystem()
    else:
        return None
    with suppress(require("deltalake.exceptions", "delta").DeltaProtocolError):
        return table.to_pyarrow_dataset(filesystem=fs.SubTreeFileSystem(root, files))
    return None


def write_delta(value: object, folder: str, keys: Sequence[str], slice: Slice, **options: Any) -> None:
    """One commit, which replaces the table, or a slice's partitions. With `mode=`, deltalake's options decide."""
    deltalake = require("deltalake", "delta")
    options.pop("partition_cols", None)
    storage = _storage_options(folder) | options.pop("storage_options", {})
    table = open_table(folder, None, storage) if lakes.is_delta(folder) else None
    keys = options.pop("partition_by", None) or keys
    keys = [keys] if isinstance(keys, str) else list(keys)
    with columnar.conformed(value, options.pop("index", None)) as (schema, pieces), TemporaryDirectory() as scratch:
        Selection.of(keys).check(schema.names)
        if len((schema.pandas_metadata or {}).get("column_indexes", ())) > 1:
            raise TargetError(FLATTEN)
        if table and not keys:
            keys = [name for name in table.metadata().partition_columns if name in schema.names]
        is_sliced = bool(keys) and slice != WHOLE and "mode" not in options
        keeps_rows = is_sliced or options.get("mode") == "append" or "predicate" in options
        held = pa.schema(table.schema().to_arrow() if table and keeps_rows else [])
        schema = _stored_schema(schema, held)
        filled: set[str] = set()
        # All rows are checked before the table is touched.
        with pa.OSFile(draft := os.path.join(scratch, "rows"), "w") as file, pa.ipc.new_stream(file, schema) as writer:
            for piece in pieces:
                writer.write_table(rows := _fitted(piece, schema))
                labels = rows.group_by(keys).aggregate([]).to_pylist() if is_sliced else []
                filled.update(" AND ".join(_equals(*item) for item in label.items()) for label in labels)
        if is_sliced:
            options = _replacing(table, sorted(filled), slice) | options
        elif not keeps_rows and options.get("mode", "overwrite") == "overwrite":
            note = deltalake.CommitProperties({_NOTE: None})
            options = {"schema_mode": "overwrite", "commit_properties": note} | options
        options = {"mode": "overwrite", "partition_by": keys, "session_config": _IN_ORDER} | options
        # Python raises no event for the files of native code, and whoever watches a task needs one.
        if keeps_rows:
            sys.audit("targets.native", folder, False)
        sys.audit("targets.native", folder, True)
        with pa.OSFile(draft) as file:
            deltalake.write_deltalake(
                table or _address(folder), pa.ipc.open_stream(file), storage_options=storage, **options
            )


def _replacing(table: DeltaTable | None, filled: list[str], slice: Slice) -> dict[str, Any]:
    """The options that replace the partitions `filled`, each given as SQL, and those that the slice filled before."""
    owners: dict[str, Slice] = {}
    commits = table.history() if table else []
    for note in (commit[_NOTE] for commit in commits if _NOTE in commit):
        if note is None:  # all was replaced
            break
        writer = Slice(note["period"], tuple(map(tuple, note["parameters"])))
        for partition in note["filled"]:
            owners.setdefault(partition, writer)
        for partition in note["emptied"]:
            owners.setdefault(partition, WHOLE)
    for partition in filled:
        if (owner := owners.get(partition, WHOLE)) != WHOLE and not owner.overlaps(slice):
            raise TargetError(
                f"the partition {partition} holds the rows of another run ({owner.label}), and Delta replaces only "
                'whole partitions. Add a column to partition_cols that tells the runs apart, or give mode="overwrite".'
            )
    emptied = [partition for partition, owner in owners.items() if owner == slice and partition not in filled]
    noted = {"period": slice.period, "parameters": slice.parameters, "filled": filled, "emptied": emptied}
    options = {"commit_properties": require("deltalake", "delta").CommitProperties({_NOTE: noted})}
    if not table or not (filled or emptied):
        return options | {"mode": "append", "schema_mode": "merge"}
    return options | {"predicate": " OR ".join(f"({one})" for one in filled + emptied), "schema_mode": "merge"}


def _stored_schema(schema: pa.Schema, held: pa.Schema) -> pa.Schema:
    """Delta has no place for pandas' notes on a table, without which integers beside gaps come back as floats."""
    dtypes = {one["field_name"]: one["numpy_type"] for one in (schema.pandas_metadata or {}).get("columns", ())}
    fields = []
    for one in schema:
        dtype = dtypes.get(one.name) or ""
        notes = {_DTYPE: dtype} if dtype.removeprefix("U") in _DTYPES.values() else None
        notes = held.field(one.name).metadata if one.name in held.names else notes
        fields.append(pa.field(_UNNAMED.get(one.name, one.name), _stored_type(one, held), metadata=notes))
    return pa.schema(fields)


def _with_dtypes(fields: Sequence[pa.Field]) -> pa.Schema:
    """With pandas' notes for the columns that had a nullable dtype. Its width is that of the table's type."""
    columns = []
    for one in fields:
        if _DTYPE in (one.metadata or {}) and (dtype := _DTYPES.get(one.type)):
            kinds = {"pandas_type": "unicode" if dtype == "string" else str(one.type), "numpy_type": dtype}
            columns.append({"name": one.name, "field_name": one.name, **kinds, "metadata": None})
    notes = {"index_columns": [], "column_indexes": [], "columns": columns}
    return pa.schema(fields, {"pandas": json.dumps(notes)} if columns else None)


def _stored_type(field: pa.Field, held: pa.Schema) -> pa.DataType:
    """deltalake would convert by itself, and drop nanoseconds and fractions on the way."""
    kind = frames.without_views(field.type)
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if field.name in held.names and not kind.num_fields:
        return held.field(field.name).type
    if pa.types.is_duration(kind) or pa.types.is_time(kind) or isinstance(kind, pa.BaseExtensionType):
        raise TargetError(f"Delta has no type for the {kind} values of {field.name!r}. Convert them, or use parquet.")
    return pa.timestamp("us", kind.tz and "UTC") if pa.types.is_timestamp(kind) else _WIDER.get(kind, kind)


def _fitted(piece: pa.Table, schema: pa.Schema) -> pa.Table:
    columns = []
    for field, column in zip(schema, piece.columns, strict=True):
        try:
            is_blank = column.null_count == len(column)
            columns.append(pa.nulls(len(column), field.type) if is_blank else column.cast(field.type))
        except pa.ArrowException as error:
            raise TargetError(
                f"column {field.name!r} does not fit the table's {field.type} ({error}). Convert it, or use parquet."
            ) from None
    return pa.table(columns, schema=schema)


def _predicate(filters: Sequence[Sequence[Condition]], schema: pa.Schema) -> str | None:
    """SQL that every row passes which the filters want. They are applied to the result in any case."""
    groups = [[sql for one in group if one.column in schema.names and (sql := _sql(one, schema))] for group in filters]
    return " OR ".join(f"({' AND '.join(group)})" for group in groups) if groups and all(groups) else None


def _sql(condition: Condition, schema: pa.Schema) -> str | None:
    """None where SQL might answer otherwise than `Condition.matches`."""
    name, op = identifier(condition.column), condition.op
    if op in ("!=", "not in") or not 0 < len(condition.values) <= 100:
        return None
    tests = []
    for value in condition.values:
        if (bounds := _bounds(value, schema.field(condition.column).type)) is None:
            return None
        tests.append(range_test(name, op, _literal(bounds[0]), _literal(bounds[1])))
    return f"({' OR '.join(tests)})"


def _bounds(value: Any, kind: pa.DataType) -> tuple[object, object] | None:
    """Values of the column's type that lie around `value`."""
    if pa.types.is_temporal(kind) and isinstance(value, date | str):
        with suppress(ValueError, OverflowError):
            moment = pd.Timestamp(value)
            if pd.isna(moment):
                return None
            if pa.types.is_date(kind):
                return moment.date(), moment.date()
            moment = moment.tz_convert(None) if moment.tz else moment
            second = timedelta(seconds=1)  # the log's statistics are cut to milliseconds
            return (moment - second).floor("s"), (moment + second).ceil("s")
    if kind == pa.float64() and type(value) in (int, float) and abs(value) < frames.EXACT:
        return math.nextafter(value, -math.inf), math.nextafter(value, math.inf)  # to DataFusion, -0.0 is below 0.0
    is_alike = (
        (pa.types.is_integer(kind) and type(value) is int and abs(value) < 2**63)
        or (frames.is_text(kind) and type(value) is str)
        or (pa.types.is_boolean(kind) and type(value) is bool)
    )
    return (value, value) if is_alike else None


def _equals(name: str, value: object) -> str:
    return f"{identifier(name)} IS NULL" if value is None else f"{identifier(name)} = {_literal(value)}"


def _literal(value: object) -> str:
    return str(value) if isinstance(value, int | float) else literal(str(value))


def _address(folder: str) -> str:
    address = folder if is_url(folder) else os.path.abspath(folder)
    if odd := [one for one in "[]|" if one in address]:  # it would panic
        raise TargetError(f"deltalake cannot take a path with {odd[0]} in it. Rename the folder.")
    return address


def _storage_options(folder: str) -> dict[str, str]:
    """deltalake has an S3 client of its own. It gets the server and the keys that all other files are read with."""
    if not folder.lower().startswith(("s3://", "s3a://")):
        return {}
    files = remote_at(folder).connect()[0]
    from botocore.session import Session

    given, client = files.client_kwargs, files.connect().meta
    key, secret = files.key or given.get("aws_access_key_id"), files.secret or given.get("aws_secret_access_key")
    token = files.token or given.get("aws_session_token")
    if not (key or files.anon) and (found := Session(profile=files.kwargs.get("profile")).get_credentials()):
        key, secret, token = found.get_frozen_credentials()[:3]
    options = {"aws_access_key_id": key, "aws_secret_access_key": secret, "aws_session_token": token}
    options |= {"aws_skip_signature": None if key else "true", "aws_region": client.region_name}
    if not client.endpoint_url.endswith(".amazonaws.com"):
        options |= {"aws_endpoint_url": client.endpoint_url, "aws_allow_http": "true"}
    if options["aws_region"] in (None, "aws-global"):
        options["aws_region"] = "us-east-1"
    return {name: value for name, value in options.items() if value}
