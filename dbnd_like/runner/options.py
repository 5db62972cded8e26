"""How a run is to be carried out."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from targets.named_tuple import NamedTuple

if TYPE_CHECKING:
    from dbnd_like.graph.nodes import Call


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
    env: str | None = None  # picks connections and settings
    store: str | None = None
    config: str | None = None
    keep: Collection[str] = ()  # tasks whose stored results stand, though their code has changed
    until: str | None = None


def options_from(given: Mapping[str, Any]) -> RunOptions:
    """From a user's keywords, in which `force` and `keep` may also be one name, and `config` a Path."""
    lists = {name: [given[name]] for name in ("force", "keep") if isinstance(given.get(name), str)}
    paths = {"config": os.fspath(given["config"])} if given.get("config") else {}
    return RunOptions(**{**given, **lists, **paths})


def is_forced(force: bool | Collection[str], call: Call, *job_names: str) -> bool:
    return force if isinstance(force, bool) else is_named(force, call, *job_names)


def is_named(names: Collection[str], call: Call, *job_names: str) -> bool:
    return not {call.name, call.definition.name, *job_names}.isdisjoint(names)
