"""With workers, calls whose code names one file take turns from the start, if one of them changes it.

Finding that out afterwards would be too late for lines that are appended, or for a database.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto

from dbnd_like.analysis.spelled_files import Paths, SpelledFiles
from dbnd_like.graph.nodes import Call, Node
from dbnd_like.params.source import Source
from dbnd_like.runner.hidden.files import upwards
from dbnd_like.runner.hidden.ordering import Ordering
from dbnd_like.runner.hidden.sharing import AnyTask
from dbnd_like.runner.jobs import Job
from dbnd_like.runner.schedule import Schedule

_LONGEST_PATH = 200  # a longer argument is text


class _Role(Enum):
    CHANGES = auto()
    NAMES = auto()
    FILLS = auto()  # it names a folder, and writes something


class FileTurns:
    """The items of fan-outs are left out, as in `files`."""

    def __init__(self, calls: Sequence[Call], files_of: Callable[[AnyTask], SpelledFiles]) -> None:
        self._ordering = Ordering()
        self._awaited: dict[Call, list[tuple[str, _Role]]] = {}
        spelled = _spelled(calls, files_of)
        writers: dict[str, list[Call]] = {}
        for call, paths in spelled.items():
            for path in paths.changed:
                writers.setdefault(path, []).append(call)
        listed = {folder for paths in spelled.values() for folder in paths.listed} - {os.getcwd()}
        for call, paths in spelled.items() if writers or listed else ():
            named = {folder for path in (*paths.named, *_inputs(call)) for folder in upwards(path)}
            # What a writer returns may well be the path.
            handed = {path for parent in call.parents if parent in spelled for path in spelled[parent].changed}
            awaited = self._awaited[call] = [(folder, _Role.FILLS) for folder in paths.listed]
            for path in (named | handed) & writers.keys():
                self._ordering.add((path, _Role.CHANGES if path in paths.changed else _Role.NAMES), [call])
                awaited += [(path, _Role.CHANGES), *([(path, _Role.NAMES)] if path in paths.changed else [])]
            for folder in (named & listed) - paths.listed if files_of(call.definition).may_write else ():
                self._ordering.add((folder, _Role.FILLS), [call])
        self.warnings = _warnings(writers)

    def blocker(self, job: Job, schedule: Schedule) -> Job | None:
        excused = [job.call.definition] if job.call.options.overlaps else ()
        found = (self._ordering.blocker(job, topic, schedule, excused) for topic in self._awaited.get(job.call, ()))
        return next(filter(None, found), None)


def _spelled(calls: Sequence[Call], files_of: Callable[[AnyTask], SpelledFiles]) -> dict[Call, Paths]:
    spelled: dict[Call, Paths] = {}
    results: dict[Call, str | None] = {}
    for call in calls:
        if not call.out_axes:
            files, texts = files_of(call.definition), _texts(call, results)
            spelled[call], results[call] = files.of_call(texts), files.result_of(texts)
    return spelled


def _warnings(writers: Mapping[str, Sequence[Call]]) -> dict[Call, str]:
    """Each for the second call of a task that changes one file."""
    warnings = {}
    for path, (first, *others) in writers.items():
        second = next((one for one in others if one.definition is first.definition), None)
        if second and not first.options.overlaps:
            name = os.path.basename(path)
            warnings[second] = f"the calls of {first.definition.name} take turns, since each changes {name}."
    return warnings


def _texts(call: Call, results: Mapping[Call, str | None]) -> dict[str, str]:
    """Those of its arguments that may be paths, as far as they are known."""
    found = {}
    for name, one in call.arguments.items():
        value = one.target.path if type(one) is Source else results.get(one.task) if type(one) is Node else one
        if type(value) is str and len(value) < _LONGEST_PATH:
            found[name] = value
    return found


def _inputs(call: Call) -> list[str]:
    sources = [one for one in call.arguments.values() if type(one) is Source]
    return [os.path.abspath(path) for source in sources for path in source.target.paths]
