"""Random generators that outlive a task: the global ones of Python, numpy and PyTorch, and those that values hold."""

from __future__ import annotations

import functools
import pickle
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

from dbnd_like.fingerprint.values import Hasher, Unhashable, attributes_of, is_generator
from dbnd_like.project.origins import is_project_module

# Package -> the module that stands for its global generator, and the function of it that seeds.
GLOBAL = {"random": ("random", "seed"), "numpy": ("numpy.random", "seed"), "torch": ("torch", "manual_seed")}
_MAKERS = {"Random", "RandomState", "Generator", "default_rng", "SystemRandom", "SeedSequence", "PCG64"}
_LARGEST_CHOSEN_SEED = 1 << 40  # PyTorch takes 53 random bits where nobody chose any
SEEDING_ALL = {"seed_everything", "set_seed"}  # what libraries call a function that seeds every global generator
_MOST_SEARCHED = 100


def held_by(value: object, depth: int = 3) -> list[Any]:
    """The generators that a value is, or has among its members and attributes."""
    if is_generator(value):
        return [value]
    members: Iterable[object]
    if not depth:
        return []
    if isinstance(value, dict | list | tuple):
        members = () if len(value) > _MOST_SEARCHED else value.values() if isinstance(value, dict) else value
    else:
        # What a library's object keeps to itself has mostly served its purpose, as in a fitted model.
        is_own = is_project_module(str((value if isinstance(value, type) else type(value)).__module__))
        attributes = () if isinstance(value, type(sys)) else attributes_of(value).items()
        members = [one for name, one in attributes if is_own or str(name).strip("_") == name]
    return [found for one in members if type(one) not in (str, int, float) for found in held_by(one, depth - 1)]


class Bundle:
    """All the generators in a value, however deep, but for the `known` ones. It serves as one generator."""

    def __init__(self, value: object, known: Iterable[object]) -> None:
        hasher, skipped = Hasher(), set(map(id, known))
        with suppress(Unhashable):
            hasher.digest(value)
        self._members = [one for key, one in hasher.generators.items() if key not in skipped]

    def getstate(self) -> list[bytes]:
        return list(map(state_of, self._members))

    def setstate(self, states: list[bytes]) -> None:
        for member, state in zip(self._members, states, strict=False):
            set_state(member, state)


def of_package(package: str) -> Any:
    module = import_module(GLOBAL[package][0])
    return module.default_generator if package == "torch" else module


def loaded() -> list[str]:
    return [package for package, (module, _) in GLOBAL.items() if module in sys.modules]


def state_of(generator: Any) -> bytes:
    if hasattr(generator, "getstate"):
        state = generator.getstate()
    elif hasattr(generator, "initial_seed"):
        return bytes(generator.get_state().numpy())
    elif hasattr(generator, "get_state"):
        state = generator.get_state(legacy=False)
    else:
        state = generator.bit_generator.__getstate__()  # with how many children it has spawned
    return pickle.dumps(state, 5)


def set_state(generator: Any, state: bytes) -> None:
    if hasattr(generator, "initial_seed"):
        torch = sys.modules["torch"]
        generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))
    elif setter := getattr(generator, "setstate", None) or getattr(generator, "set_state", None):
        setter(pickle.loads(state))
    else:
        generator.bit_generator.__setstate__(pickle.loads(state))


def shows_a_seed(package: str) -> bool:
    """Python's own generator never does."""
    if package == "numpy":
        return sys.modules["numpy.random"].get_bit_generator().seed_seq is None
    return package == "torch" and sys.modules["torch"].initial_seed() < _LARGEST_CHOSEN_SEED


def seeded_by(package: str, names: Sequence[str]) -> list[str]:
    """The packages whose global generators a library's function may seed."""
    last = names[-1].lower() if names else ""
    if "seed" not in last or names[-1] in _MAKERS or last == "initial_seed":
        return []
    return [*GLOBAL] if last in SEEDING_ALL else [package]


def named_by(package: str, names: Sequence[str]) -> list[str]:
    """The package, if this name of it is sure to draw from its global generator."""
    is_global = package == "random" or (package == "numpy" and {"random", "RandomState"}.intersection(names[:-1]))
    return [package] if is_global and _MAKERS.isdisjoint(names[-1:]) else []


def noting(original: Callable[..., object], before: Callable[[], None]) -> Callable[..., Any]:
    @functools.wraps(original)
    def seed(*args: object, **kwargs: object) -> Any:
        before()
        return original(*args, **kwargs)

    return seed
