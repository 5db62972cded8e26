import json
import pickle

import pytest

from dbnd_like.connectors.connections import find_hook
from dbnd_like.connectors.hooks.postgres import PostgresHook
from dbnd_like.errors import UsageError


def test_an_environment_is_picked_and_a_lone_one_needs_no_name(project):
    project.write(
        "conf/connections.yml",
        """
        db:
          test: {conn_type: sqlite, extra: {database: test.db}}
          prod: {conn_type: sqlite, extra: {database: prod.db}}
        lone:
          test: {conn_type: sqlite, extra: {database: lone.db}}
        """,
    )
    folders = [str(project / "conf")]
    assert find_hook("db", "prod", folders).database == str(project / "conf/prod.db")
    assert find_hook("lone", None, folders).database == str(project / "conf/lone.db")
    with pytest.raises(UsageError, match="db has the environments test, prod. Pick one with --env"):
        find_hook("db", None, folders)
    with pytest.raises(UsageError, match="lone has no environment 'prod'"):
        find_hook("lone", "prod", folders)


@pytest.mark.parametrize(
    ("written", "password"),
    [("007", "007"), ("no", "no"), ("1_0.50", "1_0.50"), ("a${SECRET}", "a${B}: #"), ("$${SECRET}", "${SECRET}")],
)
def test_a_password_is_exactly_what_was_written(project, monkeypatch, written, password):
    monkeypatch.setenv("SECRET", "${B}: #")
    project.write("connections.yml", f"a:\n  x:\n    conn_type: ftp\n    host: 127.0.0.1\n    password: {written}\n")
    assert find_hook("a").password == password


def test_a_hook_is_pickled_without_its_password(project):
    project.write("connections.yml", "a: {x: {conn_type: ftp, host: 127.0.0.1, password: open-sesame}}")
    pickled = pickle.dumps(find_hook("a"))
    assert b"open-sesame" not in pickled
    assert pickle.loads(pickled).password == "open-sesame"


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("{conn_type: sqlite}", "has no environment"),
        ("{x: {conn_type: sqlit}}", "Did you mean 'sqlite'"),
        ("{x: {conn_type: sqlite}}", "needs extra.database"),
        ("{x: {conn_type: ftp, hots: a}}", "Did you mean 'host'"),
        ("{x: {conn_type: ftp, port: open-sesame}}", "must be a number"),
        ("{x: {conn_type: ftp, password: '${NOT_SET_AT_ALL}'}}", "needs the environment variable NOT_SET_AT_ALL"),
        ("{x: {conn_type: ftp, password: !open-sesame }}", "Put it in quotes"),
        ("{x: {conn_type: ftp, password: *open-sesame }}", "not valid YAML"),
    ],
)
def test_a_mistake_is_told_with_its_line_and_no_value(project, entry, words):
    project.write("connections.yml", f"other: broken\na: {entry}")
    with pytest.raises(UsageError, match=rf"connections\.yml:2: .*{words}") as caught:
        find_hook("a")
    assert "open-sesame" not in str(caught.value)


@pytest.mark.parametrize("options", [(), ("--jobs", "2")])
def test_a_flow_from_ftp_to_postgres_keeps_its_passwords_to_itself(project, ftp, postgres, options):
    folder, server = ftp
    for name, content in {"a.csv": "n\n1\n2\n", "b.txt": "", "c.csv": "n\n3\n"}.items():
        (folder / name).write_text(content)
    password, hidden = server["password"], {"password": "${SERVER_PASSWORD}"}
    entries = {"ftp": {"conn_type": "ftp", **server}, "db": {"conn_type": "postgres", **postgres}}
    project.write("connections.yml", json.dumps({name: {"a": one | hidden, "b": {}} for name, one in entries.items()}))
    project.tasks(
        """
        def lines(hook, path):
            return [{"n": int(line)} for line in hook.open(path).readlines()[1:]]

        @task
        def careless(hook, rows: int):
            if rows == 1:
                raise ValueError(f"cannot log in with {hook.password}")
            return hook
        """,
        "functions.py",
    )
    project.write(
        "flow.yml",
        """
        tasks:
          files: {function: typhoon.filesystem.list_directory, args: {hook: !Hook ftp, path: /}}
          csv:
            input: files
            function: typhoon.flow_control.filter
            args: {filter_func: !Py "lambda x: x.endswith('.csv')", data: !Py $BATCH}
          rows: {input: csv, function: functions.lines, args: {hook: !Py $HOOK.ftp, path: !Py $BATCH}}
          load:
            input: rows
            function: typhoon.relational.write_table
            args: {hook: !Hook db, table_name: t, data: !Py $BATCH}
          last: {input: load, function: functions.careless, args: {hook: !Hook db, rows: !Py $BATCH}}
        """,
    )
    report = project.run("flow.yml", "--env", "a", *options, code=1, env={"SERVER_PASSWORD": password})
    assert sorted(PostgresHook(**postgres).execute("SELECT n FROM t")) == [(1,), (2,), (3,)]
    assert "cannot log in with ***" in report.stderr
    assert password not in report.stderr + json.dumps(report.json)
    assert not [path for path in project.root.rglob("*") if path.is_file() and password.encode() in path.read_bytes()]
