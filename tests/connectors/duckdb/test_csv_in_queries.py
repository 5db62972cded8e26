import random
from datetime import UTC, date, datetime, time

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dbnd_like import UsageError, sql
from dbnd_like.connectors.duckdb import plain_csv
from dbnd_like.errors import DbndError
from targets import limits

UNTIDY = "Sales report,\nid,amount\n#1,2\n3,NA\n5,4\n"


def rows(query, *rest, **settings):
    return [tuple(row.values()) for row in sql(query, *rest, result_format="json", **settings)]


@pytest.mark.parametrize(
    ("query", "commands", "parameters"),
    [
        ("select sum(sales.amount) from 'sales.csv'", [], []),
        ('select sum(s.amount) /* é; */ from "sales.csv" s -- it\'s', [], []),
        ("select sum(amount) from sales.csv;", [], []),
        ("select sum(amount) from range(1), 'sal*.csv' where 'é.csv' is distinct from 'sales.csv'", [], []),
        ("select sum(s.amount) from s: 'sales.csv' join 'sales.csv' using (id)", [], []),
        ("select sum(amount) from read_csv_auto(['sales.csv']) as s", [], []),
        ("select sum(amount) + ? from read_csv(? || '.csv') where id <> ?", [], [0, "sales", "x"]),
        ("select sum(amount) + $2 from read_csv($1)", [], ["sales.csv", 0]),
        ("select sum(amount) + ?2 from read_csv(?1)", [], ["sales.csv", 0]),
        ("select sum(amount) + $Zero from READ_CSV($Path)", [], {"Zero": 0, "Path": "sales.csv"}),
        (
            "select sum(amount) from v",
            ["set variable f = 'sales.csv'; create view v as from read_csv(getvariable('f'))"],
            [],
        ),
        ('select "#1" + "5" from (pivot \'sales.csv\' on id using sum(amount))', [], []),
        ("select min::int + max::int from (summarize 'sales.csv') where column_name = 'amount'", [], []),
        ("copy (select 6 as a) to 'new.csv'; from 'new.csv'", [], []),
        ("select sum(amount) from t", ["create table t as from 'sales.csv'"], []),
    ],
)
def test_a_csv_is_read_as_a_task_would_read_it(project, query, commands, parameters):
    project.write("sales.csv", UNTIDY)
    assert rows(query, commands, parameters) == [(6,)]


@pytest.mark.parametrize("source", ["'a.csv'", "read_csv('a.csv', header=true)", "m('a.csv')"])
def test_no_row_is_dropped_and_no_number_rounded(project, source):
    project.write("a.csv", "id,n\n#1,1\n" + "2,1\n" * 30_000 + "3,0.5\n")
    assert rows(f"select sum(n) from {source}", ["create macro m(p) as table from read_csv(p)"]) == [(30_001.5,)]


def test_a_ragged_file_is_refused(project):
    project.write("a.csv", "id,n\n1,2\n3,4,5\n6,7,8\n")
    with pytest.raises(UsageError, match="line 3 has 3 fields"):
        rows("from 'a.csv'")


@pytest.mark.parametrize("limit", [0, 1 << 20])
def test_only_iso_dates_become_dates(project, monkeypatch, limit):
    monkeypatch.setattr(limits, "QUERY_BYTES", limit)
    project.write(
        "a.csv",
        "a,b,c,d,e,f,g\n2026-01-02,2026-01-02 03:04,2026-01-02T03:00:00+01:00,03:04:05,01/02/2026,2026-02-30,\n",
    )
    moments = date(2026, 1, 2), datetime(2026, 1, 2, 3, 4), datetime(2026, 1, 2, 2, tzinfo=UTC), time(3, 4, 5)
    assert rows("from 'a.csv' where g is distinct from 'x'") == [(*moments, "01/02/2026", "2026-02-30", None)]


def test_what_only_duckdb_does_still_works(project):
    project.write("bare.csv", "1,2\n3,4\n")
    project.write("part/year=2026/a.csv", "n\n1\n")
    assert rows("select sum(column0) from 'bare.csv'") == [(4,)]
    assert rows("select filename from 'part/*/*.csv'") == [("part/year=2026/a.csv",)]
    assert rows("select n, year from 'part/*/*.csv'") == [(1, 2026)]
    assert rows("from 'bare.csv'", tables={"bare.csv": [{"n": 9}]}) == [(9,)]
    assert rows("from t", ["create table t (a int, b int)", "copy t from 'bare.csv'"]) == [(1, 2), (3, 4)]


def test_years_may_be_headings_and_a_name_in_the_query_wins_over_a_file(project):
    project.write("a.csv", "Report,,\nname,2025,2026\nx,1,2\n")
    assert rows("select \"2026\" from 'a.csv'") == [(2,)]
    assert rows('with "a.csv" as (select 7) from "a.csv"') == [(7,)]


@pytest.mark.parametrize(
    "source", ["'a.json'", "a.json", "read_json_auto('a.json') a", "read_ndjson('a.json', sample_size=-1) a"]
)
def test_json_is_neither_rounded_nor_given_a_guessed_date(project, source):
    project.write("a.json", '{"n":1,"d":"01-02-2026"}\n' * 30_000 + '{"n":0.5}\n')
    assert rows(f"select sum(a.n), max(d) from {source}") == [(30_000.5, "01-02-2026")]


def test_duckdbs_reader_guesses_no_order_of_day_and_month(project):
    project.write("a.csv", "a,b,c\n01/02/2026,01/02/2026 03:04:05,2026-01-02\n")
    assert rows("from read_csv('a.csv', header=true)") == [("01/02/2026", "01/02/2026 03:04:05", "2026-01-02")]
    assert rows("select a from read_csv('a.csv', date_format='%m/%d/%Y')") == [(date(2026, 1, 2),)]


@pytest.mark.parametrize("text", ["id,n\n1,2\n3,4,5\n6,7\n", "id,n\n1,2\n3\n", "id;n\n1,5;2\n3;4;5\n", "id,n\n1,2,3\n"])
@pytest.mark.parametrize(
    "query",
    [
        "from read_csv('a.csv', header=true)",
        "from read_csv('a.txt')",
        "from read_csv('*.csv', skip := 0, all_varchar => true)",
        "create table t (id text, n text); copy t from 'a.csv'",
    ],
)
def test_duckdbs_reader_refuses_a_ragged_file_too(project, text, query):
    project.write("a.csv", text), project.write("a.txt", text)
    with pytest.raises(DbndError, match=r"a\.(csv|txt)"):
        rows(query)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a,b\n'x,1\ny',2\n", "header=true", [("'x", 1), ("y'", 2)]),
        ("007,x\n008,y\n", "all_varchar=true", [("007", "x"), ("008", "y")]),
        ("\ufeffa\tb\r\nx,y\t1\r\n", "header=true", [("x,y", 1)]),
        ('Sales, 2026\n"a,b,c";d\nx;1\n', "skip=$one", [("x", 1)]),
        ("# one; two\na,b\nx,1\n", "comment='#'", [("x", 1)]),
        ("1,5;2,5\n", "decimal_separator=','", [(1.5, 2.5)]),
        ("a,b c\nx,y 1\n", "sep=' ',", [("x,y", 1)]),
        ("a,b\n1\n2,3\n", "null_padding=true", [(1, None), (2, 3)]),
    ],
)
def test_options_are_kept_and_the_rest_is_not_guessed(project, text, options, expected):
    (project / "a.csv").write_bytes(text.encode())
    assert rows(f"from read_csv('a.csv', {options})", [], {"one": 1} if "$" in options else []) == expected


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("007,x\n008,y\n", "copy t from 'a.csv'"),
        ("\ufeffCode;Name\r\n007;x\r\n008;y\r\n", "COPY main.t FROM 'a.csv';"),
        ("name,code\nx,007\ny,008\n", "copy t (name, code) from 'a.csv' with (format csv)"),
        ("p|q\n007|x\n008|y\n", "copy t from ('a' || '.csv') (header, delimiter '|')"),
        ("x\t007\ny\t008\n", "copy t (name, code) from 'a.csv' (header false)"),
        ("007 x\n008 y\n", "copy t from 'a.csv' (sep ' ')"),
    ],
)
def test_copy_loses_no_first_row(project, text, command):
    (project / "a.csv").write_bytes(text.encode())
    assert rows("from t", ["create table t (code text, name text)", command]) == [("007", "x"), ("008", "y")]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("1,x\n2,3\n", "", "Line: 1"),
        ("b,a\n2,3\n", "", "cannot tell whether the first line"),
        ("a,b\n2,3\n", "csv header", "in brackets"),
    ],
)
def test_copy_refuses_what_it_would_have_to_guess(project, text, options, message):
    project.write("a.csv", text)
    with pytest.raises(DbndError, match=message):
        rows("from t", ["create table t (a int, b int)", f"copy t from 'a.csv' {options}"])


def test_copy_takes_a_parameter_and_other_formats(project):
    project.write("a.csv", "a\n1\n"), project.write("a.json", '{"a": 2}\n')
    with pytest.raises(DbndError, match="cannot tell whether the first line"):
        rows("copy t from ?", ["create table t (b int)"], ["a.csv"])
    commands = ["create table t (a int)", "copy t from 'a.json'", "copy t to 'b.parquet'", "copy t from 'b.parquet'"]
    assert rows("from t", commands) == [(2,), (2,)]


@pytest.mark.parametrize("source", ["'a.parquet'", "a.parquet", "read_parquet(['a.parquet'], filename=true) a"])
def test_statistics_do_not_hide_a_nan_in_parquet(source):
    pq.write_table(pa.table({"x": [1.0, float("nan")]}), "a.parquet")
    assert rows(f"select count(*) from {source} where a.x <> 1") == [(1,)]


@pytest.mark.parametrize("source", ["'*.parquet'", "'*.json'", "read_csv('*.csv', header=true)"])
def test_the_first_files_do_not_settle_the_types_of_the_last(project, source):
    for number, value in enumerate([1] * 39 + [0.5]):
        pq.write_table(pa.table({"a": [value]}), f"{number:02}.parquet")
        project.write(f"{number:02}.json", f'{{"a": {value}}}'), project.write(f"{number:02}.csv", f"a\n{value}\n")
    assert rows(f"select sum(a) from {source}") == [(39.5,)]


@pytest.mark.parametrize("source", ["'a.json'", "read_csv('a.csv', header=true)"])
@pytest.mark.parametrize("text", ["01-02-26", "01/02/26", "1-2-3", "01-02-2026 03:04:05", "2026-01-02 03:04:05"])
def test_only_a_date_that_starts_with_its_year_is_one(project, source, text):
    (
        project.write("a.json", f'{{"n": {10**20 + 1}, "a": "{text}"}}'),
        project.write("a.csv", f"n,a\n{10**20 + 1},{text}\n"),
    )
    assert rows(f"select a from {source}") == [(datetime(2026, 1, 2, 3, 4, 5) if text[:4] == "2026" else text,)]
    assert rows("select n from read_csv('a.csv', header=true)") == [(10**20 + 1,)]


CELLS = [
    ["0", "7", "-12", "999999999999999999"],
    ["1.5", "-0.25", "3", "0.1234567890123456789", "1.500", "-0.0"],
    ["true", "False"],
    ["ada", "é x ", '"a,b"', '"say ""x"""', "#1", "a;b;c", "a\tb", "it's", "NA", "\\N", "12"],
    ["2026-01-02", "2026-12-31"],
    ["2026-01-02 03:04:05", "2026-01-02"],
]
ODD = [
    "007",
    "-0",
    "+1",
    " 1",
    "1 ",
    "1e3",
    "1.",
    ".5",
    "NA",
    "inf",
    "x",
    '""',
    '"1"',
    '" "',
    '"a\nb"',
    'a"b',
    "1,2",
    "\0",
]
ODD += ["\n", "\r", "\xa0", "9" * 19, "9" * 16, "2.5", "tRue", "2026-02-30", "0x1F", "1_000"]


def test_a_plain_file_reads_the_same_with_and_without_our_reader(project):
    def read(name):
        try:
            table = sql(f"from '{name}'")
        except UsageError as error:
            return str(error)
        return table.schema, repr(table.to_pylist())

    chosen, plain_files = random.Random(0), 0
    for _ in range(40):
        columns = chosen.choices(CELLS, k=chosen.randint(2, 3))
        lines = [[chosen.choice([*cells, *cells, ""]) for cells in columns] for _ in range(chosen.choice([1, 5, 200]))]
        if chosen.random() < 0.6:
            chosen.choice(lines)[chosen.randrange(2)] = chosen.choice(ODD)
        text = chosen.choice(["\n", "\r\n"]).join(map(",".join, [["a", "B c", "_d"][: len(columns)], *lines]))
        (project / "a.csv").write_bytes((text + chosen.choice(["", "\n"])).encode())
        with duckdb.connect() as session:
            if plain_csv.load(session, "a.csv", "plain"):
                plain_files += 1
                assert read("a.csv") == read("a*.csv"), text  # a glob always goes to our reader
    assert plain_files > 8


@pytest.mark.parametrize(
    "text",
    [
        "shop,n\nTotal,30\na,10\nb,20\n",
        "shop,n\na,10\nb,20\n,30\n",
        'shop,n\na,10\nb,20\n"Source: a, b",\n',
        "shop,n\n'a',10\n'b',20\n",
        "shop,city,land\na,b,c\nshop,city,land\nd,e,f\n",
        "shop,n\na,1\nb,2\nSubtotal,3\nc,10\nd,20\nSubtotal,30\n",
    ],
)
def test_what_our_reader_would_refuse_or_mend_is_not_plain(project, text):
    project.write("a.csv", text)
    with duckdb.connect() as session:
        assert not plain_csv.load(session, "a.csv", "plain")


def test_a_query_over_a_plain_file_imports_no_pandas(project):
    project.write("a.csv", "id,day,name\n1,2026-01-02,ada\n")
    code = (
        "import sys, dbnd_like; print(dbnd_like.sql(\"from 'a.csv'\", result_format='json'), 'pandas' in sys.modules)"
    )
    assert project.python("-c", code).stdout == "[{'id': 1, 'day': datetime.date(2026, 1, 2), 'name': 'ada'}] False\n"


def test_units_and_totals_are_no_rows_of_a_plain_file_either(project):
    project.write("a.csv", "length,mass\ncm,kg\n1,2\n3,4\n")
    assert rows("from 'a.csv'") == [(1, 2), (3, 4)]
    project.write("a.csv", "name,n\nada,1\nbo,2\nTotal,3\n")
    with pytest.raises(UsageError, match="holds the totals"):
        rows("from 'a.csv'")


@pytest.mark.parametrize("row", ["1.5,2026-01-01", "1,2026-01-01 10:00:00"])
def test_copy_cuts_no_value_short(project, row):
    commands = ["create table t (a int, b date)", "copy t from 'a.csv'"]
    project.write("a.csv", "a,b\n2.0,2026-01-02\n")
    assert rows("from t", commands) == [(2, date(2026, 1, 2))]
    project.write("a.csv", f"a,b\n2,2026-01-02\n{row}\n")
    with pytest.raises(UsageError, match="COPY would cut"):
        rows("from t", commands)


@pytest.mark.parametrize(
    "source",
    [
        "read_csv(['a.csv', 'ragged.csv'], union_by_name=true)",
        "read_csv('*.csv', union_by_name=true)",
        "m('ragged.csv')",
        "m('rag' || 'ged.csv')",
    ],
)
def test_a_ragged_file_is_never_one_column(project, source):
    macro = ["create macro m(p) as table from read_csv(p)"]
    project.write("a.csv", "a,b\n1,2\n")
    project.write("semicolons.csv", "a;c\n1;2\n")
    project.write("ragged.csv", "a,b\n1,2\n3,4\n6,7\n")
    assert rows(f"select max(b) from {source}", macro) == [(7,)]
    project.write("ragged.csv", "a,b\n1,2\n3,4,5\n6,7\n")
    with pytest.raises(DbndError, match=r"ragged\.csv"):
        rows(f"from {source}", macro)


def test_short_lines_may_be_padded(project):
    project.write("a.csv", "a,b\n1,2\n3\n")
    assert rows("from read_csv('a.csv', null_padding=true)") == [(1, 2), (3, None)]


def test_python_values_lose_nothing():
    import pandas as pd

    query = "select t::timestamp_ns, interval 2 day from (values ('2026-01-02'), (?)) v(t) order by t"
    assert [row[0].day for row in rows(query, parameters=["2026-01-01"])] == [1, 2]
    with pytest.raises(DbndError, match="json would lose the nanoseconds"):
        rows(query, parameters=["2026-01-01 00:00:00.000000001"])
    with pytest.raises(UsageError, match="would lose the nanoseconds"):
        rows("select ?", parameters=[pd.Timestamp(1)])
