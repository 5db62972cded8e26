"""`dbnd run` in its usual forms, without typer, which takes longer to start than the rest of an unchanged run.

Whatever is not plain, such as help, a mistake or a rare option, is left to typer.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from dbnd_like.cli import arguments
from dbnd_like.launch import once
from dbnd_like.reports import console
from dbnd_like.runner.options import RunOptions

_SHORT = {"-s": "--set", "-m": "--module", "-j": "--jobs"}
_SWITCHES = ("--json", "--force", "--dry-run", "--fail-fast")
_WITH_VALUE = ("--set", "--module", "--jobs", "--executor", "--address", "--env", "--store", "--config")


class PlainRun(NamedTuple):
    name: str
    settings: list[str]
    flags: list[str]  # a task's parameters, as `--top 3`
    options: dict[str, Any]

    def launch(self) -> int:
        options = dict(self.options)
        module, as_json = options.pop("module", None), options.pop("json", False)
        with console.explained(as_json=as_json):
            options["set"] = arguments.parse_settings(self.settings, self.flags)
            return once.launch(self.name, module, RunOptions(**options), as_json=as_json)


def parse(name: str, words: list[str]) -> PlainRun | None:
    run, pending = PlainRun(name, [], [], {}), words[::-1]
    while pending:
        word = pending.pop()
        option, equals, value = _SHORT.get(word, word).partition("=")
        key = option.removeprefix("--").replace("-", "_")
        if word in _SWITCHES:
            run.options[key] = True
        elif option in _WITH_VALUE and (equals or pending):
            value = value if equals else pending.pop()
            if key == "set":
                run.settings.append(value)
            elif key == "jobs" and not (value.isascii() and value.isdigit() and len(value) < 10):
                return None
            else:
                run.options[key] = int(value) if key == "jobs" else value
        elif not word.startswith("-") or (option.startswith("--") and key and key not in arguments.OPTIONS):
            run.flags.append(word)
        else:
            return None
    return run
