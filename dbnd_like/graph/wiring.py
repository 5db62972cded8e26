"""Turning calls of tasks and pipelines into a graph, and collecting all that is wrong with them."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from datetime import date
from typing import Any

from dbnd_like.errors import UsageError
from dbnd_like.fingerprint.values import SCALARS
from dbnd_like.graph.binding import NO_CONFIG, Binding
from dbnd_like.graph.captures import Captures
from dbnd_like.graph.definitions import Definition, Invocation, Pipeline, Task
from dbnd_like.graph.frozen import Freezer, Frozen, holes_of
from dbnd_like.graph.moments import Moment, Moments
from dbnd_like.graph.nodes import Call, Node
from dbnd_like.graph.outputs import Output, declarations, export_of, named_outputs, single_output
from dbnd_like.graph.overrides import Overrides
from dbnd_like.graph.secrets import Secrets
from dbnd_like.graph.task_options import Handler
from dbnd_like.params import convert, hints
from dbnd_like.params.builder import MISSING
from dbnd_like.params.hints import Kind
from dbnd_like.params.signature import TARGET_DATE, Param
from dbnd_like.params.source import Source
from dbnd_like.project.origins import is_project_file
from dbnd_like.project.settings import Settings
from dbnd_like.redaction import MASK, secrets_in
from targets import Target, TargetError
from targets.target_config import TargetConfig

_DATE = Param(TARGET_DATE, date)


class Abandoned(Exception):
    """A pipeline's body cannot run for want of an argument. The problem has been noted."""


class Graph:
    ending: Moment

    def __init__(self, settings: Settings, overrides: Overrides) -> None:
        self.calls: list[Call] = []
        self.problems: list[str] = []
        self.secrets = Secrets()
        self.pipelines: list[tuple[str, dict[str, Any], dict[str, str]]] = []  # name, arguments, origins
        self.period: date | None = None  # what the run is for, whether or not a parameter takes it
        self.handlers: dict[str, Handler] = {}  # each on_failure, by the name of its call; the root's under ""
        self.closers: list[Callable[[Any], None]] = []  # each is given the run's state when its loop has stopped
        self.root_outputs: dict[str, Node] = {}
        self.inherited: dict[str, Any] = {}  # what the pipelines around a call hand down to it
        self.settings = settings
        self.overrides = overrides
        self.freezer = Freezer()
        self.captures = Captures()
        self.moments = Moments(sys._getframe(1), self.calls)
        self._counts: dict[str, int] = {}
        self._scope: list[str] = []
        self._declared: dict[Output, TargetConfig] = {}  # by the pipelines that return an output

    def add(self, definition: Definition[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        """Wire one call: a task gives a node, a pipeline whatever its body returns."""
        binding = Binding(self, definition, args, kwargs, is_root=not self._counts)
        if handler := definition.options.on_failure:
            self.handlers["" if binding.is_root else binding.name] = handler
        if isinstance(definition, Pipeline):
            return self._expand(definition, binding)
        assert isinstance(definition, Task)
        signature = binding.signature
        arguments = binding.arguments()  # first, since an argument may be a call to wire
        call = Call(binding.name, len(self.calls), signature.output_names)
        call.definition, call.options, call.fans_out = definition, definition.options, signature.fans_out
        call.origins, call.version = binding.origins, binding.version()
        call.scope = self._scope[-1] if self._scope else ""
        self._attach(call, arguments)
        for name, value in arguments.items():
            self.secrets.note(signature.param(name), value, call, name)
        if self._scope:
            self.captures.note(call)
            if self.captures.may_change_surroundings:
                call.moment = self.moments.now()
                self.moments.watch(self.captures.pipelines.functions)
        for index, param in enumerate((*signature.results, *signature.places.values())):
            if (
                binding.given
                or self.overrides.values
                or param.is_output
                or param.config != NO_CONFIG
                or self.settings.sets_parameters
            ) and (export := export_of(binding, param, None)):
                call.exports[index] = export
                if export.namer is not None and export.namer.task not in call.parents:
                    call.parents.append(export.namer.task)
        if binding.is_root and (target_date := binding.keyword(TARGET_DATE)) is not MISSING:
            self.period = binding.converted(_DATE, target_date, typed=True)
        binding.finish()
        if binding.is_root:
            self.root_outputs = {name: Node(call, index) for index, name in enumerate(call.output_names)}
        return Node(call)

    def control(self, operation: str, arguments: dict[str, Any], outputs: tuple[str, ...] = ("result",)) -> Call:
        call = Call(self.unique(operation), len(self.calls), list(outputs), control=operation)
        call.scope = self._scope[-1] if self._scope else ""
        self._attach(call, arguments)
        return call

    def unique(self, name: str) -> str:
        found = name
        while found in self._counts:
            self._counts[name] += 1
            found = f"{name}_{self._counts[name]}"
        self._counts[found] = 1
        return found

    def complain(self, problem: str) -> None:
        """Note a problem, with the line of the pipeline that has it."""
        frame: Any = sys._getframe(1)
        while frame and not is_project_file(frame.f_code.co_filename):
            frame = frame.f_back
        place = f" ({os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno})" if frame and self._scope else ""
        self.problems.append(problem + place)

    def _attach(self, call: Call, arguments: dict[str, Any]) -> None:
        for name, value in arguments.items():
            frozen = call.arguments[name] = value if type(value) in SCALARS else self.freezer.freeze(value)
            if frozen is not value or type(value) is Node:
                call.parents += [hole.task for hole in holes_of(frozen) if type(hole) is Node]
        if len(call.parents) > 1:
            call.parents = list(dict.fromkeys(call.parents))
        self.calls.append(call)

    def _expand(self, definition: Pipeline[..., Any], binding: Binding) -> Any:
        before, outer = len(self.problems), self.inherited
        arguments = binding.arguments()
        shown = {name: MASK if binding.signature.param(name).secret else value for name, value in arguments.items()}
        self.pipelines.append(
            (binding.name, {name: self.freezer.freeze(one) for name, one in shown.items()}, binding.origins)
        )
        arguments = {name: self._for_body(binding, name, value) for name, value in arguments.items()}
        if len(self.problems) > before:
            binding.finish()
            raise Abandoned
        target_date = arguments.get(TARGET_DATE, binding.keyword(TARGET_DATE))
        self.inherited = {**outer, "task_version": binding.version()}
        if target_date is not MISSING:
            self.inherited[TARGET_DATE] = binding.converted(_DATE, target_date, typed=True)
            if binding.is_root:
                self.period = self.inherited[TARGET_DATE]
        self._scope.append(f"{self._scope[-1]}/{binding.name}" if self._scope else binding.name)
        was_quiet = not self.captures.may_change_surroundings
        self.captures.enter(definition.func, arguments.values())
        if self.captures.may_change_surroundings:
            if was_quiet and self.calls:
                moment = self.moments.now()._replace(scopes=())
                for call in self.calls:
                    call.moment = moment
            self.moments.watch(self.captures.pipelines.functions)
        try:
            result = binding.signature.call(definition.func, arguments)
        finally:
            self._scope.pop()
            self.inherited = outer
        result = result.result if isinstance(result, Invocation) else result
        self._publish(binding, result)
        binding.finish()
        return result

    def _for_body(self, binding: Binding, name: str, value: object) -> Any:
        """A pipeline's body gets real values and paths. Only tables stay unloaded."""

        def fill(hole: object) -> Any:
            if not isinstance(hole, Source) or hole.kind is Kind.TABLE:
                return getattr(hole, "__dict__", {}).get("value", hole)
            if hole.kind is Kind.PATH:
                as_given = (
                    hints.is_subclass(hole.hint, Target) or not hole.target.is_local or hole.target.config != NO_CONFIG
                )
                return hole.target if as_given else convert.as_path(hole.target.path, hole.hint)
            try:
                return convert.load(hole)
            except (TargetError, UsageError) as error:
                self.complain(f"{binding.name}.{name}: {error}")

        if isinstance(value, Source):
            value = fill(value)
        elif type(value) in (list, tuple, dict, set):
            frozen = self.freezer.freeze(value)
            value = frozen.thaw(fill) if isinstance(frozen, Frozen) else value
        self.secrets.note(binding.signature.param(name), value)
        return value

    def note_secret(self, value: object) -> None:
        self.secrets.update(secrets_in(value, is_secret=True))

    def _publish(self, binding: Binding, result: object) -> None:
        """Name what a pipeline returns, and wire the exports of it."""
        for param, value in named_outputs(binding.signature, result):
            export = export_of(binding, param, binding.name, declarations(value, self._declared))
            config = export.config if export else param.config
            if config != NO_CONFIG and (output := single_output(value)):
                self._declared[output] = config
            if export or binding.is_root:
                call = self.control("collect", {"value": value})
                if export:
                    call.name, call.exports = f"{binding.name}.{param.name}", {0: export}
                if binding.is_root:
                    self.root_outputs[param.name] = Node(call, 0)
