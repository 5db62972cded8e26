"""A pipeline that seeds a global generator between its calls means each seed for the calls that follow it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dbnd_like.fingerprint import generators
from dbnd_like.graph.definitions import wiring

if TYPE_CHECKING:
    from dbnd_like.graph.nodes import Call


class Epoch:
    """The calls between two seeds, and the state of the generator that they start from."""

    def __init__(self, state: bytes | None) -> None:
        self.state = state


class Seeds:
    def __init__(self, calls: Sequence[Call]) -> None:
        self._calls = calls
        self._originals: dict[str, Any] = {}
        self._starts: dict[str, int] = {}  # package -> the number of calls at its last seed

    def watch(self) -> None:
        """At each call, since numpy loads its generator on first use. Equal seeds leave no other trace."""
        for package in generators.MODULES.keys() - self._originals.keys():
            if generators.is_loaded(package):
                module = generators.of_package(package)
                self._originals[package], module.seed = module.seed, _noting(package, module.seed)

    def close(self) -> None:
        for package, original in self._originals.items():
            generators.of_package(package).seed = original

    def end_epoch(self, package: str) -> None:
        is_seeded = package in self._starts or generators.is_seeded(package)
        epoch = Epoch(generators.state_of(generators.of_package(package)) if is_seeded else None)
        for call in self._calls[self._starts.get(package, 0) :]:
            call.epochs = {**(call.epochs or {}), package: epoch}
        self._starts[package] = len(self._calls)


def _noting(package: str, original: Any) -> Any:
    @functools.wraps(original)
    def seed(*args: Any, **kwargs: Any) -> Any:
        if graph := wiring.get():
            graph.seeds.end_epoch(package)
        return original(*args, **kwargs)

    return seed
