"""A consumer gets the same value on the first run and on reuse, and its own."""

import copy
import datetime as dt
import decimal
import random
import sqlite3
from collections import OrderedDict, defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dbnd_like import parameter, pipeline, task

COLUMNS = [
    lambda r, n: [r.randrange(-(2**63), 2**63) for _ in range(n)],
    lambda r, n: [r.choice([0.0, -0.0, np.nan, np.inf, r.random()]) for _ in range(n)],
    lambda r, n: np.array([r.random() for _ in range(n)], "float16"),
    lambda r, n: [complex(r.random(), 1) for _ in range(n)],
    lambda r, n: pd.array([r.choice(["", "é", "007", None]) for _ in range(n)], "str"),
    lambda r, n: pd.array([r.choice(["a", None]) for _ in range(n)], "string[pyarrow]"),
    lambda r, n: pd.array([r.choice(["a", None]) for _ in range(n)], "string[python]"),
    lambda r, n: pd.array([r.choice([1, None, 2**60]) for _ in range(n)], "Int64"),
    lambda r, n: pd.array([r.choice([True, None]) for _ in range(n)], "boolean"),
    lambda r, n: pd.array([r.choice([[1], None]) for _ in range(n)], pd.ArrowDtype(pa.list_(pa.int8()))),
    lambda r, n: pd.Categorical([r.choice([3, 1, None]) for _ in range(n)], [3, 2, 1], ordered=r.random() < 0.5),
    lambda r, n: pd.array([r.choice([1, "1", None, np.nan, decimal.Decimal("1.0")]) for _ in range(n)], object),
    lambda r, n: pd.Series([r.choice([[1], {"a": (2,)}, {3}]) for _ in range(n)], dtype=object).array,
    lambda r, n: np.array([r.randrange(10**9) for _ in range(n)], r.choice(["M8[s]", "M8[ns]", "m8[ms]"])),
    lambda r, n: pd.date_range("2026-03-28", periods=n, tz="Europe/Paris").array,
    lambda r, n: pd.period_range("2026-01", periods=n, freq="M").array,
    lambda r, n: pd.interval_range(0, periods=n).array,
    lambda r, n: pd.arrays.SparseArray([r.choice([0, 0, 1]) for _ in range(n)]),
]
INDEXES = [
    lambda n: pd.RangeIndex(5, 5 + 2 * n, 2, name="n"),
    lambda n: pd.date_range("2026-01-01", periods=n, freq="2D"),
    lambda n: pd.MultiIndex.from_arrays([["a"] * n, range(n)], names=["k", None]),
    lambda n: pd.Index([1.5] * n),
]


def awkward_frame(seed):
    r = random.Random(seed)
    n = r.choice([0, 1, 5, 300])
    columns = {position: r.choice(COLUMNS)(r, n) for position in range(r.randrange(1, 6))}
    frame = pd.DataFrame(columns).set_axis(r.choice(INDEXES)(n))
    frame.columns = [r.choice(["a", 1, ("x", 2), None, 2.5]) for _ in frame.columns]
    frame.attrs["seed"] = seed
    return frame.iloc[r.choice([slice(None), slice(1, 4), slice(None, None, -2)])]


@task
def make(seed: int) -> pd.DataFrame:
    return awkward_frame(seed)


@task
def same(value):
    return value


@pytest.mark.filterwarnings("ignore:overflow")
def test_awkward_frames_are_identical_on_first_run_and_on_reuse():
    seeds = range(120)
    flow = pipeline(lambda: [(same(make(seed)), same(awkward_frame(seed))) for seed in seeds])
    first, again = flow.dbnd_run(), flow.dbnd_run()
    assert {one.status for one in again.tasks} == {"reused"}
    for seed, *pairs in zip(seeds, first.result, again.result, strict=True):
        expected = awkward_frame(seed)
        for frame in (*pairs[0], *pairs[1]):
            pd.testing.assert_frame_equal(frame, expected, check_exact=True, check_index_type=True)
            assert (frame.attrs, repr(frame)) == (expected.attrs, repr(expected))


def test_arguments_that_only_look_equal_are_not():
    frame = pd.DataFrame({"a": [1, 2], "b": ["x", "y"]})
    looped = [1]
    looped.append(looped)
    values = [
        *(1, 1.0, True, "1", b"1", None, "None", 0.0, -0.0, np.int64(1), np.int32(1), decimal.Decimal(1), decimal.Decimal("1.0")),
        *([1], (1,), {1}, frozenset({1}), [1.0], [True], [[1]], {1: None}, ["a", "b"], ["ab"], {1.0}, looped, 10**5000),
        *({"a": 1, "b": 2}, {"b": 2, "a": 1}, OrderedDict(a=1, b=2), defaultdict(int, a=1), defaultdict(list, a=1)),
        *(dt.date(2026, 1, 1), dt.datetime(2026, 1, 1), dt.datetime(2026, 1, 1, tzinfo=dt.UTC), len, sum, np.sin, np.cos),
        *(np.zeros(4), np.zeros((2, 2)), np.zeros(4, "i8"), np.ma.array(np.zeros(4), mask=True), np.zeros(4, "M8[s]")),
        *(frame, frame.rename(columns={"a": "c"}), frame.astype({"a": float}), frame.astype({"a": "Int64"})),
        *(frame.set_axis([1, 2]), frame[::-1], frame[["b", "a"]], frame.rename_axis("i"), frame.astype({"a": object})),
        *(frame.astype({"b": "category"}), frame.astype({"b": "string"}), frame.a, frame.a.rename("z"), frame.a.astype(str)),
        *(pd.Series(["ab", "c"]), pd.Series(["a", "bc"]), pd.Series(["", "a"]), pd.Series([None, "a"])),
        *(pd.Series(1, pd.date_range("2026", periods=2)), pd.Series(1, pd.to_datetime(["2026-01-01", "2026-01-02"]))),
        *(pa.table({"a": [1]}), pa.table({"b": [1]}), pa.table({"a": [2]}), pa.table({"a": [[1]]}), pa.table({"a": [[2]]})),
        *(pa.DictionaryArray.from_arrays(pa.array([], "int8"), words) for words in (["a"], ["b"])),
        *(np.zeros(1, np.dtype("i8", metadata={"unit": unit})) for unit in ("kg", "lb")),
        np.zeros(1, [("a", "i4"), ("b", "f8")])[["b", "a"]],
    ]  # fmt: skip

    @task
    def look(value) -> int:
        return 0

    run = pipeline(lambda: [look(same(value)) for value in values]).dbnd_run()
    assert [one.name for one in run.tasks if one.status != "succeeded"] == []


def test_long_collections_differ_by_any_one_member():
    zone = dt.timezone(dt.timedelta(hours=1))
    members = [
        *(1, 1.0, True, "1", b"1", None, -0.0, 0.0, 10**5000, [1], (1,), {1: 1}, {1: 1.0}, {1.0: 1}, {1}, [[1]], len, sum),
        *(decimal.Decimal(1), decimal.Decimal("1.0"), "Decimal('1')", pd.NA, pd.NaT, "<NA>", dt.timedelta(1)),
        *(dt.date(2026, 1, 1), dt.datetime(2026, 1, 1), dt.datetime(2026, 1, 1, fold=1), dt.datetime(2026, 1, 1, tzinfo=zone)),
    ]  # fmt: skip
    looped = [0] * 99
    looped += [looped] * 99
    values = [looped]
    for rest in (list(range(100, 200)), [dt.date.fromordinal(n) for n in range(1, 100)]):
        values += [set(rest), frozenset(rest), {*rest, (1,)}, {*rest, (1.0,)}]
        for member in members:
            cells = np.empty(len(rest), object)
            cells[:], cells[5] = rest, member
            values += [[*rest, member], (*rest, member), {"rows": [*rest, member]}, cells]
    for expected in ("succeeded", "reused"):
        run = pipeline(lambda: [same(copy.deepcopy(value)) for value in values]).dbnd_run()
        assert [one.name for one in run.tasks if one.status != expected] == []


def test_equal_values_are_equal_however_they_lie_in_memory():
    text = "shared " * 3
    words = pd.Series(["a", "bb", None, "c"])
    pairs = [
        ([text, text], [text, "".join(text)]),
        ({"x", "y", 3}, {3, "y", "x"}),
        (np.arange(6).reshape(2, 3), np.asfortranarray(np.arange(6).reshape(2, 3))),
        (words, pd.concat([words[:1], words[1:]], ignore_index=True)),
        (pa.table({"a": [2, 3]}), pa.table({"a": [1, 2, 3]}).slice(1)),
    ]
    for one, other in pairs:
        assert [same.dbnd_run(value).tasks[0].status for value in (one, other)] == ["succeeded", "reused"]


@pytest.mark.parametrize("rows", [3, 1_000_000])
def test_changing_an_input_in_place_harms_nobody(rows):
    @task
    def source(rows: int):
        frame = pd.DataFrame({"n": np.zeros(rows)})
        return frame, frame.n.to_numpy(), pd.DataFrame({"cell": [[0]]})

    @task
    def vandal(bundle, turn: int):
        frame, array, nested = bundle
        seen = [frame.n.iloc[0], array[0], *nested.cell[0]]
        frame.n.array[0] = array[0] = 9
        nested.cell[0].append(9)
        return seen

    mine = (pd.DataFrame({"n": [0.0]}), np.zeros(1), pd.DataFrame({"cell": [[0]]}))

    @pipeline
    def flow(start: int):
        return [vandal(bundle, start + turn) for bundle in (source(rows), mine) for turn in range(2)]

    assert flow.dbnd_run(0).result == flow.dbnd_run(2).result == [[0, 0, 0]] * 4
    assert (mine[0].n[0], mine[1][0], mine[2].cell[0]) == (0, 0, [0])


def test_an_argument_is_taken_as_it_is_at_the_call():
    @pipeline
    def growing():
        names, nodes = [], []
        for name in "ab":
            names.append(name)
            nodes.append(same(names))
        return nodes

    assert growing.dbnd_run().result == [["a"], ["a", "b"]]


class Unset:
    pass


UNSET = Unset()


def test_a_sentinel_default_keeps_its_identity():
    assert task(lambda limit=UNSET: limit is UNSET).dbnd_run().result is True


def test_an_argument_that_cannot_be_hashed_makes_the_task_run():
    @task(cache=True)
    def query(options, n):
        return options["db"].execute("select ?", (n + options["more"],)).fetchone()[0]

    connection = sqlite3.connect(":memory:")
    flow = pipeline(lambda: query({"db": connection, "more": same(1)}, 1))
    flow.dbnd_run()
    run = flow.dbnd_run()
    assert (run.result, run.tasks[1].reason) == (2, "options holds a Connection, which cannot be fingerprinted")


def test_a_result_that_cannot_be_stored_is_passed_on_and_never_reused(project, capsys):
    @task(cache=True)
    def opened():
        return open("n.txt")

    @task
    def read(file):
        with file:
            return file.read()

    for text in "ab":
        project.write("n.txt", text)
        assert pipeline(lambda: read(opened())).dbnd_run().result == text
    assert "cannot be stored" in capsys.readouterr().err


def test_closures_local_classes_and_lazy_frames_are_stored(project):
    pl = pytest.importorskip("polars")

    @task
    def adder(n: int):
        return lambda x: x + n

    @task
    def lazy():
        return pl.scan_csv("n.csv")

    project.write("n.csv", "n\n1\n")
    assert [adder.dbnd_run(n).result(1) for n in (1, 2, 1)] == [2, 3, 2]
    run = lazy.dbnd_run()
    project.write("n.csv", "n\n2\n")
    assert run.result["n"][0] == 1


def test_an_insignificant_parameter_stays_out_of_the_key():
    @task
    def work(threads: int = parameter.value(1)(significant=False)) -> int:
        return threads

    assert [work.dbnd_run(threads=n).result for n in (2, 3)] == [2, 2]


def test_columns_that_a_step_passes_on_are_stored_once_and_survive_clean_up(project):
    @task
    def source():
        return pd.DataFrame({"n": np.arange(1_000_000)})

    @task
    def widened(frame):
        return frame.assign(twice=frame.n * 2)

    flow = pipeline(lambda: widened(source()))
    flow.dbnd_run()
    assert 16e6 < sum(path.stat().st_size for path in (project / ".dbnd/objects").glob("*/*")) < 17e6
    assert project.dbnd("gc").returncode == 0
    again = flow.dbnd_run()
    assert ({one.status for one in again.tasks}, again.result.twice.iloc[-1]) == ({"reused"}, 1_999_998)


def test_randomness_is_drawn_once_within_one_process_too():
    @task
    def seeds() -> float:
        np.random.seed(1)
        return np.random.rand()

    @task
    def draws() -> float:
        return np.random.rand() + random.random()

    flow = pipeline(lambda: (seeds(), draws()))
    first, again = flow.dbnd_run(), flow.dbnd_run()
    assert (again.result, {one.status for one in again.tasks}) == (first.result, {"reused"})
