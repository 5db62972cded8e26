"""Each executor and interface, and S3 on loopback."""

import itertools
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import fsspec
import pandas as pd

from benchmarks.harness import Figure, dbnd, python, timed
from benchmarks.orders import write_orders
from benchmarks.servers import seaweedfs
from dbnd_like import pipeline, task
from targets import target

RACE = Path(__file__).parents[1] / "race"
EXECUTORS = {"threads": ["--executor", "threads"], "-j 2": ["-j", 2], "Dask": ["--executor", "dask"]}


def executors(folder: Path, workload: str, setting: str) -> Iterator[Figure]:
    shutil.copytree(RACE / workload, folder)
    if workload == "tables":
        write_orders(folder / "orders.csv")
    answers = set()

    def first_run(*options: object) -> None:
        shutil.rmtree(folder / ".dbnd", ignore_errors=True)
        answers.add(dbnd(folder, "run", f"with_dbnd_like.py:{workload}", "--set", setting, *options).stdout)

    def as_script() -> None:
        shutil.rmtree(folder / ".dbnd", ignore_errors=True)
        answers.add(python(folder, "with_dbnd_like.py", setting.partition("=")[2]).stdout)

    others = [lambda options=options: first_run(*options) for options in EXECUTORS.values()]
    script, inline, *seconds = timed(as_script, first_run, *others, repeat=3)
    assert len(answers) == 1, answers
    yield Figure(f"{workload}, first run, `dbnd run`", inline, "as a script", script)
    for name, ours in zip(EXECUTORS, seconds, strict=True):
        limit = 1.15 if (workload, name) == ("tables", "-j 2") else None
        yield Figure(f"{workload}, first run, {name}", ours, "inline", inline, limit)


@task
def rows(orders: pd.DataFrame) -> int:
    return len(orders)


@task
def square(n: int) -> int:
    return n * n


def remote_input(count: int) -> Iterator[Figure]:
    url = f"s3://tests/orders-{count}.csv"
    write_orders("orders.csv", count)
    target("orders.csv").copy_to(url)
    assert rows.dbnd_run(url).result == len(pd.read_csv(url))
    stores = (f"store-{count}-{number}" for number in itertools.count())  # new ones, which hold nothing parsed
    first, again, plain = timed(
        lambda: rows.task(url).run(store=next(stores)), lambda: rows.dbnd_run(url), lambda: pd.read_csv(url), repeat=3
    )
    yield Figure(f"a CSV of {count:,} rows on S3, loaded", first, "pd.read_csv", plain)
    yield Figure(f"a CSV of {count:,} rows on S3, unchanged", again, "pd.read_csv", plain)


def shared_store() -> Iterator[Figure]:
    squares = pipeline(lambda: [square(n) for n in range(100)])
    fresh = (f"s3://tests/store-{number}" for number in itertools.count())
    squares.task().run(store=next(fresh))
    fs, names = fsspec.filesystem("s3"), [f"tests/plain/{n}" for n in range(100)]
    fs.pipe(dict.fromkeys(names, bytes(200)))
    first, again, get, put = timed(
        lambda: squares.task().run(store=next(fresh)),
        lambda: squares.task().run(store="s3://tests/store-0"),
        lambda: [fs.cat_file(name, start=0) for name in names],
        lambda: [fs.pipe_file(name, bytes(200)) for name in names],
        repeat=3,
    )
    both = get + put
    yield Figure("a tiny task with the store on S3, first run", first / 100, "a GET and a PUT by s3fs", both / 100)
    yield Figure("a tiny task with the store on S3, reused", again / 100, "a GET by s3fs", get / 100)


def measure(folder: Path) -> Iterator[Figure]:
    yield from executors(folder / "many", "many", "count=1000")
    yield from executors(folder / "tables", "tables", "top=10")
    if not shutil.which("weed"):
        print("S3 is not timed: SeaweedFS (`weed`) is not on PATH", file=sys.stderr)
        return
    (folder / "s3").mkdir()
    with seaweedfs(folder / "s3"):
        for count in (100_000, 1_000_000):
            yield from remote_input(count)
        yield from shared_store()
