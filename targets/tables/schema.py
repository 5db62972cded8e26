"""The columns that a hint asks for. Nothing here imports a table library."""

from __future__ import annotations

import re
import sys
import types
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Union, get_args, get_origin, get_type_hints

from targets.errors import TargetError
from targets.named_tuple import NamedTuple
from targets.types import Chunks

if TYPE_CHECKING:
    import dataclasses

    import attrs

    DeclaredField = attrs.Attribute[Any] | dataclasses.Field[Any]


class Field(NamedTuple):
    name: str
    argument: str  # what the class is called with
    type: Any
    optional: bool
    default: Callable[[], object] | None
    metadata: Mapping[str, Any]

    @property
    def heading(self) -> str:
        return str(self.metadata.get("column", self.name))

    @property
    def type_name(self) -> str:
        return getattr(self.type, "__name__", str(self.type))


class Schema(NamedTuple):
    record: type
    fields: tuple[Field, ...]

    def match(self, names: Iterable[Hashable]) -> dict[str, Hashable]:
        """The column for each field that has one. An exact name wins; otherwise case and spacing do not count."""
        alike: dict[str, list[Hashable]] = {}
        for name in names:
            alike.setdefault(loose_name(name), []).append(name)
        found = {}
        for field in self.fields:
            near = alike.get(loose_name(field.heading)) or alike.get(loose_name(field.name), [])
            exact = [name for name in near if name in (field.heading, field.name)]
            if len(exact or near) > 1:
                raise TargetError(f"columns {near[0]!r} and {near[1]!r} both match {field.name!r}. Rename one.")
            if near:
                found[field.name] = (exact or near)[0]
        return found


@lru_cache(maxsize=20_000)
def loose_name(name: Hashable) -> str:
    return re.sub(r"[\s_.-]+", "", str(name)).casefold()


def is_record(cls: object) -> bool:
    return isinstance(cls, type) and (hasattr(cls, "__attrs_attrs__") or hasattr(cls, "__dataclass_fields__"))


def declared_fields(cls: type) -> tuple[DeclaredField, ...]:
    return tuple(cls.__attrs_attrs__ if hasattr(cls, "__attrs_attrs__") else sys.modules["dataclasses"].fields(cls))


def values_of(record: object) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in declared_fields(type(record))}


def record_of(hint: object) -> type | None:
    """The class in `Annotated[Table, Record]` or `list[Record]`, also inside `Chunks`."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return next(filter(is_record, arguments[1:]), None) or record_of(arguments[0])
    if origin is Chunks:
        return record_of(arguments[0])
    return arguments[0] if origin is list and arguments and is_record(arguments[0]) else None


def schema_of(hint: object) -> Schema | None:
    if (cls := record_of(hint)) is None:
        return None
    try:
        hints = get_type_hints(cls)
    except NameError as error:
        raise TargetError(
            f"{cls.__name__} has a hint that cannot be found ({error}). Import it in its module."
        ) from None
    fields = []
    for one in declared_fields(cls):
        if one.init:
            kind, optional = _unwrapped(hints.get(one.name) or one.type or Any)
            argument = getattr(one, "alias", None) or one.name
            fields.append(Field(one.name, argument, kind, optional or kind is Any, _default(one), one.metadata))
    return Schema(cls, tuple(fields))


def schema_mismatch(produced: object, consumed: object) -> str | None:
    """Why a table of the first hint lacks what the second needs; None if it does not, or nobody can tell."""
    try:
        given, wanted = schema_of(_unwrapped(produced)[0]), schema_of(_unwrapped(consumed)[0])
        if given is None or wanted is None:
            return None
        found = wanted.match(field.name for field in given.fields)
    except TargetError as error:
        return str(error)
    lacking = [repr(field.name) for field in wanted.fields if field.name not in found and field.default is None]
    if not lacking:
        return None
    columns = "columns" if len(lacking) > 1 else "column"
    return (
        f"{wanted.record.__name__} needs the {columns} {', '.join(lacking)}, which "
        f"{given.record.__name__} lacks. Add what is missing to {given.record.__name__}, or give it a default."
    )


def _unwrapped(hint: object) -> tuple[object, bool]:
    if get_origin(hint) in (Union, types.UnionType):
        others = [one for one in get_args(hint) if one is not types.NoneType]
        is_optional = len(others) < len(get_args(hint))
        if len(others) == 1:
            return _unwrapped(others[0])[0], is_optional
        return float if set(others) == {int, float} else object, is_optional
    return _unwrapped(hint.__supertype__) if hasattr(hint, "__supertype__") else (hint, False)


def _default(field: DeclaredField) -> Callable[[], object] | None:
    default = field.default
    if callable(factory := getattr(field, "default_factory", None) or getattr(default, "factory", None)):
        return (lambda: None) if getattr(default, "takes_self", False) else factory
    is_absent = type(default).__module__.partition(".")[0] in ("attr", "dataclasses")
    return None if is_absent else lambda: default
