import random

import pytest

from dbnd_like import PlanError, pipeline, task
from dbnd_like.graph.ordering import in_order


def test_only_what_has_to_wait_moves():
    assert in_order({"a": "c", "b": "", "c": "", "d": ""}) == list("bcad")


def test_each_comes_after_what_it_needs():
    chosen = random.Random(0)
    for _ in range(50):
        needs = {n: chosen.sample(range(n), min(n, 2)) for n in range(12)}
        assert in_order(needs) == list(needs)
        order = in_order(dict(chosen.sample(list(needs.items()), 12)))
        assert all(order.index(needed) < order.index(n) for n in needs for needed in needs[n])


def test_a_cycle_among_tasks_is_shown_as_a_path():
    @task
    def step(before=None):
        return before

    @pipeline
    def looped():
        first = step(task_name="a")
        first.task.set_upstream(step(step(first, task_name="b"), task_name="c"))

    with pytest.raises(PlanError, match="wait for each other: a -> b -> c -> a"):
        looped.task().run()
