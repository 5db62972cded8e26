"""Exact copies of values, as a pickle with its large buffers beside it.

Pickle keeps every frame as it is, where Arrow and Parquet change some; with buffers out of band it copies no data.
"""

from __future__ import annotations

import functools
import io
import pickle
import sys
import types
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any

from dbnd_like.fingerprint.values import GLOBAL_GENERATORS, PLAIN, as_written, home_of_generator, is_generator
from dbnd_like.project import origins
from dbnd_like.project.garbage import collection_paused
from targets import unpickling
from targets.named_tuple import NamedTuple

Reference = tuple[str, str]  # a module and a qualified name in it; the name is empty for the module as a whole
HAS_GENERATOR: Reference = ("random", "")  # among the references of a value that may hold one
ARROW_DATA = "pyarrow.lib"  # the module of its arrays, which pandas keeps text in. They open no files.
_PYTHON = "{}.{}".format(*sys.version_info)
_TABLE_LIBRARIES = ("pandas", "polars", "pyarrow")
_COMPACTED = {"ndarray", "memmap", "ArrowStringArray", "ArrowExtensionArray", "ChunkedArray"}


class Snapshot(NamedTuple):
    pickled: bytes
    buffers: list[memoryview]  # views of the live value, not copies
    references: list[Reference]  # the classes and functions that the pickle names
    holds_code: bool  # it carries functions or classes that have no importable name


class _Nameless(pickle.PicklingError):
    pass


class _Reducing:
    references: dict[Reference, None]
    ordinary: set[type]  # classes whose instances are left to pickle
    by_value = False

    def reducer_override(self, value: object) -> Any:
        if type(value) in self.ordinary:
            return NotImplemented
        if isinstance(value, type | types.FunctionType | types.ModuleType):
            reduced = self._by_name(value)
        elif type(value) is types.CodeType and self.by_value:
            return _code, (_PYTHON, *self.dispatch_table[types.CodeType](as_written(value))[1])  # type: ignore[attr-defined]
        elif type(value).__name__ in _COMPACTED:
            reduced = _compactly(value)
        elif is_generator(value):
            self.references[HAS_GENERATOR] = None
            reduced = by_name_if_global(value)
        elif (reduced := _portably(value)) is NotImplemented:
            self._note_library(value)
            self.ordinary.add(type(value))
            return NotImplemented
        if reduced is NotImplemented and self.by_value:
            return super().reducer_override(value)  # type: ignore[misc]
        return reduced

    def _note_library(self, value: object) -> None:
        """Compiled code may make it, with no class or function of the library named in the pickle."""
        module = str(type(value).__module__)
        if module.partition(".")[0] in _TABLE_LIBRARIES:
            self.references[_library_reference(module)] = None

    def _by_name(self, value: Any) -> Any:
        is_module = isinstance(value, types.ModuleType)
        module = value.__name__ if is_module else value.__module__ or "builtins"
        if not origins.is_project_module(module):
            self.references[_library_reference(module)] = None
            return NotImplemented
        # Named so that a script and `dbnd run` each find their own copy of the class.
        reference = origins.module_name(module), "" if is_module else value.__qualname__
        for known, shipped in origins.shipped.items():
            if shipped is value:
                reference = known
                break
        else:
            found: object = sys.modules.get(module)
            if not is_module:
                for name in value.__qualname__.split("."):
                    found = getattr(found, name, None)
            if found is not value:
                if not self.by_value:
                    raise _Nameless
                return NotImplemented
        self.references[reference] = None
        return origins.find_object, reference


def _library_reference(module: str) -> Reference:
    return module if module == ARROW_DATA else module.partition(".")[0], ""


class _Pickler(_Reducing, pickle.Pickler):
    pass


@functools.cache
def _by_value_pickler() -> Any:
    import cloudpickle

    return type("_ByValue", (_Reducing, cloudpickle.Pickler), {"by_value": True})


def _compactly(value: Any) -> Any:
    """Reductions that leave arrays out of band and writable, and that drop what a slice does not show."""
    cls = type(value)
    package = cls.__module__.partition(".")[0]
    if package == "numpy" and cls.__name__ in ("ndarray", "memmap") and not value.dtype.hasobject:
        if cls.__name__ == "memmap" or not (value.flags.writeable and value.flags.forc):
            value = sys.modules["numpy"].array(value)
        if value.dtype.kind in "mM":
            return _viewed, (value.view("i8"), value.dtype)
        return value.__reduce_ex__(5)
    if package == "pandas" and cls.__name__ in ("ArrowStringArray", "ArrowExtensionArray"):
        return _from_arrow, (value.dtype, value.__arrow_array__())
    if package == "pyarrow" and cls.__name__ == "ChunkedArray" and value.get_total_buffer_size() > 2 * value.nbytes:
        pa = sys.modules["pyarrow"]
        return pa.chunked_array, ([pa.concat_arrays([chunk]) for chunk in value.chunks], value.type)
    return NotImplemented


def _portably(value: object) -> Any:
    if not str(type(value).__module__).startswith(_TABLE_LIBRARIES):
        return NotImplemented
    from targets.tables import compat

    return compat.portable_reduction(value)


def by_name_if_global(generator: object) -> Any:
    return (_global_generator, (module,)) if (module := home_of_generator(generator)) else NotImplemented


def _global_generator(module: str) -> Any:
    return getattr(import_module(module), GLOBAL_GENERATORS[module])


def _code(python: str, *fields: Any) -> types.CodeType:
    if python != _PYTHON:  # another version's bytecode can crash the interpreter
        raise pickle.UnpicklingError(f"it holds code that was compiled by Python {python}, and this is {_PYTHON}")
    return types.CodeType(*fields)


def _viewed(array: Any, dtype: Any) -> Any:
    return array.view(dtype)


def _from_arrow(dtype: Any, chunks: Any) -> Any:
    return dtype.__from_arrow__(chunks)


def take(value: object, keep: Callable[[Any], int | None] | None = None) -> Snapshot:
    """`keep` may give a number for an object that is to be left out, and handed back to `restore` by that number."""
    try:
        return _dump(_Pickler if keep is None else _Keeping, value, keep)
    except (pickle.PicklingError, AttributeError, TypeError):
        if keep is not None:
            raise
        return _dump(_by_value_pickler(), value, None)


class _Standalone(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        return _portably(value)


def standalone(value: object) -> bytes:
    """A whole pickle that opens without dbnd_like."""
    stream = io.BytesIO()
    _Standalone(stream, protocol=4).dump(value)
    return stream.getvalue()


class _Keeping(_Pickler):
    keep: Callable[[Any], int | None]

    def persistent_id(self, value: object) -> int | None:
        return None if type(value) in PLAIN else self.keep(value)


def _dump(pickler_class: Any, value: Any, keep: Any) -> Snapshot:
    stream = io.BytesIO()
    buffers: list[pickle.PickleBuffer] = []
    pickler = pickler_class(stream, protocol=5, buffer_callback=buffers.append)
    pickler.references, pickler.ordinary, pickler.keep = {}, set(), keep
    pickler.dump(value)
    return Snapshot(stream.getvalue(), [buffer.raw() for buffer in buffers], list(pickler.references), pickler.by_value)


class _Restoring(unpickling.Unpickler):
    kept: Callable[[int], Any]

    def persistent_load(self, number: Any) -> Any:
        return self.kept(number)


def restore(pickled: bytes | memoryview, buffers: Iterable[Any], kept: Callable[[int], Any] | None = None) -> Any:
    """The value, built on `buffers`, which it then owns."""
    if kept is None:
        with collection_paused():
            return unpickling.loads(pickled, list(buffers))
    unpickler = _Restoring(io.BytesIO(pickled), buffers=buffers)
    unpickler.kept = kept
    return unpickler.load()
