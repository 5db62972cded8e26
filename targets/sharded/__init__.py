"""Tables that answer a lookup by key without being loaded.

A table is a folder: `table.json` names the current shards, and each shard is an Arrow file that never changes.
`routing` says where a key's rows lie, `shards` lays them out, and `folder` replaces and reads whole versions.
"""

from targets.sharded.database import Database, TableInfo
from targets.sharded.errors import BadLookupError, DamagedTableError, MissingTableError, TableError
from targets.sharded.retriever import RecordRetriever

__all__ = [
    "BadLookupError",
    "DamagedTableError",
    "Database",
    "MissingTableError",
    "RecordRetriever",
    "TableError",
    "TableInfo",
]
