"""From the `tasks:` of a flow, and of its components, to steps in an order in which they can be wired."""

from __future__ import annotations

import os
from collections.abc import Sequence
from graphlib import CycleError

from dbnd_like.errors import UsageError, suggestion
from dbnd_like.flows import functions
from dbnd_like.flows.builtins.flow_control import ifthen
from dbnd_like.flows.steps import SIDES, Port, Step, StepKind
from dbnd_like.flows.templates import TAGS, SymbolScope, Tagged, make_template
from dbnd_like.graph import ordering, task_options
from dbnd_like.project.yaml_file import Line, Problems, Section, find_file, read_document

COMPONENT_INPUT = "$COMPONENT_INPUT"
_TASK_KEYS = ("function", "component", "input", "args", "description", "skip_failed", *task_options.IN_FLOWS)
_COMPONENT_KEYS = ("name", "description", "args", "tasks", "output")

# What can be written after `input:`, and the ports that it stands for; or else why it cannot be used as it is.
Outlets = dict[str, list[Port] | str]


class StepReader:
    def __init__(self, folders: Sequence[str], problems: Problems) -> None:
        self.steps: list[Step] = []
        self.files: list[str] = []  # of components
        self._folders = folders
        self._problems = problems
        self._open_components: list[str] = []

    def read_tasks(
        self, document: Section, keys: Sequence[str], scope: SymbolScope, entry: Step | None = None
    ) -> Outlets:
        """Add the steps of a flow, or of the component that is entered through `entry`."""
        tasks = self._tasks_of(document, keys)
        sources = {name: self._names(task, "input") for name, task in tasks.items()}
        outlets: Outlets = {COMPONENT_INPUT: [Port(entry.name)]} if entry else {}
        for name in self._in_order(tasks, sources):
            task = tasks[name]
            named = sources[name] or ([COMPONENT_INPUT] if entry else [])
            inputs = [port for one in named for port in self._ports(one, task.at("input"), outlets, document)]
            full_name = f"{entry.name}.{name}" if entry else name
            has_batch = any(one != COMPONENT_INPUT or scope.component for one in named)
            given = self._problems.section(task, "args", "`name: value`")
            given.place = task.place
            arguments = make_template(given, scope._replace(owner=full_name if has_batch else None), self._problems)
            options = {**(entry.options if entry else {}), **self._options(full_name, task)}
            step = Step(full_name, StepKind.ENTRY, None, arguments, inputs, options, task.place, given.places)
            if (own := self._read_task(step, task, given, has_batch)) is not None:
                outlets.update({f"{name}.{side}".rstrip("."): ports for side, ports in own.items()})
        return outlets

    def output(self, section: Section, key: str, document: Section, outlets: Outlets) -> list[Port]:
        """The ports that are named under a key."""
        return [
            port for one in self._names(section, key) for port in self._ports(one, section.at(key), outlets, document)
        ]

    def _ports(self, source: str, place: Line, outlets: Outlets, document: Section) -> list[Port]:
        found, task = outlets.get(source), source.partition(".")[0]
        if isinstance(found, list):
            return found
        tasks = list(map(str, document["tasks"])) if isinstance(document.get("tasks"), Section) else []
        if found:
            self._problems.add(place, found)
        elif task in outlets:
            known = [name for name, ports in outlets.items() if name.partition(".")[0] == task and type(ports) is list]
            self._problems.add(place, f"{task} has no output {source.partition('.')[2]!r}. {suggestion(source, known)}")
        elif task not in tasks:  # or else that task has a mistake, which has been told
            self._problems.add(place, f"there is no task {task!r}. {suggestion(task, tasks)}")
        return []

    def _tasks_of(self, document: Section, keys: Sequence[str]) -> dict[str, Section]:
        def is_task(value: object) -> bool:
            return isinstance(value, Section) and ("function" in value or "component" in value)

        strays = [key for key, value in document.items() if key not in keys and is_task(value)]
        if strays:
            advice = "Indent it under `tasks:`." if document.get("tasks") else "Add a `tasks:` line above it."
            self._problems.add(document.at(strays[0]), f"the task {strays[0]!r} is not under `tasks:`. {advice}")
        self._problems.check_keys(document, os.path.basename(document.place.file), [*keys, *strays])
        section = self._problems.section(document, "tasks", "each task's name")
        if not document.get("tasks") and not strays:
            self._problems.add(document.at("tasks"), "there are no tasks. Add a `tasks:` line, with tasks below it.")
        tasks = {}
        for name in section:
            if not isinstance(name, str) or not name.replace("-", "_").isidentifier():
                advice = "Use letters, digits, _ and -, and quote a word such as `on` or `no`."
                self._problems.add(section.at(name), f"{name!r} cannot name a task. {advice}")
                continue
            tasks[name] = self._problems.section(section, name, "`function:` and `args:`")
            tasks[name].place = section.at(name)
        return tasks

    def _names(self, section: Section, key: str) -> list[str]:
        value = section.get(key)
        if value is None:
            return []
        names = value if isinstance(value, list) else [value]
        names = [one.content if isinstance(one, Tagged) and one.content == COMPONENT_INPUT else one for one in names]
        if not all(isinstance(name, str) for name in names):
            self._problems.add(section.at(key), f"{key} must be the name of a task, or a list of names. Correct it.")
            return []
        return list(dict.fromkeys(names))

    def _in_order(self, tasks: dict[str, Section], sources: dict[str, list[str]]) -> list[str]:
        needs = {name: [task for one in sources[name] if (task := one.partition(".")[0]) in tasks] for name in tasks}
        while True:
            try:
                return ordering.in_order(needs)
            except CycleError as error:
                cycle = error.args[1]
                problem = f"these tasks wait for each other: {' -> '.join(cycle)}. Change the input of one."
                self._problems.add(tasks[cycle[0]].at("input"), problem)
                needs[cycle[1]] = []

    def _options(self, name: str, task: Section) -> dict[str, object]:
        options = {}
        for key in task_options.IN_FLOWS:
            if key in task:
                with self._problems.noting(task.at(key)):
                    options[key] = task_options.checked(name, key, task[key])
        return options

    def _read_task(self, step: Step, task: Section, given: Section, has_batch: bool) -> Outlets | None:
        """Its outlets, by what follows its name."""
        self._problems.check_keys(task, f"the task {step.name}", _TASK_KEYS)
        key = "component" if "component" in task else "function"
        name = task.get(key)
        with self._problems.noting(task.at(key)):
            if "component" in task and "function" in task:
                raise UsageError(f"{step.name} has both a function and a component. Remove one.")
            if not isinstance(name, str):
                raise UsageError(f"{step.name} names no function. Write `function: module.name` or `component: name`.")
            skips_failed = task.get("skip_failed", False)
            if type(skips_failed) is not bool or (skips_failed and key == "component"):
                raise UsageError(f"{step.name}: skip_failed is true or false, and goes on a task that has a function.")
            if key == "function":
                function, kind = functions.find_function(name, self._folders)
            elif name == "typhoon.ifthen":
                function, kind = ifthen, StepKind.CONDITION
            else:
                return self._read_component(step, name, given, has_batch)
            functions.check_arguments(name, function, given, self._problems)
            self.steps.append(step._replace(kind=kind, function=function, skips_failed=skips_failed))
            if function is ifthen:
                return _several(step.name, {side: [Port(step.name, side)] for side in SIDES})
            return {"": [Port(step.name)]}
        return None

    def _read_component(self, entry: Step, name: str, given: Section, has_batch: bool) -> Outlets:
        path = self._component_file(name)
        if path in self._open_components:
            raise UsageError(f"the component {name} uses itself. Remove that task.")
        self.files.append(path)
        document = read_document(path, self._problems, TAGS)
        defaults, known = self._declared_arguments(document)
        functions.check_names(name, given, known, [one for one in known if one not in defaults], self._problems)
        entry = entry._replace(arguments={name: {**defaults, **entry.arguments}.get(name) for name in known})
        self.steps.append(entry)
        scope = SymbolScope(self._folders, arguments=entry.arguments, component=entry.name if has_batch else None)
        self._open_components.append(path)
        inner = self.read_tasks(document, _COMPONENT_KEYS, scope, entry)
        self._open_components.pop()
        output, place = document.get("output"), document.at("output")
        if isinstance(output, Section):
            for label in [label for label in output if not output[label]]:
                self._problems.add(output.at(label), f"the output {label} names no task. Write one after it.")
            ports = {str(label): self.output(output, label, document, inner) for label in output}
        else:
            ports = {name: self._ports(name, place, inner, document) for name in self._names(document, "output")}
        return _several(entry.name, ports)

    def _component_file(self, name: str) -> str:
        if name.startswith("typhoon."):
            raise UsageError(f"there is no built-in component {name}. Did you mean 'typhoon.ifthen'?")
        stem, ending = os.path.splitext(name)
        if ending not in (".yml", ".yaml"):
            stem = os.path.join("components", *name.removeprefix("components.").split("."))
        if (path := find_file(stem, self._folders)) is None:
            raise UsageError(f"cannot find the component {name}. Write it in {stem}.yml, beside the flow.")
        return os.path.realpath(path)

    def _declared_arguments(self, document: Section) -> tuple[dict[str, object], list[str]]:
        """`args` is a list of names, or maps each name to its type, or to `type`, `description` and `default`."""
        if isinstance(document.get("args"), list):
            return {}, self._names(document, "args")
        declared, defaults = self._problems.section(document, "args", "`name: type`"), {}
        for name, entry in declared.items():
            if isinstance(entry, Section):
                self._problems.check_keys(entry, f"the argument {name}", ("type", "description", "default"))
                if "default" in entry:
                    defaults[name] = make_template(entry["default"], SymbolScope(self._folders), self._problems)
        return defaults, list(map(str, declared))


def _several(name: str, outputs: dict[str, list[Port]]) -> Outlets:
    """The bare name stands for an only output."""
    if len(outputs) == 1:
        return {"": next(iter(outputs.values())), **outputs}
    choices = " or ".join(f"{name.rpartition('.')[2]}.{label}" for label in outputs)
    problem = f"{name} has several outputs. Write {choices}."
    return {"": problem if outputs else f"{name} has no output. Add `output:` to its component.", **outputs}
