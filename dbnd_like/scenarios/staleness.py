"""Whether a computed node is still what a submission would give. `Staleness` imports and unpickles nothing.

Each such node has its basis: the state of the nodes, files and code that it came from.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from enum import Enum, auto

from dbnd_like.analysis.libraries import ABSENT, Libraries
from dbnd_like.errors import DbndError
from dbnd_like.fingerprint.files import MISSING_FILE, FileDigests, tree_stamp
from dbnd_like.fingerprint.values import Unhashable, text_digest
from dbnd_like.observe import dependencies
from dbnd_like.project.root import Project
from dbnd_like.scenarios import edit_log
from dbnd_like.scenarios.entity_catalogue import NODE, EntityCatalogue, EntityRow
from dbnd_like.scenarios.source_code import source_file
from dbnd_like.scenarios.storage import Storage
from dbnd_like.scenarios.stored_fields import Basis, EditFields
from targets import Target, TargetError

SOURCE = "source"  # beside the kinds of dependencies: a file, folder or glob that is an input


class _Memo(dict[str, str]):
    """Of this process: the UI asks again and again."""

    def recall(self, name: str) -> str | None:
        return self.get(name)

    def remember(self, name: str, value: str) -> None:
        self[name] = value


_MEMO = _Memo()
FILES = FileDigests(_MEMO)
PYTHON = text_digest(sys.prefix)


class Asker(Enum):
    """Its environment variables and libraries count only as far as a submission would have the same."""

    PROGRAM = auto()
    COMMAND = auto()  # it has not imported the project, which may set variables, as from a .env file
    SERVER = auto()  # it has the variables of another terminal, and may serve another project than its Python's


def mark_of(node: EntityRow, edit: EditFields | None) -> str:
    """What changes with a node's data, given its latest edit. A local default_path is left to `file_state`."""
    if edit is None:
        return ""
    seen = node.fields.get("start_seen", {}) if edit["source"] == edit_log.DEFAULT else {}
    return f"{edit.get('digest') or edit.get('checksum')} {seen.get('checksum', '')}"


def file_state(kind: str, name: str, project: Project, files: FileDigests) -> str:
    if kind != SOURCE:
        return dependencies.state(kind, name, project, files)
    try:
        parts = Target([project.absolute(name)]).parts()
        return text_digest(repr([(project.relative(part.path), files.of_part(part)) for part in parts]))
    except (TargetError, OSError, Unhashable):
        return MISSING_FILE


def file_stamp(kind: str, name: str, project: Project) -> str:
    """While it stays the same, files need not be read for their state. Empty for a kind whose state is cheap."""
    is_read = kind in (SOURCE, dependencies.READ, dependencies.READ_TREE)
    return text_digest(tree_stamp(project.absolute(name))) if is_read else ""


def notice_changes(catalogue: EntityCatalogue, entity: EntityRow) -> None:
    """Ask the databases and servers of the nodes that an entity has or comes from. This does import project code.

    One that cannot be reached stays as it was last seen.
    """
    rows, found = Staleness(catalogue).rows, {entity.id: entity}
    pending = [entity]
    for row in pending:  # it grows meanwhile
        ids = [*row.fields.get("nodes", {}).values(), *(row.fields["basis"]["inputs"] if "basis" in row.fields else ())]
        pending += [found.setdefault(one.id, one) for one in rows(ids) if one.id not in found]
        if row.kind == NODE:
            with suppress(DbndError):
                Storage(catalogue, row).notice_changes()


class Staleness:
    """Looks at each node and file once, so it serves one answer."""

    def __init__(self, catalogue: EntityCatalogue, asker: Asker = Asker.PROGRAM) -> None:
        self._catalogue, self._project, self._asker = catalogue, catalogue.project, asker
        self._versions = functools.cache(Libraries(_MEMO, FILES).versions)
        self._reasons: dict[str, list[str]] = {}
        self._edits: dict[str, EditFields | None] = {}
        self._rows: dict[str, EntityRow | None] = {}
        self._state = functools.cache(lambda kind, name: file_state(kind, name, self._project, FILES))
        self._stamp = functools.cache(lambda kind, name: file_stamp(kind, name, self._project))
        self._source = functools.cache(lambda path: source_file(self._project.absolute(path)))

    def latest(self, node: EntityRow) -> EditFields | None:
        if node.id not in self._edits:
            self._edits[node.id] = edit_log.latest(self._catalogue, node)
        return self._edits[node.id]

    def rows(self, ids: Collection[str]) -> list[EntityRow]:
        """Of those that exist."""
        if missing := [one for one in ids if one not in self._rows]:
            with self._catalogue.reading():
                self._rows |= {one: next(iter(self._catalogue.find(id=one)), None) for one in missing}
        return [row for one in ids if (row := self._rows[one])]

    def of(self, entity: EntityRow) -> list[str]:
        """Why a node is out of date; or why any of those of a scenario, pipeline or task is."""
        if entity.id not in self._reasons:
            found = self._reasons[entity.id] = [failure] if (failure := entity.fields.get("failure")) else []
            found += [reason for node in self.rows(entity.fields.get("nodes", {}).values()) for reason in self.of(node)]
            if basis := entity.fields.get("basis"):
                found += self._changes(basis)
            if "made" in entity.fields and (not basis or basis["made"] != entity.fields["made"]):
                found.append(f"it is not known what {entity.config_id} was computed from")
            found[:] = dict.fromkeys(found)
        return self._reasons[entity.id]

    def _changes(self, basis: Basis) -> Iterator[str]:
        for node in self.rows(basis["inputs"]):
            if mark_of(node, self.latest(node)) != basis["inputs"][node.id]:
                yield f"{node.config_id} changed"
            yield from self.of(node)
        for kind, name, state, stamp in basis["files"]:
            if not (stamp and stamp == self._stamp(kind, name)) and (now := self._state(kind, name)) != state:
                yield dependencies.change(kind, name, now)
        for path, names in basis["code"].items():
            file = self._source(path)
            changed = [name for name, digest in names.items() if file.digest(name, self._project) != digest]
            if changed:
                yield (
                    f"the code of {', '.join(changed)} changed ({path})"
                    if file.statements
                    else f"{path} cannot be read"
                )
        yield from self._changed_variables(basis)
        yield from self._changed_libraries(basis)

    def _changed_variables(self, basis: Basis) -> Iterator[str]:
        for name, state in basis.get("variables", {}).items():
            is_known = self._asker is Asker.PROGRAM or (self._asker is Asker.COMMAND and name in os.environ)
            if is_known and (now := self._state(dependencies.VARIABLE, name)) != state:
                yield dependencies.change(dependencies.VARIABLE, name, now)

    def _changed_libraries(self, basis: Basis) -> Iterator[str]:
        if self._asker is not Asker.SERVER or basis.get("python") == PYTHON:
            for package, versions in basis.get("libraries", {}).items():
                for name, now in self._versions(package).items():
                    if now not in (ABSENT, versions.get(name, now)):
                        yield f"library {name} changed from {versions[name]} to {now}"
