"""`dbnd show`, as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from dbnd_like.cli.history.listing import headline, tally
from dbnd_like.cli.history.output import cell, clock, paragraphs, quoted, section, short_section
from dbnd_like.cli.results import table_text
from dbnd_like.runner.progress import duration
from dbnd_like.store.budget import size_text

Data = Mapping[str, Any]
_MOST_ITEMS = 20
_MOST_FAILURES = 3
_URGENT = ("failed", "running", "interrupted")
_FIGURES = ("mean", "std", "min", "50%", "max", "distinct")
_BARS = " ▁▂▃▄▅▆▇█"


def of_run(run: Data) -> str:
    tasks, rows = [], []
    for name, group in groupby(run["tasks"], lambda task: task["call"]):
        jobs = list(group)
        if len(jobs) > _MOST_ITEMS:
            took = duration(sum(job["duration"] or 0 for job in jobs))
            rows.append((f"{len(jobs):,} items", f"{name}[]", took, tally(Counter(job["status"] for job in jobs))))
            jobs = [job for job in jobs if job["status"] in _URGENT][:_MOST_ITEMS]
        tasks += jobs
        rows += map(_task_row, jobs)
    failed = [task for task in tasks if task["error"]][:_MOST_FAILURES]
    return paragraphs(
        f"{headline(run)}, {duration(run['duration'])}",
        _parameters(run),
        section("Tasks", rows),
        section("Metrics", _metric_rows(tasks)),
        *(quoted(f"Error in {cell(task['name'])}", task["traceback"] or task["error"]) for task in failed),
        section("Outputs", _value_rows(run["outputs"])),
        short_section("Exports", [[path] for path in run["exports"]]),
        f"For a task's parameters, log and outputs: dbnd show {run['run_id']} TASK",
    )


def of_task(task: Data) -> str:
    if "items" in task:
        items = sorted(task["items"], key=lambda item: item["status"] not in _URGENT)
        counts = tally(Counter(item["status"] for item in items))
        return paragraphs(
            short_section(f"{cell(task['name'])} in run {task['run_id']}: {counts}", list(map(_task_row, items))),
            short_section("Metrics", list(_metric_rows(items))),
        )
    lines = [f"{cell(task['name'])} in run {task['run_id']}: {task['status']}"]
    lines += [f"reason: {cell(task['reason'])}"] * bool(task["reason"])
    if task["started"]:
        lines.append(f"started {clock(task['started'])}, {duration(task['duration'])}")
    lines += [f"computed by run {task['made_by']}"] * bool(task["made_by"])
    return paragraphs(
        "\n".join(lines),
        _parameters(task),
        section("Metrics", task["metrics"].items()),
        *(_dataframe(key, table) for key, table in task["dataframes"].items()),
        section("Artifacts", _value_rows(task["artifacts"])),
        section("Outputs", _value_rows(task["outputs"])),
        *(
            quoted(f"First rows of {cell(name)}", table_text(value["preview"]))
            for name, value in task["outputs"].items()
            if value["preview"]
        ),
        section("Exports", [[path] for path in task["exports"]]),
        section("Warnings", [[warning] for warning in task["warnings"]]),
        section("Earlier attempts", enumerate(task["retries"], 1)),
        quoted("Log", "".join(entry["text"] for entry in task["log"])),
        quoted("Error", task["traceback"] or task["error"] or ""),
    )


def _task_row(task: Data) -> tuple[str, str, str, str]:
    return task["status"], task["name"], duration(task["duration"]) if task["started"] else "", task["reason"]


def _parameters(holder: Data) -> str:
    return section("Parameters", [(name, one["value"], one["origin"]) for name, one in holder["parameters"].items()])


def _metric_rows(tasks: Sequence[Data]) -> Iterator[Sequence[Any]]:
    for task in tasks:
        yield from ((task["name"], key, value) for key, value in task["metrics"].items())
        yield from ((task["name"], key, _shape(table)) for key, table in task["dataframes"].items())


def _value_rows(values: Data) -> list[Sequence[str]]:
    return [
        (
            name,
            one["value"],
            "dropped from the cache" if one["dropped"] else size_text(one["bytes"]) * (one["bytes"] > 999),
        )
        for name, one in values.items()
    ]


def _shape(table: Data) -> str:
    return "{:,} rows x {:,} columns".format(*table["shape"])


def _dataframe(key: str, table: Data) -> str:
    columns = table["columns"]
    figures = [name for name in _FIGURES if any(name in column.get("stats", ()) for column in columns)]
    rows = [
        (one["name"], one["type"], one["nulls"], *(one.get("stats", {}).get(name, "") for name in figures), _bars(one))
        for one in columns
    ]
    return section(f"Table {cell(key)}: {_shape(table)}", [("column", "type", "nulls", *figures, ""), *rows])


def _bars(column: Data) -> str:
    counts = column.get("histogram", {}).get("counts", ())
    return "".join(_BARS[-(-count * (len(_BARS) - 1) // max(counts))] for count in counts)
