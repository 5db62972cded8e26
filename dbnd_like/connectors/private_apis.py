"""All that we use of DuckDB and TileDB that they do not promise. tests/connectors/test_private_apis.py pins each."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from tiledb.multirange_indexing import MultiRangeIndexer

_REFUSED = re.compile(r'Cannot access (?:file|directory) "(.*?)" - file system operations are disabled', re.DOTALL)


def duckdb_refused_path(error: Exception) -> str | None:
    """The path that a confined session was not allowed to open. Only the message tells it."""
    found = _REFUSED.search(str(error))
    return found[1] if found else None


def duckdb_wants_extension(error: Exception) -> bool:
    """Whether a confined session failed for want of an extension, or of something else that is switched off in it."""
    return bool(re.search("extension|is disabled", str(error)))


def duckdb_is_locked(error: Exception) -> bool:
    """Whether a database's file could not be opened because another process has it."""
    return bool(re.search("Could not set lock|already open in|used by another process", str(error)))


def duckdb_without_excerpt(error: Exception) -> str:
    """The message without its quote from the query."""
    return str(error).partition("\n\nLINE ")[0]


def tiledb_validity(indexer: MultiRangeIndexer, attribute: str) -> NDArray[np.uint8]:
    """0 for each null among the cells last read. `multi_index` drops these marks, and gives what lies in the cells."""
    validity: NDArray[np.uint8] = indexer.pyquery.results()[attribute][2]
    return validity
