import itertools
import random
from collections.abc import Iterator
from pathlib import Path

import pytest

from dbnd_like import DbndError, RunError, pipeline, task
from dbnd_like.flow_control import branch, cross, filter, gather, ifthen, merge, position


def run(body, **options):
    return pipeline(body).task().run(**options)


def statuses(run):
    return {one.name: one.status for one in run.tasks}


def ran(run):
    return [one.name for one in run.tasks if one.status == "succeeded"]


@task
def double(x: int) -> int:
    return 2 * x


@task
def negate(x: int) -> int:
    return -x


@task
def add(a: int, b: int) -> int:
    return a + b


@task
def total(values: list[int]) -> int:
    return sum(values)


@task
def upto(n: int) -> Iterator[int]:
    yield from range(n)


@task
def same(value):
    return value


@task
def inverse(x: int) -> float:
    return 1 / x


@pytest.mark.parametrize(
    ("given", "items"),
    [([], []), ((3, 1), [3, 1]), (range(2), [0, 1]), ({2, 1}, [1, 2]), ({1: 0}.keys(), [1]), ([1, 1, 1], [1, 1, 1])],
)
def test_a_branch_gathers_in_order(given, items):
    assert run(lambda: gather(double(branch(given)))).result == [2 * x for x in items]


def test_branches_take_nodes_lists_of_nodes_and_iterators():
    result = run(lambda: [gather(branch(one)) for one in (same([1, 2]), [double(1), 5], iter("ab"))]).result
    assert result == [[1, 2], [2, 5], ["a", "b"]]


@pytest.mark.parametrize("given", ["text", {"a": 1}, 7, None])
def test_what_is_no_list_is_refused(given):
    with pytest.raises(RunError, match=r"branch cannot fan out over .* Give a list"):
        run(lambda: gather(branch(same(given))))


def test_an_empty_branch_gives_an_empty_list_and_skips_its_tasks():
    done = run(lambda: total(gather(double(upto(0)))))
    assert (done.result, statuses(done)["double"]) == (0, "skipped")


def test_one_new_file_runs_one_item_and_the_gather(project):
    @task
    def files(folder: Path) -> list[Path]:
        return sorted(folder.iterdir())

    @task
    def size(file: Path) -> int:
        return len(file.read_text())

    def body():
        return total(gather(size(branch(files("in")))))

    for number in range(30):
        project.write(f"in/{number}.txt", "x")
    run(body)
    project.write("in/!first.txt", "xx")
    assert ran(run(body)) == ["files", "size[0]", "total"]
    project.write("in/0.txt", "xxx")
    done = run(body)
    assert (ran(done), done.result) == (["files", "size[1]", "total"], 34)


def test_sides_are_skipped_and_merged_for_items_and_single_values():
    def signed(data):
        sides = ifthen(data, lambda x: x % 2)
        return merge(double(sides.then), negate(sides.otherwise))

    assert run(lambda: gather(signed(upto(4)))).result == [0, 2, -2, 6]
    done = run(lambda: signed(4))
    assert (done.result, statuses(done)["double"]) == (-4, "skipped")


@pytest.mark.parametrize("condition", [lambda: False, lambda: same(0), lambda: task(lambda x: x > 9)])
def test_a_condition_may_be_a_bool_a_node_or_a_task(condition):
    assert run(lambda: tuple(map(double, ifthen(3, condition())))).result == (None, 6)


def test_a_changed_condition_is_followed():
    for limit in (1, 3):
        assert run(lambda: gather(filter(range(5), lambda x: x < limit))).result == list(range(limit))  # noqa: B023


def test_filter_takes_a_node_that_is_not_fanned_out_as_one_value():
    assert run(lambda: (filter(same([1]), len), filter(same([]), len))).result == ([1], None)


def test_position_counts_within_the_innermost_fan_out():
    assert run(lambda: (gather(position(upto(branch([2, 3])))), position(same(9)))).result == ([0, 1, 0, 1, 2], 0)


def test_merging_sides_that_were_both_taken_is_an_error():
    with pytest.raises(RunError, match="double and negate both gave a value"):
        run(lambda: merge(double(1), negate(1)))


def test_one_branch_pairs_up_and_unrelated_ones_need_cross():
    assert run(lambda: gather(add(double(x := upto(3)), x))).result == [0, 3, 6]
    with pytest.raises(DbndError, match="cross"):
        run(lambda: add(upto(2), branch([1, 2])))


def test_a_sweep_covers_every_combination():
    axes = ([1, 2], "ab", [None], [True, False])
    result = run(lambda: gather(same(cross(*map(list, axes))))).result
    assert result == list(itertools.product(*axes))


def test_a_failed_item_is_named_and_spoils_only_its_own_combinations():
    with pytest.raises(RunError, match=r"inverse\[0\]\(x=0\) failed: ZeroDivisionError") as caught:
        run(lambda: gather(same(cross(inverse(upto(2)), [1], [2, 3]))))
    assert [status for name, status in statuses(caught.value.run).items() if name.startswith("same")] == [
        "parent_failed",
        "parent_failed",
        "succeeded",
        "succeeded",
    ]


def test_a_failed_condition_names_its_item():
    with pytest.raises(RunError, match=r"filter\[1\]\(data=0.*ZeroDivisionError") as caught:
        run(lambda: double(filter([1, 0, 2], lambda x: 1 / x)))
    assert ran(caught.value.run) == ["double[0]", "double[2]"]


@pytest.mark.parametrize("executor", ["inline", "threads"])
@pytest.mark.parametrize("seed", range(4))
def test_nested_fan_out_agrees_with_plain_loops(seed, executor):
    sizes = random.Random(seed).choices(range(5), k=5)

    def body():
        outer = filter(sizes, lambda n: n != 3)
        inner = add(filter(upto(outer), lambda x: x != 1), outer)
        return gather(inner), gather(total(gather(inner, within=outer)))

    rows = [[x + n for x in range(n) if x != 1] for n in sizes if n != 3]
    for _ in range(2):
        assert run(body, executor=executor, jobs=3).result == ([x for row in rows for x in row], list(map(sum, rows)))


@pytest.mark.parametrize("options", [{}, {"executor": "threads", "jobs": 2}])
def test_generators_run_only_a_little_ahead_and_few_are_open_at_once(project, options):
    def note(word):
        with open("events", "a") as file:
            print(word, file=file)

    @task
    def source(n: int) -> Iterator[int]:
        note("open")
        for x in range(8):
            note("made")
            yield n * 100 + x
        note("shut")

    @task
    def sink(x: int) -> int:
        note("used")
        return x

    run(lambda: [sink(source(upto(10) if n == 0 else 10 + n)) for n in range(10)], **options)
    words = (project / "events").read_text().split()
    for up, down in (("made", "used"), ("open", "shut")):
        assert max(itertools.accumulate((word == up) - (word == down) for word in words)) <= 4


def test_a_generator_that_fails_half_way_is_retried_and_its_items_are_not_doubled(project):
    @task(retries=1)
    def shaky() -> Iterator[int]:
        is_first = not Path("tried").exists()
        Path("tried").touch()
        yield 1
        yield 9 if is_first else 2
        if is_first:
            raise ConnectionError
        yield 3

    assert run(lambda: gather(double(shaky()))).result == [2, 4, 6]


def test_a_generator_that_fails_for_good_fails_the_gather_and_keeps_its_items_results():
    @task
    def broken() -> Iterator[int]:
        yield 1
        raise ValueError

    with pytest.raises(RunError) as caught:
        run(lambda: total(gather(double(broken()))))
    assert statuses(caught.value.run) == {"broken": "failed", "double[0]": "succeeded", "total": "parent_failed"}


def test_a_dry_run_sees_through_a_branch():
    run(lambda: gather(double(branch([1, 2]))))
    done = run(lambda: total(gather(double(branch([2, 3])))), dry_run=True)
    assert statuses(done) == {"double[0]": "reused", "double[1]": "would_run", "total": "may_run"}


def test_flow_control_outside_a_pipeline_says_how_to_run_it():
    with pytest.raises(DbndError, match=r"\.task\(\.\.\.\)\.run\(\)"):
        branch([1])
