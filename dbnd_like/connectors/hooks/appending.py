"""How `write_table` learns that it is called by a flow's step, whose rows a later try must not double."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol


class Appender(Protocol):
    def append(
        self, hook: Any, connection: Any, table: str, schema: str | None, columns: list[Any], *, replaces: bool
    ) -> None: ...


appender: ContextVar[Appender | None] = ContextVar("appender", default=None)


@contextmanager
def appending(step: Appender) -> Iterator[None]:
    token = appender.set(step)
    try:
        yield
    finally:
        appender.reset(token)
