"""Is a second oven worth it? Two scenarios share a sales history and a forecast, and differ in their capacity.

Run this file, then try `dbnd scenarios compare "one oven" "two ovens"`.
"""

from pandas import DataFrame

import dbnd_like.scenarios as tp
from dbnd_like.scenarios import Config, Frequency, Operator, Scope

MARGIN = 2


def forecast_loaves(sales: DataFrame) -> DataFrame:
    return sales.groupby("weekday", sort=False, as_index=False)["loaves"].mean()


def bake(demand: DataFrame, capacity: int) -> tuple[DataFrame, float]:
    plan = demand.assign(baked=demand["loaves"].clip(upper=capacity))
    return plan, float(plan["baked"].sum() * MARGIN)


def gain(before: float, after: float) -> float:
    return after - before


SALES = {"weekday": ["Thu", "Fri", "Sat"] * 2, "loaves": [70, 120, 170, 90, 130, 190]}

sales = Config.configure_data_node("sales", "csv", scope=Scope.GLOBAL, default_data=SALES)
demand = Config.configure_data_node("demand", "parquet", scope=Scope.CYCLE)
capacity = Config.configure_data_node("capacity", default_data=100)
plan = Config.configure_data_node("plan", "csv")
profit = Config.configure_data_node("profit")
week = Config.configure_pipeline(
    "week",
    [
        Config.configure_task("forecasting", forecast_loaves, sales, demand),
        Config.configure_task("baking", bake, [demand, capacity], [plan, profit]),
    ],
)
bakery = Config.configure_scenario("bakery", [week], frequency=Frequency.WEEKLY, comparators={"profit": gain})

if __name__ == "__main__":
    one = tp.create_scenario(bakery, name="one oven")
    two = tp.create_scenario(bakery, name="two ovens")
    two.capacity.write(200, comment="with a second oven")
    for scenario in (one, two):
        print(scenario.name, tp.submit(scenario).tasks)
    print(one.plan.filter(("loaves", 100, Operator.GREATER_THAN)))
    print(tp.compare_scenarios(one, two))
    tp.set_primary(two)
