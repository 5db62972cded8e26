"""What a shell is offered at Tab."""

import os
import shutil
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from dbnd_like import task
from dbnd_like.cli.app import make_app


@pytest.fixture
def complete(project):
    project.tasks("""
        open("imported", "w").close()

        @task
        def fit(train: list, alpha: float = 1.0): ...

        @task
        def unused(size: int): ...

        @pipeline
        def inner(rows):
            return fit(rows)

        @pipeline
        def predict(data: Path, *, days: int = 7):
            return inner(data)
    """)
    project.tasks("@task\ndef unused(other: int): ...", "more.py")
    project.write("broken.py", "@task\ndef (")

    def offered(line):
        words = line.split(" ")
        variables = {"_DBND_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(len(words) - 1)}
        process = CliRunner().invoke(make_app(), env=variables, prog_name="dbnd", catch_exceptions=False)
        assert not process.stderr
        assert not (project / "imported").exists()
        return process.stdout.split()

    return offered


def test_task_names(complete):
    assert complete("dbnd run ") == ["more.py:unused", "fit", "tasks.py:unused", "inner", "predict"]
    assert complete("dbnd run predict --force-task ") == ["predict", "inner", "fit"]


def test_parameter_names(complete):
    assert complete("dbnd run predict --set ") == ["data=", "days=", "inner.rows=", "fit.train=", "fit.alpha="]
    assert complete("dbnd run predict -s days=1 -s fit.") == ["fit.train=", "fit.alpha="]
    assert complete("dbnd run tasks.py:unused --set ") == ["size=", "size=..."]
    assert complete("dbnd run predict --set data=mo") == ["data=more.py"]
    assert complete("dbnd run nothing --set ") == []


def test_runs_and_their_tasks(complete):
    @task
    def count() -> int:
        return 1

    assert (complete("dbnd show "), complete("dbnd show last ")) == (["last"], [])
    odd, run = count.task(task_name="two words; more").run(), count.dbnd_run()
    assert complete("dbnd show ") == complete("dbnd diff last ") == ["last", "count", run.id, odd.id]
    assert (complete("dbnd show last "), complete("dbnd show last~1 ")) == (["count"], [])


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
def test_the_script_works_in_bash(project, complete):
    script = project.dbnd(env={"_DBND_COMPLETE": "source_bash"}).stdout
    script += '\nCOMP_WORDS=(dbnd run pre); COMP_CWORD=2; _dbnd_completion dbnd; echo "${COMPREPLY[@]}"'
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    shell = subprocess.run(["bash", "-c", script], env={**os.environ, "PATH": path}, capture_output=True, text=True)
    assert shell.stdout == "predict\n"
    assert not (project / "imported").exists()
