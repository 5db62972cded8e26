import threading
from collections.abc import Iterator
from pathlib import Path

import pytest

from dbnd_like import RunError, UsageError, load_run, pipeline, task
from dbnd_like.flow_control import branch, cross, failures, filter, gather


def run(body, **options):
    return pipeline(body).task().run(**options)


def both(node, **options):
    return gather(node, skip_failed=True, **options), failures(node, **options)


@task
def share(n: int, of: int = 12) -> int:
    return of // n


@task
def negate(n: int) -> int:
    return -n


@task
def down_from(n: int) -> Iterator[int]:
    if n < 0:
        raise ValueError("too low")
    yield from range(n, -1, -1)


@task
def count(items: list) -> int:
    return len(items)


def test_the_run_succeeds_says_how_many_failed_and_tries_just_those_again(dbnd, capsys):
    def body():
        return both(negate(share(branch([1, 0, 3, 0]))))

    first = run(body)
    values, failed = first.result
    assert (first.status, values) == ("succeeded", [-12, -4])
    assert [(one.position, one.task, one.arguments) for one in failed] == [
        (n, "share", {"n": 0, "of": 12}) for n in (1, 3)
    ]
    assert failed[0].error.startswith("ZeroDivisionError")
    assert "2 items failed" in first.summary() and "2 items failed" in capsys.readouterr().err
    assert "succeeded" in (listed := dbnd("runs")) and "2 failed" in listed
    assert load_run(first.id).result == first.result
    tried = [one.name for one in run(body).tasks if one.status in ("succeeded", "failed")]
    assert tried == ["share[1]", "share[3]"]


def test_an_item_that_succeeds_later_joins_the_list():
    @task
    def size(file: Path, api_key: str, lock: object) -> int:
        return 10 // len(file.read_text())

    def body():
        return both(size(branch(["a.txt", "b.txt"]), "sk-0123456789abcdef", threading.Lock()))

    Path("a.txt").write_text("12")
    values, (failed,) = run(body).result
    assert values == [5] and "b.txt" in failed.error
    assert failed.arguments["file"] == "b.txt" and "0123" not in repr(failed)
    Path("b.txt").write_text("1")
    assert run(body).result == ([5, 10], [])


@pytest.mark.parametrize(
    "body",
    [
        lambda: both(share(branch([0, 0]))),
        lambda: failures(share(branch([0]))),
        lambda: both(share(filter([0, 1], lambda n: n == 0))),
        lambda: both(share(branch([1, 2]), share(0))),
        lambda: both(share(down_from(-1))),
        lambda: (both(shares := share(branch([1, 0]))), count(gather(shares))),
        lambda: (both(shares := share(branch([1, 0]))), shares),
        lambda: (both(share(branch([1, 0]))), share(0)),
        lambda: both(share(down_from(outer := branch([0, 0]))), within=outer),
    ],
)
def test_failures_that_are_not_taken_up_fail_the_run(body):
    with pytest.raises(RunError, match="failed") as caught:
        run(body)
    assert caught.value.run.status == "failed"


def test_no_items_is_no_failure():
    assert run(lambda: both(share(branch([])))).result == ([], [])


def test_nested_fan_outs():
    values, failed = run(lambda: both(share(down_from(branch([1, -1, 2]))))).result
    assert values == [12, 6, 12]
    assert [(one.position, one.task) for one in failed] == [((0, 1), "share"), ((1,), "down_from"), ((2, 2), "share")]

    def grouped():
        outer = branch([0, -1, 2])
        values, failed = both(share(down_from(outer)), within=outer)
        return both(values), gather(failed, skip_failed=True)

    (values, lost), failed = run(grouped).result
    assert values == [[], [6, 12]] and [(one.position, one.arguments) for one in lost] == [(1, {"n": -1})]
    assert [[one.position for one in group] for group in failed] == [[0], [2]]


def test_a_failure_in_a_condition_or_before_a_cross():
    values, (failed,) = run(lambda: both(filter([1, 0, 20], lambda n: 12 // n))).result
    assert (values, failed.position) == ([1], 1)
    values, failed = run(lambda: both(share(*cross(share(branch([0, 6])), [4, 8])))).result
    assert (values, [(one.position, one.arguments["n"]) for one in failed]) == ([2, 4], [(0, 0), (1, 0)])


def test_a_plain_call_is_told_how_to_start_the_pipeline():
    for step in (failures, lambda items: gather(items, skip_failed=True)):
        with pytest.raises(UsageError, match=r"\.task\(\.\.\.\)\.run\(\)"):
            step([1])
