"""A generated table of orders: nine columns, 177 MiB as CSV at two million rows."""

import numpy as np
import pyarrow as pa
from pyarrow import csv


def write_orders(path: object, rows: int = 2_000_000) -> None:
    random = np.random.default_rng(0)

    def among(*words: str) -> pa.Array:
        return pa.array(words).take(random.integers(len(words), size=rows))

    table = pa.table(
        {
            "order_id": np.arange(rows) + 10**9,
            "customer": among(*(f"customer-{n:06}" for n in range(50_000))),
            "day": among(*map(str, np.arange("2026-01-01", "2027-01-01", dtype="datetime64[D]"))),
            "region": among("north-east", "north-west", "south-east", "south-west", "central"),
            "product": among(*(f"product-{n:06}" for n in range(2_000))),
            "status": among("delivered", "dispatched", "returned", "cancelled"),
            "quantity": random.integers(1, 20, rows),
            "price": random.uniform(1, 1000, rows).round(2),
            "discount": random.uniform(0, 0.3, rows).round(7),
        }
    )
    csv.write_csv(table, str(path), csv.WriteOptions(quoting_style="none", quoting_header="none"))
