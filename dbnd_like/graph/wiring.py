"""Turning calls of tasks and pipelines into a graph, and collecting all that is wrong with them."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from typing import Any

from dbnd_like.errors import UsageError, suggestion
from dbnd_like.fingerprint.values import SCALARS
from dbnd_like.graph.captures import Captures
from dbnd_like.graph.definitions import CALL_KEYWORDS, Definition, Invocation, Pipeline, Task
from dbnd_like.graph.frozen import Freezer, Frozen, holes_of
from dbnd_like.graph.moments import Moment, Moments
from dbnd_like.graph.nodes import NO_VALUE, Call, Export, Node
from dbnd_like.graph.overrides import SUFFIXES, Overrides
from dbnd_like.graph.secrets import Secrets, read_if_secret
from dbnd_like.graph.sections import unreached
from dbnd_like.params import convert, hints
from dbnd_like.params.builder import MISSING
from dbnd_like.params.fields import changed, takes_mapping
from dbnd_like.params.hints import Kind
from dbnd_like.params.parsing import scalar_parser
from dbnd_like.params.signature import TARGET_DATE, Param, Signature
from dbnd_like.params.source import Source, locate
from dbnd_like.project.origins import is_project_file
from dbnd_like.project.settings import Applied, Settings
from dbnd_like.redaction import MASK, redact_message, secrets_in
from targets import Target, TargetError, formats
from targets.target_config import TargetConfig

_DATE = Param(TARGET_DATE, date)
_NO_CONFIG = TargetConfig()
_DECIDING = ("flag", "within")  # arguments of flow control that are not handed on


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
        self.root_outputs: dict[str, Node] = {}
        self.settings = settings
        self.overrides = overrides
        self.freezer = Freezer()
        self.captures = Captures()
        self.moments = Moments(sys._getframe(1), self.calls)
        self._counts: dict[str, int] = {}
        self._scope: list[str] = []
        self._inherited: dict[str, Any] = {}
        self._declared: dict[tuple[Call, int], TargetConfig] = {}  # by the pipelines that return an output

    def add(self, definition: Definition[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        """Wire one call: a task gives a node, a pipeline whatever its body returns."""
        binding = _Binding(self, definition, args, kwargs, is_root=not self._counts)
        if isinstance(definition, Pipeline):
            return self._expand(definition, binding)
        assert isinstance(definition, Task)
        signature = binding.signature
        arguments = binding.arguments(self._inherited)  # first, since an argument may be a call to wire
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
                or param.config != _NO_CONFIG
                or self.settings.sets_parameters
            ) and (export := binding.export(param, None)):
                call.exports[index] = export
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

    def inherited(self, name: str) -> Any:
        return self._inherited.get(name, MISSING)

    def _attach(self, call: Call, arguments: dict[str, Any]) -> None:
        for name, value in arguments.items():
            frozen = call.arguments[name] = value if type(value) in SCALARS else self.freezer.freeze(value)
            if frozen is not value or type(value) is Node:
                call.parents += [hole.task for hole in holes_of(frozen) if type(hole) is Node]
        if len(call.parents) > 1:
            call.parents = list(dict.fromkeys(call.parents))
        self.calls.append(call)

    def _expand(self, definition: Pipeline[..., Any], binding: _Binding) -> Any:
        before, outer = len(self.problems), self._inherited
        arguments = binding.arguments(outer)
        shown = {name: MASK if binding.signature.param(name).secret else value for name, value in arguments.items()}
        self.pipelines.append(
            (binding.name, {name: self.freezer.freeze(one) for name, one in shown.items()}, binding.origins)
        )
        arguments = {name: self._for_body(binding, name, value) for name, value in arguments.items()}
        if len(self.problems) > before:
            binding.finish()
            raise Abandoned
        target_date = arguments.get(TARGET_DATE, binding.keyword(TARGET_DATE))
        self._inherited = {**outer, "task_version": binding.version()}
        if target_date is not MISSING:
            self._inherited[TARGET_DATE] = binding.converted(_DATE, target_date, typed=True)
            if binding.is_root:
                self.period = self._inherited[TARGET_DATE]
        self._scope.append(f"{self._scope[-1]}/{binding.name}" if self._scope else binding.name)
        was_quiet = not self.captures.may_change_surroundings
        self.captures.enter(definition.func, arguments.values())
        if self.captures.may_change_surroundings:
            moment = self.moments.now()._replace(scopes=()) if was_quiet and self.calls else None
            for call in self.calls if moment else ():
                call.moment = moment
            self.moments.watch(self.captures.pipelines.functions)
        try:
            result = binding.signature.call(definition.func, arguments)
        finally:
            self._scope.pop()
            self._inherited = outer
        result = result.result if isinstance(result, Invocation) else result
        self._publish(binding, result)
        binding.finish()
        return result

    def _for_body(self, binding: _Binding, name: str, value: Any) -> Any:
        """A pipeline's body gets real values and paths. Only tables stay unloaded."""

        def fill(hole: Any) -> Any:
            if not isinstance(hole, Source) or hole.kind is Kind.TABLE:
                return getattr(hole, "__dict__", {}).get("value", hole)
            if hole.kind is Kind.PATH:
                as_given = (
                    hints.is_subclass(hole.hint, Target) or not hole.target.is_local or hole.target.config != _NO_CONFIG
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

    def note_secret(self, value: Any) -> None:
        self.secrets.update(secrets_in(value, is_secret=True))

    def _publish(self, binding: _Binding, result: Any) -> None:
        """Name what a pipeline returns, and wire the exports of it."""
        for param, value in _named_outputs(binding.signature, result):
            export = binding.export(param, binding.name, self._declarations(value))
            config = export.config if export else param.config
            if config != _NO_CONFIG and (output := _single_output(value)):
                self._declared[output] = config
            if export or binding.is_root:
                call = self.control("collect", {"value": value})
                if export:
                    call.name, call.exports = f"{binding.name}.{param.name}", {0: export}
                if binding.is_root:
                    self.root_outputs[param.name] = Node(call, 0)

    def _declarations(self, value: Any) -> Iterator[TargetConfig]:
        """How the tasks that may have made a value, or the pipelines that handed it on, say that it is written."""
        pending, seen = [value], set()
        while pending:
            output = _single_output(pending.pop())
            if output is None or output in seen:
                continue
            seen.add(output)
            call, index = output
            if output in self._declared:
                yield self._declared[output]
            elif call.control in ("gate", "merge", "gather"):
                routed = (argument for name, argument in call.arguments.items() if name not in _DECIDING)
                pending += (hole for argument in routed for hole in holes_of(argument))
            elif not call.control and index < len(results := call.definition.signature.results):
                yield call.exports[index].config if index in call.exports else results[index].config


def _single_output(value: Any) -> tuple[Call, int] | None:
    if not isinstance(value, Node) or (value.output is None and len(value.task.output_names) > 1):
        return None
    return value.task, value.output or 0


def _named_outputs(signature: Signature, result: Any) -> list[tuple[Param, Any]]:
    declared = signature.results
    members: dict[str, Any] = {}
    if isinstance(result, Node) and result.output is None and len(result.task.output_names) > 1:
        members = {result.task.output_names[node.output or 0]: node for node in result}
    elif isinstance(result, tuple):
        members = dict(
            zip(getattr(result, "_fields", ()) or [f"result_{n + 1}" for n in range(len(result))], result, strict=True)
        )
    elif isinstance(result, dict) and all(isinstance(key, str) for key in result):
        members = {key: value for key, value in result.items() if isinstance(value, Node)}
    if len(declared) > 1 and len(declared) == len(members):
        numbered = declared[0].name == "result_1" and declared[0].config == _NO_CONFIG
        if not numbered:
            return list(zip(declared, members.values(), strict=True))
    whole = declared[0] if len(declared) == 1 else Param("result")
    return [(whole, result), *((Param(name), value) for name, value in members.items() if name != whole.name)]


class _Binding:
    """Where each argument of one call comes from: `--set`, the code, the environment, the settings, its default."""

    def __init__(
        self,
        graph: Graph,
        definition: Definition[..., Any],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        is_root: bool,
    ):
        self.graph = graph
        self.definition = definition
        self.signature = definition.signature
        self.is_root = is_root
        self.origins: dict[str, str] = {}
        self.given = self.signature.name_arguments(args, dict(kwargs))
        self.base_name = (
            str(self.given.pop("task_name", None) or definition.name)
            if "task_name" not in self.signature.params
            else definition.name
        )
        self.name = graph.unique(self.base_name)
        self._is_configured = bool(graph.overrides.values) or graph.settings.sets_parameters
        self._owners = list(dict.fromkeys((self.name, self.base_name, definition.name))) if self._is_configured else []
        self._asked: set[str] = set()
        if is_root:
            mappings = [name for name, param in self.signature.params.items() if takes_mapping(param.hint)]
            options = [f"{name}__options" for name in self.signature.params]
            graph.settings.begin_wiring({*mappings, *options} - {self.name})
        if self._is_configured:
            graph.settings.use.tasks.update(self._owners)

    def arguments(self, inherited: dict[str, Any]) -> dict[str, Any]:
        found = {}
        for name, param in self.signature.params.items():
            value, typed, folder = self._lookup(name)
            if value is MISSING and name == TARGET_DATE:
                value = inherited.get(name, date.today() if param.default is MISSING else MISSING)
            if self.graph.overrides.values and takes_mapping(param.hint):
                value, typed = self._with_fields(param, value, typed, folder)
            if value is MISSING:
                value, self.origins[name] = param.default, "default"
                if value is MISSING:
                    key = name if self.is_root else f"{self.name}.{name}"
                    self.graph.complain(f"{self.name} needs a value for {name!r}. Pass it, or use --set {key}=...")
                    continue
                if not (
                    isinstance(value, str | os.PathLike)
                    or (param.kind is Kind.VALUE and isinstance(value, list) and value)
                ):
                    found[name] = value
                    continue
            if param.secret:
                self.graph.note_secret(value)
            if type(value) is str and NO_VALUE in value:
                self.graph.complain(
                    f"{self.name}.{name} is text made from a node, which has no value yet. Do that in a task."
                )
            if (type(value) is param.hint and param.hint in (int, float, bool)) or (
                param.kind is Kind.ANY and type(value) in SCALARS and not typed
            ):
                found[name] = value
            else:
                found[name] = self.converted(param, value, typed, folder)
        if self.signature.extra:
            taken = (*self.signature.output_names, *CALL_KEYWORDS)
            for name in [name for name in self.given if name not in taken]:
                value, typed, folder = self._lookup(name)
                found[name] = self.converted(self.signature.param(name), value, typed, folder)
        if self._is_configured:
            for name in found.keys() & self.origins.keys():
                param = self.signature.param(name)
                if self.origins[name] != "default" and param.significant:
                    self.graph.settings.use.applied[f"{self.name}.{name}"] = Applied(found[name], param.default)
        return found

    def _with_fields(self, param: Param, value: Any, typed: bool, folder: str | None) -> tuple[Any, bool]:
        """The argument, with the fields that `--set` gives it, and whether it is still as it was typed."""
        whole = param.default if value is MISSING else value
        changes = self.graph.overrides.take_fields(self._owners, param.name, self.is_root, whole)
        if not changes:
            return value, typed
        self.origins[param.name] = "--set"
        if param.secret:
            self.graph.note_secret([given for _, given in changes])
        if isinstance(whole, type):  # a mark for a value that has to be given
            whole = MISSING
        elif value is not MISSING or isinstance(whole, str):
            whole = self.converted(param, whole, typed, folder)
        try:
            return changed(convert.load(whole) if isinstance(whole, Source) else whole, param.hint, changes), False
        except (TargetError, convert.BadValue) as error:
            problem = f"{self.name}.{param.name}{getattr(error, 'where', '')}: {error}"
            self.graph.complain(redact_message(problem, self.graph.secrets))
            return whole, False

    def converted(self, param: Param, value: Any, typed: bool = False, folder: str | None = None) -> Any:
        if isinstance(value, Invocation):
            value = (
                value.result if value.result is not None else self.graph.add(value.definition, value.args, value.kwargs)
            )
        if isinstance(value, Node):
            self._check_wiring(param, value)
            return value
        try:
            value = convert.convert(value, param, typed=typed, folder=folder)
            value = read_if_secret(param, value)
        except TargetError as error:
            self.graph.complain(f"{self.name}.{param.name}: {error}")
            return None
        except convert.BadValue as error:
            problem = f"the value is not a valid {hints.describe(param.hint)}." if param.secret else str(error)
            self.graph.complain(redact_message(f"{self.name}.{param.name}{error.where}: {problem}", self.graph.secrets))
            return None
        if param.kind is not Kind.ANY and (isinstance(value, Source) or param.kind is Kind.TABLE):
            override = self._format_override(param.name)
            if (options := self.keyword(f"{param.name}__options")) is not MISSING:
                options = self.converted(Param(f"{param.name}__options", dict[str, Any]), options, typed=True) or {}
                override = override._replace(load_options=dict.fromkeys(formats.format_names(), options))
            if isinstance(value, Source) and override is not _NO_CONFIG:
                value = Source(Target(value.target.paths, value.target.config.overridden_by(override)), value.hint)
        return value

    def keyword(self, name: str) -> Any:
        value = self._lookup(name)[0] if self.given or self._is_configured else MISSING
        if name in self.origins:
            self.graph.settings.use.applied[f"{self.name}.{name}"] = Applied(value)
        return value

    def version(self) -> str:
        given = MISSING if "task_version" in self.signature.params else self.keyword("task_version")
        if given is MISSING:
            given = self.graph.inherited("task_version")
        return "" if given is MISSING or given is None else str(given)

    def export(self, param: Param, folder_name: str | None, declared: Iterable[TargetConfig] = ()) -> Export | None:
        """`declared` is what the makers of a pipeline's result say of it."""
        is_place = param.name in self.signature.places
        path, _, folder = (MISSING, False, None) if param.name in self.signature.params else self._lookup(param.name)
        config = param.config.overridden_by(self._format_override(param.name))
        if path is MISSING or path is None:
            path = param.default if param.default not in (MISSING, None) else None
        if path is None:
            if not (is_place or config.format):
                return None
            return Export(folder_name, param.name, None, self._completed(param, config, "", declared))
        if not isinstance(path, str | os.PathLike) or path == "":
            self.graph.complain(f"{self.name}.{param.name} is an output. Give the path to write it to.")
            return None
        place = locate(path, config, folder)
        place = Target(place.paths, self._completed(param, place.config, place.path, declared))
        if param.name in self.origins and param.name not in self.signature.params:
            self.graph.settings.use.applied[f"{self.name}.{param.name}"] = Applied(Source(place, Target))
        if not is_place and not place.path.endswith("/") and formats.detect(place.path, place.config)[0] is None:
            self.graph.complain(
                f"{self.name}.{param.name}: cannot tell the format of {path} from its extension. "
                f"Use an extension such as .csv, or --set {self.name}.{param.name}__target=csv."
            )
        return Export(folder_name, param.name, place.path, place.config)

    def _completed(self, param: Param, own: TargetConfig, path: str, declared: Iterable[TargetConfig]) -> TargetConfig:
        """`own`, with the declared options, and the declared format unless it or the path names one."""
        others = [one for one in declared if one != _NO_CONFIG]
        if not others:
            return own
        if found := formats.detect(path.rstrip("/"), own)[0]:
            named = found.name
            options = (one.save_options[named] for one in others if named in one.save_options)
            others = [TargetConfig(save_options={named: one}) for one in options]
        first, *rest = [one.overridden_by(own) for one in others] or [own]
        if all(one == first for one in rest):
            return first
        if not own.save_options:
            self.graph.complain(
                f"{self.name}.{param.name} comes from tasks that declare different ways to save it. "
                "Declare one for the pipeline, with @pipeline(result=output...)."
            )
        return own

    def finish(self) -> None:
        """Complain of arguments and settings that nothing has asked for."""
        if not (self.given or self._is_configured or self.is_root):
            return
        self.keyword(TARGET_DATE)
        known = [*self.signature.params, *self.signature.output_names]
        for name in self.given:
            if name not in known:
                self.graph.complain(f"{self.name} has no parameter {name!r}. {suggestion(name, self.signature.params)}")
        if self._is_configured:
            self._check_settings(known)
        if self.is_root and not self.graph.problems:  # after a problem, not all calls may be wired
            for message, is_error in unreached(self.graph.settings, self.name, self.signature.params, self.origins):
                (self.graph.problems if is_error else self.graph.settings.use.warnings).append(message)

    def _check_settings(self, known: list[str]) -> None:
        settings = self.graph.settings
        files = [name for name in known if name not in self.signature.params or self._may_be_file(name)]
        usable = {*known, *self._asked, *(f"{name}{suffix}" for name in files for suffix in SUFFIXES)}
        for owner in self._owners:
            for name, origin in settings.given_to(owner, is_root=self.is_root, known=usable):
                if name not in usable:
                    self.graph.complain(f"{origin}: {owner} has no parameter {name!r}. {suggestion(name, known)}")
            mapping = settings.config and settings.config.root.get(owner)
            if settings.config and isinstance(mapping, dict) and mapping.keys() & usable:
                self.graph.complain(
                    f"{settings.config.name}: {owner} could mean the task, or the parameter of that name. "
                    "Give the call another task_name=."
                )

    def _may_be_file(self, name: str) -> bool:
        param = self.signature.params[name]
        return param.kind is not Kind.ANY and scalar_parser(param.hint) is None

    def _lookup(self, name: str) -> tuple[Any, bool, str | None]:
        """A value, whether it was typed as text would be, and the folder that its paths start from."""
        in_code = self.given.pop(name, MISSING)
        if not self._is_configured:
            return in_code, False, None
        self._asked.add(name)
        param = self.signature.params.get(name)
        replaced = param.default if param and in_code is MISSING else in_code
        if (value := self.graph.overrides.take(self._owners, name, self.is_root, replaced)) is not MISSING:
            self.origins[name] = "--set"
            return value, True, None
        setting = self.graph.settings.parameter(self._owners, name, is_root=self.is_root)
        if setting is None:
            return in_code, False, None
        use, met = self.graph.settings.use, (self.definition.name, name, setting.origin)
        use.taken[met] = use.taken.get(met, False) or in_code is MISSING
        if in_code is not MISSING:
            return in_code, False, None
        self.origins[name] = setting.origin
        return setting.value, True, setting.folder

    def _format_override(self, name: str) -> TargetConfig:
        word = self.keyword(f"{name}__target")
        if word is MISSING:
            return _NO_CONFIG
        if (config := formats.named(str(word))) is None:
            self.graph.complain(
                f"{self.name}.{name}: {word!r} is not a format. {suggestion(str(word), formats.format_names())}"
            )
        return config or _NO_CONFIG

    def _check_wiring(self, param: Param, node: Node) -> None:
        producer = node.task
        if producer.control or param.inferred or param.kind is Kind.ANY:
            return
        signature = producer.definition.signature
        outputs = [*signature.results, *signature.places.values()]
        if node.output is None and len(outputs) > 1:
            return
        produced = outputs[node.output or 0]
        if not produced.is_output or produced.name not in signature.places:
            problem = hints.mismatch(produced.hint, param.hint)
            if problem:
                self.graph.complain(f"{self.name}.{param.name} cannot take the result of {producer.name}: {problem}")
