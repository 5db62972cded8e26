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


MERGE = """  merge:
    input: write
    function: typhoon.relational.execute_query
    args: {hook: !Hook transaction_db, query: INSERT INTO t SELECT * FROM staging}
"""
THREADS = {"executor": "threads", "jobs": 3}


@pytest.mark.parametrize("options", [{}, {"jobs": 2}, THREADS])
def test_batches_take_turns_at_a_staging_table(copying, options):
    copying(BRANCH, "replace", "staging", MERGE).run(**options)
    assert rows() == [0, 1, 2, 3]


def test_a_staging_table_waits_for_a_retry(copying, project):
    project.write(
        "flaky.py",
        "import os\ndef merge(hook):\n    if not os.path.exists('up'):\n        os.mkdir('up')\n        raise OSError\n"
        "    hook.execute('INSERT INTO t SELECT * FROM staging')",
    )
    merge = "{input: write, function: flaky.merge, retries: 1, retry_delay: 0.1, args: {hook: !Hook transaction_db}}"
    copying(BRANCH, "replace", "staging", f"  merge: {merge}").run()
    assert rows() == [0, 1, 2, 3]


@pytest.mark.parametrize("options", [{}, THREADS])
def test_nested_batches_and_several_inputs_share_a_staging_table(copying, flow, options):
    branch = "function: typhoon.flow_control.branch"
    flow(f"""tasks:
  groups: {{{branch}, args: {{branches: [[1, 2], [], [], [3], [4, 5]]}}}}
  some: {{input: groups, {branch}, args: {{branches: !Py $BATCH}}}}
  others: {{{branch}, args: {{branches: [6, 7]}}}}
  write:
    input: [some, others]
    function: typhoon.relational.write_table
    args: {{hook: !Hook transaction_db, table_name: staging, data: !Py "[dict(n=$BATCH)]", if_exists: delete_rows}}
{MERGE}""").run(**options)
    assert rows() == list(range(8))


@pytest.mark.parametrize("options", [{}, THREADS])
@pytest.mark.parametrize(
    "writes",
    [
        [("[some, others]", "a"), ("merge0", "a")],
        [("some", "a"), ("others", "b"), ("merge0", "b"), ("merge1", "a")],
        [("[some, others]", "a"), ("merge0", "b"), ("merge0", "b")],
    ],
    ids=["one twice", "two in opposite orders", "side by side below another"],
)
def test_staging_tables_below_staging_tables(copying, flow, writes, options):
    text = """tasks:
  some: {function: typhoon.flow_control.branch, args: {branches: [1, 2]}}
  others: {function: typhoon.flow_control.branch, args: {branches: [3, 4]}}
"""
    wanted, batches = [0], {"some": [1, 2], "others": [3, 4], "[some, others]": [1, 2, 3, 4]}
    for number, (source, table) in enumerate(writes):
        batches[f"merge{number}"] = batches[source]
        wanted += [n + 10 * number for n in batches[source]]
        n = "$BATCH.batch[0][0] % 10" if source.startswith("merge") else "$BATCH"
        text += f"""  write{number}:
    input: {source}
    function: typhoon.relational.write_table
    args:
      hook: !Hook transaction_db
      table_name: {table}
      data: !Py "[dict(n={n} + {10 * number})]"
      if_exists: replace
  merge{number}:
    input: write{number}
    function: typhoon.relational.execute_query
    args: {{hook: !Hook transaction_db, query: INSERT INTO t SELECT * FROM {table} RETURNING n}}
"""
    flow(text).run(**options)
    assert rows() == sorted(wanted)


def test_a_staging_table_that_a_query_empties(copying, flow):
    SqliteHook("shop.db").execute("CREATE TABLE staging (n INTEGER)")
    flow(f"""tasks:
  rows:{BRANCH}
  empty:
    input: rows
    function: typhoon.relational.execute_query
    args: {{hook: !Hook transaction_db, query: DELETE FROM staging, metadata: !Py $BATCH}}
  write:
    input: empty
    function: typhoon.relational.write_table
    args: {{hook: !Hook transaction_db, table_name: staging, data: !Py $BATCH.metadata}}
{MERGE}""").run(**THREADS)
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


@pytest.fixture
def writing(flow, connections):
    def load(path, data="!Py $BATCH", more=""):
        return flow(f"""tasks:
  texts:
    function: typhoon.flow_control.branch
    args: {{branches: [a/x, b/y, c/x]}}
  write:
    input: texts
    function: typhoon.filesystem.write_data
    args:
      hook: !Hook files
      path: {path}
      data: {data}
{more}""")

    return load


def files(project):
    return {path.name: path.read_text() for path in (project / "files").iterdir()}


@pytest.mark.parametrize("options", [{}, {"jobs": 2}, {"executor": "threads", "jobs": 3}])
def test_a_batch_that_would_replace_a_file_fails(writing, project, options):
    with pytest.raises(RunError, match="would replace the one before in the file x"):
        writing("!Py $BATCH[-1]").run(**options)
    assert files(project) == {"x": "a/x", "y": "b/y"}


def test_a_fixed_path_keeps_the_first_batch(writing, project):
    with pytest.raises(RunError, match="would replace the one before in the file all"):
        writing("all").run()
    assert files(project) == {"all": "a/x"}


def test_files_that_lose_no_batch_are_written_again_and_again(writing, project):
    numbered = writing("!Py str($BATCH_NUM)", more="output: write")
    assert numbered.run().result == numbered.run().result == ["/1", "/2", "/3"]
    writing("done", data="finished").run()
    read = "  read: {input: write, function: typhoon.filesystem.read_data, args: {hook: !Hook files, path: stage}}"
    staged = writing("stage", more=f"{read}\noutput: read").run(**THREADS)
    assert [one.data for one in staged.result] == [b"a/x", b"b/y", b"c/x"]
    assert files(project) == {"1": "a/x", "2": "b/y", "3": "c/x", "done": "finished", "stage": "c/x"}
