"""Writes 180 gzipped days of 40,000 sales, one more day to add later, and a sheet of 50,000 customers."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

DAYS, ROWS, CUSTOMERS = 180, 40_000, 50_000
random = np.random.default_rng(0)


def among(count: int, *words: str) -> pa.Array:
    return pa.array(words).take(random.integers(len(words), size=count))


Path("sales").mkdir()
for number in range(DAYS + 1):
    day = str(np.datetime64("2026-01-01") + number)
    sales = {
        "day": among(ROWS, day),
        "customer": random.integers(CUSTOMERS, size=ROWS),
        "status": among(ROWS, "delivered", "dispatched", "returned", "cancelled"),
        "quantity": random.integers(1, 20, ROWS),
        "price": random.uniform(1, 1000, ROWS).round(2),
    }
    with gzip.open(f"sales/{day}.csv.gz" if number < DAYS else "later.csv.gz", "wb", compresslevel=6) as file:
        csv.write_csv(pa.table(sales), file, csv.WriteOptions(quoting_style="none", quoting_header="none"))

customers = {
    "customer": np.arange(CUSTOMERS),
    "name": [f"customer-{number:06}" for number in range(CUSTOMERS)],
    "region": among(CUSTOMERS, "north-east", "north-west", "south-east", "south-west", "central").to_pylist(),
    "discount": random.uniform(0, 0.3, CUSTOMERS).round(2),
}
pd.DataFrame(customers).to_excel("customers.xlsx", index=False)
