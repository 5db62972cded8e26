"""What a name in the project's code stands for, and which library that belongs to."""

from __future__ import annotations

import re
import sys
import types
from collections.abc import Mapping
from functools import cache
from typing import Any

from dbnd_like.analysis import effects, holdings
from dbnd_like.analysis.pieces import ABSENT
from dbnd_like.fingerprint.values import SCALARS, attributes_of, is_code, is_inert
from dbnd_like.project import origins

_HEAP_TYPE = 1 << 9


def globals_in_text(text: str, namespace: Mapping[str, object], *, only_marked: bool) -> list[str]:
    """`only_marked` asks for those that are written with an `@`."""
    return [
        name
        for mark, name in dict.fromkeys(re.findall(r"(@?)([A-Za-z_]\w*)", text))
        if name in namespace and not hasattr(type(namespace[name]), "__fingerprint__")
        if mark or not (only_marked or isinstance(namespace[name], types.ModuleType))
    ]


def resolve(dotted: str, namespace: Mapping[str, object]) -> tuple[Any, list[str]]:
    """The first thing on the way of a dotted name that is no module of the project, and the rest of the way."""
    first, *rest = dotted.split(".")
    value = namespace.get(first, ABSENT) if first else sys.modules.get(rest.pop(0), ABSENT)
    while rest and isinstance(value, types.ModuleType) and origins.is_project_module(value.__name__):
        value = vars(value).get(rest.pop(0), ABSENT)
    return value, rest


def library_of(dotted: str, namespace: Mapping[str, object], *, is_acted_on: bool = False) -> tuple[str, list[str]]:
    """The package whose function, class or global object a dotted name leads to, if any, and the names within it.

    A name that starts with a dot starts with a module, which need not have been imported. Whose a plain list or dict is
    takes milliseconds to tell, so that is done only for one that `is_acted_on`.
    """
    if dotted[0] == "." and not origins.is_project_name(dotted.split(".")[1]):
        return effects.package_of(dotted[1:]), dotted.split(".")[2:]
    value, rest = resolve(dotted, namespace)
    if value is ABSENT or type(value) in SCALARS:
        return "", []
    if package := messenger_of(value):
        return package, rest
    if is_acted_on and not rest and (package := _compiler_that_seeds(value)):
        return package, ["seed"]
    if is_code(value) or isinstance(value, types.MethodType):
        module, name = foreign_name(value)
        names = [*filter(None, name.split(".")), *rest]
        return ("", []) if origins.is_project_module(module) else (effects.package_of(module), names)
    may_be_anybodys = effects.is_standard(effects.package_of(type(value).__module__))
    module, name = holdings.global_name(value) if is_acted_on or not may_be_anybodys else ("", "")
    return (effects.package_of(module), [name, *rest]) if module else ("", [])


def _compiler_that_seeds(value: object) -> str:
    """The package of a wrapper around code that seeds. If it compiles the code, that seeds a generator of its own."""
    package, inner = effects.package_of(str(type(value).__module__)), attributes_of(value).get("__wrapped__")
    if type(inner) is not types.FunctionType or effects.is_watched(package) or origins.is_project_class(type(value)):
        return ""
    return package if "seed" in inner.__code__.co_names else ""


def messenger_of(value: object) -> str:
    """The package of a logger, a console or the like."""
    package = effects.package_of(type(value).__module__)
    return package if package in effects.MESSENGERS and is_inert(value) else ""


def cells_of(func: types.FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(func.__code__.co_freevars, func.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:
            continue
    return found


def foreign_name(value: object) -> tuple[str, str]:
    if isinstance(value, types.ModuleType):
        return value.__name__, ""
    owner = getattr(value, "__self__", None)
    module = getattr(value, "__module__", None) or getattr(owner, "__module__", None) or type(value).__module__
    if module == "builtins" and isinstance(cls := value if owner is None else owner, type):
        module = _home_of(cls)
    return str(module), str(getattr(value, "__qualname__", type(value).__name__))


@cache
def _home_of(cls: type) -> str:
    """A class of a compiled library says that it is from `builtins`, unless its authors gave it a module."""
    if cls.__flags__ & _HEAP_TYPE:
        for name, module in list(sys.modules.items()):
            namespace = vars(module) if type(module) is types.ModuleType else {}
            if namespace.get(cls.__name__) is cls and not origins.is_project_module(name):
                return name
    return "builtins"
