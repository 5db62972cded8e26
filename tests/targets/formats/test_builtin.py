import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.typing import NDArray
from pandas.testing import assert_frame_equal

from targets import Chunks, TargetError, target
from targets.errors import UnknownFormatError

FRAME = pd.DataFrame({"zip": ["00501", "NA", None], "n": [1, 2, 3], "x": [1.5, None, 0.1], "ok": [True, False, True]})
TABLE_FORMATS = ["csv", "TSV", "parquet", "feather", "arrow", "json", "jsonl", "yaml", "xlsx", "pkl"]


@pytest.mark.parametrize(
    "ending", [*TABLE_FORMATS, *(f"{f}.{c}" for f in ("csv", "parquet") for c in ("GZ", "bz2", "xz", "zst", "zip"))]
)
def test_a_table_round_trips_writable_and_with_equal_bytes(project, ending):
    file = target(f"t.{ending}")
    file.dump(FRAME)
    first = (project / file.path).read_bytes()
    frame = file.load(pd.DataFrame)
    assert_frame_equal(frame, FRAME)
    frame["n"].array[0] = frame.loc[1, "x"] = 9
    file.dump(FRAME)
    assert (project / file.path).read_bytes() == first


@pytest.mark.parametrize("ending", TABLE_FORMATS)
def test_chunks_go_out_and_come_in(ending):
    file = target(f"t.{ending}")
    file.dump(Chunks([FRAME[:1], FRAME[1:]]))
    assert_frame_equal(pd.concat(file.load(Chunks[pd.DataFrame])), FRAME)


@pytest.mark.parametrize("ending", ["csv", "parquet", "feather", "json", "jsonl"])
def test_a_long_id_beside_a_gap_stays_exact(cells, ending):
    target(f"t.{ending}").dump(pa.table({"id": [2**53 + 1, None], "n": [1, 2]}))
    assert cells(target(f"t.{ending}").load(pd.DataFrame))["id"] == [2**53 + 1, None]


def test_a_later_chunk_may_widen_a_column(cells):
    pieces = [pd.DataFrame({"a": [1], "b": [None]}), pd.DataFrame({"a": [1.5], "b": ["x"]})]
    target("t.parquet").dump(Chunks(pieces))
    assert cells(target("t.parquet").load()) == {"a": [1, 1.5], "b": [None, "x"]}


def test_value_types(load):
    text = "a,b\n1,2\n3,\n"
    assert load(text, pa.Table).to_pydict() == {"a": [1, 3], "b": [2, None]}
    assert load(text, pl.DataFrame).rows() == load(text, pl.LazyFrame).collect().rows() == [(1, 2), (3, None)]
    assert load(text, NDArray[np.float64])[0].tolist() == [1, 2]
    assert load("a\n1\n", pd.Series).name == "a"
    assert load(text, bytes) == text.encode()
    assert load("a\n1\n", list[dict]) == [{"a": 1}]
    target("p.csv").dump(pl.DataFrame({"a": [1, None], "b": ["x", "y"]}))
    assert target("p.csv").read() == "a,b\n1,x\n,y\n"
    with pytest.raises(TargetError, match="Series has one column"):
        load(text, pd.Series)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("v.json", {"é": [1, None]}),
        ("v.yml", {"b": "NO", "a": [1]}),
        ("v.jsonl.gz", [1, {"a": 2}]),
        ("v.bin", b"\0\xff"),
        ("v.txt", "a\r\nb"),
    ],
)
def test_other_values_round_trip(name, value):
    target(name).dump(value)
    assert target(name).load() == value


def test_arrays_of_any_shape():
    array = np.arange(24).reshape(2, 3, 4)
    target("a.npy.gz").dump(array)
    assert (target("a.npy.gz").load(np.ndarray) == array).all()


def test_a_zip_file_is_read_like_a_folder(cells):
    with zipfile.ZipFile("all.zip", "w") as archive:
        for name, text in {"d/10.csv": "a\n007\n", "d/2.csv": "a\n1\n", "__MACOSX/._2.csv": "\0"}.items():
            archive.writestr(name, text)
    assert cells(target("all.zip").load()) == {"a": ["1", "007"]}


def test_a_pickle_is_read_only_when_asked_for(project):
    project.write("t.dat", pickle.dumps(FRAME))
    np.save("objects.npy", np.array([{}]))
    with zipfile.ZipFile("t.zip", "w") as archive:
        archive.write("t.dat", "t.pkl")
    for name in ("t.dat", "objects.npy", "t.zip"):
        with pytest.raises(TargetError, match=name):
            target(name).load(pd.DataFrame)
    assert_frame_equal(target("t.dat", "pickle").load(pd.DataFrame), FRAME)


def test_a_user_registers_a_format_and_a_type(project):
    project.write("t.words", "a b")
    script = """
import pandas as pd
from targets import register_format, register_type, target

class Rows(tuple):
    pass

register_format("words", ["words"], lambda stream, hint: {"word": stream.read().decode().split()})
register_type(Rows, lambda frame: Rows(frame["word"]), lambda rows: pd.DataFrame({"word": list(rows)}))
target("t.parquet").dump(target("t.words").load(Rows))
print(target("t.words").load(pd.DataFrame).to_dict("list"), target("t.parquet").load(Rows))
"""
    assert project.python("-c", script).stdout == "{'word': ['a', 'b']} ('a', 'b')\n"


def test_plain_values_import_no_table_library():
    code = "import sys, targets as t; t.target('v.json').dump([1]); t.target('v.json').load(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pandas", "numpy", "pyarrow", "fsspec", "attr", "dataclasses"} & set(loaded)


def test_an_unknown_format_has_its_own_error(project):
    project.write("t.xyz", "")
    with pytest.raises(UnknownFormatError):
        target("t.xyz").load()
