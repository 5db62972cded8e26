"""A value as it was when its node was added, with the nodes inside it left open."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any
from uuid import UUID

from dbnd_like.fingerprint.values import is_code
from dbnd_like.graph.frozen import HOLES, Freezer, Frozen, Opaque
from dbnd_like.graph.nodes import Node as WiredNode
from dbnd_like.taskgraphs.types import GraphError

_CONTAINERS = (list, tuple, dict)
_MOST_MEMBERS = 32  # an argument list is taken apart; a longer one is quicker frozen whole


class Placeholder:
    """What a template leaves open: a builder's node."""

    __slots__ = ()
    id: UUID


def new_freezer() -> Freezer:
    return Freezer((Placeholder, *HOLES))


class Template:
    """Pickling is what finds the nodes, so they count inside any container, the user's own classes too."""

    __slots__ = ("form", "nodes")

    def __init__(self, value: Any, freezer: Freezer) -> None:
        self.nodes: list[Any] = []

        def frozen(member: object) -> object:
            form = member if is_code(member) else freezer.freeze(member)
            for inner in form.kept if type(form) is Frozen else [form]:
                self._note(inner)
            return form

        is_short = type(value) in _CONTAINERS and len(value) <= _MOST_MEMBERS
        self.form = _mapped(frozen, value) if is_short else frozen(value)

    def _note(self, member: object) -> None:
        if isinstance(member, Placeholder):
            self.nodes.append(member)
        elif isinstance(member, WiredNode):
            raise GraphError(f"{member!r} is a node of a pipeline. Pass it in through one of the graph's inputs.")
        elif isinstance(member, Opaque):  # such as a connection
            value = member.value
            if any(isinstance(one, Placeholder) for one in getattr(value, "__dict__", {}).values()):
                name = type(value).__name__
                raise GraphError(f"a {name} that cannot be copied holds a node. Pass the node beside it.")


class Filler:
    """Gives what stands for each node. Templates of one value get one copy from it, which nobody may change."""

    def __init__(self, result_of: Callable[[Any], object] = lambda node: node) -> None:
        self._result_of = result_of
        self._copies: dict[Frozen, object] = {}

    def fill(self, template: Template) -> Any:
        return self._filled(template.form)

    def fill_all(self, templates: Mapping[str, Template]) -> dict[str, Any]:
        return {key: self.fill(template) for key, template in templates.items()}

    def _filled(self, form: object) -> object:
        if isinstance(form, Placeholder):
            return self._result_of(form)
        if type(form) is Opaque:
            return form.value
        if type(form) is Frozen:
            if form not in self._copies:
                self._copies[form] = form.thaw(self._filled)
            return self._copies[form]
        return _mapped(self._filled, form) if type(form) in _CONTAINERS else form


def _mapped(change: Callable[[object], object], container: Any) -> object:
    if type(container) is dict:
        return {change(key): change(member) for key, member in container.items()}
    return type(container)(map(change, container))
