import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(autouse=True)
def examples(project):
    shutil.copytree(EXAMPLES, project / "examples")


def test_prepare_data(project):
    project.write("in.csv", "a,b\n1,2\n1,2\n3,\n")
    assert project.run("prepare_data", "--set", "data=in.csv").result["shape"] == [1, 2]


def test_wine_quality(project):
    first = project.run("predict_wine_quality")
    assert first.ran == ["fetch_data", "split", "fit", "validate"]
    assert 0.4 < first.result["rmse"] < 0.8
    assert project.python("examples/wine_quality.py").stdout == f"{first.result}\n"
    assert project.run("predict_wine_quality").ran == []
    assert project.run("predict_wine_quality", "--set", "alpha=50").ran == ["fit", "validate"]


def test_a_wider_sweep_runs_only_the_new_combinations(project):
    first = project.run("sweep_wine_rules", "-j", "2")
    assert first.result["accuracy"] > 0.5 and "warning" not in first.stderr
    wider = project.run("sweep_wine_rules", "--set", "strengths=8,9,10,11")
    assert wider.ran == ["score_rule[0]", "score_rule[1]", "best_rule"]
