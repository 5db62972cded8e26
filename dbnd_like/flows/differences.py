"""How the value that a flow's test got differs from the one that it expects."""

import sys
from typing import Any


def difference(expected: object, actual: object, where: str = "") -> str | None:
    """The first place at which two values differ, in words. YAML has no tuples, so a list may stand for one."""
    lead = f"at {where}: " if where else ""
    if type(expected) is dict and isinstance(actual, dict) and expected.keys() == actual.keys():
        inner = (difference(expected[key], actual[key], f"{where}[{key!r}]") for key in expected)
        return next(filter(None, inner), None)
    if isinstance(expected, list | tuple) and isinstance(actual, list | tuple) and len(expected) == len(actual):
        inner = (difference(one, actual[index], f"{where}[{index}]") for index, one in enumerate(expected))
        return next(filter(None, inner), None)
    if any(getattr(one, "ndim", 0) for one in (expected, actual)):
        try:
            _assert_same_table(expected, actual)
        except AssertionError as error:
            return f"{lead}{str(error).strip()}\nexpected:\n{expected!r}\ngot:\n{actual!r}"
        return None
    if expected is actual or (repr(expected) == repr(actual) and type(expected) is type(actual) is float):  # NaN
        return None
    try:
        is_same = expected.equals(actual) if hasattr(expected, "equals") else bool(expected == actual)
    except (TypeError, ValueError):  # NA or an array, which is neither true nor false
        is_same = False
    if is_same and not (bool in (type(expected), type(actual)) and {type(expected), type(actual)} & {int, float}):
        return None
    return f"{lead}expected {expected!r}, got {actual!r}"


def _assert_same_table(expected: Any, actual: Any) -> None:
    if type(expected) is not type(actual):
        raise AssertionError(f"expected a {type(expected).__name__}, got a {type(actual).__name__}")
    if hasattr(expected, "iloc"):
        testing = sys.modules["pandas"].testing
        check = testing.assert_frame_equal if expected.ndim == 2 else testing.assert_series_equal
        check(expected, actual, check_exact=True)
    else:
        from numpy.testing import assert_array_equal

        assert_array_equal(actual, expected, strict=True)
