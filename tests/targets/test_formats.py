import gzip
import json
import pickle
import subprocess
import sys
import zipfile
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from pandas.testing import assert_frame_equal

from targets import Chunks, TargetError, formats, limits, register_format, register_type, tables, target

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
    assert load(text, np.typing.NDArray[np.float64])[0].tolist() == [1, 2]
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


def test_yaml_keeps_codes_as_text(load):
    assert load("a: NO\nb: 00501\nc: 12:30\nd: true\ne: 0.5\n", None, "v.yaml") == {
        "a": "NO", "b": "00501", "c": "12:30", "d": True, "e": 0.5,
    }  # fmt: skip


def test_json_tables(load, cells):
    assert cells(load('\ufeff[{"a": 1, "b": [1]}, {"a": "x"}]', name="t.json")) == {"a": [1, "x"], "b": [[1], None]}
    assert cells(load('{"a": {"0": 1, "1": 2}}', name="t.json")) == cells(load('{"a": [1, 2]}', name="t.json"))
    assert cells(load('{"columns": ["a"], "data": [["007"]]}', name="t.json")) == {"a": ["007"]}
    with pytest.raises(TargetError, match=r"t\.jsonl: line 3 is not valid JSON"):
        load('{"a": 1}\n\n{"a"\n', name="t.jsonl")


def test_excel_text_stays_text(cells):
    values = ["=1+1", "{=A1}", "http://example.com", "007", "12", "<r>x</r>"]
    target("t.xlsx").dump(pd.DataFrame({"=head": values, "id": 2**60 + 1}))
    assert cells(target("t.xlsx").load()) == {"=head": values, "id": [str(2**60 + 1)] * 6}
    assert b"<f" not in zipfile.ZipFile("t.xlsx").read("xl/worksheets/sheet1.xml")


def test_excel_as_people_lay_it_out(cells):
    with xlsxwriter.Workbook("t.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        rows = [["Sales by shop"], [], ["shop ", "units", "day"], ["US", 3, date(2026, 1, 31)], [], [7, "n/a"]]
        sheet = book.add_worksheet("Sales")
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    expected = {"shop": ["US", "7"], "units": [3, None], "day": [datetime(2026, 1, 31), None]}
    assert cells(target("t.xlsx").load()) == expected
    assert cells(target("t.xlsx", load_options={"excel": {"header": 2, "nrows": 1}}).load())["shop "] == ["US"]
    with pytest.raises(TargetError, match="Did you mean 'Sales'"):
        target("t.xlsx", load_options={"excel": {"sheet_name": "sales"}}).load()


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


def test_a_user_registers_a_format_and_a_type(monkeypatch, load, cells):
    monkeypatch.setattr(formats, "_FORMATS", dict(formats._FORMATS))
    monkeypatch.setattr(tables, "_REGISTERED", {})

    class Rows(tuple):
        pass

    register_format("words", ["words"], lambda stream, hint: {"word": stream.read().decode().split()})
    register_type(Rows, lambda frame: Rows(frame["word"]), lambda rows: pd.DataFrame({"word": list(rows)}))
    assert cells(load("a b", name="t.words")) == {"word": ["a", "b"]}
    target("t.parquet").dump(load("a b", Rows, name="t.words"))
    assert target("t.parquet").load(Rows) == ("a", "b")


def test_limits(project, monkeypatch):
    monkeypatch.setattr(limits, "FREE_BYTES", 1 << 20)
    project.write("bomb.csv.gz", gzip.compress(b"0" * (8 << 20)))
    with zipfile.ZipFile("bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", b"0" * (8 << 20))
    project.write("bomb.xlsx", (project / "bomb.zip").read_bytes())
    project.write("deep.json", "[" * 100_000 + "]" * 100_000)
    project.write("deepish.json", "[" * 300 + "]" * 300)
    project.write("deep.yaml", "[" * 100_000 + "]" * 100_000)
    aliases = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12)]
    project.write("laughs.yaml", "\n".join(["a0: &a0 [x]", *aliases]))
    for path in project.root.iterdir():
        with pytest.raises(TargetError, match=f"{path.name}.*limit"):
            target(path).load()


def test_a_cut_short_archive_is_an_error(project):
    for ending in ("gz", "zst", "xz", "bz2"):
        target(name := f"t.csv.{ending}").dump(pd.DataFrame({"a": range(5000)}))
        project.write(name, (project / name).read_bytes()[:-20])
        with pytest.raises(TargetError, match=name):
            target(name).load()


@pytest.mark.parametrize("name", ["t.txt", "t.txt.gz", "t.txt.zst", "t.txt.zip"])
def test_open_works_with_and_without_with(project, name):
    file = target(name)
    plain = file.open("w")
    plain.write("a\n")
    assert not file.exists()
    plain.close()
    with file.open("a") as more:
        print("é", file=more)
    with pytest.raises(ZeroDivisionError), file.open("w") as failing:
        failing.write("lost")
        raise ZeroDivisionError
    assert file.open().read() == "a\né\n"
    assert list(file.open()) == file.readlines() == ["a\n", "é\n"]
    assert [path.name for path in project.root.iterdir()] == [name]


def test_open_files_suit_other_libraries():
    with target("t.csv").open("wb") as file:
        FRAME.to_csv(file, index=False)
    assert pd.read_csv(target("t.csv").open()).shape == pd.read_csv(target("t.csv").open("rb")).shape == (3, 4)
    with target("t.json").open("w") as file:
        json.dump([1], file)
    assert json.load(target("t.json").open()) == [1]


def test_plain_values_import_no_table_library():
    code = "import sys, targets as t; t.target('v.json').dump([1]); t.target('v.json').load(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pandas", "numpy", "pyarrow", "fsspec", "attr", "dataclasses"} & set(loaded)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '[{"a": 1, "a": 2}]', "key 'a' twice"),
        ("a.jsonl", '{"a": 1}\n{"a": 1, "a": 2}', "line 2.*key 'a' twice"),
        ("a.yaml", "- a: 1\n  a: 2", "line 2.*key 'a' is there twice"),
        ("a.yaml", "a: [1]\n---\na: [2]", "line 2 starts a second document"),
    ],
)
def test_no_value_of_a_document_is_dropped(load, name, text, message):
    with pytest.raises(TargetError, match=message):
        load(text, name=name)


def test_yaml_keeps_codes_and_lets_a_key_override_a_merged_one(load):
    text = "- &x {a: +4712345678, b: -010}\n- &y {<<: *x, b: c}\n- {<<: *y}"
    assert load(text, name="a.yaml").to_dict("list") == {"a": ["+4712345678"] * 3, "b": ["-010", "c", "c"]}


def test_an_array_keeps_long_ids_beside_fractions(load):
    assert load("a,b\n9007199254740993,1.5\n", np.ndarray).tolist() == [[9007199254740993, 1.5]]
    assert load("a,b\n1,1.5\n", np.ndarray).dtype == float


def test_infinity_comes_back_from_excel():
    frame = pd.DataFrame({"x": [np.inf, 1.5, -np.inf]})
    target("a.xlsx").dump(frame)
    assert_frame_equal(target("a.xlsx").load(), frame)


@pytest.mark.parametrize(
    "text", ["[[9007199254740993], [null]]", '{"columns": ["id"], "data": [[9007199254740993], [null]]}']
)
def test_rows_of_json_keep_long_ids(load, text):
    assert load(text, name="a.json").iloc[:, 0].tolist() == [9007199254740993, pd.NA]
    assert load("[[9007199254740993, 1.5]]", np.ndarray, name="a.json").tolist() == [[9007199254740993, 1.5]]


def test_json_keeps_row_labels_of_digits(load):
    assert load('{"n": {"00501": 1, "10001": 2}}', name="a.json").index.tolist() == ["00501", "10001"]
    assert load('{"n": {"2020": 1, "2021": 2}}', name="a.json").index.tolist() == [2020, 2021]


def test_json_lines_may_be_one_array(load):
    assert load('[{"a": 1}, {"a": 2}]', name="a.jsonl").to_dict("list") == {"a": [1, 2]}


def test_an_empty_first_sheet_points_to_the_next():
    with xlsxwriter.Workbook("a.xlsx") as book:
        book.add_worksheet("Cover")
        book.add_worksheet("Data").write_column(0, 0, ["a", 1])
    with pytest.raises(TargetError, match=r"'Cover' is empty.*sheet_name=.*'Data'"):
        target("a.xlsx").load(pd.DataFrame)
