"""Calls that overlap, and share a scratch file or a generator that their code does not show."""

import asyncio
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from dbnd_like import RunError, pipeline, task

NOISE = stats.norm()


@task
def numbers():
    yield from range(4)


def test_async_calls_do_not_read_each_others_scratch_file():
    @task(concurrency=4)
    async def echo(number):
        Path("scratch.txt").write_text(str(number))
        await asyncio.sleep(0.02)
        return int(Path("scratch.txt").read_text())

    assert pipeline(lambda: echo(numbers())).dbnd_run().result == [0, 1, 2, 3]


def test_programs_take_turns_at_the_file_that_their_command_writes():
    Path("echo.py").write_text("import sys, time; open(sys.argv[2], 'w').write(sys.argv[3]); time.sleep(0.1)")

    @task(concurrency=4, cache=True)
    def echo(number):
        subprocess.run([sys.executable, "echo.py", "--output", "scratch.txt", str(number)], check=True)
        return int(Path("scratch.txt").read_text())

    assert pipeline(lambda: echo(numbers())).dbnd_run().result == [0, 1, 2, 3]


def test_a_generator_inside_a_librarys_object_is_drawn_from_in_order_and_moves_on_when_reused():
    @task(concurrency=4)
    def draw(number):
        time.sleep(0.02 * (4 - number))
        return NOISE.rvs()

    flow = pipeline(lambda: draw(numbers()))
    *expected, following = stats.norm().rvs(5, random_state=3)
    for status in ("succeeded", "reused"):
        NOISE.random_state = 3
        run = flow.dbnd_run()
        assert (run.result, run.tasks[-1].status, NOISE.rvs()) == (expected, status, following)


def test_the_items_that_take_a_tasks_generator_draw_one_stream():
    @task
    def make():
        return np.random.default_rng(5)

    @task(concurrency=4)
    def draw(number, generator):
        return generator.random()

    np.random.seed(1)
    assert pipeline(lambda: draw(numbers(), make())).dbnd_run().result == list(np.random.default_rng(5).random(4))


def test_one_generator_in_several_items_is_refused():
    @task
    def trials():
        generator = np.random.default_rng(0)
        yield from ((number, generator) for number in range(2))

    with pytest.raises(RunError, match="yields one random generator in several items"):
        trials.dbnd_run()
