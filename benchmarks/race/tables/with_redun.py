import sys

import pandas as pd
import redun_scheduler
import steps
from redun import File, task

priced, by_region, by_product, summary = (
    task(namespace="race")(step) for step in (steps.priced, steps.by_region, steps.by_product, steps.summary)
)


@task(namespace="race")
def paid(file):
    return steps.paid(pd.read_csv(file.path))


orders = priced(paid(File("orders.csv")))
print(redun_scheduler.run(summary(by_region(orders), by_product(orders), int(sys.argv[1]))))
