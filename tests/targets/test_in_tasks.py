import os
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Annotated

import pytest
from pandas import DataFrame

from dbnd_like import output, parameter, pipeline, task
from dbnd_like.errors import RunError, UsageError
from dbnd_like.utils import data_combine, period_dates
from targets import Chunks, target
from targets.target_config import FileFormat


@dataclass
class Stock:
    sku: str
    units: int


@dataclass
class Priced:
    sku: str
    price: float


@task
def skus_of(data: DataFrame) -> list[str]:
    return data["sku"].tolist()


@task
def counted_stock(data: DataFrame) -> Annotated[DataFrame, Stock]:
    return data


@task
def units_in_stock(rows: list[Stock]) -> int:
    return sum(row.units for row in rows)


def status(invocation):
    return invocation.run().tasks[0].status


def test_period_dates():
    assert period_dates(date(2026, 3, 1), timedelta(days=2)) == [date(2026, 2, 28), date(2026, 3, 1)]
    assert [at.hour for at in period_dates(datetime(2026, 3, 1, 18), 1, timedelta(hours=8))] == [2, 10, 18]
    with pytest.raises(UsageError, match="datetime"):
        period_dates(date(2026, 3, 1), 1, timedelta(hours=1))


def test_fetching_dated_parts(project):
    @pipeline
    def from_paths(task_target_date: date, period: timedelta = timedelta(days=2)):
        days = period_dates(task_target_date, period)
        return skus_of(data_combine([f"{day}.csv" for day in reversed(days)], sort=True))

    @pipeline
    def from_tasks(task_target_date: date):
        return skus_of(
            data_combine([counted_stock(f"{day}.csv") for day in period_dates(task_target_date, 2)], sort=True)
        )

    for day in (1, 2, 3):
        project.write(f"2026-03-0{day}.csv", f"sku,units\n00{day},1\n")
    for fetch in (from_paths, from_tasks):
        assert fetch.task(task_target_date=date(2026, 3, 3)).run().result == ["002", "003"]


def test_options_and_partition_values_are_in_the_key(project):
    @task(data=parameter[DataFrame].csv.load_options(FileFormat.csv, sep=":"))
    def colon_skus(data: DataFrame) -> list[str]:
        return data["sku"].tolist()

    project.write("d/sku=007/p.csv", "n:m\n1:2\n")
    assert colon_skus.task(data="d").run().result == ["007"]
    (project / "d/sku=007/p.csv").rename(project / "d/sku=007/q.csv")
    assert status(colon_skus.task(data="d")) == "reused"
    (project / "d/sku=007").rename(project / "d/sku=008")
    assert colon_skus.task(data="d").run().result == ["008"]


def test_what_a_task_loads_itself_is_watched(project):
    @task
    def own_sum(name: str) -> int:
        return int(target(name).load(DataFrame)["n"].sum())

    for total in (1, 2):
        target("d/1.parquet").dump(DataFrame({"n": [0]}))
        target("d/2.parquet").dump(DataFrame({"n": [total]}))
        assert own_sum.task(name="d").run().result == total
    assert status(own_sum.task(name="d")) == "reused"


def test_schemas_hold_between_tasks(project):
    @task
    def prices_of(rows: list[Priced]) -> int:
        return len(rows)

    @pipeline
    def stock_total(data: DataFrame):
        return units_in_stock(counted_stock(data))

    @pipeline
    def miswired(data: DataFrame):
        return prices_of(counted_stock(data))

    project.write("good.csv", "SKU,Units\n007,2\n")
    project.write("bad.csv", "sku,units\n007,2.5\n")
    assert stock_total.task(data="good.csv").run().result == units_in_stock.task(rows="good.csv").run().result == 2
    with pytest.raises(RunError, match=r"row 1, column 'units': '2\.5'"):
        stock_total.task(data="bad.csv").run()
    with pytest.raises((UsageError, RunError), match="Priced needs the column 'price'"):
        miswired.task(data="good.csv").run()


def test_a_generator_streams_one_table(project, tiny_blocks):
    @task(result=output.csv)
    def doubled_units(data: Chunks[DataFrame]) -> Chunks[DataFrame]:
        for chunk in data:
            yield chunk.assign(units=chunk["units"] * 2)

    project.write("in.csv", "sku,units\n" + "1,1\n" * 500 + "007,2\n")
    doubled_units.task(data="in.csv").run(set={"result": "out.csv"})
    assert (project / "out.csv").read_text() == '"sku",units\n' + '"1",2\n' * 500 + '"007",4\n'


def test_a_remote_input_is_reused_until_it_changes(s3):
    target(url := f"{s3}/t.csv").write("sku\n001\n")
    assert [status(skus_of.task(data=url)) for _ in range(2)] == ["succeeded", "reused"]
    target(url).write("sku\n002\n")
    assert skus_of.task(data=url).run().result == ["002"]


def test_a_short_secret_garbles_no_message(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")

    @task
    def connect() -> None:
        print(f"pytest has the key {os.environ['AWS_ACCESS_KEY_ID']}")
        raise ValueError("pytest is refused the key test")

    with pytest.raises(RunError, match=r"pytest is refused the key \*\*\*"):
        connect.task().run()
    assert any(b"pytest has the key ***" in file.read_bytes() for file in Path(".dbnd").glob("catalogue*"))


def test_a_short_secret_is_not_stored_inside_a_word():
    @task
    def log_in(password: str) -> str:
        return f"user{password}x"

    log_in.task(password="zebra").run()
    assert not any(b"zebra" in file.read_bytes() for file in Path(".dbnd").rglob("*") if file.is_file())
