"""What a flow does with an argument depends on its value, and not on how it is written."""

import gc
import tempfile

import pytest

from dbnd_like import PlanError, RunError
from dbnd_like.connectors.hooks.sqlite import SqliteHook

QUERY = """
    function: typhoon.relational.execute_query
    args: {hook: !Hook transaction_db, query: "SELECT 1 AS n UNION SELECT 2 UNION SELECT 3", batch_size: !Var size}
"""
BRANCH = """
    function: typhoon.flow_control.branch
    args: {branches: [[{n: 1}], [{n: 2}], [{n: 3}]]}
"""


@pytest.fixture
def copying(project, flow, connections):
    project.write("variables.yml", "mode: replace\nsize: 1")
    SqliteHook("shop.db").write_table("t", [{"n": 0}])

    def load(source, if_exists, table="t", more=""):
        return flow(f"""tasks:
  rows:{source}
  write:
    input: rows
    function: typhoon.relational.write_table
    args:
      hook: !Hook transaction_db
      table_name: {table}
      data: !Py $BATCH
      if_exists: {if_exists}
{more}""")

    return load


def rows(table="t"):
    return sorted(SqliteHook("shop.db").read_table(table).n)


@pytest.mark.parametrize("mode", ["!Var mode", "!Py $VARIABLE.mode.lower()", "!Py \"'delete_rows'\""])
def test_batches_of_a_query_are_refused_before_the_table_is_touched(copying, mode):
    with pytest.raises(PlanError, match="each batch of rows would replace the one before"):
        copying(QUERY, mode).run()
    assert rows() == [0]
    copying(QUERY, mode).run(set={"size": None})
    assert rows() == [1, 2, 3]


@pytest.mark.parametrize(
    ("source", "mode", "more", "options"),
    [
        (QUERY, "!Py $BATCH and 'replace'", "", {}),
        (BRANCH, "replace", "", {"jobs": 2}),
        (BRANCH, "!Var mode", "    timeout: 60", {}),
    ],
)
def test_any_other_batch_that_would_replace_one_fails(copying, source, mode, more, options):
    with pytest.raises(RunError, match="would replace the one before in the table t"):
        copying(source, mode, more=more).run(**options)
    assert rows() == [1]


def test_what_loses_no_batch_runs_again_and_again(copying, monkeypatch, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    for options in ({}, {"executor": "threads", "jobs": 3}):
        copying(BRANCH, "!Py \"'replace' if $BATCH_NUM == 1 else 'append'\"").run(**options)
        copying(QUERY, "replace", '!Py f"t{$BATCH_NUM}"').run(**options)
        assert (rows(), rows("t2")) == ([1, 2, 3], [2])
    gc.collect()
    assert not list(scratch.iterdir())


def test_a_staging_table(copying):
    merge = """  merge:
    input: write
    function: typhoon.relational.execute_query
    args: {hook: !Hook transaction_db, query: INSERT INTO t SELECT * FROM staging}"""
    copying(BRANCH, "replace", "staging", merge).run()
    assert rows() == [0, 1, 2, 3]


def test_a_version_and_a_format_may_be_expressions(project, flow):
    project.tasks("from pandas import DataFrame\n@task\ndef count(data: DataFrame): return len(data)")
    project.write("rows.xyz", "n\n1\n2\n")
    text = """
    tasks:
      first: {function: typhoon.debug.echo, args: {data: 1}}
      count:
        input: first
        function: tasks.count
        args: {data: rows.xyz, data__target: !Py "'CSV'.lower()", task_version: !Py $VARIABLE.v + 'a'}
    output: count
    """
    runs = [flow(text).run(set={"v": v}) for v in "112"]
    assert [(run.result, run.tasks[-1].status) for run in runs] == [(2, "succeeded"), (2, "reused"), (2, "succeeded")]
    with pytest.raises(PlanError, match="task_version of count is fixed before any batch"):
        flow(text.replace("$VARIABLE.v", "$BATCH")).run()
