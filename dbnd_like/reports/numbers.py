"""Numbers for people: short, but never so short that they mislead."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

_USUAL_DIGITS, _EXACT_DIGITS = 6, 17
_NOISE = 1e-13  # what arithmetic adds, as in 0.1 + 0.2


def number(value: object, digits: int = _USUAL_DIGITS, separator: str = ",") -> str:
    """It reads as a round number, such as 1, only if it is one."""
    if not isinstance(value, float):
        return f"{value:{separator}}" if type(value) is int else str(value)
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else str(value)
    if 1e5 <= abs(value) < 1e15:  # no exponent for what people count
        digits = max(digits, len(f"{abs(value):.0f}"))
    while _looks_round(text := f"{value:.{digits}g}") and not math.isclose(float(text), value, rel_tol=_NOISE):
        digits += 1
    return f"{value:{separator}.{digits}g}" if digits < _EXACT_DIGITS else f"{value:{separator}}"


def apart(values: Sequence[object], separator: str = ",") -> list[str]:
    """Each as `number` gives it, with more digits where two that differ would read the same."""
    texts = {}
    unsettled = {value for value in values if isinstance(value, float) and math.isfinite(value)}
    for digits in range(_USUAL_DIGITS, _EXACT_DIGITS + 1):
        alike = defaultdict(list)
        for value in unsettled:
            texts[value] = number(value, digits, separator)
            alike[texts[value]].append(value)
        unsettled = {value for group in alike.values() if len(group) > 1 for value in group}
    return [
        texts[value] if isinstance(value, float) and value in texts else number(value, separator=separator)
        for value in values
    ]


def _looks_round(text: str) -> bool:
    return len(text.partition("e")[0].replace(".", "").lstrip("-").strip("0")) < 4
