"""The arguments of a function in a graph, and the error for a graph that cannot be."""

from __future__ import annotations

from typing import Any

import attrs

from dbnd_like.errors import UsageError


class GraphError(UsageError, ValueError):
    """A node or a dependency that cannot be added. The graph is as it was."""


@attrs.frozen
class Arguments:
    """What to call a function with. Nodes may sit anywhere inside."""

    args: tuple[Any, ...] = attrs.field(default=(), converter=tuple)
    kwargs: dict[str, Any] = attrs.field(factory=dict, converter=dict)

    @classmethod
    def of(cls, /, *args: Any, **kwargs: Any) -> Arguments:
        return cls(args, kwargs)


def args(*args: Any, **kwargs: Any) -> Arguments:
    """`args(1, b=node)` stands for the call `func(1, b=<the result of node>)`."""
    return Arguments(args, kwargs)
