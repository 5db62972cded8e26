import sys

import steps

from dbnd_like import pipeline, task

paid, priced, by_region, by_product, summary = map(
    task, (steps.paid, steps.priced, steps.by_region, steps.by_product, steps.summary)
)


@pipeline
def tables(top: int):
    orders = priced(paid("orders.csv"))
    return summary(by_region(orders), by_product(orders), top)


if __name__ == "__main__":
    print(tables.task(sys.argv[1]).run().result)
