"""The stretch of the calendar that a scenario belongs to."""

from __future__ import annotations

from datetime import date, datetime, timedelta
from enum import StrEnum


class Frequency(StrEnum):
    DAILY = "DAILY"
    WEEKLY = "WEEKLY"
    MONTHLY = "MONTHLY"
    QUARTERLY = "QUARTERLY"
    YEARLY = "YEARLY"


_MONTHS = {Frequency.MONTHLY: 1, Frequency.QUARTERLY: 3, Frequency.YEARLY: 12}


def period(frequency: Frequency, day: date) -> tuple[datetime, datetime]:
    """The first and the last instant of the cycle around a day."""
    start = datetime(day.year, day.month, day.day)
    if frequency is Frequency.DAILY:
        following = start + timedelta(days=1)
    elif frequency is Frequency.WEEKLY:
        start -= timedelta(days=start.weekday())
        following = start + timedelta(days=7)
    else:
        months = _MONTHS[frequency]
        first = (day.month - 1) // months * months
        years, month = divmod(first + months, 12)
        start, following = datetime(day.year, first + 1, 1), datetime(day.year + years, month + 1, 1)
    return start, following - timedelta(microseconds=1)


def period_name(frequency: Frequency, start: datetime) -> str:
    patterns = {
        Frequency.DAILY: "%Y-%m-%d",
        Frequency.WEEKLY: "%G-W%V",
        Frequency.MONTHLY: "%Y-%m",
        Frequency.QUARTERLY: f"%Y-Q{(start.month + 2) // 3}",
        Frequency.YEARLY: "%Y",
    }
    return start.strftime(patterns[frequency])
