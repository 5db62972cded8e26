"""What counts of a class."""

from __future__ import annotations

import os
import re
import sys
import types
from contextlib import suppress
from enum import Enum
from functools import cache
from typing import Any

from dbnd_like.analysis.names import resolve
from dbnd_like.analysis.pieces import ABSENT
from dbnd_like.fingerprint.values import PLAIN, SCALARS, is_code
from dbnd_like.project import origins
from targets.annotations import CLASS_ATTRIBUTES, annotations_of

_FIELDS = {"__dataclass_fields__", "__attrs_attrs__", "__pydantic_fields__", "__private_attributes__"}
_NOISE = {"__doc__", "__module__", "__firstlineno__", "__static_attributes__", "__slotnames__", "_abc_impl"}
_EXTENSIBLE = {"pandas": ("DataFrame", "Series", "Index"), "polars": ("DataFrame", "LazyFrame", "Series", "Expr")}


def class_content(cls: type) -> dict[str, Any]:
    namespace = getattr(sys.modules.get(cls.__module__), "__dict__", {})
    members = {name: _member(name, value, namespace) for name, value in sorted(vars(cls).items())}
    if hints := hints_of(cls, namespace):
        members["__annotations__"] = hints
    if issubclass(cls, Enum):
        members = {
            name: value
            for name, value in members.items()
            if not name.startswith("_") or callable(value) or hasattr(value, "__get__")
        }
        members["__members__"] = [(name, member.value) for name, member in cls.__members__.items()]
    return {name: value for name, value in members.items() if value is not ABSENT}


def hints_of(owner: object, namespace: dict[str, Any]) -> dict[str, Any]:
    return {name: _hint(hint, namespace) for name, hint in annotations_of(owner).items()}


def settings_variables(cls: type) -> list[tuple[str, str]]:
    """The environment variables that a pydantic-settings class may read. It copies all, so watching cannot tell."""
    if not any(str(base.__module__).startswith("pydantic_settings") for base in cls.__mro__):
        return []
    fields = getattr(cls, "__pydantic_fields__", {})
    words = " ".join(f"{name} {field.alias} {field.validation_alias}" for name, field in fields.items()).upper()
    wanted = set(re.findall(r"\w+", words)) - {"NONE"}
    return sorted((name, value) for name, value in os.environ.items() if any(word in name.upper() for word in wanted))


def library_extensions() -> dict[str, list[Any]]:
    """Project code that has been hung on a library's table classes, such as a pandas accessor, by attribute name."""
    found: dict[str, list[Any]] = {}
    for package, names in _EXTENSIBLE.items():
        for cls in filter(None, (getattr(sys.modules.get(package), name, None) for name in names)):
            for attribute, value in vars(cls).items():
                if type(value) is not types.FunctionType:
                    held = getattr(value, "__dict__", {})
                    value = held.get("_accessor") or held.get("_ns") or getattr(value, "fget", None)
                if value is not None and _is_project_module(getattr(value, "__module__", None)):
                    found.setdefault(attribute, []).append(value)
    return found


@cache
def _is_project_module(name: str | None) -> bool:
    return name is not None and origins.is_project_module(name)


def _member(name: str, value: Any, namespace: dict[str, Any]) -> Any:
    """Libraries hang caches and compiled validators on classes under dunder names; only what they came from counts."""
    if name in _NOISE or name in CLASS_ATTRIBUTES:
        return ABSENT
    if name == "__hash__" and getattr(getattr(value, "__code__", None), "co_filename", "").startswith("<attrs"):
        return "generated"  # attrs builds a salt of this process into it
    if name in _FIELDS:
        fields = value.items() if isinstance(value, dict) else enumerate(value)
        return [(key, _field(field, namespace)) for key, field in fields]
    if name == "__pydantic_decorators__":
        groups = (getattr(value, group) for group in value.__dataclass_fields__)
        return [(key, decorator.info) for group in groups for key, decorator in group.items()]
    if type(value).__name__ == "_tuplegetter":
        return name
    is_behaviour = isinstance(value, types.FunctionType | classmethod | staticmethod | property)
    is_private_data = name.startswith("__") and name.endswith("__") and not is_behaviour
    return ABSENT if is_private_data and type(value) not in PLAIN - {dict, list} and not _is_literal(value) else value


def _is_literal(value: Any, depth: int = 5) -> bool:
    """An empty collection may be a cache that is yet to be filled."""
    if type(value) not in (list, tuple, set, dict):
        return type(value) in SCALARS
    members = [*value, *value.values()] if type(value) is dict else value
    return bool(members and depth) and all(_is_literal(one, depth - 1) for one in members)


def _field(field: object, namespace: dict[str, Any]) -> dict[str, Any]:
    slots = (slot for base in type(field).__mro__ for slot in vars(base).get("__slots__", ()) if slot[0] != "_")
    form = {slot: getattr(field, slot, None) for slot in slots}
    return {slot: _hint(value, namespace) if slot in ("type", "annotation") else value for slot, value in form.items()}


def _hint(hint: object, namespace: dict[str, Any], aliases: tuple[str, ...] = ()) -> Any:
    """`aliases` are the names that have led here. One may refer to itself."""
    hint = getattr(hint, "__forward_arg__", hint)
    if isinstance(hint, str):
        names = [name for name in re.findall(r"[^\W\d][\w.]*", hint) if name not in aliases]
        return hint, [_named_in_hint(name, namespace, (*aliases, name)) for name in names]
    if type(hint).__name__ == "TypeAliasType" and repr(hint) not in aliases:
        with suppress(NameError):  # it may name what is imported only for type checkers
            return _hint(getattr(hint, "__value__", None), namespace, (*aliases, repr(hint)))
    if not hasattr(hint, "__args__") or (isinstance(hint, type) and not isinstance(hint, types.GenericAlias)):
        return hint if is_code(hint) or isinstance(hint, Enum) else repr(hint)
    notes = [
        _field(note, namespace) if hasattr(note, "annotation") else note for note in getattr(hint, "__metadata__", ())
    ]
    origin = getattr(hint, "__origin__", None)
    return _hint(origin, namespace, aliases), [_hint(one, namespace, aliases) for one in hint.__args__], notes


def _named_in_hint(name: str, namespace: dict[str, Any], aliases: tuple[str, ...]) -> Any:
    """What a word of a hint that is text stands for: a class or a check of the project's, an alias or a limit."""
    value, _ = resolve(name, namespace)
    if type(value) in SCALARS or (type(value) in (list, tuple) and _is_literal(value)):
        return value
    if isinstance(value, type | types.FunctionType) and not isinstance(value, types.GenericAlias):
        return value if _is_project_module(value.__module__) else None
    is_alias = hasattr(type(value), "__or__") and type(value).__module__ in ("typing", "types", "typing_extensions")
    return _hint(value, namespace, aliases) if is_alias else None
