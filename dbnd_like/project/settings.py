"""Settings from `DBND__` variables, a `--config` file and `[tool.dbnd]`. The first that gives a value wins.

`[tool.dbnd.envs.NAME]` counts as a file of its own, which comes just before the one that holds it.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from dbnd_like.errors import UsageError, suggestion
from dbnd_like.project import environment
from dbnd_like.project.root import Project
from targets.named_tuple import NamedTuple

OPTIONS = ("store", "jobs", "executor", "address", "cache_size", "worker_env", "notify")
ARRAYS = "tiledb"  # the one section that is named after no task
_ENVS = "envs"
PREFIX = "DBND__"
_PYPROJECT_KEYS = ("project", "build-system", "dependency-groups", "tool")


class Setting(NamedTuple):
    value: Any
    origin: str  # where it was given, for reports
    folder: str | None = None  # what a relative path in it starts from; None for the current folder


class Applied(NamedTuple):
    value: Any
    default: Any = None


class Use:
    """What one wiring made of the settings."""

    def __init__(self) -> None:
        self.tasks: set[str] = set()  # all the names that its calls go by
        self.applied: dict[str, Applied] = {}  # by `call.parameter`, the values that settings or `--set` gave
        self.taken: dict[tuple[str, str, str], bool] = {}  # by task, parameter and origin: whether any call took it
        self.warnings: list[str] = []


class SettingsFile:
    """A mapping is a section, with the parameters of a task. Other keys are options, or else address the root."""

    def __init__(self, path: str, content: dict[Any, Any], part: str = "") -> None:
        self.path = os.path.abspath(path)
        self.folder, name = os.path.split(self.path)
        self.name = f"{name} [{part}]" if part else name
        self.options: dict[str, Any] = {}
        self.root: dict[str, Any] = {}
        self.sections: dict[str, dict[Any, Any]] = {}
        self.envs: dict[str, SettingsFile] = {}
        for key, value in content.items():
            if isinstance(value, dict):
                self.sections[str(key)] = value
            elif key in OPTIONS:
                self.options[key] = value
            else:
                self.root[str(key)] = value

    def setting(self, value: object) -> Setting:
        return Setting(value, self.name, self.folder)

    def section(self, task: str) -> dict[Any, Any]:
        """A task in a flow's component is called `component.task`, which TOML reads as one section inside another."""
        found: Any = self.sections
        for part in [task] if task in self.sections else task.split("."):
            found = found.get(part)
            if not isinstance(found, dict):
                return {}
        return dict(found)


class Settings:
    def __init__(self, project: Project, config_file: str | None = None, env: str | None = None) -> None:
        self.project = project
        self.env = environment.for_new_run(env)
        self.variables = {name.upper(): os.environ[name] for name in os.environ if name.upper().startswith(PREFIX)}
        self.config = _config(config_file) if config_file else None
        files = [file for file in (self.config, _pyproject(project)) if file]
        self._env_names = {name for file in files for name in file.envs}
        self.files = [one for file in files for one in (file.envs.get(self.env or ""), file) if one]
        self.parameter_variables = [name for name in self.variables if name.removeprefix(PREFIX).lower() not in OPTIONS]
        self.sets_parameters = bool(self.parameter_variables) or any(file.sections or file.root for file in self.files)
        self.use = Use()

    def check_env(self, folders: tuple[str, ...] = ()) -> None:
        """`folders` may have a connections.yml of their own, as a flow's does."""
        if self.env is None or self.env in self._env_names:
            return
        known = self._env_names | environment.of_connections(self.project, folders)
        if self.env not in known:
            advice = f"Add [tool.dbnd.envs.{self.env or 'NAME'}] to pyproject.toml, or name it in connections.yml."
            raise UsageError(
                f"there is no environment {self.env!r}. {suggestion(self.env, known) if known else advice}"
            )

    def option(self, name: str, default: object = None) -> Any:
        found = self._option(name)
        return found.value if found else default

    def location(self, name: str) -> str | None:
        """An option that is a path or URL. A relative path in a file starts from that file's folder."""
        found = self._option(name)
        if found is None or not found.value:
            return None
        if not isinstance(found.value, str):
            raise UsageError(f"{found.origin}: {name} cannot be {found.value!r}. Give a path or URL.")
        if found.folder is None or "://" in found.value:
            return found.value
        return os.path.join(found.folder, os.path.expanduser(found.value))

    def section(self, name: str) -> dict[str, Setting]:
        return {key: file.setting(value) for file in self.files[::-1] for key, value in file.section(name).items()}

    def parameter(self, owners: Sequence[str], name: str, *, is_root: bool = False) -> Setting | None:
        """The setting for a call that goes by the names `owners`, most specific first."""
        for owner in owners:
            if (variable := f"{PREFIX}{owner}__{name}".upper()) in self.variables:
                return Setting(self.variables[variable], variable)
        for file in self.files:
            if is_root and name in file.root:
                return file.setting(file.root[name])
            for section in map(file.section, owners):
                if name in section:
                    return file.setting(section[name])
        return None

    def given_to(self, task: str, *, is_root: bool, known: Collection[str]) -> Iterator[tuple[str, str]]:
        """The name and origin of every parameter that is set for a task. A variable's is spelled as in `known`."""
        for file in self.files:
            for name in {**file.section(task), **(file.root if is_root else {})}:
                yield str(name), file.name
        prefix = f"{PREFIX}{task}__".upper()
        for variable in self.parameter_variables:
            if variable.startswith(prefix):
                name = variable.removeprefix(prefix)
                yield next((one for one in known if one.upper() == name), name.lower()), variable

    def begin_wiring(self, names: Collection[str]) -> None:
        """In the `--config` file, mappings under these names are values of the root's parameters, and not sections."""
        self.use = Use()
        if self.config:
            self.config.root |= {name: self.config.sections.pop(name) for name in names if name in self.config.sections}

    def _option(self, name: str) -> Setting | None:
        if (variable := f"{PREFIX}{name}".upper()) in self.variables:
            return Setting(self.variables[variable], variable)
        return next((file.setting(file.options[name]) for file in self.files if name in file.options), None)


def _pyproject(project: Project) -> SettingsFile | None:
    path = os.path.join(project.root, "pyproject.toml")
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as stream:
        if b"dbnd" not in stream.read():  # parsing TOML would cost every run several milliseconds
            return None
    content = _read(path)
    for name in (*content, *(f"tool.{tool}" for tool in content.get("tool", {}))):
        if name in ("dbnd", "tools", "tool.dbnd_like", "tool.dbnd-like"):
            raise UsageError(f"pyproject.toml: [{name}] is not read. Write [tool.dbnd].")
    file = _with_envs(path, _tool_section(content, path) or {})
    tables = {"tool.dbnd": file} | {f"tool.dbnd.envs.{name}": one for name, one in file.envs.items()}
    for table, one in tables.items():
        if key := next(iter(one.root), None):
            advice = f"{suggestion(key, OPTIONS)} Parameters go in [{table}.TASK]."
            raise UsageError(f"pyproject.toml: [{table}] has no option {key!r}. {advice}")
    return file


def _with_envs(path: str, content: dict[object, object]) -> SettingsFile:
    """From what `[tool.dbnd]` holds."""
    envs = content.pop(_ENVS, {})
    if not isinstance(envs, dict) or not all(isinstance(one, dict) for one in envs.values()):
        advice = "Write [tool.dbnd.envs.prod], with the settings below it."
        raise UsageError(f"{os.path.basename(path)}: tool.dbnd.envs must hold a table for each environment. {advice}")
    file = SettingsFile(path, content)
    for name, settings in envs.items():
        file.envs[str(name)] = SettingsFile(path, settings, f"envs.{name}")
    return file


def _config(path: str) -> SettingsFile:
    content = _read(path)
    if (ours := _tool_section(content, path)) is None:
        return SettingsFile(path, content)
    if outside := [key for key in content if key not in _PYPROJECT_KEYS]:
        raise UsageError(f"{path} has [tool.dbnd], so {outside[0]!r} outside it would not be read. Move it there.")
    return _with_envs(path, ours)


def _tool_section(content: dict[object, object], path: str) -> dict[object, object] | None:
    tools = content.get("tool")
    ours = tools.get("dbnd") if isinstance(tools, dict) else None
    if not isinstance(ours, dict | None):
        raise UsageError(f"{path}: tool.dbnd must be a table. Write [tool.dbnd], with the settings below it.")
    return ours


def _read(path: str) -> dict[Any, Any]:
    import tomllib

    from targets import TargetError, target

    try:
        if path.lower().endswith(".toml"):
            content = tomllib.loads(target(path).read())
        elif path.lower().endswith(".json"):
            content = json_mapping(target(path).read())
        else:
            content = target(path).load()
    except (TargetError, ValueError) as error:
        raise UsageError(f"cannot use the settings in {path}: {error}") from None
    if not isinstance(content, dict):
        raise UsageError(f"{path} holds no settings. Give a TOML, YAML or JSON file with a table for each task.")
    return content


def json_mapping(text: str) -> Any:
    """Raises ValueError, also for a repeated key, whose first value `json` would drop."""
    import json

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, object] = {}
        for key, value in pairs:
            if key in found:
                raise ValueError(f"the key {key!r} is there twice")
            found[key] = value
        return found

    return json.loads(text, object_pairs_hook=mapping)
