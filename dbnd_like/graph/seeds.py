"""A pipeline that seeds a global generator between its calls means each seed for the calls that follow it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from dbnd_like.graph.building import current_graph
from dbnd_like.surroundings import generators

if TYPE_CHECKING:
    from dbnd_like.graph.nodes import Call


class Epoch:
    """The calls between two seeds, and the state of the generator that they start from."""

    def __init__(self, state: bytes | None) -> None:
        self.state = state


class Seeds:
    def __init__(self, calls: Sequence[Call]) -> None:
        self._calls = calls
        self._watched: set[str] = set()
        self._originals: list[tuple[dict[str, Any], Any]] = []
        self._starts: dict[str, int] = {}  # package -> the number of calls at its last seed

    def watch(self, functions: Iterable[Any]) -> None:
        """At each call, since numpy loads its generator on first use. Equal seeds leave no other trace."""
        for package in filter(generators.is_loaded, generators.MODULES.keys() - self._watched):
            self._watched.add(package)
            original = (module := generators.of_package(package)).seed
            for namespace in (vars(module), *(func.__globals__ for func in functions)):
                if namespace.get("seed") is original:
                    self._originals.append((namespace, original))
                    namespace["seed"] = _noting(package, original)

    def close(self) -> None:
        for namespace, original in self._originals:
            namespace["seed"] = original

    def end_epoch(self, package: str) -> None:
        is_seeded = package in self._starts or generators.is_seeded(package)
        epoch = Epoch(generators.state_of(generators.of_package(package)) if is_seeded else None)
        for call in self._calls[self._starts.get(package, 0) :]:
            call.epochs = {**(call.epochs or {}), package: epoch}
        self._starts[package] = len(self._calls)


def _noting(package: str, original: Any) -> Any:
    @functools.wraps(original)
    def seed(*args: Any, **kwargs: Any) -> Any:
        if graph := current_graph():
            graph.seeds.end_epoch(package)
        return original(*args, **kwargs)

    return seed
