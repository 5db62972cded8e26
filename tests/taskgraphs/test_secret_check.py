import pytest

from dbnd_like import UsageError, parameter, task
from dbnd_like.taskgraphs import TaskGraphBuilder, args, execute, load, register, register_udf

WORD = "hunter2-" + "s3cret"


def connect(user, password):
    return f"{user}:{len(password)}"


def same(value):
    return value


@task(phrase=parameter(secret=True), token=parameter(secret=False))
def marked(phrase="", token=""):
    return token


def closure(password):
    return lambda: len(password)


def written(project):
    return "".join(path.read_text() for path in (project / "dbnd-data").rglob("*.json"))


@pytest.mark.parametrize(
    ("add", "part"),
    [
        (lambda graph: graph.udf(connect, args("ada", password=WORD)), "argument password"),
        (lambda graph: graph.udf(connect, args("ada", WORD)), "argument password"),
        (lambda graph: graph.udf("netrc_like.login", args(WORD)), "argument password"),
        (lambda graph: graph.udf(connect, args("ada", graph.input("word", WORD))), "argument password"),
        (lambda graph: graph.udf(marked, args(WORD)), "argument phrase"),
        (lambda graph: graph.udf(same, args({"db": {"password": WORD}})), "argument value"),
        (lambda graph: graph.udf(print, args(f"postgresql://ada:{WORD}@db/shop")), "argument 1"),
        (lambda graph: graph.udf(closure(WORD)), "function"),
        (lambda graph: graph.udf(lambda: connect("ada", password="hunter2")), "function"),
        (lambda graph: graph.input("api_key", WORD), "default"),
        (lambda graph: graph.sql("SELECT 1", [f"SET s3_secret_access_key = '{WORD}'"]), "SQL"),
        (lambda graph: graph.sql("SELECT $password", parameters={"password": WORD}), "parameters"),
        (lambda graph: graph.array_read(f"s3://ada:{WORD}@bucket/grid"), "uri"),
    ],
)
def test_a_secret_is_refused_and_not_shown(project, add, part):
    project.write("netrc_like.py", "def login(password): return 1")
    graph = TaskGraphBuilder("g")
    add(graph)
    with pytest.raises(UsageError, match=f"its {part} holds a secret") as caught:
        register(graph)
    assert "hunter2" not in str(caught.value) and not written(project)


def test_a_secret_of_the_environment_is_found_under_any_name(project, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", WORD)
    held = frozenset([*range(50), WORD])
    with pytest.raises(UsageError, match="holds a secret"):
        register_udf(lambda: len(held), "count")
    assert not written(project)


def test_a_secret_can_be_given_when_the_graph_is_executed(project):
    graph = TaskGraphBuilder("g")
    graph.udf(connect, args("ada", graph.input("password")), name="login")
    graph.udf(marked, args(token="a word"), name="word")
    register(graph)
    done = execute(load("g"), password=WORD)
    assert (done.node("login").result(), done.node("word").result()) == ("ada:14", "a word")
    assert WORD not in written(project)
