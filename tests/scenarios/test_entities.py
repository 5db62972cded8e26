import random
from datetime import date, datetime, timedelta

import pytest

import dbnd_like.scenarios as tp
from dbnd_like import UsageError
from dbnd_like.scenarios import Config, Frequency, Scope

MARCH, APRIL = datetime(2026, 3, 5), datetime(2026, 4, 1)


def test_nodes_are_reached_through_scenario_pipeline_task_and_id(my_config):
    scenario = tp.create_scenario(my_config.monthly_scenario_cfg)
    node = scenario.sales_history
    assert node == scenario.sales.sales_history == scenario.sales.training.sales_history == tp.get(node.id)
    assert set(scenario.sales.data_nodes) == {"sales_history", "model", "days", "forecast"}
    assert set(scenario.data_nodes.values()) == set(tp.get_data_nodes()) and len(scenario.data_nodes) == 6
    for entity in (scenario, scenario.sales, scenario.sales.training, scenario.cycle):
        assert type(tp.get(entity.id)) is type(entity) and tp.get(entity.id) == entity
    assert list(scenario.predicting.input) == ["model", "days"] and scenario.training.function is my_config.train
    with pytest.raises(AttributeError, match="Did you mean 'sales_history'"):
        _ = scenario.sales_histroy
    with pytest.raises(AttributeError, match=r"Use .days.write"):
        scenario.days = 3


def test_attributes_are_true_on_every_handle(my_config):
    scenario = tp.create_scenario(my_config.monthly_scenario_cfg)
    node = tp.get(scenario.model.id)
    assert (node.config_id, node.scope, node.name) == ("model", Scope.CYCLE, "Trained model")
    assert (node.parent_id, node.last_edit_date, node.job_ids) == (scenario.cycle.id, None, [])
    assert (node.cacheable, node.validity_period, node.edit_in_progress) == (True, None, False)
    assert node.properties == {"owner": "ops"} and node.owner == "ops"
    before = datetime.now()
    run = tp.submit(scenario)
    assert before <= node.last_edit_date <= datetime.now()
    [job] = map(tp.get, node.job_ids)
    assert (job.task_name, job.run_id, job.data_nodes) == ("training", run.id, [node])
    scenario.model.properties["owner"] = "sales"
    scenario.model.name = "Mean"
    tp.create_scenario(my_config.monthly_scenario_cfg)
    assert (node.name, node.properties) == ("Mean", {"owner": "sales"})


def test_one_node_for_each_config_and_owner(my_config):
    a, b, c = (tp.create_scenario(my_config.monthly_scenario_cfg, day) for day in (MARCH, MARCH, APRIL))
    assert a.capacity == b.capacity == c.capacity and a.capacity.parent_id is None
    assert a.model == b.model != c.model
    assert a.days != b.days and a.days.parent_id == a.id
    assert a.orders.parent_id == a.production.id
    alone = tp.create_pipeline(my_config.production)
    assert alone.capacity == a.capacity and alone.forecast.parent_id == alone.id
    alone.forecast.write(7)
    alone.submit()
    assert alone.orders.read() == 7


def test_each_pipeline_has_its_own_node_of_pipeline_scope():
    given = Config.configure_data_node("given", scope=Scope.PIPELINE, default_data=-1)
    task = Config.configure_task("size", abs, given, Config.configure_data_node("found", scope="pipeline"))
    pipelines = [Config.configure_pipeline(name, [task]) for name in ("a", "b")]
    scenario = tp.create_scenario(Config.configure_scenario("two", pipelines))
    scenario.b.given.write(-5)
    tp.submit(scenario)
    assert {label: node.read() for label, node in scenario.data_nodes.items()} == {
        "a.given": -1,
        "a.found": 1,
        "b.given": -5,
        "b.found": 5,
    }
    with pytest.raises(AttributeError, match=r"a\.found or b\.found"):
        _ = scenario.found


def test_cycles_follow_the_calendar():
    same = {
        Frequency.DAILY: lambda day: day,
        Frequency.WEEKLY: lambda day: day.isocalendar()[:2],
        Frequency.MONTHLY: lambda day: (day.year, day.month),
        Frequency.QUARTERLY: lambda day: (day.year, (day.month - 1) // 3),
        Frequency.YEARLY: lambda day: day.year,
    }
    days = [date(2024, 2, 29), date(2024, 12, 31), date(2023, 1, 1)]
    days += [date(2020, 1, 1) + timedelta(n) for n in random.Random(1).sample(range(3000), 4)]
    for frequency, key in same.items():
        for day in days:
            cycle = tp.create_scenario(Config.configure_scenario("empty", [], frequency), day).cycle
            tick = timedelta(microseconds=1)
            inside, outside = (cycle.start_date, cycle.end_date), (cycle.start_date - tick, cycle.end_date + tick)
            assert cycle.frequency is frequency
            assert all(key(one.date()) == key(day) for one in inside)
            assert all(key(one.date()) != key(day) for one in outside)


def test_a_cycle_has_one_primary(my_config):
    a, b, c, d = (tp.create_scenario(my_config.monthly_scenario_cfg, day) for day in (MARCH, MARCH, MARCH, APRIL))
    assert [one.is_primary for one in tp.get_scenarios()] == [True, False, False, True]
    tp.set_primary(c)
    assert not a.is_primary and tp.get_primary_scenarios() == [c, d] and tp.get_scenarios(a.cycle) == [a, b, c]
    tp.delete(c.id)
    assert a.is_primary
    tp.delete(d.id)
    assert tp.create_scenario(my_config.monthly_scenario_cfg, APRIL).is_primary
    with pytest.raises(UsageError, match="in no cycle"):
        tp.set_primary(tp.create_scenario(Config.configure_scenario("empty")))


def test_deleting_takes_only_what_a_scenario_owns(my_config, project):
    a, b = (tp.create_scenario(my_config.monthly_scenario_cfg, MARCH) for _ in range(2))
    tp.submit(a)
    days, folder = a.days, project / a.days.path
    for used in (a.capacity, a.sales):
        with pytest.raises(UsageError, match="is part of"):
            tp.delete(used.id)
    tp.delete(a.id)
    assert tp.get_scenarios() == [b] and set(tp.get_data_nodes()) == set(b.data_nodes.values())
    assert (b.model.read(), b.capacity.read(), len(b.sales_history.read())) == (3, 100, 2)
    for action in (days.read, lambda: days.write(1), lambda: tp.get(a.id), lambda: tp.submit(a)):
        with pytest.raises(UsageError, match="was deleted"):
            action()
    assert not folder.parent.exists()
    tp.delete(b.cycle)
    assert [node.config_id for node in tp.get_data_nodes()] == ["capacity"]


def test_comparing(my_config):
    a, b = (tp.create_scenario(my_config.monthly_scenario_cfg, days=days) for days in (10, 20))
    tp.submit(a), tp.submit(b)
    assert tp.compare_scenarios(a, b) == {"forecast": {"spread": 30}}
    assert tp.compare_scenarios(a, b, data_node_config_id="days") == {"days": {a.id: 10, b.id: 20}}
    with pytest.raises(UsageError, match="two or more"):
        tp.compare_scenarios(a)
    with pytest.raises(UsageError, match="Did you mean 'days'"):
        tp.compare_scenarios(a, b, data_node_config_id="day")


def test_a_scenario_that_cannot_be_made_leaves_nothing(my_config, project):
    with pytest.raises(UsageError, match="Did you mean 'days'"):
        tp.create_scenario(my_config.monthly_scenario_cfg, day=3)
    with pytest.raises(UsageError, match="shared with other scenarios"):
        tp.create_scenario(my_config.monthly_scenario_cfg, capacity=3)
    assert tp.get_scenarios() == tp.get_data_nodes() == list((project / "dbnd-data/scenarios/nodes").iterdir()) == []


def test_a_shared_node_follows_its_config_until_it_is_written(node):
    first = node(scope=Scope.GLOBAL, default_data=1)
    assert node(scope=Scope.GLOBAL, default_data=2, cacheable=False) == first
    assert (first.read(), first.cacheable) == (2, False)
    first.write(3)
    assert node(scope=Scope.GLOBAL, default_data=4).read() == 3
    with pytest.raises(UsageError, match="holds data as pickle"):
        node("json", scope=Scope.GLOBAL)


def test_bad_configs_are_refused():
    a, b = map(Config.configure_data_node, "ab")
    there, back = Config.configure_task("there", abs, a, b), Config.configure_task("back", abs, b, a)
    for action, message in [
        (lambda: Config.configure_data_node("../x"), "cannot be an id"),
        (lambda: Config.configure_data_node("x", "parqet"), "Did you mean 'parquet'"),
        (lambda: Config.configure_data_node("x", scope="globl"), "Did you mean 'GLOBAL'"),
        (lambda: Config.configure_data_node("x", validity_period="soon"), "validity_period"),
        (lambda: Config.configure_data_node("x", "sql", db_password="hunter22"), "connections.yml"),
        (lambda: Config.configure_task("t", abs, "a", b), "configure_data_node"),
        (lambda: Config.configure_task("t", abs, a, Config.configure_data_node("a")), "two configs called 'a'"),
        (lambda: Config.configure_pipeline("p", [there, back]), "wait for each other"),
        (lambda: Config.configure_pipeline("p", [there, Config.configure_task("too", abs, a, b)]), "both write 'b'"),
        (lambda: Config.configure_scenario("s", [], comparators={"a": max}), "no data node 'a'"),
    ]:
        with pytest.raises(UsageError, match=message):
            action()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tp.get_scenarios("monthly"), "is not a cycle"),
        (lambda: tp.get_primary(None), "is not a cycle"),
        (lambda: tp.Config.configure_data_node("a", default_path=3), "give default_data"),
        (lambda: tp.Config.configure_data_node("a", "sql", database=3), "database=3"),
        (lambda: tp.Config.configure_scenario("a", comparators=[len]), "must be a dict"),
    ],
)
def test_an_argument_of_another_type_is_explained(call, message):
    with pytest.raises(UsageError, match=message):
        call()
