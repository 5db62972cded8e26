"""The surroundings of each call, as the pipeline's body had them when it made the call."""

from __future__ import annotations

import functools
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from types import FrameType, FunctionType
from typing import Any, NamedTuple

from dbnd_like.analysis.scopes import Scope, live_scopes
from dbnd_like.surroundings import generators, settings


class Place(NamedTuple):
    """Where a global generator stands."""

    state: bytes
    seeds: int  # how often the pipeline has seeded it; equal seeds leave no other trace
    shows_a_seed: bool


class Moment(NamedTuple):
    settings: settings.Reading
    generators: Mapping[str, Place]
    scopes: Sequence[Scope]


class Moments:
    def __init__(self, outermost: FrameType) -> None:
        self._outermost = outermost
        self._seeds: Counter[str] = Counter()
        self._wrapped: set[tuple[str, int]] = set()
        self._originals: list[tuple[dict[str, Any], str, object]] = []

    def watch_seeds(self, functions: Iterable[FunctionType]) -> None:
        """Before each step of a body, since numpy loads its generator on first use."""
        for package in generators.loaded():
            module, name = generators.GLOBAL[package]
            own = vars(sys.modules[module])
            for namespace in (own, *(func.__globals__ for func in functions)):
                original = getattr(own[name], "__wrapped__", None) if (package, id(own)) in self._wrapped else own[name]
                if (package, id(namespace)) not in self._wrapped and namespace.get(name) is original:
                    self._wrapped.add((package, id(namespace)))
                    self._originals.append((namespace, name, original))
                    namespace[name] = generators.noting(
                        namespace[name], functools.partial(self._seeds.update, [package])
                    )

    def now(self) -> Moment:
        places = {
            package: Place(generators.state_of(generators.of_package(package)), self._seeds[package], shows)
            for package in generators.loaded()
            if (shows := generators.shows_a_seed(package)) or self._seeds[package] or package == "random"
        }
        return Moment(settings.read(), places, live_scopes(sys._getframe(), self._outermost))

    def close(self) -> Moment:
        """Its scopes are those around the run."""
        for namespace, name, original in self._originals:
            namespace[name] = original
        return self.now()._replace(scopes=live_scopes(self._outermost))
