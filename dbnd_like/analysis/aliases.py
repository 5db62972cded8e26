"""Which variables lead to the same objects or the same memory, so that a change of one shows in the other."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from dbnd_like.analysis.variables import Variable, is_library_object, is_own_function
from dbnd_like.fingerprint.values import SCALARS, has_digest, is_code, is_inert
from targets.tables import is_table

_MOST_MEMBERS = 100_000


class Aliases:
    """Serves one run. Libraries' objects share much that they never change, so what both keep inside is no alias."""

    def __init__(self) -> None:
        self._insides: dict[int, dict[int, object]] = {}

    def meet(self, variable: Variable, others: Iterable[Variable]) -> bool:
        others = list(others)
        if any(variable.label == other.label for other in others):
            return True
        if not others:
            return False
        parts, inside = self._reach(variable)
        return any(
            not (parts.isdisjoint(theirs) and parts.isdisjoint(their_inside) and inside.isdisjoint(theirs))
            for theirs, their_inside in map(self._reach, others)
        )

    def _reach(self, variable: Variable) -> tuple[set[int], set[int]]:
        """The addresses of what can be changed in its value, and of what libraries' objects among that keep inside."""
        root = variable.root
        is_own = isinstance(root, type) or is_own_function(root)
        members = Variable(variable.label, variable.name, root).content().values() if is_own else ()
        found = _walk([root, *members], enters_libraries=False)
        parts = {*found, id(root)} if is_code(root) else set(found)
        inside: set[int] = set()
        for holder in filter(_keeps_to_itself, found.values()):
            if id(holder) not in self._insides:
                self._insides[id(holder)] = _inside_of(holder)
            inside.update(self._insides[id(holder)])
            parts.update(address for address, one in self._insides[id(holder)].items() if one is None)
        return parts, inside


def parts_of(value: object) -> list[object]:
    """The value, and all that can be changed within it."""
    return [value, *_walk([value], enters_libraries=True).values()]


def _keeps_to_itself(value: object) -> bool:
    return is_library_object(value) or is_table(value)


def _inside_of(holder: object) -> dict[int, object]:
    found = _walk([holder], enters_libraries=True)
    if not (is_table(holder) or has_digest(holder)):  # it may share anything with the library's other such objects
        found[id(sys.modules.get(str(type(holder).__module__).partition(".")[0]))] = None
    return found


def _walk(pending: list[Any], *, enters_libraries: bool) -> dict[int, object]:
    """By address. An array's memory has None for its object."""
    found: dict[int, object] = {}
    seen: set[int] = set()
    for value in pending:
        if type(value) in SCALARS or id(value) in seen or is_code(value) or is_inert(value):
            continue
        seen.add(id(value))
        if not isinstance(value, tuple | frozenset):
            found[id(value)] = value
        if address := _memory_of(value):
            found[address] = None
            pending.append(getattr(value, "base", None))
        elif enters_libraries or not _keeps_to_itself(value):
            pending += gc.get_referents(value)
        if len(pending) > _MOST_MEMBERS:
            break
    return found


def _memory_of(value: Any) -> int:
    """Where the whole of the data starts that an array or a tensor is a view of; 0 for any other value."""
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if torch and issubclass(type(value), torch.Tensor):
        with suppress(RuntimeError, ValueError):  # a sparse or a lazy one has no such place
            return int(value.untyped_storage().data_ptr())
    if not (numpy and issubclass(type(value), numpy.ndarray)):
        return 0
    while isinstance(value.base, numpy.ndarray):
        value = value.base
    return _memory_of(value.base) or int(value.__array_interface__["data"][0])
