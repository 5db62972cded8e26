"""Numbers, times and stored values as the pages spell them."""

from __future__ import annotations

import time
from typing import Any

from dbnd_like.runner.drawing import tally_text
from dbnd_like.runner.progress import duration


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def number(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:,.5g}"
    return f"{value:,}" if type(value) is int else str(value)


FILTERS = {"duration": duration, "moment": moment, "number": number, "tally": tally_text}
