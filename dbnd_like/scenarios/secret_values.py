"""A node's value that holds a secret stays in the memory of the process that wrote it. Its file only refers to it."""

from __future__ import annotations

import sys
from collections.abc import Collection
from typing import NamedTuple

from dbnd_like.errors import UsageError
from dbnd_like.fingerprint import snapshots
from dbnd_like.fingerprint.values import Hasher
from dbnd_like.project.digest_key import protected
from dbnd_like.project.root import Project
from dbnd_like.redaction import remembered, secrets_in, variable_secrets
from dbnd_like.store.screening import Screen, held_secrets
from dbnd_like.store.stored import LIST, PLAIN, TEMPLATE, Stored
from targets.fs.masking import is_secret_name

_values: dict[str, tuple[bytes, list[bytes]]] = {}


class Destination(NamedTuple):
    """The data node that a value is about to be written to."""

    config_id: str
    format: str
    marked_secret: bool | None  # None leaves it to the name and the value
    project: Project

    @property
    def label(self) -> str:
        return f"data node {self.config_id!r}"


class StandIn:
    """Unpickles as the value."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return recall, (self.name,)

    def __describe__(self) -> str:
        return "*** (it holds a secret, and is not stored)"


def recall(name: str) -> object:
    """Stored pickles name this function."""
    if name not in _values:
        raise UsageError(
            "it holds a secret, and so was kept only in the memory of the process that wrote it. Write or compute it "
            "again in this one; or leave it out of the scenario, and give it in the environment."
        )
    pickled, buffers = _values[name]
    return snapshots.restore(pickled, map(bytearray, buffers))


def screened(node: Destination, value: object) -> object:
    """What to write for a value that a person gives."""
    marked = node.marked_secret
    if marked is False or value is None or isinstance(value, bool | StandIn) or (isinstance(value, str) and not value):
        return value
    is_secret = bool(marked) or (is_secret_name(node.config_id) and isinstance(value, str | bytes | dict | tuple))
    secrets = _secrets_of(value, Screen(variable_secrets() | remembered, is_secret))
    written = _stand_in(node, value, secrets)
    if secrets:
        print(f"warning: {node.label} holds a secret, so only this process keeps its value.", file=sys.stderr)
    return written


def screened_result(node: Destination, stored: Stored, value: object, known: Collection[str]) -> object:
    """What to write for a result. The run has screened what tasks gave, and not what a pipeline passes straight on."""
    secrets = held_secrets([stored])
    if known and not secrets and stored.codec in (PLAIN, TEMPLATE, LIST):
        secrets = _secrets_of(value, Screen(known, discovers=False))
    return _stand_in(node, value, secrets)


def _secrets_of(value: object, screen: Screen) -> set[str]:
    try:
        snapshot = snapshots.take(value)
    except Exception:  # it is the user's object, and the write says what is wrong with it
        return set()
    return screen.secrets_of(value, snapshot.pickled, snapshot.buffers)


def _stand_in(node: Destination, value: object, secrets: Collection[str]) -> object:
    """What to write for a value that holds `secrets`, if any."""
    if not secrets or node.marked_secret is False:
        return value
    if node.format != "pickle":
        raise UsageError(
            f"{node.label} would hold a secret, which is never written to a scenario's files. Give it the storage "
            'type "pickle", which keeps such a value in memory; or secret=False, if this is no secret.'
        )
    snapshot = snapshots.take(value)
    name = protected(Hasher().digest(value), (), node.project)
    _values[name] = snapshot.pickled, list(map(bytes, snapshot.buffers))
    remembered.update(secrets)
    return StandIn(name)


def refuse_file(node: Destination, file: Stored) -> None:
    if held_secrets([file]) and node.marked_secret is not False:
        raise UsageError(
            f"{node.label} would keep {file.kind}, which holds a secret. Leave that file out of the results."
        )


def refuse_secrets(value: object, owner: str) -> None:
    """For settings, which every process has to read."""
    if secrets_in(value):
        raise UsageError(
            f"{owner} holds a secret, and a scenario is stored. Leave it out, and give it in the environment or in "
            "connections.yml."
        )
