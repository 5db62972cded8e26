"""From a path, folder or pattern to its files."""

import os

import pytest

from targets import TargetError, target


def test_a_pattern_does_not_pass_over_a_folder_that_cannot_be_listed(project, monkeypatch):
    for name in ("open", "shut"):
        project.write(f"d/{name}/t.csv", "a\n1\n")

    def scandir(path, listed=os.scandir):
        if "shut" in str(path):
            raise PermissionError(13, "Permission denied", path)
        return listed(path)

    with monkeypatch.context() as patch, pytest.raises(TargetError, match="Permission denied"):
        patch.setattr(os, "scandir", scandir)
        target("d/*/t*.csv").load()


def test_a_member_of_a_chained_url():
    target("t.csv.zip").write("a\n1\n")
    assert target("zip://t.csv::t.csv.zip").load(list) == [{"a": 1}]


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
