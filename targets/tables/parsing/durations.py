"""Durations in their usual spellings. pandas would read P1M as a minute, PT1.5H as five hours, and 1,5 h as fifteen."""

import re
from datetime import timedelta

_UNITS = {
    spelling: size
    for spellings, size in {
        "w week weeks": timedelta(weeks=1),
        "d day days": timedelta(days=1),
        "h hr hour hours": timedelta(hours=1),
        "m min mins minute minutes": timedelta(minutes=1),
        "s sec secs second seconds": timedelta(seconds=1),
        "ms milli millis millisecond milliseconds": timedelta(milliseconds=1),
        "us µs micro micros microsecond microseconds": timedelta(microseconds=1),
    }.items()
    for spelling in spellings.split()
}
_NANOSECONDS = ("ns", "nano", "nanos", "nanosecond", "nanoseconds")
_ISO = r"([-+]?)p(?=.)(?:(#)w)?(?:(#)d)?(?:t(?=.)(?:(#)h)?(?:(#)m)?(?:(#)s)?)?".replace("#", r"[\d.,]+")
_TERM = r"(\d+(?:\.\d*)?|\.\d+)\s*([a-zµ]+)[\s,]*"
_CLOCK = r"([-+]?)(\d+):(\d\d?):(\d\d?(?:\.\d*)?)"


def parse_duration(text: str) -> timedelta:
    """`1h30m`, `2 days`, `1:30:00`, `PT90M`, or what Python or pandas print. Raises ValueError.

    A bare number has no unit, and `1M` could be a month.
    """
    spelled = text.strip().lower()
    if iso := re.fullmatch(_ISO, spelled):
        sign, *amounts = iso.groups("0")
        return _total(sign, [(amount.replace(",", "."), unit) for amount, unit in zip(amounts, "wdhms", strict=True)])
    if clock := re.fullmatch(rf"(?:(.*[a-z])[\s,]*)?{_CLOCK}", spelled):
        days, sign, *amounts = clock.groups()
        time = _total(sign, list(zip(amounts, "hms", strict=True)))
        return parse_duration(days) + time if days else time  # in "-1 day, 23:00:00", only the day is negative
    terms = re.fullmatch(rf"([-+]?)\s*(?:{_TERM})+", spelled)
    if not terms or re.search(r"\d\s*M\b", text):
        raise ValueError(text)
    return _total(terms[1], re.findall(_TERM, spelled))


def _total(sign: str, terms: list[tuple[str, str]]) -> timedelta:
    total = timedelta()
    for amount, unit in terms:
        if unit in _UNITS:
            total += _UNITS[unit] * float(amount)
        elif unit in _NANOSECONDS and not float(amount) % 1000:
            total += timedelta(microseconds=float(amount) / 1000)
        else:
            raise ValueError(unit)
    return -total if sign == "-" else total
