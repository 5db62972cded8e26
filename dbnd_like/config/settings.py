"""Settings from `[tool.dbnd]`, a `--config` file and `DBND__` variables."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from dbnd_like.config.project import Project
from dbnd_like.errors import UsageError, suggestion

OPTIONS = ("store", "jobs", "executor", "address", "cache_size")


class Setting(NamedTuple):
    value: Any
    origin: str  # where it was given, for reports
    folder: str | None = None  # what a relative path in it starts from; None for the current folder


class Settings:
    """Plain keys are options of the runner. A table is named after a task, and holds its parameters."""

    def __init__(self, project: Project, config_file: str | None = None) -> None:
        self.options: dict[str, Setting] = {}
        self.root: dict[str, Setting] = {}  # parameters of whatever is run, from a --config file
        self.tables: dict[str, dict[str, Setting]] = {}
        self._environment = {name.upper(): os.environ[name] for name in os.environ if name.upper().startswith("DBND__")}
        pyproject = os.path.join(project.root, "pyproject.toml")
        if os.path.isfile(pyproject):
            with open(pyproject, "rb") as file:
                mentions_us = b"dbnd" in file.read()  # parsing TOML would cost every run several milliseconds
            if mentions_us:
                self._add(pyproject, _read(pyproject).get("tool", {}).get("dbnd", {}))
                for key in self.root:
                    advice = f"{suggestion(key, OPTIONS)} Parameters go in [tool.dbnd.TASK]."
                    raise UsageError(f"pyproject.toml: [tool.dbnd] has no option {key!r}. {advice}")
        if config_file:
            content = _read(config_file)
            self._add(config_file, content.get("tool", {}).get("dbnd", content))

    @property
    def sets_parameters(self) -> bool:
        return bool(self.tables or self.root or self._environment)

    def option(self, name: str, default: Any = None) -> Any:
        """A runner option: `DBND__NAME`, else the configured value."""
        configured = self.options[name].value if name in self.options else default
        return self._environment.get(f"DBND__{name.upper()}", configured)

    def location(self, name: str) -> str | None:
        """An option that is a path or URL. A relative path in a file starts from that file's folder."""
        value = self.option(name)
        if not value or "://" in value or f"DBND__{name.upper()}" in self._environment:
            return value or None
        return os.path.join(self.options[name].folder or "", os.path.expanduser(value))

    def parameter(self, task: str, name: str, *, is_root: bool = False) -> Setting | None:
        variable = f"DBND__{task}__{name}".upper()
        if variable in self._environment:
            return Setting(self._environment[variable], variable)
        return (self.root.get(name) if is_root else None) or self.tables.get(task, {}).get(name)

    def given_to(self, task: str, *, is_root: bool) -> list[tuple[str, str]]:
        """The name and origin of every parameter that is set for a task."""
        prefix = f"DBND__{task}__".upper()
        settings = {**self.tables.get(task, {}), **(self.root if is_root else {})}
        variables = [(name.removeprefix(prefix).lower(), name) for name in self._environment if name.startswith(prefix)]
        return [(name, setting.origin) for name, setting in settings.items()] + variables

    def _add(self, path: str, content: dict[str, Any]) -> None:
        folder, origin = os.path.split(os.path.abspath(path))
        for key, value in content.items():
            if isinstance(value, dict):
                table = self.tables.setdefault(key, {})
                table.update({name: Setting(item, origin, folder) for name, item in value.items()})
            else:
                (self.options if key in OPTIONS else self.root)[key] = Setting(value, origin, folder)


def _read(path: str) -> dict[str, Any]:
    import tomllib

    from targets import TargetError, target

    try:
        content = tomllib.loads(target(path).read()) if path.lower().endswith(".toml") else target(path).load()
    except (TargetError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"cannot use the settings in {path}: {error}") from None
    if not isinstance(content, dict):
        raise UsageError(f"{path} holds no settings. Give a TOML, YAML or JSON file with a table for each task.")
    return content
