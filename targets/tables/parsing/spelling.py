"""How numbers, truth values and missing values are spelled. Nothing here imports a table library."""

import re
from functools import cache

MISSING_WORDS = frozenset(
    ["", "na", "n/a", "nan", "-nan", "null", "none", "<na>", "#n/a", "#na", "#n/a n/a", "\\n"]
    + [f"{sign}1.#{word}" for sign in ("", "-") for word in ("ind", "qnan")]
)
PLAINLY_MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "<NA>", "#N/A", "\\N"]
WORDS = MISSING_WORDS | {"true", "false"}
MARKS = (".", ",")  # a column's decimal mark; the other one may then separate its thousands

_SPACES = " \u00a0\u202f\u2009'’"
_NOT_A_NUMBER = re.compile(r"[a-dg-hj-mo-su-xzA-DG-HJ-MO-SU-XZ:/_@]|[0-9]-")


@cache
def pattern(mark: str, thousands: str | None = None, padded: bool = False) -> str:
    """What a number with this decimal mark looks like. `padded` allows leading zeros."""
    whole = ["[0-9]+" if padded else "0|[1-9][0-9]*"]
    groups = [thousands] if thousands else [".,".replace(mark, ""), _SPACES]
    for group in groups:
        group = "[" + group.replace("\\", "\\\\").replace("^", "\\^") + "]"
        whole += [f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+"]
        if "," in group:
            whole += ["[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"]  # lakhs and crores
    fraction = f"(?:[{mark}][0-9]+)?" + ("|[.][0-9]+|(?:0|[1-9][0-9]*)[.]" if mark == "." else "")
    return f"^[-+−]?(?:(?:(?:{'|'.join(whole)}){fraction})(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))$"


def is_text(cell: str) -> bool:
    """Whether this one value makes its column text."""
    if (cell := cell.strip()).lower() in WORDS:
        return False
    return bool(_NOT_A_NUMBER.search(cell)) or not any(re.search(pattern(mark), cell) for mark in MARKS)
