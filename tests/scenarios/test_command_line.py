import json
import shutil
from pathlib import Path

import pytest

import dbnd_like.scenarios as tp


@pytest.fixture
def cli(project):
    def run(*arguments, code=0):
        process = project.dbnd("scenarios", *arguments)
        assert process.returncode == code, process.stderr
        return (process.stderr if code else process.stdout).strip()

    return run


def test_a_config_from_creation_to_deletion(my_config, project, cli):
    first = cli("create", "my_config.py:monthly_scenario_cfg", "--name", "base", "--date", "2026-03-05")
    cli("create", "my_config.monthly", "--name", "long", "--date", "2026-03-06", "--set", "days=20")
    assert json.loads(cli("submit", first, "--json"))["status"] == "succeeded"
    cli("write", "long", "capacity", "50.5", "-m", "repairs")
    cli("submit", "long")
    assert cli("read", "long", "orders") == "50.5" and "repairs" in cli("edits", first[-8:], "capacity")
    compared = cli("compare", "base", "long").splitlines()
    assert ["*", "days", "10", "20"] in [line.split() for line in compared] and compared[-1] == "spread(forecast): 30.0"
    project.write("new.csv", "product,qty\nx,1\ny,8\n")
    cli("write", "long", "sales_history", "@new.csv")
    cli("read", "long", "sales_history", "--where", "qty>2", "--where", "product=z", "--any", "-o", "out.csv")
    assert (project / "out.csv").read_text().replace('"', "").split() == ["product,qty", "y,8"]
    assert "Give a whole number" in cli("write", "long", "days", "many", code=2)
    cli("primary", "long"), cli("delete", "base")
    assert cli("list").splitlines()[1].split()[1:6] == ["long", "2026-03-06", "2026-03", "primary", "stale:"]
    assert "Did you mean 'long'" in cli("show", "lng", code=2)


def test_a_decorated_pipeline_reads_text_by_its_hints(project, cli):
    project.tasks("@task\ndef label(code: str, times: int = 1) -> str:\n    return code * (1 // times)\n")
    cli("create", "label", "--set", "code=007", "--name", "one")
    assert cli("submit", "one") == "007"
    cli("write", "one", "times", "0")
    assert "ZeroDivisionError" in cli("submit", "one", code=1)
    assert json.loads(cli("show", "one", "--json"))["data_nodes"]["result"]["text"] == "'007'"


def test_the_example(project):
    shutil.copy(Path(__file__).parents[2] / "examples/bakery_scenarios.py", project.root)
    process = project.python("bakery_scenarios.py")
    assert process.returncode == 0, process.stderr
    assert [(one.name, one.is_primary, one.profit.read()) for one in tp.get_scenarios()] == [
        ("one oven", False, 560),
        ("two ovens", True, 770),
    ]
