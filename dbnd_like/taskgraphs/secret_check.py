"""A registration is a file that any later process reads, so one that would hold a secret is refused."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType
from typing import Any

from dbnd_like.analysis.facts import codes_within
from dbnd_like.connectors.duckdb.query import secrets_in_sql
from dbnd_like.errors import UsageError
from dbnd_like.graph.definitions import Task
from dbnd_like.params.signature import Param
from dbnd_like.project.names import resolve_name
from dbnd_like.redaction import remembered, secrets_in, secrets_within, variable_secrets
from dbnd_like.taskgraphs import encoding
from dbnd_like.taskgraphs.builder import InputNode, Node, SqlNode, TaskGraphBuilder, UdfNode
from dbnd_like.taskgraphs.placeholders import Filler
from targets.annotations import signature_of

_ADVICE = (
    "Make it an input with no default, or read it from the environment inside the function. "
    "If it is no secret, rename it or give its parameter secret=False."
)
_ASSIGNED_TEXT = re.compile(r"""(\w+)\s*(?::\s*str\s*)?=\s*(['"])(.+?)\2""")


def check_graph(graph: TaskGraphBuilder) -> None:
    """An input's default is also judged where it is used: only there may its parameter's name give it away."""
    search = _SecretSearch()
    filler = Filler(_default_of)
    for node, name in graph._named().items():
        if part := next(search.in_node(node, filler.fill_all(node._values)), None):
            raise UsageError(f"cannot register the node {name}: {part} holds a secret, which is not written. {_ADVICE}")


def check_function(function: object, name: str) -> None:
    if _SecretSearch().in_value(function):
        raise UsageError(f"cannot register {name}: it holds a secret, which is not written. {_ADVICE}")


def _default_of(node: object) -> object:
    return Filler().fill_all(node._values).get("default_value") if isinstance(node, InputNode) else None


class _SecretSearch:
    def __init__(self) -> None:
        self._known = variable_secrets() | remembered
        self._functions: dict[int, Task[..., object] | None] = {}  # those already looked at: many nodes may call one

    def in_node(self, node: Node[object], values: dict[str, Any]) -> Iterator[str]:
        """The parts of a node that hold a secret, in words."""
        if isinstance(node, UdfNode):
            yield from self._in_call(include_source=node._settings["include_source"], **values)
        elif isinstance(node, InputNode):
            default = values.get("default_value")
            if self._in_argument(Param(str(node.name), default=default), default):
                yield "its default"
        else:
            yield from (f"its {key}" for key, value in values.items() if self.in_value(value))
        if isinstance(node, SqlNode):
            query, commands = node._settings["query"], node._settings["init_commands"]
            if secrets_in_sql(query, commands) or self._in_bytes(" ".join([query, *commands]).encode()):
                yield "its SQL"

    def in_value(self, value: object) -> bool:
        pickled = encoding.to_pickle(value)
        return bool(secrets_in(value)) or self._in_bytes(pickled.content) or any(map(_in_code, pickled.whole_functions))

    def _in_call(self, function: object, args: Any, kwargs: dict[str, object], include_source: bool) -> Iterator[str]:
        if id(function) not in self._functions:
            self._functions[id(function)] = _as_task(function)
            if self.in_value(function) or (include_source and _in_source(function)):
                yield "its function"
        task = self._functions[id(function)]
        positional, params = (task.signature.positional, task.signature.params) if task else ([], {})
        names = [*positional[: len(args)], *(str(number + 1) for number in range(len(positional), len(args)))]
        for name, value in (*zip(names, args, strict=True), *kwargs.items()):
            if self._in_argument(params.get(name) or Param(name), value):
                yield f"its argument {name}"

    def _in_argument(self, param: Param, value: object) -> bool:
        if param.marked_secret is False or value is None or isinstance(value, bool):
            return False
        return bool(secrets_in(value, param.secret)) or self.in_value(value)

    def _in_bytes(self, content: bytes) -> bool:
        return bool(secrets_within(self._known, content))


def _as_task(function: object) -> Task[..., object] | None:
    """For the names of its parameters. None if it cannot be found yet, or is not written in Python."""
    with suppress(UsageError):
        function = resolve_name(function) if isinstance(function, str) else function
        if isinstance(function, Task):
            return function
        if isinstance(function, FunctionType):
            return Task(function, {})
    return None


def _in_code(function: FunctionType) -> bool:
    """Of a function that is kept whole, with the variables that it uses and its defaults."""
    names = {name for code in codes_within(function.__code__) for name in code.co_names}
    named = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    named |= {name: one.default for name, one in signature_of(function).parameters.items()}
    with suppress(ValueError):  # a variable of its closure has no value yet
        named |= inspect.getclosurevars(function).nonlocals
    return _in_source(function) or any(secrets_in({name: value}) for name, value in named.items())


def _in_source(function: object) -> bool:
    source = encoding.source_of(function) or ""
    literals = re.findall(r"""(['"])(.+?)\1""", source)
    named = [{name: text} for name, _, text in _ASSIGNED_TEXT.findall(source)]
    return any(map(secrets_in, (*named, *(text for _, text in literals if "{" not in text))))
