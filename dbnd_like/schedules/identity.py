"""Which settings a schedule runs with, as digests that its ledger can hold."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from dbnd_like.config.project import Project
from dbnd_like.config.settings import ARRAYS, Settings
from dbnd_like.params.convert import field_names
from dbnd_like.params.source import Source
from dbnd_like.runner.options import RunOptions

_ROUNDS = 100_000  # a setting may be a password, which a quick digest would let anyone guess


def as_given(settings: Settings, options: RunOptions, salt: str) -> str:
    """Of the settings as they are written. It is known without wiring, and changes with any of them."""
    files = [(settings.project.relative(file.folder), file.root, file.sections) for file in settings.files]
    variables = {name: settings.variables[name] for name in settings.parameter_variables}
    return _digest([options.set or {}, variables, files, _store(settings, options)], settings.project, salt)


def in_effect(settings: Settings, options: RunOptions, salt: str) -> str:
    """Of what they changed in the run that was last wired, wherever they came from and however they were spelled."""
    project = settings.project
    values = {
        name: value
        for name, (value, default) in settings.use.applied.items()
        if _plain(value, project) != _plain(default, project)
    }
    arrays = {name: setting.value for name, setting in settings.section(ARRAYS).items()}
    return _digest([values, arrays, _store(settings, options)], project, salt)


def _store(settings: Settings, options: RunOptions) -> str:
    location = options.store or settings.location("store") or settings.project.store_folder
    return location if "://" in location else settings.project.relative(os.path.realpath(location))


def _digest(value: Any, project: Project, salt: str) -> str:
    return _slow_digest(json.dumps(_plain(value, project), sort_keys=True), salt)


@lru_cache(maxsize=4)
def _slow_digest(text: str, salt: str) -> str:
    return hashlib.pbkdf2_hmac("sha256", text.encode(), ascii(salt).encode(), _ROUNDS, 16).hex()


def _plain(value: Any, project: Project) -> Any:
    """The same in every process and release. A file counts by its name, since its content changes between intervals."""
    if type(value) in (str, int, float, bool, type(None)):
        return value
    if isinstance(value, Source):
        return [project.relative(path) for path in value.target.paths]
    if isinstance(value, Mapping):
        return {str(key): _plain(item, project) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, project) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((_plain(item, project) for item in value), key=repr)
    if names := field_names(type(value)) or list(getattr(type(value), "model_fields", ())):
        return {name: _plain(getattr(value, name, None), project) for name in names}
    if hasattr(value, "get_secret_value"):
        return _plain(value.get_secret_value(), project)
    return re.sub(r" at 0x\w+", "", repr(value))
