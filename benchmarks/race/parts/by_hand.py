"""The pipeline with a cached loader for each file. A step is given file stamps, so that no large frame is hashed."""

import glob
import os
import sys

import pandas as pd
import steps


def stamp(path):
    status = os.stat(path)
    return path, status.st_size, status.st_mtime_ns


def run(cache):
    @cache
    def load_day(file):
        return pd.read_csv(file[0])

    @cache
    def load_sheet(file):
        return pd.read_excel(file[0], engine="calamine")

    @cache
    def large(days, least):
        return steps.large(pd.concat(map(load_day, days), ignore_index=True), least)

    @cache
    def revenue(days, least):
        return steps.by_customer(large(days, least))

    days = list(map(stamp, sorted(glob.glob("sales/*.csv.gz"))))
    customers = cache(steps.joined)(revenue(days, int(sys.argv[1])), load_sheet(stamp("customers.xlsx")))
    print(cache(steps.summary)(customers))
