"""Whatever `udf` was given, as a call of a task."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Sequence
from enum import Enum
from typing import Any, get_origin

from dbnd_like.analysis import effects
from dbnd_like.errors import UsageError
from dbnd_like.graph.definitions import CALL_KEYWORDS, Pipeline, Task
from dbnd_like.graph.nodes import Node
from dbnd_like.params import hints
from dbnd_like.params.convert import BadValue, convert
from dbnd_like.params.parsing import scalar_parser
from dbnd_like.params.signature import Param
from dbnd_like.project import origins
from dbnd_like.project.names import resolve_name
from dbnd_like.taskgraphs import registry

# A library's function has no project code in which to see what it reads. These compute from their arguments.
_COMPUTING_PACKAGES = {"builtins", "collections", "itertools", "json", "math", "numpy", "operator", "statistics"}


class Udf:
    """A `@task` is used as it is. A plain function gets its arguments as they were given, with two exceptions:
    a table arrives as the type that its hint names, and text, as `--set` gives it, is parsed by the hint.
    """

    def __init__(self, given: object, namespace: str | None) -> None:
        function: object = _resolved(given, namespace) if isinstance(given, str) else given
        self._function = function
        self._task: Task[..., Any] | None = function if isinstance(function, Task) else None
        self._parsed: dict[str, Param] = {}
        if isinstance(function, types.FunctionType) and _is_project_code(inspect.unwrap(function)):
            self._task = Task(function, {})
            signature = self._task.signature
            for name, param in signature.params.items():
                if param.inferred or param.kind not in (hints.Kind.TABLE, hints.Kind.ANY):
                    plain = signature.params[name] = Param(name)
                    plain.default = param.default
                    if not param.inferred and _is_parsed_from_text(param.hint):
                        self._parsed[name] = param
            signature.extra = signature.extra and Param(signature.extra.name)

    def wire(self, name: str, args: Sequence[object], kwargs: dict[str, Any]) -> Node:
        task = self._task
        if task is None or _takes_our_keywords(task, kwargs):
            result: Node = _call(self._function, args, kwargs, task_name=name)
            if not _is_watchable(self._function):
                result.task.options = result.task.options._replace(cache=False)
            return result
        if self._parsed:
            positional = task.signature.positional
            args = [*map(self._value, positional, args), *args[len(positional) :]]
            kwargs = {key: self._value(key, value) for key, value in kwargs.items()}
        named = kwargs if "task_name" in task.signature.params else {**kwargs, "task_name": name}
        return task(*args, **named)  # type: ignore[no-any-return]

    def _value(self, name: str, value: object) -> object:
        try:
            return convert(value, self._parsed[name]) if type(value) is str and name in self._parsed else value
        except BadValue as error:
            raise UsageError(f"{name}{error.where}: {error}") from None


def _resolved(name: str, namespace: str | None) -> object:
    is_importable = "/" not in name and ("." in name or ":" in name)
    if is_importable and not registry.exists(registry.UDFS, name, namespace):
        found = resolve_name(name)
    else:
        from dbnd_like.taskgraphs.registration import load_udf

        found = load_udf(name, namespace=namespace)
    if not callable(found) or isinstance(found, Pipeline):
        raise UsageError(f"{name} is a {type(found).__name__}. Name a function or a @task.")
    return found


def _is_project_code(function: object) -> bool:
    return isinstance(function, types.FunctionType) and origins.is_project_file(function.__code__.co_filename)


def _is_parsed_from_text(hint: object) -> bool:
    is_container = (get_origin(hint) or hint) in (list, tuple, set, frozenset, dict)
    return is_container or hints.is_subclass(hint, Enum) or bool(scalar_parser(hint))


def _takes_our_keywords(task: Task[..., object], kwargs: dict[str, object]) -> bool:
    """Whether `**kwargs` is meant to get a keyword, such as `result`, that a task would take for itself."""
    signature = task.signature
    if signature.extra is None:
        return False
    ours = {*CALL_KEYWORDS, *signature.output_names} - signature.params.keys() - signature.places.keys()
    return not ours.isdisjoint(kwargs)


def _is_watchable(function: object) -> bool:
    while isinstance(function, functools.partial):
        function = function.func
    owner = getattr(function, "__self__", getattr(function, "__objclass__", function))
    module = getattr(function, "__module__", None) or getattr(owner, "__module__", None) or type(owner).__module__
    package, names = effects.package_of(module), [getattr(function, "__name__", "")]
    is_computing = package in _COMPUTING_PACKAGES and not effects.of_name(package, names)
    return is_computing or origins.is_project_module(module)


def _apply(function: Any, args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)


_call = Task.named("udf", _apply)
