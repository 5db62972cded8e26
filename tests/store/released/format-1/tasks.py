import random
from dataclasses import dataclass
from pathlib import Path

from pandas import DataFrame, Timestamp

from dbnd_like import log_metric, output, pipeline, task


@dataclass
class Total:
    units: int


@task
def load(orders: DataFrame) -> DataFrame:
    return orders.assign(day=Timestamp("2027-01-01"))


@task
def total(orders: DataFrame) -> Total:
    print("adding up")
    log_metric("rows", len(orders))
    return Total(int(orders.units.sum()))


@task(page=output[Path])
def render(found: Total, page: Path) -> bytes:
    page.write_text(f"{found.units} units")
    return random.randbytes(3000)


@pipeline
def report():
    random.seed(0)
    orders = load("orders.csv")
    found = total(orders)
    return orders, found, render(found, page="page.txt").result
