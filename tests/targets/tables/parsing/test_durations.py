import random
from datetime import timedelta

import pandas as pd
import pytest

from dbnd_like import task
from targets.tables.parsing.durations import parse_duration


@task
def in_seconds(span: timedelta) -> float:
    return span.total_seconds()


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("1 week", 604_800), ("P1.5D", 129_600), ("PT1,5H", 5400), ("-PT90M", -5400), ("1h30m", 5400),
        ("2 days, 3 mins", 172_980), ("-1:30:00", -5400), ("250 micros", 0.00025), ("2000ns", 0.000002),
    ],
)  # fmt: skip
def test_parameters_and_tables_take_the_same_spellings(text, seconds):
    assert parse_duration(text).total_seconds() == in_seconds.dbnd_run(text).result == seconds


@pytest.mark.parametrize("text", ["90", "1M", "P1M", "P1Y", "1,5 h", "1 5h", "1:30", "5ns", "h", "P", "PT", "1 month"])
def test_what_could_be_misread_is_refused(text):
    with pytest.raises(ValueError):
        parse_duration(text)


def test_what_python_and_pandas_print_reads_back():
    chosen = random.Random(0)
    for _ in range(300):
        span = timedelta(microseconds=chosen.randint(-999, 999) * 10 ** chosen.randint(0, 12))
        assert parse_duration(str(span)) == parse_duration(str(pd.Timedelta(span))) == span
        assert span.days < 0 or parse_duration(pd.Timedelta(span).isoformat()) == span
