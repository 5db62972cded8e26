import os

import pytest

from dbnd_like.errors import PlanError, UsageError
from dbnd_like.flows import load_flow

ECHO = "function: typhoon.debug.echo"


def one_task(*lines):
    """The first line is line 4."""
    return f"tasks:\n  first: {{{ECHO}, args: {{data: ran}}}}\n  second:\n" + "".join(f"    {one}\n" for one in lines)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "there are no tasks"),
        ("- a", 1, "expected a mapping"),
        ("tasks: [a]", 1, "tasks must be a mapping"),
        ("tasks:\n\ta: 1", 2, "not with tabs"),
        ("name:\xa0a\ntasks: {}", 2, "no-break space"),
        ("a: &a [*a]", 1, "an alias that repeats itself"),
        (f"name: a\ngranularity: hour\n\n  first:\n    {ECHO}\n", 4, "the `tasks:` line is missing"),
        (f"first:\n  {ECHO}\n", 1, "not under `tasks:`"),
        (one_task(ECHO, "args: {data: 1}") + "shedule_interval: x", 6, "Did you mean 'schedule_interval'"),
        (one_task(ECHO, "args: {data: 1}") + "schedule_interval: rate(1 fortnight)", 6, "is not a schedule"),
        (one_task(ECHO, "args: {data: 1}") + "granularity: huor", 6, "Did you mean 'hour'"),
        (one_task(ECHO, "args: {data: 1}") + "timezone: Europe/Berln", 6, "not a time zone"),
        (one_task(ECHO, "args: {data: 1}") + "output: frist", 6, "Did you mean 'first'"),
        (one_task(ECHO, "args: {data: 1}") + "tests: {first: {expected: {dat: 1}}}", 6, "Did you mean 'data'"),
        (one_task(ECHO, "args: {data: 1}") + "tests: {third: {expected: {data: 1}}}", 6, "no task 'third' to test"),
        (one_task(ECHO, "args: {data: 1}", "args: {data: 2}"), 6, "also given on line 5"),
        (one_task("args: {}"), 3, "names no function"),
        (one_task(ECHO), 3, "needs the argument 'data'"),
        (one_task("function: typhoon.debug.eco"), 4, "Did you mean 'typhoon.debug.echo'"),
        (one_task("function: functions.absent.f"), 4, "cannot find functions.absent.f"),
        (one_task("function: typhoon.ifthen"), 4, "is a component"),
        (one_task("component: components.absent"), 4, "components/absent.yml"),
        (one_task(ECHO, "args: {data: 1, more: 2}"), 5, "has no argument 'more'"),
        (one_task(ECHO, "args: {data: 1}", "inptu: first"), 6, "Did you mean 'input'"),
        (one_task(ECHO, "args: {data: 1}", "input: frist"), 6, "Did you mean 'first'"),
        (one_task(ECHO, "args: {data: 1}", "input: first.then"), 6, "first has no output 'then'"),
        (one_task(ECHO, "args: {data: 1}", "input: second"), 6, "second -> second"),
        (one_task(ECHO, "args: {data: 1}", "retries: many"), 6, "second: cannot use retries"),
        (one_task(ECHO, "args:", "  data: !py 1"), 6, "Did you mean '!Py'"),
        (one_task(ECHO, "args:", "  data: !!python/name:os.system"), 6, "is not a tag"),
        (one_task(ECHO, "args:", "  data: !Py 1 +"), 6, "is not a Python expression"),
        (one_task(ECHO, "args:", "  data: !Py lambda x: x"), 6, "quote a value that holds ': '"),
        (one_task(ECHO, "args:", "  data: !Py $BATCH"), 6, "Add `input: TASK`"),
        (one_task(ECHO, "args:", "  data: !Py $BACH"), 6, "Did you mean '$BATCH'"),
        (one_task(ECHO, "args:", "  data: !Py hello"), 6, "the name 'hello' is not defined"),
        (one_task(ECHO, "args:", "  data: !Py json.dunps(1)"), 6, "Did you mean 'dumps'"),
        (one_task(ECHO, "args:", "  data: !Py $ARG.x"), 6, "only inside a component"),
        (one_task(ECHO, "args:", "  data: !Py $DAG_CONTEXT.start"), 6, "has no 'start'"),
        (one_task(ECHO, "args:", "  data: !Py $DAG_CONTEXT.interval_end"), 6, "Add a schedule_interval"),
        (one_task(ECHO, "args:", "  data: !MultiStep", "  - 1", "  - !Py $2"), 8, "$2 is not an earlier step"),
        (one_task(ECHO, "args:", "  data: !Var absent"), 6, "--set absent="),
        (one_task(ECHO, "args:", "  data: !Hook flies"), 6, "Did you mean 'files'"),
        (one_task("function: typhoon.filesystem.list_directory", "args: {hook: files}"), 5, "Write `!Hook files`"),
        (
            one_task("function: typhoon.filesystem.list_directory", "args: {hook: !Hook transaction_db}"),
            5,
            "file store",
        ),
        (one_task("function: typed.text_of", "args: {path: absent.txt}"), 3, "absent.txt does not exist"),
        (one_task("function: typed.text_of"), 3, "needs a value for 'path'"),
    ],
)
def test_a_mistake_is_told_once_with_its_line(mistakes, project, connections, capsys, text, line, words):
    project.tasks("@task\ndef text_of(path: Path) -> str:\n    return path.read_text()\n", "typed.py")
    (problem,) = mistakes(text)
    assert problem.startswith(f"flow.yml:{line}: ")
    assert words in problem.replace(os.sep, "/")
    assert capsys.readouterr().out == ""


def test_all_mistakes_are_told_together(project, connections):
    project.write("components/loop.yml", "tasks:\n  again: {component: loop}\n")
    project.write(
        "flow.yml",
        f"""\
        tasks:
          a: {{function: typhoon.debug.eco}}
          b: {{input: a, {ECHO}, args: {{data: !Hook none}}}}
          c: {{component: typhoon.ifthen, args: {{condition: true, data: 1}}}}
          d: {{input: c, component: loop}}
        """,
    )
    process = project.dbnd("run", "flow.yml")
    assert process.returncode == 2
    places = [line.split(": ")[1].replace(os.sep, "/") for line in process.stderr.splitlines()]
    assert places == ["components/loop.yml:2", "flow.yml:2", "flow.yml:3", "flow.yml:5"]
    assert "Write c.then or c.otherwise" in process.stderr


def test_batches_may_not_replace_each_other(mistakes, connections):
    (problem,) = mistakes("""
    tasks:
      a: {function: typhoon.relational.execute_query, args: {hook: !Hook transaction_db, query: x, batch_size: 5}}
      b:
        input: a
        function: typhoon.relational.write_table
        args: {hook: !Hook transaction_db, table_name: t, data: !Py $BATCH, if_exists: replace}
    """)
    assert "flow.yml:6: each batch of a would replace the one before" in problem


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_flow_as_windows_saves_it(project, encoding):
    project.write(
        "flow.yml", (one_task(ECHO, "args: {data: é}") + "output: second").replace("\n", "\r\n").encode(encoding)
    )
    assert load_flow("flow.yml").run().result == "é"


def test_unreadable_files(project):
    with pytest.raises(UsageError, match=r"cannot read flow\.yml"):
        load_flow("flow.yml")
    project.write("flow.yml", one_task(ECHO, "args: {data: é}").encode("latin-1"))
    with pytest.raises(PlanError, match=r"flow\.yml:5: this is not UTF-8"):
        load_flow("flow.yml")


def test_aliases_and_merges_share_settings(flow):
    text = f"{{tasks: {{a: &a {{{ECHO}, args: {{data: 1}}}}, b: &b {{<<: *a, args: {{data: 2}}}}, c: {{<<: *b}}}}, output: c}}"
    assert flow(text).run().result == 2


def test_norway_is_not_false(flow, mistakes):
    text = "tasks:\n  a: {function: typhoon.debug.echo, args: {data: %s}}\noutput: a"
    assert flow(text % "[[SE, NO], [yes, no], {dry: no}]").run().result == [["SE", "NO"], [True, False], {"dry": False}]
    assert "NO could be text" in mistakes(text % "NO")[0]
