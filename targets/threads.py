"""Work spread over the cores, with results in order."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextvars import ContextVar, copy_context
from functools import partial
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 8  # each holds blocks in memory, and Python's share of the work does not spread
_depth: ContextVar[int] = ContextVar("depth", default=0)


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_order(
    function: Callable[[T], R],
    items: Iterable[T],
    *,
    waits: bool = False,
    is_quick: Callable[[T], bool] = lambda _: False,
) -> Generator[R, None, None]:
    """A lazy `map` that runs a few items ahead. `waits` marks work that is bound by the network.

    An item that `is_quick` is not worth handing to another thread.
    """
    rest = iter(items)
    first = list(islice(rest, 2))
    threads = 2 * _MOST_THREADS if waits else min(cores(), _MOST_THREADS)
    if len(first) < 2 or threads < 2 or _depth.get():
        yield from map(function, chain(first, rest))
        return
    from concurrent.futures import ThreadPoolExecutor

    def work(item: T) -> R:
        _depth.set(1)
        return function(item)

    pool = ThreadPoolExecutor(threads)
    pending: deque[Callable[[], R]] = deque()
    try:
        for item in chain(first, rest):
            # With the caller's context, whoever watches the caller's reads sees these as well.
            in_context = partial(copy_context().run, work, item)
            pending.append(in_context if is_quick(item) else pool.submit(in_context).result)
            if len(pending) > threads + 1:
                yield pending.popleft()()
        while pending:
            yield pending.popleft()()
    finally:
        pool.shutdown(cancel_futures=True)
