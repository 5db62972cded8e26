"""Every setting is used, or is told of."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypedDict

import attrs
import pydantic
import pytest

from dbnd_like import PlanError, UsageError, pipeline, task
from dbnd_like.flows import load_flow


@dataclass(frozen=True)
class Tree:
    depth: int = 3
    rate: float = 0.5


@attrs.define
class AttrsTree:
    depth: int = 3
    rate: float = 0.5


class ModelTree(pydantic.BaseModel):
    depth: int = 3
    rate: float = 0.5


class TupleTree(NamedTuple):
    depth: int = 3
    rate: float = 0.5


class DictTree(TypedDict):
    depth: int
    rate: float


@dataclass
class Forest:
    tree: Tree = field(default_factory=lambda: Tree(rate=0.9))
    folder: Path | None = None


RECORDS = [Tree, AttrsTree, ModelTree, TupleTree]


def taking(hint, *default):
    def fit(params):
        return params

    fit.__annotations__, fit.__defaults__ = {"params": hint} if hint else {}, default
    return task(fit)


@task
def scale(x: int = 1, factor: int = 2) -> int:
    return x * factor


@pipeline
def report():
    return scale()


def configured(project, definition, content, **options):
    return definition.task().run(config=project.write("c.json", json.dumps(content)), **options).result


def problem(project, definition, content, **options):
    with pytest.raises(UsageError) as caught:
        configured(project, definition, content, **options)
    return str(caught.value)


@pytest.mark.parametrize("hint", [dict, dict[str, int], dict | None, None, *RECORDS])
def test_a_config_gives_a_mapping_to_the_root(project, hint):
    expected = hint(depth=8) if hint in RECORDS else {"depth": 8}
    for content in ({"params": {"depth": 8}}, {"fit": {"params": {"depth": 8}}}):
        assert configured(project, taking(hint, None), content) == expected


@pytest.mark.parametrize("cls", [dict, DictTree, *RECORDS])
def test_setting_a_field_keeps_the_others(project, cls):
    default = cls(depth=1, rate=0.25)
    fit = taking(cls, default)
    assert fit.task().run(set={"params.depth": "8"}).result == cls(depth=8, rate=0.25)
    assert default == cls(depth=1, rate=0.25)
    given = {"params": {"depth": 2, "rate": 0.75}}
    assert configured(project, fit, given, set={"params.depth": "8"}) == cls(depth=8, rate=0.75)
    outer = pipeline(lambda: fit(cls(depth=2, rate=0.1)))
    assert outer.task().run(set={"fit.params.depth": "8"}).result == cls(depth=8, rate=0.1)
    assert taking(cls).task().run(set={"params.depth": "8", "params.rate": "1.5"}).result == cls(depth=8, rate=1.5)
    with pytest.raises(PlanError, match=r"fit\.params\.depth: cannot use 'deep'"):
        fit.task().run(set={"params.depth": "deep"})


def test_fields_inside_fields_and_files(project):
    values = {"params.tree.depth": "8", "params.folder": "out"}
    assert taking(Forest).task().run(set=values).result == Forest(Tree(8, 0.9), Path("out"))
    project.write("p.yml", "code: '1'\nsub: {a: 1}")
    values = {"params": "@p.yml", "params.code": "2", "params.sub.b": "3", "params.new": "007"}
    assert taking(dict).task().run(set=values).result == {"code": "2", "sub": {"a": 1, "b": 3}, "new": "007"}


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("params.dpeth", "Tree has no field 'dpeth'. Did you mean 'depth'?"),
        ("parms.depth", "Did you mean 'params'?"),
        ("params.depth.more", "fit.params.depth: it has no fields"),
    ],
)
def test_a_field_that_is_not_there(project, key, words):
    assert words in problem(project, taking(Tree, Tree()), {}, set={key: "8"})


def test_a_field_of_a_number_or_a_result(project):
    assert "factor has no fields" in problem(project, scale, {}, set={"factor.x": "1"})
    outer = pipeline(lambda: taking(dict)(taking(dict, {})(task_name="first")))
    assert "the result of a task" in problem(project, outer, {}, set={"fit.params.depth": "1"})


def test_a_name_of_both_a_task_and_a_mapping(project):
    outer = pipeline(lambda options={"factor": 1}: scale(task_name="options"))
    assert "could mean" in problem(project, outer, {"options": {"factor": 3}})
    assert "could mean" in problem(project, outer, {}, set={"options.factor": "3"})
    switch = pipeline(lambda options=True: scale(task_name="options"))
    assert configured(project, switch, {"options": {"factor": 3}}) == 3


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"scael": {"factor": 3}}, "c.json: there is no task 'scael'. Did you mean 'scale'?"),
        ({"no_such": {"factor": 3}}, "there is no task 'no_such'"),
        ({"Scale": {"factor": 3}}, "there is no task 'Scale'"),
        ({"scale": {"Factor": 3}}, "Did you mean 'factor'?"),
        ({"scale": {"factor__target": "csv"}}, "has no parameter 'factor__target'"),
        ({"scale": {}, "tool": {"dbnd": {}}}, "'scale' outside it would not be read"),
    ],
)
def test_a_config_that_reaches_nothing(project, content, words):
    project.write("tasks.py", "def no_such(): ...")
    assert words in problem(project, report, content)


def test_a_repeated_key_and_a_mapping_for_a_number(project):
    project.write("twice.json", '{"scale": {"x": 2}, "scale": {"factor": 3}}')
    with pytest.raises(UsageError, match="'scale' is there twice"):
        report.task().run(config="twice.json")
    assert "scale.factor does not take a mapping" in problem(project, scale, {"factor": {"a": 1}})


def test_a_parameter_named_like_an_option(project):
    sales = task(lambda jobs=7: jobs)
    assert "jobs is an option of dbnd, and a parameter" in problem(project, sales, {"jobs": 1})
    assert configured(project, sales, {"jobs": 1, "<lambda>": {"jobs": 3}}) == 3


def test_settings_may_serve_other_runs_of_the_project(project, monkeypatch):
    source = """
    @task
    def scales(): ...

    @pipeline
    def other(region):
        return scales(task_name=f"scale_{region}"), scales(task_name="rest")
    """
    project.tasks(source)
    project.write("nightly.yml", "tasks:\n  load:\n    function: tasks.scales\n")
    names = ("scales", "scales_2", "scale_eu", "rest", "other", "nightly", "load", taking(dict).name)
    monkeypatch.setenv("DBND__SCALES__N", "1")
    assert configured(project, report, {name: {"n": 1} for name in names}) == 2


@pytest.mark.parametrize(
    ("variable", "toml", "words"),
    [
        ("DBND__SCAEL__FACTOR", "", "Did you mean 'scale'?"),
        ("DBND__JOB", "", "Did you mean 'jobs'?"),
        ("DBND__FACTOR", "", "Write DBND__SCALE__FACTOR"),
        ("", "[tool.dbnd.scael]\nfactor = 3", "Did you mean 'scale'?"),
        ("", "[tool.dbnd_like.scale]\nfactor = 3", "Write [tool.dbnd]"),
    ],
)
def test_slips_in_the_projects_settings(project, monkeypatch, variable, toml, words):
    project.write("pyproject.toml", toml)
    monkeypatch.setenv(variable or "UNRELATED", "3")
    assert words in problem(project, scale, {})


def test_a_config_wins_over_pyproject_under_any_name_of_the_call(project):
    project.write("pyproject.toml", "[tool.dbnd.rest]\nfactor = 5")
    assert configured(project, pipeline(lambda: scale(task_name="rest")), {"scale": {"factor": 3}}) == 3


def test_on_the_command_line(project):
    source = """
    @task
    def fit(params: dict, a: int = 0, b: int = 0, c: int = 0): return [params, a, b, c]

    @pipeline
    def train(params: dict = {"depth": 3, "rate": 0.5}): return fit(params, c=1)
    """
    project.tasks(source)
    project.write("pyproject.toml", "[tool.dbnd.long_gone]\nn = 1")
    project.write("c.yml", "params: {depth: 4, rate: 2}\nfit: {c: 9}")
    sets = ("--set", '{"fit": {"a": 1}}', "--set", '{"fit": {"b": 2}}', "--params.depth", "8")
    run = project.run("train", "--config", "c.yml", *sets)
    assert run.result == [{"depth": 8, "rate": 2}, 1, 2, 1]
    assert "warning: c.yml: fit.c is not used" in run.stderr
    assert "warning: pyproject.toml: there is no task 'long_gone'" in run.stderr
    assert "there is no environment 'prod'" in project.run("train", "--env", "prod", code=2).stderr


def test_a_flows_variables_and_components(project):
    project.tasks("@task\ndef pair(db, n: int = 1): return [db, n]")
    project.write("variables.yml", "db: {host: a, port: 1}")
    project.write("components/part.yml", "tasks:\n  one: {function: tasks.pair, args: {db: !Var db}}\noutput: one")
    tests = "tests:\n  c.one: {expected: {db: {host: a, port: 2}}}"
    flow = load_flow(project.write("flow.yml", f"tasks:\n  c: {{component: part}}\noutput: c\n{tests}"))
    assert flow.test({"db.port": "2"})[0].passed
    content = {"db": {"host": "b", "port": 1}, "c": {"one": {"n": 5}}}
    assert configured(project, flow.pipeline, content, set={"db.port": "2"}) == [{"host": "b", "port": 2}, 5]
    assert "Did you mean 'c.one'?" in problem(project, flow.pipeline, {"c": {"oen": {"n": 5}}})


@pytest.mark.parametrize("cls", RECORDS)
def test_a_misspelt_field_in_a_mapping(project, cls):
    assert "Did you mean 'depth'?" in problem(project, taking(cls, None), {"params": {"dpeth": 8}})
