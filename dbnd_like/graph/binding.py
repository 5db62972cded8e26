"""Where each argument of one call comes from: `--set`, the code, the environment, the settings, its default."""

from __future__ import annotations

import os
from collections.abc import Mapping
from datetime import date
from typing import Any, Protocol

from dbnd_like.errors import suggestion
from dbnd_like.fingerprint.values import SCALARS
from dbnd_like.graph.definitions import CALL_KEYWORDS, Definition, Invocation
from dbnd_like.graph.nodes import NO_VALUE, Node
from dbnd_like.graph.overrides import SUFFIXES, Overrides
from dbnd_like.graph.secrets import Secrets, read_if_secret
from dbnd_like.graph.sections import unreached
from dbnd_like.params import convert, hints
from dbnd_like.params.builder import MISSING
from dbnd_like.params.fields import changed, takes_mapping
from dbnd_like.params.hints import Kind
from dbnd_like.params.parsing import scalar_parser
from dbnd_like.params.signature import TARGET_DATE, Param
from dbnd_like.params.source import Source
from dbnd_like.project.settings import Applied, Settings
from dbnd_like.redaction import redact_message
from targets import Target, TargetError, formats
from targets.target_config import Options, TargetConfig

NO_CONFIG = TargetConfig()


class Wired(Protocol):
    """What a binding needs of the graph that its call goes into."""

    settings: Settings
    overrides: Overrides
    secrets: Secrets
    problems: list[str]
    inherited: dict[str, Any]

    def add(self, definition: Definition[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any: ...
    def unique(self, name: str) -> str: ...
    def complain(self, problem: str) -> None: ...
    def note_secret(self, value: object) -> None: ...


class Binding:
    def __init__(
        self,
        graph: Wired,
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
            options = [f"{name}__options" for name in (*self.signature.params, *self.signature.output_names)]
            graph.settings.begin_wiring({*mappings, *options} - {self.name})
        if self._is_configured:
            graph.settings.use.tasks.update(self._owners)

    def arguments(self) -> dict[str, Any]:
        found = {}
        for name, param in self.signature.params.items():
            value, typed, folder = self.lookup(name)
            if value is MISSING and name == TARGET_DATE:
                value = self.graph.inherited.get(name, date.today() if param.default is MISSING else MISSING)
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
                value, typed, folder = self.lookup(name)
                found[name] = self.converted(self.signature.param(name), value, typed, folder)
        if self._is_configured:
            for name in found.keys() & self.origins.keys():
                param = self.signature.param(name)
                if self.origins[name] != "default" and param.significant:
                    self.graph.settings.use.applied[f"{self.name}.{name}"] = Applied(found[name], param.default)
        return found

    def _with_fields(self, param: Param, value: object, typed: bool, folder: str | None) -> tuple[Any, bool]:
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

    def converted(self, param: Param, value: object, typed: bool = False, folder: str | None = None) -> Any:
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
            override = self.format_override(param.name)
            if options := self.options_override(param.name):
                override = override._replace(load_options=options)
            if isinstance(value, Source) and override is not NO_CONFIG:
                value = Source(Target(value.target.paths, value.target.config.overridden_by(override)), value.hint)
        return value

    def keyword(self, name: str) -> Any:
        value = self.lookup(name)[0] if self.given or self._is_configured else MISSING
        if name in self.origins:
            self.graph.settings.use.applied[f"{self.name}.{name}"] = Applied(value)
        return value

    def version(self) -> str:
        given = MISSING if "task_version" in self.signature.params else self.keyword("task_version")
        if given is MISSING:
            given = self.graph.inherited.get("task_version", MISSING)
        return "" if given is MISSING or given is None else str(given)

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

    def lookup(self, name: str) -> tuple[Any, bool, str | None]:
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

    def format_override(self, name: str) -> TargetConfig:
        word = self.keyword(f"{name}__target")
        if word is MISSING:
            return NO_CONFIG
        if (config := formats.named(str(word))) is None:
            self.graph.complain(
                f"{self.name}.{name}: {word!r} is not a format. {suggestion(str(word), formats.format_names())}"
            )
        return config or NO_CONFIG

    def options_override(self, name: str) -> Options:
        """The load options of an input or the save options of an output, for whichever format it has."""
        if (options := self.keyword(f"{name}__options")) is MISSING:
            return {}
        options = self.converted(Param(f"{name}__options", dict[str, Any]), options, typed=True) or {}
        return dict.fromkeys(formats.format_names(), options)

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
