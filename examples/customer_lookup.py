"""A task writes a keyed table, and a service answers from it without loading it.

dbnd run examples/customer_lookup.py:monthly_spending
dbnd lookup monthly_spending 7 --sort-by spent --sort-order descending --limit 3
python examples/customer_lookup.py 7
"""

import sys
from dataclasses import dataclass

import numpy as np
from pandas import DataFrame

from dbnd_like import output, task
from targets.sharded import Database, RecordRetriever


@task(result=output.sharded.save_options("sharded", shard_key=["customer"], shards=4))
def monthly_spending(purchases: int = 10_000) -> DataFrame:
    random = np.random.default_rng(0)
    sales = DataFrame(
        {
            "customer": random.integers(0, 100, purchases),
            "month": random.integers(1, 13, purchases),
            "spent": random.integers(1, 200, purchases),
        }
    )
    return sales.groupby(["customer", "month"], as_index=False).sum()


@dataclass
class Spending:
    customer: int
    month: int
    spent: int


def best_month(spending: RecordRetriever[Spending], customer: int) -> str:
    best = spending.get_records_by_key([customer], options={"sort_by": "spent", "sort_order": "descending", "limit": 1})
    return f"spent most in month {best[0].month}: {best[0].spent}" if best else "bought nothing"


if __name__ == "__main__":
    retriever = RecordRetriever(Database("dbnd-data/tables"), "monthly_spending", Spending)
    for customer in map(int, sys.argv[1:]):
        print(f"Customer {customer} {best_month(retriever, customer)}")
