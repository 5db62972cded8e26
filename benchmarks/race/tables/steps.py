"""The work itself, the same for every contender."""

from pandas import DataFrame


def paid(orders: DataFrame) -> DataFrame:
    return orders[(orders.status != "cancelled") & (orders.quantity > 1)]


def priced(orders: DataFrame) -> DataFrame:
    revenue = orders.quantity * orders.price * (1 - orders.discount)
    return orders.assign(revenue=revenue, is_large=revenue > 500)


def by_region(orders: DataFrame) -> DataFrame:
    return orders.groupby(["region", "status"]).agg(revenue=("revenue", "sum"), large=("is_large", "mean"))


def by_product(orders: DataFrame) -> DataFrame:
    return orders.groupby("product").agg(revenue=("revenue", "sum"), units=("quantity", "sum"))


def summary(regions: DataFrame, products: DataFrame, top: int) -> str:
    return f"{regions.revenue.sum():.0f} {products.revenue.nlargest(top).sum():.0f}"
