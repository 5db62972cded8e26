"""Trials: the jobs that logged metrics, as a table with a column for each parameter that differs and each metric."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from dbnd_like.errors import UsageError, suggestion
from dbnd_like.history.entries import CallEntry, JobEntry, RunDetails
from dbnd_like.history.fields import marked
from dbnd_like.history.reader import History
from dbnd_like.history.trial_parameters import RunParameters, Setting, Settings
from dbnd_like.project.garbage import collection_paused
from dbnd_like.runner.jobs import Status
from dbnd_like.store.reasons import code_changes, listed
from dbnd_like.store.runs.rows import RunSummary

_OWN_COLUMNS = ("run_id", "task", "status", "started", "duration")
_CODE = "code_version"
_Column = dict[int, Setting]  # by row


class Trial(NamedTuple):
    run: RunSummary
    job: JobEntry
    cells: dict[str, object]  # by column; it lacks those that it has no value in


class TrialTable(NamedTuple):
    rows: list[Trial]  # the newest run first
    own: Mapping[str, str]  # the names of `_OWN_COLUMNS`, which give way to a parameter or a metric
    parameters: list[str]  # those that differ
    metrics: list[str]
    constants: Mapping[str, object]  # the parameters that are the same in all
    code_changes: Mapping[int, str] = {}  # if the code differs: what sets each version apart from the one before it

    @property
    def columns(self) -> list[str]:
        return [*self.own.values(), *self.parameters, *self.metrics]

    def ordered(self, column: str | None, descending: bool = False) -> list[Trial]:
        """A trial that did not finish cannot have won, so it follows those that did. Last come NaN and no value."""
        if not self.rows or (column is None and not descending):
            return self.rows
        name = self.own["started"] if column is None else column
        if name not in self.columns and name not in self.constants:
            raise UsageError(f"there is no metric or parameter {name!r} to sort by. {suggestion(name, self.columns)}")
        groups = defaultdict(list)
        for row in self.rows:
            value = row.cells.get(name)
            is_blank, is_text = value is None or value != value, not isinstance(value, int | float)
            is_unfinished = name in self.metrics and not row.job.is_done
            groups[is_blank, is_unfinished, is_text].append(("" if is_blank else str(value) if is_text else value, row))
        return [
            row
            for kind in sorted(groups)
            for _, row in sorted(groups[kind], key=lambda pair: pair[0], reverse=descending)  # type: ignore[arg-type, return-value]
        ]


def trial_table(history: History, name: str) -> TrialTable:
    """Of a task in any run, or of all the tasks of a pipeline."""
    with collection_paused():
        found = _computed(history, name)
        if not found and name not in (known := _names(history)):
            raise UsageError(f"no run has a task or pipeline {name!r}. {suggestion(name, known)}")
        runs = {run.summary.id: run for run, _ in found}
        traced = {run_id: RunParameters(run, history.trials_part(run_id)) for run_id, run in runs.items()}
        rows = [Trial(run.summary, job, dict(_metrics(job.metrics))) for run, job in found]
        table = _table(rows, [traced[row.run.id].of(row.job) for row in rows])
        if len(runs) == 1:
            return table
        return _with_code(table, [traced[row.run.id].code_of(row.job) for row in rows], history)


def logging_jobs(history: History, name: str, most_runs: int | None = None) -> Iterator[tuple[RunDetails, JobEntry]]:
    """Those of a task or pipeline that have metrics, reused ones too. The newest run comes first."""
    for summary in history.runs_with_metrics(name, most_runs):
        run = history.whole(summary)
        calls = {call.number for call in run.calls if name == summary.name or name in _names_of(call)}
        yield from ((run, job) for job in run.all_jobs if job.call.number in calls and job.notes.get("metrics"))


def execution_of(run_id: str, job: JobEntry) -> tuple[str, str]:
    """What a reused job has in common with the one that computed it."""
    return job.made_by or run_id, job.key


def _computed(history: History, name: str) -> list[tuple[RunDetails, JobEntry]]:
    """A reused job stands in for the one that computed it, if that ran under another name or on another machine."""
    found: list[tuple[RunDetails, JobEntry]] = []
    reused = {}
    for run, job in logging_jobs(history, name):
        if job.status == Status.REUSED:
            reused[execution_of(run.summary.id, job)] = run, job
        else:
            found.append((run, job))
    for run, job in found:
        reused.pop((run.summary.id, job.key), None)
    return sorted([*found, *reused.values()], key=lambda pair: -pair[0].summary.started) if reused else found


def _names(history: History) -> set[str]:
    """Of all that has been run, and of the tasks and pipelines in the newest run of each."""
    runs = [history.whole(run) for name in history.names() for run in history.runs(1, name=name)]
    calls = [call for run in runs for call in run.calls if not call.hidden]
    inside = {name for call in calls for name in _names_of(call) if name}
    return inside | {run.summary.name for run in runs}


def _names_of(call: CallEntry) -> tuple[str, ...]:
    return call.task, call.name, *call.scope.split("/")


def _metrics(logged: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in logged.items():
        if isinstance(value, dict) and value:
            yield from _metrics(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _table(rows: list[Trial], settings: Sequence[Settings]) -> TrialTable:
    metrics = list(dict.fromkeys(key for row in rows for key in row.cells))
    parameters: list[str] = []
    constants = {}
    by_task = defaultdict(set)
    for number, row in enumerate(rows):
        by_task[row.job.call.task].add(number)
    for name, column in _named(settings, metrics):
        # A field that some kind of record lacks tells no more than the column of that kind does.
        is_of_a_kind = any(name.startswith(f"{kind}.") for kind in parameters)
        if not _differs(column, by_task.values()):
            constants[name] = next(iter(column.values())).value
        elif not is_of_a_kind or _differs(column, ()):
            parameters.append(name)
            for number, value in _values(column):
                rows[number].cells[name] = value
    own = {name: f"trial.{name}" if name in parameters or name in metrics else name for name in _OWN_COLUMNS}
    for run, job, cells in rows:
        facts = run.id, job.name, job.status, job.started or run.started, job.duration if job.started else None
        cells.update(zip(own.values(), facts, strict=True))
    return TrialTable(rows, own, parameters, metrics, constants)


def _with_code(table: TrialTable, codes: Sequence[Mapping[str, str]], history: History) -> TrialTable:
    """Numbers the versions of the code behind the trials, the oldest first, if some task's was not always the same."""
    digests = defaultdict(set)
    for task, digest in {pair for code in codes for pair in code.items()}:
        digests[task].add(digest)
    if not (edited := sorted(task for task in digests if len(digests[task]) > 1)):
        return table
    column = f"trial.{_CODE}" if _CODE in (*table.columns, *table.constants) else _CODE
    versions: list[dict[str, str]] = []
    changes = {}
    for row, code in zip(reversed(table.rows), reversed(codes), strict=True):
        own = {task: code[task] for task in edited if task in code}
        if not own or row.job.call.task not in code:  # a task's code is noted when it ends
            continue
        # Of two tasks that log metrics, one may have more tasks above it, and yet the same code.
        fitting = (one for one in reversed(versions) if all(one.get(task, own[task]) == own[task] for task in own))
        if (version := next(fitting, None)) is None:
            versions.append(version := {})
        version |= own
        row.cells[column] = next(number for number, one in enumerate(versions, 1) if one is version)
    for number, (old, new) in enumerate(pairwise(versions), 2):
        changes[number] = listed([
            f"in {task}, {change}"
            for task in new
            if old.get(task, new[task]) != new[task]
            for change in code_changes(history.code(old[task]), history.code(new[task]))
        ])  # fmt: skip
    return table._replace(parameters=[*table.parameters, column], code_changes=changes)


def _named(settings: Sequence[Settings], metrics: Collection[str]) -> Iterator[tuple[str, _Column]]:
    """A value that is only passed on has one column. Parameters that share nothing but a name get their owners'."""
    by_name: dict[str, dict[str, _Column]] = defaultdict(lambda: defaultdict(dict))
    for number, found in enumerate(settings):
        for (owner, name), setting in found.items():
            by_name[name][owner][number] = setting
    for name, owners in by_name.items():
        kept: dict[str, _Column] = {}
        for owner, column in sorted(owners.items(), key=lambda pair: len(pair[1]))[::-1]:  # tasks before pipelines
            if not any(_repeats(column, other) for other in kept.values()):
                kept[owner] = column
        is_plain = len(kept) == 1 and name not in metrics
        for owner, column in owners.items():
            if owner in kept or (len(kept) > 1 and _differs(column, ())):
                full = f"{owner}.{name}"
                yield name if is_plain else f"parameter.{full}" if full in metrics or full in by_name else full, column


def _repeats(column: _Column, other: _Column) -> bool:
    """A pipeline has only the path of a file, and the task that takes it a digest too."""
    return all(
        number in other and other[number].text == setting.text and setting.digest in ("", other[number].digest)
        for number, setting in column.items()
    )


def _differs(column: _Column, tasks: Iterable[set[int]]) -> bool:
    """`tasks` are the rows of each. That one task has a parameter which another lacks is no difference."""
    if len({setting[1:] for setting in column.values()}) > 1:
        return True
    return any(not rows.isdisjoint(column) and not rows <= column.keys() for rows in tasks)


def _values(column: _Column) -> Iterator[tuple[int, object]]:
    digests = defaultdict(set)
    for setting in column.values():
        digests[setting.text].add(setting.digest)
    for number, (value, text, digest) in column.items():
        yield number, marked(str(value), digest) if digest and len(digests[text] - {""}) > 1 else value
