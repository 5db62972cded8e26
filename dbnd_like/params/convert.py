"""What a hint does with an argument."""

from __future__ import annotations

import json
import os
from collections import abc
from datetime import date, datetime, timedelta
from enum import Enum
from typing import Any, Literal, get_args, get_origin, is_typeddict

from dbnd_like.errors import UsageError, suggestion
from dbnd_like.params import hints
from dbnd_like.params.hints import Kind
from dbnd_like.params.parsing import scalar_parser
from dbnd_like.params.record_fields import argument_names
from dbnd_like.params.signature import Param
from dbnd_like.params.source import Source, absolute, is_location, locate
from targets import Target, formats, tables
from targets.target_config import TargetConfig

_COLLECTIONS: dict[Any, type] = {
    **{cls: cls for cls in (list, tuple, set, frozenset)},
    **dict.fromkeys((abc.Sequence, abc.MutableSequence, abc.Iterable, abc.Collection), list),
    **dict.fromkeys((abc.Set, abc.MutableSet), set),
}
_MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)


class Deferred:
    """A value that exists only once the run is under way; conversion lets it pass."""

    __slots__ = ()


class BadValue(UsageError):
    """`where` is the path to the bad part inside the argument, such as `[2].price`."""

    def __init__(self, problem: str, where: str = "") -> None:
        super().__init__(problem)
        self.where = where


def convert(value: object, param: Param, *, typed: bool = False, folder: str | None = None) -> Any:
    """`value` as the parameter wants it, with a `Source` wherever a file is meant.

    `typed` marks text from a command line or settings, where `@path` and `a.csv,b.csv` have a meaning.
    """
    if value is None and param.optional:
        return None
    converter = Converter(param.config, folder, typed)
    if typed and isinstance(value, str) and value.startswith("@") and param.kind is not Kind.PATH:
        if not value.startswith("@@"):
            return Source(locate(value[1:], param.config, folder), str if param.kind is Kind.ANY else param.hint)
        value = value[1:]
    elif param.kind is Kind.VALUE and isinstance(value, str) and value.startswith("@"):
        return Source(locate(value[1:], param.config, folder), param.hint)
    if param.inferred and param.kind is not Kind.TABLE and not isinstance(value, str | Source | Target):
        return value
    return converter.convert(value, int | float if param.inferred and param.hint is int else param.hint, param.optional)


def load(source: Source) -> Any:
    """The content of a source that is not a path."""
    if source.kind is Kind.TABLE:
        return source.target.load(source.hint)
    if source.kind is Kind.TEXT:
        return source.target.read()
    found = formats.detect(source.target.paths[0], source.target.config)[0]
    if source.hint is bytes or (found and found.name != "txt"):
        content: Any = source.target.load(bytes if source.hint is bytes else None)
        if tables.is_table(content) and (get_origin(source.hint) or source.hint) in _COLLECTIONS:
            content = content.to_dict("records")
    else:
        content = source.target.read().strip()
        if (get_origin(source.hint) or source.hint) in _COLLECTIONS:
            content = [line.strip() for line in content.splitlines() if line.strip()]
    try:
        return Converter(TargetConfig(), None, typed=True, sources=False).convert(content, source.hint)
    except BadValue as error:
        raise BadValue(f"{source.target.path}{error.where and f' at {error.where}'}: {error}") from None


class Converter:
    def __init__(self, config: TargetConfig, folder: str | None, typed: bool, sources: bool = True) -> None:
        self.config = config
        self.folder = folder
        self.typed = typed
        self.sources = sources  # False inside records and loaded files, where a path is only a value

    def convert(self, value: object, hint: object, optional: bool = False) -> Any:
        if isinstance(value, Deferred):
            return value
        hint, allows_none, _ = hints.unwrap(hint)
        if (optional or allows_none) and (value is None or (isinstance(value, str) and self._is_none(value, hint))):
            return None
        kind = hints.kind_of(hint)
        if kind is Kind.ANY:
            return value
        if kind is Kind.TABLE:
            return self._table(value, hint)
        if kind is Kind.PATH:
            return self._path(value, hint)
        if hints.is_union(hint):
            return self._union(value, hint)
        if isinstance(value, Source | Target):
            return Source(locate(value, self.config, self.folder), hint)
        if kind is Kind.TEXT:
            if isinstance(value, str | os.PathLike):
                return os.fspath(value)
            raise self._wrong(value, "text; put it in quotes")
        return self._value(value, hint)

    def _is_none(self, text: str, hint: object) -> bool:
        # In Python, "None" given for optional text is that text: None itself is at hand.
        return text == "None" and self.typed if hint in (str, Any) else text in ("None", "null")

    def _table(self, value: object, hint: object) -> object:
        if isinstance(value, str):
            if not value:
                raise BadValue("the path is empty. Give a file, folder, glob or URL.")
            if get_origin(hint) is list and value.lstrip().startswith("["):
                return self._value(value, hint)
            if self.typed and "," in value and not os.path.exists(absolute(value, self.folder)):
                value = [path.strip() for path in value.split(",")]
        if is_location(value):
            return Source(locate(value, self.config, self.folder), hint)
        if get_origin(hint) is list and not tables.is_table(value):
            return self._value(value, hint)
        if isinstance(value, list | tuple):
            is_rows = not any(isinstance(one, Deferred | Source) or tables.is_table(one) for one in value)
            return value if is_rows else [self.convert(one, hint) for one in value]
        if tables.is_table(value) or isinstance(value, dict):
            return value
        raise self._wrong(value, f"a {hints.describe(hint)} or the path of a file")

    def _path(self, value: Any, hint: object) -> object:
        if not is_location(value) or value == "" or (isinstance(value, list | tuple) and hint is not Target):
            raise self._wrong(value, "a path")
        if self.sources:
            return Source(locate(value, self.config, self.folder), hint)
        return as_path(os.fspath(value), hint)

    def _union(self, value: object, hint: object) -> object:
        options = get_args(hint)
        if type(value) in options and hints.kind_of(type(value)) is not Kind.PATH:
            return value
        for option in options:
            try:
                return self.convert(value, option)
            except BadValue:
                continue
        raise self._wrong(value, hints.describe(hint))

    def _value(self, value: object, hint: Any) -> object:
        origin = get_origin(hint) or hint
        if origin is Literal:
            return self._choice(value, [(str(choice), choice, choice) for choice in get_args(hint)])
        if hints.is_subclass(hint, Enum):
            members = hint.__members__.items()
            return value if isinstance(value, hint) else self._choice(value, [(n, m.value, m) for n, m in members])
        if origin in _COLLECTIONS:
            return self._collection(value, origin, get_args(hint))
        if origin in _MAPPINGS:
            return self._mapping(value, *(get_args(hint) or (Any, Any)))
        if parser := scalar_parser(hint):
            return self._scalar(value, hint, *parser)
        if hint is bytes and isinstance(value, str):
            return value.encode()
        is_json = isinstance(value, dict) or (isinstance(value, str) and value.lstrip().startswith("{"))
        if is_json and hasattr(hint, "model_validate"):
            given = self._mapping(value, Any, Any)
            if self.typed and self.sources:
                _refuse_unknown_fields(given, hint)
            try:
                return hint.model_validate(given)
            except ValueError as error:
                problems = "; ".join(f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())  # type: ignore[attr-defined]
                raise BadValue(f"cannot make a {hint.__name__}: {problems}") from None
        if is_json and is_typeddict(hint):
            return self._fields(self._mapping(value, Any, Any), hint)
        if isinstance(value, str) and (is_typeddict(hint) or not hints.fits(value, hint)):
            if self.sources and not value.lstrip().startswith("{") and formats.detect(value, self.config)[0]:
                return Source(locate(value, self.config, self.folder), hint)
            if not argument_names(hint):
                raise self._wrong(value, f"a {hints.describe(hint)}, or a file that holds one")
        if argument_names(hint) and isinstance(value, str | dict):
            return self._record(self._mapping(value, Any, Any), hint)
        return value

    def _scalar(self, value: object, hint: Any, parse: abc.Callable[[str], object], wanted: str) -> object:
        if isinstance(value, str):
            try:
                return parse(value.strip())
            except (ValueError, KeyError, ArithmeticError):
                raise self._wrong(value, wanted) from None
        if self.typed and hint is float and type(value) is int:
            return float(value)
        if hints.fits(value, hint) and not (self.typed and type(value) is bool and hint is not bool):
            return value
        is_number = type(value) in (int, float) and (hint is timedelta or hint.__name__ in ("Decimal", "complex"))
        if is_number or (hint is datetime and isinstance(value, date)):
            return parse(str(value))
        raise self._wrong(value, wanted)

    def _choice(self, value: object, choices: list[tuple[str, object, object]]) -> object:
        for _, plain, choice in choices:
            if type(value) is type(plain) and value == plain:
                return choice
        for name, plain, choice in choices:
            if isinstance(value, str) and value in (name, str(plain)):
                return choice
        raise self._wrong(value, f"one of {', '.join(name for name, _, _ in choices)}")

    def _collection(self, value: Any, origin: object, members: tuple[object, ...]) -> object:
        if isinstance(value, str):
            if value.lstrip().startswith("["):
                value = self._json(value)
            else:
                value = [item.strip() for item in value.split(",")] if value.strip() else []
        elif type(value) not in (list, tuple, set, frozenset, range):
            if isinstance(value, abc.Iterable) and not isinstance(value, dict):
                return value
            raise self._wrong(value, "a list, such as 1,2 or [1, 2]")
        if origin is tuple and members and members[-1] is not ...:
            if len(members) != len(value):
                raise self._wrong(value, f"{len(members)} items")
        else:
            members = (members[0] if members else Any,) * len(value)
        items = [
            item if type(item) is member and member in (int, float, str) else self._within(f"[{index}]", item, member)
            for index, (item, member) in enumerate(zip(value, members, strict=True))
        ]
        return _COLLECTIONS[origin](items)

    def _mapping(self, value: object, key_hint: object, item_hint: object) -> Any:
        if isinstance(value, str):
            value = self._json(value)
        if not isinstance(value, abc.Mapping):
            raise self._wrong(value, 'a mapping, such as {"a": 1}')
        if type(value) is not dict:
            return value
        return {
            self._within(f"[{key!r}]", key, key_hint): self._within(f"[{key!r}]", item, item_hint)
            for key, item in value.items()
        }

    def _record(self, given: dict[str, object], cls: Any) -> object:
        names = argument_names(cls)
        if unknown := [name for name in given if name not in names]:
            raise BadValue(f"{cls.__name__} has no field {unknown[0]!r}. {suggestion(str(unknown[0]), names)}")
        fields = self._fields(given, cls)
        try:
            return cls(**fields)
        except (TypeError, ValueError) as error:
            raise BadValue(f"cannot make a {cls.__name__}: {error}") from None

    def _fields(self, given: dict[str, object], cls: type) -> dict[str, object]:
        inner, field_hints = Converter(self.config, self.folder, self.typed, sources=False), hints.field_hints(cls)
        return {name: inner._within(f".{name}", item, field_hints.get(name, Any)) for name, item in given.items()}

    def _within(self, step: str, value: object, hint: object) -> object:
        try:
            return self.convert(value, hint)
        except BadValue as error:
            raise BadValue(str(error), step + error.where) from None

    def _json(self, text: str) -> object:
        try:
            return json.loads(text)
        except ValueError as error:
            raise BadValue(f"{_brief(text)} is not valid JSON ({error}). Fix it, or give @file.") from None

    @staticmethod
    def _wrong(value: object, wanted: str) -> BadValue:
        return BadValue(f"cannot use {_brief(value)}. Give {wanted}.")


def _refuse_unknown_fields(given: object, model: Any) -> None:
    """Pydantic drops them, unless the model says otherwise; so a misspelt setting would leave the default."""
    if not isinstance(given, dict) or not hasattr(model, "model_fields") or "extra" in model.model_config:
        return
    fields = {}
    for name, field in model.model_fields.items():
        if not isinstance(field.validation_alias, str | None):
            return  # its keys are the model's own business
        fields[name] = fields[field.validation_alias or name] = field
    for key, item in given.items():
        if key not in fields:
            raise BadValue(f"{model.__name__} has no field {key!r}. {suggestion(str(key), fields)}")
        _refuse_unknown_fields(item, hints.unwrap(fields[key].annotation)[0])


def as_path(path: str, hint: Any) -> Any:
    """A path as the type that a PATH hint names."""
    from pathlib import Path, PurePath

    if hints.is_subclass(hint, Target):
        return Target([path])
    if hints.is_subclass(hint, PurePath):
        return hint(path)
    return Path(path) if (get_origin(hint) or hint) is os.PathLike else path


def _brief(value: object) -> str:
    if not isinstance(value, str | int | float | list | tuple | dict | None):
        return f"a {type(value).__name__}"
    text = repr(value)
    return text if len(text) <= 60 else f"a long {type(value).__name__}"
