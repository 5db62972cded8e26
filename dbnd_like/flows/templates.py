"""An argument as the flow spells it: plain data, with symbols and expressions in it that each batch fills anew."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from dbnd_like.errors import UsageError, suggestion
from dbnd_like.flows.expressions import Expression, LazyModule, parse_expression
from dbnd_like.project.yaml_file import Line, Problems, Tags

BATCH, BATCH_NUM, HOOK, VARIABLE, DAG_CONTEXT = "BATCH", "BATCH_NUM", "HOOK", "VARIABLE", "DAG_CONTEXT"
POSITION = "position"  # of a batch, from 0
CONTEXT_FIELDS = ("interval_start", "interval_end", "execution_time")
_CONTEXT_NAMES = (*CONTEXT_FIELDS, "ts", "ds", "ds_nodash")
_SYMBOLS = (BATCH, BATCH_NUM, HOOK, VARIABLE, DAG_CONTEXT)


class Tagged(NamedTuple):
    """A tagged value as it was read."""

    tag: str
    content: object
    place: Line


TAGS: Tags = {tag: partial(Tagged, tag) for tag in ("!Py", "!Hook", "!Var", "!MultiStep")}


class Symbol(NamedTuple):
    """`name` is the hook, variable or field; for a batch, the task or component whose input it is."""

    kind: str
    name: str
    place: Line

    @property
    def key(self) -> str:
        return f"${self.kind}.{self.name}".rstrip(".")


class MultiStep(NamedTuple):
    steps: list[object]


class EarlierStep(NamedTuple):
    number: int


class SymbolScope(NamedTuple):
    """What symbols mean at one place in a flow."""

    folders: Sequence[str]
    owner: str | None = None  # the task whose batch $BATCH is, if it has an input
    arguments: Mapping[str, object] | None = None  # of the component around it
    component: str | None = None  # that component, if it has an input
    steps: int = 0  # of the !MultiStep around it, that come before


def make_template(value: object, scope: SymbolScope, problems: Problems) -> Any:
    if isinstance(value, dict):
        return {key: make_template(item, scope, problems) for key, item in value.items()}
    if isinstance(value, list):
        return [make_template(item, scope, problems) for item in value]
    if not isinstance(value, Tagged):
        return value
    tag, content, place = value
    with problems.noting(place):
        if tag == "!MultiStep":
            if not isinstance(content, list) or not content:
                raise UsageError("!MultiStep takes a list. Write each step on a line that starts with `- `.")
            return MultiStep([make_template(one, scope._replace(steps=n), problems) for n, one in enumerate(content)])
        if not isinstance(content, str):
            raise UsageError(f"{tag} takes text, and YAML reads this as a list or mapping. Put it in quotes.")
        if tag == "!Py":
            return parse_expression(content, place, partial(_symbol, scope, place), scope.folders)
        if not content:
            raise UsageError(f"{tag} needs a name. Write one after it.")
        return Symbol(HOOK if tag == "!Hook" else VARIABLE, content, place)
    return None


def _symbol(scope: SymbolScope, place: Line, name: str, member: str | None) -> object:
    if name.isdecimal():
        if not 0 < int(name) <= scope.steps:
            raise UsageError(f"${name} is not an earlier step of a !MultiStep. The first step is $1.")
        return EarlierStep(int(name))
    if name in (BATCH, BATCH_NUM):
        if scope.owner is None:
            raise UsageError(f"there is no ${name} here, as there is no input. Add `input: TASK`.")
        if name == BATCH_NUM:
            return Expression("position + 1", {"position": Symbol(POSITION, scope.owner, place)}, place)
        return Symbol(name, scope.owner, place)
    if name in ("ARG", "COMPONENT_INPUT"):
        if scope.arguments is None:
            raise UsageError(f"${name} has a meaning only inside a component. Use $VARIABLE or $BATCH.")
        if member is None:
            return _symbol(scope._replace(owner=scope.component), place, BATCH, None)
        if member not in scope.arguments:
            raise UsageError(f"the component has no argument {member!r}. {suggestion(member, scope.arguments)}")
        return scope.arguments[member]
    if name not in _SYMBOLS:
        raise UsageError(f"${name} is not a symbol. {suggestion(f'${name.upper()}', (f'${one}' for one in _SYMBOLS))}")
    if name == DAG_CONTEXT and member not in (None, *_CONTEXT_NAMES):
        raise UsageError(f"$DAG_CONTEXT has no {member!r}. {suggestion(str(member), _CONTEXT_NAMES)}")
    return Symbol(name, member or "", place)


def parts_of(template: Any) -> Iterator[object]:
    """A template, and all that is inside it."""
    yield template
    inner = template.bindings if type(template) is Expression else template
    inner = inner.steps if type(inner) is MultiStep else inner
    if type(inner) in (dict, list):
        for item in inner.values() if type(inner) is dict else inner:
            yield from parts_of(item)


def symbols_in(template: object) -> list[Symbol]:
    return [part for part in parts_of(template) if type(part) is Symbol]


def names_in(template: object, kind: str) -> set[str]:
    return {one.name for one in symbols_in(template) if one.kind == kind}


def has_code(template: object) -> bool:
    return any(type(part) is Expression for part in parts_of(template))


def evaluate(template: Any, given: Mapping[str, object], steps: Sequence[object] = ()) -> Any:
    """`given` has the value of each symbol, by its key. Those values are passed on, and never looked into."""
    cls = type(template)
    if cls is Symbol:
        return given[template.key]
    if cls is Expression:
        return template.evaluate(lambda bound: evaluate(bound, given, steps))
    if cls is dict:
        return {key: evaluate(item, given, steps) for key, item in template.items()}
    if cls is list:
        return [evaluate(item, given, steps) for item in template]
    if cls is MultiStep:
        results: list[object] = []
        for step in template.steps:
            results.append(evaluate(step, given, results))
        return results[-1]
    if cls is EarlierStep:
        return steps[template.number - 1]
    return template.load() if cls is LazyModule else template
