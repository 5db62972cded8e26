import os
from pathlib import Path

import pandas as pd
import pytest

from dbnd_like import RunError, log_metric, output, pipeline, task
from dbnd_like.flow_control import branch, gather


@task
def clean(data: pd.DataFrame, floor: int = 0, label: str = "none") -> pd.DataFrame:
    print("cleaning", label)
    return data[data.n > floor]


@task
def total(data: pd.DataFrame, rate: float) -> float:
    amount = float(data.n.sum() * rate + int(Path("bonus.txt").read_text()))
    log_metric("amount", amount)
    return amount


@task
def aside(data: pd.DataFrame) -> int:
    Path("aside.txt").write_text(str(len(data)))
    return 1


@pipeline
def sales(data: pd.DataFrame, rate: float = 1.0):
    aside("other.csv")
    return total(clean(data), rate)


@pytest.fixture(autouse=True)
def files(project):
    project.write("a.csv", "n\n1\n2\n")
    project.write("other.csv", "n\n5\n")
    project.write("bonus.txt", "0")


def test_runs_are_listed_newest_first(project, dbnd):
    assert dbnd.json("runs") == [] and not (project / ".dbnd").exists()
    good = sales.task("a.csv").run()
    project.write("bonus.txt", "x")
    with pytest.raises(RunError) as failure:
        sales.task("a.csv").run()
    assert [(run["run_id"], run["status"], run["counts"]) for run in dbnd.json("runs")] == [
        (failure.value.run.id, "failed", {"reused": 2, "failed": 1}),
        (good.id, "succeeded", {"succeeded": 3}),
    ]
    assert good.id not in dbnd("runs", "-n", 1) and good.id in dbnd("runs", "sales", "--status", "succeeded")
    assert dbnd.json("runs", "clean") == []
    assert "Did you mean 'failed'" in dbnd("runs", "--status", "faild", code=2)
    assert "ValueError: invalid literal" in dbnd("show")


def test_listing_runs_imports_nothing_heavy(project):
    sales.task("a.csv").run()
    for command in ("runs", "show"):
        imported = project.python("-X", "importtime", "-m", "dbnd_like", command)
        assert "sales" in imported.stdout
        after_typer = imported.stderr.partition(" typer\n")[2]  # an old one imports rich itself
        assert "dbnd_like.history" in after_typer and " rich\n" not in after_typer
        assert not {"pandas", "fsspec"} & {line.split("|")[-1].strip() for line in imported.stderr.splitlines()}


def test_show_tells_where_each_parameter_came_from(project, dbnd, monkeypatch):
    project.write("pyproject.toml", "[tool.dbnd.clean]\nlabel = 'spring'\n")
    monkeypatch.setenv("DBND__CLEAN__FLOOR", "1")
    sales.task("a.csv").run(set={"rate": "2", "result": "out.json"})
    run = dbnd.json("show", "last")
    origins = {(one["name"], name): (given["value"], given["origin"]) for one in [run, *run["tasks"]] for name, given in one["parameters"].items()}  # fmt: skip
    assert origins == {
        ("sales", "data"): ("a.csv", "code"),
        ("sales", "rate"): ("2.0", "--set"),
        ("aside", "data"): ("other.csv", "code"),
        ("clean", "data"): ("a.csv", "code"),
        ("clean", "floor"): ("1", "DBND__CLEAN__FLOOR"),
        ("clean", "label"): ("'spring'", "pyproject.toml"),
        ("total", "data"): ("<DataFrame 1 x 1>", "result of clean"),
        ("total", "rate"): ("2.0", "code, as sales.rate (--set)"),
    }
    assert (run["outputs"]["result"]["value"], run["exports"]) == ("4.0", ["out.json"])
    text = dbnd("show", "last", "clean")
    assert "cleaning spring" in text and "[1 rows x 1 columns]" in text and "reason: first run" in text
    assert "Did you mean 'clean'" in dbnd("show", "last", "claen", code=2)


def test_a_wide_fan_out_is_collapsed_but_for_its_failures(dbnd):
    @task
    def invert(n: int) -> float:
        return 1 / n

    with pytest.raises(RunError):
        pipeline(lambda: gather(invert(branch(list(range(100)))))).task().run()
    text = dbnd("show")
    assert "99 ran, 1 failed" in text and "invert[0]" in text and "invert[1]" not in text
    assert len(dbnd.json("show", "last", "invert")["items"]) == 100
    assert dbnd.json("show", "last", "invert[4]")["outputs"]["result"]["value"] == "0.25"


def test_text_from_data_is_shown_as_text(dbnd):
    nasty = "\x1b[2J[bold]x\nforged\udcff"

    @task
    def hostile(word: str) -> str:
        log_metric(word, word)
        raise ValueError(word)

    for word in (nasty, nasty + "!"):
        with pytest.raises(RunError):
            pipeline(lambda word: hostile(word, task_name=nasty)).task(word).run()
    for arguments in (["show"], ["show", "last", nasty], ["diff"]):
        text = dbnd(*arguments)
        assert "\x1b" not in text and "\nforged" not in text and "[bold]x" in text


def test_diff_names_parameters_inputs_and_metrics(project, dbnd):
    sales.task("a.csv").run()
    sales.task("a.csv").run()
    assert "No differences" in dbnd("diff")
    project.write("a.csv", "n\n1\n3\n")
    project.write("bonus.txt", "10")
    sales.task("a.csv", rate=2.0).run()
    found = dbnd.json("diff", "last~1", "last")
    assert [tuple(change.values()) for change in found["parameters"]] == [("sales", "rate", "1.0", "2.0"), ("total", "rate", "1.0", "2.0")]  # fmt: skip
    assert [tuple(change.values()) for change in found["inputs"]] == [("clean", "a.csv", "changed"), ("total", "bonus.txt", "changed")]  # fmt: skip
    assert found["metrics"] == [{"task": "total", "name": "amount", "before": 3, "after": 18}]
    assert found["code"] == found["tasks"] == []
    assert "3 -> 18  (+15)" in dbnd("diff")


def test_diff_names_the_code_that_changed_even_after_clean_up(project, dbnd):
    project.tasks("""
        def scale(n):
            return n * 2

        @task
        def fit() -> int:
            return scale(1)
    """)
    project.run("fit")
    project.edit("tasks.py", "* 2", "* 30")
    project.run("fit")
    dbnd("gc", "--older-than", "0s")
    assert dbnd.json("diff")["code"] == [{"task": "fit", "change": "helper scale() changed (tasks.py:5)"}]


def test_lineage_follows_an_export_to_its_inputs(project, dbnd, monkeypatch):
    first = sales.task("a.csv").run()
    second = sales.task("a.csv", rate=3).run(set={"result": "out/total.json"})
    project.write("a.csv", "n\n4\n")
    monkeypatch.chdir(project / "out")
    found = dbnd.json("lineage", "total.json")
    assert (found["file"], found["run_id"], found["state"]) == ("out/total.json", second.id, "unchanged")
    assert [(one["name"], one["made_by"]) for one in found["tasks"]] == [("clean", first.id), ("total", second.id)]
    assert [(one["path"], one["state"]) for one in found["inputs"]] == [("a.csv", "changed"), ("bonus.txt", "unchanged")]  # fmt: skip
    assert os.path.basename(__file__) in found["tasks"][0]["code"][0]["where"]
    project.write("out/total.json", "edited")
    assert "has changed since that run wrote it" in dbnd("lineage", "total.json")
    assert [one["path"] for one in dbnd.json("lineage", "../aside.txt")["inputs"]] == ["other.csv"]
    assert "no recorded run wrote ../a.csv" in dbnd("lineage", "../a.csv", code=2)


def test_lineage_of_one_item_leaves_the_others_out(dbnd):
    @task
    def pack(data: pd.DataFrame, folder=output.folder[Path]) -> None:
        data.to_csv(folder / "part.csv")

    pipeline(lambda: pack(clean(branch(["a.csv", "other.csv"])))).task().run()
    for path in ("outputs/pack/folder-1", "outputs/pack/folder-1/part.csv"):
        found = dbnd.json("lineage", path)
        assert [one["name"] for one in found["tasks"]] == ["clean[1]", "pack[1]"]
        assert ([one["path"] for one in found["inputs"]], found["state"]) == (["other.csv"], "unchanged")


def test_graph_draws_without_running_or_needing_inputs(project, dbnd):
    project.tasks("""
        from dbnd_like.flow_control import branch, gather
        print("imported")

        @task
        def load(path: Path) -> list:
            raise SystemExit

        @task
        def each(n): ...

        @task
        def join(a, b): ...

        @pipeline
        def main(path: Path):
            rows = load(path)
            return join(gather(each(branch(rows))), rows, task_name='say "hi"')

        @pipeline
        def many(n: int):
            return [each(i) for i in range(n)]
    """)
    assert dbnd("graph", "main") == 'main\n└── say "hi"\n    ├── each (each item)\n    │   └── load\n    └── load\n'
    assert dbnd.json("graph", "main")["edges"] == [["load", "each"], ["each", 'say "hi"'], ["load", 'say "hi"']]
    assert 'n2["say #34;hi#34;"]\n    n0 --> n1' in dbnd("graph", "main", "--format", "mermaid")
    assert 'n2 [label="say \\"hi\\""];\n    n0 -> n1;' in dbnd("graph", "main", "--format", "dot")
    assert "many needs a value for 'n'" in dbnd("graph", "many", code=2)
    assert len(dbnd.json("graph", "many", "--set", "n=3")["tasks"]) == 3
    assert "no graph format 'png'" in dbnd("graph", "main", "-f", "png", code=2)
    assert not (project / ".dbnd").exists()


def test_one_run_is_compared_with_the_one_of_its_name_before_it(dbnd):
    @task
    def other() -> int:
        return 0

    @task
    def double(x: int) -> int:
        return 2 * x

    first = double.dbnd_run(1)
    assert "is the first run of double" in dbnd("diff", code=2)
    other.dbnd_run()
    second = double.dbnd_run(2)
    for arguments in ([], ["last"], ["double"]):
        found = dbnd.json("diff", *arguments)
        assert (found["before"]["run_id"], found["after"]["run_id"]) == (first.id, second.id)


def test_a_mistyped_store_and_a_size_without_a_unit_are_refused(dbnd):
    for command in ("runs", "show", "gc"):
        assert "there is no store at nowhere" in dbnd(command, "--store", "nowhere", code=2)
    assert "Give a unit, as in 5GB" in dbnd("gc", "--max-size", "5", code=2)


def test_a_wide_fan_out_is_shown_in_short_with_its_failures_first(dbnd):
    @task
    def invert(number: int) -> float:
        return 1 / (number - 77)

    @pipeline
    def wide():
        return gather(invert(branch(list(range(100)))))

    with pytest.raises(RunError):
        wide.dbnd_run()
    lines = dbnd("show", "last", "invert").splitlines()
    assert "99 ran, 1 failed" in lines[0] and "invert[77]" in lines[1] and "60 more" in lines[-1]
    assert len(dbnd.json("show", "last", "invert")["items"]) == 100


def test_values_have_one_form_in_json(project):
    project.tasks("""
        import datetime, enum

        class Size(enum.Enum):
            SMALL = 1

        @task
        def odd():
            return [b"\\x00\\xff", float("nan"), float("inf"), {2, 1}, Size.SMALL, datetime.date(2026, 3, 1)]
    """)  # fmt: skip
    assert project.run("odd").result == ["00ff", None, "inf", [1, 2], 1, "2026-03-01"]
