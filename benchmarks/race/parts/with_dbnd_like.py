import sys

import steps

from dbnd_like import pipeline, task

large, by_customer, joined, summary = map(task, (steps.large, steps.by_customer, steps.joined, steps.summary))


@pipeline
def parts(least: int):
    return summary(joined(by_customer(large("sales/", least)), "customers.xlsx"))


if __name__ == "__main__":
    print(parts.task(sys.argv[1]).run().result)
