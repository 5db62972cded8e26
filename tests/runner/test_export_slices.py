"""An export to a folder replaces the parts of its own interval and partition parameters, and no others."""

import json
import shutil
from datetime import date
from pathlib import Path

import pandas as pd
import pytest

from dbnd_like import output, pipeline, task
from dbnd_like.errors import DbndError
from dbnd_like.flow_control import gather, ifthen, merge
from targets import target
from targets.fs import streams

BY_DAY = output.parquet.save_options("parquet", partition_cols=["day"])


def rows(path="lake"):
    return sorted(target(path).load(pd.DataFrame)[["day", "n"]].itertuples(index=False, name=None))


@task
def extract(day: str | None = None, alpha: int = 1) -> pd.DataFrame:
    return pd.DataFrame({"day": [day] if day else ["a", "b"], "n": alpha})


@task(result=BY_DAY)
def publish(data: pd.DataFrame) -> pd.DataFrame:
    return data


@pytest.fixture(params=["disk", "s3"])
def lake(request):
    return f"{request.getfixturevalue('s3')}/lake/" if request.param == "s3" else "lake/"


def test_parameters_named_like_partitions_choose_the_slice_and_others_do_not(lake):
    def run(day, alpha):
        pipeline(lambda: publish(extract(day, alpha), result=lake)).dbnd_run()
        return rows(lake)

    run("a", 1)
    assert run("c", 1) == [("a", 1), ("c", 1)]
    assert run("a", 2) == [("a", 2), ("c", 1)]
    assert run(None, 3) == [("a", 3), ("b", 3), ("c", 1)]
    assert run("b", 4) == [("a", 3), ("b", 4), ("c", 1)]


def test_another_alpha_replaces_the_whole():
    @task(result=BY_DAY)
    def some(alpha: int) -> pd.DataFrame:
        return pd.DataFrame({"day": [f"d{alpha}"], "n": alpha})

    for alpha in (1, 2):
        some.dbnd_run(alpha, result="lake/")
    assert rows() == [("d2", 2)]


def test_a_loop_over_days_is_one_slice():
    @task
    def join(frames: list) -> pd.DataFrame:
        return pd.concat(frames)

    for days in ("a", "ab", "abc", "bc"):
        pipeline(lambda days: publish(join([extract(one) for one in days]), result="lake/")).dbnd_run(days)
        assert rows() == [(day, 1) for day in days]


@task(result=BY_DAY)
def daily(task_target_date: date, n: int = 1) -> pd.DataFrame:
    return pd.DataFrame({"day": [str(task_target_date)] * bool(n), "n": n})


def test_a_date_that_now_has_no_rows_loses_its_own_and_leaves_a_folder_that_others_read():
    assert daily.dbnd_run(date(2026, 3, 9), 0, result="lake/").outputs["result"].exists() and rows() == []
    for day, n in [(1, 1), (2, 2), (1, 0)]:
        shutil.rmtree(".dbnd")
        daily.dbnd_run(date(2026, 3, day), n, result="lake/")
    assert rows() == [("2026-03-02", 2)]
    assert [path.parent.name for path in Path("lake").rglob("*.parquet")] == ["day=2026-03-02"]


def test_the_parts_of_the_first_release_are_replaced_partition_by_partition():
    names = [f"day=2026-03-0{day}/part-00000.parquet" for day in (1, 2)]
    for name in names:
        target(f"lake/{name}").dump(pd.DataFrame({"n": [0]}))
    parts = {name: [streams.digest(f"lake/{name}")] for name in names}
    Path("lake/_parts.json").write_text(json.dumps({"version": 1, "parts": parts}))
    daily.dbnd_run(date(2026, 3, 2), result="lake/")
    assert rows() == [("2026-03-01", 0), ("2026-03-02", 1)]


def test_a_folder_that_the_task_writes_itself(lake):
    @task
    def files(task_target_date: date, count: int, out: Path = output.folder[Path]):
        for n in range(count):
            (out / f"{task_target_date}-{n}.csv").write_text(f"day,n\nd{task_target_date.day},{n}\n")

    for day, count in [(1, 2), (2, 2), (1, 1)]:
        files.dbnd_run(date(2026, 3, day), count, lake)
    assert rows(lake) == [("d1", 0), ("d2", 0), ("d2", 1)]


PIPELINES = """
    from datetime import date, datetime
    import pandas as pd

    BY_DAY = output.parquet.save_options("parquet", partition_cols=["day"])

    @task(result=BY_DAY)
    def load(start: datetime, alpha: int) -> pd.DataFrame:
        return pd.DataFrame({"day": [f"d{start.day}"], "n": [start.hour * alpha]})

    @task(result=BY_DAY)
    def constant() -> pd.DataFrame:
        return pd.DataFrame({"day": ["any"], "n": [0]})

    @pipeline
    def ingest(interval_start: datetime, alpha: int = 1):
        constant(result="constant/")
        load(interval_start, alpha, result="lake/")

    @task(result=BY_DAY, cache=False)
    def inbox() -> pd.DataFrame:
        with open("count", "a+") as file:
            file.write("x")
            return pd.DataFrame({"day": ["d1"], "n": [file.tell()]})
"""
TWICE_A_DAY = ("--every", "12h", "--from", "2026-03-01", "--to", "2026-03-02T12:00")


def test_a_backfill_keeps_every_interval_and_a_rerun_replaces_one(project):
    project.tasks(PIPELINES)
    assert project.dbnd("schedule", "ingest", *TWICE_A_DAY).returncode == 0
    assert rows() == [("d1", 0), ("d1", 12), ("d2", 0)]
    project.run("ingest", "--set", "interval_start=2026-03-01T12:00", "--set", "alpha=2")
    assert rows() == [("d1", 0), ("d1", 24), ("d2", 0)]
    assert rows("constant") == [("any", 0)]


def test_a_scheduled_task_that_takes_no_date(project):
    project.tasks(PIPELINES)
    assert project.dbnd("schedule", "inbox", *TWICE_A_DAY, "--set", "result=lake/").returncode == 0
    assert rows() == [("d1", 1), ("d1", 2), ("d1", 3)]
    project.run("inbox", "--set", "result=lake/", "--set", "task_target_date=2026-03-02")
    assert rows() == [("d1", 1), ("d1", 2), ("d1", 4)]


def test_a_flow_has_the_same_interval_when_it_is_run_by_hand(project):
    project.tasks(PIPELINES)
    project.write(
        "flow.yml",
        """
        schedule_interval: "@yearly"
        tasks:
          load:
            function: tasks.load
            args: {start: !Py $DAG_CONTEXT.interval_start, alpha: 1}
        """,
    )
    assert project.dbnd("schedule", "flow.yml", "--once", "--set", "load.result=lake/").returncode == 0
    project.run("flow.yml", "--set", "load.result=lake/", "--set", "load.alpha=2")
    assert rows() == [("d1", 0)]
    project.run("flow.yml", "--set", "load.result=lake/", "--set", "interval_start=2020-01-01")
    assert rows() == [("d1", 0), ("d1", 0)]


def test_an_export_below_a_fan_out_knows_the_date_above_it():
    @task
    def pieces(task_target_date: date):
        yield 1

    @task(result=BY_DAY)
    def table(numbers: list) -> pd.DataFrame:
        return pd.DataFrame({"day": "x", "n": numbers})

    for day in (1, 2, 2):
        pipeline(lambda day: table(gather(pieces(date(2026, 3, day))), result="lake/")).dbnd_run(day)
    assert rows() == [("x", 1), ("x", 1)]


@pytest.mark.parametrize(
    "route", [lambda node: node, pipeline(lambda node: node), lambda node: merge(*ifthen(node, lambda data: True))]
)
def test_a_pipeline_exports_its_result_as_the_task_declares(route):
    @pipeline
    def daily(day: str):
        return route(publish(extract(day)))

    for day in "ab":
        daily.dbnd_run(day, result="lake/")
    assert rows() == [("a", 1), ("b", 1)]
    daily.dbnd_run("a", result="one.csv")
    daily.dbnd_run("a", result="days.parquet")
    assert Path("days.parquet/day=a").is_dir()
    assert Path("one.csv").read_text().split() == ["day,n", "a,1"]


def test_tasks_that_disagree_leave_the_choice_to_the_pipeline():
    @task(result=output.parquet.save_options("parquet", partition_cols=["n"]))
    def by_n(data: pd.DataFrame) -> pd.DataFrame:
        return data

    def either():
        then, otherwise = ifthen(extract("a"), lambda data: True)
        return merge(publish(then), by_n(otherwise))

    with pytest.raises(DbndError, match="different ways to save"):
        pipeline(either).dbnd_run(result="lake/")
    pipeline(result=BY_DAY)(either).dbnd_run(result="lake/")
    assert Path("lake/day=a").is_dir()
