import shutil
import threading
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest

import dbnd_like.scenarios as tp
from dbnd_like import PlanError, RunError, output, parameter, pipeline, task
from dbnd_like.scenarios import Config


def scenario_of(function, inputs, outputs):
    return tp.create_scenario(
        Config.configure_scenario_from_tasks("s", [Config.configure_task("t", function, inputs, outputs)])
    )


def test_a_write_reruns_exactly_its_dependants(my_config, ran):
    scenario = tp.create_scenario(my_config.monthly_scenario_cfg)
    assert ran(tp.submit(scenario)) == ["training", "predicting", "planning"] and scenario.orders.read() == 30
    assert ran(tp.submit(scenario)) == [] and len(scenario.orders.job_ids) == 1
    scenario.capacity.write(25)
    assert ran(tp.submit(scenario)) == ["planning"] and scenario.orders.read() == 25
    scenario.days.write(5)
    assert ran(scenario.submit()) == ["predicting", "planning"] and scenario.orders.read() == 15
    scenario.days.write(10)
    assert ran(tp.submit(scenario)) == [] and scenario.orders.read() == 25 and len(scenario.orders.job_ids) == 4


def test_an_outside_edit_reruns_its_dependants(my_config, project, ran):
    scenario = tp.create_scenario(my_config.monthly_scenario_cfg)
    tp.submit(scenario)
    project.edit("sales.csv", "b,4", "b,6")
    assert len(ran(tp.submit(scenario))) == 3 and scenario.orders.read() == 40
    before = scenario.capacity.last_edit_date
    Path(scenario.capacity.path).write_text("35")
    assert scenario.capacity.last_edit_date > before
    assert ran(tp.submit(scenario)) == ["planning"] and scenario.orders.read() == 35
    scenario.capacity.write(1, comment="strike")
    assert [(edit.source, edit.comment) for edit in scenario.capacity.edits] == [
        ("default", ""),
        ("outside", ""),
        ("write", "strike"),
    ]


def test_a_hand_edited_result_stays_until_its_task_has_something_new(my_config, project, ran):
    scenario = tp.create_scenario(my_config.monthly_scenario_cfg)
    tp.submit(scenario)
    scenario.forecast.write(77)
    assert ran(tp.submit(scenario)) == ["planning"] and scenario.orders.read() == 77
    shutil.rmtree(project / ".dbnd")
    tp.submit(scenario)
    assert scenario.orders.read() == 77
    tp.submit(scenario, force=True)
    assert scenario.orders.read() == 30
    scenario.forecast.write(77)
    scenario.days.write(2)
    tp.submit(scenario)
    assert scenario.orders.read() == 6


def test_scenarios_share_work_and_never_change_a_default_path(my_config, project, ran):
    a, b = (tp.create_scenario(my_config.monthly_scenario_cfg, datetime(2026, month, 1)) for month in (1, 2))
    tp.submit(a)
    assert ran(tp.submit(b)) == [] and b.orders.read() == 30
    b.sales_history.write([{"product": "a", "qty": 1}])
    tp.submit(b)
    assert (project / "sales.csv").read_text() == "product,qty\na,2\nb,4\n"
    assert ran(tp.submit(a)) == [] and (a.orders.read(), b.orders.read()) == (30, 10)


def test_unwritten_inputs_are_named_before_anything_runs(my_config, project):
    scenario = tp.create_scenario(my_config.monthly_scenario_cfg)
    with pytest.raises(PlanError, match="'forecast' has not been written"):
        tp.submit(scenario.production)
    tp.submit(scenario.training)
    assert scenario.model.read() == 3 and not scenario.forecast.is_written
    (project / "sales.csv").unlink()
    with pytest.raises(PlanError, match=r"'sales_history' .* sales\.csv does not exist"):
        tp.submit(scenario)


def test_cacheable_and_validity_period_only_restrict_reuse(ran):
    given = Config.configure_data_node("given", default_data=-1)
    for settings, expected in [
        ({}, []),
        ({"cacheable": False}, ["t"]),
        ({"validity_period": "1h"}, []),
        ({"validity_period": timedelta(0)}, ["t"]),
    ]:
        scenario = scenario_of(abs, given, Config.configure_data_node("found", **settings))
        tp.submit(scenario)
        assert ran(tp.submit(scenario)) == expected and len(scenario.found.job_ids) == 1 + len(expected)
    scenario = scenario_of(lambda: datetime.now(), None, Config.configure_data_node("found", validity_period="1h"))
    tp.submit(scenario)
    assert ran(tp.submit(scenario)) == ["t"]


def test_results_are_split_by_the_outputs():
    def both(n) -> tuple[int, int]:
        return n, -n

    def each(n):
        yield from range(n)

    n, a, b = Config.configure_data_node("n", default_data=2), *map(Config.configure_data_node, "ab")
    for function, outputs, expected in [
        (both, [a, b], [2, -2]),
        (both, a, [(2, -2)]),
        (task(both), a, [(2, -2)]),
        (lambda n: [n, None], [a, b], [2, None]),
        (each, a, [[0, 1]]),
    ]:
        scenario = scenario_of(function, n, outputs)
        tp.submit(scenario)
        assert [node.read() for node in scenario.t.output.values()] == expected


def test_a_failure_keeps_what_was_written(my_config):
    scenario = tp.create_scenario(my_config.monthly_scenario_cfg)
    tp.submit(scenario)
    scenario.days.write(2), scenario.capacity.write("many")
    with pytest.raises(RunError, match=r"planning.*TypeError"):
        tp.submit(scenario)
    assert (scenario.forecast.read(), scenario.orders.read(), scenario.orders.edit_in_progress) == (6, 30, False)


def test_a_result_that_its_node_cannot_hold_fails_the_task():
    n, table = Config.configure_data_node("n", default_data=2), Config.configure_data_node("table", "csv")
    tasks = [
        Config.configure_task("make", abs, n, table),
        Config.configure_task("use", len, table, Config.configure_data_node("size")),
    ]
    with pytest.raises(RunError, match="cannot write data node 'table': it holds a table") as caught:
        tp.submit(tp.create_scenario(Config.configure_scenario_from_tasks("s", tasks)))
    assert [one.status for one in caught.value.run.tasks] == ["failed", "parent_failed"]


def test_equal_files_with_other_types_are_not_mistaken():
    scenario = scenario_of(
        lambda frame: frame["a"].tolist(),
        Config.configure_data_node("table", "csv"),
        Config.configure_data_node("found"),
    )
    for cells in ([1, 2], ["1", "2"], [1, 2]):
        scenario.table.write(pd.DataFrame({"a": cells}))
        tp.submit(scenario)
        assert scenario.found.read() == cells


def test_submissions_that_write_one_shared_node_keep_their_own_results():
    n, shared = Config.configure_data_node("n"), Config.configure_data_node("shared", scope="GLOBAL")
    tasks = [
        Config.configure_task("a", abs, n, shared),
        Config.configure_task("b", str, shared, Config.configure_data_node("text")),
    ]
    scenarios = [tp.create_scenario(Config.configure_scenario_from_tasks("s", tasks), n=-n) for n in range(6)]
    threads = [threading.Thread(target=one.submit) for one in scenarios]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert [one.text.read() for one in scenarios] == list("012345")


def test_tasks_run_in_worker_processes(my_config):
    scenario = tp.create_scenario(my_config.monthly_scenario_cfg)
    tp.submit(scenario, jobs=2)
    assert scenario.orders.read() == 30


@task
def total_of(data: pd.DataFrame) -> int:
    return int(data["qty"].sum())


@task
def scaled_by(total: int, factor: float) -> float:
    return total * factor


@pipeline(data=parameter[pd.DataFrame].csv.load_options("csv", sep=";"))
def budget(data: pd.DataFrame, factor: float = 2.0, token: str = parameter(secret=True, default="")):
    total = total_of(data)
    return {"total": total, "scaled": scaled_by(total, factor)}


def test_a_decorated_pipeline_needs_no_config(project, ran):
    project.write("sales.dat", "product;qty\na;2\nb;4\n")
    a = tp.create_scenario(budget, data="sales.dat", name="base", frequency="weekly")
    b = tp.create_scenario(budget, data="sales.dat", factor="0.5")
    assert list(a.data_nodes) == ["data", "factor", "result", "total", "scaled"] and a.name == "base" and a.is_primary
    assert a.data["qty"].tolist() == [2, 4] and b.factor.read() == 0.5
    tp.submit(a)
    assert ran(tp.submit(b)) == ["scaled_by"]
    assert tp.compare_scenarios(a, b)["scaled"] == {a.id: 12, b.id: 3} and a.result.read() == {"total": 6, "scaled": 12}
    b.data.write([{"qty": 10}])
    tp.submit(b)
    assert b.scaled.read() == 5 and ran(tp.submit(a)) == []


def test_a_decorated_pipeline_checks_its_inputs():
    with pytest.raises(PlanError) as caught:
        tp.create_scenario(budget, data="none.csv", factor="high", factr=1, token="hunter22")
    assert all(
        text in str(caught.value) for text in ("none.csv", "'high'", "Did you mean 'factor'", "DBND__BUDGET__TOKEN")
    )
    scenario = tp.create_scenario(budget)
    with pytest.raises(PlanError, match="'data' has not been written"):
        tp.submit(scenario)
    scenario.data.write(pd.DataFrame({"qty": [1]}))
    tp.submit(scenario)
    assert scenario.scaled.read() == 2


def test_a_file_that_a_task_wrote_outlives_the_cache(project, monkeypatch):
    @task(copy=output[Path])
    def shout(source: Path, copy: Path) -> None:
        copy.write_text(source.read_text().upper())

    project.write("notes/a.txt", "hello")
    scenario = tp.create_scenario(shout, source="notes/a.txt")
    monkeypatch.chdir(project / "notes")
    tp.submit(scenario)
    shutil.rmtree(project / ".dbnd"), shutil.rmtree(project / "outputs")
    assert scenario.copy.read().read_text() == "HELLO"
