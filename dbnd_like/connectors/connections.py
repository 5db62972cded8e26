"""connections.yml: an id, then an environment, then the fields of a connection."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from dbnd_like.connectors.hooks.hook import Hook
from dbnd_like.errors import PlanError, UsageError, shown, suggestion
from dbnd_like.fingerprint.files import stamp
from dbnd_like.observe import dependencies
from dbnd_like.observe.hooks import depends_on
from dbnd_like.project import environment
from dbnd_like.project.origins import find_object
from dbnd_like.project.root import Project
from dbnd_like.project.yaml_file import Line, Problems, Section, find_file, plain, read_document

# By name, so that only the one in use is imported.
_TYPES = {
    "local_storage": ("file_stores", "LocalStorageHook"),
    "ftp": ("file_stores", "FtpHook"),
    "s3": ("file_stores", "S3Hook"),
    "sqlite": ("sqlite", "SqliteHook"),
    "duckdb": ("duckdb_files", "DuckDbHook"),
    "postgres": ("postgres", "PostgresHook"),
    "postgresql": ("postgres", "PostgresHook"),
}
_TEXT_FIELDS = ("host", "login", "password", "schema")
_LOCAL_PATHS = {"local_storage": "base_path", "sqlite": "database", "duckdb": "database"}
_VARIABLE = re.compile(r"\$(\$?)\{(\w+)\}")


class Connections:
    """The connections of one file. A mistake in a connection is reported when that one is asked for.

    With no `env`, they are those of the run's environment.
    """

    def __init__(self, path: str | None, env: str | None = None) -> None:
        self.path = path
        self.env = environment.current() if env is None else env
        self._follows_run = env is None
        self._entries = _entries(path, stamp(path)) if path else Section(Line("connections.yml", 1))
        self._hooks: dict[str, Hook] = {}

    @classmethod
    def find(cls, folders: Sequence[str] = (), env: str | None = None) -> Connections:
        """From the first of `folders`, and then the project root, that has the file."""
        return cls(find_file("connections", [*folders, Project.find().root]), env)

    def check_id(self, conn_id: str) -> None:
        if self.path is None:
            raise UsageError(f"there is no connection {conn_id!r}. Define it in connections.yml, in the project root.")
        if conn_id not in self._entries:
            known = suggestion(conn_id, map(str, self._entries))
            raise UsageError(f"{shown(self.path)} has no connection {conn_id!r}. {known}")

    def hook(self, conn_id: str) -> Hook:
        """Raises UsageError. Nothing is opened."""
        if self._follows_run:
            depends_on(dependencies.ENV)
        if conn_id not in self._hooks:
            self.check_id(conn_id)
            env, fields = self._environment(conn_id)
            hook = self._hooks[conn_id] = _make_hook(conn_id, fields)
            hook.env, hook.follows_run = env, self._follows_run
            hook.origin = _hook_in, (self.path, env, conn_id, *self.variables(conn_id))
        return self._hooks[conn_id]

    def variables(self, conn_id: str) -> list[str]:
        """The environment variables that a connection's fields are filled from."""
        fields = self._environment(conn_id)[1]
        return [name for is_escaped, name in _VARIABLE.findall(repr(fields)) if not is_escaped]

    def _environment(self, conn_id: str) -> tuple[str, Section]:
        entry, place = self._entries[conn_id], self._entries.at(conn_id)
        if not entry or not isinstance(entry, Section) or "conn_type" in entry:
            raise PlanError([f"{place}: {conn_id} has no environment. Put its fields under one, such as `local:`."])
        names = {str(name): name for name in entry}
        if self.env is None and len(names) > 1:
            raise PlanError([f"{place}: {conn_id} has the environments {', '.join(names)}. Pick one with --env."])
        env = next(iter(names)) if self.env is None else self.env
        if env not in names:
            raise PlanError([f"{place}: {conn_id} has no environment {env!r}. {suggestion(env, names)}"])
        if not isinstance(entry[names[env]], Section):
            raise PlanError([f"{entry.at(names[env])}: {conn_id}.{env} must be a mapping. Start it with `conn_type:`."])
        return env, entry[names[env]]


def find_hook(conn_id: str, env: str | None = None, folders: Sequence[str] = ()) -> Hook:
    """The hook of a connection in the project's connections.yml, in the run's environment unless `env` names one."""
    connections = Connections.find(folders, env)
    hook = connections.hook(conn_id)
    depends_on(dependencies.READ, connections.path or "")
    for name in connections.variables(conn_id):
        depends_on(dependencies.VARIABLE, name)
    return hook


@lru_cache(maxsize=16)
def _entries(path: str, state: str) -> Section:
    """Every job finds its hooks anew, so the file is parsed once for each `state` of it."""
    problems = Problems()
    entries = read_document(path, problems)
    problems.raise_any()
    return entries


def _hook_in(path: str, env: str, conn_id: str, *variables: str) -> Hook:
    """To name the `variables` that it reads has them sent to a remote worker."""
    return Connections(path, env).hook(conn_id)


def _make_hook(conn_id: str, fields: Section) -> Hook:
    problems = Problems()

    def expanded(text: str, place: Line) -> str:
        def value(match: re.Match[str]) -> str:
            if not match[1] and match[2] not in os.environ:
                problems.add(place, f"{conn_id} needs the environment variable {match[2]}. Set it.")
            return match[0][1:] if match[1] else os.environ.get(match[2], "0")

        return _VARIABLE.sub(value, text)

    def text(section: Section, name: str) -> str | None:
        if section.get(name) is not None and name not in section.spelled:
            problems.add(section.at(name), f"the {name} of {conn_id} must be text. Put it in quotes.")
        return None if section.get(name) is None else expanded(section.spelled.get(name, ""), section.at(name))

    problems.check_keys(fields, conn_id, ("conn_type", "port", "extra", *_TEXT_FIELDS))
    given = {name: text(fields, name) for name in _TEXT_FIELDS}
    conn_type, port = (text(fields, "conn_type") or "").lower(), text(fields, "port")
    section = problems.section(fields, "extra", "`name: value`")
    extra: dict[str, Any] = {
        str(name): plain(value) if value is None or isinstance(value, bool | list | dict) else text(section, name)
        for name, value in section.items()
    }
    if port and not (port.isdecimal() and int(port) < 65536):
        problems.add(fields.at("port"), f"the port of {conn_id} must be a number below 65536. Correct it.")
    if conn_type not in _TYPES:
        problem = f"{conn_type!r} is not a conn_type" if conn_type else f"{conn_id} has no conn_type"
        problems.add(fields.at("conn_type"), f"{problem}. {suggestion(conn_type, _TYPES)}")
    problems.raise_any()
    module, name = _TYPES[conn_type]
    cls: type[Hook] = find_object(f"dbnd_like.connectors.hooks.{module}", name)
    for needed in cls.required:
        value = extra.get(needed.removeprefix("extra.")) if "." in needed else given[needed]
        if not value or not isinstance(value, str):
            problems.add(fields.place, f"{conn_id} is of type {conn_type}, which needs {needed}. Add it.")
    problems.raise_any()
    if local := _LOCAL_PATHS.get(conn_type):
        extra[local] = os.path.join(os.path.dirname(fields.place.file), os.path.expanduser(extra[local]))
    return cls(**given, port=int(port) if port else None, extra=extra, conn_id=conn_id)
