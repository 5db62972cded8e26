"""Open files, compression and its limits."""

import gzip
import json
import zipfile

import pandas as pd
import pytest

from targets import TargetError, limits, target

FRAME = pd.DataFrame({"zip": ["00501", "NA", None], "n": [1, 2, 3], "x": [1.5, None, 0.1], "ok": [True, False, True]})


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
