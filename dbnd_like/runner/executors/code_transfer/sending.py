"""Project code by value: the very functions, classes and constants that the client runs.

In the worker they are set in real modules, over the worker's own copy if it has one. So tasks share their globals as
they do in the client, imports inside functions find them, and results name their classes as the client does.
"""

from __future__ import annotations

import functools
import io
import linecache
import marshal
import pickle
import re
import sys
import threading
import types
from collections.abc import Callable, Collection, Iterable, Iterator
from contextvars import Context, ContextVar
from typing import Any

import cloudpickle

from dbnd_like.analysis import caches
from dbnd_like.analysis.classes import _EXTENSIBLE, library_extensions
from dbnd_like.analysis.facts import codes_within
from dbnd_like.fingerprint.snapshots import by_name_if_global
from dbnd_like.fingerprint.values import SCALARS, as_written, is_code, is_generator
from dbnd_like.graph.definitions import Definition
from dbnd_like.project import origins
from dbnd_like.runner.executors.code_transfer import by_value, receiving
from dbnd_like.runner.executors.code_transfer.receiving import ModuleInfo
from targets.annotations import annotations_of

_DISPATCHING = functools.singledispatch(len).__code__  # type: ignore[attr-defined]
_LOCKS = {type(make()): make for make in (threading.Lock, threading.RLock)}


class _Globals:
    def __init__(self, reduced: tuple[Any, ...]) -> None:
        self.reduced = reduced

    def __reduce__(self) -> Any:
        return self.reduced


class CodePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Copies the code of `running` modules, or with `whole` of all the project's. Other code goes by name."""

    def __init__(
        self, running: Collection[str], context: Context, whole: bool, stand_in: Callable[[Any], Any] | None = None
    ) -> None:
        self._stream = io.BytesIO()
        super().__init__(self._stream, protocol=5)
        self.names_project_code = False
        self._running = running
        self._context = context
        self._whole = whole
        self._stand_in = stand_in
        self._homes: dict[str, ModuleInfo] = {}
        self._wanted: set[int] = set()
        self._spelled: set[str] = set()
        self._constants: set[tuple[str, str]] = set()
        self._sources: dict[str, Any] = {}
        self._namespaces: dict[int, dict[str, Any]] = {}

    def pack(self, value: Any, reached: Iterable[Any] = ()) -> bytes:
        """`value`, then what the modules of the code in it need. `reached` are the objects of its CodeFingerprints."""
        copied = [one for one in reached if self._note(one)]
        self.dump(value)
        self.dump(copied)
        self.dump(_extensions(self._wanted) if reached else [])
        sent: set[tuple[str, str]] = set()
        while self._homes:
            count = len(self._homes), len(self._wanted)
            members = [one for one in self._members() if (one[0].name, one[1]) not in sent]
            sent.update((home.name, name) for home, name, _ in members)
            self.dump(members)
            if not members and count == (len(self._homes), len(self._wanted)):
                break
        self.dump(None)
        self.dump(self._sources)
        return self._stream.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if self._stand_in and (reduced := self._stand_in(value)):
            return reduced
        cls = type(value)
        if cls is types.FunctionType:
            return self._function(value)
        if is_generator(value):
            return by_name_if_global(value)
        if cls is types.CodeType:  # with its file's name, for tracebacks and for telling whose code it is
            return marshal.loads, (marshal.dumps(as_written(value)),)
        if cls is types.CellType:
            return by_value.cell(value)
        if isinstance(value, type) and self._goes_by_value(value.__module__):
            self._wanted.add(id(value))
            self._home(value.__module__)
            self._spell(*annotations_of(value).values())
            if _has_name(value):
                return by_value.class_(value)
        # Results carry a class with no name by value too, and only cloudpickle knows its copies for the same class.
        if isinstance(value, type) and "<locals>" in value.__qualname__ and not by_value.suits_cloudpickle(value):
            raise pickle.PicklingError(f"{value.__name__} can be copied only if it is defined at the top of a module")
        if isinstance(value, types.ModuleType) and self._goes_by_value(value.__name__):
            return receiving.module_of, (self._home(value.__name__),)
        if isinstance(value, Definition) and (self._goes_by_value(value.__module__) or not _has_name(value)):
            self._wanted.add(id(value))
            # With its signature as read here, since the names in its hints need not exist there.
            return object.__new__, (cls,), {**vars(value), "signature": value.signature, "_enclosing": {}}
        if cls is caches.WRAPPER and (self._goes_by_value(value.__module__) or not _has_name(value)):
            if not SCALARS.issuperset([type(one) for _, one in caches.from_outside(value)]):
                raise pickle.PicklingError(
                    f"{value.__name__}() has cached an object, which may have been changed since"
                )
            return receiving.memoised, (value.__wrapped__, value.cache_parameters())
        if cls is ContextVar:
            return self._variable(value)
        if cls is object:
            return receiving.sentinel, (id(value),)
        if cls is threading.Condition:  # a copy of an event or a queue would signal to nobody
            raise pickle.PicklingError("it holds a thread's event, queue or condition")
        return (_LOCKS[cls], ()) if cls in _LOCKS else super().reducer_override(value)

    def _variable(self, variable: ContextVar[Any]) -> Any:
        """A context variable, with the value that it had when the run began."""
        made: tuple[Any, ...] | None = next(
            (
                (getattr, (module, name))
                for home, module in list(sys.modules.items())
                if type(module) is types.ModuleType
                for name, value in list(vars(module).items())
                if value is variable and not origins.is_project_module(home)
            ),
            None,
        )
        try:
            default = {"default": Context().run(variable.get)}
        except LookupError:
            default = {}
        made = made or (receiving.new_variable, (id(variable), variable.name, default))
        return (
            (*made, [self._context[variable]], None, None, receiving.set_variable)
            if variable in self._context
            else made
        )

    def _goes_by_value(self, module: Any) -> bool:
        if module not in sys.modules or not origins.is_project_module(module):
            return False
        is_copied = self._whole or module in self._running
        self.names_project_code |= not is_copied
        return is_copied

    def _note(self, one: Any) -> bool:
        """Take note of something that the code reaches, and say whether it has to be copied."""
        if isinstance(one, tuple) and hasattr(one, "module"):  # a named constant
            module = "__main__" if one.module == origins.module_name("__main__") else one.module
            self._constants.add((module, one.name))  # type: ignore[attr-defined]
            if self._goes_by_value(module):
                self._home(module)
        elif is_code(one):
            self._wanted.add(id(one))
            return self._goes_by_value(
                one.__name__ if isinstance(one, types.ModuleType) else getattr(one, "__module__", 0)
            )
        return False

    def _function(self, func: types.FunctionType) -> Any:
        module = func.__globals__.get("__name__", "")
        if _has_name(func) and not self._goes_by_value(func.__module__):
            return NotImplemented
        self._wanted.add(id(func))
        if func.__code__ is _DISPATCHING:
            return (
                functools.singledispatch,
                (vars(func)["__wrapped__"],),
                dict(vars(func)["registry"]),
                None,
                None,
                receiving.register,
            )
        self._imports_of(func)
        if (filename := func.__code__.co_filename) in linecache.cache and linecache.cache[filename][1:2] == (None,):
            self._sources[filename] = linecache.cache[filename]  # a notebook's cell
        if getattr(sys.modules.get(module), "__dict__", None) is not func.__globals__:  # generated, as by attrs
            own = self._namespaces.setdefault(id(func.__globals__), {"__name__": module})
            return by_value.function(func, own, dict.update)
        if self._goes_by_value(module):
            return by_value.function(func, _Globals((receiving.namespace_of, (self._home(module),))), receiving.bind)
        return by_value.function(func, _Globals((receiving.imported_namespace, (module,))), None)

    def _imports_of(self, func: types.FunctionType) -> None:
        """Modules that it may import once it runs."""
        for code in codes_within(func.__code__):
            self._spelled.update(code.co_names)
            for name in code.co_names:
                for module in (name, f"{func.__globals__.get('__package__')}.{name}"):
                    if self._goes_by_value(module):
                        self._home(module)

    def _spell(self, *hints: Any) -> None:
        names = [name for hint in hints if isinstance(hint, str) for name in re.findall(r"\w+", hint)]
        self._constants.update((module, name) for module in self._homes for name in names)

    def _home(self, name: str) -> ModuleInfo:
        if name not in self._homes:
            namespace = vars(sys.modules[name])
            attributes: dict[str, Any] = {
                key: namespace[key] for key in ("__file__", "__package__") if key in namespace
            }
            self._homes[name] = ModuleInfo(name, attributes, name not in self._running)
        return self._homes[name]

    def _members(self) -> Iterator[tuple[ModuleInfo, str, Any]]:
        for home in list(self._homes.values()):
            for name, value in list(vars(sys.modules[home.name]).items()):
                is_step = isinstance(value, types.ModuleType) and name in self._spelled
                if is_step or id(value) in self._wanted or (home.name, name) in self._constants:
                    yield home, name, value


def _extensions(wanted: set[int]) -> list[tuple[type, str, Any]]:
    """What hangs the wanted code on a library's classes, such as a pandas accessor. No import need do it again."""
    names = [name for name, held in library_extensions().items() if any(id(one) in wanted for one in held)]
    classes = [
        getattr(sys.modules.get(package), name, object) for package, all_ in _EXTENSIBLE.items() for name in all_
    ]
    return [(cls, name, vars(cls)[name]) for cls in classes for name in names if name in vars(cls)]


def _has_name(value: Any) -> bool:
    found: Any = sys.modules.get(getattr(value, "__module__", None) or "")
    for name in getattr(value, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is value
