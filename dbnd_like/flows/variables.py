"""A flow's variables and its interval, as the parameters of its pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from inspect import Parameter
from typing import Annotated, Any

from dbnd_like.errors import suggestion
from dbnd_like.flows.builtins.flow_control import branch
from dbnd_like.flows.steps import Step
from dbnd_like.flows.templates import CONTEXT_FIELDS, DAG_CONTEXT, VARIABLE, Symbol
from dbnd_like.graph.building import parameter_names
from dbnd_like.params.builder import parameter
from dbnd_like.project.yaml_file import Problems, find_file, plain, read_document
from dbnd_like.schedules.intervals import DagContext, Timetable, in_utc

_CONTEXT_HELP = {
    "interval_start": "by default, of the last complete interval",
    "interval_end": "by default, of the last complete interval",
    "execution_time": "by default, now",
}


class unset:
    """The default of a variable that only `--set` can give."""


class Variables:
    def __init__(self, folders: Sequence[str], used: Sequence[Symbol], steps: Sequence[Step], problems: Problems):
        self.file = find_file("variables", folders)
        self.defaults: dict[str, Any] = {}
        if self.file:
            self.defaults = {str(name): plain(value) for name, value in read_document(self.file, problems).items()}
        for symbol in used:
            if symbol.kind == VARIABLE:
                self.defaults.setdefault(symbol.name, unset)
                if symbol.name in CONTEXT_FIELDS:
                    problems.add(symbol.place, f"a variable cannot be called {symbol.name}. Use $DAG_CONTEXT for it.")
        lists = [step.arguments.get("branches") for step in steps if step.function is branch]
        self._lists = {one.name for one in lists if isinstance(one, Symbol) and one.kind == VARIABLE}
        self._parameters = parameter_names(self.defaults, reserved=CONTEXT_FIELDS)

    def parameters(self) -> list[Parameter]:
        """`--set` reads a variable as the type that it has in variables.yml."""
        found = []
        for name, spelled in self._parameters.items():
            hint = list[str] if self.defaults[name] is unset and name in self._lists else Any
            found.append(Parameter(spelled, Parameter.KEYWORD_ONLY, default=self.defaults[name], annotation=hint))
        for name, description in _CONTEXT_HELP.items():
            described = Annotated[datetime | None, parameter(description=description)]
            found.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=described))
        return found

    def parameter(self, name: str) -> str:
        return self._parameters.get(name, name)

    def symbol_values(
        self, symbols: Sequence[Symbol], arguments: dict[str, Any], context: DagContext, problems: Problems
    ) -> dict[str, Any]:
        """What `$VARIABLE` and `$DAG_CONTEXT` stand for, given the pipeline's arguments."""
        values = {}
        for symbol in symbols:
            name = symbol.name
            if symbol.kind == VARIABLE:
                values[symbol.key] = arguments.get(self.parameter(name), self.defaults[name])
                if values[symbol.key] is unset:
                    advice = f"Add it to variables.yml, or use --set {self.parameter(name)}=..."
                    if known := [one for one, value in self.defaults.items() if value is not unset]:
                        advice = f"{suggestion(name, known)} {advice}"
                    problems.add(symbol.place, f"there is no variable {name!r}. {advice}")
            elif symbol.kind == DAG_CONTEXT:
                values[symbol.key] = getattr(context, name) if name else context
                if values[symbol.key] is None:
                    problems.add(symbol.place, f"the flow has no {name}. Add a schedule_interval, or --set {name}=...")
        return values


def context_of(schedule: Timetable | None, zone: tzinfo, arguments: dict[str, Any]) -> DagContext:
    """What is not given follows from what is. With no schedule, an interval has to be given."""
    start, end, now = (arguments.get(name) and in_utc(arguments[name], zone) for name in CONTEXT_FIELDS)
    now = now or datetime.now(UTC)
    if schedule and start and not end:
        end = schedule.following(start)[0]
    elif schedule and not start:
        start, end = (schedule.start_before(end), end) if end else schedule.last_complete(now)
    return DagContext(*(moment and moment.astimezone(zone) for moment in (start, end, now)))  # type: ignore[arg-type]
