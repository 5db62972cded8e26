"""Seeded runs in which tasks fail, and the handle is cancelled and retried, at random moments."""

import random
from collections.abc import Iterator

import pytest

from dbnd_like import pipeline, task
from dbnd_like.api import prepare
from dbnd_like.flow_control import branch, gather
from dbnd_like.runner.listener import Listener
from dbnd_like.runner.options import RunOptions


def unlucky():
    if random.random() < 0.15:
        raise ConnectionError


@task(retries=1)
def upto(n: int) -> Iterator[int]:
    yield from range(n)
    unlucky()


@task(retries=1)
def square(x: int) -> int:
    unlucky()
    return x * x


@task
def total(values: list[int]) -> int:
    unlucky()
    return sum(values)


@pipeline
def flow():
    outer = branch([3, 0, 6, 3, 9])
    return gather(total(gather(square(upto(outer)), within=outer)))


class Meddler(Listener):
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.left = 6

    def run_started(self, execution):
        self.execution = execution

    def job_started(self, job):
        if self.left and self.random.random() < 0.2:
            self.left -= 1
            for action in self.random.choices(["cancel", "retry"], k=self.random.randint(1, 2)):
                getattr(self.execution, action)()

    job_finished = job_started


@pytest.mark.parametrize("executor", ["inline", "threads"])
@pytest.mark.parametrize("seed", range(8))
def test_retrying_until_it_succeeds_gives_the_plain_result(seed, executor):
    random.seed(seed)
    options = RunOptions(executor=executor, jobs=3, fail_fast=seed % 3 == 0, force=seed % 2 == 0)
    execution = prepare(flow.task(), options, [Meddler(seed)]).start()
    for _ in range(100):
        run = execution.wait(60)
        assert not {one.status for one in run.jobs} & {"pending", "running"}
        if run.status == "succeeded":
            break
        execution.retry()
    assert run.result == [5, 0, 55, 5, 204]
