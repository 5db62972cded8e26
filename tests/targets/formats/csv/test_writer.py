"""What is exported as delimited text reads back the same."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from targets import Chunks, target
from targets.tables.compat import as_text


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz"])
def test_an_export_reads_back_the_same(seed, name):
    chance = np.random.default_rng(seed)
    words = ["x", " lead", 'q"', "a,b", "l\nm", "NA", "007", "t\tt", "é;", None]
    frame = pd.DataFrame(
        {
            "int": chance.integers(-(2**62), 2**62, 50),
            "whole, float": chance.integers(0, 5, 50).astype(float),
            "float": chance.normal(size=50) * 10.0 ** chance.integers(-30, 30, 50),
            "gaps": chance.choice([1.5, np.nan, np.inf, 1e15, -0.0], 50),
            "flag": chance.random(50) > 0.5,
            "text": pd.Series(chance.choice(np.array(words), 50), dtype="str"),
        }
    )
    for table in (frame, frame[["text"]], frame[["gaps", "text"]]):
        target(name).dump(table)
        assert_frame_equal(target(name).load(), table, check_exact=True)


def test_export_spells_values_as_pandas_does():
    frame = pd.DataFrame(
        {
            "day": pd.to_datetime(["2026-01-31", None]),
            "at": pd.to_datetime(["2026-01-31 10:30", "2026-02-01 00:00"]),
            "kind": pd.Categorical(["a", None]),
            "n": pd.array([1, None], "Int64"),
            "any": [[1, 2], "x"],
        },
        index=pd.Index(["p", "q"], name="key"),
    )
    target("out.csv").dump(frame)
    assert target("out.csv").read() == frame.to_csv(lineterminator="\n")
    target("out.csv", save_options={"csv": {"sep": ";", "na_rep": "-", "index": False}}).dump(frame)
    assert target("out.csv").read() == frame.to_csv(sep=";", na_rep="-", index=False)


@pytest.mark.parametrize("values", [["1", "2"], ["1.10", None], ["NA", "1"], ["True", "False"], ["1,5", "2,5"]])
@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_exported_text_that_looks_like_numbers_stays_text(tiny_blocks, values, dtype):
    frame = pd.DataFrame({"code": pd.Series(values * 100, dtype=dtype), "n": range(200)})
    expected = frame.assign(code=as_text(frame["code"]))
    for name in ("out.csv", "out.tsv"):
        target(name).dump(frame)
        assert_frame_equal(target(name).load(), expected)
    assert_frame_equal(pd.concat(target("out.csv").load(Chunks[pd.DataFrame])), expected)


@pytest.mark.parametrize(
    "columns",
    [
        {"zip": ["1", "2"]},
        {"a b": ["007", "1"]},
        {"zip": ["1", None], "n": ["1,5", "2,5"]},
        {"a,b": [1, 2], "zip": ["1", "2"]},
        {"shop": ["a", "b", "Total"], "n": [1, 2, 3]},
        {"a": ["kg", "1", "2"], "b": [None, 1, 2]},
        {"a": ["x", "1", "2"], "b": ["y", "3", "4"]},
    ],
)
def test_our_export_is_never_second_guessed(columns):
    frame = pd.DataFrame(columns)
    target("out.csv").dump(frame)
    assert_frame_equal(target("out.csv").load(), frame)
    assert_frame_equal(pd.read_csv("out.csv", dtype=frame.dtypes.to_dict()), frame)
