"""What a `CodePickler` packed, set up in a worker, which serves a single run."""

from __future__ import annotations

import functools
import io
import linecache
import pickle
import sys
import types
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any, NamedTuple

from dbnd_like.project import origins
from dbnd_like.runner.executors.code_transfer import by_value


class ModuleInfo(NamedTuple):
    """A module that copied code lives in."""

    name: str
    attributes: dict[str, Any]
    may_import: bool


_bound: set[tuple[str, str]] = set()
_variables: dict[int, ContextVar[Any]] = {}


def unpack(content: bytes) -> Any:
    load = pickle.Unpickler(io.BytesIO(content)).load
    value, _ = load(), load()
    for cls, name, member in load():
        _bound.add((f"{cls.__module__}.{cls.__name__}", name))
        setattr(cls, name, member)
    while (members := load()) is not None:
        for home, name, member in members:
            bind(vars(module_of(home)), {name: member})
    linecache.cache.update(load())
    return value


@contextmanager
def on_trial() -> Iterator[None]:
    """What is unpacked here may hold the worker's own code. If that proves to differ, the next bundle replaces it."""
    bound, classes = set(_bound), dict(by_value.classes)
    try:
        yield
    except BaseException:
        _bound.intersection_update(bound)
        by_value.classes = classes
        raise


def count_bound() -> int:
    return len(_bound)


def is_copied(module: str, qualname: str) -> bool:
    """Whether a name, as in a stored value, stands for something that came from the client."""
    return (origins.loaded_name(module), qualname.partition(".")[0]) in _bound


def module_of(home: ModuleInfo) -> types.ModuleType:
    if home.name not in sys.modules:
        try:
            if home.may_import:  # for what it does on import, such as registering things with a library
                return import_module(home.name)
        except (Exception, SystemExit):
            pass
        parent, _, last = home.name.rpartition(".")
        module = sys.modules[home.name] = types.ModuleType(home.name)
        vars(module).update(home.attributes, __path__=[])
        if parent:
            setattr(module_of(ModuleInfo(parent, {}, True)), last, module)
    elif home.name == "__main__":  # for relative imports under `python -m`
        vars(sys.modules[home.name]).update(home.attributes)
    return sys.modules[home.name]


def namespace_of(home: ModuleInfo) -> dict[str, Any]:
    return vars(module_of(home))


def imported_namespace(name: str) -> dict[str, Any]:
    return vars(import_module(name))


def bind(namespace: dict[str, Any], members: Mapping[str, object]) -> None:
    """Each name is set once, so that a cache which one task has filled is not swapped under it."""
    for name, value in members.items():
        if (namespace["__name__"], name) not in _bound:
            _bound.add((namespace["__name__"], name))
            namespace[name] = value


def new_variable(identity: int, name: str, default: dict[str, Any]) -> ContextVar[Any]:
    return _variables.setdefault(identity, ContextVar(name, **default))


def set_variable(variable: ContextVar[Any], state: list[Any]) -> None:
    variable.set(state[0])


def register(dispatcher: Any, registry: Mapping[type, object]) -> None:
    for cls, func in registry.items():
        dispatcher.register(cls, func)


def memoised(func: object, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(func)


@functools.cache
def sentinel(identity: int) -> object:
    return object()
