"""Edits of the computed nodes of a scenario that is made from a pipeline."""

import pytest

import dbnd_like.scenarios as tp
from dbnd_like import PlanError

SOURCE = """
from dbnd_like.flow_control import branch, gather, ifthen

@task
def double(n: int) -> int: return 2 * n

@task
def total(values) -> int: return sum(values)

@task(result="low,high")
def around(n: int): return n - 1, n + 1

@pipeline
def chain(n: int = 1):
    a = double(n)
    b = double(a)
    return {"a": a, "b": b, "c": total([a, b]), "also": a}

@pipeline
def parts(n: int = 5, whole: bool = False):
    both = around(n)
    return {"low": both.low, "sum": total(both if whole else [both.low, both.high])}

@pipeline
def items(n: int = 2):
    each = double(branch(range(n)))
    listed = gather(each)
    return {"each": each, "listed": listed, "sum": total(listed), "more": total(gather(double(each)))}

@pipeline
def sometimes(n: int = 1):
    a = double(ifthen(n, lambda n: n > 0).then)
    return {"a": a, "b": double(a)}
"""


@pytest.fixture
def submitted(project, monkeypatch):
    project.tasks(SOURCE, "edited.py")
    monkeypatch.syspath_prepend(project.root)

    def make(name, **inputs):
        import edited

        scenario = tp.create_scenario(getattr(edited, name), **inputs)
        scenario.submit()
        return scenario

    return make


def values(scenario, *names, **options):
    scenario.submit(**options)
    return [scenario.data_nodes[name].read() for name in names]


def test_the_tasks_below_take_an_edit_until_its_task_has_something_new(submitted):
    scenario, other = submitted("chain"), submitted("chain")
    scenario.a.write(10)
    assert values(scenario, *"abc", jobs=2) == [10, 20, 30]
    assert scenario.result.read() == {"a": 10, "b": 20, "c": 30, "also": 10}
    assert {task.status for task in scenario.submit().tasks} == {"reused"}
    assert values(other, *"abc") == [2, 4, 6]
    scenario.b.write(7)
    assert values(scenario, *"abc") == [10, 7, 17]
    scenario.n.write(3)
    assert values(scenario, *"abc") == [6, 12, 18]
    scenario.a.write(10)
    assert values(scenario, *"abc", force=True) == [6, 12, 18]


def test_one_of_several_outputs_and_a_gathered_list(submitted):
    scenario = submitted("parts")
    scenario.low.write(100)
    assert values(scenario, "low", "sum") == [100, 106]
    scenario = submitted("items")
    scenario.listed.write([5, 6])
    assert values(scenario, "each", "sum", "more") == [[0, 2], 11, 4]


def test_a_side_that_is_no_longer_taken_is_skipped(submitted):
    scenario = submitted("sometimes")
    scenario.a.write(10)
    assert values(scenario, "a", "b") == [10, 20]
    scenario.n.write(-1)
    assert values(scenario, "a", "b") == [None, None]


@pytest.mark.parametrize(
    ("name", "inputs", "edited", "words"),
    [
        ("items", {}, ["each"], "takes its items"),
        ("parts", {"whole": True}, ["low"], "total takes the results of around"),
        ("chain", {}, ["a", "also"], "cannot take both"),
    ],
)
def test_an_edit_that_cannot_be_taken_is_kept_and_refused(submitted, name, inputs, edited, words):
    scenario = submitted(name, **inputs)
    computed = scenario.data_nodes[edited[0]].read()
    for node in edited:
        scenario.data_nodes[node].write(99)
    with pytest.raises(PlanError, match=words):
        scenario.submit()
    assert scenario.data_nodes[edited[0]].read() == 99
    assert values(scenario, edited[0], force=True) == [computed]
