"""Fan out over daily files, then sweep two settings of a rule that picks good wines.

dbnd run sweep_wine_rules
dbnd run sweep_wine_rules -j 2
dbnd run sweep_wine_rules --set strengths=9,10,11,12      # only the new combinations run
"""

import csv
from collections.abc import Iterator
from pathlib import Path

from dbnd_like import pipeline, task
from dbnd_like.flow_control import cross, filter, gather

Wine = dict[str, float]


@task
def daily_files(folder: Path) -> Iterator[Path]:
    yield from sorted(folder.iterdir())


@task
def read_day(file: Path) -> list[Wine]:
    with file.open(newline="") as lines:
        return [{name: float(value) for name, value in row.items()} for row in csv.DictReader(lines)]


@task
def score_rule(days: list[list[Wine]], strength: float, acidity: float) -> dict[str, float]:
    """How often "strong and not sour" agrees with a quality of 6 or more."""
    wines = [wine for day in days for wine in day]
    hits = sum(
        (wine["alcohol"] >= strength and wine["volatile acidity"] <= acidity) == (wine["quality"] >= 6)
        for wine in wines
    )
    return {"strength": strength, "acidity": acidity, "accuracy": round(hits / len(wines), 3)}


@task
def best_rule(scores: list[dict[str, float]]) -> dict[str, float]:
    return max(scores, key=lambda score: score["accuracy"])


@pipeline
def sweep_wine_rules(
    folder: Path = Path(__file__).parent / "data" / "wine",
    strengths: tuple[float, ...] = (9.0, 10.0, 11.0),
    acidities: tuple[float, ...] = (0.3, 0.5),
):
    days = gather(read_day(filter(daily_files(folder), lambda file: file.suffix == ".csv")))
    strength, acidity = cross(strengths, acidities)
    return best_rule(gather(score_rule(days, strength, acidity)))
