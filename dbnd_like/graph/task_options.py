"""The options of `@task`. To add one, give it a field and, if a value can be wrong, a check.

Each call in a graph has them as `call.options`, and its executor as `work.options`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from dbnd_like.errors import UsageError, suggestion
from dbnd_like.params.parsing import seconds


class Options(NamedTuple):
    result: Any = None  # the names or builders of its results
    cache: bool | None = None
    ttl: float | None = None
    retries: int = 0
    retry_delay: float = 0.0
    timeout: float | None = None
    task_class_version: str = ""
    max_age: float | None = None  # limits reuse as `ttl` does, without vouching for the task's effects
    local: bool = False  # stays in the process that started the run
    resources: Mapping[str, float] | None = None  # what a Dask worker must offer

    @property
    def vouches(self) -> bool:
        """Whether the user has said that the task may be reused despite its effects."""
        return self.cache is True or self.ttl is not None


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


def _switch(value: object) -> object:
    if value not in (None, True, False):
        raise ValueError(value)
    return value


_DURATION = _Check(_duration, "seconds, or text such as '2h'")
_CHECKS = {
    "cache": _Check(_switch, "True, False or None"),
    "ttl": _DURATION,
    "retries": _Check(_count, "a count"),
    "retry_delay": _DURATION,
    "timeout": _DURATION,
    "max_age": _DURATION,
}
IN_FLOWS = ("retries", "retry_delay", "timeout")  # those that a task in a YAML flow may set


def checked(owner: str, option: str, value: object) -> Any:
    """The value as `Options` holds it. Raises UsageError."""
    if option not in Options._fields:
        hint = f"{suggestion(option, Options._fields)} To configure an argument, give `{option}=parameter...`."
        raise UsageError(f"{owner} has no option {option!r}. {hint}")
    if option not in _CHECKS:
        return value
    try:
        return _CHECKS[option].convert(value)
    except (TypeError, ValueError, OverflowError):
        raise UsageError(f"{owner}: cannot use {option}={value!r}. Give {_CHECKS[option].wanted}.") from None
