"""The exact arguments of a task that failed, kept so that the failure can be reproduced."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from typing import Any

from dbnd_like.errors import DbndError, StoreError
from dbnd_like.fingerprint.files import FileDigests
from dbnd_like.fingerprint.memo import Forgetful
from dbnd_like.fingerprint.values import Unhashable
from dbnd_like.graph.description import describe, lacks_text
from dbnd_like.graph.frozen import Opaque
from dbnd_like.graph.plan import source_parts
from dbnd_like.history import portable
from dbnd_like.params import convert, hints
from dbnd_like.params.hints import Kind, kind_of
from dbnd_like.params.signature import Param
from dbnd_like.params.source import Source
from dbnd_like.redaction import MASK, redact, secrets_in, secrets_within_file
from dbnd_like.runner.jobs import Job, SourceState
from dbnd_like.runner.pinned_tables import pinned_in
from dbnd_like.runner.task_inputs import Default, Filled
from dbnd_like.store import stored as codecs
from dbnd_like.store.blobs import remove_tree
from dbnd_like.store.local import Store
from dbnd_like.store.screening import ABSENT, SECRET
from dbnd_like.store.stored import Stored
from dbnd_like.store.values import Values
from targets import Chunks, Target, TargetError, tables
from targets.fs import streams
from targets.fs.paths import is_url

SOURCE = "source"  # the first part is its paths, format, hint, and each file with its digest; the others are copies
HINTED = "hinted"  # the parts are a parameter's hint and format, and the argument
LARGEST_COPY = 256 << 20
_LARGEST_SHOWN = 64_000


def keep_inputs(job: Job, packer: portable.Packer, store: Store) -> dict[str, Stored]:
    assert job.failed_call is not None and job.arguments is not None
    states = {id(source): state for source, state in job.failed_call.sources}

    def kept(argument: object, param: Param) -> Stored:
        if type(argument) is Stored:
            return packer.portable(argument)
        if type(argument) is Filled:
            parts = [kept(one, param) if is_hole else packer.value(one) for is_hole, one in argument.kept]
            return packer.filled(argument.pickled, argument.buffers, parts, "")
        if isinstance(argument, Source):
            if argument.kind is Kind.PATH and argument.target.has_tables:
                return packer.value(argument.target)
            if id(argument) not in states:
                return Stored("", ABSENT, "it is a pipe or a device")
            return _keep_source(argument, states[id(argument)], packer, store)
        if isinstance(argument, Default):
            return packer.value(param.default)
        return portable.unstorable(argument.value) if isinstance(argument, Opaque) else packer.value(argument)

    inputs = {}
    for name, argument in job.failed_call.arguments.items():
        param = job.call.definition.signature.param(name)
        try:
            found = SECRET if param.secret or job.arguments[name][1] == MASK else kept(argument, param)
            if lacks_text(job.arguments[name][1]):
                found = _spelled_out(found, packer, store)
            if type(argument) in (Stored, Filled) and param.kind in (Kind.TABLE, Kind.TEXT, Kind.PATH):
                found = Stored("", HINTED, None, parts=[packer.value((param.hint, param.config)), found])
        except (StoreError, OSError):
            found = Stored("", ABSENT, "the store could not be written")
        inputs[name] = found
    return inputs


def _spelled_out(kept: Stored, packer: portable.Packer, store: Store) -> Stored:
    """With the long texts in a record, which may well be what the task failed on. Readers cannot unpickle it."""
    if kept.codec != codecs.PLAIN and kept.total_size() <= _LARGEST_SHOWN:
        with suppress(Exception):  # it is the user's object, and the history must not fail the run
            value = store.values.load(portable.revived(kept))
            shown = describe(value, _LARGEST_SHOWN, longest=_LARGEST_SHOWN)
            return kept._replace(shown=redact(shown, [*packer.secrets, *secrets_in(value)]))
    return kept


def _keep_source(source: Source, state: SourceState, packer: portable.Packer, store: Store) -> Stored:
    """Files that were loaded are copied, for the user may well edit them next. A Path may be a key, so it is not."""
    files = [(part.path, digest) for part, digest in zip(state.parts, state.digests, strict=True)]
    about = packer.value((source.target.paths, source.target.config, source.hint, files))
    copies = []
    if (
        about.codec != ABSENT
        and source.kind is not Kind.PATH
        and not any(is_url(path) for path, _ in files)
        and sum(os.path.getsize(path) for path, _ in files if os.path.exists(path)) <= LARGEST_COPY
        and not any(secrets_within_file(packer.secrets, path) for path, _ in files if os.path.isfile(path))
    ):
        copies = [
            Stored(digest, codecs.FILE, digest, _within(path), size=_copy(path, digest, store))
            for path, digest in files
        ]
    return Stored("", SOURCE, None, parts=[about, *copies])


def _within(path: str) -> str:
    """Where the copy of an absolute path lies in a folder. With its drive, it would lead back to the original."""
    return (path[0] + path[2:] if path[1:3] == ":/" else path).lstrip("/")


def _copy(path: str, digest: str, store: Store) -> int:
    """Gives the size. A file that has changed since the task read it is left out."""
    blob = store.blobs.path(digest)
    if not os.path.exists(blob) and os.path.exists(path):
        draft = store.blobs.scratch()
        try:
            if streams.digest(shutil.copyfile(path, draft)) == digest:
                store.blobs.adopt(draft, digest)
        finally:
            remove_tree(draft)
    return os.path.getsize(blob) if os.path.exists(blob) else 0


def load_input(stored: Stored, values: Values) -> Any:
    """As the task got it."""
    hint, config = Any, None
    if stored.codec == HINTED:
        (hint, config), stored = values.load(portable.revived(stored.parts[0])), stored.parts[1]
    kind = kind_of(hint)

    def source(part: Stored) -> Stored:
        return Stored("", codecs.LIVE, _load_source(part, values)) if part.codec == SOURCE else part

    def place(file: Stored) -> Any:
        path = values.load(file)
        return path if config is None else _given(Source(Target([str(path)], config), hint))

    value = values.load(portable.revived(stored, source), place)
    if kind is Kind.TABLE and value is not None:
        return tables.convert(value, hint)
    return tables.concatenate(list(value)) if type(value) is Chunks and stored.codec != SOURCE else value


def _load_source(stored: Stored, values: Values) -> object:
    paths, config, hint, files = values.load(portable.revived(stored.parts[0]))
    source, digests = Source(Target(paths, config), hint), FileDigests(Forgetful())
    try:
        if source.target.has_tables:
            os.makedirs(views := f"{values.blobs.folder}/views/{stored.parts[0].digest}", exist_ok=True)
            source = Source(pinned_in(views, source), hint)
        is_unchanged = [(part.path, digests.of_part(part)) for part in source_parts(source)] == files
    except (TargetError, OSError, Unhashable):
        is_unchanged = False
    if is_unchanged:
        return _given(source)
    if len(stored.parts) == 1:
        raise DbndError(f"{', '.join(paths)} has changed since, and no copy was kept. Restore it, and try again.")
    folder = f"{values.blobs.folder}/views/{stored.parts[0].digest}"
    for copy in stored.parts[1:]:
        values.copy_out(copy, folder)
    return _given(Source(Target([f"{folder}/{_within(path)}" for path in paths], config), hint))


def _given(source: Source) -> object:
    if source.kind is not Kind.PATH:
        return convert.load(source)
    if hints.is_subclass(source.hint, Target) or not source.target.is_local:
        return source.target
    return convert.as_path(source.target.path, source.hint)
