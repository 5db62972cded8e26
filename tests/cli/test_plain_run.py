"""`dbnd run` reads its usual forms without typer, and must read them as typer does."""

import random

import pytest
import typer

from dbnd_like.cli import plain_run
from dbnd_like.cli.app import make_app

NAMES = {"as_json": "json", "show_help": "help"}


@pytest.fixture(scope="module")
def command():
    return typer.main.get_command(make_app("run")).commands["run"]


def test_what_is_read_without_typer_is_read_as_typer_reads_it(command):
    options = [option for param in command.params for option in param.opts if option.startswith("-")]
    words = [*options, *(f"{option}={value}" for option in options for value in ("", "2", "a=b"))]
    words += ["a=1", "2", "x", "", "é", "٣", "-5", "-", "--", "--top", "--top=3", "--dry_run", "-j2", "--forc"] * 4
    generator, plain = random.Random(0), 0
    for _ in range(1500):
        typed = generator.choices(words, k=generator.randrange(5))
        if (run := plain_run.parse("flow", typed)) is None:
            continue
        plain += 1
        context = command.make_context("run", ["flow", *typed])
        given = {NAMES.get(name, name): one for name, one in context.params.items() if one not in (None, False, (), [])}
        assert given.pop("name") == run.name
        assert (list(given.pop("settings", ())), context.args, given) == (run.settings, run.flags, run.options), typed
    assert plain > 500


def test_a_usual_run_imports_no_typer(project):
    project.tasks("@task\ndef t(a: int, b: int): return a + b")
    process = project.python("-X", "importtime", "-m", "dbnd_like", "run", "t", "--set", "a=1", "--b", "2")
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.stdout == "3\n"
    assert "dbnd_like.api" in imported and not imported & {"typer", "click", "pydantic"}
