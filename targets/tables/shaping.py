"""The last steps of every load and conversion: the schema, then the selection, then the type."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from targets.tables import compat, frames, hints
from targets.tables.frames import Table
from targets.tables.schema import schema_of
from targets.tables.selection import Selection


class Shaper:
    """Gives tables the schema, selection and type that were asked for. `from_cells`: they come from CSV or Excel."""

    def __init__(self, hint: object, selection: Selection, from_cells: bool = False) -> None:
        self._from_cells = from_cells
        self.hint = hint
        self.selection = selection
        self.wants_pandas = not hints.holds_arrow(hint)
        self.typed = None
        if schema := schema_of(hint):
            from targets.tables.typed_table import SchemaConverter

            selection.check(field.name for field in schema.fields)
            self.typed = SchemaConverter(schema, selection.needed)

    def of_value(self, value: Any) -> Any:
        """For a value that the user may still hold."""
        if self.typed:
            table = self.typed.whole(value)
        else:
            table = value if self.selection.is_everything else frames.to_table(value)
        return compat.detached(self.of_table(table), from_users=True)

    def of_table(self, table: Table) -> Any:
        """For a table that already fits the schema."""
        if self.wants_pandas and isinstance(table, pa.Table) and frames.index_of(table.schema):
            table = frames.to_pandas(table)  # a frame keeps its index, whichever columns are chosen
        table = self.selection.apply(table)
        if self.typed:
            return compat.detached(self.typed.to_type(table, self.hint))
        shaped = compat.detached(frames.to_type(table, self.hint))
        return compat.with_nan_gaps(shaped) if self._from_cells else shaped
