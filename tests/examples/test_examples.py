import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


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


def test_a_training_that_is_killed_resumes_and_ends_as_an_unbroken_one(project, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # beside other tests, PyTorch's threads spin waiting for each other
    command = [sys.executable, "-m", "dbnd_like", "run", "train_and_score", "--epochs", "40"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline().startswith("epoch 1:")
        process.kill()
    resumed = project.run(*command[4:])
    assert "resuming after epoch" in resumed.stderr and "epoch 1:" not in resumed.stderr
    assert resumed.result["accuracy"] > 0.9 and not list(project.root.glob(".dbnd/*checkpoints/*"))
    plain = "from resumed_training import *; print(train_and_score(40)['loss'])"
    assert float(project.python("-c", plain, cwd=project / "examples").stdout.split()[-1]) == resumed.result["loss"]
