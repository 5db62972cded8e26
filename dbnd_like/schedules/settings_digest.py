"""Which settings a schedule runs with, as digests that its ledger can hold.

A setting may be a password. A digest that may cover one takes a key, so that it cannot be used to try out guesses.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Mapping

from dbnd_like.fingerprint.values import text_digest
from dbnd_like.params.source import Source
from dbnd_like.project.digest_key import protected
from dbnd_like.project.root import Project
from dbnd_like.project.settings import ARRAYS, Settings
from dbnd_like.redaction import field_names, secrets_in
from dbnd_like.runner.options import RunOptions
from dbnd_like.schedules.ledger import folder_of
from targets.fs.atomic import make_folder


class _KeyHome(Project):
    """Keeps the key beside the ledgers, which outlive the store."""

    @property
    def store_folder(self) -> str:
        make_folder(folder_of(self))
        return os.path.join(folder_of(self), ".key")


def as_given(settings: Settings, options: RunOptions) -> str:
    """Of the settings as they are written. It is known without wiring, so any of them may be secret."""
    project, store = settings.project, _store(settings, options)
    files = [(project.relative(file.folder), file.root, file.sections) for file in settings.files]
    variables = {name: settings.variables[name] for name in settings.parameter_variables}
    digest = text_digest(json.dumps(_plain([options.set or {}, variables, files, store], project), sort_keys=True))
    may_be_secret = options.set or settings.sets_parameters or secrets_in(store)
    return protected(digest, (), _KeyHome(project.root)) if may_be_secret else digest


def in_effect(settings: Settings, options: RunOptions, secrets: Collection[str]) -> str:
    """Of what they changed in the run that was last wired, wherever they came from and however they were spelled.

    `secrets` are those of that run. If the settings hold none, the digest is the same in every copy of the project.
    """
    project = settings.project
    values = {
        name: value
        for name, (value, default) in settings.use.applied.items()
        if _plain(value, project) != _plain(default, project)
    }
    arrays = {name: setting.value for name, setting in settings.section(ARRAYS).items()}
    plain = _plain([values, arrays, _store(settings, options)], project)
    text = json.dumps(plain, sort_keys=True)
    held = secrets_in(plain) | {secret for secret in secrets if secret and json.dumps(secret)[1:-1] in text}
    return protected(text_digest(text), held, _KeyHome(project.root)) if held else text_digest(text)


def _store(settings: Settings, options: RunOptions) -> str:
    location = options.store or settings.location("store") or settings.project.store_folder
    return location if "://" in location else settings.project.relative(os.path.realpath(location))


def _plain(value: object, project: Project) -> object:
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
    if names := field_names(type(value)):
        return {name: _plain(getattr(value, name, None), project) for name in names}
    if hasattr(value, "get_secret_value"):
        return _plain(value.get_secret_value(), project)
    return re.sub(r" at 0x\w+", "", repr(value))
