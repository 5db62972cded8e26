"""How a run is to be carried out."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple


class RunOptions(NamedTuple):
    set: Mapping[str, Any] | None = None
    force: bool | Collection[str] = False
    dry_run: bool = False
    fail_fast: bool = False
    jobs: int | None = None
    executor: str | None = None
    address: str | None = None
    worker_env: Sequence[str] = ()  # environment variables for remote workers, by name or pattern
    pdb: bool = False
    env: str | None = None  # of connections.yml
    store: str | None = None
    config: str | None = None
