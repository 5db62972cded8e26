from dataclasses import dataclass
from pathlib import Path

from pandas import DataFrame

from dbnd_like import log_metric, output, pipeline, task


@dataclass
class Total:
    units: int


@task
def load(orders: DataFrame) -> DataFrame:
    return orders


@task
def total(orders: DataFrame) -> Total:
    print("adding up")
    log_metric("rows", len(orders))
    return Total(int(orders.units.sum()))


@task(page=output[Path])
def render(found: Total, page: Path) -> bytes:
    page.write_text(f"{found.units} units")
    return bytes(3000)


@pipeline
def report():
    orders = load("orders.csv")
    found = total(orders)
    return orders, found, render(found, page="page.txt").result
