"""An argument as the single values that it holds: `{"depth": 3}` has one, under `.depth`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from enum import Enum

from dbnd_like.fingerprint.values import Hasher, Unhashable, is_code
from dbnd_like.graph.description import describe, is_placeholder, public_names, record_fields
from dbnd_like.redaction import MASK, redact, secrets_in
from targets import Target
from targets.fs.masking import is_secret_name

# Each is text, a number, None, or a list of such. A key that is empty or starts with a dot follows the argument's name.
Fields = dict[str, object]
LEFT_OUT = object()  # stands for data inside an argument, which is no setting
_MOST_FIELDS, _MOST_ITEMS, _DEEPEST, _LONGEST_TEXT = 500, 32, 6, 2000
_PLAIN = (str, int, float, bool, type(None))


class Flattener:
    def __init__(
        self, secrets: Collection[str] = (), variables: Collection[str] = (), shown_path: Callable[[str], str] = str
    ) -> None:
        """Text that equals one of `variables` came from the environment, and is masked as a secret is."""
        self._secrets = secrets
        self._variables = variables
        self._shown_path = shown_path

    def fields(self, value: object) -> Fields:
        named = value.__settings__() if hasattr(value, "__settings__") else {"": value}  # as a flow's step has
        secrets = [*self._secrets, *secrets_in(named)]
        found: Fields = {}
        for name, leaf in (leaf for start, one in named.items() for leaf in self._leaves(start, start, one, 0)):
            if len(found) == _MOST_FIELDS:  # then it is data
                return {}
            found[redact(name, secrets)] = self._masked(leaf, secrets)
        return found

    def _leaves(self, name: str, key: str, value: object, depth: int) -> Iterator[tuple[str, object]]:
        if value is LEFT_OUT:
            return
        value = MASK if is_secret_name(key) and secrets_in({key: value}) else self._plain(value)
        if type(value) in _PLAIN:
            yield name, value
        elif (items := self._items(value)) is not None and all(type(item) in _PLAIN for item in items):
            yield name, items
        elif depth < _DEEPEST and (members := dict(enumerate(items)) if items else _members(value)):
            if not items and not isinstance(value, Mapping):
                yield name, type(value).__name__  # a sweep may be over kinds of model, with equal fields
            for inner, member in members.items():
                yield from self._leaves(f"{name}.{inner}", str(inner), member, depth + 1)
        else:
            yield name, _described(value)

    def _plain(self, value: object) -> object:
        """Itself, unless it amounts to a number or a text."""
        if type(value) in _PLAIN:
            is_long = isinstance(value, str) and len(value) > _LONGEST_TEXT
            return _described(value) if is_long or (isinstance(value, int) and value.bit_length() >= 200) else value
        if isinstance(value, Target):
            return ",".join(map(self._shown_path, value.paths))
        if isinstance(value, os.PathLike):
            return self._shown_path(os.fsdecode(value))
        if type(value).__module__ == "numpy" and hasattr(value, "dtype") and value.dtype.kind in "biufU":
            return value.tolist() if value.size <= _MOST_ITEMS else value  # type: ignore[attr-defined]
        is_whole = isinstance(value, Enum) or is_code(value) or hasattr(value, "__describe__")
        return describe(value) if is_whole else value

    def _items(self, value: object) -> list[object] | None:
        """Of a short sequence or set."""
        is_sequence = isinstance(value, list | tuple | range | set | frozenset) and not hasattr(value, "_fields")
        if not is_sequence or not isinstance(value, Collection) or len(value) > _MOST_ITEMS:
            return None
        items = list(map(self._plain, value))
        return sorted(items, key=repr) if isinstance(value, set | frozenset) else items

    def _masked(self, leaf: object, secrets: Collection[str]) -> object:
        if isinstance(leaf, list):
            return [self._masked(item, secrets) for item in leaf]
        if isinstance(leaf, str):
            return MASK if leaf in self._variables else redact(leaf, secrets)
        return MASK if type(leaf) is int and str(leaf) in secrets else leaf


def marked(text: str, digest: str) -> str:
    """Tells apart values that read the same."""
    return f"{text} #{digest[:6]}"


def is_marked(value: object) -> bool:
    return isinstance(value, str) and bool(re.search(r" #[0-9a-f]{6}$", value))


def _members(value: object) -> Mapping[object, object]:
    if isinstance(value, Mapping):
        return value if len(value) <= _MOST_FIELDS else {}
    if callable(get_params := getattr(value, "get_params", None)):  # scikit-learn's protocol, which others follow
        with suppress(TypeError):
            return dict(get_params(deep=False))
    fields = record_fields(value)
    shown = public_names(type(value), fields)  # what a class keeps from sight may be a secret, unless it is a number
    return {
        name: member if name in shown or isinstance(member, int | float | None) else MASK
        for name, member in fields.items()
        if not name.startswith("_")
    }


def _described(value: object) -> str:
    if is_placeholder(text := describe(value)) or "..." in text:
        with suppress(Unhashable):
            return text if secrets_in(value) else marked(text, Hasher().digest(value))
    return text
