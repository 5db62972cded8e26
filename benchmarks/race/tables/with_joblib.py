import sys

import pandas as pd
import steps
from joblib import Memory

cache = Memory("state", verbose=0).cache


@cache
def paid(path):
    return steps.paid(pd.read_csv(path))


orders = cache(steps.priced)(paid("orders.csv"))
print(cache(steps.summary)(cache(steps.by_region)(orders), cache(steps.by_product)(orders), int(sys.argv[1])))
