"""What a typed name stands for. Only the file that defines it is imported."""

from __future__ import annotations

from typing import Any

from dbnd_like.errors import UsageError, suggestion
from dbnd_like.graph.definitions import Definition
from dbnd_like.launch.sources import search
from dbnd_like.project import environment
from dbnd_like.project.names import NoSuchModule, load_module
from dbnd_like.project.root import Project
from targets import system


class NoSuchTask(UsageError):
    pass


def is_flow(name: str) -> bool:
    return name.lower().endswith((".yml", ".yaml"))


def split_name(name: str) -> tuple[str, str]:
    """The module or file, and the name in it. Either may be empty."""
    if name.endswith(".py"):
        return name, ""
    module, _, name = name.rpartition(":" if ":" in name else ".")
    return module, name


def resolve(name: str, module: str | None = None, env: str | None = None) -> Definition[..., Any]:
    """A YAML flow, a task or pipeline, or a registered graph. A module may find hooks of `env` as it is imported."""
    with environment.using(environment.for_new_run(env)):
        return _resolve(name, module)


def _resolve(name: str, module: str | None) -> Definition[..., Any]:
    if is_flow(name):
        from dbnd_like.flows import load_flow

        flow: Definition[..., Any] = load_flow(name).pipeline
        return flow
    try:
        return find(name, module)
    except (NoSuchTask, NoSuchModule):
        from dbnd_like.taskgraphs.pipelines import find_pipeline

        if (registered := find_pipeline(name)) is None:
            raise
        return registered


def find(name: str, module: str | None = None) -> Definition[..., Any]:
    """`name` is bare, `file.py:name`, or `package.module.name`."""
    project = Project.find()
    if module is None:
        module, name = split_name(name)
    if not module:
        module = _only_match(name, project)
    loaded = load_module(module, project)
    defined = [key for key, value in vars(loaded).items() if isinstance(value, Definition)]
    if not name:
        raise UsageError(f"say which task of {module} to run, as {module}:NAME. {suggestion('', defined)}")
    found = getattr(loaded, name, None)
    if not isinstance(found, Definition):
        advice = (
            "Put @task or @pipeline on it, above any other decorator." if callable(found) else suggestion(name, defined)
        )
        raise UsageError(f"{module} has no task or pipeline {name!r}. {advice}")
    return found


def _only_match(name: str, project: Project) -> str:
    matches = {one.file: one for one in search(project, name)}
    if len(matches) > 1:
        places = "\n".join(f"  {system.relative(file)}:{name}" for file in matches)
        raise UsageError(f"{len(matches)} files define {name!r}. Run one of:\n{places}")
    if not matches:
        known = [one.name for one in search(project)]
        advice = suggestion(name, known) if known else "Put @task on a function in a .py file there."
        raise NoSuchTask(f"no task or pipeline {name!r} is defined under {project.root}. {advice}")
    return system.relative(next(iter(matches)))
