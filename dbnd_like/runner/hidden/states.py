"""What a record says of hidden state: the digests that it depended on, and the values that it left."""

from __future__ import annotations

import os
import pickle
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dbnd_like.analysis.code import Fingerprinter
from dbnd_like.analysis.facts import codes_within
from dbnd_like.fingerprint import snapshots
from dbnd_like.fingerprint.files import FileDigests
from dbnd_like.fingerprint.values import Hasher, Unhashable, scalar_digest, text_digest
from dbnd_like.observe import dependencies as kinds
from dbnd_like.project import origins
from dbnd_like.project.root import Project
from dbnd_like.redaction import secrets_in_variable
from dbnd_like.runner.hidden.around import Left
from dbnd_like.runner.hidden.lines import (
    GENERATOR,
    SHARED,
    Change,
    Key,
    Order,
    Place,
    View,
    decoded,
    encoded,
    unpickled,
)
from dbnd_like.runner.hidden.needs import Generator, Needs
from dbnd_like.surroundings import generators
from dbnd_like.surroundings.settings import ENVIRONMENT, FOLDER, GROUPS
from targets import system
from targets.named_tuple import NamedTuple

if TYPE_CHECKING:
    from dbnd_like.analysis.setup import SetUp
    from dbnd_like.observe.commands import Programs

Observed = Sequence[Sequence[str]]  # as in Record.observed
_SHORTEST_PRIVATE = 8  # of the values of variables; shorter ones are words like "false"
_OF_THE_FOLDER = (FOLDER, "")


class Turn(NamedTuple):
    """One attempt of a job, and the hidden state that it finds."""

    place: Place
    order: Order
    needs: Needs
    generators: Mapping[str, Generator]
    set_ups: Mapping[str, SetUp]  # of the libraries that it reaches
    channels: Sequence[str]
    view: View


def title_of(generator: str) -> str:
    return f"the global generator of {generator}" if generator in generators.GLOBAL else generator


class States:
    def __init__(self, project: Project, code: Fingerprinter, files: FileDigests) -> None:
        self._files = files
        self._project = project
        self._code = code
        # A library may set variables as it loads, which a run that reuses its tasks never makes it do.
        self._at_start = system.variables()
        self._digests: dict[tuple[int, ...], tuple[str, object]] = {}

    def of(self, turn: Turn, kind: str, name: str) -> str | None:
        """The state of a dependency; None if the timeline has no say in it."""
        view = turn.view
        if kind == kinds.SETTINGS:
            return self._settings(view, name)
        if kind == kinds.DRAWN:
            found = [one for own, one in turn.generators.items() if title_of(own) == name]
            state = view.get((GENERATOR, found[0].identity)) if found else None
            return scalar_digest(state) if state else ""
        if kind == kinds.SHARED:
            return view[SHARED, name].digest if (SHARED, name) in view else ""
        if kind == kinds.SET_UP:
            return turn.set_ups[name].digest if name in turn.set_ups else ""
        if kind == kinds.FOLDER:
            return self._project.relative(view.get(_OF_THE_FOLDER) or os.getcwd())
        if kind in (kinds.VARIABLE, kinds.CONSULTED):
            return self._variable(view, name, os.environ if kind == kinds.VARIABLE else self._at_start)
        if kind == kinds.VARIABLE_NAMES:
            return text_digest(" ".join(_variable_names(view, os.environ)))
        if kind == kinds.PREFIXED:
            names = [one for one in _variable_names(view, self._at_start) if self._is_read_by(name, one)]
            states = [(one, self._variable(view, one, self._at_start)) for one in names]
            return text_digest(repr(states)) if names else ""
        return None

    def implied(self, turn: Turn) -> dict[tuple[str, str], str]:
        """What a job depends on by reaching it, unless that is as nobody has touched it."""
        wanted = [
            *((kinds.SETTINGS, group) for group in turn.needs.groups),
            *((kinds.SHARED, label) for label in turn.channels),
            *((kinds.SET_UP, package) for package in turn.set_ups),
            *((kinds.PREFIXED, package) for package in turn.needs.unwatched),
        ]
        if turn.needs.uses_local_time and (ENVIRONMENT, "TZ") in turn.view:  # else the zone in its key is the one
            wanted.append((kinds.VARIABLE, "TZ"))
        return {entry: state for entry in wanted if (state := self.of(turn, *entry))}

    def all_of(self, turn: Turn, observed: Observed) -> dict[tuple[str, str], str | None]:
        return {**{(kind, name): self.of(turn, kind, name) for kind, name, _ in observed}, **self.implied(turn)}

    def stored(self, turn: Turn, left: Left) -> dict[str, Any]:
        """As in Record.left. Of a value that may be secret, or that has no pickle, it keeps only a digest."""
        kept, withheld = {}, []
        for (group, name), value in left.settings.items():
            if group == FOLDER:
                kept[group, name] = self._project.relative(value)
            elif group == ENVIRONMENT and not _is_public(name, value, turn.needs):
                withheld.append([group, name, kinds.variable_state(name, value, self._project)])
            elif not _is_storable(value):
                withheld.append([group, name, self._digest([value])])
            else:
                kept[group, name] = value
        parts = {
            "settings": kept and encoded(pickle.dumps(kept, 5)),
            "withheld": withheld,
            "generators": {name: encoded(state) for name, state in left.generators.items()},
            "shared": left.shared,
        }
        return {name: part for name, part in parts.items() if part}

    def restored(self, stored: Mapping[str, Any], place: Place, by: str) -> Left:
        values = unpickled(stored["settings"]) if "settings" in stored else {}
        if _OF_THE_FOLDER in values:
            values[_OF_THE_FOLDER] = self._project.absolute(values[_OF_THE_FOLDER])
        values |= {(group, name): Change(digest, by, place) for group, name, digest in stored.get("withheld", ())}
        states = {name: decoded(state) for name, state in stored.get("generators", {}).items()}
        return Left(values, states, (), stored.get("shared", {}))

    def _settings(self, view: View, group: str) -> str:
        keys = sorted([key for key in view if key[0] == group])
        digests = [view[key].digest if type(view[key]) is Change else self._digest([view[key]]) for key in keys]
        if group in GROUPS and os.path.isfile(GROUPS[group].file):
            digests.append(self._files.of_file(os.path.abspath(GROUPS[group].file)))
        return text_digest(repr((keys, digests))) if digests else ""

    def _digest(self, values: list[object]) -> str:
        key = tuple(map(id, values))
        if key not in self._digests:
            hasher = Hasher()
            try:
                digest = hasher.digest(values) + self._code.of(hasher.reached).digest
            except Unhashable:
                digest = os.urandom(16).hex()
            self._digests[key] = digest, values  # holding them keeps their ids from being reused
        return self._digests[key][0]

    def _variable(self, view: View, name: str, environment: Mapping[str, str]) -> str:
        value = view.get((ENVIRONMENT, name), environment.get(name))
        return value.digest if type(value) is Change else kinds.variable_state(name, value, self._project)

    @cached_property
    def _programs(self) -> Programs:
        from dbnd_like.observe.commands import Programs  # most runs start none

        return Programs()

    def _is_read_by(self, package: str, variable: str) -> bool:
        """Native code reads the environment unseen."""
        if kinds.is_incidental(variable):
            return False
        if package.startswith(kinds.PROGRAM):
            return self._programs.may_read(package.removeprefix(kinds.PROGRAM), variable)
        return package == kinds.ANY_LIBRARY or self._code.libraries.may_read(package, variable)


def _variable_names(view: View, environment: Mapping[str, str]) -> list[str]:
    changed: dict[Key, object] = {key: value for key, value in view.items() if key[0] == ENVIRONMENT}
    names = [name for name in {*environment, *(name for _, name in changed)} if not kinds.is_of_workers(name)]
    return sorted([name for name in names if changed.get((ENVIRONMENT, name), "") is not None])


def _is_storable(value: object) -> bool:
    """Project code, such as a formatter, may be gone by the time that the record is read."""
    try:
        return not any(origins.is_project_name(module) for module, _ in snapshots.take(value).references) and bool(
            pickle.dumps(value)
        )
    except Exception:
        return False


def _is_public(name: str, value: str | None, needs: Needs) -> bool:
    if value is None:
        return True
    codes = (
        inner for code in needs.fingerprints for func, _ in code.functions for inner in codes_within(func.__code__)
    )
    is_plain = len(value) < _SHORTEST_PRIVATE or value.isdecimal() or any(value in code.co_consts for code in codes)
    return is_plain and not secrets_in_variable(name, value)
