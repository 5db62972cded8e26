"""Batches that each replace one table or file would leave only the last. That is refused, if possible at wiring."""

from __future__ import annotations

import os
import sqlite3
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

from dbnd_like.errors import DbndError
from dbnd_like.flows.steps import Step, StepKind
from dbnd_like.flows.templates import BATCH, POSITION, evaluate, symbols_in
from dbnd_like.project.yaml_file import Problems

if TYPE_CHECKING:
    from dbnd_like.connectors.hooks.file_stores import StorageHook

_REPLACING = ("replace", "delete_rows")
_WAIT_SECONDS = 24 * 3600
_UNKNOWN = object()
ANYWHERE = ("a place that depends on the batch",)


def check(steps: Sequence[Step], given: Mapping[str, object], problems: Problems) -> None:
    """The batches of a query are parts of one table, so the mistake is certain before anything runs."""
    in_batches: dict[str, str] = {}
    for step in steps:
        source = next((in_batches[port.step] for port in step.inputs if port.step in in_batches), None)
        if source and step.is_built_in("write_table") and _argument(step, "if_exists", given) in _REPLACING:
            place = [step.arguments.get(name) for name in ("table_name", "schema", "hook")]
            if not any(symbol.kind == POSITION for symbol in symbols_in(place)):
                advice = "Empty the table in an earlier task and append, or leave out batch_size."
                problems.add(step.places["if_exists"], f"each batch of {source} would replace the one before. {advice}")
        elif step.is_built_in("execute_query") and _argument(step, "batch_size", given) not in (None, _UNKNOWN):
            in_batches[step.name] = step.name
        elif source and step.kind is not StepKind.GENERATOR:
            in_batches[step.name] = source


def may_replace_tables(step: Step, steps: Sequence[Step], given: Mapping[str, object]) -> bool:
    """Whether a step may replace a table for several batches, with no task below it that takes each one from there."""
    if not step.is_built_in("write_table") or _argument(step, "if_exists", given) not in (*_REPLACING, _UNKNOWN):
        return False
    return _gets_batches(step, steps) and not _hook_users_below(step, steps)


def may_replace_files(step: Step, steps: Sequence[Step]) -> bool:
    """Likewise for a file. One at a fixed path is a staging file if a task below may read it."""
    if not step.is_built_in("write_data") or not _varies(step.arguments["data"]) or not _gets_batches(step, steps):
        return False
    return _varies(step.arguments["path"]) or not _file_readers_below(step, steps)


def staging_place(step: Step, steps: Sequence[Step], given: Mapping[str, object]) -> tuple[object, ...] | None:
    """What names the table or file that a step fills anew for the tasks below it, if there is one."""
    place: tuple[object, ...] | None = None
    if step.is_built_in("write_data"):
        if not (may_append(step, given) or _varies(step.arguments["path"])) and _file_readers_below(step, steps):
            place = (str(_argument(step, "path", given)).lstrip("/"),)
    elif step.is_built_in("write_table"):
        if _argument(step, "if_exists", given) in (*_REPLACING, _UNKNOWN) and _hook_users_below(step, steps):
            name = _argument(step, "table_name", given)
            place = ANYWHERE if name is _UNKNOWN else (str(name).lower(),)
    elif step.is_built_in("execute_query") and _gets_batches(step, steps) and _hook_users_below(step, steps):
        from dbnd_like.connectors.hooks.databases import may_only_read

        query = _argument(step, "query", given)  # the same statement for each batch, as to empty a table
        if isinstance(query, str) and not may_only_read(query) and not _varies(step.arguments.get("query_params")):
            place = (query,)
    return place


def may_append(step: Step, given: Mapping[str, object]) -> bool:
    return step.is_built_in("write_data") and bool(_argument(step, "append", given))


def path_claims() -> Callable[..., str]:
    """A function that passes each path on once. It runs before the write, in the one process that sees all batches."""
    claimed: set[tuple[str, str]] = set()

    def write_data(hook: StorageHook, path: str, append: bool = False) -> str:  # its name in reports
        file = hook.conn_id, hook.normalised(path)
        if file in claimed and not append:
            raise DbndError(
                f"this batch would replace the one before in the file {path}. "
                'Give each batch a path of its own, such as `!Py f"part-{$BATCH_NUM}.csv"`, or `append: true`.'
            )
        claimed.add(file)
        return path

    return write_data


class WatchedWrite:
    """`write_table`, which refuses to replace a table that the same step has written in this run.

    The tables are noted in a SQLite file. Its transaction makes writers take turns, and forgets a write that failed.
    """

    def __init__(self) -> None:
        descriptor, self.notes = tempfile.mkstemp(prefix="dbnd-tables-")
        os.close(descriptor)
        self.__name__ = "write_table"  # in reports

    def last_as_long_as(self, owner: object) -> None:
        weakref.finalize(owner, _remove, self.notes)

    def __call__(self, **arguments: Any) -> int:
        from dbnd_like.flows.builtins.relational import write_table

        name = arguments["table_name"]
        table = repr((getattr(arguments["hook"], "conn_id", None), arguments.get("schema"), name))
        with closing(sqlite3.connect(self.notes, timeout=_WAIT_SECONDS)) as notes:
            notes.executescript("PRAGMA synchronous = OFF; BEGIN IMMEDIATE; CREATE TABLE IF NOT EXISTS t (name UNIQUE)")
            is_first = notes.execute("INSERT OR IGNORE INTO t VALUES (?)", [table]).rowcount
            if not is_first and arguments["if_exists"] in _REPLACING:
                raise DbndError(
                    f"this batch would replace the one before in the table {name}. "
                    "Empty the table in an earlier task and append, or give each batch a table of its own."
                )
            count = write_table(**arguments)
            notes.commit()
        return count


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def _gets_batches(step: Step, steps: Sequence[Step]) -> bool:
    """Whether it may run more than once."""
    above = {step.name}
    for other in reversed(steps):
        if other.name in above:
            above.update(port.step for port in other.inputs)
    return any(len(one.inputs) > 1 or _fans_out(one) for one in steps if one.name in above)


def _hook_users_below(step: Step, steps: Sequence[Step]) -> list[Step]:
    below, hooks = {step.name}, _keys(step.arguments.get("hook"))
    users = []
    for other in steps:
        if any(port.step in below for port in other.inputs):
            below.add(other.name)
            if hooks & _keys(other.arguments):
                users.append(other)
    return users


def _file_readers_below(step: Step, steps: Sequence[Step]) -> list[Step]:
    return [other for other in _hook_users_below(step, steps) if not other.is_built_in("write_data")]


def _varies(template: object) -> bool:
    return any(symbol.kind in (BATCH, POSITION) for symbol in symbols_in(template))


def _fans_out(step: Step) -> bool:
    if step.is_built_in("execute_query"):
        return "batch_size" in step.arguments
    return step.kind is StepKind.GENERATOR or (step.kind is StepKind.TASK and step.function.signature.fans_out)


def _keys(template: object) -> set[str]:
    return {symbol.key for symbol in symbols_in(template)}


def _argument(step: Step, name: str, given: Mapping[str, object]) -> object:
    """Its value, if that is the same for all batches."""
    template = step.arguments.get(name)
    if not _keys(template) <= given.keys():
        return _UNKNOWN
    try:
        return evaluate(template, given)
    except Exception:  # the step will fail with it, and show where
        return _UNKNOWN
