"""Tables in memory: their types, conversion between them, selection and schemas. It knows nothing of files.

The names here import no table library until they meet a table.
"""

from targets.tables.conversion import check_result, concatenate, convert, pieces_of
from targets.tables.hints import (
    add_types,
    chunk_type,
    class_of,
    converters,
    is_table,
    is_table_type,
    register_type,
    registered_types,
    type_name,
)
from targets.tables.schema import schema_mismatch

__all__ = [
    "add_types",
    "check_result",
    "chunk_type",
    "class_of",
    "concatenate",
    "convert",
    "converters",
    "is_table",
    "is_table_type",
    "pieces_of",
    "register_type",
    "registered_types",
    "schema_mismatch",
    "type_name",
]
