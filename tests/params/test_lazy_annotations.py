"""From Python 3.14, hints are evaluated late, and need no quotes to name what is missing or comes later."""

import sys

import pytest

SOURCE = """
import sys
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, NamedTuple, NotRequired, TypedDict
import attrs
from dbnd_like import pipeline, task
if TYPE_CHECKING:
    from decimal import Decimal
    from nowhere import Missing

def logged(func):
    import functools
    return functools.wraps(func)(lambda *args, **kwargs: func(*args, **kwargs))

@task
@logged
def shown(a: A, b: B, c: C, d: D, price: Decimal, other: Missing | None = None) -> list[str]:
    def inner(text: Missing) -> str:
        return text[:40]
    return [inner(repr(one)) for one in (a.day, a.later[0].n, a.price, b.day, c.day, d["day"], price)]

@dataclass
class A:
    day: date
    later: list[Later]
    price: Decimal | None = None
    other: Missing = None
@attrs.define
class B:
    day: date
    other: Missing = None
class C(NamedTuple):
    day: date
    other: Missing = None
class D(TypedDict):
    day: NotRequired[date]
    other: NotRequired[list[Missing]]
@dataclass(slots=True)
class Later:
    n: int

day = {"day": "2026-01-02"}
call = shown.task(day | {"later": [{"n": "3"}], "price": "1.5"}, day, day, day, "2.5")
run = call.run(executor=sys.argv[1], jobs=1 if sys.argv[1] == "inline" else 2)
print(run.tasks[0].status, *run.result)
"""
DAY = "datetime.date(2026, 1, 2)"


@pytest.mark.parametrize("executor", ["inline", "processes"])
def test_fields_are_parsed_and_their_hints_count_as_code(project, executor):
    def run():
        process = project.python("main.py", executor)
        assert process.returncode == 0, process.stderr
        return process.stdout.strip()

    project.write("main.py", SOURCE if sys.version_info >= (3, 14) else f"from __future__ import annotations{SOURCE}")
    values = f"{DAY} 3 Decimal('1.5') {DAY} {DAY} {DAY} Decimal('2.5')"
    assert [run(), run()] == [f"succeeded {values}", f"reused {values}"]
    project.edit("main.py", "n: int", "n: float")
    assert run() == f"succeeded {values}".replace(" 3 ", " 3.0 ")
