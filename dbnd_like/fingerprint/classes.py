"""What counts of a class."""

from __future__ import annotations

import types
from typing import Any

from dbnd_like.fingerprint.pieces import ABSENT
from dbnd_like.fingerprint.values import PLAIN

_CLASS_DATA = {"__annotations__", "__dataclass_fields__", "__attrs_attrs__", "__pydantic_fields__"}
_CLASS_NOISE = {"__doc__", "__module__", "__firstlineno__", "__static_attributes__", "__slotnames__", "_abc_impl"}


def class_member(name: str, value: Any) -> Any:
    """What counts of a class attribute. Libraries hang caches and validators on classes under dunder names."""
    if name in _CLASS_NOISE:
        return ABSENT
    if name == "__hash__" and getattr(getattr(value, "__code__", None), "co_filename", "").startswith("<attrs"):
        return "generated"  # attrs builds a salt of this process into it
    if name in _CLASS_DATA:
        if name == "__annotations__":
            return {field: _hint_form(hint) for field, hint in value.items()}
        wanted = ("name", "default", "default_factory", "converter", "validator", "compare", "kw_only", "alias")
        fields = value.values() if isinstance(value, dict) else value
        forms = [[getattr(field, attribute, None) for attribute in wanted] for field in fields]
        return [(form, list(getattr(field, "metadata", ()))) for form, field in zip(forms, fields, strict=True)]
    if type(value).__name__ == "_tuplegetter":
        return name
    is_behaviour = isinstance(value, types.FunctionType | classmethod | staticmethod | property)
    is_private_data = name.startswith("__") and name.endswith("__") and not is_behaviour
    return ABSENT if is_private_data and type(value) not in PLAIN - {dict, list} else value


def _hint_form(hint: Any) -> Any:
    if isinstance(hint, type | str) or not hasattr(hint, "__args__"):
        return hint if isinstance(hint, type | str) else repr(hint)
    return getattr(hint, "__origin__", None), [_hint_form(one) for one in hint.__args__]
