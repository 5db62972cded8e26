"""The surroundings of each call, as the pipeline's body had them when it made the call."""

from __future__ import annotations

import functools
import os
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Sized
from contextvars import ContextVar
from types import FrameType, FunctionType
from typing import Any

from dbnd_like.analysis.scopes import Scope, live_scopes
from dbnd_like.project import audit
from dbnd_like.surroundings import generators, settings
from targets.named_tuple import NamedTuple


class Place(NamedTuple):
    """Where a global generator stands."""

    state: bytes
    seeds: int  # how often the pipeline has seeded it; equal seeds leave no other trace
    shows_a_seed: bool


class Moment(NamedTuple):
    settings: settings.Reading
    generators: Mapping[str, Place]
    scopes: Sequence[Scope]
    calls: int  # that had been made


class Moments:
    def __init__(self, outermost: FrameType, calls: Sized) -> None:
        self.written: dict[str, int] = {}  # each file that the body writes -> how many calls it had made by then
        self._calls = calls
        self._outermost = outermost
        self._seeds: Counter[str] = Counter()
        self._wrapped: set[tuple[str, int]] = set()
        self._originals: list[tuple[dict[str, object], str, object]] = []

    def watch(self, functions: Iterable[FunctionType]) -> None:
        """Note seeds and writes. It is asked at each step of a body, since numpy loads its generator on first use."""
        if _wiring.get() is not self:
            _wiring.set(self)
            audit.listen(["open", "os.rename"], _wrote)
        for package in generators.loaded():
            module, name = generators.GLOBAL[package]
            own = vars(sys.modules[module])
            for namespace in (own, *(func.__globals__ for func in functions)):
                original = getattr(own[name], "__wrapped__", None) if (package, id(own)) in self._wrapped else own[name]
                if original and (package, id(namespace)) not in self._wrapped and namespace.get(name) is original:
                    self._wrapped.add((package, id(namespace)))
                    self._originals.append((namespace, name, original))
                    namespace[name] = generators.noting(
                        namespace[name], functools.partial(self._seeds.update, [package])
                    )

    def note_write(self, path: str) -> None:
        self.written[os.path.abspath(path)] = len(self._calls)

    def now(self) -> Moment:
        places = {
            package: Place(generators.state_of(generators.of_package(package)), self._seeds[package], shows)
            for package in generators.loaded()
            if (shows := generators.shows_a_seed(package)) or self._seeds[package] or package == "random"
        }
        return Moment(settings.read(), places, live_scopes(sys._getframe(), self._outermost), len(self._calls))

    def close(self) -> Moment:
        """Its scopes are those around the run."""
        _wiring.set(None)
        for namespace, name, original in self._originals:
            namespace[name] = original
        ending = self.now()._replace(scopes=live_scopes(self._outermost))
        del self._outermost  # through it, all that the callers hold would be left to the garbage collector
        return ending


_wiring: ContextVar[Moments | None] = ContextVar("moments", default=None)


def _wrote(event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
    if moments := _wiring.get():
        is_write = event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR)
        path = arguments[0 if event == "open" else 1]
        if is_write and isinstance(path, str | bytes | os.PathLike):
            moments.note_write(os.fsdecode(path))
