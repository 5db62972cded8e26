"""A value in a line, for reasons, reports and the history. None of the value's own code runs.

What is left out is named in angle brackets: `[1, 2, <998 more>]`. Text is shown whole or not at all, so that a secret
in it can still be masked.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from enum import Enum
from types import MemberDescriptorType
from typing import Any

from dbnd_like.fingerprint.values import SCALARS, attributes_of, is_code
from dbnd_like.graph.nodes import Node
from dbnd_like.params.source import Source
from dbnd_like.project.origins import is_project_class, is_project_file
from dbnd_like.redaction import MASK, field_names
from targets.fs.masking import is_secret_name
from targets.tables import is_table

_LONGEST_TEXT = 180
_ROOM = 400  # characters, after which no further member is begun
_MOST_ITEMS, _DEEPEST = 12, 4
_PRINTED = ("datetime", "decimal", "fractions", "pathlib", "uuid", "numpy")  # packages whose values print well
_BRACKETS: dict[type, tuple[str, str]] = {list: ("[", "]"), tuple: ("(", ")"), set: ("{", "}"), frozenset: ("{", "}")}
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""


def is_placeholder(shown: str) -> bool:
    """Whether a text from `describe`, which may have been stored, leaves some of its value out."""
    return "<" in shown and "<" in re.sub(_QUOTED, "", shown)


def lacks_text(shown: str) -> bool:
    """Whether a line from `describe` has only the length of some text."""
    return " characters>" in shown and is_placeholder(shown)


def describe(value: Any, room: int = _ROOM, depth: int = 0, longest: int = _LONGEST_TEXT) -> str:
    cls = type(value)
    if cls in SCALARS:
        if cls in (str, bytes) and len(value) > longest:
            return f"<{len(value):,} {'characters' if cls is str else 'bytes'}>"
        return repr(value) if cls is not int or value.bit_length() < 200 else "<a huge integer>"
    if cls is Node:
        return repr(value)
    if cls is Source:
        return "<file>"
    if is_table(value) and hasattr(value, "shape"):
        return f"<{cls.__name__} {' x '.join(f'{size:,}' for size in value.shape)}>"
    if cls.__module__.partition(".")[0] in _PRINTED or isinstance(value, Enum) or _is_time(value):
        return str(value)
    if hasattr(cls, "__describe__"):
        return str(value.__describe__())
    if is_code(value):
        return f"<{getattr(value, '__name__', cls.__name__)}>"
    whole = _with_members(value, room, depth + 1, longest) if depth < _DEEPEST else None
    return whole or (f"<{cls.__name__} of {len(value):,}>" if cls is dict or cls in _BRACKETS else f"<{cls.__name__}>")


def listed(members: Iterable[str], count: int, room: int = _ROOM, most: int = _MOST_ITEMS) -> str:
    """The first of `count` texts, and how many more there are."""
    shown: list[str] = []
    for text in members:
        shown.append(text)
        room -= len(text) + 2
        if room <= 0 or len(shown) == most:
            break
    return ", ".join([*shown, f"<{count - len(shown):,} more>"] if count > len(shown) else shown)


def _is_time(value: object) -> bool:
    return isinstance(value, date | timedelta)  # as pandas' are


def _with_members(value: Any, room: int, depth: int, longest: int) -> str | None:
    """None unless it is a record or a plain container."""
    cls = type(value)

    def member(name: object, one: object) -> str:
        # The masker finds short text under a secret name, and nothing else.
        is_left_to_masker = len(one) <= _LONGEST_TEXT if isinstance(one, str | bytes) else isinstance(one, bool | None)
        is_hidden = type(name) is str and is_secret_name(name) and not is_left_to_masker
        return MASK if is_hidden else describe(one, room // 2, depth, longest)

    if fields := record_fields(value):
        shown = (f"{name}={member(name, fields[name])}" for name in public_names(cls, fields))
        return f"{cls.__name__}({listed(shown, len(fields), room, len(fields))})"
    if isinstance(value, dict):
        pairs = (f"{member(None, key)}: {member(key, one)}" for key, one in dict.items(value))
        return f"{{{listed(pairs, dict.__len__(value), room, _ROOM)}}}"
    if cls not in _BRACKETS:
        return None
    texts: Iterable[str] = (member(None, one) for one in value)
    if cls in (set, frozenset):
        if not 0 < len(value) <= _MOST_ITEMS:
            return None if value else f"{cls.__name__}()"
        texts = sorted(texts)
    opening, closing = _BRACKETS[cls]
    comma = "," if cls is tuple and len(value) == 1 else ""
    return f"{opening}{listed(texts, len(value), room)}{comma}{closing}"


def record_fields(value: object) -> Mapping[str, object]:
    """Of a record, a namespace, or an object of one of the project's classes."""
    cls = type(value)
    if cls in _BRACKETS or isinstance(value, dict):
        return {}
    if names := field_names(cls):
        return {name: getattr(value, name, None) for name in names}
    if not is_project_class(cls) and cls.__module__ not in ("types", "argparse"):
        return {}
    slots = (one for base in cls.__mro__ for one in vars(base).values() if type(one) is MemberDescriptorType)
    own = {slot.__name__: getattr(value, slot.__name__, None) for slot in slots if slot.__name__[:2] != "__"}
    return own | {name: one for name, one in attributes_of(value).items() if type(name) is str}


def public_names(cls: type, names: Iterable[str]) -> list[str]:
    """Those that the class would print itself: it may have reason to keep the others from sight."""
    code = getattr(cls.__repr__, "__code__", None)
    if code and not code.co_filename.startswith("<") and is_project_file(code.co_filename):
        return [name for name in names if name in code.co_names or "__dict__" in code.co_names]
    declared = {
        **{field.name: field for field in getattr(cls, "__attrs_attrs__", ())},
        **getattr(cls, "__dataclass_fields__", {}),
        **getattr(cls, "__pydantic_fields__", {}),
    }
    return [name for name in names if name[:1] != "_" and getattr(declared.get(name), "repr", True)]
