"""The `tests:` of a flow: a task's arguments, evaluated for a given batch and compared with what is expected."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from typing import Any, NamedTuple, NoReturn

from dbnd_like.errors import PlanError, UsageError, suggestion
from dbnd_like.flows.differences import difference
from dbnd_like.flows.steps import Step
from dbnd_like.flows.templates import (
    BATCH,
    CONTEXT_FIELDS,
    HOOK,
    POSITION,
    VARIABLE,
    SymbolScope,
    evaluate,
    make_template,
    symbols_in,
)
from dbnd_like.flows.variables import Variables, context_of, unset
from dbnd_like.graph.definitions import Pipeline
from dbnd_like.params import convert
from dbnd_like.params.fields import changed
from dbnd_like.params.source import Source
from dbnd_like.project.yaml_file import Line, Problems, Section
from dbnd_like.redaction import redact
from dbnd_like.schedules.intervals import Timetable

_KEYS = ("batch", "batch_num", "component_input", "variables", "expected", *CONTEXT_FIELDS)


class Case(NamedTuple):
    name: str
    step: Step
    templates: dict[str, Any]
    place: Line
    expected_at: dict[str, Line]


class FlowUnderTest(NamedTuple):
    """What a case needs of its flow."""

    pipeline: Pipeline[..., Any]
    variables: Variables
    schedule: Timetable | None
    zone: tzinfo


class CaseResult(NamedTuple):
    name: str
    differences: list[str]

    @property
    def passed(self) -> bool:
        return not self.differences


class UnopenedHook:
    """Stands for a hook: it equals another of the same id, and cannot be used."""

    def __init__(self, conn_id: str) -> None:
        self.conn_id = conn_id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UnopenedHook) and other.conn_id == self.conn_id

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a test does not open hooks, so this one has no {name!r}")

    def __repr__(self) -> str:
        return f"!Hook {self.conn_id}"


def read_cases(document: Section, steps: Sequence[Step], folders: Sequence[str], problems: Problems) -> list[Case]:
    """A task has one case, or a list of them."""
    tests, by_name = problems.section(document, "tests", "each task's name"), {step.name: step for step in steps}
    tasks = document["tasks"] if isinstance(document.get("tasks"), Section) else {}
    cases = []
    for name, entry in tests.items():
        if name not in by_name:
            if name not in tasks:  # or else that task has a mistake, which has been told
                problems.add(tests.at(name), f"there is no task {name!r} to test. {suggestion(str(name), by_name)}")
            continue
        step = by_name[name]
        for number, case in enumerate(entry if isinstance(entry, list) else [entry], 1):
            if not isinstance(case, Section) or not case.get("expected"):
                problems.add(tests.at(name), f"the test of {name} expects nothing. Add arguments under `expected:`.")
                continue
            problems.check_keys(case, f"the test of {name}", _KEYS)
            problems.section(case, "variables", "`name: value`")
            expected = problems.section(case, "expected", "`argument: value`")
            for argument in expected:
                if argument not in step.arguments:
                    advice = suggestion(str(argument), map(str, step.arguments))
                    problems.add(expected.at(argument), f"{name} has no argument {argument!r}. {advice}")
            label = f"{name}[{number}]" if isinstance(entry, list) else name
            cases.append(
                Case(label, step, make_template(case, SymbolScope(folders), problems), case.place, expected.places)
            )
    return cases


def converted(pipeline: Pipeline[..., object], settings: Mapping[str, object]) -> dict[str, Any]:
    """Settings as a run would read them."""
    params = pipeline.signature.params
    values: dict[str, object] = {}
    for key in sorted(settings, key=len):  # a whole before its fields
        name, *path = key.split(".")
        if name not in params:
            raise UsageError(f"{pipeline.name} has no variable {name!r}. {suggestion(name, params)}")
        try:
            if path:
                whole = values.get(name, params[name].default)
                value = changed(None if whole is unset else whole, params[name].hint, [(path, settings[key])])
            else:
                value = convert.convert(settings[key], params[name], typed=True)
        except convert.BadValue as error:
            raise UsageError(f"{name}: {'the value does not fit.' if params[name].secret else error}") from None
        values[name] = convert.load(value) if isinstance(value, Source) else value
    return values


def run_case(case: Case, flow: FlowUnderTest, arguments: dict[str, Any]) -> CaseResult:
    differences = []
    for name, template in case.templates["expected"].items():
        try:
            evaluated = _Evaluator(case, flow, arguments)
            found = difference(evaluated(template), evaluated(case.step.arguments[name]))
        except PlanError as error:
            found = str(error)
        except Exception as error:
            found = f"{type(error).__name__}: {error}"
        if found:
            differences.append(f"{case.expected_at[name]}: {name}: {found}")
    values = {**flow.variables.defaults, **arguments}
    secrets = [str(values.get(name, "")) for name, param in flow.pipeline.signature.params.items() if param.secret]
    return CaseResult(case.name, [redact(text, secrets) for text in differences])


class _Evaluator:
    def __init__(self, case: Case, flow: FlowUnderTest, arguments: dict[str, Any]) -> None:
        self._case = case
        self._flow = flow
        self._arguments = dict(arguments)
        self._context = context_of(flow.schedule, flow.zone, arguments)
        times = {name: self(case.templates[name]) for name in CONTEXT_FIELDS if name in case.templates}
        variables = self(case.templates.get("variables") or {})
        self._arguments.update({flow.variables.parameter(name): value for name, value in variables.items()})
        if times:
            self._context = context_of(flow.schedule, flow.zone, converted(flow.pipeline, times))

    def __call__(self, template: object) -> Any:
        symbols, problems, given = symbols_in(template), Problems(), self._case.templates
        values = self._flow.variables.symbol_values(symbols, self._arguments, self._context, problems)
        for symbol in symbols:
            if symbol.kind == HOOK:
                values[symbol.key] = UnopenedHook(symbol.name)
            elif symbol.kind == VARIABLE:
                values[symbol.key] = copy.deepcopy(values[symbol.key])
            elif symbol.kind == POSITION:
                values[symbol.key] = self(given.get("batch_num", 1)) - 1
            elif symbol.kind == BATCH:
                is_outer = symbol.name != self._case.step.name and "component_input" in given
                if not is_outer and "batch" not in given:
                    problems.add(self._case.place, "the test gives no batch. Add `batch:`.")
                values[symbol.key] = self(given.get("component_input" if is_outer else "batch"))
        problems.raise_any()
        return evaluate(template, values)
