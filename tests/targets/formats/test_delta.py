import json
import random
import shutil
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Annotated

import pandas as pd
import pyarrow as pa
import pytest
from pandas import DataFrame

from dbnd_like import output, task
from dbnd_like.connectors.duckdb.task import sql
from dbnd_like.errors import DbndError
from targets import Chunks, TargetError, target

deltalake = pytest.importorskip("deltalake")
NOW = {"k": ["007", "b"], "n": [1, 2]}


@dataclass
class Row:
    k: str
    n: float


@task
def total(data: DataFrame) -> int:
    return int(data["n"].sum())


@pytest.fixture
def sales(project):
    """Another program's table, with rows that were overwritten and deleted."""
    deltalake.write_deltalake("lake/sales", pa.table({"k": ["old"], "n": [100]}), partition_by=["k"])
    deltalake.write_deltalake("lake/sales", pa.table({"k": ["007", "b", "b"], "n": [1, 2, 50]}), mode="overwrite")
    deltalake.DeltaTable("lake/sales").delete("n = 50")
    return "lake/sales"


def outcome(invocation, **settings):
    run = invocation.run(set=settings)
    return run.tasks[0].status, run.result


@pytest.mark.parametrize("path", ["lake/sales", "lake/sales/", "lake", "lake/*", ["lake/sales"]])
def test_only_the_rows_that_count_are_read(sales, path):
    assert target(path).load(DataFrame).to_dict("list") == NOW


def test_every_way_to_load(sales):
    assert target(sales, "parquet").load(pa.Table).to_pydict() == NOW
    assert target(sales).load(list[Row]) == [Row("007", 1.0), Row("b", 2.0)]
    assert target(sales).load(Annotated[DataFrame, Row])["n"].dtype == float
    assert pd.concat(target(sales).load(Chunks[DataFrame])).sort_values("n").to_dict("list") == NOW
    assert target(sales, load_options={"delta": {"version": 0}}).load()["n"].tolist() == [100]
    target("more.csv").write("k,n\nc,3\n")
    assert target([sales, "more.csv"]).load()["n"].tolist() == [1, 2, 3]
    assert len(target(f"{sales}/_delta_log/*.json").parts()) == 3
    with pytest.raises(TargetError, match="a Delta table, not text"):
        target(sales).read()
    with pytest.raises(TargetError, match="is not a Delta table"):
        target("more.csv", "delta").load()


@pytest.mark.parametrize("path", ["lake/sales/k=b", "lake/sales/*/*.parquet", "**/*.parquet", "lake/sales/k=*"])
def test_files_are_not_picked_out_of_a_table(sales, path):
    with pytest.raises(TargetError, match=r"sales is a Delta table.*Give that folder, and choose rows with filters="):
        target(path).load()


@pytest.mark.parametrize(
    ("kind", "log"), [("Iceberg", "metadata/00001-a.metadata.json"), ("Hudi", ".hoodie/hoodie.properties")]
)
def test_other_tables_are_refused_by_name(project, kind, log):
    target("lake/t/data/day=1/a.parquet").dump(DataFrame(NOW))
    project.write(f"lake/t/{log}", "{}")
    for path in ("lake", "lake/t", "lake/t/data", "lake/t/**/*.parquet"):
        with pytest.raises(TargetError, match=f"t is an Apache {kind} table"):
            target(path).load(DataFrame)
    with pytest.raises(TargetError, match=f"Apache {kind} table"):
        target("lake/t/").dump(DataFrame(NOW))
    assert target("lake/t").exists()


def test_the_version_is_the_mark(sales):
    assert outcome(total.task(data=sales)) == ("succeeded", 3)
    deltalake.DeltaTable(sales).create_checkpoint()
    assert outcome(total.task(data=sales)) == ("reused", 3)
    deltalake.DeltaTable(sales).delete("k = 'b'")  # no data file changes
    assert outcome(total.task(data=sales)) == ("succeeded", 1)
    shutil.rmtree(sales)
    for n in range(4):  # another table, at the same version
        target(sales, "delta").dump(DataFrame({"n": [n]}))
    assert outcome(total.task(data=sales)) == ("succeeded", 3)


def test_a_task_that_opens_the_table_itself_sees_a_commit(sales):
    @task
    def inside() -> int:
        return len(target("lake/sales").load())

    assert outcome(inside.task()) == ("succeeded", 2)
    assert outcome(inside.task()) == ("reused", 2)
    deltalake.DeltaTable(sales).delete("k = 'b'")
    assert outcome(inside.task()) == ("succeeded", 1)


def test_a_task_that_writes_the_table_itself_restores_it():
    @task
    def writes() -> None:
        target("t.delta").dump(DataFrame(NOW))

    @task
    def appends() -> None:
        target("t.delta", save_options={"delta": {"mode": "append"}}).dump(DataFrame(NOW))

    for spoil in (lambda: shutil.rmtree("t.delta"), lambda: target("t.delta").dump(DataFrame({"a": [1]}))):
        writes.task().run()
        spoil()
        writes.task().run()
        assert target("t.delta").load().to_dict("list") == NOW
    appends.task().run()
    appends.task().run()
    assert len(target("t.delta").load()) == 6


def test_files_that_a_filter_rules_out_are_not_read(project):
    for n in range(3):
        target("t.delta", save_options={"delta": {"mode": "append"}}).dump(
            DataFrame({"n": [n], "day": [date(2026, 1, n + 1)]})
        )
        if not n:
            [first] = (project / "t.delta").glob("*.parquet")
    first.write_bytes(b"damaged")
    assert target("t.delta").load(columns=["n"], filters=[("day", ">", "2026-01-02")]).to_dict("list") == {"n": [2]}
    assert sql("SELECT sum(n) AS n FROM 't.delta' WHERE n > 0", result_format="json") == [{"n": 3}]
    with pytest.raises(TargetError, match=r"cannot read t\.delta"):
        target("t.delta").load()


def test_filters_give_what_they_give_in_any_format():
    start = datetime(2026, 1, 1, 0, 0, 0, 1500)
    values = {
        "i": [-(2**62), 0, 5, None],
        "f": [-0.0, 0.1, float("nan"), float("inf"), 3.0, None],
        "s": ["", "it's", "a\\", "é" * 80, None],
        "b": [True, False, None],
        "d": [date(2026, 1, 1), date(2026, 1, 2), None],
        "t": [start, start + timedelta(microseconds=1), None],
        "z": [start.replace(tzinfo=UTC), None],
    }
    chance = random.Random(0)
    table = pa.table({"id": range(24)} | {name: chance.choices(some, k=24) for name, some in values.items()})
    for row in range(0, 24, 6):
        target("t.delta", save_options={"delta": {"mode": "append"}}).dump(table.slice(row, 6))
    target("t.feather").dump(table)
    values["f"].append(0)
    values["d"].append(datetime(2026, 1, 1, 12))
    for name, some in values.items():
        for value in some:
            for op in ["==", "!="] + (chance.sample(["<", "<=", ">", ">="], 1) if pd.notna(value) else []):
                asked = {"columns": ["id"], "filters": [[(name, op, value)], [("id", "in", [3, 4])]]}
                found, right = (target(path).load(**asked)["id"].tolist() for path in ("t.delta", "t.feather"))
                assert sorted(found) == right, asked


def test_renamed_columns_need_more_than_the_files(project):
    target("t.delta").dump(DataFrame({"stored": [1, 2]}))
    log = project / "t.delta/_delta_log/00000000000000000000.json"
    actions = {name: body for line in log.read_text().splitlines() for name, body in json.loads(line).items()}
    mapping = {"delta.columnMapping.id": 1, "delta.columnMapping.physicalName": "stored"}
    fields = [{"name": "n", "type": "long", "nullable": True, "metadata": mapping}]
    actions["metaData"]["schemaString"] = json.dumps({"type": "struct", "fields": fields})
    actions["metaData"]["configuration"] = {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "1"}
    actions["protocol"] = {"minReaderVersion": 2, "minWriterVersion": 5}
    log.write_text("\n".join(json.dumps({name: body}) for name, body in actions.items()))
    assert target("t.delta").load().to_dict("list") == {"n": [1, 2]}
    assert sql("SELECT n FROM 't.delta'").to_pydict() == {"n": [1, 2]}


def test_a_table_is_replaced_in_one_commit(sales):
    target(sales).dump(Chunks(iter([DataFrame({"k": ["x"], "m": [1]}), DataFrame({"k": ["y"], "m": [1.5]})])))
    theirs = deltalake.DeltaTable(sales)
    assert (theirs.version(), theirs.metadata().partition_columns) == (3, ["k"])
    assert target(sales).load().to_dict("list") == {"k": ["x", "y"], "m": [1.0, 1.5]}
    target(sales).dump(DataFrame({"other": [1]}))
    assert target(sales).load().to_dict("list") == {"other": [1]}


@pytest.mark.parametrize("path", ["a b#%20.delta", "é/t.delta/"])
def test_odd_names_and_no_rows(path):
    target(path).dump(DataFrame(NOW).iloc[:0])
    assert list(target(path).load(filters=[("n", ">", 0)])) == ["k", "n"]
    target(path).dump(DataFrame(NOW))
    assert target(path).load().to_dict("list") == NOW
    with pytest.raises(TargetError, match=r"a path with \[ in it"):
        target(f"[1]/{path}").dump(DataFrame(NOW))


@pytest.mark.parametrize(
    ("column", "options"),
    [
        (pd.to_datetime(["2026-01-01 00:00:00.000000001"]), {}),
        (pd.to_timedelta([1], "s"), {}),
        ([2**63], {}),
        ([1.5], {"mode": "append"}),
    ],
)
def test_a_value_that_would_change_is_refused(column, options):
    target("t.delta").dump(DataFrame({"n": [1]}))
    with pytest.raises(TargetError, match=r"^cannot write t.delta: (column 'n' does not fit|Delta has no type)[^\n]*$"):
        target("t.delta", save_options={"delta": options}).dump(DataFrame({"n": column}))
    assert deltalake.DeltaTable("t.delta").version() == 0


def test_an_export_replaces_the_partitions_of_its_own_run():
    @task(result=output.delta.save_options("delta", partition_cols=["day"]))
    def daily(task_target_date: date, n: int, days: list[int]) -> DataFrame:
        return DataFrame({"day": [date(2026, 1, day) for day in days], "n": n}).astype({"n": int})

    def export(day, n, days):
        daily.task(task_target_date=date(2026, 1, day), n=n, days=days).run(set={"result": "lake/"})
        return target("lake").load()["n"].tolist()

    assert export(1, 10, [1, 2]) == [10, 10]
    assert export(3, 30, [3]) == [10, 10, 30]
    assert export(1, 11, [1]) == [11, 30]
    assert export(1, 11, [1]) == [11, 30]
    assert deltalake.DeltaTable("lake").version() == 2
    with pytest.raises(DbndError, match=r"rows of another run \(2026-01-03\).*partition_cols"):
        export(4, 40, [3])
    assert export(2, 20, [2]) == [11, 20, 30]
    assert export(3, 0, []) == [11, 20]


@pytest.mark.parametrize(
    ("source", "given"),
    [("'lake/sales'", {}), ("delta_scan(?)", {"parameters": ["lake/sales"]}), ("t", {"tables": {"t": "lake/sales"}})],
)
def test_in_sql(sales, source, given):
    query = f"SELECT sum(n) AS n FROM {source} WHERE k <> 'x'"
    assert sql(query, result_format="json", **given) == [{"n": 3}]
    deltalake.DeltaTable(sales).delete("k = 'b'")
    assert sql(query, result_format="json", **given) == [{"n": 1}]


@pytest.mark.parametrize("source", ["'lake/sales/*/*.parquet'", "read_parquet('lake/sales')"])
def test_sql_does_not_take_it_for_parquet(sales, source):
    with pytest.raises(DbndError, match="a Delta table"):
        sql(f"FROM {source}")


def test_on_s3(s3):
    table = f"{s3}/sales"
    target(table, "delta", save_options={"delta": {"partition_cols": ["k"]}}).dump(DataFrame({"k": ["old"], "n": [9]}))
    assert outcome(total.task(data=table)) == ("succeeded", 9)
    assert outcome(total.task(data=table)) == ("reused", 9)
    target(table).dump(DataFrame(NOW))
    assert outcome(total.task(data=table)) == ("succeeded", 3)
    assert target(s3).load(filters=[("k", "==", "007")]).to_dict("list") == {"k": ["007"], "n": [1]}
    assert sql(f"SELECT n FROM delta_scan('{table}') WHERE k = 'b'").to_pydict() == {"n": [2]}
    with pytest.raises(TargetError, match="is a Delta table"):
        target(f"{table}/k=b/").load()
    assert target(table, load_options={"delta": {"version": 0}}).load()["n"].tolist() == [9]
    [part] = target(f"{table}/k=b/").parts(everything=True)
    target(part.path, "bytes").dump(b"damaged")  # neither a filter nor the mark looks at it
    assert target(table).load(columns=["n"], filters=[("n", "<=", 1)]).to_dict("list") == {"n": [1]}
    assert outcome(total.task(data=table)) == ("reused", 3)


@pytest.mark.parametrize("options", [{}, {"partition_cols": ["id"]}])
def test_nullable_columns_keep_their_dtypes(options):
    kinds = {"id": "Int64", "small": "Int32", "share": "Float64", "flag": "boolean"}
    frame = DataFrame({name: pd.array([1, None], kind) for name, kind in kinds.items()})
    frame = frame.assign(large=pd.array([2**60 + 1, None]), full=pd.array([1, 2]), plain=[1, 2])
    target("t.delta", save_options={"delta": options}).dump(frame)
    pd.testing.assert_frame_equal(target("t.delta").load(DataFrame), frame)
    assert all(piece.dtypes.equals(frame.dtypes) for piece in target("t.delta").load(Chunks[DataFrame]))
    target("t.delta", save_options={"delta": {"mode": "append"}}).dump(frame.head(1).astype({"small": "int32"}))
    found = target("t.delta").load(DataFrame, columns=["small"], filters=[("plain", "==", 1)])
    assert (found.small.dtype, found.small.tolist()) == ("Int32", [1, 1])
