"""Cells that Arrow would change, such as dicts, tuples and mixed types, as JSON text.

A JSON object is always `{tag: content}`. Unlike a pickle, this runs no code when read and outlives library versions.
Tags are part of the stored format: add to them, and never change one.
"""

import json
import sys
from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from importlib import import_module
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np


def encode(value: object) -> str:
    """Raises TypeError for a value that could not be given back as it is."""
    return json.dumps(_tagged(value), separators=(",", ":"))


def decode(text: str | None) -> Any:
    return None if text is None else _DECODER.decode(text)


def _tagged(value: Any) -> object:
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is list:
        return [_tagged(item) for item in value]
    if kind is tuple:
        return {"tuple": [_tagged(item) for item in value]}
    if kind in (set, frozenset):
        return {kind.__name__: sorted(map(_tagged, value), key=json.dumps)}
    if kind is dict:
        return {"dict": [[_tagged(name), _tagged(item)] for name, item in value.items()]}
    if kind is bytes:
        return {"bytes": b64encode(value).decode()}
    if kind in (Decimal, UUID, complex, date, time):
        return {kind.__name__: str(value)}
    if kind is datetime:
        return {"datetime": _moment(value)}
    if kind is timedelta:
        return {"timedelta": [value.days, value.seconds, value.microseconds]}
    if kind is np.ndarray and value.dtype == object:
        return {"objects": [value.shape, _tagged(list(value.flat))]}
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind != "V":
        array = np.asarray(value)
        return {"array" if kind is np.ndarray else "scalar": [array.dtype.str, array.shape, _tagged(array.tobytes())]}
    if pd := sys.modules.get("pandas"):
        if value is pd.NA or value is pd.NaT:
            return {"NA" if value is pd.NA else "NaT": None}
        if kind is pd.Timestamp:
            return {"Timestamp": _moment(value)}
        if kind is pd.Timedelta:
            return {"Timedelta": _tagged(value.to_timedelta64())}
        if kind is pd.Period:
            return {"Period": [value.ordinal, value.freqstr]}
        if kind is pd.Interval:
            return {"Interval": _tagged([value.left, value.right, value.closed])}
    raise TypeError(f"it holds a value of type {kind.__name__}")


def _moment(value: datetime) -> list[str | None]:
    return [value.isoformat(), getattr(value.tzinfo, "key", None)]


def _in_zone(moment: datetime, zone: str | None) -> datetime:
    return moment.astimezone(ZoneInfo(zone)) if zone else moment


def _array(dtype: str, shape: list[int], content: bytes) -> Any:
    return np.frombuffer(content, dtype).reshape(shape).copy()


def _pandas() -> Any:
    return import_module("pandas")


_READERS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
    "bytes": b64decode,
    "Decimal": Decimal,
    "UUID": UUID,
    "complex": complex,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "datetime": lambda parts: _in_zone(datetime.fromisoformat(parts[0]), parts[1]),
    "timedelta": lambda parts: timedelta(*parts),
    "objects": lambda parts: np.fromiter(parts[1], object).reshape(parts[0]),
    "array": lambda parts: _array(*parts),
    "scalar": lambda parts: _array(*parts)[()],
    "NA": lambda _: _pandas().NA,
    "NaT": lambda _: _pandas().NaT,
    "Timestamp": lambda parts: _in_zone(_pandas().Timestamp(parts[0]), parts[1]),
    "Timedelta": lambda span: _pandas().Timedelta(span),
    "Period": lambda parts: _pandas().Period(ordinal=parts[0], freq=parts[1]),
    "Interval": lambda parts: _pandas().Interval(*parts),
}


def _untagged(tagged: dict[str, object]) -> object:
    [(tag, content)] = tagged.items()
    return _READERS[tag](content)


_DECODER = json.JSONDecoder(object_hook=_untagged)
