"""What the front ends share to build a graph that no Python function spells out."""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, cast

from dbnd_like.graph.definitions import Pipeline, wiring

if TYPE_CHECKING:
    from inspect import Parameter

    from dbnd_like.graph.wiring import Graph


def current_graph() -> Graph | None:
    """The graph that a pipeline's body is wiring."""
    return cast("Graph | None", wiring.get())


def pipeline_of(
    name: str, wire: Callable[..., object], parameters: Sequence[Parameter] = (), description: str | None = None
) -> Pipeline[..., Any]:
    """A pipeline whose body is `wire`, which gets its arguments by name."""
    import inspect

    def body(**arguments: object) -> Any:
        return wire(**arguments)

    body.__name__ = body.__qualname__ = name
    body.__doc__ = description
    body.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return Pipeline(body, {})


def parameter_names(names: Iterable[str], reserved: Collection[str] = ()) -> dict[str, str]:
    """A distinct identifier for each of any names. Those that are identifiers already have the first pick."""
    chosen: dict[str, str] = {}
    for name in sorted(names, key=lambda name: not name.isidentifier() or keyword.iskeyword(name)):
        spelled = name if name.isidentifier() else re.sub(r"\W|^(?=\d)|^$", "_", name)
        if not spelled.isidentifier():  # such as with ², which is a word character
            spelled = re.sub(r"\W", "_", spelled, flags=re.ASCII)
        while keyword.iskeyword(spelled) or spelled in reserved or spelled in chosen.values():
            spelled += "_"
        chosen[name] = spelled
    return chosen
