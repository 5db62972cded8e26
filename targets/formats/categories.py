"""Categories other than text in Parquet, which keeps only their values. The file's notes hold the rest."""

from __future__ import annotations

import base64
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from targets.errors import TargetError
from targets.tables import frames

_PREFIX = "dbnd_like.categories."


def check(schema: pa.Schema) -> None:
    """Arrow fails on such categories: in Parquet when it writes them, and in Feather only when it reads them."""
    for field in schema:
        if pa.types.is_dictionary(field.type) and isinstance(field.type.value_type, pa.BaseExtensionType):
            raise TargetError(
                f"this format cannot hold the categories of {field.name!r}, which are intervals, periods or the like. "
                "Convert them with astype(str), or choose pickle."
            )


class Categories:
    """Those of the tables that go into one file."""

    def __init__(self) -> None:
        self._found: dict[str, list[pa.DictionaryArray]] = {}

    def add(self, table: pa.Table) -> None:
        for name, column in zip(table.column_names, table.columns, strict=True):
            if pa.types.is_dictionary(column.type) and not frames.is_text(column.type) and column.num_chunks:
                known = self._found.setdefault(name, [])
                for chunk in column.chunks:
                    if not any(chunk.dictionary.equals(one.dictionary) for one in known):
                        known.append(chunk.take(pa.array([], pa.int64())))

    def notes(self) -> dict[str, bytes]:
        """For each column, a table of no rows that has its type and its categories."""
        notes = {}
        for name, known in self._found.items():
            column = known[0] if len(known) == 1 else pa.chunked_array(known).unify_dictionaries().chunk(0)
            batch, sink = pa.record_batch([column], [name]), pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
            notes[_PREFIX + name] = base64.b64encode(sink.getvalue())
        return notes


def restored(table: pa.Table, notes: Mapping[bytes, bytes]) -> pa.Table:
    for position, name in enumerate(table.column_names):
        if (note := notes.get((_PREFIX + name).encode())) and not pa.types.is_dictionary(table[position].type):
            sample = pa.ipc.open_stream(base64.b64decode(note)).read_next_batch()[0]
            codes = pc.index_in(table[position], sample.dictionary.cast(table[position].type))
            if codes.null_count == table[position].null_count:  # else another program has changed the values
                codes = codes.cast(sample.type.index_type).combine_chunks()
                column = pa.DictionaryArray.from_arrays(codes, sample.dictionary, ordered=sample.type.ordered)
                table = table.set_column(position, name, column)
    return table
