"""An argument that is a file, and how it reaches the function."""

from __future__ import annotations

import os
from typing import Any, NoReturn

from dbnd_like.params.hints import Kind, kind_of
from targets import Target
from targets.fs.paths import is_url
from targets.system import slashed
from targets.target_config import TargetConfig


class Source:
    """Stands for a file's content, or its path, until a task needs it."""

    __slots__ = ("hint", "is_shared", "kind", "target")

    def __init__(self, target: Target, hint: Any) -> None:
        self.target = target
        self.hint = hint
        self.kind: Kind = kind_of(hint)
        self.is_shared = False  # whether several jobs of the run load its files

    def __repr__(self) -> str:
        return f"<{self.target.path}, not loaded until a task takes it>"

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"{name!r} is not available: a pipeline only wires tasks, and its tables are not loaded. "
            "Move this step into a task."
        )


def absolute(path: str, folder: str | None = None) -> str:
    """Paths are fixed when they are given, so that a later change of folder cannot move them."""
    if is_url(path):
        return path
    fixed = os.path.abspath(os.path.join(folder or "", os.path.expanduser(path)))
    return slashed(os.path.join(fixed, "") if path.endswith(("/", os.sep)) else fixed)


def locate(given: Any, config: TargetConfig, folder: str | None = None) -> Target:
    """One target for a path, a target, or a list of them."""
    paths: list[str] = []
    for one in given if isinstance(given, list | tuple) else [given]:
        one = one.target if isinstance(one, Source) else one
        if isinstance(one, Target):
            config = config.overridden_by(one.config)
            paths += one.paths
        else:
            paths.append(os.fspath(one))
    return Target([absolute(path, folder) for path in paths], config)


def is_location(value: object) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(map(is_location, value))
    return isinstance(value, str | Source | os.PathLike)
