from pathlib import Path

import pytest

from dbnd_like import RunError, UsageError, output, pipeline, task
from dbnd_like.flow_control import branch, gather


@task
def fit(seed: int) -> dict:
    return {"auc": 0.9, "seed": seed, "folds": [seed, 2, 3], "result": None}


@task
def shown(value: object) -> str:
    return str(value)


def run(body, *arguments):
    return pipeline(body).task(*arguments).run()


def test_what_takes_a_pick_reruns_only_if_the_pick_changed():
    def body(seed: int):
        scores = fit(seed)
        return shown(scores["auc"], task_name="auc"), shown(scores["folds"][0], task_name="fold")

    assert run(body, 1).result == ("0.9", "1")
    assert {one.name: one.status for one in run(body, 2).tasks} == {
        "fit": "succeeded",
        "auc": "reused",
        "fold": "succeeded",
    }


def test_picks_give_what_the_plain_call_gives():
    @task(page=output[Path])
    def paged(page: Path = Path("page.txt")) -> dict:
        page.write_text("")
        return {"n": 1}

    def body():
        scores = fit(7)
        return scores["result"], scores["folds"][-2:], scores["folds"][paged()["n"]], fit(1)["folds"][-1]

    assert run(body).result == body() == (None, [2, 3], 2, 3)


def test_items_and_gathered_lists():
    assert run(lambda: gather(fit(branch([4, 5]))["seed"])[1]).result == 5


def test_a_missing_key_is_named():
    with pytest.raises(RunError, match="cannot pick 'acu' from a dict. Did you mean 'auc'"):
        run(lambda: fit(1)["acu"])


@pytest.mark.parametrize("use", [list, sum, lambda node: 1 in node, lambda node: [*node[0]], dict])
def test_a_node_is_still_no_sequence(use):
    with pytest.raises(UsageError, match="a pipeline only wires tasks"):
        run(lambda: use(fit(1)))


def test_a_pick_for_a_secret_parameter_is_never_stored(project):
    @task
    def log_in() -> dict:
        return {"value": "".join(reversed("terces-yrev-a"))}

    @task
    def fetch(token: str) -> int:
        return len(token)

    assert run(lambda: fetch(log_in()["value"])).tasks[0].reason.endswith("cannot be stored")
