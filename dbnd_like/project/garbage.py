"""Keeping the garbage collector out of the way."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
    """For building many objects that all stay, as importing, wiring and unpickling do: no garbage is made."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def importing() -> Iterator[None]:
    """Modules stay for good, so the collector need not search them twice on their way to its oldest generation."""
    count = len(sys.modules)
    with collection_paused():
        yield
        if len(sys.modules) > count and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()  # into the oldest generation
