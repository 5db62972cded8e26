"""How values are shown in reports."""

import datetime
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import NamedTuple

import pandas as pd
import pytest

from dbnd_like import RunError, load_run, log_dataframe, pipeline, task
from dbnd_like.flow_control import branch, gather


@dataclass
class Job:
    id: int
    tags: list
    internal: str = field(default="unseen", repr=False)


class Point(NamedTuple):
    x: float
    day: datetime.date


class Client:
    def __init__(self):
        self.host, self.key, self._pool = "db1", "unseen", []

    def __repr__(self):
        raise AssertionError(self.host)


@task
def take(value: object) -> object:
    return value


def circular():
    value = [1]
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ({"id": 7, "city": "Oslo" * 15, "at": [1, (2,)]}, f"{{'id': 7, 'city': '{'Oslo' * 15}', 'at': [1, (2,)]}}"),
        (Job(7, ["a"]), "Job(id=7, tags=['a'], <1 more>)"),
        (Point(1.5, datetime.date(2026, 1, 2)), "Point(x=1.5, day=2026-01-02)"),
        (Client(), "Client(host='db1', <2 more>)"),
        (
            SimpleNamespace(text="x" * 500, rows=pd.DataFrame({"a": [1]})),
            "SimpleNamespace(text=<500 characters>, rows=<DataFrame 1 x 1>)",
        ),
        (list(range(1000)), "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, <988 more>]"),
        ({"b", "a"}, "{'a', 'b'}"),
        (circular(), "[1, [1, [1, [1, <list of 2>]]]]"),
    ],
)
def test_a_record_is_shown_with_its_fields(dbnd, value, shown):
    take.dbnd_run(value)
    found = dbnd.json("show", "last", "take")
    assert found["parameters"]["value"]["value"] == found["outputs"]["result"]["value"] == shown
    assert dbnd("show", "last", "take").count(shown) == 2


def test_secrets_in_records_are_masked(dbnd):
    logins = [{"id": n, "password": "correct-horse", "creds": ("me", "battery")} for n in range(30)]
    take.dbnd_run(logins)
    text = dbnd("show", "last", "take") + dbnd("show", "last", "--json")
    assert "'id': 0" in text and "correct-horse" not in text and "battery" not in text


def test_a_failed_item_is_shown_with_its_argument(dbnd):
    @task
    def work(job: Job) -> float:
        print("\x1b[31mworking\x1b[0m")
        return 1 / job.id

    @pipeline
    def each():
        return gather(work(branch([Job(1, []), Job(0, ["odd"])])))

    with pytest.raises(RunError, match=r"job=Job\(id=0, tags=\['odd'\]"):
        each.dbnd_run()
    assert "job = Job(id=0, tags=['odd']" in dbnd("show", "last")
    assert "Log\n  working\n" in dbnd("show", "last", "work[1]")


def test_a_long_text_that_a_task_failed_on_is_shown(dbnd):
    @task
    def answer(prompt: str) -> str:
        raise ValueError

    @pipeline
    def each():
        return gather(answer(branch(["Why? " * 100])))

    with pytest.raises(RunError):
        each.dbnd_run()
    assert f"prompt = '{'Why? ' * 100}'" in dbnd("show", "last")


def test_results_inside_an_argument_are_its_origin(dbnd):
    @pipeline
    def inner(parts: list):
        return take({"all": parts}, task_name="joined")

    @pipeline
    def outer():
        parts = [take(number) for number in range(5)]
        return inner(parts[:2]), take(parts, task_name="five"), take(gather(take(branch([1, 2]))), task_name="sum")

    outer.dbnd_run()
    found = {one["name"]: one["parameters"]["value"] for one in dbnd.json("show", "last")["tasks"]}
    assert (found["joined"]["value"], found["joined"]["origin"]) == (
        "{'all': [<take>, <take_2>]}",
        "result of take, take_2",
    )
    assert found["five"]["origin"] == "result of take, take_2, take_3 and 2 more"
    assert found["sum"]["value"] == "[1, 2]"


def test_a_setting_beside_a_result_still_shows_in_a_diff(dbnd):
    @pipeline
    def mixed(number: int):
        first = take(number)
        return take({"data": first, "depth": number}, task_name="both"), take([first], task_name="only")

    runs = [mixed.dbnd_run(number).id for number in (3, 4)]
    changed = {one["task"] for one in dbnd.json("diff", *runs)["parameters"]}
    assert "both" in changed and "only" not in changed


def test_a_table_keeps_its_index_and_marks_what_is_cut(dbnd):
    take.dbnd_run(pd.DataFrame({"text": "x" * 3000, **{f"c{n}": n for n in range(30)}}, index=[2024, 2025]))
    preview = dbnd.json("show", "last", "take")["outputs"]["result"]["preview"]
    assert (preview["index"], len(preview["columns"]), preview["rows"][0][0]) == ([2024, 2025], 31, "x" * 2000 + "…")
    row = next(line for line in dbnd("show", "last", "take").splitlines() if line.startswith("  2025"))
    assert row.split()[1:] == ["x" * 79 + "…", *map(str, range(19)), "…"]


DAYS = pd.date_range("2026-01-01", periods=365)


@pytest.mark.parametrize(
    "column",
    [
        DAYS,
        DAYS.date,
        DAYS.tz_localize("Europe/Oslo"),
        DAYS.to_period(),
        DAYS - DAYS[0],
        DAYS.astype("date32[pyarrow]"),
    ],
)
def test_times_are_binned(column):
    @task
    def profile() -> int:
        log_dataframe("days", pd.DataFrame({"day": column}), with_histograms=True)
        return 1

    profile.dbnd_run()
    histogram = load_run()["profile"].dataframes["days"]["columns"][0]["histogram"]
    assert (sum(histogram["counts"]), len(histogram["counts"]), len(histogram["edges"])) == (365, 20, 21)
    assert histogram["edges"][0].startswith(("2026-01-01", "0 days"))


def test_a_long_chain_is_drawn_in_little_room(project, dbnd):
    project.tasks("""
        @task
        def step(number: int) -> int:
            return number

        @pipeline
        def chain():
            number = 0
            for _ in range(2000):
                number = step(number)
            return number
    """)
    lines = dbnd("graph", "chain").splitlines()
    assert max(map(len, lines)) < 120
    assert len({line.split("── ")[1].split()[0] for line in lines if "── " in line}) == 2000
    assert lines[20].endswith("step_1981 (see below)") and lines[22:24] == ["step_1981", "└── step_1980"]
