"""Random generators that outlive a task: the global ones of Python and numpy, and those that constants hold."""

from __future__ import annotations

import pickle
import re
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

from dbnd_like.config.bytecode import project_sources
from dbnd_like.config.origins import is_project_module

# Each of these modules has the methods of its global generator.
MODULES = {"random": "random", "numpy": "numpy.random"}
MAKERS = {"Random", "RandomState", "Generator", "default_rng"}
SEED_ALL = {"seed_everything", "set_seed"}  # what libraries call a function that seeds every global generator
_CLASSES = (("random", "Random"), ("numpy.random", "RandomState"), ("numpy.random", "Generator"))
_SEEDS_RANDOM = rb"(?<![.\w])(?<!def )(?:random\.)?seed\("
_SEEDS_ALL = rb"(def )?\b(?:%s)\(" % "|".join(SEED_ALL).encode()
_MOST_SEARCHED = 100


def held_by(value: Any) -> list[Any]:
    """The generators that a value is, or has as members or attributes."""
    kinds = tuple(kind for module, name in _CLASSES if (kind := getattr(sys.modules.get(module), name, None)))
    members: Any = [value]
    if isinstance(value, dict | list | tuple):
        members = () if len(value) > _MOST_SEARCHED else value.values() if isinstance(value, dict) else value
    elif not isinstance(value, kinds):
        # What a library's object keeps to itself, as a fitted model does, has served its purpose.
        is_own = is_project_module(str(getattr(value, "__module__", "builtins")))
        attributes = getattr(value, "__dict__", {}).items()
        members = [one for name, one in attributes if is_own or str(name).strip("_") == name]
    return [one for one in members if isinstance(one, kinds) and type(one).__name__ != "SystemRandom"]


def of_package(package: str) -> Any:
    return import_module(MODULES[package])


def state_of(generator: Any) -> bytes:
    if hasattr(generator, "getstate"):
        state = generator.getstate()
    else:
        state = generator.get_state(legacy=False) if hasattr(generator, "get_state") else None
        state = state or generator.bit_generator.__getstate__()  # with how many children it has spawned
    return pickle.dumps(state, 5)


def set_state(generator: Any, state: bytes) -> None:
    if setter := getattr(generator, "setstate", None) or getattr(generator, "set_state", None):
        setter(pickle.loads(state))
    else:
        generator.bit_generator.__setstate__(pickle.loads(state))


def is_loaded(package: str) -> bool:
    return MODULES[package] in sys.modules


def global_states() -> dict[str, bytes]:
    return {package: state_of(of_package(package)) for package in MODULES if is_loaded(package)}


def is_seeded(package: str, in_tasks: int = 0) -> bool:
    """`in_tasks` is how many of the project's calls of `seed` lie in the bodies of tasks, which are yet to run."""
    if not is_loaded(package):
        return False
    if package == "numpy":
        return sys.modules["numpy.random"].get_bit_generator().seed_seq is None
    calls, helpers = 0, []
    for source, _ in project_sources():  # its state does not tell
        with suppress(OSError), open(source, "rb") as file:
            calls += len(re.findall(_SEEDS_RANDOM, text := file.read()))
            helpers += re.findall(_SEEDS_ALL, text)
    return calls > in_tasks or (bool(helpers) and not any(helpers))  # one that the project defines shows in `calls`
