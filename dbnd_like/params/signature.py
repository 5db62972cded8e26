"""A function's parameters and outputs, from its signature, hints and builders."""

from __future__ import annotations

import os
from collections.abc import Callable
from datetime import date
from types import FunctionType
from typing import Any, get_args, get_origin

from dbnd_like.errors import UsageError, suggestion
from dbnd_like.params import hints
from dbnd_like.params.builder import MISSING, Builder, combine
from dbnd_like.params.declared import EXTRA, KEYWORD_ONLY, POSITIONAL_ONLY, REST, Declared
from dbnd_like.params.hints import Kind
from targets import tables
from targets.fs.masking import is_secret_name

_ARGS, _KEYWORDS = 0x04, 0x08  # flags of code that takes *args, and **kwargs
TARGET_DATE = "task_target_date"


class Param:
    """One argument or output."""

    def __init__(self, name: str, hint: object = Any, default: object = MISSING, builders: list[Builder] | None = None):
        declared = hint
        hint, self.optional, annotated = hints.unwrap(hint)
        fields, self.config = combine([*annotated, *(builders or ())])
        if "hint" in fields:
            declared = fields["hint"]
            hint, optional, _ = hints.unwrap(declared)
            self.optional |= optional
        self.name = name
        self.declared: Any = declared
        self.default: Any = fields.get("default", default)
        self.is_output: bool = fields.get("is_output", False)
        self.is_folder: bool = fields.get("folder", False)
        self.overwrites: bool = fields.get("overwrite", False)
        self.description: str = fields.get("description", "")
        self.significant: bool = fields.get("significant", True)
        self.marked_secret: bool | None = fields.get("secret")  # None leaves it to the name and the value
        self.optional |= self.default is None
        # A type taken from the default guides parsing, but is no promise that other values break.
        self.inferred = hint is Any and self.default is not MISSING and self.default is not None
        self.hint: Any = _type_of(self.default) if self.inferred else hint
        self.kind = hints.kind_of(self.hint)
        self.secret = self._is_secret(name)

    def named(self, name: str) -> Param:
        """What `**kwargs` amounts to for one keyword."""
        if self._is_secret(name) == self.secret:
            return self
        other = Param.__new__(Param)
        vars(other).update(vars(self), name=name, secret=not self.secret)
        return other

    def _is_secret(self, name: str) -> bool:
        if self.marked_secret is not None:
            return self.marked_secret
        return is_secret_name(name) and self.kind not in (Kind.TABLE, Kind.PATH) and self.hint not in (bool, float)


def _type_of(default: Any) -> object:
    cls: object = type(default)
    if cls in (list, set, tuple) and len(item_types := {type(item) for item in default}) == 1:
        return cls[item_types.pop(), ...] if cls is tuple else cls[item_types.pop()]
    return Any if callable(default) else cls


class Signature:
    """`params` are inputs, `places` are arguments that the function writes to, `results` are what it returns."""

    def __init__(
        self,
        name: str,
        func: Callable[..., object],
        builders: dict[str, Builder],
        result: object,
        enclosing: dict[str, Any],
    ) -> None:
        self.name = name
        native = Declared(func)
        defaults = {entry[0]: entry[2] for entry in native.entries}

        def hint_of(annotation: object) -> Any:
            return Any if annotation is MISSING else hints.resolve(annotation, native.namespace, enclosing)

        self.params: dict[str, Param] = {}
        self.places: dict[str, Param] = {}
        self.positional: list[str] = []
        self.positional_only = 0
        self._takes_only_args = _takes_only_args(func)
        self.rest: str | None = None
        self.extra: Param | None = None
        for argument, kind, default, annotation in native.entries:
            self._add(argument, kind, default, hint_of(annotation), builders.get(argument))
        if unknown := [argument for argument in builders if argument not in defaults]:
            raise UsageError(f"{name} has no parameter {unknown[0]!r}. {suggestion(unknown[0], defaults)}")
        # Defaults that only a builder knows, which a plain call has to fill in.
        self.builder_defaults = {
            param.name: param.default
            for param in (*self.params.values(), *self.places.values())
            if param.name != self.rest and defaults[param.name] is not param.default
            if param.default is not MISSING or isinstance(defaults[param.name], Builder)
        }

        returned = hint_of(native.returns)
        self.is_async = native.is_async
        self.streams = tables.chunk_type(returned) is not None
        self.fans_out = native.is_generator and not self.streams
        self.returns_nothing = returned is None or returned is hints.NoneType
        self.result_class: Any = None
        self.results = self._results(hints.item_hint(returned) if self.fans_out else returned, result)
        self.output_names = [*(param.name for param in self.results), *self.places]

    def _add(self, name: str, kind: int, default: object, hint: Any, builder: Builder | None) -> None:
        if kind == EXTRA:
            self.extra = Param(name, hint)
            return
        builders = [one for one in (default, builder) if isinstance(one, Builder)]
        if kind == REST:
            self.rest, hint, default = name, tuple[hint, ...], ()
        elif kind != KEYWORD_ONLY:
            self.positional.append(name)
        if kind == POSITIONAL_ONLY:
            self.positional_only += 1
        if name == TARGET_DATE and hint is Any:
            hint = date
        param = Param(name, hint, MISSING if isinstance(default, Builder) else default, builders)
        if param.is_output and param.kind is not Kind.PATH:
            if param.kind not in (Kind.ANY, Kind.TEXT):
                raise UsageError(f"{self.name}.{name} is a place to write to. Declare it as output[Path].")
            param.hint, param.kind = (str if param.kind is Kind.TEXT else os.PathLike), Kind.PATH
        (self.places if param.is_output else self.params)[name] = param

    def _results(self, returned: object, declared: object) -> list[Param]:
        builders = [declared] if isinstance(declared, Builder) else []
        if isinstance(declared, str):
            declared = [name.strip() for name in declared.split(",")]
        entries = list(declared) if isinstance(declared, list | tuple) else []
        bare, optional, _ = hints.unwrap(returned)
        names: list[str] = []
        members: list[object] = []
        if hints.is_subclass(bare, tuple) and hasattr(bare, "_fields") and not optional:
            names, members = list(bare._fields), [hints.field_hints(bare).get(name, Any) for name in bare._fields]
        elif get_origin(bare) is tuple and len(get_args(bare)) > 1 and ... not in get_args(bare) and not optional:
            members = list(get_args(bare))
        if len(entries) == 1 or not (entries or members):
            name = entries[0] if entries and isinstance(entries[0], str) else "result"
            return [Param(name, returned, builders=builders)]
        if entries and members and len(entries) != len(members):
            raise UsageError(
                f"{self.name} names {len(entries)} results, and its hint has {len(members)}. Make them agree."
            )
        self.result_class = bare if names else tuple
        results = []
        for index in range(len(entries or members)):
            entry = entries[index] if entries else None
            usual = names[index] if names else f"result_{index + 1}"
            name = entry if isinstance(entry, str) else usual
            own = [entry] if isinstance(entry, Builder) else builders
            results.append(Param(name, members[index] if members else Any, builders=own))
        return results

    def name_arguments(self, args: tuple[object, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        named = dict(zip(self.positional, args, strict=False))
        if len(args) > len(self.positional):
            if self.rest is None:
                raise UsageError(f"{self.name} takes {len(self.positional)} positional arguments, and got {len(args)}.")
            named[self.rest] = args[len(self.positional) :]
        if kwargs:
            if twice := named.keys() & kwargs.keys():
                raise UsageError(f"{self.name} got {min(twice)!r} twice, by position and by name. Give it once.")
            named.update(kwargs)
        return named

    def call(self, func: Callable[..., object], arguments: dict[str, Any]) -> Any:
        if self.rest is None and not self.positional_only and not self._takes_only_args:
            return func(**arguments)
        leading = [arguments.pop(name) for name in self.positional]
        return func(*leading, *(arguments.pop(self.rest) if self.rest else ()), **arguments)

    def param(self, name: str) -> Param:
        if name in self.params:
            return self.params[name]
        assert self.extra is not None, name
        return self.extra.named(name)

    def outline(self) -> list[tuple[str, bool, object]]:
        """What, besides the body, decides how arguments arrive and results are kept."""
        every = (*self.params.values(), *self.places.values(), *self.results)
        return [(param.name, param.is_folder, hints.outline(param.declared)) for param in every]


def _takes_only_args(func: object) -> bool:
    """As a decorator's `def wrapper(*args)` does."""
    return type(func) is FunctionType and func.__code__.co_flags & (_ARGS | _KEYWORDS) == _ARGS
