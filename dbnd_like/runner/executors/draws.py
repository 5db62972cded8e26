"""Global random generators that were seeded outside the tasks.

Such a generator is one stream, which each task takes up where the last left it, as in a plain script. So the tasks
that may draw from it take turns, and its state goes to a worker and comes back with each step.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dbnd_like.fingerprint.generators import PACKAGES, Generators

if TYPE_CHECKING:
    from dbnd_like.fingerprint.pieces import CodePrint

_ACCESS = {"random": ("random", "getstate", "setstate"), "numpy": ("numpy.random", "get_state", "set_state")}


def shared_by(code: Sequence[CodePrint], generators: Generators) -> list[str]:
    """The packages whose seeded generator this code may draw from, without seeding it itself."""
    marks = code[0].marks if len(code) == 1 else {mark for one in code for mark in one.marks}
    drawn = [one for one in PACKAGES if f"draws from {one}" in marks and f"seeds {one}" not in marks] if marks else ()
    return [one for one in drawn if generators.token(one)]


def is_seeded_by(code: Sequence[CodePrint]) -> bool:
    return any(f"seeds {package}" in one.marks for one in code if one.marks for package in PACKAGES)


def states(packages: Iterable[str]) -> dict[str, Any]:
    return {one: getattr(sys.modules[_ACCESS[one][0]], _ACCESS[one][1])() for one in packages}


def restore(saved: Mapping[str, Any]) -> None:
    for package, state in saved.items():
        module, _, setter = _ACCESS[package]
        getattr(import_module(module), setter)(state)
