"""The outputs of a call: what they are named, and where and how they are exported."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dbnd_like.graph.binding import NO_CONFIG, Binding
from dbnd_like.graph.frozen import holes_of
from dbnd_like.graph.nodes import Call, Export, Node
from dbnd_like.params.builder import MISSING
from dbnd_like.params.signature import Param, Signature
from dbnd_like.params.source import Source, locate
from dbnd_like.project.settings import Applied
from targets import Target, formats
from targets.target_config import Options, TargetConfig

_DECIDING = ("flag", "within")  # arguments of flow control that are not handed on

Output = tuple[Call, int]


def export_of(
    binding: Binding, param: Param, folder_name: str | None, declared: Iterable[TargetConfig] = ()
) -> Export | None:
    """`declared` is what the makers of a pipeline's result say of it."""
    graph, label = binding.graph, f"{binding.name}.{param.name}"
    is_place, is_argument = param.name in binding.signature.places, param.name in binding.signature.params
    path, _, folder = (MISSING, False, None) if is_argument else binding.lookup(param.name)
    config = param.config.overridden_by(binding.format_override(param.name))
    options = {} if is_argument else binding.options_override(param.name)
    if path is MISSING or path is None:
        path = param.default if param.default not in (MISSING, None) else None
    if path is None:
        if config.format == "db" or (options and not config.format):
            graph.complain(
                f"{label} has nowhere to go. Give it a path or a table: --set {label}=db://CONNECTION/TABLE."
            )
        if not (is_place or config.format):
            return None
        config = _completed(binding, param, _with_options(config, "", options), "", declared)
        return Export(folder_name, param.name, None, config, param.overwrites)
    if isinstance(path, Node) and folder_name is None:
        return Export(None, param.name, os.getcwd(), _with_options(config, "", options), namer=path, is_per_job=True)
    if not isinstance(path, str | os.PathLike) or path == "":
        graph.complain(f"{label} is an output. Give the path to write it to.")
        return None
    place = locate(path, config, folder)
    place = Target(
        place.paths, _completed(binding, param, _with_options(place.config, place.path, options), place.path, declared)
    )
    if is_place and place.has_tables:
        graph.complain(f"{label} is a file, and {path} is a table. Return a DataFrame, and export that.")
    if param.name in binding.origins and not is_argument:
        graph.settings.use.applied[label] = Applied(Source(place, Target))
    if not is_place and not place.path.endswith("/") and formats.detect(place.path, place.config)[0] is None:
        graph.complain(
            f"{label}: cannot tell the format of {path} from its extension. "
            f"Use an extension such as .csv, or --set {label}__target=csv."
        )
    return Export(folder_name, param.name, place.path, place.config)


def _with_options(config: TargetConfig, path: str, options: Options) -> TargetConfig:
    """With the save options of `--set`, under the format that is written, if that is known yet."""
    if not options:
        return config
    found = formats.detect(path.rstrip("/"), config)[0]
    return config.overridden_by(TargetConfig(save_options={found.name: options[found.name]} if found else options))


def _completed(
    binding: Binding, param: Param, own: TargetConfig, path: str, declared: Iterable[TargetConfig]
) -> TargetConfig:
    """`own`, with the declared options, and the declared format unless it or the path names one."""
    others = [one for one in declared if one != NO_CONFIG]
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
        binding.graph.complain(
            f"{binding.name}.{param.name} comes from tasks that declare different ways to save it. "
            "Declare one for the pipeline, with @pipeline(result=output...)."
        )
    return own


def declarations(value: object, by_pipelines: Mapping[Output, TargetConfig]) -> Iterator[TargetConfig]:
    """How the tasks that may have made a value, or the pipelines that handed it on, say that it is written."""
    pending, seen = [value], set()
    while pending:
        output = single_output(pending.pop())
        if output is None or output in seen:
            continue
        seen.add(output)
        call, index = output
        if output in by_pipelines:
            yield by_pipelines[output]
        elif call.control in ("gate", "merge", "gather"):
            routed = (argument for name, argument in call.arguments.items() if name not in _DECIDING)
            pending += (hole for argument in routed for hole in holes_of(argument))
        elif not call.control and index < len(results := call.definition.signature.results):
            yield call.exports[index].config if index in call.exports else results[index].config


def single_output(value: object) -> Output | None:
    if not isinstance(value, Node) or (value.output is None and len(value.task.output_names) > 1):
        return None
    return value.task, value.output or 0


def named_outputs(signature: Signature, result: object) -> list[tuple[Param, Any]]:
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
        numbered = declared[0].name == "result_1" and declared[0].config == NO_CONFIG
        if not numbered:
            return list(zip(declared, members.values(), strict=True))
    whole = declared[0] if len(declared) == 1 else Param("result")
    return [(whole, result), *((Param(name), value) for name, value in members.items() if name != whole.name)]
