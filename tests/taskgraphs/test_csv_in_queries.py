from datetime import UTC, date, datetime, time

import pytest

from dbnd_like import UsageError, sql
from dbnd_like.connectors import text_tables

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
    monkeypatch.setattr(text_tables, "_MOST_BYTES_IN_MEMORY", limit)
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
    assert rows("from read_csv('a.csv', header=true)") == [("01/02/2026", "01/02/2026 03:04:05", date(2026, 1, 2))]
    assert rows("select a from read_csv('a.csv', date_format='%m/%d/%Y')") == [(date(2026, 1, 2),)]
