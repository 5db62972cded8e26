import datetime

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dbnd_like import RunError, pipeline, sql, task
from dbnd_like.errors import DbndError
from dbnd_like.taskgraphs import TaskGraphBuilder, args, execute


def run(query, *rest, **settings):
    """The first value that the query gives, and what became of its task."""

    @pipeline
    def queried():
        return sql(query, *rest, result_format="json", **settings)

    done = queried.task().run()
    return next(iter(done.result[0].values())), done.tasks[0].status


def test_parameters_tables_and_formats():
    graph = TaskGraphBuilder()
    orders = graph.udf(lambda: pd.DataFrame({"who": ["a", "b'; --", "a"], "amount": [1, 2, 3]}))
    least = graph.udf(lambda: np.int64(2))
    rows = graph.sql(
        "select who, twice(amount) as amount from orders where amount >= ? and who = ?",
        ["create macro twice(x) as 2 * x"],
        [least, graph.input("who")],
        tables={"orders": orders},
        result_format="json",
    )
    table = graph.sql("select amount + ? as n from r", parameters=graph.udf(list, args([1])), tables={"r": rows})
    done = execute(graph, who="b'; --")
    assert done.node(rows).result() == [{"who": "b'; --", "amount": 4}]
    assert isinstance(done.node(table).result(), pa.Table) and done.node(table).result().to_pydict() == {"n": [5]}


def test_outside_a_pipeline_it_gives_the_result():
    day = datetime.date(2026, 3, 1)
    assert sql("select $day as d, sum(1) as n", parameters={"day": day}, result_format="json") == [{"d": day, "n": 1}]


@pytest.mark.parametrize(
    ("query", "init_commands", "parameters", "tables"),
    [
        ("select sum(a) from 'data/a.csv'", [], [], None),
        ('select sum(a) from "data/a.csv"', [], [], None),
        ("select sum(a) from 'data/*.csv'", [], [], None),
        ("select sum(a) from read_csv('data/' || 'a' || '.csv')", [], [], None),
        ("select sum(a) from read_csv('da' || 'ta/*')", [], [], None),
        ("select sum(a) from read_csv(?)", [], ["data/a.csv"], None),
        ("select sum(a) from read_csv('data')", [], [], None),
        ("select sum(a) from v", ["create view v as from read_csv(concat('data/a.', 'csv'))"], [], None),
        ("select sum(a) from read_csv(getvariable('f'))", ["set variable f = lower('DATA/A.CSV')"], [], None),
        ("select sum(a) from t", ["create table t as from 'data/a.csv'"], [], None),
        ("select sum(a) from t", [], [], {"t": "data/a.csv"}),
    ],
)
def test_it_is_reused_until_a_file_that_it_read_changes(project, query, init_commands, parameters, tables):
    def again():
        return run(query, init_commands, parameters, tables=tables)

    project.write("data/a.csv", "a\n1\n")
    assert again() == (1, "succeeded")
    project.write("unrelated.csv", "a\n5\n")
    assert again() == (1, "reused")
    project.write("data/a.csv", "a\n2\n")
    assert again() == (2, "succeeded")


@pytest.mark.parametrize("name", ["b.csv", ".hidden.csv", "deep/er/c.csv", ".deep/c.csv"])
def test_a_new_match_of_a_glob_reruns_it(project, name):
    project.write("data/a.csv", "a\n1\n")
    query = "select sum(a) from read_csv('data/**/*.csv', header=true)"
    assert run(query) == (1, "succeeded")
    project.write(f"data/{name}", "a\n2\n")
    assert [run(query), run(query)] == [(3, "succeeded"), (3, "reused")]


def test_paths_that_a_file_lists_are_followed_however_many(project):
    commands = ["set variable files = (select list(name) from 'list.csv')"]
    for count, status in ((2, "reused"), (14, "succeeded")):
        project.write("list.csv", "name\n" + "".join(f"{n}.csv\n" for n in range(count)))
        for n in range(count):
            project.write(f"{n}.csv", "a\n1\n")
        results = [run("select sum(a) from read_csv(getvariable('files'), header=true)", commands) for _ in range(2)]
        assert results == [(count, "succeeded"), (count, status)]


@pytest.mark.parametrize(
    "query",
    [
        "select now()",
        "select current_date",
        'select "random" /* a */ ()',
        "select uuid()",
        "reset timezone; select 1",
        "select age(date '2020-01-01')",
        "from range(9) using sample 1",
        "from query('select n' || 'ow()')",
    ],
)
def test_what_changes_by_itself_always_runs(query):
    assert [run(query)[1], run(query)[1]] == ["succeeded"] * 2


def test_a_column_called_like_such_a_function_is_no_reason_to_run():
    query = "select year(date '2020-01-01') + age + random from (select 1 as age, 2 as random)"
    assert [run(query), run(query)] == [(2023, "succeeded"), (2023, "reused")]


@pytest.mark.parametrize(("query", "commands"), [("from d.t", ["attach 'x.db' as d (read_only)"]), ("from 'x.db'", [])])
def test_a_database_is_read_afresh(query, commands):
    for number in (1, 2):
        with duckdb.connect("x.db") as database:
            database.execute(f"create or replace table t as select {number}")
        assert run(query, commands) == (number, "succeeded")


def test_a_query_that_writes_always_runs(project):
    for _ in range(2):
        assert run("select 1", ["copy (select 7 as a) to 'out.csv'"]) == (1, "succeeded")
        assert (project / "out.csv").read_text() == "a\n7\n"
        (project / "out.csv").unlink()


def test_a_task_that_calls_it_depends_on_what_it_read(project):
    @task
    def counted(stem: str) -> int:
        return sql(f"from '{stem}.csv'").num_rows

    project.write("a.csv", "a\n1\n")
    assert [counted.task("a").run().tasks[0].status for _ in range(2)] == ["succeeded", "reused"]
    project.write("a.csv", "a\n1\n2\n")
    assert counted.task("a").run().result == 2


def test_it_reads_s3_afresh_with_no_extension(s3):
    from targets import target

    for number in (1, 22):
        target(f"{s3}/a.csv").write(f"a\n{number}\n")
        assert run(f"select sum(a) from '{s3}/*.csv'") == (number, "succeeded")


@pytest.mark.parametrize(
    ("query", "tables", "message"),
    [
        ("selec 1", None, "syntax error"),
        ("from 'absent.csv'", None, "absent.csv"),
        ("from query", None, "query does not exist"),
        ("select ?", None, "parameter"),
        ("select 1 as a, 2 as a", None, "two columns called 'a'"),
        ("from t", {"t": 3}, "int as the table 't'"),
        (
            "from t",
            {"t": [{"a": datetime.date(2026, 1, 2)}, {"a": datetime.datetime(2026, 1, 2, 3)}]},
            "'a' mixes dates",
        ),
    ],
)
def test_a_bad_query_says_why(query, tables, message):
    with pytest.raises(RunError, match=message) as raised:
        run(query, tables=tables)
    assert isinstance(raised.value.__cause__, DbndError)


def test_secrets_in_commands_and_inputs_are_neither_shown_nor_stored(project):
    graph = TaskGraphBuilder()
    graph.sql("select 1", ["create secret s (type http, bearer_token 'hunter2-a' oops)"])
    graph.sql("attach 'host=127.0.0.1 password=hunter2-b' oops")
    graph.udf(lambda given: 1 / 0, args(graph.input("db_password")))
    tokens = graph.udf(lambda n: n + 1, args(graph.input("token_count", 1)))
    done = execute(graph, db_password="hunter2-c", token_count=5)
    summary = done.wait().summary()
    assert "syntax error" in summary and "hunter2" not in summary and done.node(tokens).result() == 6
    assert not [path for path in (project / ".dbnd").rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_every_function_that_duckdb_calls_volatile_is_known():
    listed = duckdb.connect().execute("SELECT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE'")
    names = sorted({name for (name,) in listed.fetchall()})

    @pipeline
    def mentions():
        return [sql(f"SELECT 1 -- {name}()", result_format="json", task_name=name) for name in names]

    mentions.task().run()
    assert [one.name for one in mentions.task().run().tasks if one.status == "reused"] == ["error"]


@pytest.mark.parametrize("value", ["md5_number('a')", "['12:00:00+02'::timetz]", "{'b': '101'::bit}"])
def test_a_value_that_arrow_would_change_is_refused(value):
    with pytest.raises(DbndError, match=r"Arrow would change the .* values of 'v'"):
        sql(f"select {value} as v")
    assert sql(f"select ({value})::varchar as v, {{'BIT': 'BIT)'::enum('BIT)')}}").num_rows == 1


def test_a_numpy_duration_is_bound_as_one_and_tables_keep_their_names():
    assert sql("select ? as v", [], [np.timedelta64(10**9, "ns")], result_format="json")[0]["v"].total_seconds() == 1
    with pytest.raises(DbndError, match="by their case"):
        sql("from t", tables={"t": [{"a": 1}], "T": [{"a": 2}]})


def test_a_path_that_goes_up_from_a_link_is_never_stale(project):
    (project / "real/sub").mkdir(parents=True)
    (project / "link").symlink_to("real/sub")
    for number in (1, 2):
        project.write("real/a.json", f'{{"a": {number}}}')
        assert run("from 'link/../a.json'")[0] == number
