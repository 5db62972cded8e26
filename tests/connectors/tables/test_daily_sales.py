"""examples/daily_sales, as its README has it."""

import json
import shutil
from pathlib import Path

import pytest

from targets import target

EXAMPLE = Path(__file__).parents[3] / "examples" / "daily_sales"
BACKFILL = ("schedule", "daily_sales", "--every", "@daily", "--from", "2026-03-01", "--to", "2026-03-04")


@pytest.fixture(autouse=True)
def example(project):
    shutil.copytree(
        EXAMPLE, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("outputs", ".dbnd", "dbnd-data")
    )


def follow(dbnd, drops, *options):
    dbnd("run", "load_products", *options)
    dbnd(*BACKFILL, *options)
    revenue = {"2026-03-01": "13.65", "2026-03-02": "113.20", "2026-03-03": "19.00"}
    assert dbnd.json("run", "revenue_by_day", *options)["result"] == revenue

    target("late/2026-03-02.csv").copy_to(f"{drops}/2026-03-02.csv")
    shown = dbnd(*BACKFILL, "--recheck", "3650d", *options)
    assert "2026-03-02" in shown and "2026-03-01" not in shown and "2026-03-03" not in shown
    assert dbnd.json("run", "revenue_by_day", *options)["result"] == revenue | {"2026-03-02": "14.20"}


def test_on_sqlite_and_local_files(dbnd):
    follow(dbnd, "drops")


def test_on_postgres_and_s3(dbnd, project, postgres, s3):
    prod = json.dumps({"conn_type": "postgres", **postgres})
    project.edit("connections.yml", "wh:\n", f"wh:\n  prod: {prod}\n")
    project.edit("pyproject.toml", "s3://shop-drops/orders", s3)
    target("drops").copy_to(s3)
    shutil.rmtree("drops")
    follow(dbnd, s3, "--env", "prod")
    assert not (project / "outputs/warehouse.db").exists()
