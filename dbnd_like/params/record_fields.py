"""The fields of the user's record classes, whichever library made them."""

from typing import Any, is_typeddict

from dbnd_like.params import hints
from dbnd_like.params.builder import MISSING


def argument_names(cls: object) -> list[str]:
    """Of a dataclass, an attrs class or a named tuple, as its constructor takes them."""
    if hasattr(cls, "__attrs_attrs__"):
        return [field.alias for field in cls.__attrs_attrs__]
    return list(getattr(cls, "__dataclass_fields__", None) or getattr(cls, "_fields", None) or ())


def field_types(cls: object) -> dict[str, Any]:
    """The hint of each field of a dataclass, attrs class, named tuple, typed dict or pydantic model."""
    if not isinstance(cls, type):
        return {}
    if hasattr(cls, "model_fields"):
        return {name: field.annotation for name, field in cls.model_fields.items()}
    if is_typeddict(cls):
        return hints.field_hints(cls)
    declared = hints.field_hints(cls) if argument_names(cls) else {}
    return {name: declared.get(name, Any) for name in argument_names(cls)}


def field_default(cls: object, name: str) -> Any:
    """MISSING if it has none."""
    if hasattr(cls, "model_fields"):
        field = cls.model_fields[name]
        return MISSING if field.is_required() else field.get_default(call_default_factory=True)
    if hasattr(cls, "__attrs_attrs__"):
        import attrs

        default = next(field.default for field in cls.__attrs_attrs__ if field.alias == name)
        if hasattr(default, "takes_self"):
            return MISSING if default.takes_self else default.factory()
        return MISSING if default is attrs.NOTHING else default
    if field := getattr(cls, "__dataclass_fields__", {}).get(name):
        return field.default_factory() if callable(field.default_factory) else getattr(cls, name, MISSING)
    return getattr(cls, "_field_defaults", {}).get(name, MISSING)
