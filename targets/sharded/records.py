"""From a row's values to a dict, or to an instance of the user's class."""

from __future__ import annotations

import dataclasses
import types
import typing
from collections.abc import Callable, Sequence
from datetime import date, datetime
from typing import Any

import attrs
import pyarrow as pa

from targets.annotations import annotations_of
from targets.sharded import columns
from targets.sharded.errors import BadLookupError
from targets.tables.schema import is_record


def record_maker(fields: Sequence[pa.Field], record_type: type | None) -> Callable[..., Any]:
    """A function that takes a value for each column. Compiled, it is three times as fast as `dict(zip(...))`."""
    names = [field.name for field in fields] if record_type is None else _arguments(fields, record_type)
    # Only numbers go into the source; the names of the columns stay data.
    values = ", ".join(f"value{n}" for n in range(len(names)))
    record = "{" + ", ".join(f"name{n}: value{n}" for n in range(len(names))) + "}"
    scope = {"record_type": record_type, **{f"name{n}": name for n, name in enumerate(names)}}
    make: Callable[..., Any] = eval(f"lambda {values}: {f'record_type(**{record})' if record_type else record}", scope)
    return make


def _arguments(fields: Sequence[pa.Field], record_type: type) -> list[str]:
    """The constructor's argument for each column. Raises unless the class and the table agree."""
    if not is_record(record_type):
        raise BadLookupError(f"record_type is {record_type!r}. Give an attrs class or a dataclass, or None for dicts.")
    hints = _hints(record_type)
    if attrs.has(record_type):
        declared = [field for field in attrs.fields(record_type) if field.init]
        arguments = {field.name: field.alias for field in declared}
        hints = {field.name: hints.get(field.name, field.type) for field in declared if not field.converter}
    else:
        arguments = {field.name: field.name for field in dataclasses.fields(record_type) if field.init}
    names = [field.name for field in fields]
    problems = [f"it has no field for the column {name!r}" for name in names if name not in arguments]
    problems += [f"its field {name!r} is not a column" for name in arguments if name not in names]
    for field in fields:
        hint, held = hints.get(field.name), columns.python_type(field)
        if not _fits(hint, held, getattr(columns.value_type(field), "unit", None) == "ns"):
            wanted = hint.__name__ if isinstance(hint, type) else hint
            problems.append(f"its field {field.name!r} is {wanted}, but the column holds {held.__name__}")
    if problems:
        raise BadLookupError(
            f"{record_type.__name__} does not match the table: {'; '.join(problems)}. "
            "Give it one field for each column, of that column's type."
        )
    return [arguments[name] for name in names]


def _hints(record_type: type) -> dict[str, Any]:
    """Each annotation by itself, so that one that cannot be resolved leaves the others to be checked."""
    hints = {}
    for base in reversed(record_type.__mro__):
        for name, annotation in annotations_of(base).items():
            holder = type("Holder", (), {"__annotations__": {name: annotation}, "__module__": base.__module__})
            try:
                hints[name] = typing.get_type_hints(holder)[name]
            except NameError:
                hints[name] = Any
    return hints


def _fits(hint: object, held: type, in_nanoseconds: bool) -> bool:
    origin = typing.get_origin(hint)
    if origin in (typing.Union, types.UnionType):
        return any(_fits(option, held, in_nanoseconds) for option in typing.get_args(hint))
    if origin is typing.Literal:
        return any(_fits(type(option), held, in_nanoseconds) for option in typing.get_args(hint))
    wanted = origin or getattr(hint, "__supertype__", hint)
    if hint is Any or not isinstance(wanted, type) or held in (object, type(None)):
        return True
    if (held, wanted) in ((bool, int), (datetime, date)):
        return False
    from_pandas = in_nanoseconds and wanted.__module__.startswith("pandas") and issubclass(wanted, held)
    return issubclass(held, wanted) or (held, wanted) == (int, float) or from_pandas
