"""One project and its stores, used in turn from Linux and from Wine. `.ci/windows` runs it: in_turn.py wine python.exe"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

TASKS = """
import os
from pathlib import Path
import pandas as pd
from dbnd_like import log_metric, output, pipeline, task

@task
def clean(orders: pd.DataFrame) -> pd.DataFrame:
    log_metric("rows", len(orders))
    return orders.assign(note=Path("data/note.txt").read_text())

@task
def pages(orders: pd.DataFrame, site=output[Path]) -> None:
    (site / "deep").mkdir(parents=True)
    (site / "deep" / "page.txt").write_text(orders.note[0])

@task
def place() -> Path:
    return Path("data", "note.txt")

@task
def summary(orders: pd.DataFrame, site: Path, where: Path) -> list:
    return [list(orders.k), (site / "deep" / "page.txt").read_text(), where.read_text(), os.sep]

@pipeline
def flow(orders: pd.DataFrame):
    cleaned = clean(orders)
    return summary(cleaned, pages(cleaned), place())
"""
SYSTEMS = {"/": [sys.executable], "\\": sys.argv[1:]}


def dbnd(separator, *words):
    command = [*SYSTEMS[separator], "-m", "dbnd_like", *words, "--json"]
    done = subprocess.run(command, cwd=root, stdin=subprocess.DEVNULL, capture_output=True, timeout=300)
    assert done.returncode == 0, (command, done.stderr.decode())
    return json.loads(done.stdout)


def run(separator, note, status, shared=False):
    store = ["--store", f"file://{'' if separator == '/' else '/Z:'}{root}/shared"] if shared else []
    report = dbnd(separator, "run", "flow", "--set", "orders=data/orders", "--set", "clean.result=out/", *store)
    assert report["result"] == [["a"], note, note, separator], report
    assert {task["status"] for task in report["tasks"] if task["name"] != "place"} == {status}, report
    return report["run_id"]


with tempfile.TemporaryDirectory() as folder:
    root = Path(folder)
    (root / "data/orders/k=a").mkdir(parents=True)
    for name, text in {"tasks.py": TASKS, "data/note.txt": "old", "data/orders/k=a/1.csv": "n\n1\n"}.items():
        (root / name).write_text(text)
    runs = [run(separator, "old", status) for status in ("succeeded", "reused") for separator in SYSTEMS]
    for separator, theirs in zip(SYSTEMS, reversed(runs), strict=False):
        dbnd(separator, "show", theirs)
    dbnd("\\", "gc")
    (root / "data/note.txt").write_text("new")
    for separator in SYSTEMS:
        run(separator, "new", "succeeded", shared=True)
    run("\\", "new", "reused", shared=True)
print("one store served Linux and Wine in turn")
