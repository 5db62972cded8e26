"""A daily job: each day's orders, priced from a table of products, go into a table of sales. See README.md."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated

from pandas import DataFrame

from dbnd_like import output, pipeline, task


@dataclass
class Product:
    sku: str
    category: str
    price: Decimal


@dataclass
class Order:
    order_id: int
    sku: str
    units: int


@task(result=output.save_options("db", key=["sku"]).default("db://wh/products"))
def load_products(catalogue: Annotated[DataFrame, Product] = "products.csv") -> DataFrame:
    """Add new products to the dimension table, and update the others."""
    return catalogue


@task
def price_orders(orders: Annotated[DataFrame, Order], products: Annotated[DataFrame, Product]) -> DataFrame:
    if unknown := sorted(set(orders["sku"]) - set(products["sku"])):
        raise ValueError(f"unknown products: {', '.join(unknown)}")
    priced = orders.merge(products, on="sku")
    return priced.assign(revenue=priced["price"] * priced["units"])


@task(result=output.save_options("db", partition_cols=["day"]))
def sum_by_category(priced: DataFrame, day: date) -> DataFrame:
    sales = priced.groupby("category", as_index=False)[["units", "revenue"]].sum()
    return sales.assign(day=day)[["day", "category", "units", "revenue"]]


@pipeline
def daily_sales(task_target_date: date, drops: str):
    priced = price_orders(f"{drops}/{task_target_date}.csv", "db://wh/products")
    return sum_by_category(priced, task_target_date, result="db://wh/sales")


@task
def revenue_by_day(sales: DataFrame = "db://wh/sales") -> dict[str, str]:
    return {str(day): f"{total:.2f}" for day, total in sales.groupby("day")["revenue"].sum().items()}
