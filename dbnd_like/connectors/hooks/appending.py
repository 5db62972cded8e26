"""How hooks and built-ins learn that they are called by a flow's step, whose rows a later try must not double."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

from dbnd_like.graph.nodes import Account


class Appender(Protocol):
    def append(
        self, hook: Any, connection: Any, table: str, schema: str | None, columns: list[Any], *, replaces: bool
    ) -> None: ...


appender: ContextVar[Appender | None] = ContextVar("appender", default=None)
step_account: ContextVar[Account | None] = ContextVar("step_account", default=None)


@contextmanager
def in_step(step: Appender | None, account: Account) -> Iterator[None]:
    tokens = appender.set(step), step_account.set(account)
    try:
        yield
    finally:
        appender.reset(tokens[0])
        step_account.reset(tokens[1])
