import sys

import pandas as pd
import steps

orders = steps.priced(steps.paid(pd.read_csv("orders.csv")))
print(steps.summary(steps.by_region(orders), steps.by_product(orders), int(sys.argv[1])))
