"""The parameters that led to a job: its own, those of the jobs above it, and those of the pipelines around them."""

from __future__ import annotations

import ast
import functools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from dbnd_like.fingerprint.values import text_digest
from dbnd_like.graph.description import is_placeholder
from dbnd_like.history.entries import CallEntry, JobEntry, Parameter, RunDetails, parameters_of
from dbnd_like.history.fields import Fields, Flattener, is_marked
from dbnd_like.history.graph import ResultOrigin
from dbnd_like.redaction import MASK, secrets_in
from dbnd_like.runner.keys import content_of
from dbnd_like.store.runs.rows import Place, TrialsPart

_MOST_CALLS = 6  # of one task above a trial; more are taken together, as the items of a fan-out are
_MOST_VALUES = 20
_TOGETHER = -1  # in place of a call's number


class Setting(NamedTuple):
    value: object
    text: str  # its repr, by which NaN equals NaN and 1 is not 1.0
    digest: str = ""  # of what the value does not show, such as a file's content


Settings = dict[tuple[str, str], Setting]  # by owner, which is a task or a pipeline, and name
_Values = Mapping[str, Sequence[Setting]]  # name -> its distinct values, which are several above a gather
_Above = Mapping[str, Mapping[int, _Values]]  # by task and call. Never changed once made, and so shared.


class RunParameters:
    def __init__(self, run: RunDetails, notes: TrialsPart) -> None:
        self._calls = run.calls
        self._pipelines = dict(run.pipelines)
        self._fields = notes.fields
        self._pairs = dict(notes.pairs)
        self._jobs = {(job.call.number, job.path): job for job in run.all_jobs if job.key and not job.call.hidden}
        self._items: dict[Place, list[Place]] = defaultdict(list)  # by each start of their paths
        for (number, path), job in self._jobs.items():
            for length in range(len(path) if job.is_done else 0):
                self._items[number, path[:length]].append((number, path))
        self._call_counts = Counter(call.task for call in run.calls)
        self._code = {job.call.task: job.code for job in self._jobs.values() if job.code}
        self._above: dict[Place, _Above] = {}
        self._by_argument: dict[tuple[object, ...], _Values] = {}
        self._around = functools.cache(self._of_pipelines)
        self._shared_depths = functools.cache(self._depths)

    def of(self, job: JobEntry) -> Settings:
        found: Settings = {}
        scopes = {job.call.scope: None}
        for task, calls in self._all_above((job.call.number, job.path)).items():
            for position, number in enumerate(sorted(calls), 1):
                owner = task if len(calls) == 1 else _owner(self._calls[number], position)
                for name, values in calls[number].items():
                    found[owner, name] = values[0] if len(values) == 1 else _joined(values)
                if number != _TOGETHER:
                    scopes[self._calls[number].scope] = None
        is_one_of_many = bool(job.path) or self._call_counts[job.call.task] > 1
        taken = {name for _, name in found}

        def led_here(name: str, setting: Setting) -> bool:
            """Not what goes to other tasks only; nor a list that is looped over, for which its member stands."""
            if name in taken or (name, setting.text) in self._in_tasks:
                return name in taken
            if is_one_of_many:
                return not _is_list(name, setting)
            return not any(setting.text == f"[{one.text}]" for one in found.values())

        around = self._around(tuple(scopes))
        return {key: setting for key, setting in around.items() if led_here(key[1], setting)} | found

    def code_of(self, job: JobEntry) -> dict[str, str]:
        """Its digest, for the job's task and for each above it."""
        tasks = self._all_above((job.call.number, job.path))
        return {task: self._code[task] for task in tasks if task in self._code}

    def _of_pipelines(self, scopes: Iterable[str]) -> Settings:
        found: Settings = {}
        for name in dict.fromkeys(name for scope in scopes for name in scope.split("/")):
            first = re.sub(r"_\d+$", "", name)  # the calls in a loop are numbered
            owner = first if first in self._pipelines else name
            for key, setting in self._settings(self._pipelines.get(name, ())):
                found.setdefault((owner, key), setting)
        return found

    @functools.cached_property
    def _in_tasks(self) -> Collection[tuple[str, str]]:
        """The names and values that some task of the run takes."""
        one_a_call = {number: job for (number, _), job in self._jobs.items()}
        return {(name, one.text) for job in one_a_call.values() for name, one in self._settings(job.parameters)}

    def _all_above(self, start: Place) -> _Above:
        """With a stack of its own, since a chain of tasks may be longer than Python's."""
        pending = [] if start in self._above else [start]
        while pending:
            if (place := pending[-1]) not in self._above:
                sources = self._sources(place)
                if missing := [source for source in sources if source not in self._above]:
                    pending += missing
                    continue
                parts = [self._above[source] for source in sources]
                if job := self._jobs.get(place):
                    parts.append({job.call.task: {job.call.number: self._own(job)}})
                self._above[place] = _certain(_merged(parts)) if self._is_unknown_pair(place) else _merged(parts)
            pending.pop()
        return self._above[start]

    def _own(self, job: JobEntry) -> _Values:
        """The items of a sweep have most of their arguments in common."""
        found: dict[str, Sequence[Setting]] = {}
        for name, entry in job.arguments.items():
            if (key := (job.call.number, name, *entry[:2])) not in self._by_argument:
                settings = self._settings(parameters_of({name: entry}, job.call.origins))
                self._by_argument[key] = {field: [setting] for field, setting in settings}
            found |= self._by_argument[key]
        return found

    def _sources(self, place: Place) -> Sequence[Place]:
        """What a place takes values from. A path that is shorter than its call's stands for all the items below it."""
        number, path = place
        if place in self._pairs:
            return [(side, at[: len(_axes(self._calls[side]))]) for side, at in self._pairs[place]]
        if not self._calls[number].hidden and place not in self._jobs:
            return self._items.get(place, ())
        return [(parent, path[:depth]) for parent, depth in self._shared_depths(number)]

    def _depths(self, number: int) -> list[tuple[int, int]]:
        """Each call that it comes after, and how many levels of fan-out the two have in common."""
        call = self._calls[number]
        return [
            (parent, len(os.path.commonprefix([list(call.axes), _axes(self._calls[parent])])))
            for parent in (*call.parents, *call.after)
        ]

    def _is_unknown_pair(self, place: Place) -> bool:
        """Release 0.1.0 did not note which items it was made of."""
        return len(place[1]) > len(self._calls[place[0]].axes) and place not in self._pairs

    def _settings(self, parameters: Iterable[Parameter]) -> Iterator[tuple[str, Setting]]:
        for one in parameters:
            is_result = isinstance(one.origin, ResultOrigin)
            if (noted := self._fields.get(one.digest)) and one.value != MASK:
                fields, digest = noted, ""
            elif one.files:
                fields, digest = {"": one.value}, text_digest(" ".join(one.files.values()))
            else:
                fields = _parsed(one.name, one.value)
                digest = content_of(one.digest) if is_placeholder(one.value) else ""
                if is_result and "" in fields and re.match(r"\w*[\[({]", one.value):  # a list, an array or a model
                    continue
            for ending, value in fields.items():
                # Data from another task is no setting. That task's own parameters tell where it came from.
                if not (is_result and not one.files and (digest or (noted and is_marked(value)))):
                    name = one.name + ending if ending[:1] in ("", ".") else ending
                    yield name, Setting(value, repr(value), digest)


@functools.lru_cache(4096)
def _parsed(name: str, shown: str) -> Fields:
    """As much of an argument as its line in the history tells."""
    if shown in ("nan", "inf", "-inf"):
        return {"": float(shown)}
    try:
        value = ast.literal_eval(shown)
    except (ValueError, SyntaxError, TypeError):
        return {"": shown}
    if isinstance(value, str) and secrets_in({name: value}):  # which release 0.1.0 may not have masked
        return {"": Flattener().fields({name: value})[f".{name}"]}
    return {"": value} if isinstance(value, str | int | float) else Flattener().fields(value)


def _axes(call: CallEntry) -> list[int]:
    """The levels of fan-out that decide what is above it. The items of a `cross` each have their own."""
    return [*call.axes, call.number] if call.hidden and call.task == "cross" else list(call.axes)


def _owner(call: CallEntry, position: int) -> str:
    """Of one of several calls of a task. They are numbered anew for each trial, so that trials share columns."""
    if not re.fullmatch(rf"{re.escape(call.task)}(_\d+)?", call.name):
        return call.name
    return call.task if position == 1 else f"{call.task}_{position}"


def _merged(parts: Sequence[_Above]) -> _Above:
    if len(parts) == 1:
        return parts[0]
    if len(parts) == 2 and parts[0].keys().isdisjoint(parts[1]):  # as along a chain
        return {**parts[0], **parts[1]}
    by_task = defaultdict(list)
    for part in parts:
        for task, calls in part.items():
            by_task[task].append(calls)
    return {task: _merged_calls(several) if several[1:] else several[0] for task, several in by_task.items()}


def _merged_calls(several: Sequence[Mapping[int, _Values]]) -> Mapping[int, _Values]:
    numbers = {number for calls in several for number in calls}
    is_many = len(numbers) > _MOST_CALLS or _TOGETHER in numbers
    found: dict[int, dict[str, dict[tuple[str, str], Setting]]] = {}
    for calls in several:
        for number, values in calls.items():
            into = found.setdefault(_TOGETHER if is_many else number, {})
            for name, settings in values.items():
                if len(distinct := into.setdefault(name, {})) <= _MOST_VALUES:
                    distinct |= {(setting.text, setting.digest): setting for setting in settings}
    return {number: {name: list(one.values()) for name, one in values.items()} for number, values in found.items()}


def _certain(above: _Above) -> _Above:
    """Those on which all items agree."""
    return {
        task: {number: {name: one for name, one in values.items() if not one[1:]} for number, values in calls.items()}
        for task, calls in above.items()
    }


def _joined(settings: Sequence[Setting]) -> Setting:
    values = [setting.value for setting in settings[:_MOST_VALUES]]
    if len(settings) > _MOST_VALUES:
        values.append("...")
    digests = "".join(setting.digest for setting in settings)
    return Setting(values, repr(values), digests and text_digest(digests))


def _is_list(name: str, setting: Setting) -> bool:
    """Or a field of a list's member, or the description of a long list."""
    is_long = bool(setting.digest) or is_marked(setting.value)
    is_described = is_long and str(setting.value).startswith(("[", "(", "<list", "<tuple", "<range"))
    return isinstance(setting.value, list) or bool(is_described or re.search(r"\.\d+(\.|$)", name))
