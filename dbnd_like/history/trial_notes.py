"""What a run adds to its history for the jobs that log metrics, and for those above them. Other jobs cost nothing.

The history has each argument as a line of text. A trial also needs the fields of mappings and records, which only the
run can unpickle, and which items each pair of a `cross` was made of.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

from dbnd_like.graph.frozen import Frozen, Opaque
from dbnd_like.graph.nodes import GATHERING, Node
from dbnd_like.history.fields import LEFT_OUT, Flattener
from dbnd_like.params import convert
from dbnd_like.params.fields import takes_mapping
from dbnd_like.params.hints import Kind
from dbnd_like.params.source import Source
from dbnd_like.project import origins
from dbnd_like.redaction import MASK, field_names, variable_values
from dbnd_like.runner.jobs import Job
from dbnd_like.runner.routing import output_of
from dbnd_like.runner.state import RunState
from dbnd_like.store import stored as codecs
from dbnd_like.store.runs.rows import TrialsPart
from dbnd_like.store.stored import Stored

_LARGEST = 64_000  # bytes; what is larger is data, and not settings
_LARGEST_RESULT = 4_000
_SHORT_TEXT = 100  # which its line holds whole
_NUMBERS = (int, float, bool, type(None))


class TrialNotes:
    def __init__(self, run: RunState, shown_path: Callable[[str], str]) -> None:
        self.jobs: set[Job] = set()  # those that have been noted
        self._run = run
        self._shown_path = shown_path
        self._variables = variable_values()
        self._digests: set[str] = set()
        self._results: set[str] = set()  # digests, by which they are known again below flow control
        self._pipelines = list(run.plan.pipelines)

    def of(self, trials: Iterable[Job], secrets: Collection[str]) -> TrialsPart:
        """What has not been noted yet."""
        part = TrialsPart({}, [])
        flattener = Flattener(secrets, self._variables, self._shown_path)

        def note(digest: str, value: Callable[..., object], *arguments: object) -> None:
            if digest and digest not in self._digests:
                self._digests.add(digest)
                # It is the user's object, and the history must not fail the run. The argument's line stands in.
                with suppress(Exception):
                    if fields := flattener.fields(value(*arguments)):
                        part.fields[digest] = fields

        while self._pipelines:
            for argument in self._pipelines.pop()[1].values():
                if type(argument) is Frozen:
                    note(argument.digest, self._value, argument, None)
        above = list(self._above(trials))
        givers = (job for job in above if job.call.control in GATHERING or not (job.call.hidden or job.call.fans_out))
        self._results.update(output.digest for job in givers for output in job.outputs)
        for job in above:
            if job.call.control == "cross" and job.items is None:
                part.pairs.append(((job.call.index, job.path), [(one.call.index, one.path) for one in job.inputs]))
            elif job.arguments and not job.call.hidden:
                for name, argument in job.call.arguments.items():
                    digest, shown, *files = job.arguments[name]
                    if type(argument) is Source:
                        note(digest, self._settings_file, argument, files[0] if files else {})
                    elif shown != MASK and type(argument) not in _NUMBERS:
                        # Text that has no note is masked by its name when it is read.
                        is_public = job.call.definition.signature.param(name).marked_secret is False
                        note(digest, self._value if is_public else self._unless_short, argument, job)
        return part

    def _above(self, trials: Iterable[Job]) -> Iterable[Job]:
        pending, jobs = list(trials), self._run.schedule.jobs
        while pending:
            if (job := pending.pop()) not in self.jobs:
                self.jobs.add(job)
                yield job
                pending += job.inputs
                is_item = len(job.path) > len(job.call.axes)
                if is_item and (maker := jobs.get((job.call, job.path[:-1]))):
                    pending.append(maker)

    def _unless_short(self, argument: object, job: Job) -> object:
        value = self._value(argument, job)
        return LEFT_OUT if type(value) in _NUMBERS or (type(value) is str and len(value) < _SHORT_TEXT) else value

    def _value(self, argument: object, job: Job | None) -> object:
        """A copy of an argument, without the data in it."""
        if type(argument) is Frozen:
            is_small = len(argument.pickled) + sum(map(len, argument.buffers)) <= _LARGEST
            return argument.thaw(lambda hole: self._value(hole, job)) if is_small else LEFT_OUT
        if type(argument) is Node:
            return self._result(argument, job) if job else LEFT_OUT
        if type(argument) is Source:
            return argument.target
        return LEFT_OUT if type(argument) is Opaque else argument

    def _result(self, node: Node, job: Job) -> object:
        """An item or a pick may be any setting. A task's whole result is one only if it is a record or one value."""
        stored = output_of(node, self._run.schedule.source(node.task, job.path))
        if stored.codec == codecs.PLAIN:
            return stored.data
        is_whole = stored.digest in self._results
        if (is_whole and stored.parts) or not _is_cheap(stored, _LARGEST_RESULT if is_whole else _LARGEST):
            return LEFT_OUT
        value = self._run.store.values.load(stored)
        is_setting = isinstance(value, Mapping | str) or field_names(type(value)) or getattr(value, "ndim", None) == 0
        return value if is_setting or not is_whole else LEFT_OUT

    def _settings_file(self, source: Source, digests: Mapping[str, str]) -> Any:
        """Its content, if that is still what the task got. A file with a secret has no digests, and is not read."""
        paths = source.target.paths
        if source.kind is not Kind.VALUE or not takes_mapping(source.hint) or not source.target.is_local:
            return LEFT_OUT
        if len(paths) > 1 or not os.path.isfile(paths[0]) or os.path.getsize(paths[0]) > _LARGEST:
            return LEFT_OUT
        content = convert.load(source)
        return content if self._run.store.files.of_file(paths[0]) in digests.values() else LEFT_OUT


def _is_cheap(stored: Stored, largest: int) -> bool:
    """Whether it is small, no table, file or secret, and loads without an import."""
    main = origins.module_name("__main__")
    return stored.total_size() <= largest and all(
        leaf.codec in (codecs.PLAIN, codecs.INLINE, codecs.BLOB)
        and not leaf.preview
        and leaf.shown != MASK
        and all(module in sys.modules or module == main for module, _ in leaf.references)
        for leaf in stored.leaves()
    )
