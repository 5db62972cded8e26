"""What we write, we read back the same; or we refuse to write it."""

import random
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from dbnd_like import task
from targets import Chunks, TargetError, target

ROUNDS = 20
TEXT = ["x", "007", "1", "NA", "Total", "kg", "sum", "Note: a, b", "'a'", '"a" b', 'a\\"', "a\nb", " a", "1e-5", "é;"]
TEXT += ["All", "NULL", "--", "*see", "Source:", "my age"]
PLAIN = {
    "int": ([0, 1, 2, 3, -7, 2**62], "int64"),
    "Int": ([1, 2, 3, None], "Int64"),
    "float": ([1.234, 980.0, 0.1, -2.5e-7, np.nan], "float64"),
    "bool": ([True, False], "bool"),
    "text": ([*TEXT, None], None),
}
TYPED = {
    "small": ([1, 200], "uint8"),
    "single": ([0.1, 2], "float32"),
    "day": ([date(2026, 1, 31), date(1999, 12, 1)], object),
    "money": ([Decimal("1.50"), Decimal("-0.25")], object),
    "time": (["2026-01-31 10:00:00.5", "2026-02-01 00:00:00.0"], "datetime64[us]"),
    "zoned": (["2026-01-31 10:00", "2026-07-01 00:00"], "datetime64[us, Europe/Oslo]"),
    "month": (["2026-01", "1970-01", None], "period[M]"),
    "grade": ([3, 1, None], pd.CategoricalDtype([3, 2, 1], ordered=True)),
    "share": ([0.5, 1.5], pd.CategoricalDtype([1.5, 0.5])),
    "kind": (["b", "a"], pd.CategoricalDtype(["b", "c", "a"])),
}


def frame_of(chance, kinds):
    rows = chance.choice([1, 2, 3, 4, 30])
    columns = {}
    for name in chance.sample(["a", "b c", "d,e", "2026", "é"], chance.randint(2, 4)):
        values, dtype = kinds[chance.choice(list(kinds))]
        columns[name] = pd.Series(chance.choices(chance.choices(values, k=3), k=rows), dtype=dtype)
    return pd.DataFrame(columns)


def indexed(chance, frame):
    keys = list(frame)[: chance.choice([0, 0, 1, len(frame.columns) - 1])]
    return frame.set_index(keys) if keys else frame


@pytest.mark.parametrize("ending", ["parquet", "feather", "pkl"])
def test_typed_formats_keep_dtypes_and_indexes(cells, ending):
    chance = random.Random(ending)
    for _ in range(ROUNDS):
        frame = indexed(chance, frame_of(chance, PLAIN | TYPED))
        target(f"t.{ending}").dump(frame)
        back = target(f"t.{ending}").load(pd.DataFrame)
        assert back.index.names == frame.index.names
        assert cells(back.reset_index()) == cells(frame.reset_index())
        filled = frame.columns[frame.notna().any()]
        assert back.dtypes[filled].tolist() == frame.dtypes[filled].tolist()


@pytest.mark.parametrize(
    ("ending", "options"),
    [
        ("csv", {}),
        ("csv", {"sep": ";"}),
        ("tsv", {}),
        ("json", {}),
        ("jsonl", {}),
        ("yaml", {}),
        ("xlsx", {}),
        ("delta", {}),
    ],
)
def test_other_formats_keep_values(cells, ending, options):
    if ending == "delta":
        pytest.importorskip("deltalake")
    chance = random.Random(ending)
    kinds = PLAIN | ({"int": ([0, -7, 10**14], "int64")} if ending == "xlsx" else {})  # a cell holds 15 digits
    for _ in range(ROUNDS // 4 if ending == "delta" else ROUNDS):
        frame = frame_of(chance, kinds)
        target(f"t.{ending}", save_options={ending: options}).dump(indexed(chance, frame))
        assert cells(target(f"t.{ending}").load(pd.DataFrame)) == cells(frame), frame


@pytest.mark.parametrize("format", ["parquet", "csv"])
@pytest.mark.parametrize("kind", PLAIN | TYPED)
def test_partition_keys_keep_their_types(cells, kind, format):
    values, dtype = (PLAIN | TYPED)[kind]
    chance = random.Random(kind)
    for chosen in (values, chance.choices(values[:-1], k=1), *([["1", "2"], ["True"]] if kind == "text" else [])):
        frame = pd.DataFrame({"n": range(len(chosen)), "k": pd.Series(chosen, dtype=dtype)})
        target("d/", format, save_options={format: {"partition_cols": ["k"]}}).dump(frame)
        for path in ("d", f"d/*/*.{format}"):
            back = target(path).load().sort_values("n")
            assert cells(back) == cells(frame)
            assert back["k"].dtype == frame["k"].dtype or kind in ("Int", "grade", "share", "kind")


def test_a_key_that_only_changes_its_type_reruns_its_readers():
    @task
    def first_key(data: pd.DataFrame) -> object:
        return data["k"].tolist()[0]

    for key in (1, "1", 1):
        target("d/", save_options={"parquet": {"partition_cols": ["k"]}}).dump(pd.DataFrame({"k": [key], "n": [0]}))
        assert first_key.task(data="d").run().result == key


def test_a_key_that_no_name_can_hold_is_refused(project):
    frame = pd.DataFrame({"k": pd.to_timedelta([1], "s"), "n": [0]})
    with pytest.raises(TargetError, match=r"cannot hold the Timedelta values of 'k'\. Convert"):
        target("d/", save_options={"parquet": {"partition_cols": ["k"]}}).dump(frame)
    assert not (project / "d").exists()


def test_categories_in_chunks_and_parts():
    frame = pd.DataFrame({"c": pd.Categorical([3, 1, 3], [3, 2, 1]), "k": ["a", "b", "b"]})
    target("t.parquet").dump(Chunks(iter([frame[:1], frame[1:]])))
    target("d/", save_options={"parquet": {"partition_cols": ["k"]}}).dump(frame)
    for path in ("t.parquet", "d"):
        assert_frame_equal(target(path).load(), frame)
        assert_frame_equal(pd.concat(target(path).load(Chunks[pd.DataFrame])), frame)
        assert target(path).load(filters=[("c", "==", 1)])["k"].tolist() == ["b"]


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet", "feather", "json", "jsonl", "yaml", "delta"])
@pytest.mark.parametrize(
    "how", [["sum", "mean"], ["sum"], ["min"], {"n": ["min", "max"], "t": ["first"]}, {"t": ["first"]}]
)
def test_columns_of_two_levels_survive_or_are_refused(ending, how):
    if ending == "delta":
        pytest.importorskip("deltalake")
    source = pd.DataFrame({"k": ["1", "2", "2"], "n": [1, 2, 5], "m": [0.5, 1, 2], "t": ["x", "y", "z"]})
    frame = (source if isinstance(how, dict) else source.drop(columns="t")).groupby("k").agg(how)
    try:
        target(f"t.{ending}").dump(frame)
    except TargetError as error:
        assert "several levels" in str(error) and ending not in ("parquet", "feather")
        assert ending not in ("csv", "xlsx") or how in (["min"], {"t": ["first"]})
        return
    if ending in ("csv", "xlsx"):
        with pytest.raises(TargetError, match=r"header=\[0, 1\]"):
            target(f"t.{ending}").load()
        back = target(f"t.{ending}", load_options={ending: {"header": [0, 1]}}).load().set_index("k")
    else:
        back = target(f"t.{ending}").load()
    assert_frame_equal(back, frame, check_dtype=ending != "xlsx")


@pytest.mark.parametrize("options", [{}, {"float_format": "%.3f"}])
def test_levels_that_look_like_numbers(options):
    frame = pd.DataFrame({"k": [*"aabb"], "j": [*"1212"], "n": [1, 2, 5, 7]}).set_index(["k", "j"]).unstack()
    target("t.csv", save_options={"csv": options}).dump(frame)
    with pytest.raises(TargetError, match=r"header=\[0, 1\]"):
        target("t.csv").load()
    assert target("t.csv", load_options={"csv": {"header": [0, 1], "index_col": 0}}).load().to_dict() == frame.to_dict()
    with pytest.raises(TargetError, match="several levels"):
        target("t.csv", save_options={"csv": options}).dump(frame.iloc[:, :1])


@pytest.mark.parametrize("ending", ["parquet", "feather"])
def test_intervals_are_refused_with_a_cure(ending):
    frame = pd.DataFrame({"band": pd.cut([1, 5], 2)})
    with pytest.raises(TargetError, match=r"categories of 'band'.*astype\(str\)"):
        target(f"t.{ending}").dump(frame)
    target(f"t.{ending}").dump(frame.astype(str))
    assert target(f"t.{ending}").load()["band"].tolist() == ["(0.996, 3.0]", "(3.0, 5.0]"]
