"""Reading type hints: resolving their text, and telling what they ask for."""

from __future__ import annotations

import os
import sys
import types
from collections import abc
from enum import Enum
from typing import Annotated, Any, ForwardRef, Literal, NotRequired, Required, Union, get_args, get_origin

from dbnd_like.params.builder import Builder
from dbnd_like.project.origins import is_pathlib
from targets import Target, tables
from targets.annotations import annotations_of
from targets.types import PathStr

NoneType = type(None)
_GENERATORS = (abc.Iterator, abc.Iterable, abc.Generator, abc.AsyncIterator, abc.AsyncIterable, abc.AsyncGenerator)


class Kind(Enum):
    TABLE = "table"  # a path is loaded
    PATH = "path"  # a path is handed over, and its content is a dependency
    TEXT = "text"
    VALUE = "value"  # text is parsed
    ANY = "any"


_FAMILIES: dict[object, type] = {int: float, float: float, bool: float, list: list, tuple: list, dict: dict}
_ALSO_TAKES: dict[object, tuple[object, ...]] = {
    Kind.TABLE: (Kind.TEXT, Kind.PATH, list),
    Kind.PATH: (Kind.TEXT,),
    Kind.TEXT: (Kind.PATH,),
}


def resolve(hint: Any, namespace: dict[str, Any], enclosing: dict[str, Any]) -> Any:
    """A hint with its text evaluated. What cannot be found is `Any`, and spoils no other hint."""
    if isinstance(hint, ForwardRef):
        hint = hint.__forward_arg__
    if isinstance(hint, str):
        return resolve(_evaluate(hint, namespace, dict(enclosing)), namespace, enclosing)
    if type(hint).__name__ == "TypeAliasType":
        return hint.__value__
    if isinstance(hint, tuple):
        return tuple[tuple(resolve(item, namespace, enclosing) for item in hint)]  # type: ignore[misc]
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is None or origin is Literal:
        return hint
    if origin is Required or origin is NotRequired:
        return resolve(arguments[0], namespace, enclosing)
    if origin is Annotated:
        return Annotated[(resolve(arguments[0], namespace, enclosing), *arguments[1:])]
    resolved = tuple(resolve(argument, namespace, enclosing) for argument in arguments)
    if resolved == arguments:
        return hint
    return Union[resolved] if is_union(hint) else origin[resolved]  # noqa: UP007


def _evaluate(text: str, namespace: dict[str, Any], extra: dict[str, Any]) -> Any:
    while True:
        try:
            return eval(text, namespace, extra)
        except NameError as error:
            if not error.name or error.name in extra:
                return Any
            extra[error.name] = _imported_for_typing(error.name, namespace)
        except (AttributeError, TypeError, SyntaxError):
            return Any


def _imported_for_typing(name: str, namespace: dict[str, Any]) -> Any:
    """Carry out the import, such as one under TYPE_CHECKING, that would have bound `name` in a module."""
    import ast
    import linecache

    source = "".join(linecache.getlines(namespace.get("__file__", ""), namespace))
    try:
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                node.names = [alias for alias in node.names if (alias.asname or alias.name.partition(".")[0]) == name]
                if node.names:
                    bound: dict[str, Any] = {}
                    exec(ast.unparse(node), namespace, bound)
                    return bound[name]
    except (ImportError, SyntaxError):
        pass
    return Any


def is_union(hint: object) -> bool:
    return get_origin(hint) in (Union, types.UnionType)


def unwrap(hint: Any) -> tuple[Any, bool, list[Builder]]:
    """The hint without None and builders, whether it allows None, and those builders."""
    if get_origin(hint) is Annotated:
        inner, optional, builders = unwrap(hint.__origin__)
        builders += [note for note in hint.__metadata__ if isinstance(note, Builder)]
        notes = [note for note in hint.__metadata__ if not isinstance(note, Builder)]
        keeps_schema = notes and tables.is_table_type(inner)
        return Annotated[(inner, *notes)] if keeps_schema else inner, optional, builders
    if is_union(hint) and NoneType in get_args(hint):
        inner, _, builders = unwrap(Union[tuple(one for one in get_args(hint) if one is not NoneType)])  # noqa: UP007
        return inner, True, builders
    if hint is not PathStr and hasattr(hint, "__supertype__"):
        return unwrap(hint.__supertype__)
    return hint, False, []


def kind_of(hint: object) -> Kind:
    if hint is Any or hint is object:
        return Kind.ANY
    if hint is str:
        return Kind.TEXT
    if hint is PathStr or is_pathlib(hint) or is_subclass(hint, Target) or (get_origin(hint) or hint) is os.PathLike:
        return Kind.PATH
    return Kind.TABLE if tables.is_table_type(hint) else Kind.VALUE


def is_subclass(hint: object, classes: type | tuple[type, ...]) -> bool:
    return isinstance(hint, type) and issubclass(hint, classes)


def item_hint(hint: object) -> Any:
    """What a generator with this return hint yields."""
    return get_args(hint)[0] if get_origin(hint) in _GENERATORS and get_args(hint) else Any


def field_hints(cls: type) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        namespace = getattr(sys.modules.get(base.__module__), "__dict__", {})
        for name, hint in annotations_of(base).items():
            found[name] = resolve(hint, namespace, {})
    return found


def describe(hint: object) -> str:
    origin, arguments = get_origin(hint), get_args(hint)
    if is_union(hint):
        return " | ".join(map(describe, arguments))
    if origin is Annotated:
        return describe(arguments[0])
    if origin is not None and arguments:
        return f"{describe(origin)}[{', '.join(map(describe, arguments))}]"
    if hint is NoneType:
        return "None"
    return "..." if hint is ... else getattr(hint, "__name__", None) or repr(hint)


def outline(hint: object) -> object:
    """The classes and values in a hint, as nested tuples that can be fingerprinted."""
    if (origin := get_origin(hint)) is not None:
        return outline(origin), *(outline(one) for one in get_args(hint) if not isinstance(one, Builder))
    if isinstance(hint, type | str | int | Enum) or hint is None:
        return hint
    return getattr(hint, "__name__", type(hint).__name__)


def _family(hint: object) -> Kind | type | None:
    """A coarse class of hints such that no value belongs to two; None when unsure."""
    kind = kind_of(hint)
    if kind is Kind.VALUE:
        return _FAMILIES.get(get_origin(hint) or hint)
    return None if kind is Kind.ANY else kind


def mismatch(produced: object, consumed: object) -> str | None:
    """Why no result of the first hint can serve as an argument of the second; None if one might."""
    if produced is consumed:
        return None
    if not _can_feed(produced, consumed):
        return f"it wants {describe(consumed)}, and gets {describe(produced)}. Change a hint or the wiring."
    return tables.schema_mismatch(produced, consumed)


def _can_feed(produced: object, consumed: object) -> bool:
    given, wanted = _family(unwrap(produced)[0]), _family(consumed)
    if given is None or wanted is None or given == wanted:
        return True
    if Kind.TABLE in (given, wanted) and list in (get_origin(produced), get_origin(consumed)):
        return True
    return given in _ALSO_TAKES.get(wanted, ())


def fits(value: object, hint: object) -> bool:
    """Whether a value is of a hint's outer type. Hints that cannot be checked fit everything."""
    if type(value) is hint or hint is Any:
        return True
    hint, optional, _ = unwrap(NoneType if hint is None else hint)
    if value is None and optional:
        return True
    if is_union(hint):
        return any(fits(value, option) for option in get_args(hint))
    if hint in (int, float, bool):
        import numbers

        if type(value).__name__ == "bool":
            return True
        return hint is not bool and isinstance(value, numbers.Integral if hint is int else numbers.Real)
    cls = hint.__origin__ if get_origin(hint) is Annotated else hint
    try:
        return isinstance(value, get_origin(cls) or cls)
    except TypeError:
        return True
