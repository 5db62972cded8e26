"""State that tasks pass to each other in memory: one changes a variable or sets a library up, and another reaches it.

No worker can be given that state, so all who reach it run in the main process, in the order of their calls.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dbnd_like.analysis.clients import is_client
from dbnd_like.analysis.pieces import Named
from dbnd_like.analysis.variables import Variable, is_library_object
from dbnd_like.fingerprint.values import is_code
from dbnd_like.graph.definitions import Task
from dbnd_like.project import origins
from dbnd_like.runner.hidden.around import OPEN_FIGURE
from dbnd_like.runner.hidden.needs import Needs
from dbnd_like.surroundings import generators
from targets.named_tuple import NamedTuple

if TYPE_CHECKING:
    from dbnd_like.analysis.aliases import Aliases

AnyTask = Task[..., Any]
_LIBRARY = "library "


class Channel(NamedTuple):
    """Some state that a task changes, and that matters to others."""

    label: str
    name: str
    variable: Variable | None  # None for a library
    reader: str  # one of them, for reasons
    outlives_the_run: bool  # code outside this run reads it


def label_of(package: str) -> str:
    return _LIBRARY + package


def package_in(label: str) -> str:
    """Empty if it is no library's."""
    return label.removeprefix(_LIBRARY) if label.startswith(_LIBRARY) else ""


class Sharing:
    """`repeated` are the tasks with several jobs; `is_used_later` says whether code after the run names a variable."""

    def __init__(
        self,
        planned: Mapping[AnyTask, Needs],
        repeated: Collection[AnyTask],
        needs_of: Callable[[AnyTask], Needs],
        is_used_later: Callable[[str], bool],
        seeded: Collection[str],
        *,
        may_go_on: bool,
    ) -> None:
        self.channels: dict[str, Channel] = {}
        self._planned = planned
        self._may_go_on = may_go_on
        self._repeated = repeated
        self._needs_of = needs_of
        self._is_used_later = is_used_later
        self._private: set[tuple[AnyTask, str]] = set()
        # Code that reaches a task in an argument: who has it, and how a reason names that.
        self._carried: dict[tuple[AnyTask | None, Needs], str] = {}
        self._found: dict[str, Variable] = {}
        self._concerns: dict[tuple[AnyTask, str], bool] = {}
        self._reached: dict[tuple[Needs, int], list[str]] = {}
        self._certain: dict[Needs, dict[str, bool]] = {}
        # Whoever reaches a seeded library may move its generator on.
        self.seeded = {*seeded, *(package for needs in planned.values() for package in needs.seeds)}
        self.seeded -= generators.GLOBAL.keys()

    @cached_property
    def _aliases(self) -> Aliases:
        from dbnd_like.analysis.aliases import Aliases  # most runs change nothing that is shared

        return Aliases()

    def add_argument(self, task: AnyTask, needs: Needs) -> None:
        """The task is given this code."""
        self._carried[task, needs] = f"{task.name} reads"

    def add_result(self, task: AnyTask, needs: Needs) -> bool:
        """Whoever takes the task's result gets this code. Says whether that is news."""
        if (None, needs) in self._carried or not needs.shared:
            return False
        self._carried[None, needs] = f"the result of {task.name} reads"
        self._private.clear()
        self._concerns.clear()
        return True

    def add_found(self, needs: Needs) -> dict[str, bool]:
        """A task has found this code by name. Gives what the code plainly changes, since nothing has compared that."""
        changed = [one for one in needs.shared.expected if one.label in needs.shared.changed]
        if not self._found.keys() >= {one.label for one in changed}:
            self._found.update({one.label: one for one in changed})
            self._private.clear()
            self._concerns.clear()
        return {one.label: is_library_object(one.root) for one in changed}

    def reaches(self, needs: Needs, channel: Channel) -> bool:
        if channel.variable is None:
            return channel.name in needs.packages or channel.name in needs.sets_up
        is_found = needs.finds_code or _calls(needs, channel.variable)
        return is_found or self._aliases.meet(channel.variable, needs.shared.everything)

    def reached_by(self, needs: Needs) -> list[str]:
        key = needs, len(self.channels)
        if key not in self._reached:
            self._reached[key] = [label for label, channel in self.channels.items() if self.reaches(needs, channel)]
        return self._reached[key]

    def expected(self, needs: Needs, *, overlaps: bool) -> dict[str, bool]:
        """What the code plainly changes, as in `Left.shared`. Calls that overlap are there to share their clients."""
        found = [one for one in needs.shared.expected if not overlaps or one.label in needs.shared.changed]
        return {one.label: is_library_object(one.root) for one in found} | self.certain(needs)

    def shared_clients(self, task: AnyTask, needs: Needs) -> dict[str, bool]:
        """Those that it may log in for another task. Found only afterwards, that would send its requests twice."""
        clients = [one.label for one in needs.shared.variables if is_client(one.root)]
        if not clients or any(other.options.timeout is not None for other in self._planned):  # those need processes
            return {}
        return {label: True for label in clients if self.concerns_others(task, needs, label)}

    def certain(self, needs: Needs) -> dict[str, bool]:
        """Changes that no comparison shows: those of libraries, and of memos that are read directly."""
        if needs not in self._certain:
            found = dict.fromkeys(map(label_of, sorted(needs.sets_up | (self.seeded & needs.packages))), True)
            for label, (memo, is_keyed) in needs.shared.memos.items():
                others = [one.shared for one in self._planned.values() if is_keyed or label not in one.shared.memos]
                if self._aliases.meet(memo, (read for shared in others for read in shared.read.values())):
                    found[label] = False
            self._certain[needs] = found
        return self._certain[needs]

    def channel(self, task: AnyTask, needs: Needs, label: str) -> Channel | None:
        """None if nobody but the one job that changes it could tell."""
        if label not in self.channels and (task, label) not in self._private:
            if found := self._find(task, needs, label):
                self.channels[label] = found
            else:
                self._private.add((task, label))
        return self.channels.get(label)

    def inherit(self, label: str) -> None:
        """A task of an earlier run has set this library up."""
        self.channels[label] = Channel(label, package_in(label), None, "later runs use", True)

    def concerns_others(self, task: AnyTask, needs: Needs, label: str) -> bool:
        """Whether another task of the run reads what this one changes."""
        if (task, label) not in self._concerns:
            state = _state_of(needs, label, self._found)
            self._concerns[task, label] = bool(state and self._other_readers(task, state))
        return self._concerns[task, label]

    def _find(self, task: AnyTask, needs: Needs, label: str) -> Channel | None:
        if not (state := _state_of(needs, label, self._found)):
            return None
        readers = self._other_readers(task, state)
        if task in self._repeated and self._reads(needs, state):
            readers.append("its other calls read")
        outside = [f"{one.name} reads" for one in self._other_tasks() if self._reads(self._needs_of(one), state)]
        if state.variable and self._is_used_later(state.name.removesuffix("()")):
            outside.append("code after the run may read")
        if not (readers or outside):
            return None
        return state._replace(reader=(readers + outside)[0], outlives_the_run=bool(outside))

    def _other_readers(self, task: AnyTask, state: Channel) -> list[str]:
        readers = {(other, needs): f"{other.name} reads" for other, needs in self._planned.items()} | self._carried
        return [
            words
            for (other, needs), words in readers.items()
            if other is not task and ((needs.finds_code and state.variable) or self._reads(needs, state))
        ]

    def _reads(self, needs: Needs, state: Channel) -> bool:
        if state.variable is None:
            return needs.uses_open_figure if state.label == OPEN_FIGURE else state.name in needs.packages
        read = (*needs.shared.read.values(), *(memo for memo, _ in needs.shared.memos.values()))
        return _calls(needs, state.variable) or self._aliases.meet(state.variable, read)

    def _other_tasks(self) -> Iterator[AnyTask]:
        """A script may go on to run any of them."""
        if self._may_go_on:
            planned = {task.func for task in self._planned}
            for module in origins.project_modules():
                yield from (one for one in list(vars(module).values()) if type(one) is Task and one.func not in planned)


def _state_of(needs: Needs, label: str, found: Mapping[str, Variable]) -> Channel | None:
    """With no reader yet."""
    variable = next((one for one in needs.shared.everything if one.label == label), found.get(label))
    if variable is None and not label.startswith((_LIBRARY, OPEN_FIGURE)):
        return None
    name = variable.name if variable else "matplotlib" if label == OPEN_FIGURE else package_in(label)
    return Channel(label, name, variable, "", False)


def _calls(needs: Needs, variable: Variable) -> bool:
    """Whether it reaches the function or class that a task replaces by assigning to this variable."""
    source = variable.source
    is_of_code = type(source) is Named and is_code(source.value)
    return is_of_code and any(one is source.value for code in needs.fingerprints for one in code.objects)
