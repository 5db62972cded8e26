"""PostgreSQL's dates and times that Python has no value for."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any

from psycopg import DataError, postgres
from psycopg.adapt import Loader
from psycopg.pq import Format

from dbnd_like.connectors.hooks.rows import ArrowValues, InfiniteDate

if TYPE_CHECKING:
    from psycopg import Connection
    from psycopg.abc import AdaptContext, Buffer


_INFINITE: dict[str, dict[str, date]] = {
    "date": {"infinity": InfiniteDate(9999, 12, 31), "-infinity": InfiniteDate(1, 1, 1)},
    "timestamp": {"infinity": datetime.max, "-infinity": datetime.min},
    "timestamptz": {"infinity": datetime.max.replace(tzinfo=UTC), "-infinity": datetime.min.replace(tzinfo=UTC)},
    "time": {},
    "timetz": {},
    "interval": {},
}
_WORDS = {value: word for values in _INFINITE.values() for word, value in values.items()}


class _TimeLoader(Loader):
    """What is out of Python's range and not infinite, such as a year BC or 24:00, stays text."""

    def __init__(self, oid: int, context: AdaptContext | None = None) -> None:
        super().__init__(oid, context)
        usual = postgres.adapters.get_loader(oid, Format.TEXT)
        assert usual is not None
        self._load = usual(oid, context).load
        self._infinite = _INFINITE[postgres.types[oid].name]

    def load(self, data: Buffer) -> Any:
        try:
            return self._load(data)
        except DataError:
            text = bytes(data).decode()
            return self._infinite.get(text, text)


def read_all_times(connection: Connection[Any]) -> None:
    for name in _INFINITE:
        connection.adapters.register_loader(name, _TimeLoader)


def with_infinities(values: Sequence[object]) -> Sequence[Any]:
    """Values to write, with the words again for those that were read from them."""
    if isinstance(values, ArrowValues):
        import pyarrow.compute as pc

        if not any(end in _WORDS for end in pc.min_max(values.array).as_py().values()):
            return values
    return [_WORDS.get(one, one) if isinstance(one, datetime | InfiniteDate) else one for one in values]
