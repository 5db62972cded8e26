import pytest

from dbnd_like.taskgraphs import TaskGraphBuilder, args, execute, load, register


def fit(seed):
    return {"auc": 0.9, "seed": seed}


def shown(value):
    return str(value)


def test_picks_and_until():
    graph = TaskGraphBuilder()
    scores = graph.udf(fit, args(graph.input("seed")))
    text = graph.udf(shown, args(scores["auc"]))
    early = execute(graph, {"until": "fit"}, seed=1)
    assert (early.wait().result["seed"], early.status, early.node(text).status) == (1, "succeeded", "skipped")
    assert execute(graph, seed=1).node(text).result() == "0.9"
    register(graph, "scored")
    other = execute(load("scored"), seed=2)
    assert (other.wait().result, other.node("shown").status) == ("0.9", "reused")
    with pytest.raises(TypeError, match="no value yet"):
        list(scores)
