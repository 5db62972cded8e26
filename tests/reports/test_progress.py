"""The bar of a long fan-out."""

import io
import re
import sys
import time

import pytest

from dbnd_like import pipeline, task
from dbnd_like.flow_control import branch, gather
from dbnd_like.reports import progress


@task(local=True)
def check(number: int) -> int:
    if number % 20 == 3:
        raise ValueError(number)
    return number


class Screen(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def log(project, dbnd, monkeypatch):
    """The bars that a run writes to a pipe, if it writes one after every call."""
    monkeypatch.setattr(progress, "_BARS_AFTER_SECONDS", 0)
    monkeypatch.setattr(progress, "_LONGEST_SILENCE_SECONDS", 0)

    def log(body):
        source = "from dbnd_like.flow_control import branch\n@task\ndef ask(n): return 1 // (n != 3)\n"
        project.tasks(
            f"{source}@task\ndef below(n):\n    for one in range(n): yield one\n@pipeline\ndef flow(): {body}"
        )
        return re.findall(r"(?m)^running (.*)$", dbnd("run", "flow", code=1))

    return log


@pytest.mark.parametrize(
    ("body", "start"),
    [
        ("return ask(branch(range(100)))", "ask [############--------] 59/100 done, 1 failed, "),
        ("return [ask(n) for n in range(100)]", "ask [############--------] 59/100 done, 1 failed, "),
        ("return ask(below(branch([40, 40, 40])))", "ask [##########----------] 58/120 done, 2 failed, "),
    ],
)
def test_a_log_gets_done_failed_rate_and_time_left(log, body, start):
    assert re.fullmatch(re.escape(start) + r"[\d,.]+/(s|min), [\d.]+ (m?s|min) left", log(body)[9])


def test_a_generator_that_has_not_ended_gives_no_total(log):
    assert re.fullmatch(r"ask 50 done, 1 failed, [\d,.]+/(s|min)", log("return ask(below(100))")[0])


def test_a_terminal_shows_the_bar_while_a_call_goes_on(monkeypatch):
    monkeypatch.setattr(sys, "stderr", Screen())
    monkeypatch.setenv("TERM", "xterm")

    @task(cache=False)
    def wait(number: int) -> int:
        deadline = time.monotonic() + 30
        while number == 5 and "check [############--------] 5/10 done, 1 failed" not in sys.stderr.getvalue():
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return number

    flow = pipeline(lambda: gather(wait(check(branch(range(10)))), skip_failed=True))
    assert flow.dbnd_run().result == [0, 1, 2, 4, 5, 6, 7, 8, 9]
