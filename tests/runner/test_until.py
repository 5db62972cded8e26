import random
from pathlib import Path

import pytest

from dbnd_like import PlanError, RunError, load_run, pipeline, task
from dbnd_like.flow_control import branch, gather


@task
def double(n: int) -> int:
    return 2 * n


@task(result="low,high")
def bounds(numbers: list[int]):
    return min(numbers), max(numbers)


@task
def size(file: Path) -> int:
    return len(file.read_text())


@pipeline
def everything():
    size("missing.txt")
    low, _ = bounds(gather(double(branch([1, 2]))))
    return double(low, task_name="last")


def names(run):
    return [one.name for one in run.tasks]


def test_only_what_the_task_needs_is_run():
    run = everything.task().run(until="bounds")
    assert (run.result, names(run)) == ((2, 4), ["double[0]", "double[1]", "bounds"])
    assert run.outputs["high"].load() == 4 and load_run(run.id).result == (2, 4)
    assert everything.task().run(until="last").result == 4


def test_a_task_with_items_or_several_calls_gives_a_list():
    run = everything.task().run(until="double")
    assert run.result == load_run(run.id).result == [[2, 4], 4]


def test_mistakes():
    with pytest.raises(PlanError, match="no task 'bound' to run until. Did you mean 'bounds'"):
        everything.task().run(until="bound")
    with pytest.raises(PlanError, match="missing.txt"):
        everything.task().run(until="size")


def test_an_earlier_task_that_seeds_or_draws_is_needed():
    @task
    def seed() -> None:
        random.seed(5)

    @task
    def draw(n: int) -> float:
        return random.random()

    @pipeline
    def drawing():
        seed(), double(1), draw(1), draw(2, task_name="second"), draw(3)

    plain = random.Random(5)
    run = drawing.task().run(until="second")
    assert (run.result, names(run)) == ([plain.random(), plain.random()][1], ["seed", "draw", "second"])


def test_failed_items_are_left_out_only_if_the_pipeline_does_that(project):
    @task
    def invert(n: int) -> float:
        return 1 / n

    @pipeline
    def inverses(skip: bool):
        return gather(double(invert(branch([1, 0, 2]))), skip_failed=skip)

    assert inverses.task(True).run(until="invert").result == [1, 0.5]
    with pytest.raises(RunError):
        inverses.task(False).run(until="invert")


def test_in_a_flow(project, dbnd):
    project.write("steps.py", "def count():\n    yield from (1, 2)\ndef fail(n):\n    raise ValueError(n)\n")
    tasks = "  count: {function: steps.count}\n  fail: {function: steps.fail, input: count, args: {n: !Py $BATCH }}"
    project.write("flow.yml", f"tasks:\n{tasks}\n")
    assert dbnd.json("run", "flow.yml", "--until", "count")["result"] == [1, 2]
