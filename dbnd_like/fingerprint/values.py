"""Digests of values by content.

Equal digests mean values that no function can tell apart by type or content. The C pickler does the walking, with
its memo off, and `persistent_id` swaps in a canonical form wherever a pickle would differ between equal values.
Functions, classes and modules are not entered: they are numbered, and listed in `reached` for `analysis/code.py`.
"""

from __future__ import annotations

import functools
import io
import operator
import os
import pickle
import sys
import threading
import types
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from xxhash import xxh3_128, xxh3_128_hexdigest

from dbnd_like.fingerprint import bulk
from dbnd_like.project.origins import is_pathlib, is_project_module
from dbnd_like.project.root import Project

SCALARS: frozenset[type] = frozenset({str, int, float, bool, bytes, type(None)})
PLAIN: frozenset[type] = SCALARS | {list, tuple, dict}
_CODE = (type, types.FunctionType, types.ModuleType)
GLOBAL_GENERATORS = {"random": "_inst", "numpy.random.mtrand": "_rand"}
_GENERATOR_CLASSES = {"random.Random", "numpy.RandomState", "numpy.Generator", "torch.Generator"}
_NAMED_HINTS = ("TypeVar", "ForwardRef", "ParamSpec", "NewType")
_PYDANTIC = {
    "TypeAdapter": ("_type", "_config"),
    "ValidateCallWrapper": ("function", "validate_return", "config_wrapper.config_dict"),
}
# Objects whose state never decides a result.
_INERT_MODULES = {"_thread", "threading", "logging", "loguru", "structlog", "tqdm", "_abc"}
_LOCKS = {"asyncio.locks", "anyio._core._synchronization", "aiolimiter.leakybucket"}
_INERT_TYPES = {
    "os._Environ",
    "_frozen_importlib.ModuleSpec",
    "builtins.object",
    "concurrent.ThreadPoolExecutor",
}


# While a run watches a function, it runs other code. By id: that code, and the code that its author wrote.
rewritten: dict[int, tuple[types.CodeType, types.CodeType]] = {}


def as_written(code: types.CodeType) -> types.CodeType:
    return rewritten[id(code)][1] if id(code) in rewritten else code


class Unhashable(Exception):
    """The value has state that cannot be read, as a connection or an open file has."""


def text_digest(text: str) -> str:
    return xxh3_128_hexdigest(text.encode("utf-8", "surrogatepass"))


def scalar_digest(value: Any) -> str:
    cls = type(value)
    if cls is bytes:
        return "b" + xxh3_128_hexdigest(value)
    return text_digest(f"s{value}" if cls is str else f"i{value:x}" if cls is int else f"r{value!r}")


def is_code(value: object) -> bool:
    """Whether a value is known by what it does, not by its state. Such values are never copied."""
    if isinstance(value, _CODE) or type(value).__name__ == "cython_function_or_method":
        return True
    if isinstance(value, types.BuiltinFunctionType | types.MethodType):
        owner = value.__self__
        if isinstance(value, types.BuiltinFunctionType) and isinstance(owner, type | types.ModuleType | None):
            return True
        return bool(home_of_generator(owner))  # as after `from random import choice`
    return callable(value) and "__wrapped__" in getattr(value, "__dict__", ())


def is_generator(value: Any) -> bool:
    """Of random numbers, and with a state."""
    cls: Any = type(value)
    return _is_generator_class(cls)


@functools.lru_cache(maxsize=4096)
def _is_generator_class(cls: type) -> bool:
    names = [f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in cls.__mro__]
    return not _GENERATOR_CLASSES.isdisjoint(names) and "random.SystemRandom" not in names


def home_of_generator(value: object) -> str:
    """The module whose global generator it is, if any. A value that holds one, as SciPy's do, holds no copy of it."""
    for module, name in GLOBAL_GENERATORS.items():
        if value is getattr(sys.modules.get(module), name, GLOBAL_GENERATORS):
            return module
    return ""


def attributes_of(value: object) -> dict[str, Any]:
    """Its own, without running any of its code."""
    try:
        return object.__getattribute__(value, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return {}


def is_inert(value: object) -> bool:
    cls = type(value)
    package = cls.__module__.partition(".")[0]
    if package in _INERT_MODULES and cls not in _FORMS and not is_project_module(cls.__module__):
        return True
    if (package, cls.__name__) == ("rich", "Console"):  # unless it keeps what it prints
        return not (attributes_of(value).get("record") or type(attributes_of(value).get("_file")) is io.StringIO)
    is_lock = cls.__module__ in _LOCKS
    return is_lock or f"{package}.{cls.__name__}" in _INERT_TYPES or value is sys.stdout or value is sys.stderr


class _Condensed(tuple[str, bytes]):
    """Stands for a collection, and cannot be taken for any value of a user's."""


def condensed(value: Any) -> Any:
    """What to hash in place of a value: for a long collection of simple values, that is much quicker."""
    cls = type(value)
    if cls in (list, tuple, dict, set, frozenset) and (found := bulk.digest(value)):
        return _Condensed((cls.__name__, found))
    return value


class Hasher:
    """`holes` are types whose instances are only numbered and listed. With `project`, paths count from its root."""

    def __init__(self, holes: tuple[type, ...] = (), project: Project | None = None) -> None:
        self.reached: list[Any] = []
        self.holes: list[Any] = []
        self.generators: dict[int, Any] = {}  # by id
        self._hole_types = holes
        self._project = project
        self._numbers: dict[int, int] = {}
        self._seen: dict[int, tuple[int, Any]] = {}
        self._ordinary: set[type] = set()  # classes whose instances are simply pickled

    def digest(self, value: object) -> str:
        if type(value) in SCALARS and self._project is None:
            return scalar_digest(value)
        try:
            try:
                return self._walk(value if self._project else condensed(value), cyclic=False)
            except (RecursionError, ValueError):
                self._seen.clear()
                self.holes.clear()
                return self._walk(value, cyclic=True)
        except Unhashable:
            raise
        except Exception as error:
            raise Unhashable(str(error)) from error

    def _walk(self, value: object, cyclic: bool = False) -> str:
        state = xxh3_128()
        walker = _Walker(types.SimpleNamespace(write=state.update), 5)
        walker.canonical = self._canonical
        walker.plain = PLAIN if self._project is None else PLAIN - {str}
        walker.fast = not cyclic
        walker.dump(value)
        return state.hexdigest()

    def _canonical(self, value: Any) -> Any:
        cls: Any = type(value)
        if isinstance(value, self._hole_types):
            self.holes.append(value)
            return "hole"
        if cls in self._ordinary:
            return self._numbered(value)
        if cls is not type and (cls is str or is_pathlib(cls)):
            return self._path(value)
        if cls is type or is_code(value):
            if id(value) not in self._numbers:
                self._numbers[id(value)] = len(self.reached)
                self.reached.append(value)
            return "code", self._numbers[id(value)]
        if cls is _Condensed:
            return tuple(value)
        if cls is set or cls is frozenset:
            return cls.__name__, self._in_order(value)
        if _is_generator_class(cls):
            if home := home_of_generator(value):
                return home.encode()
            self.generators[id(value)] = value
            return self._numbered(value)
        form = _canonical_form(cls)
        if form is not None:
            return cls, form(value)
        if is_inert(value):
            return "inert", cls.__name__
        if isinstance(value, io.IOBase) and value.closed:  # as `with open(...) as file` leaves it
            return "closed", getattr(value, "name", None)
        if name := _handle_left_out(value):
            raise Unhashable(f"a pickle of {cls.__name__} leaves out its {name}")
        if not callable(value) and not isinstance(value, io.IOBase):
            self._ordinary.add(cls)
        return self._numbered(value)

    def _numbered(self, value: object) -> Any:
        if hasattr(value, "__dict__"):  # numbering instances ends cycles, and walks a shared one once
            if id(value) in self._seen:
                return "again", self._seen[id(value)][0]
            self._seen[id(value)] = (len(self._seen), value)
        return None

    def _path(self, value: str | os.PathLike[str]) -> Any:
        text = os.fspath(value)
        if self._project and self._project.contains(text):
            return type(value).__name__.encode(), os.fsencode(self._project.relative(text))
        return None if type(value) is str else (type(value), text)

    def _in_order(self, members: set[Any] | frozenset[Any]) -> list[Any]:
        if {type(member) for member in members} in ({str}, {int}):
            return sorted(members)
        if not self._project and (whole := condensed(members)) is not members:
            return [whole]
        seen, digests = self._seen, []
        for member in sorted(members, key=lambda member: type(member).__name__):
            self._seen = dict(seen)  # numbers must not depend on the order of the set
            digests.append(self._walk(member).encode())
        self._seen = seen
        return sorted(digests)


def _handle_left_out(value: Any) -> str:
    """The attribute through which a library's object owns native memory, if its pickle has nothing in its place."""
    cls = type(value)
    if type(getattr(cls, "__getstate__", None)) is not types.FunctionType or is_project_module(cls.__module__):
        return ""
    own = attributes_of(value)
    handles = [name for name, one in own.items() if type(getattr(type(one), "__del__", None)) is types.FunctionType]
    state = value.__getstate__() if handles else None
    if type(state) is not dict or not state.keys() <= own.keys():
        return ""
    return next((name for name in handles if name not in state), "")


def has_digest(value: object) -> bool:
    try:
        Hasher().digest(value)
    except Unhashable:
        return False
    return True


class _Walker(pickle.Pickler):
    canonical: Callable[[Any], Any]
    plain: frozenset[type]

    def persistent_id(self, value: object) -> Any:
        return None if type(value) in self.plain else self.canonical(value)


def code_form(code: types.CodeType) -> Any:
    """A code object without its name, file and line numbers."""
    code = as_written(code)
    counts = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags & 0x3AC)
    names = (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars)
    return code.co_code, code.co_exceptiontable, code.co_consts, counts, names


def _current(variable: ContextVar[Any]) -> Any:
    try:
        return [variable.get()]
    except LookupError:
        return None


_FORMS: dict[type, Callable[[Any], Any]] = {
    types.CodeType: code_form,
    types.MethodType: lambda method: (method.__func__, method.__self__),
    types.MappingProxyType: dict,
    ContextVar: _current,
    threading.local: vars,
    threading.Event: threading.Event.is_set,
    weakref.ref: lambda reference: [reference()],
    types.MemberDescriptorType: lambda slot: slot.__name__,
    types.GetSetDescriptorType: lambda slot: slot.__name__,
    property: lambda attribute: (attribute.fget, attribute.fset, attribute.fdel),
    staticmethod: lambda method: method.__func__,
    classmethod: lambda method: method.__func__,
    functools.cached_property: lambda attribute: attribute.func,
}


@functools.lru_cache(maxsize=4096)
def _canonical_form(cls: type) -> Callable[[Any], Any] | None:
    if hasattr(cls, "__fingerprint__"):
        return cls.__fingerprint__  # type: ignore[no-any-return]
    for base in cls.__mro__:
        if base in _FORMS:
            return _FORMS[base]
        package = base.__module__.partition(".")[0]
        if package in ("numpy", "pandas", "pyarrow", "polars", "dask", "torch"):
            from dbnd_like.fingerprint import tables

            name = f"{package}.{base.__name__}"
            if name in tables.FORMS and (base is cls or name != "numpy.ndarray"):
                return tables.FORMS[name]
        elif package == "rpds" and base.__name__.startswith("HashTrie"):  # its order differs between processes
            return lambda trie: (
                [(key, trie[key]) for key in sorted(trie, key=repr)] if hasattr(trie, "items") else set(trie)
            )
        elif package == "pydantic" and base.__name__ in _PYDANTIC:  # its compiled schema holds addresses
            return operator.attrgetter(*_PYDANTIC[base.__name__])
        elif package == "_struct" and base.__name__ == "Struct":
            return operator.attrgetter("format")
        elif package == "http" and base.__name__ == "CookieJar":  # it notes the time of each request
            return lambda jar: [(one.domain, one.path, one.name, one.value) for one in jar]
        elif package == "weakref" and base.__name__ in ("WeakKeyDictionary", "WeakValueDictionary"):
            return lambda mapping: list(mapping.items())
        elif package in ("typing", "annotationlib") and base.__name__ in _NAMED_HINTS:
            return lambda hint: getattr(hint, "__name__", None) or repr(hint)
    return None
