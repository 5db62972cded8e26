import random
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from dbnd_like import DbndError, UsageError, api, history, load_run, log_artifact, output, pipeline, task
from dbnd_like.runner.options import RunOptions
from dbnd_like.store import budget

MB = 1_000_000


@task
def blob(seed: int) -> bytes:
    return random.Random(seed).randbytes(MB)


def run_all(*seeds):
    return [blob.task(seed).run().tasks[0].status for seed in seeds]


def kept(*seeds):
    return [seed for seed in seeds if blob.task(seed).run(dry_run=True).tasks[0].status == "reused"]


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_the_least_recently_used_go_first(project, dbnd):
    assert run_all(1, 2, 3, 1)[-1] == "reused"
    planned = dbnd.json("gc", "--max-size", "2.5MB", "--dry-run")
    assert (planned["results"], kept(1, 2, 3)) == (1, [1, 2, 3])
    done = dbnd.json("gc", "--max-size", "2.5MB")
    assert (done["tasks"], kept(1, 2, 3)) == (planned["tasks"], [1, 3])
    assert size_of(project / ".dbnd") < 2.5 * MB
    with pytest.raises(DbndError, match=r"the result of run \S+ was dropped from the cache"):
        load_run("last~2").result  # noqa: B018
    assert "dropped from the cache" in dbnd("show", "last~2")
    assert run_all(2) == ["succeeded"]


def test_age_counts_from_the_last_use(project, dbnd):
    run_all(1, 2)
    with closing(sqlite3.connect(project / ".dbnd/catalogue.sqlite")) as catalogue, catalogue:
        catalogue.execute("UPDATE runs SET started = started - 3 * 86400, updated = updated - 3 * 86400")
    run_all(1)
    assert dbnd("gc", "--older-than", "4d").startswith("Nothing to drop")
    dbnd("gc", "--older-than", "2d")
    assert (kept(1, 2), len(history.runs())) == ([1], 3)
    assert dbnd.json("gc", "--older-than", "2d", "--history")["runs"] == 2
    assert len(load_run().result) == MB


def test_the_store_keeps_to_its_budget_by_itself(project):
    project.write("pyproject.toml", "[tool.dbnd]\ncache_size = '4MB'\n")
    for seed in range(1, 10):
        run_all(seed, 0)
        assert size_of(project / ".dbnd/objects") <= 4 * MB
    assert kept(0, 1, 9) == [0, 9]


def test_a_run_larger_than_the_budget_keeps_its_own_results(monkeypatch):
    run_all(0)
    monkeypatch.setenv("DBND__CACHE_SIZE", "1MB")
    assert len(b"".join(pipeline(lambda: [blob(1), blob(2)]).task().run().result)) == 2 * MB
    assert kept(0, 1, 2) == [1, 2]


@pytest.mark.posix
def test_the_default_budget_leaves_half_of_a_small_disk(monkeypatch, dbnd):
    class Disk:
        f_blocks, f_frsize, f_bavail = 1, 1, 10**15

    monkeypatch.setattr("os.statvfs", lambda folder: Disk)
    run_all(1, 2, 3)
    assert dbnd.json("gc")["budget"] == 20 * 10**9
    Disk.f_bavail = MB
    run_all(4)
    assert kept(1, 2, 3, 4) == [4]


def test_a_live_run_loses_nothing(dbnd):
    reached, go_on = threading.Event(), threading.Event()

    @task(cache=False)
    def slow(old: bytes, new: bytes) -> int:
        log_artifact("early", b"kept" * 1000)
        reached.set()
        assert go_on.wait(60)
        return len(old + new)

    run_all(1, 3)
    execution = api.prepare(pipeline(lambda: slow(blob(1), blob(2))).task(), RunOptions()).start()
    try:
        assert reached.wait(60)
        assert dbnd.json("gc", "--max-size", "0", "--older-than", "0s", "--history")["live_runs"] == 1
    finally:
        go_on.set()
    assert execution.wait().result == 2 * MB
    assert kept(1, 2, 3) == [1, 2]
    assert load_run()["slow"].artifacts["early"].read() == "kept" * 1000
    assert len(history.runs()) == 1


def test_runs_give_right_results_beside_constant_clean_up(project):
    project.write("cleaner.py", """
        import os
        from dbnd_like.store.cleanup import Policy, clean
        from dbnd_like.store.local import Store
        print(flush=True)
        while not os.path.exists("stop"):
            with Store(".dbnd") as store:
                clean(store, Policy(max_size=2_500_000, with_history=True))
    """)  # fmt: skip

    @task(cache=False)
    def measure(a: bytes, b: bytes) -> int:
        return a[0] + b[0]

    with subprocess.Popen([sys.executable, "cleaner.py"], stdout=subprocess.PIPE) as cleaner:
        try:
            cleaner.stdout.readline()
            for n in range(30):
                run = pipeline(lambda n: measure(blob(n % 4), blob((n + 1) % 4))).task(n).run()
                assert run.result == blob(n % 4)[0] + blob((n + 1) % 4)[0]
        finally:
            project.write("stop", "")
    assert cleaner.returncode == 0


def test_leftovers_go_and_the_users_files_stay(project, dbnd):
    @task(result=output.txt)
    def report(text: Path) -> str:
        return text.read_text() * 5000

    project.write("in.txt", "a")
    project.write("dbnd-data/table/part", "mine")
    report.task("in.txt").run()
    view = Path(blob.task(1).run().outputs["result"].path)
    orphan = project.write(f".dbnd/objects/00/{'0' * 32}", "left by a killed run")
    dbnd("gc")
    assert view.exists() and not orphan.exists() and kept(1) == [1]
    dbnd("gc", "--max-size", "0", "--history")
    assert size_of(project / ".dbnd/objects") == size_of(project / ".dbnd/views") == 0
    dbnd("gc")
    with closing(sqlite3.connect(project / ".dbnd/catalogue.sqlite")) as catalogue:
        assert catalogue.execute("SELECT name FROM memo WHERE name LIKE 'file:%/objects/%'").fetchall() == []
    assert (project / "dbnd-data/table/part").read_text() == "mine"
    assert dbnd.json("lineage", "outputs/report/result.txt")["state"] == "unchanged"


def test_the_catalogue_gives_its_room_back(project, dbnd):
    @task
    def word(n: int) -> str:
        return str(n) * 500

    pipeline(lambda: [word(n) for n in range(500)]).task().run()
    assert size_of(project / ".dbnd") > MB
    dbnd("gc", "--older-than", "0s", "--history")
    assert size_of(project / ".dbnd") < 0.25 * MB


def test_bad_limits_drop_nothing(project, dbnd, monkeypatch):
    assert "Nothing to drop" in dbnd("gc", "--max-size", "0") and not (project / ".dbnd").exists()
    run_all(1)
    for arguments in (["--older-than", "30"], ["--older-than=-1d"], ["--older-than", "soon"], ["--max-size=-1"], ["--max-size", "5 apples"], ["--max-size="], ["--history"]):  # fmt: skip
        assert arguments[0].partition("=")[0] in dbnd("gc", *arguments, code=2)
    assert kept(1) == [1]
    monkeypatch.setenv("DBND__CACHE_SIZE", "lots")
    with pytest.raises(UsageError, match="cannot use 'lots' as cache_size"):
        run_all(1)


@pytest.mark.parametrize(
    ("text", "size"), [("0", 0), (1200, 1200), ("1.5 kB", 1500), ("2G", 2 * 10**9), ("1MiB", 1 << 20)]
)
def test_sizes(text, size):
    assert budget.parse_size(text, "a size") == size


def test_all_that_the_history_names_outlives_a_clean_up(project, dbnd):
    """Only the history names these files: a failed task has no record, and a pipeline's own value no task."""
    project.write("orders.csv", "units\n" + "3\n" * 2000)

    @task
    def fails(orders: pd.DataFrame, given: bytes) -> None:
        log_artifact("notes", b"seen" * 1000)
        raise ValueError

    with pytest.raises(DbndError):
        fails.dbnd_run("orders.csv", b"x" * 100_000)
    pipeline(lambda: [blob(1), b"y" * 100_000]).task().run()
    project.write("orders.csv", "units\n")
    assert dbnd.json("gc")["files"] == 0
    failed = load_run("fails")["fails"]
    assert (len(failed.inputs["orders"]), len(failed.inputs["given"])) == (2000, 100_000)
    assert failed.artifacts["notes"].read() == "seen" * 1000
    assert load_run().result[1] == b"y" * 100_000
