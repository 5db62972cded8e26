"""A scenario says when its results are no longer what a submission would give."""

import importlib
import sqlite3
import sys
from contextlib import closing

import pandas as pd
import pytest

import dbnd_like.scenarios as tp
from dbnd_like import DbndError, RunError

SHOP = '''
import helpers
from pandas import DataFrame
from rates import TAX

@task
def units_sold(sales: DataFrame) -> int:
    """All of them."""
    return int(sales["qty"].sum()) + int(Path("extra.txt").read_text())

@task
def revenue_of(units: int, price: float) -> float:
    if os.environ.get("SHOP_IS_DOWN"):
        raise ConnectionError("no answer")
    return helpers.rounded(units * price * TAX)

def unrelated():
    return "one"

@pipeline
def budget(sales: DataFrame, price: float = 2.0, options: dict | None = None):
    units = units_sold(sales)
    return {"units": units, "revenue": revenue_of(units, price)}
'''


@pytest.fixture
def create(project):
    project.write("sales.csv", "product,qty\nrye,2\nwheat,4\n")
    project.write("extra.txt", "0")
    project.write("rates.py", "TAX = 1.0\nOTHER = 7\n")
    project.write("helpers.py", "def rounded(x):\n    return round(x, 2)\n")
    project.tasks(SHOP, "shop.py")
    budget = importlib.import_module("shop").budget
    return lambda name, **inputs: tp.create_scenario(budget, name=name, **{"sales": "sales.csv", **inputs})


@pytest.fixture
def base(create):
    scenario = create("base")
    scenario.submit()
    return scenario


def statuses(dbnd):
    return [one["status"] for one in dbnd.json("scenarios", "list")]


def test_changes_to_files_and_code_count_until_they_are_undone(project, base):
    for file, old, new, reasons in [
        ("sales.csv", "rye,2", "rye,3", ["sales.csv changed"]),
        ("extra.txt", "0", "1", ["extra.txt changed"]),
        ("shop.py", "units * price", "units + price", ["the code of revenue_of changed (shop.py)"]),
        ("shop.py", "revenue_of(units, price)}", "revenue_of(1, price)}", ["the code of budget changed (shop.py)"]),
        ("helpers.py", "2", "3", ["the code of rounded changed (helpers.py)"]),
        ("rates.py", "1.0", "1.2", ["the code of TAX changed (rates.py)"]),
        ("rates.py", "TAX =", "TAX = =", ["rates.py cannot be read"]),
        ("rates.py", "7", "8", []),
        ("shop.py", '"one"', '"two"', []),
        ("shop.py", 'All of them."""', 'Each of them."""  # a remark', []),
    ]:
        project.edit(file, old, new)
        assert base.stale_reasons == base.revenue.stale_reasons == reasons
        project.edit(file, new, old)
        assert not base.is_stale


def test_a_written_input_or_an_edited_result_is_told_everywhere(create, dbnd):
    base = create("base")
    assert (base.is_stale, statuses(dbnd)) == (False, ["not submitted"])
    base.submit()
    base.price.write(2.0)
    assert statuses(dbnd) == ["current"]
    base.price.write(3.0)
    assert (base.stale_reasons, base.price.is_stale) == (["price changed"], False)
    assert "stale: price changed" in dbnd("scenarios", "list")
    assert "12.0 (stale)" in dbnd("scenarios", "show", "base")
    base.submit()
    base.units.write(100)
    assert (base.revenue.stale_reasons, base.units.is_stale) == (["units changed"], False)
    base.submit()
    assert (base.revenue.read(), base.is_stale) == (300, False)


def test_a_failed_or_refused_submission(base, dbnd, monkeypatch):
    monkeypatch.setenv("SHOP_IS_DOWN", "1")
    with pytest.raises(RunError):
        base.submit()
    assert base.stale_reasons[0] == "the last submission failed: revenue_of: ConnectionError: no answer"
    assert (base.revenue.is_stale, base.units.is_stale, statuses(dbnd)) == (True, False, ["failed"])
    monkeypatch.delenv("SHOP_IS_DOWN")
    base.submit()
    assert statuses(dbnd) == ["current"]
    base.price.write("dear")
    with pytest.raises(DbndError):
        base.submit()
    assert statuses(dbnd) == ["failed"]


@pytest.mark.parametrize(("file", "old", "new"), [("helpers.py", "2", "30"), ("rates.py", "1.0", "1.25")])
def test_a_process_that_still_runs_the_old_code_does_not_make_it_current(project, base, file, old, new):
    project.edit(file, old, new)
    base.submit()
    assert base.is_stale
    for name in ("shop", "helpers", "rates"):
        del sys.modules[name]
    base.submit()
    assert not base.is_stale


def test_lines_that_have_only_moved_are_no_change(project, base):
    project.edit("helpers.py", "def ", "# A remark.\n\ndef ")
    base.submit()
    assert not base.is_stale


def test_in_a_config_only_the_nodes_below_a_change_are_stale(project, my_config):
    first, second = (tp.create_scenario(my_config.monthly_scenario_cfg) for _ in range(2))
    first.submit(), second.submit()

    def stale(scenario):
        return {label for label, node in scenario.data_nodes.items() if node.is_stale}

    first.days.write(3)
    assert (stale(first), stale(second)) == ({"forecast", "orders"}, set())
    first.sales.submit()
    assert (first.stale_reasons, first.sales.is_stale) == (["forecast changed"], False)
    first.submit()
    project.edit("sales.csv", "a,2", "a,8")
    first.submit()  # the model is shared
    assert (stale(first), second.stale_reasons) == (set(), ["model changed"])
    project.write(first.capacity.path, "5")
    assert first.stale_reasons == ["capacity changed"]


def test_data_is_compared_by_what_it_holds(project, create, dbnd):
    project.write("copy.csv", (project / "sales.csv").read_bytes())
    frame = pd.read_csv("sales.csv")
    create("file", options={"a": 1, "b": 2})
    create("copy", sales="copy.csv", options={"b": 2.0, "a": 1})
    create("written", sales=frame, options={"a": 1, "b": 2}).price.write(2)
    assert "*" not in dbnd("scenarios", "compare", "file", "copy", "written")
    project.edit("copy.csv", "4", "5")
    row = next(line for line in dbnd("scenarios", "compare", "file", "copy", "written").splitlines() if "sales" in line)
    assert row.startswith("*") and [part[0] for part in row.split("version ")[1:]] == ["1", "2", "1"]


PLANS = """
import dbnd_like.scenarios as tp

RULES = {}
LIMITS = {"most": 5}
LIMITS["least"] = 1

def rule(function):
    RULES[function.__name__] = function
    return function

@rule
def doubled(size):
    return size * 2

class Plan:
    def size(self):
        return 3

@task
def applied(plan: object) -> int:
    return max(LIMITS["least"], RULES["doubled"](plan.size()))

if __name__ == "__main__":
    tp.create_scenario(applied, name="first", plan=Plan()).submit(jobs=2, executor="processes")
"""


def test_code_is_followed_through_registries_and_values_and_not_imported(project, dbnd):
    project.tasks(PLANS, "plans.py")
    assert project.python("plans.py").returncode == 0
    for old, new, status in [
        ("size * 2", "size * 4", "stale"),
        ("return 3", "return 6", "stale"),
        ('"] = 1', '"] = 0', "stale"),
        ('"first"', '"second"', "current"),
    ]:
        project.edit("plans.py", old, new)
        assert statuses(dbnd) == [status]
        project.edit("plans.py", new, old)
    assert "plans" not in sys.modules


PRICED = """
import json
import tally

HERE = Path(__file__).parent
LIMITS = json.loads((HERE / "limits.json").read_text())
REGION = os.getenv("REGION", "north")
REPORT = Path("report.txt")

@task
def cost(rate: float, files: int, tax: float = 0.0) -> float:
    os.environ.get("SHOP_TOKEN"), REGION, REPORT, tally.ONE
    return min(rate * files * float(os.environ.get("FX", "1")) + tax, LIMITS["most"])

@pipeline
def priced():
    with open("rate.json") as file:
        return cost(json.load(file), len(list(Path("orders").glob("*.csv"))))
"""


@pytest.fixture
def priced(project, tmp_path_factory, monkeypatch):
    installed = tmp_path_factory.mktemp("python") / "site-packages"
    (installed / "tally-1.0.dist-info").mkdir(parents=True)
    (installed / "tally.py").write_text("ONE = 1")
    monkeypatch.syspath_prepend(installed)
    monkeypatch.setenv("SHOP_TOKEN", "correct-horse")
    files = {"limits.json": '{"most": 90}', "rate.json": "2", "orders/a.csv": "", "report.txt": "old"}
    for name, text in {**files, "pyproject.toml": "[tool.dbnd.cost]\ntax = 1\n"}.items():
        project.write(name, text)
    project.tasks(PRICED, "prices.py")
    scenario = tp.create_scenario(importlib.import_module("prices").priced)
    scenario.submit()
    yield scenario, installed
    del sys.modules["tally"]


def test_files_that_a_body_a_module_or_a_setting_reads_count(project, priced):
    scenario, _ = priced
    project.write("report.txt", "new"), project.write("orders/notes.txt", "")
    assert scenario.stale_reasons == []
    project.write("rate.json", "3"), project.write("limits.json", "{}"), project.write("orders/b.csv", "")
    project.edit("pyproject.toml", "1", "2")
    assert set(scenario.stale_reasons) == {
        "rate.json changed",
        "limits.json changed",
        "pyproject.toml changed",
        "the files that match orders/*.csv changed",
    }


def test_variables_and_libraries_count(priced, dbnd, monkeypatch):
    scenario, installed = priced
    monkeypatch.setenv("SHOP_TOKEN", "battery-staple")
    assert not scenario.is_stale
    monkeypatch.setenv("FX", "2"), monkeypatch.setenv("REGION", "south")
    assert set(scenario.stale_reasons) == {"environment variable FX changed", "environment variable REGION changed"}
    assert statuses(dbnd) == ["stale"]
    scenario.submit()
    monkeypatch.delenv("FX")
    assert (scenario.is_stale, statuses(dbnd)) == (True, ["current"])
    (installed / "tally-1.0.dist-info").rename(installed / "tally-2.0.dist-info")
    assert "library tally changed from 1.0 to 2.0" in dbnd("scenarios", "list")


def test_a_change_in_a_database_is_seen(project):
    def change(statement):
        with closing(sqlite3.connect("shop.sqlite")) as connection, connection:
            connection.execute(statement)

    change("CREATE TABLE sales AS SELECT 1 AS qty")
    sales = tp.Config.configure_data_node("sales", "sql", database="shop.sqlite")
    count = tp.Config.configure_task("count", len, sales, tp.Config.configure_data_node("size"))
    scenario = tp.create_scenario(tp.Config.configure_scenario_from_tasks("counted", [count]))
    scenario.submit()
    assert not scenario.is_stale
    change("INSERT INTO sales VALUES (2)")
    assert scenario.size.stale_reasons == ["sales changed"]
