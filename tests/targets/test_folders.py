import os

import fsspec
import pandas as pd
import pytest
from fsspec.implementations.local import LocalFileSystem

from targets import Chunks, TargetError, target


def test_key_value_folders(project, cells):
    project.write("d/year=2026/shop=007/p.csv", "n\n1\n")
    project.write("d/year=2025/shop=a%2Fb/p.csv", "n\n2\n")
    project.write("d/year=2025/shop=__HIVE_DEFAULT_PARTITION__/p.csv", "n\n3\n")
    assert cells(target("d").load()) == {"n": [3, 2, 1], "year": [2025, 2025, 2026], "shop": [None, "a/b", "007"]}
    assert cells(target("d/year=2026/*/*.csv").load()) == {"n": [1], "shop": ["007"]}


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


@pytest.mark.parametrize("protocol", [pytest.param("folding", marks=pytest.mark.posix), "file"])
def test_partitions_that_differ_only_in_case(project, cells, protocol):
    fsspec.register_implementation("folding", FoldingDisk, clobber=True)
    out = target(f"{protocol}://{project.root}/out/", save_options={"parquet": {"partition_cols": ["k"]}})
    for keys in (["us", "US", "Us"], ["US"], ["US", "us"]):
        out.dump(pd.DataFrame({"k": keys, "n": range(len(keys))}))
        assert cells(out.load().sort_values("n"))["k"] == pd.read_parquet("out").sort_values("n").k.tolist() == keys
    if protocol == "file" and not os.path.exists("OUT"):
        assert sorted(os.listdir("out")) == ["_parts.json", "k=US", "k=us"]
