"""An input is parsed once, and what is kept of it gives exactly what a fresh load does."""

import gzip
import json
import os
import random
import sys
import warnings
import zipfile
from collections import Counter
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated

import pandas as pd
import pyarrow as pa
import pytest

from dbnd_like import parameter, pipeline, task
from targets import Chunks, TargetError, formats, limits, register_format, target

SPELLINGS = {
    "whole": ["1", "20", "-3", ""],
    "fraction": ["1.5", "2.25", "NA"],
    "comma": ["1,5", "2,25"],
    "unsettled": ["1,234"],
    "code": ["007", "12"],
    "long": [str(2**63 + 5), "4"],
    "truth": ["true", "False"],
    "text": ["north", "a b", "NA"],
    "empty": [""],
}


@dataclass
class Row:
    n: int
    a: str | None


def kept():
    return sorted(Path(".dbnd/parsed").glob("*"))


def write_gzip(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(gzip.compress(text.encode(), mtime=0))


@pytest.fixture
def parses():
    """Counts, by name, the files that are opened for a reader."""
    counts, is_on = Counter(), True

    def note(event, arguments):
        if is_on and event == "open" and isinstance(arguments[0], str):
            names, frame = set(), sys._getframe()
            while frame := frame.f_back:
                names.add(frame.f_code.co_name)
            if "reading" in names and "digest" not in names:
                counts[os.path.basename(arguments[0])] += 1

    sys.addaudithook(note)
    yield counts
    is_on = False


@pytest.fixture
def own_formats(monkeypatch):
    monkeypatch.setattr(formats, "_FORMATS", dict(formats._FORMATS))


@task
def total(data: pd.DataFrame, step: int = 0) -> int:
    return int(data["n"].sum()) + step


def write_part(rng, number):
    folder = Path(rng.choice(["data", "data/k=1", "data/k=2", "data/k=x"]))
    folder.mkdir(parents=True, exist_ok=True)
    rows = rng.choice([1, 3, 3, 7000])
    columns = {"n": [str(n) for n in range(rows)]}
    for name in rng.sample("abc", rng.randint(2, 3)):
        columns[name] = rng.choices(SPELLINGS[rng.choice([*SPELLINGS, "whole", "whole", "fraction"])], k=rows)
    ending = rng.choice(["csv", "csv.gz", "csv.gz", "tsv", "csv.zip", "json", "jsonl", "xlsx", "parquet.gz"])
    path = str(folder / f"{number}.{ending}")
    if "sv" not in ending:
        frame = pd.DataFrame(columns).head(5).astype({"n": int})
        target(path).dump(frame.assign(b=1.5) if rng.random() < 0.5 else frame)
        return
    separator = "\t" if ending == "tsv" else rng.choice(";|")
    lines = [separator.join(cells) for cells in [list(columns), *zip(*columns.values(), strict=True)]]
    target(path).write("\n".join(lines) + rng.choice(["\n"] * 9 + ["\n" + separator.join("1234567") + "\n"]))


def outcome(hint, options, selection):
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        try:
            value = target("data", load_options=options).load(hint, **selection)
            value = list(value) if isinstance(value, Chunks) else [value]
        except TargetError as error:
            value = [str(error)]
    return value, sorted(str(one.message) for one in heard if one.category is UserWarning)


@pytest.mark.parametrize("seed", range(8))
def test_the_table_is_what_a_fresh_load_gives(seed):
    rng = random.Random(seed)
    hints = [pd.DataFrame, pd.DataFrame, pa.Table, Annotated[pd.DataFrame, Row], Chunks[pd.DataFrame]]
    hints += [Chunks[Annotated[pd.DataFrame, Row]]]
    options = [{}, {}, {"on_bad_lines": "warn"}, {"on_bad_lines": "skip", "decimal": ","}, {"dtype": {"a": str}}]
    options += [{"na_values": ["20"]}, {"skipfooter": "totals"}]
    selections = [{}, {}, {"columns": ["n", "a"]}, {"filters": [("n", ">", 1)]}, {"filters": [("k", "==", 1)]}]
    loads = [(rng.choice(hints), {"csv": rng.choice(options)}, rng.choice(selections)) for _ in range(3)]
    loads.append((pd.DataFrame, {}, {}))
    got = []

    @task
    def load_all() -> None:
        got[:] = [outcome(*load) for load in loads]

    for number in (0, 1, 2, 1):  # the last may replace a part
        write_part(rng, number)
        load_all.task().run(force=True)
        for (ours, our_warnings), (fresh, fresh_warnings) in zip(got, [outcome(*load) for load in loads], strict=True):
            assert our_warnings == fresh_warnings
            for one, other in zip(ours, fresh, strict=True):
                if isinstance(other, pd.DataFrame):
                    pd.testing.assert_frame_equal(one, other, check_exact=True, check_index_type=True)
                else:
                    assert one.equals(other, check_metadata=True) if isinstance(other, pa.Table) else one == other
    assert kept()


@pytest.mark.parametrize("ending", ["csv", "csv.gz", "csv.zip", "json", "jsonl", "xlsx", "yaml"])
def test_only_new_parts_are_parsed(parses, ending):
    for n in (1, 2):
        target(f"data/{n}.{ending}").dump(pd.DataFrame({"n": [n, 10], "m": "x"}))
    assert total.dbnd_run("data").result == 23
    first = dict(parses)
    parses.clear()
    target(f"data/3.{ending}").dump(pd.DataFrame({"n": [3], "m": "x"}))
    assert total.dbnd_run("data", 100).result == 126
    assert len(kept()) == 3
    assert parses[f"1.{ending}"] == first[f"1.{ending}"] - 1  # a zip file is also opened for its names
    assert parses[f"3.{ending}"] == first[f"1.{ending}"]


def test_a_new_part_changes_the_type_of_the_kept_ones(parses):
    @task
    def codes(data: pd.DataFrame, step: int = 0) -> list:
        return data["code"].drop_duplicates().tolist()

    write_gzip("data/1.csv.gz", "n,code\n" + "1,1.50\n" * 12_000)
    write_gzip("data/2.csv.gz", "n,code\n" + "1,2\n" * 12_000)
    assert codes.dbnd_run("data").result == [1.5, 2.0]
    write_gzip("data/3.csv.gz", "n,code\n1,x\n")
    assert codes.dbnd_run("data").result == ["1.50", "2", "x"]
    parses.clear()
    assert codes.dbnd_run("data", 1).result == ["1.50", "2", "x"]
    assert not parses


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize("executor", ["inline", "threads"])
def test_two_tasks_parse_one_file_once(parses, name, executor):
    target(name).dump(pd.DataFrame({"n": [1, 2], "m": "x"}))
    both = pipeline(lambda: [total(name, 0), total(name, 1)])
    assert both.task().run(executor=executor).result == [3, 4]
    assert parses == {name: 1}


def test_a_lone_plain_csv_is_kept_once_it_is_loaded_again(parses):
    Path("a.csv").write_text("n\n1\n")
    total.dbnd_run("a.csv")
    assert not kept()
    assert [total.dbnd_run("a.csv", step).result for step in (1, 2, 3)] == [2, 3, 4]
    assert parses == {"a.csv": 2}


@pytest.mark.parametrize("parts", [1, 2])
def test_a_change_in_place_harms_nobody(parts):
    @task
    def spoil(data: pd.DataFrame, step: int) -> list:
        before = [int(data["n"].sum()), data["m"][0]]
        data.loc[0, ["n", "m"]] = [-1, "spoilt"]
        data["n"] *= 2
        return before

    for number in range(parts):
        write_gzip(f"data/{number}.csv.gz", "n,m\n" + "".join(f"{n},x{n}\n" for n in range(70_000)))
    assert [spoil.dbnd_run("data", step).result for step in range(3)] == [[parts * sum(range(70_000)), "x0"]] * 3


def test_a_load_inside_a_task_is_kept_and_stays_a_dependency(parses):
    @task
    def inside(step: int) -> int:
        return int(target("a.csv.gz").load(pd.DataFrame)["n"].sum()) + step

    write_gzip("a.csv.gz", "n\n1\n")
    assert [inside.dbnd_run(step).result for step in (0, 10)] == [1, 11]
    assert parses == {"a.csv.gz": 1}
    assert inside.dbnd_run(10).tasks[0].status == "reused"
    write_gzip("a.csv.gz", "n\n2\n")
    assert inside.dbnd_run(10).result == 12


def test_options_limits_and_members_have_entries_of_their_own(monkeypatch):
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("1.csv", "n\n1\n2\n")
        archive.writestr("2.csv", "n\n10\n20\n")
    assert total.dbnd_run("a.zip").result == 33
    assert total.dbnd_run(target("a.zip", load_options={"csv": {"nrows": 1}})).result == 11
    Path("a.json").write_text(json.dumps([{"n": 1, "m": [[[1]]]}]))
    assert total.dbnd_run("a.json").result == 1
    monkeypatch.setattr(limits, "NESTING", 2)
    with pytest.raises(Exception, match="nests deeper"):
        total.dbnd_run("a.json", 1)


def test_a_new_release_of_the_readers_parses_again(monkeypatch):
    write_gzip("a.csv.gz", "n\n1\n")
    total.dbnd_run("a.csv.gz")
    total.dbnd_run("a.csv.gz", 1)
    assert len(kept()) == 1
    monkeypatch.setattr("dbnd_like.runner.parsed_inputs._own_code", lambda: "other sources")
    assert total.dbnd_run("a.csv.gz", 2).result == 3
    assert len(kept()) == 2


def test_what_the_reader_learns_of_a_file_is_kept_with_it():
    texts = ['"n","a"\n"r1",1,"x"\n"r2",2,NA\n', "a,n\nAll,60\nx,10\ny,20\nz,30\n", "n;a\n1;1.234\n", "n;a\n2;0,5\n"]
    got = []

    @task
    def load_all() -> None:
        got[:] = [outcome(pd.DataFrame, {"csv": options}, {}) for options in ({}, {"skipfooter": "totals"})]

    for number, text in enumerate(texts):
        write_gzip(f"data/{number}.csv.gz", text)
        for _ in range(2):
            load_all.task().run(force=True)
            assert repr(got) == repr(
                [outcome(pd.DataFrame, {"csv": one}, {}) for one in ({}, {"skipfooter": "totals"})]
            )
    assert got[1][0][0]["n"].sum() == 66


def test_a_function_among_the_options_is_called_at_each_load():
    write_gzip("a.csv.gz", "n,m\n1,2\n3,4\n5,6,7\n8,9\n")
    seen = []

    @task
    def inside(step: int) -> int:
        return len(target("a.csv.gz", load_options={"csv": {"on_bad_lines": seen.append}}).load())

    assert [inside.dbnd_run(step).result for step in (0, 1)] == [3, 3]
    assert len(seen) == 2


@pytest.mark.parametrize("rows", [3, 60_000])
def test_a_damaged_entry_is_a_miss(rows):
    write_gzip("a.csv.gz", "n\n" + "1\n" * rows)
    write_gzip("b.csv.gz", "n\n" + "2\n" * rows)
    total.dbnd_run("b.csv.gz")
    [other] = kept()
    total.dbnd_run("a.csv.gz")
    [entry] = set(kept()) - {other}
    sound = entry.read_bytes()
    flipped = [sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :] for at in (0, 20, 40, len(sound) - 8)]
    for step, content in enumerate([b"", sound[:-1], other.read_bytes(), *flipped], 1):
        entry.unlink()
        entry.write_bytes(content)
        assert total.dbnd_run("a.csv.gz", step).result == rows + step
        assert entry.read_bytes() != content


def test_a_load_goes_on_if_nothing_can_be_kept():
    write_gzip("a.csv.gz", "n\n1\n")
    pipeline(lambda: 1).task().run()
    Path(".dbnd/parsed").write_text("in the way")
    assert total.dbnd_run("a.csv.gz").result == 1


def test_it_counts_towards_the_budget_and_is_cleaned_up(dbnd, monkeypatch):
    for number in range(12):
        write_gzip(f"data/{number}.csv.gz", "n\n" + f"{number}\n" * 30_000)
    monkeypatch.setenv("DBND__CACHE_SIZE", "2MB")
    for step, path in enumerate(["data", *sorted(Path("data").iterdir())]):
        total.dbnd_run(path, step)
        assert 0 < sum(one.stat().st_size for one in kept()) <= 1_000_000
    monkeypatch.setenv("DBND__CACHE_SIZE", "500kB")
    pipeline(lambda: 1).task().run()
    assert sum(one.stat().st_size for one in kept()) < 500_000
    monkeypatch.setenv("DBND__CACHE_SIZE", "100MB")  # the catalogue alone may fill a smaller budget
    total.dbnd_run("data/0.csv.gz", 99)
    assert kept()
    dbnd("gc", "--max-size", "0")
    assert not kept()


def test_secrets_are_not_kept():
    @task
    def with_password(data: pd.DataFrame, password: str) -> int:
        return len(data)

    @task
    def secret_table(data=parameter(secret=True)[pd.DataFrame]) -> int:
        return len(data)

    write_gzip("a.csv.gz", "user,word\nann,hunter2hunter2\n")
    assert with_password.dbnd_run("a.csv.gz", "hunter2hunter2").result == secret_table.dbnd_run("a.csv.gz").result == 1
    assert not kept()


READER = """
    import time, warnings
    from pandas import DataFrame
    from targets import register_format

    SCALE = 1

    def read(stream, hint):
        print("parsing")
        numbers = [SCALE * int(word) for word in stream.read().split()]
        return {"n": numbers}

    register_format("words", [".words"], read)

    @task
    def total(data: DataFrame = "a.words", step: int = 0) -> int:
        return int(data["n"].sum()) + step

    @pipeline
    def both():
        return [total(step=1), total(step=2)]
"""


def test_a_users_reader_runs_once_on_workers_and_again_when_edited(project):
    project.tasks(READER)
    project.write("a.words", "1 2")

    def run(*arguments):
        process = project.dbnd("run", *arguments)
        assert process.returncode == 0, process.stderr
        return process.stdout.splitlines()[-1], (process.stdout + process.stderr).count("parsing")

    assert run("both", "-j", 2) == ("[4, 5]", 1)
    assert run("total") == ("3", 0)
    project.edit("tasks.py", "SCALE = 1", "SCALE = 10")
    assert run("total") == ("30", 1)


def test_a_reader_that_takes_in_more_than_its_bytes(own_formats, monkeypatch):
    register_format("side", [".side"], lambda stream, hint: {"n": [int(Path("side.txt").read_text())]})
    register_format("env", [".env"], lambda stream, hint: {"n": [int(os.environ["FACTOR"])]})
    register_format("named", [".named"], lambda stream, hint: {"n": [int(Path(stream.name).stem)]})
    for value in (1, 2):
        for name in ("a.side", "a.env", f"{value}.named"):
            Path(name).write_text("same")
        Path("side.txt").write_text(str(value))
        monkeypatch.setenv("FACTOR", str(value))
        assert [total.dbnd_run(name).result for name in ("a.side", "a.env")] == [value] * 2
        assert total.dbnd_run(f"{value}.named", value).result == 2 * value


def test_a_readers_warnings_are_heard_at_each_load(own_formats):
    def read(stream, hint):
        warnings.warn("an old layout", stacklevel=1)
        return {"n": [1]}

    register_format("old", [".old"], read)
    Path("a.old").write_text("x")
    for step in (0, 1):
        with pytest.warns(UserWarning, match="an old layout"):
            total.dbnd_run("a.old", step)


def test_a_remote_object_is_fetched_once(s3):
    for value in (1, 2):
        target(f"{s3}/a.parquet").dump(pd.DataFrame({"n": [value], "day": date(2026, 1, 1)}))
        assert total.dbnd_run(f"{s3}/a.parquet").result == value
        files = {one: one.stat().st_ino for one in kept()}
        assert total.dbnd_run(f"{s3}/a.parquet", 10).result == value + 10
        assert len(files) == value
        assert {one: one.stat().st_ino for one in kept()} == files
