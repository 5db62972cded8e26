import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from dbnd_like import PlanError, RunError, output, pipeline, task
from targets import target


@task(result=output.csv[pd.DataFrame])
def table(n: int = 1) -> pd.DataFrame:
    return pd.DataFrame({"n": pd.Categorical([n])})


@task
def dtype(data: pd.DataFrame) -> str:
    return data.n.dtype.name


def test_consumers_get_the_value_and_people_the_export(project):
    flow = pipeline(lambda: dtype(table()))
    export = project / "outputs/table/result.csv"
    for status in ("succeeded", "reused"):
        run = flow.dbnd_run()
        assert (run.result, run.tasks[0].status, export.read_text()) == ("category", status, "n\n1\n")
        export.unlink()
    assert table.dbnd_run().outputs["result"].path == export.as_posix()


def test_an_edited_export_is_replaced_only_where_the_path_was_named(project, capsys):
    table.dbnd_run()
    mine = project.write("outputs/table/result.csv", "my edit")
    run = table.dbnd_run(2)
    assert (mine.read_text(), run.outputs["result"].read()) == ("my edit", "n\n2\n")
    assert "is not as it was last written" in capsys.readouterr().err
    table.dbnd_run(2, result=mine)
    assert mine.read_text() == "n\n2\n"


def test_an_equal_export_is_recognised_after_the_store_is_deleted(project):
    table.dbnd_run()
    shutil.rmtree(".dbnd")
    table.dbnd_run()
    table.dbnd_run(2)
    assert [path.read_text() for path in (project / "outputs/table").iterdir()] == ["n\n2\n"]


@task
def files(count: int, folder: Path = output.folder[Path]):
    for n in range(count):
        (folder / f"{n}.csv").write_text(f"n\n{n}\n")


def test_deleting_the_store_leaves_no_old_value_and_loses_no_edit(project):
    def run_anew(n):
        shutil.rmtree(".dbnd", ignore_errors=True)
        pipeline(lambda: (table(n), files(n), files(n, "named"))).dbnd_run()
        return {path.as_posix(): path.read_text() for path in Path().glob("[on]*/**/*.csv")}

    run_anew(3)
    first = dict.fromkeys(["outputs/files/folder/0.csv", "named/0.csv"], "n\n0\n")
    assert run_anew(1) == {**first, "outputs/table/result.csv": "n\n1\n"}
    project.write("outputs/table/result.csv", "my edit")
    for n in (2, 1):
        found = run_anew(n)
        assert (found["outputs/table/result.csv"], found["outputs/table/result.new1.csv"]) == ("my edit", f"n\n{n}\n")


def test_an_edited_export_is_replaced_if_the_task_says_so(project):
    @task(result=output.overwrite.csv)
    def rows(n: int):
        return pd.DataFrame({"n": [n]})

    rows.dbnd_run(1)
    project.write("outputs/rows/result.csv", "my edit")
    assert rows.dbnd_run(2).root_task.result.load(pd.DataFrame).n.tolist() == [2]
    assert [path.read_text() for path in (project / "outputs/rows").iterdir()] == ["n\n2\n"]


@pytest.mark.posix
def test_a_program_that_a_task_writes_can_be_run(project):
    @task(out=output[Path])
    def build(mode: int, out: Path):
        out.write_text("#!/bin/sh\n")
        out.chmod(mode)

    @task
    def can_run(program: Path) -> bool:
        return os.access(program, os.X_OK)

    flow = pipeline(lambda mode: can_run(build(mode)))
    for mode in (0o755, 0o644, 0o755):
        assert flow.dbnd_run(mode).result == os.access("outputs/build/out", os.X_OK) == (mode == 0o755)


def test_formats_options_and_a_pipelines_results():
    @task(result=output.csv.save_options("csv", sep=";"))
    def wide():
        return pd.DataFrame({"a": [1], "b": [2]})

    flow = pipeline(result="one,two")(lambda: (wide(), table()))
    run = flow.task().run(set={"wide.result": "w.csv.gz", "two": "t.data", "two__target": "parquet"})
    assert target("w.csv.gz").read() == "a;b\n1;2\n"
    assert pd.read_parquet("t.data").n.tolist() == run.outputs["two"].load(pd.DataFrame).n.tolist() == [1]


def test_bad_export_paths_are_refused_before_the_run():
    with pytest.raises(PlanError, match="both written to"):
        pipeline(lambda: (table(1, result="t.csv"), table(2, result="t.csv"))).dbnd_run()
    with pytest.raises(PlanError, match=r"cannot tell the format of t.xyz"):
        dtype.dbnd_run(pd.DataFrame({"n": []}), result="t.xyz")


@task(model=output[Path])
def train(model: Path, text: str) -> None:
    model.write_text(text)
    if text == "bad":
        raise ValueError(text)


@task
def tamper(path: Path, turn: int) -> str:
    text = path.read_text()
    path.write_text("tampered")
    return text


def test_a_place_is_published_only_on_success_and_consumers_get_copies(project):
    @pipeline
    def flow(text: str):
        model = train(text=text, model="model.txt")
        return tamper(model, 1), tamper(model, 2)

    for text in ("a", "b", "a"):
        assert flow.dbnd_run(text).result == (text, text)
        assert (project / "model.txt").read_text() == text
    with pytest.raises(RunError):
        flow.dbnd_run("bad")
    assert (project / "model.txt").read_text() == "a"
    assert train.dbnd_run(text="c").result == project / "outputs/train/model"
    with pytest.raises(RunError, match="did not write its output 'out'"):
        task(out=output[Path])(lambda out: 1).dbnd_run()


def test_a_folder_replaces_its_own_files_and_no_others(project):
    @task
    def rows(data: pd.DataFrame) -> int:
        return len(data)

    project.write("out/notes.txt", "mine")
    for count in (3, 1):
        assert pipeline(lambda count: rows(files(count, "out"))).dbnd_run(count).result == count
    assert sorted(path.name for path in (project / "out").iterdir()) == ["0.csv", "notes.txt"]


def test_what_would_be_lost_with_a_place_is_an_error():
    with pytest.raises(RunError, match=r"wrote out.meta beside its output"):
        task(out=output[Path])(lambda out: [out.touch(), out.with_suffix(".meta").touch()]).dbnd_run()
    with pytest.raises(RunError, match="private copy"):
        task(out=output[Path])(lambda out: {"path": out, "made": out.touch()}).dbnd_run()


def test_a_wide_glob_may_not_take_in_exports(project):
    project.write("a.csv", "n\n1\n")
    table.dbnd_run()
    with pytest.raises(RunError, match=r"takes in outputs/table/result.csv"):
        dtype.dbnd_run("**/*.csv")
    assert dtype.dbnd_run("outputs/**/*.csv").result == "int64"


@pytest.mark.posix
def test_an_export_to_a_name_that_is_not_unicode(project):
    name = os.fsdecode(b"o\xff.json")
    for _ in range(2):
        task(lambda: [1]).task().run(set={"result": name})
    assert json.loads((project / name).read_text()) == [1]
