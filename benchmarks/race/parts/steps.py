"""The work itself, the same for every contender."""

from pandas import DataFrame


def large(sales: DataFrame, least: int) -> DataFrame:
    return sales.loc[sales.quantity >= least, ["customer", "quantity", "price"]]


def by_customer(sales: DataFrame) -> DataFrame:
    return (sales.quantity * sales.price).groupby(sales.customer).sum().reset_index(name="revenue")


def joined(revenue: DataFrame, customers: DataFrame) -> DataFrame:
    return revenue.merge(customers, on="customer")


def summary(customers: DataFrame) -> str:
    net = (customers.revenue * (1 - customers.discount)).groupby(customers.region).sum()
    return f"{net.idxmax()} {net.sum():.0f}"
