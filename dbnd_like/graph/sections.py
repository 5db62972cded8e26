"""Settings that reach nothing in a run."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from dbnd_like.errors import suggestion
from dbnd_like.graph.definitions import defined_names
from dbnd_like.project.settings import ARRAYS, OPTIONS, PREFIX, Settings, SettingsFile
from targets.named_tuple import NamedTuple


class Unreached(NamedTuple):
    message: str
    is_error: bool


def unreached(
    settings: Settings, root: str, parameters: Collection[str], origins: Mapping[str, str]
) -> Iterator[Unreached]:
    """Once all calls are wired. `parameters` are the root's, and `origins` where their values came from."""
    if config := settings.config:
        for name in config.options:
            if name in parameters and origins.get(name) == "default":
                problem = f"{name} is an option of dbnd, and a parameter of {root}"
                advice = f"Give the parameter under [{root}], with or without the option."
                yield Unreached(f"{config.name}: {problem}. {advice}", True)
        for (task, name, origin), is_taken in settings.use.taken.items():
            if origin == config.name and not is_taken:
                advice = f"Use --set {task}.{name}=..., or take the argument out of the call."
                yield Unreached(f"{origin}: {task}.{name} is not used, as the code gives it a value. {advice}", False)
    if settings.sets_parameters:
        yield from _unknown_tasks(settings, root, parameters)


def _unknown_tasks(settings: Settings, root: str, parameters: Collection[str]) -> Iterator[Unreached]:
    """A task of another run of the project is no mistake.

    pyproject.toml and the environment serve every run, also of tasks that the project's files do not show. So there,
    only what looks like a slip for something in this run is an error.
    """
    tasks = settings.use.tasks
    strays = [(name, file) for file in settings.files for name in _stray_sections(file, tasks)]
    prefixes = tuple(f"{PREFIX}{task}__".upper() for task in tasks)
    variables = {
        variable: variable.removeprefix(PREFIX).partition("__")
        for variable in settings.parameter_variables
        if not variable.startswith(prefixes)
    }
    if not strays and not variables:
        return
    unknown = {name for name, _ in strays} - defined_names
    unknown |= {task for task, _, _ in variables.values()} - {name.upper() for name in defined_names}
    if unknown:
        from dbnd_like.project.task_names import unknown_tasks

        paths = list(dict.fromkeys(file.path for file in settings.files))
        unknown = unknown_tasks(unknown, settings.project, paths)
    for name, file in strays:
        is_config = file is settings.config
        if name in parameters and is_config:
            yield Unreached(f"{file.name}: {root}.{name} does not take a mapping. Give it one value.", True)
        elif name in parameters and name in unknown:
            yield Unreached(f"{file.name}: {name} is a parameter. Put it under [tool.dbnd.{root}].", True)
        elif name in unknown:
            known = [*tasks, *parameters] if is_config else tasks
            message = f"{file.name}: there is no task {name!r}. {suggestion(name, known)}"
            yield Unreached(message, is_config or _resembles(name, tasks))
    for variable, (task, _, name) in variables.items():
        word = task.lower()
        if not name and word in map(str.lower, parameters):
            yield Unreached(f"{variable} names no task. Write {PREFIX}{root.upper()}__{task}.", True)
        elif not name:
            yield Unreached(f"{variable} is not an option. {suggestion(word, OPTIONS)}", _resembles(word, OPTIONS))
        elif task in unknown:
            yield Unreached(
                f"{variable}: there is no task {word!r}. {suggestion(word, tasks)}", _resembles(word, tasks)
            )


def _stray_sections(file: SettingsFile, tasks: Collection[str]) -> Iterator[str]:
    pending = [name for name in file.sections if name != ARRAYS]
    for name in pending:
        if name in tasks:
            continue
        if any(task.startswith(f"{name}.") for task in tasks):  # a flow's component
            pending += [f"{name}.{key}" for key in file.section(name)]
        else:
            yield name


def _resembles(name: str, known: Collection[str]) -> bool:
    import difflib

    return bool(difflib.get_close_matches(name.lower(), [one.lower() for one in known], n=1, cutoff=0.65))
