"""The secrets of a run: those in the environment and in arguments, and the results that will turn out to be some."""

from __future__ import annotations

import os
from contextlib import suppress

from dbnd_like.errors import UsageError
from dbnd_like.graph.frozen import Frozen
from dbnd_like.graph.nodes import Call, Node
from dbnd_like.params import convert
from dbnd_like.params.hints import Kind
from dbnd_like.params.signature import Param
from dbnd_like.params.source import Source
from dbnd_like.redaction import known_secrets, leaves, secrets_in
from targets import TargetError

_LARGEST_SETTINGS_FILE = 16_000
_NEVER_SECRET = (bool, float, int, type(None))  # unless the parameter is
_STEERING = ("flag", "wanted", "within", "condition")  # arguments of flow control that it does not pass on


class Secrets(set[str]):
    """Their text. A run learns of more as its tasks give results."""

    def __init__(self) -> None:
        super().__init__(known_secrets())
        self.of_arguments: dict[tuple[Call, str], set[str]] = {}
        self.outputs: dict[Call, set[int]] = {}  # those that are given to a secret parameter

    def __reduce__(self) -> tuple[type, tuple[list[str]]]:
        return set, (list(self),)  # a worker has no use for the graph

    def note(self, param: Param, value: object, call: Call | None = None, name: str = "") -> None:
        """Take note of an argument of a pipeline, or of a task's `call`."""
        if param.marked_secret is False or (type(value) in _NEVER_SECRET and not param.secret):
            return
        found = set()
        for leaf, is_secret in leaves(value, param.secret):
            if type(leaf) is Node and is_secret:
                self._trace(leaf.task, leaf.output)
            elif type(leaf) is Source:
                found |= secrets_in(leaf.target)
        self._add(found | secrets_in(value, param.secret), call, name)

    def _add(self, found: set[str], call: Call | None, name: str) -> None:
        self.update(found)
        if found and call:
            self.of_arguments.setdefault((call, name), set()).update(found)

    def _trace(self, call: Call, output: int | None, inner: int | None = None) -> None:
        """Follow a secret back through flow control, to the task or the literal that it comes from.

        `inner` is the side that is wanted of a pair that `cross` made.
        """
        if not call.control:
            self.outputs.setdefault(call, set()).update(range(len(call.output_names)) if output is None else [output])
            if call.definition.__module__ == "dbnd_like.graph.picks":
                data, key = call.arguments["data"], call.arguments["key"]
                # Under a name such as "token" it is found where it is made, and what lies beside it stays public.
                if not (type(key) is str and secrets_in({key: "a secret"})):
                    self._trace(data.task, data.output)
            if call.definition.__module__ != "dbnd_like.flow_control":
                return
        if call.control == "position":
            return
        names = [name for name in call.arguments if name not in _STEERING]
        if names == ["pair"]:
            inner = output
        elif call.control == "cross" and output is not None:
            names = [names[output]]
        elif call.control == "cross" and inner is not None:
            names, inner = [names[inner]], None
        for name in names:
            argument = call.arguments[name]
            value = argument.thaw(lambda hole: hole) if type(argument) is Frozen else argument
            self._add(secrets_in(value, is_secret=True), call, name)
            for leaf, _ in leaves(value, is_secret=True):
                if type(leaf) is Node:
                    self._trace(leaf.task, leaf.output, inner)


def read_if_secret(param: Param, value: object) -> object:
    """A file that holds a secret is read at once, so that the secret is known wherever it would be shown."""
    if not isinstance(value, Source) or value.kind not in (Kind.TEXT, Kind.VALUE) or param.marked_secret is False:
        return value
    if param.secret:
        return convert.load(value)
    with suppress(TargetError, UsageError, OSError):  # the task says what is wrong with it
        paths = value.target.paths
        is_small = all(os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_SETTINGS_FILE for path in paths)
        if is_small and secrets_in(content := convert.load(value)):
            return content
    return value
