"""`dbnd diff`."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dbnd_like.cli.history.listing import headline, run_data
from dbnd_like.cli.history.output import cell, paragraphs, short_section
from dbnd_like.errors import UsageError
from dbnd_like.fingerprint.files import MISSING_FILE
from dbnd_like.observe import dependencies
from dbnd_like.store.history import History
from dbnd_like.store.history_types import JobDetails, JobEntry, Parameter, RunDetails
from dbnd_like.store.reasons import code_changes

Change = dict[str, Any]
_SECTIONS = ("parameters", "code", "inputs", "metrics", "outputs", "tasks")
_DONE = ("succeeded", "reused")


def pair(history: History, before: str | None, after: str | None) -> tuple[RunDetails, RunDetails]:
    """One run alone is compared with the run of the same task or pipeline that came before it."""
    if before is not None and after is not None:
        return history.run(before), history.run(after)
    run = history.run("last" if before is None else before)
    if (earlier := history.previous(run.summary)) is None:
        raise UsageError(f"{run.summary.id} is the first run of {run.summary.name}. Give two runs to compare.")
    return history.run(earlier), run


def data(history: History, before: RunDetails, after: RunDetails) -> dict[str, Any]:
    """A list for each section. A task that did not get as far in both runs is compared by its status alone."""
    found: dict[str, list[Change]] = {name: [] for name in _SECTIONS}
    earlier = dict(before.pipelines)
    for name, parameters in after.pipelines:
        found["parameters"] += _parameter_changes(name, earlier.get(name, parameters), parameters)

    @functools.cache
    def code(old: str, new: str) -> list[str]:
        return code_changes(history.code(old), history.code(new)) or ["its code or hints changed"]

    olds, news = ({job.name: job for job in run.jobs} for run in (before, after))
    told = set()
    for name in {**olds, **news}:
        old, new = olds.get(name), news.get(name)
        if not (old and new and (old.status == new.status or (old.status in _DONE and new.status in _DONE))):
            found["tasks"].append({"task": name, "before": old and old.status, "after": new and new.status})
        if not (old and new and old.key and new.key):
            continue
        found["parameters"] += _parameter_changes(name, old.parameters, new.parameters)
        if old.code and new.code and new.call.name not in told:
            told.add(new.call.name)
            changes = code(old.code, new.code) if old.code != new.code else []
            if old.version != new.version and old.status in _DONE and new.status in _DONE:
                changes = [*changes, f"version {old.version or 'none'} -> {new.version or 'none'}"]
            found["code"] += [{"task": new.call.name, "change": change} for change in changes]
        for title, rows in _job_changes(old, history.details(old), new, history.details(new)).items():
            found[title] += rows
    return {"before": run_data(before.summary), "after": run_data(after.summary), **found}


def _parameter_changes(task: str, before: Iterable[Parameter], after: Iterable[Parameter]) -> Iterator[Change]:
    """What comes from another task shows as a change in that task's outputs, and a file's content under inputs."""
    olds, news = ({one.name: one for one in side} for side in (before, after))
    for name in {**olds, **news}:
        old, new = olds.get(name), news.get(name)
        if old and new:
            is_wired = old.origin == new.origin and new.origin.startswith("result of ")
            if is_wired or (old.value == new.value and (old.digest == new.digest or old.files != new.files)):
                continue
        yield {"task": task, "name": name, "before": old and old.value, "after": new and new.value}


def _job_changes(old: JobEntry, was: JobDetails, new: JobEntry, now: JobDetails) -> dict[str, list[Change]]:
    both_ended = old.status in _DONE and new.status in _DONE
    sides = (old, was), (new, now)
    inputs = _changed(*(_inputs(job, details if both_ended else JobDetails()) for job, details in sides))
    outputs = _changed(*({name: one.digest for name, one in details.outputs(job).items()} for job, details in sides))
    return {
        "inputs": [
            {"task": new.name, "name": name, "change": "added" if not before else "changed" if after else "removed"}
            for name, before, after in inputs
        ],
        "metrics": [
            {"task": new.name, "name": name, "before": before, "after": after}
            for name, before, after in _changed(_metrics(old, was), _metrics(new, now))
        ],
        "outputs": [{"task": new.name, "name": name, "change": "changed"} for name, _, _ in outputs if both_ended],
    }


def _changed(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
    pairs = ((name, before.get(name), after.get(name)) for name in {**before, **after})
    return [(name, old, new) for name, old, new in pairs if old != new and repr(old) != repr(new)]  # NaN is NaN


def _inputs(job: JobEntry, details: JobDetails) -> dict[str, str]:
    variables = {f"${name}": state for kind, name, state in details.observed if kind == dependencies.VARIABLE}
    return input_files(job, details) | variables


def input_files(job: JobEntry, details: JobDetails) -> dict[str, str]:
    """Path -> digest, of the files that it was given and those that it was seen to read."""
    given = {path: digest for parameter in job.parameters for path, digest in parameter.files.items()}
    reads = (dependencies.READ, dependencies.READ_TREE)
    return given | {name: state for kind, name, state in details.observed if kind in reads and state != MISSING_FILE}


def _metrics(job: JobEntry, details: JobDetails) -> dict[str, Any]:
    found = job.metrics
    for key, table in details.tables.items():
        found[f"{key}.rows"], found[f"{key}.columns"] = table["shape"]
        for column in table["columns"]:
            figures = {"type": column["type"], "nulls": column["nulls"], "mean": column.get("stats", {}).get("mean")}
            found |= {f"{key}.{column['name']}.{name}": figure for name, figure in figures.items()}
    return found


def text(found: Mapping[str, Any]) -> str:
    sections = [
        short_section(title.capitalize(), [(change["task"], *_cells(change)) for change in found[title]])
        for title in _SECTIONS
    ]
    heading = f"- {cell(headline(found['before']))}\n+ {cell(headline(found['after']))}"
    return paragraphs(heading, *sections if any(sections) else ["No differences."])


def _cells(change: Change) -> list[str]:
    name = [change["name"]] if "name" in change else []
    if "change" in change:
        return [*name, change["change"]]
    before, after = change["before"], change["after"]
    if before == after:
        return [*name, "changed"]
    is_measured = all(type(side) in (int, float) for side in (before, after))
    old, new = ("absent" if side is None else cell(side) for side in (before, after))
    return [*name, f"{old} -> {new}" + (f"  ({after - before:+.6g})" if is_measured else "")]
