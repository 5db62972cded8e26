"""A table that a task loads in its own code, as a dependency: the same rows are asked for again before reuse."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from dbnd_like.analysis.effects import DATABASE, Unsound
from dbnd_like.observe.dependencies import TABLE
from dbnd_like.observe.table_states import holds_any, name_of
from dbnd_like.observe.watch import Watch, this_thread
from targets.databases import Wanted
from targets.errors import TargetError


@contextmanager
def noted(url: str, options: Mapping[str, Any], wanted: Wanted) -> Iterator[Callable[[str], None] | None]:
    """Around a read. If a task is to depend on it, gives the function to call with the digest of the rows."""
    watch = this_thread.watch
    if not isinstance(watch, Watch) or not (name := name_of(url, options, wanted)):
        yield None  # a task that is running then hears of the connection, and always runs
        return

    def note(digest: str) -> None:
        if watch.seen.setdefault((TABLE, name), digest) != digest:
            watch.effects.append(Unsound(f"{url} changed while it ran"))

    try:
        with watch.paused():
            yield note
    except TargetError:  # the task may go on without it
        watch.always_run(DATABASE)
        raise


def forget_secrets(watch: Watch, secrets: Collection[str]) -> None:
    """A query that was given a secret is not recorded."""
    for entry in [entry for entry in watch.seen if entry[0] == TABLE and holds_any(entry[1], secrets)]:
        del watch.seen[entry]
        watch.always_run(DATABASE)
