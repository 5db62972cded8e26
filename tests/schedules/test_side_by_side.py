"""A backfill under `-j` gives what it gives one interval at a time."""

import pytest

from dbnd_like.connectors.connections import find_hook

TASKS = """
import time
from datetime import date, timedelta

@task
def meet(day: date) -> int:
    Path(f"began-{day}").write_text("")
    while day.day == 1 and not os.path.exists("began-2026-03-02"):
        time.sleep(0.01)
    return day.day

@task
def rates() -> int:
    Path("rates.txt").write_text("1")
    return 1

@task
def note(n: int, rate: int) -> int:
    assert not os.path.exists(f"fail-{n}")
    with open("order.txt", "a") as file:
        file.write(f"{n * rate}")
    return n

@pipeline
def independent(interval_start: date):
    return note(meet(interval_start), rates())

def balance_of(day):
    path = Path(f"balance/{day}.txt")
    return int(path.read_text()) if path.exists() else 0

@task
def carry(day: date, n: int) -> int:
    total = balance_of(day - timedelta(1)) + n
    os.makedirs("balance", exist_ok=True)
    Path(f"balance/{day}.txt").write_text(str(total))
    return total

@pipeline
def in_a_task(interval_start: date): return carry(interval_start, meet(interval_start))

@task
def add(before: int, n: int) -> int: return before + n

@pipeline
def in_the_body(interval_start: date):
    before = balance_of(interval_start - timedelta(1))
    return add(before, meet(interval_start), result=f"balance/{interval_start}.txt", result__target="json")

@task
def add_to(before: Path, n: int) -> int: return int(before.read_text()) + n

@pipeline
def as_an_input(interval_start: date):
    return add_to("state.json", meet(interval_start), result="state.json")

@task
def rows(n: int, drop: Path) -> list[dict]: return [{"n": n}]

@task
def size(drop: Path) -> int: return len(drop.read_text())

@pipeline(on_failure=lambda run: print("told"))
def into_a_table(interval_start: date):
    drop = f"drops/{interval_start}"
    size(drop)
    rows(meet(interval_start), drop, result="db://wh/rows")
"""


@pytest.fixture
def backfill(project):
    project.tasks(TASKS)
    project.write("state.json", "0")

    def run(name, code=0):
        process = project.dbnd("schedule", name, "--every", "1d", "--from", "2026-03-01", "--to", "2026-03-06", "-j", 2)
        assert process.returncode == code, process.stderr
        return process.stdout.split()

    return run


def test_intervals_overlap_but_act_in_order_and_stop_at_a_failure(backfill, project):
    marker = project.write("fail-3", "")
    assert backfill("independent", code=1) == ["1", "2"]
    assert (project / "order.txt").read_text() == "12"
    marker.unlink()
    assert backfill("independent") == ["3", "4", "5"]
    assert (project / "order.txt").read_text() == "12345"


@pytest.mark.parametrize("name", ["in_a_task", "in_the_body", "as_an_input"])
def test_an_interval_that_builds_on_the_last_gets_its_result(backfill, name):
    assert backfill(name) == ["1", "3", "6", "10", "15"]


def test_a_table_is_filled_in_order_and_a_missing_file_is_told_of_once(backfill, project, dbnd):
    project.write("connections.yml", "wh: {local: {conn_type: sqlite, extra: {database: wh.db}}}")
    for day in (1, 2, 3, 5):
        project.write(f"drops/2026-03-0{day}", "")
    assert backfill("into_a_table", code=2) == ["told"]
    assert find_hook("wh").read_table("rows").n.tolist() == [1, 2, 3]
    assert len(dbnd.json("runs", "--status", "failed")) == 1
