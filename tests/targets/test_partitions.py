import os
from datetime import date

import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.local import LocalFileSystem
from pandas.testing import assert_frame_equal

from targets import Chunks, TargetError, tables, target


def test_natural_order_without_markers(project, cells):
    for name in ("10", "2", "sub/1", ".hidden", "_tmp/3", "~$lock"):
        project.write(f"d/{name}.csv", f"name\nf{name}\n")
    project.write("d/_SUCCESS", "")
    project.write("d/empty.csv", "")
    os.symlink(project / "d", project / "d/sub/loop")
    assert cells(target("d").load()) == {"name": ["f2", "f10", "fsub/1"]}
    assert cells(target("d/*.csv").load()) == {"name": ["f2", "f10"]}
    assert cells(target(["d/10.csv", "d/2.csv"]).load()) == {"name": ["f10", "f2"]}
    assert cells(target("d/_tmp/*").load()) == {"name": ["f_tmp/3"]}
    assert "d/.hidden.csv" in [part.path for part in target("d/*.csv").parts(everything=True)]


def test_a_literal_name_wins_and_no_match_is_an_error(project, cells):
    project.write("d1.csv", "a\n1\n")
    assert cells(target("d[1].csv").load()) == {"a": [1]}
    project.write("d[1].csv", "a\n2\n")
    project.write("e[1]/x.csv", "a\n3\n")
    assert cells(target(["d[1].csv", "e[1]/*.csv"]).load()) == {"a": [2, 3]}
    with pytest.raises(FileNotFoundError, match="matches no files"):
        target("*.parquet").load()


def test_key_value_folders(project, cells):
    project.write("d/year=2026/shop=007/p.csv", "n\n1\n")
    project.write("d/year=2025/shop=a%2Fb/p.csv", "n\n2\n")
    project.write("d/year=2025/shop=__HIVE_DEFAULT_PARTITION__/p.csv", "n\n3\n")
    assert cells(target("d").load()) == {"n": [3, 2, 1], "year": [2025, 2025, 2026], "shop": [None, "a/b", "007"]}
    assert cells(target("d/year=2026/*/*.csv").load()) == {"n": [1], "shop": ["007"]}


@pytest.mark.parametrize("first", ["csv", "tsv", "parquet", "json", "pkl"])
def test_union_and_text_in_all(project, cells, first):
    target(f"d/1.{first}").dump(pd.DataFrame({"code": ["x"], "id": [2**53 + 1], "n": [1]}))
    project.write("d/2.csv", "code;n;more\n1,50;2,5;x\nNA;3;\n")
    target("d/3.parquet").dump(pd.DataFrame({"code": [12]}))
    frame = target("d").load(pd.DataFrame)
    assert cells(frame) == {
        "code": ["x", "1,50", "NA", "12"],
        "id": [2**53 + 1, None, None, None],
        "n": [1, 2.5, 3, None],
        "more": [None, "x", None, None],
    }
    chunks = list(target("d").load(Chunks[pd.DataFrame]))
    assert all(chunk.dtypes.equals(frame.dtypes) for chunk in chunks)
    assert_frame_equal(pd.concat(chunks), frame)


def test_frames_in_memory_combine_by_the_same_rules(cells):
    pieces = [pd.DataFrame({"a": [1], "id": [2**53 + 1]}), pd.DataFrame({"a": ["x"]})]
    assert cells(tables.concatenate(pieces)) == {"a": ["1", "x"], "id": [2**53 + 1, None]}
    assert tables.concatenate([pd.DataFrame({"a": [1]}, [5])] * 2).index.tolist() == [0, 1]


def test_the_bad_part_is_named(project):
    project.write("d/1.csv", "a,b\n1,2\n")
    project.write("d/2.csv", "a,b\n1\n")
    with pytest.raises(TargetError, match=r"d/2\.csv: line 2"):
        target("d").load()


def test_a_folder_export_replaces_only_its_own_parts(project, cells):
    out = target("out/", "csv", save_options={"csv": {"partition_cols": ["k"]}})
    project.write("out/k=a/part-00000.csv", "n\n0\n")
    out.dump(pd.DataFrame({"k": ["a", "007", "b", "c/d"], "n": [1, 2, 3, 4]}))
    project.write("out/k=b/part-00000.csv", "n\n33\n")
    out.dump(pd.DataFrame({"k": ["007"], "n": [5]}))
    assert cells(out.load()) == {"n": [5, 0, 33], "k": ["007", "a", "b"]}
    assert not (project / "out/k=c%2Fd").exists()

    def failing():
        yield pd.DataFrame({"k": ["007"], "n": [6]})
        raise ValueError("broken")

    with pytest.raises(TargetError, match="broken"):
        out.dump(Chunks(failing()))
    assert cells(out.load())["n"] == [5, 0, 33]


class FoldingDisk(LocalFileSystem):
    """Keeps the case of a name, and finds it in any case, as the disks of macOS and Windows do."""

    protocol = "folding"

    @classmethod
    def _strip_protocol(cls, path):
        found = "/"
        for step in path.removeprefix("folding://").split("/"):
            present = os.listdir(found) if os.path.isdir(found) else []
            found = os.path.join(found, next((name for name in present if name.lower() == step.lower()), step))
        return found.rstrip("/")


@pytest.mark.parametrize("protocol", ["folding", "file"])
def test_partitions_that_differ_only_in_case(project, cells, protocol):
    fsspec.register_implementation("folding", FoldingDisk, clobber=True)
    out = target(f"{protocol}://{project.root}/out/", save_options={"parquet": {"partition_cols": ["k"]}})
    for keys in (["us", "US", "Us"], ["US"], ["US", "us"]):
        out.dump(pd.DataFrame({"k": keys, "n": range(len(keys))}))
        assert cells(out.load().sort_values("n"))["k"] == pd.read_parquet("out").sort_values("n").k.tolist() == keys
    assert protocol == "folding" or sorted(os.listdir("out")) == ["_parts.json", "k=US", "k=us"]


ROWS = pd.DataFrame(
    {
        "id": [0, 1, 2, 3, 4, 4],
        "x": [1.5, None, 3.0, 1.5, 9.0, 9.0],
        "s": ["a", "b", None, "a", "c", "c"],
        "day": pd.to_datetime(["2026-01-01", "2026-01-02", None, "2026-02-01", "2026-03-01", "2026-03-01"]),
    }
)


@pytest.mark.parametrize("ending", ["csv", "parquet", "feather", "jsonl", "pkl"])
@pytest.mark.parametrize(
    ("filters", "ids"),
    [
        ([("x", "!=", 1.5)], [1, 2, 4, 4]),
        ([("x", "<", 3), ("id", ">", 0)], [3]),
        ([[("s", "==", "c")], [("x", "==", None)]], [1, 4, 4]),
        ([("s", "not in", ["a", "c"])], [1, 2]),
        ([("s", "in", ["b", None])], [1, 2]),
        ([("day", ">=", date(2026, 2, 1))], [3, 4, 4]),
        ([("day", "<=", "2026-01-03")], [0, 1]),
        ([("id", "in", [])], []),
    ],
)
def test_filters_find_the_same_rows_in_every_format(monkeypatch, cells, ending, filters, ids):
    monkeypatch.setattr("targets.formats.columnar._LEAST_TO_NARROW", 1)
    file = target(f"t.{ending}", save_options={"parquet": {"row_group_size": 2}})
    file.dump(ROWS)
    assert cells(file.load(pd.DataFrame, columns=["id"], filters=filters)) == {"id": ids}
    chunks = file.load(Chunks[pa.Table], columns=["id"], filters=filters)
    assert pa.concat_tables(chunks).to_pydict() == {"id": ids}
    assert cells(tables.convert(ROWS, pd.DataFrame, columns=["id"], filters=filters)) == {"id": ids}


@pytest.mark.parametrize("ending", ["parquet", "feather"])
def test_chosen_columns_keep_a_named_index(ending):
    target(f"t.{ending}").dump(frame := ROWS.set_index("id"))
    assert_frame_equal(target(f"t.{ending}").load(columns=["x"], filters=[("id", ">", 2)]), frame.iloc[3:, :1])


def test_what_filters_rule_out_is_not_read(project, cells):
    project.write("d/year=2025/p.parquet", "not parquet")
    (project / "d/year=2026").mkdir()
    path = project / "d/year=2026/p.parquet"
    pq.write_table(pa.table({"a": [1, 2], "b": [3, 4]}), path, row_group_size=1)
    metadata, content = pq.read_metadata(path), bytearray(path.read_bytes())
    for group, column in [(0, 0), (0, 1), (1, 1)]:
        start = metadata.row_group(group).column(column).data_page_offset
        content[start : start + 10] = b"\xff" * 10
    path.write_bytes(content)
    found = target("d").load(pd.DataFrame, columns=["year", "a"], filters=[("year", "==", 2026), ("a", ">", 1)])
    assert cells(found) == {"year": [2026], "a": [2]}


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"columns": ["dya"]}, "no column 'dya'. Did you mean 'day'"),
        ({"filters": [("s", ">", 1)]}, "cannot be compared with 1"),
        ({"filters": [("s", "like", "a")]}, "not a filter operator"),
        ({"filters": [("s", "in", "a")]}, "Give it a list"),
    ],
)
def test_bad_selections(selection, message):
    target("t.parquet").dump(ROWS)
    with pytest.raises(TargetError, match=message):
        target("t.parquet").load(pd.DataFrame, **selection)
