import sys

import steps
from hamilton import ad_hoc_utils, driver
from pandas import DataFrame, read_csv


def paid(path: str) -> DataFrame:
    return steps.paid(read_csv(path))


def priced(paid: DataFrame) -> DataFrame:
    return steps.priced(paid)


def by_region(priced: DataFrame) -> DataFrame:
    return steps.by_region(priced)


def by_product(priced: DataFrame) -> DataFrame:
    return steps.by_product(priced)


def summary(by_region: DataFrame, by_product: DataFrame, top: int) -> str:
    return steps.summary(by_region, by_product, top)


module = ad_hoc_utils.create_temporary_module(paid, priced, by_region, by_product, summary, module_name="flow")
flow = driver.Builder().with_modules(module).with_cache(path="state").build()
print(flow.execute(["summary"], inputs={"path": "orders.csv", "top": int(sys.argv[1])})["summary"])
