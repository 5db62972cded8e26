import json
import random
import sys
from datetime import date
from decimal import Decimal

import pandas as pd
import pytest

from dbnd_like import RunError

pytestmark = pytest.mark.usefixtures("connections")


@pytest.fixture
def value_of(flow):
    """The value of an expression, in which $BATCH is `batch`."""

    def evaluate(expression, batch=None, head="", **settings):
        text = f"""
{head}
tasks:
  given: {{function: typhoon.debug.echo, args: {{data: !Var batch}}}}
  shown: {{input: given, function: typhoon.debug.echo, args: {{data: !Py {json.dumps(expression)}}}}}
output: shown
"""
        return flow(text).pipeline.task(batch=batch, **settings).run().result

    return evaluate


@pytest.mark.parametrize("options", [{}, {"jobs": 2}])
def test_matching_files_are_appended_to_one_with_their_metadata(project, flow, options):
    for name in ("b", "a", "c"):
        project.write(f"files/in/{name}.csv", f"{name}\n")
    run = flow("""
        tasks:
          found: {function: typhoon.filesystem.glob, args: {hook: !Hook files, pattern: "*.csv", path: /in}}
          read: {input: found, function: typhoon.filesystem.read_data, args: {hook: !Hook files, path: !Py $BATCH.path}}
          write:
            input: read
            function: typhoon.filesystem.write_data
            args:
              hook: !Hook files
              path: /out/all.txt
              data: !Py $BATCH
              create_intermediate_dirs: true
              append: true
              metadata: {from: !Py $BATCH.info.name}
          told:
            input: write
            function: typhoon.debug.echo
            args:
              data: !Py f"{$BATCH.metadata['from']} {$BATCH.path} {$BATCH}"
        output: told
    """).run(**options)
    assert run.outputs["found"].load() == ["/in/a.csv", "/in/b.csv", "/in/c.csv"]
    assert run.result == [f"{name}.csv /out/all.txt /out/all.txt" for name in "abc"]
    assert sorted((project / "files/out/all.txt").read_text().split()) == ["a", "b", "c"]


def test_a_folder_is_not_made_against_the_flows_word(project, flow):
    with pytest.raises(RunError, match="there is no folder /out"):
        flow("""
            tasks:
              write:
                function: typhoon.filesystem.write_data
                args: {hook: !Hook files, path: /out/a.txt, data: x, create_intermediate_dirs: false}
        """).run()
    assert not (project / "files/out").exists()


SHELL = """
    tasks:
      run: {function: typhoon.shell.run, args: {command: !Var command, cwd: inner, env: {LIMIT: 5}}}
    output: run
"""


def test_no_shell_reads_the_items_of_a_list(project, flow):
    (project / "inner").mkdir()
    script = "import os, sys; print(sys.argv[1:], os.environ['LIMIT'], os.path.basename(os.getcwd()), end='')"
    result = flow(SHELL).pipeline.task(command=[sys.executable, "-c", script, "a b; echo $HOME & *", 7]).run().result
    assert result == b"['a b; echo $HOME & *', '7'] 5 inner"


def test_text_goes_to_the_shell_and_a_failure_says_why(project, flow):
    (project / "inner").mkdir()
    assert flow(SHELL).pipeline.task(command="echo one&& echo two").run().result.split() == [b"one", b"two"]
    with pytest.raises(RunError, match=r"exit code 3\.\s+no luck"):
        flow(SHELL).pipeline.task(command="echo no luck>&2&& exit 3").run()
    with pytest.raises(RunError, match="cannot start the command"):
        flow(SHELL).pipeline.task(command=["no-such-program-anywhere"]).run()


def test_records_go_to_csv_and_back(value_of):
    draw = random.Random(0)
    cells = ["007", "NA", "", "a,b", 'say "hi"', "two\nlines", "é", " x ", "1.50", "2026-01-02", "a;b"]
    tables = [[{name: draw.choice(cells) for name in "xyz"} for _ in range(draw.randint(1, 5))] for _ in range(40)]
    assert value_of("[typhoon.data.csv_to_dicts(typhoon.data.dicts_to_csv(one)) for one in $BATCH]", tables) == tables
    assert value_of("typhoon.data.dicts_to_csv($BATCH, '|')", [{"a": 1}, {"b": 2}]) == '"a"|"b"\n"1"|""\n""|"2"\n'


def test_csv_is_read_as_people_save_it(value_of):
    text = "id;name\r\n007;Zoë\r\n\r\n"
    saved = [text, text.encode("utf-8-sig")]
    assert value_of("list(map(typhoon.data.csv_to_dicts, $BATCH))", saved) == [[{"id": "007", "name": "Zoë"}]] * 2
    assert value_of("typhoon.data.csv_to_dicts($BATCH, encoding='cp1252')", text.encode("cp1252"))[0]["name"] == "Zoë"
    assert value_of("typhoon.data.csv_to_dicts('1,2', ['a', 'b'])") == [{"a": "1", "b": "2"}]
    with pytest.raises(RunError, match="line 3 has 3 fields"):
        value_of("typhoon.data.csv_to_dicts($BATCH)", "a,b\n1,2\n1,2,3\n4,5\n")


def test_json_holds_every_row_and_is_valid(value_of):
    batch = [{"day": date(2026, 1, 2), "sum": Decimal("1.10"), "gap": float("nan")}, {"n": 2**70}]
    lines = value_of("typhoon.data.json_array_to_json_records($BATCH)", batch).split("\n")
    assert list(map(json.loads, lines)) == [{"day": "2026-01-02", "sum": "1.10", "gap": None}, {"n": 2**70}]
    dumped = value_of("typhoon.data.json_dumps({'rows': typhoon.data.to_dataframe({'n': range(50)})})")
    assert json.loads(dumped) == {"rows": [{"n": n} for n in range(50)]}


@pytest.mark.parametrize("options", [{}, {"jobs": 2}])
def test_json_records_of_several_batches_are_appended_on_lines_of_their_own(project, flow, options):
    flow("""
        tasks:
          parts: {function: typhoon.flow_control.branch, args: {branches: [[{n: 1}, {n: 2}], [], [{n: 3}]]}}
          lines: {input: parts, function: typhoon.data.json_array_to_json_records, args: {data: !Py $BATCH}}
          write:
            input: lines
            function: typhoon.filesystem.write_data
            args: {hook: !Hook files, path: /all.jsonl, data: !Py $BATCH, append: true}
    """).run(**options)
    assert sorted((project / "files/all.jsonl").read_text().splitlines()) == [f'{{"n": {n}}}' for n in (1, 2, 3)]


@pytest.mark.parametrize("text", ["Sales,\n,\nid,n\nx,1\ny,2\n", "id,n,\nx,1,\ny,2,\n"])
def test_titles_and_trailing_separators_are_no_data(value_of, text):
    assert value_of("typhoon.data.csv_to_dicts($BATCH)", text) == [{"id": "x", "n": "1"}, {"id": "y", "n": "2"}]


def test_a_delimiter_wins_over_the_dialects_own(value_of):
    rows = [{"a": "1,5", "b": "2"}]
    assert value_of("typhoon.data.dicts_to_csv($BATCH, dialect='excel-tab')", rows) == "a\tb\r\n1,5\t2\r\n"
    assert value_of("typhoon.data.csv_to_dicts($BATCH, dialect='excel-tab')", "a\tb\n1,5\t2\n") == rows
    assert value_of("typhoon.data.csv_to_dicts($BATCH, None, '|', 'unix')", "a|b\n1,5|2\n") == rows


def test_a_query_becomes_a_frame(flow):
    run = flow("""
        tasks:
          rows: {function: typhoon.relational.execute_query, args: {hook: !Hook transaction_db, query: "SELECT 1 AS n"}}
          frame: {input: rows, function: typhoon.data.to_dataframe, args: {data: !Py $BATCH}}
        output: frame
    """).run()
    pd.testing.assert_frame_equal(run.result[0], pd.DataFrame({"n": [1]}))


def test_a_template_takes_values_as_text_and_names_what_it_lacks(value_of):
    template = "typhoon.templates.render('{{ name }}{% if title %}!{% endif %}', name=$BATCH)"
    assert value_of(template, "{{ 7 * 7 }}") == "{{ 7 * 7 }}"
    with pytest.raises(RunError, match="'nmae' is undefined. It was given name"):
        value_of("typhoon.templates.render('{{ nmae }}', name=1)")


def test_the_day_of_a_run_is_that_of_its_intervals_start(value_of):
    expression = "[$DAG_CONTEXT.ds, $DAG_CONTEXT.ds_nodash, $DAG_CONTEXT.ts.weekday()]"
    daily = "schedule_interval: rate(1 day)\ntimezone: Asia/Tokyo"
    assert value_of(expression, head=daily, interval_start="2026-03-02") == ["2026-03-02", "20260302", 0]
    assert value_of(expression, execution_time="2026-03-03T10:00") == ["2026-03-03", "20260303", 1]


def test_a_misspelt_built_in_is_found_before_anything_runs(mistakes):
    (problem,) = mistakes("tasks: {a: {function: typhoon.debug.echo, args: {data: !Py typhoon.data.json_dump(1)}}}")
    assert "Did you mean 'typhoon.data.json_dumps'" in problem
