import shutil
from pathlib import Path

import pytest

from dbnd_like import RunError, pipeline
from dbnd_like.connectors.hooks.sqlite import SqliteHook

FUNCTIONS = """
def same(data):
    return data

def count(n):
    yield from range(n)

def lazily(n):
    return (number for number in range(n))

def handed_on(n):
    return count(n)

def hiddenly(n):
    made = count(n)
    return made

def grown(items, item):
    items.append(item)
    return items

async def awaited(data):
    return data

def fails_once(marker):
    if not os.path.exists(marker):
        Path(marker).touch()
        raise OSError("not yet")
    return "done"
"""
TASKS = """
from datetime import date
from pandas import DataFrame

@task
def total(table: DataFrame, factor: int = 1) -> int:
    return int(table.n.sum()) * factor

@task
def pieces(text: str):
    yield from text.split()

@task
def day(task_target_date: date) -> str:
    return str(task_target_date)
"""


@pytest.fixture(autouse=True)
def functions(project):
    project.tasks(FUNCTIONS, "functions/plain.py")
    project.tasks(TASKS, "functions/typed.py")


def statuses(run):
    return {task.name: str(task.status) for task in run.tasks}


@pytest.mark.parametrize(
    ("function", "args", "batches"),
    [
        ("functions.plain.count", "{n: 2}", [(1, 0), (2, 1)]),
        ("functions.plain.lazily", "{n: 2}", [(1, 0), (2, 1)]),
        ("functions.plain.handed_on", "{n: 1}", [(1, 0)]),
        ("functions.plain.count", "{n: 0}", []),
        ("functions.typed.pieces", "{text: a b}", [(1, "a"), (2, "b")]),
        ("typhoon.flow_control.branch", "{branches: [a, [b]]}", [(1, "a"), (2, ["b"])]),
        ("functions.plain.same", "{data: [a, b]}", (1, ["a", "b"])),
        ("functions.plain.awaited", "{data: 5}", (1, 5)),
    ],
)
def test_only_generators_fan_out(flow, function, args, batches):
    text = f"""
    tasks:
      numbered: {{input: first, function: functions.plain.same, args: {{data: !Py "($BATCH_NUM, $BATCH)"}}}}
      first: {{function: {function}, args: {args}}}
    output: numbered
    """
    assert flow(text).run().result == batches


def test_a_generator_that_was_not_foreseen_is_not_taken_for_one_batch(flow):
    with pytest.raises(RunError, match="write `yield from`"):
        flow("tasks: {a: {function: functions.plain.hiddenly, args: {n: 2}}}").run()


def test_arguments_are_evaluated_afresh_and_plain_functions_always_run(flow, project):
    project.write("variables.yml", "start: [0]")
    loaded = flow("""
    tasks:
      items: {function: typhoon.flow_control.branch, args: {branches: [1, 1, 2]}}
      written: {input: items, function: functions.plain.grown, args: {items: [], item: !Py $BATCH}}
      variable: {input: items, function: functions.plain.grown, args: {items: !Var start, item: !Py $BATCH}}
      unused: {input: items, function: functions.plain.same, args: {data: x}}
    """)
    for _ in range(2):
        run = loaded.run()
        assert set(statuses(run).values()) == {"succeeded"}
        assert run.outputs["written"].load() == [[1], [1], [2]]
        assert run.outputs["variable"].load() == [[0, 1], [0, 1], [0, 2]]
        assert run.outputs["unused"].load() == ["x"] * 3
        assert run.result is None


def test_a_task_loads_its_inputs_and_is_reused(flow, project):
    project.write("a.csv", "n\n1\n2\n")
    project.write("b.csv", "n\n5\n")
    loaded = flow("""
    name: sums
    tasks:
      names: {function: typhoon.flow_control.branch, args: {branches: [a, b]}}
      sums:
        input: names
        function: functions.typed.total
        args: {table: !Py "f'{$BATCH}.csv'", factor: !Py $BATCH_NUM}
    output: sums
    """)
    assert loaded.run().result == [3, 10]
    project.write("b.csv", "n\n6\n")
    run = loaded.run()
    assert run.result == [3, 12]
    assert statuses(run) == {"names": "succeeded", "sums[0]": "reused", "sums[1]": "succeeded"}


def test_a_task_gets_the_day_of_the_interval(flow):
    loaded = flow("{schedule_interval: '@daily', tasks: {day: {function: functions.typed.day}}, output: day}")
    assert loaded.run(set={"execution_time": "2026-03-02T10:00"}).result == "2026-03-01"


def test_a_filter_passes_on_whole_batches_and_keeps_their_numbers(flow):
    text = """
    tasks:
      lists: {function: typhoon.flow_control.branch, args: {branches: [[1], [], [2, 3]]}}
      full: {input: lists, function: typhoon.flow_control.filter, args: {filter_func: !Py len, data: !Py $BATCH}}
      last: {input: full, function: functions.plain.same, args: {data: !Py "($BATCH_NUM, $BATCH)"}}
    output: last
    """
    assert flow(text).run().result == [(1, [1]), (3, [2, 3])]


IF = """
name: names
schedule_interval: rate(1 hour)
tasks:
  names: {function: typhoon.flow_control.branch, args: {branches: [Ada, Bob, Eva]}}
  has_a:
    input: names
    component: typhoon.ifthen
    args:
      condition: !Py "lambda name: name.endswith('a')"
      data: !Py $BATCH
  with_a: {input: has_a.then, function: functions.plain.same, args: {data: !Py "f'{$BATCH} has'"}}
  without: {input: has_a.otherwise, function: functions.plain.same, args: {data: !Py "f'{$BATCH} lacks'"}}
  shown: {input: [with_a, without], function: typhoon.debug.echo, args: {data: !Py $BATCH}}
"""


@pytest.mark.parametrize("options", [(), ("--jobs", "2"), ("--executor", "threads")])
def test_each_batch_takes_one_side(project, options):
    project.write("flows/if.yml", IF)
    process = project.dbnd("run", "flows/if.yml", *options)
    assert process.returncode == 0, process.stderr
    lines = [line.rpartition("] ")[2] for line in process.stdout.splitlines()]  # parallel jobs put their name first
    assert (sorted(lines) if options else lines) == ["Ada has", "Bob lacks", "Eva has"]


def test_a_failing_batch_stops_only_itself_and_points_at_its_line(flow):
    text = """
    tasks:
      numbers: {function: functions.plain.count, args: {n: 3}}
      inverse:
        input: numbers
        function: functions.plain.same
        args:
          data: !Py 1 / $BATCH
    """
    with pytest.raises(RunError) as caught:
        flow(text).run()
    assert [name for name, status in statuses(caught.value.run).items() if status != "succeeded"] == ["inverse[0]"]
    assert 'flow.yml", line 7' in caught.value.run.summary(tracebacks=True)
    assert "$BATCH=0" in str(caught.value)


def test_retries(flow):
    text = "{tasks: {a: {function: functions.plain.fails_once, args: {marker: m}, retries: 1}}, output: a}"
    assert flow(text).run().result == "done"


def test_set_reads_a_variable_as_the_type_it_has_in_the_file(flow, project):
    project.write("variables.yml", "{code: '007', size: 1, tables: [a], unused: 1, with-dash: x}")
    loaded = flow("""
    tasks:
      a: {function: typhoon.flow_control.branch, args: {branches: !Var only_set}}
      b:
        input: a
        function: functions.plain.same
        args: {data: [!Py $BATCH, !Var code, !Py $VARIABLE.size, !Var tables, !Py "$VARIABLE['with-dash']"]}
    output: b
    """)
    given = {"code": "010", "size": "2", "tables": "b,c", "only_set": "p,q", "unused": "2", "with_dash": "y"}
    assert loaded.run(set=given).result == [[name, "010", 2, ["b", "c"], "y"] for name in "pq"]


def test_a_component_sees_its_arguments_as_they_were_for_its_own_input(flow, project):
    project.write(
        "components/spread.yml",
        """
        args: {label: str, times: {default: 2}}
        tasks:
          copies: {input: $COMPONENT_INPUT, function: functions.plain.count, args: {n: !Py $ARG.times}}
          inner:
            input: copies
            component: components.joined
            args: {parts: !Py "[$ARG.label, $COMPONENT_INPUT, str($BATCH)]"}
          first:
            input: inner
            component: typhoon.ifthen
            args: {condition: !Py $BATCH_NUM == 1, data: !Py $BATCH}
        output: {first: first.then, rest: first.otherwise}
        """,
    )
    project.write(
        "components/joined.yml",
        """
        args: [parts]
        tasks: {join: {function: functions.plain.same, args: {data: !Py "'-'.join($ARG.parts)"}}}
        output: [join]
        """,
    )
    text = """
    tasks:
      names: {function: typhoon.flow_control.branch, args: {branches: [a, b]}}
      spread: {input: names, component: components.spread, args: {label: !Py $BATCH.upper()}}
    output: [spread.first, spread.rest]
    """
    assert flow(text).run().result == [["A-a-0", "B-b-0"], ["A-a-1", "B-b-1"]]


def test_files_are_listed_read_and_written(flow, project, connections):
    project.write("files/in/a.csv", b"\xff\r\n")
    flow("""
    tasks:
      listed: {function: typhoon.filesystem.list_directory, args: {hook: !Hook files, path: /in}}
      read: {input: listed, function: typhoon.filesystem.read_data, args: {hook: !Hook files, path: !Py $BATCH}}
      copy:
        input: read
        function: typhoon.filesystem.write_data
        args: {hook: !Py $HOOK.files, data: !Py $BATCH, path: !Py "'/out' + $BATCH[1]['path']"}
      note: {input: copy, function: typhoon.filesystem.write_data, args: {hook: !Hook files, data: é, path: note}}
    """).run()
    assert (project / "files/out/in/a.csv").read_bytes() == b"\xff\r\n"
    assert (project / "files/note").read_bytes() == "é".encode()


def test_tables_are_copied_in_batches_within_one_database(flow, project, connections):
    database = SqliteHook("shop.db")
    for table, size in (("a", 25), ("b", 3)):
        database.write_table(table, [{"n": n} for n in range(size)])
    project.write("variables.yml", "{tables: [a, b], query: 'SELECT * FROM {table_name} WHERE n >= :least'}")
    run = flow("""
    tasks:
      made:
        function: typhoon.relational.execute_query
        args: {hook: !Hook transaction_db, query: CREATE TABLE a_copy (n INTEGER PRIMARY KEY)}
      tables: {input: made, function: typhoon.flow_control.branch, args: {branches: !Var tables}}
      rows:
        input: tables
        function: typhoon.relational.execute_query
        args:
          hook: !Hook transaction_db
          batch_size: 10
          metadata: {table_name: !Py $BATCH}
          query: !Py $VARIABLE.query.format(table_name=$BATCH)
          query_params: {least: 1}
      copy:
        input: rows
        function: typhoon.relational.write_table
        args: {hook: !Hook transaction_db, table_name: !Py "$BATCH.metadata['table_name'] + '_copy'", data: !Py $BATCH}
    output: copy
    """).run()
    assert run.result == [10, 10, 4, 2]
    assert database.read_table("a_copy").n.tolist() == list(range(1, 25))


def test_the_example(project):
    shutil.copytree(Path(__file__).parents[2] / "examples/flows", project / "example")
    (path,) = project.run("example/pickup.yml", "--set", "largest=2").result
    assert (project / f"example/outputs/reports{path}").read_text() == "id,amount\n2,80.0\n3,25.0\n"
    assert project.dbnd("test", "example/pickup.yml").stdout.endswith("1 passed, 0 failed\n")


def test_a_task_is_never_stale_behind_a_hook_or_a_lambda(project, connections):
    source = """
    @task
    def changed(hook, change) -> str:
        return change(hook.read_text("/a.txt"))

    @task
    def counted(hook) -> int:
        return len(hook.execute("SELECT * FROM t"))
    """
    project.tasks(source, "functions/hooked.py")
    project.write("transformations/text.py", "def styled(text):\n    return text.upper()\n")
    project.write("files/a.txt", "one")
    SqliteHook("shop.db").write_table("t", [{"n": 1}])
    project.write(
        "flow.yml",
        """
        tasks:
          text:
            function: functions.hooked.changed
            args: {hook: !Hook files, change: !Py "lambda text: transformations.text.styled(text)"}
          rows: {function: functions.hooked.counted, args: {hook: !Hook transaction_db}}
        output: [text, rows]
        """,
    )
    assert project.run("flow.yml").result == ["ONE", 1]
    assert project.run("flow.yml").ran == ["rows"]
    project.write("files/a.txt", "two")
    assert project.run("flow.yml").result == ["TWO", 1]
    project.edit("transformations/text.py", "upper", "title")
    assert project.run("flow.yml").result == ["Two", 1]


def test_a_flow_can_be_part_of_a_pipeline(flow):
    inner = flow("{tasks: {a: {function: functions.plain.count, args: {n: !Var n}}}, output: a}").pipeline

    @pipeline
    def twice():
        return inner(n=1), inner(n=2)

    assert twice.task().run().result == ([0], [0, 1])


def test_a_secret_variable_stays_out_of_errors_and_the_store(flow, project):
    loaded = flow("tasks: {a: {function: functions.plain.same, args: {data: !Py int($VARIABLE.api_token)}}}")
    with pytest.raises(RunError, match="invalid literal") as caught:
        loaded.run(set={"api_token": "open-sesame"})
    assert "open-sesame" not in str(caught.value)
    assert not [path for path in project.root.rglob("*") if path.is_file() and b"open-sesame" in path.read_bytes()]


def test_codes_that_only_look_like_numbers_stay_text(flow):
    text = "tasks: {a: {function: typhoon.debug.echo, args: {data: [010, 12:30, +4930123456, +1]}}}\noutput: a"
    assert flow(text).run().result == ["010", "12:30", "+4930123456", 1]
