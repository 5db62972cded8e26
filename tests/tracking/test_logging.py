import logging
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dbnd_like import DbndError, RunError, load_run, log_artifact, log_dataframe, log_metric, parameter, pipeline, task
from dbnd_like.tracking.log import HEAD, TAIL, Log


@task
def noisy(label: str) -> str:
    print("out", label)
    print("err", label, file=sys.stderr)
    logging.getLogger("shop").warning("logged %s", label)
    log_metric("length", len(label))
    log_dataframe("table", pd.DataFrame({"n": [1, 2, 6]}))
    log_artifact("note", f"about {label}")
    return label


@pipeline
def both():
    return noisy("a"), noisy("bb")


@pytest.mark.parametrize("executor", ["inline", "threads", "processes"])
def test_each_task_keeps_its_own_notes_and_has_them_when_reused(executor):
    first = both.task().run(executor=executor, jobs=1 if executor == "inline" else 2)
    again = both.task().run()
    assert [one.status for one in again.tasks] == ["reused", "reused"]
    for run in (first, again, load_run()):
        for one, label in zip(run.tasks, ("a", "bb"), strict=True):
            assert one.log == f"out {label}\nerr {label}\nWARNING shop: logged {label}\n"
            assert one.metrics == {"length": len(label)}
            assert one.dataframes["table"]["columns"][0]["stats"]["mean"] == 3
            assert one.artifacts["note"].read() == f"about {label}"
    assert load_run()["noisy"].made_by == first.id


def test_output_still_goes_where_it_went_and_the_streams_are_put_back(capsys, caplog):
    before = sys.stdout, sys.stderr, logging.Logger.callHandlers
    noisy.task("a").run()
    assert (sys.stdout, sys.stderr, logging.Logger.callHandlers) == before
    assert capsys.readouterr() == ("out a\n", "err a\n")
    assert caplog.messages == ["logged a"]


def test_a_plain_call_keeps_nothing(project):
    assert noisy("a") == "a"
    log_dataframe("no table", object())
    log_artifact("no file", Path("missing"))
    assert not list(project.root.iterdir())


def test_logging_set_up_inside_a_task_works_and_is_kept_once(project):
    project.tasks("""
        @task
        def first() -> int:
            import logging
            logging.basicConfig(level="INFO", format="%(message)s!")
            logging.info("one")
            return 1

        @task
        def second(n: int) -> int:
            import logging
            logging.info("two")
            return n

        @pipeline
        def main():
            return second(first())
    """)
    assert "two!" in project.run("main").stderr
    assert [one.log for one in load_run().tasks] == ["one!\n", "INFO root: two\n"]


def test_a_thread_of_the_task_counts_as_the_task():
    @task
    def threaded() -> int:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(log_metric, "inner", 1).result()
            pool.submit(print, "hello").result()
        return 1

    (one,) = threaded.task().run().tasks
    assert (one.metrics, one.log) == ({"inner": 1}, "hello\n")


def test_tasks_that_print_at_the_same_time_are_kept_apart():
    barrier = threading.Barrier(2, timeout=20)

    @task(cache=False)
    def chatty(word: str) -> str:
        for _ in range(5):
            barrier.wait()
            print(word)
        return word

    run = pipeline(lambda: [chatty("a"), chatty("b")]).task().run(executor="threads", jobs=2)
    assert [one.log for one in run.tasks] == ["a\n" * 5, "b\n" * 5]


def test_metrics_become_plain_data(dbnd):
    @task
    def measure() -> int:
        log_metric("numpy", np.float32(0.5))
        log_metric("flag", np.bool_(True))
        log_metric("decimal", Decimal("1.5"))
        log_metric("nested", {"a": np.arange(2), 3: (None,)})
        log_metric("series", pd.Series({"x": 1}))
        log_metric("day", np.datetime64("2026-03-01"))
        log_metric("frame", pd.DataFrame({"a": [1]}))
        log_metric("nan", float("nan"))
        return 1

    measure.task().run()
    metrics = dbnd.json("show", "last", "measure")["metrics"]
    assert isinstance(metrics.pop("frame"), str)
    assert metrics == {"numpy": 0.5, "flag": True, "decimal": 1.5, "nested": {"a": [0, 1], "3": [None]}, "series": {"x": 1}, "day": "2026-03-01", "nan": None}  # fmt: skip


def profiled(table, **options):
    @task(cache=False)
    def look(data) -> int:
        log_dataframe("t", data, **options)
        return 1

    look.task(table).run()
    return load_run()["look"].dataframes["t"]


def test_a_table_has_its_shape_schema_statistics_and_histograms():
    frame = pd.DataFrame({"n": [1.0, 3.0, None, 8.0], "city": ["a", "b", "a", None]})
    found = profiled(frame, with_histograms=True)
    number, city = found["columns"]
    assert found["shape"] == [4, 2]
    assert (number["type"], number["nulls"]) == ("float64", 1)
    assert number["stats"] == pytest.approx(frame.n.describe().drop("count").to_dict())
    assert (sum(number["histogram"]["counts"]), number["histogram"]["edges"][-1]) == (3, 8)
    assert (city["stats"], city["histogram"]) == ({"distinct": 2}, {"values": ["a", "b"], "counts": [2, 1]})
    assert ["histogram" in one for one in profiled(frame, with_histograms=["city"])["columns"]] == [False, True]
    assert profiled(pa.Table.from_pandas(frame))["columns"][0]["stats"] == number["stats"]


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(),
        pd.DataFrame({"a": pd.Series([], dtype=float), "b": pd.Series([], dtype=str)}),
        pd.DataFrame([[1, [2], np.inf, 1j, 1e308], [None, {}, -np.inf, 2j, -1e308]], columns=["a", "a", 3, (4, 5), ""]),
        pd.DataFrame({"t": pd.to_datetime(["2026-01-01", None], utc=True), "c": pd.Categorical([1, 2]), "b": [True, False], "i": pd.array([2**62, None]), "d": [Decimal(1), 2]}),
        pd.Series([1, 2]),
        np.ones((2, 3)),
    ],
)  # fmt: skip
def test_odd_tables_are_described_too(table, dbnd):
    assert profiled(table, with_histograms=True)["shape"][0] == len(table)
    assert f"Table t: {len(table)} rows" in dbnd("show", "last", "look")


def test_bad_calls_are_explained():
    with pytest.raises(RunError, match=r"log_dataframe\('t'\): it takes a table, and got int"):
        profiled(3)
    with pytest.raises(RunError, match="no column 'cty'.*Did you mean 'city'"):
        profiled(pd.DataFrame({"city": [1]}), with_histograms="cty")
    with pytest.raises(RunError, match="there is no file or folder gone.png"):
        task(lambda: log_artifact("plot", Path("gone.png"))).task().run()


def test_artifacts_are_copies(project):
    @task
    def make() -> int:
        Path("plots").mkdir(exist_ok=True)
        Path("plots/a.txt").write_text("first")
        log_artifact("file", "plots/a.txt")
        log_artifact("folder", Path("plots"))
        log_artifact("../raw.bin", b"\x00\xff")
        log_artifact("value", {"weights": [1, 2]})
        return 1

    make.task().run()
    assert make.task().run().tasks[0].status == "reused"
    project.write("plots/a.txt", "second")
    artifacts = load_run()["make"].artifacts
    assert artifacts["file"].read() == Path(artifacts["folder"].path, "a.txt").read_text() == "first"
    assert Path(artifacts["../raw.bin"].path).read_bytes() == b"\x00\xff"
    assert artifacts["value"].load() == {"weights": [1, 2]}


def test_secrets_are_nowhere_in_the_store(project, monkeypatch, dbnd):
    monkeypatch.setenv("SHOP_TOKEN", "from-the-environment")

    @task
    def leaky(header: dict, url: str, rows: int, token: str = parameter(secret=True), other: str = "") -> int:
        print(token[:5], end="")
        print(token[5:], url, other)
        logging.warning("using %s", token)
        log_metric(token, {"token": token})
        log_dataframe("t", pd.DataFrame({"a": [token]}), with_histograms=True)
        log_artifact("text", f"it is {token}")
        raise ValueError(token)

    @pipeline
    def main(url: str, other: str, token: str = parameter(secret=True)):
        return leaky({"auth": f"Bearer {token}"}, url, 3, token, other)

    secrets = ["declared-secret", "url-password", "from-the-environment"]
    with pytest.raises(RunError):
        main.task(f"postgres://me:{secrets[1]}@db/x", secrets[2], secrets[0]).run()
    stored = b"".join(path.read_bytes() for path in (project / ".dbnd").rglob("*") if path.is_file())
    shown = dbnd("show", "last", "--json")
    assert [secret for secret in secrets if secret.encode() in stored or secret in shown] == []
    inputs = load_run()["leaky"].inputs
    assert dict(inputs) == {"rows": 3}
    with pytest.raises(KeyError, match="it holds a secret"):
        inputs["header"]


def test_files_are_kept_without_their_credentials(project):
    rows = b"caf\xe9,1\r\n" * 50_000  # no UTF-8, and more than is read at once
    project.write("settings/db.yml", "host: db\npassword: first-secret\n")
    project.write("settings/token.txt", "second-secret\n")
    project.write("settings/plain.csv", rows)
    project.write("settings/model.bin", b"\0password=part-of-the-format")
    project.write("job.log", rows + b"opened postgres://me:third-secret@db/x\r\n")

    @task
    def keeps() -> None:
        log_artifact("settings", "settings/db.yml")
        log_artifact("folder", project / "settings")
        log_artifact("log", "job.log")
        log_artifact("bytes", b"api_key=fourth-secret")

    kept = keeps.dbnd_run()["keeps"].artifacts
    stored = b"".join(path.read_bytes() for path in (project / ".dbnd").rglob("*") if path.is_file())
    assert b"-secret" not in stored
    assert (kept["settings"].read(), kept["bytes"].read()) == ("host: db\npassword: ***\n", "api_key=***")
    assert Path(kept["log"].path).read_bytes() == rows + b"opened postgres://***@db/x\r\n"
    for name in ("plain.csv", "model.bin"):
        assert Path(kept["folder"].path, name).read_bytes() == (project / "settings" / name).read_bytes()
    assert "first-secret" in (project / "settings/db.yml").read_text()


@pytest.mark.parametrize("make", [pd.DataFrame, pa.table])
def test_a_column_named_like_a_secret_is_not_shown(dbnd, make):
    @task
    def users():
        table = make({"name": ["ann"], "password": ["hunter2"], "api_key": [987654], "token_count": [31]})
        log_dataframe("users", table, with_histograms=True)
        return table

    run = users.dbnd_run()
    for shown in (dbnd("show", "last", "users"), dbnd("show", "last", "--json"), run._repr_html_()):
        assert "ann" in shown and "31" in shown and "hunter2" not in shown and "987654" not in shown
    assert "hunter2" in str(run.result)


def test_a_result_that_holds_a_secret_is_not_shown(dbnd):
    @task
    def fetch() -> str:
        return "hunter2-hunter2"

    @task
    def pause() -> int:
        return 1

    @task(result="text,listed,table")
    def use(token: str = parameter(secret=True)) -> tuple[str, list, pd.DataFrame]:
        return f"x {token}", [token], pd.DataFrame({"a": [token]})

    @pipeline
    def main():
        token = fetch()
        pause()  # the history is written before the token is known to be one
        return use(token)

    main.task().run()
    assert "hunter2" not in dbnd("show", "--json")
    assert "'x ***'" in dbnd("show", "last", "use")
    with pytest.raises(DbndError, match="it holds a secret"):
        load_run()["fetch"].result  # noqa: B018


def test_a_long_log_keeps_its_ends_and_no_piece_of_a_secret():
    chance = random.Random(1)
    for _ in range(30):
        text = "start\n" + "".join(chance.choices(["QWERTYUIOP", "word ", "\n"], [5, 5, chance.random() / 50], k=20_000)) + "end\n"  # fmt: skip
        log, position = Log(), 0
        while position < len(text):
            log.add("stdout", text[position : (position := position + chance.choice([1, 7, 900, 70_000]))])
        kept = "".join(piece for _, piece in log.entries(["QWERTYUIOP"]))
        assert kept.startswith("start\n") and kept.endswith("end\n") and "characters are left out" in kept
        assert len(kept) < HEAD + TAIL + 100 and kept == kept.lower()


@pytest.mark.parametrize("token", ["SECRET-short", "SECRET-" + "long" * 40])
def test_no_part_of_a_secret_is_shown_in_a_table_or_an_artifact(dbnd, token):
    @task(token=parameter(secret=True))
    def leaky(token: str) -> pd.DataFrame:
        frame = pd.DataFrame({"cell": [token, "x" * 70 + token], token: 1})
        log_dataframe("table", frame, with_histograms=True)
        for number, artifact in enumerate([frame, {"token": token}, [token], token]):
            log_artifact(str(number), artifact)
        return frame

    run = leaky.dbnd_run(token)
    for shown in (dbnd("show", "last", "leaky"), dbnd("show", "--json"), run._repr_html_()):
        assert "***" in shown and "SECRET" not in shown


def test_a_table_can_be_logged_without_its_schema():
    @task
    def logs() -> int:
        frame = pd.DataFrame({"n": [1, 3]})
        log_dataframe("bare", frame, with_schema=False, with_stats=False, with_preview=False)
        log_dataframe("figures", frame, with_schema=False)
        return 1

    tables = logs.dbnd_run()["logs"].dataframes
    assert tables["bare"] == {"shape": [2, 1], "columns": [], "preview": None}
    assert [(one["type"], one["stats"]["mean"]) for one in tables["figures"]["columns"]] == [("", 2)]
