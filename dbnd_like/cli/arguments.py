"""Parameters on the command line: `--set`, `--task-param` flags, and a task's own help."""

from __future__ import annotations

from typing import Any

from dbnd_like.errors import UsageError
from dbnd_like.graph.definitions import Definition
from dbnd_like.graph.description import describe
from dbnd_like.graph.overrides import Flag
from dbnd_like.params import hints
from dbnd_like.params.builder import MISSING
from dbnd_like.project.settings import json_mapping
from dbnd_like.redaction import MASK, redact
from dbnd_like.reports.text import columns, paragraphs
from dbnd_like.runner.options import RunOptions

# Those of `dbnd run` itself.
OPTIONS = tuple(sorted({*RunOptions._fields, "force_task", "keep_task", "help", "json", "module", "watch"} - {"keep"}))


class _Flag(Flag):
    options = OPTIONS


def parse_settings(settings: list[str], flags: list[str]) -> dict[str, Any]:
    values: dict[str, object] = {}
    for setting in settings:
        if setting.lstrip().startswith("{"):
            try:
                given = json_mapping(setting)
            except ValueError as error:
                raise UsageError(
                    f"--set got invalid JSON ({error}). Quote names and text with double quotes."
                ) from None
            for key, value in given.items():
                is_more = isinstance(value, dict) and isinstance(values.get(key), dict)
                values[key] = values[key] | value if is_more else value
            continue
        key, equals, value = setting.partition("=")
        if not equals or not key.strip():
            raise UsageError(f"--set {setting} has no value. Write --set name=value.")
        values[key.strip()] = value
    pending = list(flags)
    while pending:
        flag, equals, value = pending.pop(0).partition("=")
        if not flag.startswith("--"):
            raise UsageError(f"unexpected argument {flag!r}. Give parameters as --set name=value.")
        if not equals:
            value = pending.pop(0) if pending and not pending[0].startswith("--") else "true"
        values[_Flag(flag[2:].replace("-", "_"))] = value
    return values


def task_help(definition: Definition[..., object]) -> str:
    import inspect

    signature = definition.signature
    rows = []
    for param in signature.params.values():
        default = MASK if param.secret else redact(describe(param.default))
        need = "required" if param.default is MISSING else f"default {default}"
        hint = hints.describe(param.hint) + (" | None" if param.optional else "")
        rows.append((param.name, hint, need, param.description))
    outputs = [*signature.places.values(), *([] if signature.returns_nothing else signature.results)]
    rows += [
        (param.name, hints.describe(param.hint), "output", param.description or "a path to write it to")
        for param in outputs
    ]
    return paragraphs(
        f"Usage: dbnd run {definition.name} [--set NAME=VALUE]... [OPTIONS]",
        inspect.cleandoc(definition.__doc__ or ""),
        f"Parameters:\n{columns(rows, '  ')}" if rows else "",
        "For the options, see dbnd run --help.",
    )
