"""Batches that each replace one table would leave only the last. That is refused, at wiring if it shows by then."""

from __future__ import annotations

import os
import sqlite3
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

from dbnd_like.config.yaml_file import Problems
from dbnd_like.errors import DbndError
from dbnd_like.flows.steps import Kind, Step
from dbnd_like.flows.templates import POSITION, evaluate, symbols_in

_REPLACING = ("replace", "delete_rows")
_WAIT_SECONDS = 24 * 3600
_UNKNOWN = object()


def check(steps: Sequence[Step], given: Mapping[str, Any], problems: Problems) -> None:
    """The batches of a query are parts of one table, so the mistake is certain before anything runs."""
    in_batches: dict[str, str] = {}
    for step in steps:
        source = next((in_batches[port.step] for port in step.inputs if port.step in in_batches), None)
        if source and _is_built_in(step, "write_table") and _argument(step, "if_exists", given) in _REPLACING:
            place = [step.arguments.get(name) for name in ("table_name", "schema", "hook")]
            if not any(symbol.kind == POSITION for symbol in symbols_in(place)):
                advice = "Empty the table in an earlier task and append, or leave out batch_size."
                problems.add(step.places["if_exists"], f"each batch of {source} would replace the one before. {advice}")
        elif _is_built_in(step, "execute_query") and _argument(step, "batch_size", given) not in (None, _UNKNOWN):
            in_batches[step.name] = step.name
        elif source and step.kind is not Kind.GENERATOR:
            in_batches[step.name] = source


def needs_watching(step: Step, steps: Sequence[Step], given: Mapping[str, Any]) -> bool:
    """Whether a step may replace a table for several batches, with no task below it that takes each one from there."""
    if not _is_built_in(step, "write_table") or _argument(step, "if_exists", given) not in (*_REPLACING, _UNKNOWN):
        return False
    above, below, hooks = {step.name}, {step.name}, _keys(step.arguments.get("hook"))
    for other in reversed(steps):
        if other.name in above:
            above.update(port.step for port in other.inputs)
    for other in steps:
        if any(port.step in below for port in other.inputs):
            below.add(other.name)
            if hooks & _keys(other.arguments):
                return False
    return any(len(one.inputs) > 1 or _fans_out(one) for one in steps if one.name in above)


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


def _is_built_in(step: Step, name: str) -> bool:
    found = (getattr(step.function, key, "") for key in ("__module__", "__name__"))
    return tuple(found) == ("dbnd_like.flows.builtins.relational", name)


def _fans_out(step: Step) -> bool:
    if _is_built_in(step, "execute_query"):
        return "batch_size" in step.arguments
    return step.kind is Kind.GENERATOR or (step.kind is Kind.TASK and step.function.signature.fans_out)


def _keys(template: Any) -> set[str]:
    return {symbol.key for symbol in symbols_in(template)}


def _argument(step: Step, name: str, given: Mapping[str, Any]) -> Any:
    """Its value, if that is the same for all batches."""
    template = step.arguments.get(name)
    if not _keys(template) <= given.keys():
        return _UNKNOWN
    try:
        return evaluate(template, given)
    except Exception:  # the step will fail with it, and show where
        return _UNKNOWN
