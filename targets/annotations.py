"""Annotations, alike on every Python.

From 3.14 they are evaluated when first read, which fails if one names what does not exist, such as an import under
TYPE_CHECKING. Such a one is given as text here, as it would have been written before.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ForwardRef, get_args

if TYPE_CHECKING:
    import inspect

# Where a class may keep them. What these hold depends on the version, and on whether they have been read.
CLASS_ATTRIBUTES = frozenset({"__annotations__", "__annotate__", "__annotate_func__", "__annotations_cache__"})


def annotations_of(owner: object) -> dict[str, Any]:
    """Of a function, or of a class without those of its bases."""
    if sys.version_info < (3, 14):
        found = vars(owner).get("__annotations__") if isinstance(owner, type) else getattr(owner, "__annotations__", {})
        return found if isinstance(found, dict) else {}
    else:
        if isinstance(owner, type) and CLASS_ATTRIBUTES.isdisjoint(vars(owner)):
            return {}
        with suppress(Exception):
            return dict(getattr(owner, "__annotations__", {}))
        from annotationlib import Format, get_annotations

        texts = get_annotations(owner, format=Format.STRING)
        with suppress(Exception):
            hints = get_annotations(owner, format=Format.FORWARDREF)
            return {name: texts[name] if _is_unresolved(hint) else hint for name, hint in hints.items()}
        return texts


def _is_unresolved(hint: object) -> bool:
    return isinstance(hint, ForwardRef) or any(map(_is_unresolved, hint if type(hint) is list else get_args(hint)))


def signature_of(func: Callable[..., Any]) -> inspect.Signature:
    import inspect

    if sys.version_info >= (3, 14):
        from annotationlib import Format

        with suppress(NameError, AttributeError, TypeError):
            return inspect.signature(func)
        return inspect.signature(func, annotation_format=Format.STRING)
    return inspect.signature(func)
