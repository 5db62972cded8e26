"""Changing one field of a mapping or a record, as `--set params.depth=8` does."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, get_args, get_origin, is_typeddict

from dbnd_like.errors import suggestion
from dbnd_like.params import hints
from dbnd_like.params.builder import MISSING
from dbnd_like.params.convert import BadValue, Converter, Deferred
from dbnd_like.params.hints import Kind
from dbnd_like.params.record_fields import field_default, field_types
from dbnd_like.params.signature import Param
from targets.target_config import TargetConfig

_converter = Converter(TargetConfig(), None, typed=True, sources=False)
Change = tuple[Sequence[str], Any]  # the way to a field, and its value as it was typed


def takes_mapping(hint: object) -> bool:
    hint = hints.unwrap(hint)[0]
    if hints.is_union(hint):
        return any(map(takes_mapping, get_args(hint)))
    if hints.kind_of(hint) is not Kind.VALUE:
        return hints.kind_of(hint) is Kind.ANY
    return hints.is_subclass(get_origin(hint) or hint, Mapping) or bool(field_types(hint))


def field_at(value: object, path: Sequence[str]) -> Any:
    for name in path:
        if isinstance(value, Mapping):
            value = value.get(name, MISSING)
        else:
            value = getattr(value, name, MISSING) if name in field_types(type(value)) else MISSING
    return value


def changed(value: Any, hint: object, changes: Sequence[Change]) -> Any:
    """A copy of `value` with other fields. Where there is no value yet, one is made of those alone. Raises BadValue."""
    hint = hints.unwrap(hint)[0]
    if hints.is_union(hint):
        hint = next(filter(takes_mapping, get_args(hint)), hint)
    is_new = value is MISSING or value is None
    if isinstance(value, Deferred):
        raise BadValue("it is the result of a task, so its fields cannot be set. Set a parameter of that task.")
    if not takes_mapping(hint if is_new else type(value)):
        raise BadValue("it has no fields. Set it as a whole.")
    if not is_new and not isinstance(value, Mapping):
        hint = type(value)
    elif field_types(hint) and not is_new and not is_typeddict(hint):
        value = _converter.convert(value, hint)
    names, new = field_types(hint), {}
    for name in dict.fromkeys(path[0] for path, _ in changes):
        if names and name not in names:
            raise BadValue(f"{hint.__name__} has no field {name!r}. {suggestion(name, names)}")
        inner = [(path[1:], given) for path, given in changes if path[0] == name]
        try:
            if names:
                old = field_default(hint, name) if is_new else field_at(value, [name])
                new[name] = _changed_field(old, names[name], inner)
            else:
                key_hint, item_hint = get_args(hint) if len(get_args(hint)) == 2 else (Any, Any)
                known = {} if is_new else {str(key): key for key in value}
                key = known[name] if name in known else _converter.convert(name, key_hint)
                new[key] = _changed_field(value[key] if name in known else MISSING, item_hint, inner)
        except BadValue as error:
            raise BadValue(str(error), f".{name}{error.where}") from None
    return _converter.convert(new, hint) if is_new else _replaced(value, new)


def _changed_field(old: object, hint: object, changes: Sequence[Change]) -> object:
    for given in [given for path, given in changes if not path]:
        old = _converter.convert(given, hint) if hint is not Any else _like(old, given)
    deeper = [(path, given) for path, given in changes if path]
    return changed(old, hint, deeper) if deeper else old


def _like(old: object, given: object) -> object:
    """With no hint, the type of the old value guides parsing. With neither, it is JSON, as the whole is."""
    if not isinstance(given, str):
        return given
    hint = Param("", default=old).hint
    if hint is not Any:
        return _converter.convert(given, int | float if hint is int else hint, optional=True)
    try:
        return None if given == "None" else json.loads(given)
    except ValueError:
        return given


def _replaced(value: Any, new: dict[Any, object]) -> object:
    cls = type(value)
    try:
        if isinstance(value, Mapping):
            import copy

            result = copy.copy(value) if isinstance(value, dict) else dict(value)
            result.update(new)
            return result
        if hasattr(cls, "model_fields"):
            aliases = {name: field.alias or name for name, field in cls.model_fields.items()}
            return _converter.convert({aliases.get(key, key): one for key, one in (dict(value) | new).items()}, cls)
        if hasattr(cls, "__attrs_attrs__"):
            import attrs

            return attrs.evolve(value, **new)
        if isinstance(value, tuple):
            return cls._replace(value, **new)
        import dataclasses

        return dataclasses.replace(value, **new)
    except (TypeError, ValueError) as error:
        raise BadValue(f"cannot make a {cls.__name__}: {error}") from None
