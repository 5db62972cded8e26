import math
import random

import pytest

from dbnd_like import log_metric, task
from dbnd_like.reports.numbers import apart, number


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1.0, "1"),
        (0.1 + 0.2, "0.3"),
        (2 / 3, "0.666667"),
        (0.9999951, "0.999995"),
        (0.99999999, "0.99999999"),
        (1.00000002, "1.00000002"),
        (1_234_567_890.25, "1,234,567,890"),
        (1e-320, "9.99989e-321"),
        (math.nan, "NaN"),
    ],
)
def test_only_a_round_number_reads_as_one(value, text):
    assert number(value) == text


def test_numbers_that_differ_read_differently():
    generator = random.Random(0)
    for _ in range(200):
        middle = generator.uniform(-1, 1) * 10 ** generator.randint(-20, 20)
        values = [middle * (1 + generator.randint(0, 3) * 10 ** -generator.randint(1, 16)) for _ in range(6)]
        texts = apart(values)
        assert len(set(texts)) == len(set(values))
        assert [float(text.replace(",", "")) for text in texts] == pytest.approx(values, rel=1e-5, abs=0)


def test_diff_shows_a_small_change(dbnd):
    @task
    def fit(score: float) -> int:
        log_metric("r2", score)
        return 1

    fit.dbnd_run(0.12345671)
    fit.dbnd_run(0.12345674)
    assert "r2  0.12345671 -> 0.12345674" in dbnd("diff")
