"""What a hint does with an argument."""

import dataclasses
import enum
import random
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Optional

import attrs
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dbnd_like import PlanError, RunError, parameter, pipeline, task
from targets import Target, target
from targets.target_config import FileFormat
from targets.types import PathStr


class Colour(enum.Enum):
    RED = "r"
    TWO = 2


@dataclasses.dataclass
class Window:
    start: date
    sizes: list[int] = dataclasses.field(default_factory=list)


@attrs.define
class Job:
    name: str
    window: Window | None = None


def echo(hint):
    def echo(x):
        return x

    echo.__annotations__ = {"x": hint}
    return task(echo)


def typed(hint, text):
    """The value that a task gets for `--set x=text`."""
    return echo(hint).task().run(set={"x": text}).result


@pytest.mark.parametrize(
    ("hint", "text", "value"),
    [
        (str, "007", "007"), (str, "1,2", "1,2"), (str, "None", "None"), (str, " a=b ", " a=b "), (str, "", ""),
        (str, "@@x", "@x"), (Any, "007", "007"), (int, "007", 7), (int, "-1_000", -1000), (float, "1", 1.0),
        (bool, "False", False), (bool, "yes", True), (Decimal, "0.10", Decimal("0.10")), (bytes, "é", "é".encode()),
        (date, "2026-03-31", date(2026, 3, 31)), (datetime, "2026-03-31 12:00", datetime(2026, 3, 31, 12)),
        (timedelta, "1h30m", timedelta(minutes=90)), (timedelta, "2 days", timedelta(2)), (timedelta, "PT5M", timedelta(minutes=5)),
        (Colour, "RED", Colour.RED), (Colour, "r", Colour.RED), (Colour, "2", Colour.TWO),
        (Literal["a", 1], "1", 1), (Literal["a", 1], "a", "a"),
        (int | None, "None", None), (Optional[int], "3", 3), (str | None, "None", None), (int | float, "1.5", 1.5),  # noqa: UP045
        (list[int], "1,2", [1, 2]), (list[int], "[1, 2]", [1, 2]), (list[int], "", []), (list[str], "007, b", ["007", "b"]),
        (list[float], "[1]", [1.0]), (tuple[int, str], "1,2", (1, "2")), (tuple[int, ...], "1", (1,)), (set[int], "1,1", {1}),
        (dict[str, int], '{"a": 1}', {"a": 1}), (dict[int, date], '{"1": "2026-01-02"}', {1: date(2026, 1, 2)}),
        (Job, '{"name": "a", "window": {"start": "2026-01-02", "sizes": [1]}}', Job("a", Window(date(2026, 1, 2), [1]))),
        (list[Job], '[{"name": "a"}]', [Job("a")]),
    ],
)  # fmt: skip
def test_text_is_parsed_by_the_hint(hint, text, value):
    assert repr(typed(hint, text)) == repr(value)


@pytest.mark.parametrize(
    ("hint", "text", "message"),
    [
        (int, "1.5", "echo.x: cannot use '1.5'. Give a whole number"), (int, "None", "whole number"), (bool, "2", "true or false"),
        (date, "03/04/2026", "such as 2026-03-31"), (timedelta, "3 moons", "duration"), (Decimal, "x", "decimal"),
        (Colour, "blue", "one of RED, TWO"), (list[int], "1,x", r"echo.x\[1\]: cannot use 'x'"), (tuple[int, int], "1", "2 items"),
        (dict[str, int], "{a: 1}", "not valid JSON"), (Job, '{"nmae": "a"}', "Did you mean 'name'"), (Job, "{}", "name"),
        (Job, '{"name": "a", "window": {"start": 3}}', r"echo.x.window.start"), (Path, "absent", "absent does not exist"),
        (pd.DataFrame, "", "empty"), (str, "@absent", "absent does not exist"), (int, True, "whole number"),
    ],
)  # fmt: skip
def test_bad_text_is_refused_before_the_run(hint, text, message):
    with pytest.raises(PlanError, match=message):
        typed(hint, text)


def test_what_str_gives_parses_back():
    r = random.Random(0)
    makers = {
        int: lambda: r.randrange(-(10**30), 10**30),
        float: lambda: r.uniform(-1, 1) * 10 ** r.randrange(-300, 300),
        date: lambda: date.fromordinal(r.randrange(1, 10**6)),
        datetime: lambda: datetime(2026, 1, 1) + timedelta(microseconds=r.randrange(10**15)),
        timedelta: lambda: timedelta(seconds=r.randrange(-(10**7), 10**7), milliseconds=r.choice([0, 250])),
        Decimal: lambda: Decimal(r.randrange(10**9)).scaleb(-r.randrange(12)),
    }
    for hint, make in makers.items():
        values = [make() for _ in range(200)]
        assert typed(list[hint], [str(value) for value in values]) == values


def test_at_loads_a_file(project):
    project.write("text.txt", "\ufeffone\r\ntwo\r\n".encode())
    project.write("n.txt", "1\n\n2\n")
    project.write("job.yaml", "name: a\nwindow: {start: 2026-01-02}")
    project.write("map.json", '{"a": "1"}')
    assert typed(str, "@text.txt") == echo(str).dbnd_run(target("text.txt")).result == "one\r\ntwo\r\n"
    assert echo(str).dbnd_run("@text.txt").result == "@text.txt"
    assert typed(list[int], "@n.txt") == [1, 2]
    assert typed(Job, "@job.yaml") == Job("a", Window(date(2026, 1, 2)))
    assert typed(dict[str, int], "@map.json") == {"a": 1}
    with pytest.raises(RunError, match=r"text.txt at \[0\]: cannot use 'one'"):
        typed(list[int], "@text.txt")


def test_without_a_hint_the_default_decides():
    plain = task(lambda n=1, tags=("a",), free=None: (n, tags, free))
    assert plain.task().run(set={"n": "2", "tags": "1,2", "free": "3"}).result == (2, ("1", "2"), "3")
    assert plain.dbnd_run(n=2.5).result[0] == 2.5


def test_tables_load_from_paths(project):
    project.write("d/a.csv", "n\n1\n")
    project.write("d/b.csv", "n\n2\n")
    for given in ("d", "d/*.csv", "d/a.csv,d/b.csv", ["d/a.csv", Path("d/b.csv")], target("d")):
        assert typed(pd.DataFrame, given).n.tolist() == [1, 2]
    assert typed(pd.Series, "d").tolist() == typed(pa.Table, "d")["n"].to_pylist() == [1, 2]
    assert typed(np.ndarray, "d").ravel().tolist() == [1, 2]
    assert [frame.n[0] for frame in typed(list[pd.DataFrame], "d/a.csv,d/b.csv")] == [1, 2]


def test_upstream_frames_are_joined_and_upstream_paths_are_loaded(project):
    project.write("a.csv", "n\n1\n")

    @task
    def frame(n: int) -> pd.DataFrame:
        return pd.DataFrame({"n": [n]})

    @task
    def name() -> str:
        return "a.csv"

    @task
    def total(data: pd.DataFrame) -> int:
        return int(data.n.sum())

    flow = pipeline(lambda: (total([frame(1), frame(2), "a.csv"]), total(name())))
    assert flow.dbnd_run().result == (4, 1)
    project.write("a.csv", "n\n10\n")
    assert flow.dbnd_run().result == (13, 10)


def test_paths_are_not_loaded(project):
    path = project.write("a.xyz", "text")
    assert [typed(hint, "a.xyz") for hint in (Path, PathStr, Target)] == [path, path.as_posix(), target(path)]


TABS = parameter.csv.load_options(FileFormat.csv, sep="|", usecols=["b"])


@pytest.mark.parametrize(
    "hint",
    [Annotated[pd.DataFrame | None, TABS], Optional[Annotated[pd.DataFrame, TABS]]],  # noqa: UP045
)
def test_annotated_and_optional_in_either_order(project, hint):
    project.write("a.xyz", "a|b\n1|2\n")
    assert typed(hint, "a.xyz").to_dict("list") == {"b": [2]}
    assert typed(hint, "None") is None


def test_hints_as_text_and_imports_for_type_checkers_only(project):
    project.write("a.csv", "n\n1\n")
    project.write(
        "tasks.py",
        """
        from __future__ import annotations
        import enum
        from typing import TYPE_CHECKING, Optional
        from dbnd_like import task
        if TYPE_CHECKING:
            import pandas as pd
            from nowhere import Absent

        def make():
            class Size(enum.Enum):
                BIG = 1
            @task
            def t(data: Optional[pd.DataFrame], n: int, size: Size, other: Absent | None = None) -> Absent.Thing[int]:
                return int(data.n[0]) + n + size.value
            return t
        t = make()
        """,
    )
    assert project.run("tasks.py:t", "--set", "data=a.csv", "--set", "n=2", "--set", "size=BIG").result == 4


def test_builders_are_immutable_and_chain_in_any_order():
    base = parameter[int]
    one, other = base.value(3)(description="d"), parameter(description="d", default="3")[int]
    assert [task(n=builder)(lambda n: n).dbnd_run().result for builder in (one, other)] == [3, 3]
    with pytest.raises(PlanError, match="needs a value for 'n'"):
        task(n=base)(lambda n: n).dbnd_run()
    with pytest.raises(AttributeError, match="Did you mean 'csv'"):
        _ = parameter.cvs
