"""Values and properties as pickles that another process can open, with the project's modules that they need."""

from __future__ import annotations

import binascii
import pickle
from collections.abc import Mapping
from typing import Any

from dbnd_like.errors import UsageError
from dbnd_like.fingerprint import snapshots
from dbnd_like.project import origins
from dbnd_like.project.root import Project
from dbnd_like.scenarios import secret_values
from dbnd_like.scenarios.project_code import homes_of, import_all
from dbnd_like.scenarios.stored_fields import Homes, PickledProperties
from targets import unpickling


def pickled(value: object, project: Project) -> tuple[bytes, Homes]:
    """A pickle that `pickle.loads` opens, and the modules that it needs. It names a script's classes by their file."""
    snapshot = snapshots.take(value)
    modules = [module for module, _ in snapshot.references if origins.is_project_module(module)]
    if not modules and not snapshot.holds_code:  # then it opens without dbnd_like too
        return snapshots.standalone(value) if snapshot.buffers else snapshot.pickled, {}
    return pickle.dumps(_Restored(snapshot), protocol=5), homes_of(modules, project)


class _Restored:
    def __init__(self, snapshot: snapshots.Snapshot) -> None:
        self.snapshot = snapshot

    def __reduce__(self) -> tuple[object, ...]:
        return snapshots.restore, (self.snapshot.pickled, list(map(bytearray, self.snapshot.buffers)))


def packed(properties: Mapping[str, object], owner: str, project: Project) -> PickledProperties | None:
    """Properties, which may be any objects, as plain data."""
    if not properties:
        return None
    secret_values.refuse_secrets(dict(properties), f"a property of {owner}")
    try:
        content, homes = pickled(dict(properties), project)
    except Exception as error:
        raise UsageError(f"the properties of {owner} cannot be stored: {error}. Give plain values.") from error
    return {"pickle": binascii.b2a_base64(content, newline=False).decode(), "homes": homes}


def unpacked(properties: PickledProperties | None, project: Project) -> dict[str, Any]:
    if not properties:
        return {}
    import_all(properties["homes"], project)
    return unpickling.loads(binascii.a2b_base64(properties["pickle"]))  # type: ignore[no-any-return]
