"""`dbnd diff`."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Final, Required, TypedDict, TypeGuard

from dbnd_like.errors import UsageError
from dbnd_like.history.entries import JobDetails, JobEntry, Parameter, RunDetails
from dbnd_like.history.graph import ResultOrigin, WiringOrigin
from dbnd_like.history.lineage import input_files
from dbnd_like.history.reader import History
from dbnd_like.observe import dependencies
from dbnd_like.reports.numbers import apart
from dbnd_like.reports.run_list import RunData, headline, run_data
from dbnd_like.reports.text import cell, paragraphs, short_section
from dbnd_like.store.reasons import code_changes


class Change(TypedDict, total=False):
    """It has either `change`, in words, or `before` and `after`."""

    task: Required[str]
    name: str
    change: str
    before: object
    after: object


class Diff(TypedDict):
    before: RunData
    after: RunData
    parameters: list[Change]
    code: list[Change]
    inputs: list[Change]
    metrics: list[Change]
    outputs: list[Change]
    tasks: list[Change]


SECTIONS: Final = ("parameters", "code", "inputs", "metrics", "outputs", "tasks")


def pair(history: History, before: str | None, after: str | None) -> tuple[RunDetails, RunDetails]:
    """One run alone is compared with the run of the same task or pipeline that came before it."""
    if before is not None and after is not None:
        return history.run(before), history.run(after)
    run = history.run("last" if before is None else before)
    if (earlier := history.previous(run.summary)) is None:
        raise UsageError(f"{run.summary.id} is the first run of {run.summary.name}. Give two runs to compare.")
    return history.run(earlier), run


def data(history: History, before: RunDetails, after: RunDetails) -> Diff:
    """A task that did not get as far in both runs is compared by its status alone."""
    found = Diff(
        before=run_data(before.summary), after=run_data(after.summary),
        parameters=[], code=[], inputs=[], metrics=[], outputs=[], tasks=[],
    )  # fmt: skip
    earlier = dict(before.pipelines)
    for name, parameters in after.pipelines:
        found["parameters"] += _parameter_changes(name, earlier.get(name, parameters), parameters)

    @functools.cache
    def code(old: str, new: str) -> list[str]:
        return code_changes(history.code(old), history.code(new))

    olds, news = ({job.name: job for job in run.jobs} for run in (before, after))
    told = set()
    for name in {**olds, **news}:
        old, new = olds.get(name), news.get(name)
        if not (old and new and (old.status == new.status or (old.is_done and new.is_done))):
            found["tasks"].append(Change(task=name, before=old and old.status, after=new and new.status))
        if not (old and new and old.key and new.key):
            continue
        found["parameters"] += _parameter_changes(name, old.parameters, new.parameters)
        if old.code and new.code and new.call.name not in told:
            told.add(new.call.name)
            changes = code(old.code, new.code) if old.code != new.code else []
            if old.version != new.version and old.is_done and new.is_done:
                changes = [*changes, f"version {old.version or 'none'} -> {new.version or 'none'}"]
            found["code"] += [Change(task=new.call.name, change=change) for change in changes]
        _compare_details(found, old, history.details(old), new, history.details(new))
    return found


def _parameter_changes(task: str, before: Iterable[Parameter], after: Iterable[Parameter]) -> Iterator[Change]:
    """What comes from another task shows as a change in that task's outputs, and a file's content under inputs."""
    olds, news = ({one.name: one for one in side} for side in (before, after))
    for name in {**olds, **news}:
        old, new = olds.get(name), news.get(name)
        if old and new:
            is_wired = old.origin == new.origin and isinstance(new.origin, ResultOrigin)
            is_wired &= old.value == new.value or not isinstance(new.origin, WiringOrigin)
            if is_wired or (old.value == new.value and (old.digest == new.digest or old.files != new.files)):
                continue
        yield {"task": task, "name": name, "before": old and old.value, "after": new and new.value}


def _compare_details(found: Diff, old: JobEntry, was: JobDetails, new: JobEntry, now: JobDetails) -> None:
    for name, before, after in _changed(_metrics(old, was), _metrics(new, now)):
        found["metrics"].append(Change(task=new.name, name=name, before=before, after=after))
    if old.is_done and new.is_done:
        for name, _, _ in _changed(_output_digests(old, was), _output_digests(new, now)):
            found["outputs"].append(Change(task=new.name, name=name, change="changed"))
    else:  # what a task that stopped half way was seen to read tells nothing
        was = now = JobDetails()
    for name, before, after in _changed(_inputs(old, was), _inputs(new, now)):
        if not before:
            found["inputs"].append(Change(task=new.name, name=name, change="added"))
        else:
            found["inputs"].append(Change(task=new.name, name=name, change="changed" if after else "removed"))


def _output_digests(job: JobEntry, details: JobDetails) -> dict[str, str]:
    return {name: stored.digest for name, stored in details.outputs(job).items()}


def _changed(before: Mapping[str, object], after: Mapping[str, object]) -> list[tuple[str, object, object]]:
    pairs = ((name, before.get(name), after.get(name)) for name in {**before, **after})
    return [(name, old, new) for name, old, new in pairs if old != new and repr(old) != repr(new)]  # NaN is NaN


def _inputs(job: JobEntry, details: JobDetails) -> dict[str, str]:
    variables = {f"${name}": state for kind, name, state in details.observed if kind == dependencies.VARIABLE}
    return input_files(job, details) | variables


def _metrics(job: JobEntry, details: JobDetails) -> dict[str, object]:
    found = job.metrics
    for key, table in details.tables.items():
        found[f"{key}.rows"], found[f"{key}.columns"] = table["shape"]
        for column in table["columns"]:
            figures = {"type": column["type"], "nulls": column["nulls"], "mean": column.get("stats", {}).get("mean")}
            found |= {f"{key}.{column['name']}.{name}": figure for name, figure in figures.items()}
    return found


def text(found: Diff) -> str:
    sections = [
        short_section(title.capitalize(), [(change["task"], *cells(change)) for change in found[title]])
        for title in SECTIONS
    ]
    heading = f"- {cell(headline(found['before']))}\n+ {cell(headline(found['after']))}"
    return paragraphs(heading, paragraphs(*sections) or "No differences.")


def cells(change: Change) -> list[str]:
    """What changed, if it has a name, and how."""
    name = [change["name"]] if "name" in change else []
    if "change" in change:
        return [*name, change["change"]]
    before, after = change["before"], change["after"]
    if before == after:
        return [*name, "changed"]
    old, new = ("absent" if side is None else cell(side) for side in (before, after))
    if _is_number(before) and _is_number(after):
        old, new = apart([before, after], "")
        if math.isfinite(after - before):
            return [*name, f"{old} -> {new}  ({after - before:+.6g})"]
    return [*name, f"{old} -> {new}"]


def _is_number(value: object) -> TypeGuard[float]:
    return type(value) in (int, float)
