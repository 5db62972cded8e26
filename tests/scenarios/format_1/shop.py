"""The code that the scenarios in data/ refer to."""

from typing import NamedTuple

import numpy as np

from dbnd_like import task


class Stock(NamedTuple):
    counts: np.ndarray


def stock_up(start, limit):
    return Stock(np.array([len(start), limit["most"]]))


def count_rows(*frames):
    return list(map(len, frames))


@task
def twice_over(factor: int = 3) -> int:
    return 2 * factor
