from datetime import date
from typing import NamedTuple

import pandas as pd
import pytest

from dbnd_like import PlanError, RunError, UsageError, load_run, parameter, pipeline, task


@task
def scale(x: int, factor: int = parameter.value(2)) -> int:
    return x * factor


@task
def same(value):
    return value


@task
def table() -> pd.DataFrame:
    return pd.DataFrame()


class Halves(NamedTuple):
    low: int
    high: int


def test_a_call_elsewhere_is_plain(project):
    assert (scale(3), scale(3, 3), scale(x=1, task_name="n")) == (6, 9, 2)
    assert pipeline(lambda x: scale(scale(x)))(1) == 4
    assert not (project / ".dbnd").exists()
    run = task(lambda: scale(2) + 1).dbnd_run()
    assert (run.result, len(run.tasks)) == (5, 1)


@pytest.mark.parametrize(
    ("options", "hint", "names"),
    [
        ({"result": "a,b"}, None, ["a", "b"]),
        ({"result": ("a", "b")}, tuple[int, int], ["a", "b"]),
        ({}, Halves, ["low", "high"]),
        ({}, tuple[int, int], ["result_1", "result_2"]),
        ({}, (int, int), ["result_1", "result_2"]),
    ],
)
def test_several_outputs(options, hint, names):
    def halves():
        return Halves(1, 2)

    halves.__annotations__ = {"return": hint} if hint else {}
    halves = task(**options)(halves)

    @pipeline
    def flow():
        first, second = both = halves()
        return same([first, second, both[-1], both[names[0]], getattr(both, names[1]), both])

    assert flow.dbnd_run().result == [1, 2, 2, 1, 2, (1, 2)]
    run = halves.dbnd_run()
    assert type(run.result) is (Halves if hint is Halves else tuple)
    assert {name: output.load(int) for name, output in run.outputs.items()} == dict(zip(names, (1, 2), strict=True))


def test_a_prepared_call_can_be_an_argument():
    assert scale.task(scale.task(2)).run().result == 8


def test_the_wrong_number_of_outputs_is_an_error():
    with pytest.raises(RunError, match=r"declares 2 outputs \(a, b\)"):
        task(result="a,b")(lambda: 1).dbnd_run()


def test_nodes_in_containers_nested_pipelines_and_tasks_that_nobody_takes():
    @pipeline
    def inner(x: int):
        scale(0, task_name="unused")
        return {"twice": scale(x), "plain": x}

    @pipeline
    def outer():
        made = inner(3)
        return same({"nested": [(made["twice"], 1)]}), made

    run = outer.dbnd_run()
    assert run.result == ({"nested": [(6, 1)]}, {"twice": 6, "plain": 3})
    assert [one.name for one in run.tasks] == ["unused", "scale", "same"]
    assert run.task.result.load(tuple) == run.result


def test_variable_and_positional_arguments_methods_and_coroutines():
    @task
    def every(a: int, /, *rest: int, timeout: int = 0, **more: int):
        return a, rest, timeout, more

    class Counter:
        def __init__(self, n):
            self.n = n

        @task
        async def plus(self, m: int):
            return self.n + m

    assert pipeline(lambda: every("1", scale(1), "3", z="4")).dbnd_run().result == (1, (2, 3), 0, {"z": 4})
    assert [Counter(n).plus.dbnd_run("1").result for n in (1, 2)] == [2, 3]


def test_a_builder_configures_an_argument_even_if_named_like_an_option():
    assert task(timeout=parameter.value(3))(lambda timeout: timeout).dbnd_run().result == 3
    with pytest.raises(UsageError, match="no option 'retrys'. Did you mean 'retries'"):
        task(retrys=1)(lambda: 1)


@pytest.mark.parametrize("misuse", [bool, lambda node: node == 1, lambda node: node > 1])
def test_testing_a_node_points_to_ifthen(misuse):
    with pytest.raises(PlanError, match=r"ifthen.*test_wiring.py:\d+"):
        pipeline(lambda: misuse(scale(1))).dbnd_run()


def test_all_problems_are_reported_together_before_any_task_starts(project):
    @task
    def load(data: pd.DataFrame): ...

    @pipeline
    def flow():
        return scale(table()), scale(), scale(1, factr=2), load("absent.csv")

    with pytest.raises(PlanError) as caught:
        flow.task().run(set={"scael.x": 1})
    expected = [
        "Did you mean 'scale'",
        "wants int, and gets DataFrame",
        "needs a value for 'x'",
        "Did you mean 'factor'",
        "absent.csv",
    ]
    assert len(caught.value.problems) == len(expected)
    assert all(part in problem for part, problem in zip(expected, caught.value.problems, strict=True))
    assert not load_run().tasks


def test_a_result_unlike_its_hint_is_kept_whole_with_a_warning(capsys):
    @task
    def column() -> str:
        return pd.Series([1, 2])

    assert column.dbnd_run().result.tolist() == [1, 2]
    assert capsys.readouterr().err == "warning: column gave Series, and its hint says str; it is kept as it is.\n"


def test_the_target_date_reaches_only_tasks_that_declare_it():
    @task
    def dated(task_target_date) -> str:
        return task_target_date.isoformat()

    flow = pipeline(lambda: (pipeline(lambda: dated())(), scale(1)))
    assert flow.dbnd_run(task_target_date=date(2026, 1, 1)).result == ("2026-01-01", 2)
    run = flow.task().run(set={"task_target_date": "2026-01-02"})
    assert (run.result[0], [one.status for one in run.tasks]) == ("2026-01-02", ["succeeded", "reused"])


def test_a_version_joins_the_key_and_force_overrules_it():
    assert [scale.dbnd_run(1, task_version=v).tasks[0].status for v in "aab"] == ["succeeded", "reused", "succeeded"]
    assert scale.task(1, task_version="a").run(force="scale").tasks[0].reason == "forced"
    with pytest.raises(PlanError, match="no task 'scael' to force"):
        scale.task(1).run(force=["scael"])


def test_precedence(project, monkeypatch):
    def factor(*given, **values):
        return pipeline(lambda: scale(1, *given)).task().run(set=values).result

    assert factor() == 2
    project.write("pyproject.toml", "[tool.dbnd.scale]\nfactor = 3")
    assert factor() == 3
    monkeypatch.setenv("DBND__SCALE__FACTOR", "4")
    assert (factor(), factor(5), factor(5, **{"scale.factor": "6"}), factor(scale={"factor": 7})) == (4, 5, 6, 7)
    project.write("pyproject.toml", "[tool.dbnd.scale]\nfactr = 3")
    with pytest.raises(PlanError, match=r"pyproject.toml: scale has no parameter 'factr'"):
        factor()


def test_a_key_may_not_collapse_calls_that_differ():
    flow = pipeline(lambda: (scale(1), scale(2, task_name="other")))
    assert flow.task().run(set={"scale.factor": 3, "other.x": 5}).result == (3, 15)
    with pytest.raises(PlanError, match="task_name"):
        flow.task().run(set={"scale.x": 3})
    with pytest.raises(PlanError, match=r"Did you mean 'scale.factor'"):
        flow.task().run(set={"factor": 3})


def test_the_project_root(project, monkeypatch):
    project.write("pyproject.toml", "")
    project.write("deep/er/file", "")
    monkeypatch.chdir("deep/er")
    scale.dbnd_run(1)
    assert (project / ".dbnd/.gitignore").read_text() == "*\n"
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(project.root))
    scale.dbnd_run(1)
    assert (project / "deep/er/.dbnd").is_dir()
    monkeypatch.setenv("DBND_HOME", str(project / "elsewhere"))
    scale.dbnd_run(1)
    assert (project / "elsewhere/.dbnd").is_dir()


def test_type_checkers_see_the_signature(project):
    from pathlib import Path

    import dbnd_like

    pytest.importorskip("mypy")
    project.write(
        "calls.py",
        """
        from dbnd_like import parameter, task
        @task(retries=1)
        def f(n: int = parameter.value(1)) -> str: return ""
        good: str = f(1)
        f.task(n="1").run()
        f("1")
        bad: int = f()
        """,
    )
    arguments = ["--strict", "--follow-imports=silent", "--no-site-packages", "--ignore-missing-imports", "calls.py"]
    report = project.python("-m", "mypy", *arguments, env={"MYPYPATH": str(Path(dbnd_like.__file__).parents[1])}).stdout
    assert [line.split(":")[1] for line in report.splitlines() if "error:" in line] == ["7", "8"], report


SETTINGS = {"k": 0}


def test_a_closure_variable_is_taken_as_it_is_at_the_call():
    @task
    def apply(function):
        return function(1)

    @pipeline
    def sweep():
        results = []
        for k in (1, 2):
            results += [apply(lambda x: x * k), task(lambda: k * 10)()]  # noqa: B023
        return results

    assert sweep.dbnd_run().result == [1, 10, 2, 20]


def test_a_global_that_changes_between_calls_is_refused():
    @task
    def read():
        return SETTINGS["k"]

    @pipeline
    def sweep():
        for k in (1, 2):
            SETTINGS["k"] = k
            read()

    with pytest.raises(PlanError, match="SETTINGS changes after read is called"):
        sweep.dbnd_run()


def test_text_made_from_a_node_is_refused():
    with pytest.raises(PlanError, match="text made from a node"):
        pipeline(lambda: same("out_" + str(scale(1)))).dbnd_run()


def test_upstream_text_is_parsed_and_a_coroutine_runs_under_a_loop():
    import asyncio

    @task
    async def year(day: date) -> int:
        return day.year

    async def as_in_a_notebook():
        return pipeline(lambda: year(same("2026-01-02"))).dbnd_run().result

    assert asyncio.run(as_in_a_notebook()) == 2026


@pytest.mark.parametrize("option", [{"cache": False}, {"retries": 2}, {"task_class_version": "2"}])
def test_a_pipeline_refuses_the_options_of_tasks(option):
    with pytest.raises(UsageError, match=f"is a pipeline, so {next(iter(option))}= would do nothing"):
        pipeline(**option)(lambda: scale(1))
