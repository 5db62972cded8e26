"""Digests that tell two secrets apart, and do not let whoever reads one try out passwords against it."""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import suppress

from dbnd_like.errors import StoreError, UsageError
from dbnd_like.project.root import Project

VARIABLE = "DBND_DIGEST_KEY"
_UNGUESSABLE = 24  # characters
_LENGTH = 64


def protected(digest: str, secrets: Collection[str], project: Project) -> str:
    """What to record in place of the digest of something that holds `secrets`.

    No hash is slow enough for a short password, so that takes a key which never goes to a shared store. Long tokens
    need none, and so give the same digest on every machine.
    """
    from hashlib import blake2b

    key = "" if secrets and min(map(len, secrets)) >= _UNGUESSABLE else digest_key(project)
    return blake2b(os.fsencode(f"{digest} {key}"), digest_size=16).hexdigest()


def digest_key(project: Project) -> str:
    if key := os.environ.get(VARIABLE):
        if len(key) < _UNGUESSABLE:
            raise UsageError(f"{VARIABLE} is short enough to be guessed. Give {_UNGUESSABLE} or more random letters.")
        return key
    path = os.path.join(project.store_folder, "digest-key")
    try:
        with suppress(FileNotFoundError), open(path, errors="replace") as file:
            if len(key := file.read(_LENGTH)) == _LENGTH:
                return key
        return _created(path)
    except OSError as error:
        raise StoreError(f"cannot keep a key in {path}: {error.strerror}. Give one in {VARIABLE}.") from error


def _created(path: str) -> str:
    """Processes that find no key all append one, and all take the first."""
    folder = os.path.dirname(path)
    with suppress(FileExistsError):  # it is not there if the store is elsewhere
        os.mkdir(folder, 0o700)
        with open(os.path.join(folder, ".gitignore"), "w") as file:
            file.write("*\n")
    with open(path, "a+", errors="replace", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(os.urandom(_LENGTH // 2).hex())
        file.seek(0)
        return file.read(_LENGTH)
