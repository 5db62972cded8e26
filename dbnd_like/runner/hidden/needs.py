"""Which hidden state a job can reach, as far as its code tells."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from dbnd_like.analysis.effects import MESSENGERS, Mark
from dbnd_like.analysis.pieces import CodeFingerprint
from dbnd_like.analysis.variables import Shared
from dbnd_like.graph.frozen import Frozen
from dbnd_like.graph.nodes import Call
from dbnd_like.surroundings import generators
from dbnd_like.surroundings.settings import CONTEXT, GROUPS, WARNINGS
from targets.named_tuple import NamedTuple

_SHOWN_BY_PANDAS = ("pandas' display", "matplotlib")  # they count only for a task that is seen to use them
_NEW_FIGURE = {"figure", "Figure", "subplots", "subplot_mosaic"}
_PACKAGES = {"scikit_learn": "sklearn"}  # of distributions that have another name


class Generator(NamedTuple):
    identity: object  # a package, or the id of one that a value holds
    argument: tuple[str, int | None] | None = None  # as in Stream
    held: Any = None
    is_in_sight: bool = False  # the task is then expected to draw from it


class Needs:
    """Of some fingerprints: those of a task, and of the code in its arguments."""

    def __init__(
        self, fingerprints: Sequence[CodeFingerprint], shared: Shared, calling_back: Sequence[str] = ()
    ) -> None:
        self.calling_back = calling_back  # libraries that keep code of the project's, which is among the fingerprints
        pieces = [
            one for code in fingerprints for one in code.pieces if one.requires or one.draws or one.seeds or one.sets_up
        ]
        named = {package for code in fingerprints for package in code.packages}
        required = {_PACKAGES.get(name, name) for piece in pieces for name in piece.requires}
        self.fingerprints = fingerprints
        self.shared = shared
        has_libraries = any(code.libraries for code in fingerprints)  # any may warn, or draw from Python's generator
        self.packages = (named | required | ({WARNINGS} if has_libraries else set())) - MESSENGERS
        if any({Mark.LOGS, Mark.LISTENS} <= code.marks for code in fingerprints):
            self.packages |= MESSENGERS
        self.unwatched = sorted({package for code in fingerprints for package in code.unwatched})
        self.groups = [name for name, group in GROUPS.items() if group.package in self.packages]
        if any(code.context_variables for code in fingerprints):
            self.groups.append(CONTEXT)
        self.reachable_groups = [*dict.fromkeys([*self.groups, *(_SHOWN_BY_PANDAS if "pandas" in self.groups else ())])]
        self.seeds = {package for piece in pieces for package in piece.seeds}
        self.draws = {package for piece in pieces for package in piece.draws}
        self.sets_up = {package for piece in pieces for package in piece.sets_up}
        self.uses_local_time = any(Mark.USES_LOCAL_TIME in code.marks for code in fingerprints)
        self.finds_code = any(Mark.FINDS_CODE in code.marks for code in fingerprints)  # which may read any variable
        self.may_change_settings = any(Mark.CHANGES_SETTINGS in code.marks for code in fingerprints)
        names = (name for code in fingerprints for func, _ in code.functions for name in func.__code__.co_names)
        self.uses_open_figure = bool(named & {"matplotlib", "seaborn"}) and _NEW_FIGURE.isdisjoint(names)
        self.generators = {
            package: Generator(package)
            for package in generators.GLOBAL
            if package in self.packages or package in self.seeds or (package != "torch" and has_libraries)
        }
        for code in fingerprints:
            for name, one in code.generators.items():
                is_in_sight = any(one is other for piece in code.pieces for other in piece.generators)
                self.generators[name] = Generator(id(one), None, one, is_in_sight)
        self.is_empty = not (named or self.packages or self.sets_up or self.generators or shared)

    def generators_of(self, call: Call) -> Mapping[str, Generator]:
        passed = {
            f"the generator in {name}{f'[{number}]' if number else ''}": Generator(id(one), (name, number), one, True)
            for name, argument in call.arguments.items()
            if type(argument) is Frozen
            for number, one in enumerate(argument.generators)
        }
        return {**self.generators, **passed} if passed else self.generators
