"""Functions and classes that a library made for the project, such as wrappers. Their names do not say what they do."""

from __future__ import annotations

import gc
import sys
import types
from collections.abc import Mapping
from typing import Any

from dbnd_like.analysis import caches, effects
from dbnd_like.analysis.names import cells_of
from dbnd_like.fingerprint.values import PLAIN, attributes_of, has_digest, is_code
from dbnd_like.project import origins

_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def is_made_class(value: object) -> bool:
    """As by `make_dataclass`. A compiled class may be missing from its module too, but holds no Python code."""
    if not isinstance(value, type) or value.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) != _HEAP_TYPE:
        return False
    return not _is_published(value) and not any(
        type(one) is types.WrapperDescriptorType for one in vars(value).values()
    )


def _is_published(value: Any) -> bool:
    """Whether a library has it under its own name, so that the library's version covers it."""
    found: object = sys.modules.get(str(value.__module__))
    for name in value.__qualname__.split("."):
        found = attributes_of(found).get(name) if not isinstance(found, type) else vars(found).get(name)
    return found is value and not origins.is_project_module(value.__module__)


def made_with(wrapper: object) -> list[Any]:
    """What a library's function or wrapper was given, such as a policy for retries."""
    if type(wrapper) is not types.FunctionType:  # such an object also keeps counts and times
        held = [*gc.get_referents(wrapper), *attributes_of(wrapper).values()]
        return [one for one in held if type(one) is types.FunctionType and origins.is_project_module(one.__module__)]
    cells = list(cells_of(wrapper).values())
    if cells and not _is_published(wrapper):
        tables = set(map(id, tables_of(wrapper))) if "__wrapped__" in vars(wrapper) else ()
        return [_legible(cell) for cell in cells if id(cell) not in tables]
    return [cell for cell in cells if type(cell) in PLAIN - {dict, list} or is_code(cell)]


def may_read_hints(wrapper: object) -> bool:
    """A library's wrapper may check or convert arguments."""
    maker = wrapper.__globals__.get("__name__") if type(wrapper) is types.FunctionType else type(wrapper).__module__
    return effects.is_third_party(effects.package_of(str(maker)))


def _legible(value: object, depth: int = 2) -> object:
    """The value, or those of its attributes that have a digest."""
    if has_digest(value):
        return value
    return type(value), [_legible(one, depth - 1) for one in attributes_of(value).values() if depth]


def tables_of(wrapper: object) -> list[Mapping[Any, Any]]:
    """Where a library's memoising decorator may keep results. A compiler keeps only code."""
    if type(wrapper) is types.FunctionType:
        members = [*cells_of(wrapper).values(), vars(wrapper).get("registry")]
    elif hasattr(wrapper, "py_func") or type(wrapper) is caches.WRAPPER or hasattr(type(wrapper), "__fingerprint__"):
        members = []
    else:
        members = [one for name, one in vars(wrapper).items() if not name.startswith("__")]
        members += [one for one in gc.get_referents(wrapper) if one is not vars(wrapper)]  # its slots
    return list({id(one): one for one in members if isinstance(one, Mapping)}.values())
