"""Readings of a variable, which differ once a pipeline's body has changed it."""

from __future__ import annotations

import functools
import threading
from collections.abc import Collection, Iterable, Mapping
from contextvars import ContextVar
from typing import Any

from dbnd_like.analysis import caches
from dbnd_like.fingerprint.values import SCALARS, Hasher, is_generator, is_inert
from dbnd_like.graph.frozen import HOLES
from dbnd_like.project.origins import is_project_class


def content_of(value: object) -> object:
    """What differs once a value has been changed."""
    try:
        return _content(value)
    except Exception:  # it is the user's object, and may answer anything with an error
        return id(value)


def binding_of(value: object) -> object:
    """What differs once a variable has been bound to something else."""
    return content_of(value) if type(value) in SCALARS else id(value)


def entries_of(value: object) -> dict[object, object]:
    """The contents of each entry that a cache has filled so far."""
    entries: Iterable[tuple[Any, Any]] = [(None, value)]
    if caches.is_cache(value):
        entries = [(id(key), one) for key, one in caches.contents(value)]
    elif isinstance(value, dict | list):
        entries = list(value.items() if isinstance(value, dict) else enumerate(value))
    elif is_project_class(value) or (is_project_class(type(value)) and type(value).__dictoffset__):
        members = [(name, one) for name, one in vars(value).items() if name[:2] != "__" and not hasattr(one, "__get__")]
        return {
            (name, key): content
            for name, one in members
            for key, content in entries_of(one if one is not value and isinstance(one, dict) else [one]).items()
        }
    return {key: content_of(one) for key, one in entries if one is not None}


def _content(value: Any) -> object:
    """Objects keep caches, so only their public attributes count."""
    cls = type(value)
    if cls in SCALARS:
        return cls, repr(value) if cls is float else value
    if is_inert(value) or cls is ContextVar or cls.__module__.startswith("rich."):
        return id(value)
    if is_generator(value):
        return Hasher(HOLES).digest(value)
    if isinstance(value, threading.local):
        value = dict(vars(value))
    elif cls.__module__ == "configparser" and hasattr(cls, "sections"):
        value = {section: value.items(section, raw=True) for section in value}
    elif isinstance(value, Mapping):
        value = dict(value)
    elif isinstance(value, type) or not (isinstance(value, Collection) or hasattr(value, "__array__")):
        slots = [name for base in cls.__mro__ for name in vars(base).get("__slots__", ()) if hasattr(value, name)]
        attributes = {**getattr(value, "__dict__", {}), **{name: getattr(value, name) for name in slots}}
        public = {
            name: member
            for name, member in attributes.items()
            if name[0] != "_" and not isinstance(getattr(cls, name, None), functools.cached_property)
        }
        value = public or repr(value)
    return Hasher(HOLES).digest(value)
