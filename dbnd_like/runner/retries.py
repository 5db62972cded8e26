"""Whether a job that failed is tried again, and when."""

from __future__ import annotations

import os
from collections.abc import Iterable

from dbnd_like.redaction import redact_message
from dbnd_like.runner.jobs import Failure, Job

_JITTER = 0.25
_LONGEST_BACKOFF = 3600.0


def is_wanted(job: Job, failure: Failure, secrets: Iterable[str]) -> bool:
    options = job.call.options
    if job.attempts > options.retries or failure.is_bad_input:
        return False
    if options.retry_on is None:
        return True
    if isinstance(options.retry_on, tuple):
        return isinstance(failure.exception, options.retry_on)
    try:
        return bool(options.retry_on(failure.exception))
    except Exception as error:  # such as `error.response` of one that has none
        cause = redact_message(f"{type(error).__name__}: {error}", secrets)
        job.warnings = [*job.warnings, f"{job.name} was not tried again, since its retry_on raised {cause}"]
        return False


def delay(job: Job) -> float:
    """The seconds between its last attempt and the next."""
    options = job.call.options
    if options.retry_backoff is None:
        return options.retry_delay
    try:
        grown = min(options.retry_delay * options.retry_backoff ** (job.attempts - 1), _LONGEST_BACKOFF)
    except OverflowError:
        grown = options.retry_delay and _LONGEST_BACKOFF
    chance = os.urandom(1)[0] / 255  # `random` is the tasks', and may be seeded
    return max(grown, options.retry_delay) * (1 + _JITTER * chance)
