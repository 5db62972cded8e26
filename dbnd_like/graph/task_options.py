"""The options of `@task`. To add one, give it a field and, if a value can be wrong, a check.

Each call in a graph has them as `call.options`, and its executor as `work.options`.
"""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Mapping
from typing import Any

from dbnd_like.errors import UsageError, suggestion
from dbnd_like.params.parsing import seconds
from targets.named_tuple import NamedTuple

Handler = Callable[[Any], object]  # is given the run


class Options(NamedTuple):
    result: Any = None  # the names or builders of its results
    cache: bool | None = None
    ttl: float | None = None
    retries: int = 0
    retry_delay: float = 0.0
    retry_on: tuple[type[BaseException], ...] | Callable[[Any], object] | None = None
    retry_backoff: float | None = None
    on_failure: Handler | None = None
    timeout: float | None = None
    concurrency: int | None = None
    rate: str | None = None  # see `interval_of`
    task_class_version: str = ""
    max_age: float | None = None  # limits reuse as `ttl` does, without vouching for the task's effects
    read_only: bool | None = None  # it changes nothing outside, so a recheck may repeat it
    local: bool = False  # stays in the process that started the run
    resources: Mapping[str, float] | None = None  # what a Dask worker must offer

    @property
    def vouches(self) -> bool:
        """Whether the user has said that the task may be reused despite its effects."""
        return self.cache is True or self.ttl is not None

    @property
    def overlaps(self) -> bool:
        """Whether the user has said that its calls do not build on each other."""
        return (self.concurrency or 0) > 1


class _Check(NamedTuple):
    convert: Callable[[Any], object]  # raises TypeError or ValueError
    wanted: str


def _duration(value: Any) -> float | None:
    if value is not None and seconds(value) < 0:
        raise ValueError(value)
    return None if value is None else seconds(value)


def _count(value: Any) -> object:
    if value < 0 or value % 1:
        raise ValueError(value)
    return value


def _most_at_once(value: Any) -> int | None:
    if value is not None and (isinstance(value, bool) or value < 1 or value % 1):
        raise ValueError(value)
    return value and int(value)


def interval_of(rate: str) -> float:
    """The seconds between two starts at a rate such as `60/min` or `100/10s`."""
    count, period = map(str.strip, rate.split("/"))
    interval = seconds(period if period[:1].isdigit() else f"1{period}") / float(count)
    if not 0 < interval < math.inf or not period[-1:].isalpha():
        raise ValueError(rate)
    return interval


def _rate(value: object) -> object:
    if value is not None:
        interval_of(str(value))
    return value


def _factor(value: Any) -> float | None:
    if value is not None and (isinstance(value, bool) or not 1 <= value < math.inf):
        raise ValueError(value)
    return value and float(value)


def _errors(value: object) -> object:
    value = _named(value)
    if value is None or (callable(value) and not isinstance(value, type)):
        return value
    kinds = tuple(map(_named, value)) if isinstance(value, list | tuple | set | frozenset) else (value,)
    if not kinds or not all(issubclass(kind, BaseException) for kind in kinds):
        raise ValueError(value)
    return kinds


def _named(value: object) -> Any:
    """A YAML flow can only give names."""
    if not isinstance(value, str):
        return value
    from dbnd_like.project.names import resolve_name

    return getattr(builtins, value, value) if value.isidentifier() else resolve_name(value)


def _function(value: object) -> object:
    if value is not None and not callable(value):
        raise ValueError(value)
    return value


def _switch(value: object) -> object:
    if value not in (None, True, False):
        raise ValueError(value)
    return value


_DURATION = _Check(_duration, "seconds, or text such as '2h'")
_CHECKS = {
    "cache": _Check(_switch, "True, False or None"),
    "read_only": _Check(_switch, "True or False"),
    "ttl": _DURATION,
    "retries": _Check(_count, "a count"),
    "retry_delay": _DURATION,
    "retry_on": _Check(_errors, "an exception's class, a list of them, or a function of the exception"),
    "retry_backoff": _Check(_factor, "a factor of 1 or more, such as 2"),
    "on_failure": _Check(_function, "a function that takes the run"),
    "timeout": _DURATION,
    "concurrency": _Check(_most_at_once, "a count of 1 or more"),
    "rate": _Check(_rate, "text such as '60/min', '5/s' or '100/10s'"),
    "max_age": _DURATION,
}
# Those that a task in a YAML flow may set.
IN_FLOWS = ("read_only", "retries", "retry_delay", "retry_on", "retry_backoff", "timeout", "concurrency", "rate")


def checked(owner: str, option: str, value: object) -> Any:
    """The value as `Options` holds it. Raises UsageError."""
    if option not in Options._fields:
        hint = f"{suggestion(option, Options._fields)} To configure an argument, give `{option}=parameter...`."
        raise UsageError(f"{owner} has no option {option!r}. {hint}")
    if option not in _CHECKS:
        return value
    try:
        return _CHECKS[option].convert(value)
    except (TypeError, ValueError, ArithmeticError):
        raise UsageError(f"{owner}: cannot use {option}={value!r}. Give {_CHECKS[option].wanted}.") from None
