"""`dbnd show`, as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from dbnd_like.redaction import printable
from dbnd_like.reports import curves
from dbnd_like.reports.colours import uncoloured
from dbnd_like.reports.numbers import apart
from dbnd_like.reports.run_list import headline
from dbnd_like.reports.show import ItemsData, OneTaskData, ParameterData, TaskData, ValueData, WholeRunData
from dbnd_like.reports.statuses import URGENT, tally
from dbnd_like.reports.text import (
    cell,
    clock,
    duration,
    paragraphs,
    quoted,
    section,
    shape_text,
    short_section,
    size_text,
)
from dbnd_like.reports.values import preview_text

if TYPE_CHECKING:
    from dbnd_like.tracking.tables import ColumnProfile, TableProfile

_MOST_ITEMS = 20
_MOST_FAILURES = 3
_LAST_LINES = 10
_WIDEST = 80
_FIGURES = ("mean", "std", "min", "50%", "max", "distinct")
_BARS = " ▁▂▃▄▅▆▇█"


def of_run(run: WholeRunData) -> str:
    if run["errors"]:
        return paragraphs(headline(run), quoted("It could not start", "\n".join(run["errors"])))
    tasks: list[TaskData] = []
    rows: list[Sequence[str]] = []
    for name, group in groupby(run["tasks"], lambda task: task["call"]):
        jobs = list(group)
        if len(jobs) > _MOST_ITEMS:
            took = duration(sum(job["duration"] or 0 for job in jobs))
            rows.append((f"{len(jobs):,} items", f"{name}[]", took, tally(Counter(job["status"] for job in jobs))))
            jobs = [job for job in jobs if job["status"] in URGENT][:_MOST_ITEMS]
        tasks += jobs
        rows += map(_task_row, jobs)
    failed = [task for task in tasks if task["error"]][:_MOST_FAILURES]
    return paragraphs(
        f"{headline(run)}, {duration(run['duration'])}",
        _parameters(run["parameters"]),
        section("Tasks", rows),
        section("Metrics", _metric_rows(tasks)),
        short_section("Curves", _curve_rows(tasks)),
        *map(_failure, failed),
        _values_section("Outputs", _value_rows(run["outputs"])),
        short_section("Exports", [[path] for path in run["exports"]]),
        f"For a task's parameters, log and outputs: dbnd show {run['run_id']} TASK",
    )


def _failure(task: TaskData) -> str:
    """A program that fails says why in its last lines, and not in the error."""
    name, printed = cell(task["name"]), "".join(entry["text"] for entry in task["log"]).splitlines()[-_LAST_LINES:]
    return paragraphs(
        quoted(f"Last lines that {name} printed", "\n".join(printed)) if printed else "",
        quoted(f"Error in {name}", _arguments(task) + _error(task)),
    )


def of_items(call: ItemsData) -> str:
    items = sorted(call["items"], key=lambda item: item["status"] not in URGENT)
    counts = tally(Counter(item["status"] for item in items))
    return paragraphs(
        short_section(f"{cell(call['name'])} in run {call['run_id']}: {counts}", list(map(_task_row, items))),
        short_section("Metrics", list(_metric_rows(items))),
        short_section("Curves", _curve_rows(items)),
    )


def of_job(task: OneTaskData) -> str:
    lines = [f"{cell(task['name'])} in run {task['run_id']}: {task['status']}"]
    if task["reason"]:
        lines.append(f"reason: {cell(uncoloured(task['reason']))}")
    if task["duration"] is not None:
        lines.append(f"started {clock(task['started'])}, {duration(task['duration'])}")
    if task["made_by"]:
        lines.append(f"computed by run {task['made_by']}")
    return paragraphs(
        "\n".join(lines),
        _parameters(task["parameters"]),
        section("Metrics", zip(task["metrics"], _figures(list(task["metrics"].values())), strict=True)),
        section("Curves", [row[1:] for row in _curve_rows([task])]),
        *(_dataframe(key, table) for key, table in task["dataframes"].items()),
        _values_section("Artifacts", _value_rows(task["artifacts"])),
        _values_section("Outputs", _value_rows(task["outputs"])),
        *(
            quoted(f"First rows of {cell(name)}", preview_text(value["preview"]))
            for name, value in task["outputs"].items()
            if value["preview"]
        ),
        section("Exports", [[path] for path in task["exports"]]),
        section("Warnings", [[warning] for warning in task["warnings"]]),
        section("Earlier attempts", enumerate(task["retries"], 1)),
        quoted("Log", uncoloured("".join(entry["text"] for entry in task["log"]))),
        quoted("Error", _error(task)),
    )


def _task_row(task: TaskData) -> tuple[str, str, str, str]:
    took = "" if task["duration"] is None else duration(task["duration"])
    return task["status"], task["name"], took, uncoloured(task["reason"])


def _error(task: TaskData) -> str:
    return uncoloured(task["traceback"] or task["error"] or "")


def _arguments(task: TaskData) -> str:
    return "".join(f"{name} = {one['value']}\n" for name, one in task["parameters"].items())


def _parameters(parameters: Mapping[str, ParameterData]) -> str:
    return _values_section("Parameters", [(name, one["value"], one["origin"]) for name, one in parameters.items()])


def _values_section(title: str, rows: Iterable[Sequence[str]]) -> str:
    """Of a name, a value and a note each. A long value is given whole, on a line of its own."""
    rows = list(rows)
    brief = section(title, [(name, value if len(value) <= _WIDEST else "", note) for name, value, note in rows])
    lines = [
        line if len(value) <= _WIDEST else f"{line}\n    {printable(value)}"
        for line, (_, value, _) in zip(brief.split("\n")[1:], rows, strict=True)
    ]
    return "\n".join([title, *lines]) if rows else ""


def _metric_rows(tasks: Sequence[TaskData]) -> Iterator[Sequence[object]]:
    figures = iter(_figures([value for task in tasks for value in task["metrics"].values()]))
    for task in tasks:
        yield from ((task["name"], key, next(figures)) for key in task["metrics"])
        yield from ((task["name"], key, shape_text(table["shape"])) for key, table in task["dataframes"].items())


def _figures(values: Sequence[object]) -> list[object]:
    return [None if value is None else text for value, text in zip(values, apart(values, ""), strict=True)]


def _curve_rows(tasks: Sequence[TaskData]) -> list[Sequence[str]]:
    return [(task["name"], key, *curves.cells(curve)) for task in tasks for key, curve in task["curves"].items()]


def _value_rows(values: Mapping[str, ValueData]) -> Iterator[Sequence[str]]:
    for name, one in values.items():
        size = size_text(one["bytes"]) if one["bytes"] > 999 else ""
        yield name, one["value"], "dropped from the cache" if one["dropped"] else size


def _dataframe(key: str, table: TableProfile) -> str:
    columns = table["columns"]
    figures = [name for name in _FIGURES if any(name in column.get("stats", ()) for column in columns)]
    rows = [
        (one["name"], one["type"], one["nulls"], *(one.get("stats", {}).get(name, "") for name in figures), _bars(one))
        for one in columns
    ]
    return section(
        f"Table {cell(key)}: {shape_text(table['shape'])}", [("column", "type", "nulls", *figures, ""), *rows]
    )


def _bars(column: ColumnProfile) -> str:
    counts = column["histogram"]["counts"] if "histogram" in column else []
    return "".join(_BARS[-(-count * (len(_BARS) - 1) // max(counts))] for count in counts)
