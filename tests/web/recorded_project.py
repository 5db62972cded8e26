"""A script whose runs and scenarios the browser tests read. It is run once, in a folder of its own."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dbnd_like import RunError, log_artifact, log_dataframe, output, pipeline, task
from dbnd_like.flow_control import branch, gather
from dbnd_like.scenarios import create_scenario


@task
def load(region: str) -> int:
    return len(region)


@task
def clean(rows: int) -> int:
    return rows


@task
def features(rows: int, kind: str) -> int:
    return rows + len(kind)


@task
def fit(parts: list) -> int:
    return sum(parts)


@pipeline
def prepare(region: str):
    rows = clean(load(region))
    return [features(rows, kind) for kind in ("lags", "calendar")]


@pipeline
def forecast(region: str):
    return fit(prepare(region))


@pipeline
def regions():
    return fit([forecast(region) for region in "abcdefgh"], task_name="combine")


@task
def survey(report: Path = output[Path]) -> pd.DataFrame:
    frame = pd.DataFrame(
        {"answer": ["word " * 100 + "end"] * 12, **{f"q{n}": n for n in range(119)}}, range(2014, 2026)
    )
    Path("plots/more").mkdir(parents=True)
    Path("plots/more/a.txt").write_text("inside")
    report.write_text("the report")
    log_artifact("plots", Path("plots"))
    log_artifact("scores", pd.DataFrame({"score": range(50)}, range(100, 150)))
    days = pd.DataFrame({"day": pd.date_range("2026-01-01", periods=365), "code": list(map(str, range(365)))})
    log_dataframe("days", days, with_histograms=True)
    return frame


@dataclass
class Job:
    id: int
    city: str


def descend(depth):
    return climb(depth) if depth else {}["the last line"]


def climb(depth):
    return descend(depth - 1)


@task
def work(job: Job) -> int:
    log_artifact("so far", b"half")
    if job.id == 3:
        descend(40)
    if job.id == 11:
        raise KeyboardInterrupt
    return job.id


@pipeline
def batch():
    return gather(work(branch([Job(number, "Oslo") for number in range(20)])))


@task
def total(table: pd.DataFrame) -> int:
    return int(table["qty"].sum())


if __name__ == "__main__":
    regions.dbnd_run()
    survey.dbnd_run()
    with suppress(KeyboardInterrupt, RunError):
        batch.dbnd_run()
    for name, last in (("usual", 1), ("late change", 2)):
        create_scenario(total, name=name, table=pd.DataFrame({"qty": [1] * 30 + [last]})).submit()
