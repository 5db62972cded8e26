"""The tasks that stand for a flow's steps: each evaluates the arguments for one batch, and calls the function."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from types import GeneratorType
from typing import Any, NamedTuple

from dbnd_like.errors import DbndError
from dbnd_like.flows.templates import BATCH, POSITION, Symbol, evaluate, has_code, symbols_in
from dbnd_like.project.yaml_file import Line


class StepCall(NamedTuple):
    """What of a step a worker needs."""

    name: str
    function: Any  # the user's; None if only the arguments are wanted
    arguments: dict[str, Any]
    place: Line

    def __describe__(self) -> str:
        """In reports, so that a failure names its line."""
        return f"<{getattr(self.function, '__name__', 'arguments')} at {self.place}>"

    def __settings__(self) -> dict[str, object]:
        """In a table of trials, in its place: what the flow spells out. Symbols are parameters of their own."""
        return {"function": self.function, **_literals(self.arguments)}

    def evaluated(self, given: dict[str, object]) -> dict[str, object]:
        given = {_key(self.name, name): value for name, value in given.items()}
        return {name: evaluate(template, given) for name, template in self.arguments.items()}

    def called(self, given: dict[str, object]) -> object:
        return self.function(**self.evaluated(given))


def parameter_name(step: str, symbol: Symbol) -> str:
    """How a symbol is shown in reports: a task's own batch needs no qualifier."""
    return f"${symbol.kind}" if symbol.name == step and symbol.kind in (BATCH, POSITION) else symbol.key


def _literals(templates: dict[str, Any]) -> dict[str, object]:
    found: dict[str, object] = {}
    for name, template in templates.items():
        if not (symbols_in(template) or has_code(template)):
            found[name] = evaluate(template, {})
        elif isinstance(template, dict) and (inner := _literals(template)):
            found[name] = inner
    return found


def _key(step: str, parameter: str) -> str:
    return f"{parameter}.{step}" if parameter in (f"${BATCH}", f"${POSITION}") else parameter


# `function` is a StepCall. With that as its hint, it would be converted like a record in the user's settings.
def call(function: Any, **given: Any) -> Any:
    result = function.called(given)
    if isinstance(result, GeneratorType):
        raise DbndError(
            f"{function.name} ({function.place}) returned a generator. "
            "To fan out, write `yield from` in place of `return`; for one batch, return a list."
        )
    return result


async def call_async(function: Any, **given: Any) -> Any:
    return await function.called(given)


def fan_out(function: Any, **given: Any) -> Iterator[Any]:
    result = function.called(given)
    yield from result if isinstance(result, GeneratorType) else [result]


async def fan_out_async(function: Any, **given: Any) -> AsyncIterator[Any]:
    async for item in function.called(given):
        yield item


def evaluate_only(function: Any, **given: Any) -> Any:
    """The arguments of a @task, each as an output of its own."""
    values = tuple(function.evaluated(given).values())
    return values if len(values) > 1 else values[0]
