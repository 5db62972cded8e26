import asyncio
import os
import shutil
from pathlib import Path

import pytest

from dbnd_like import RunError, checkpoint_dir, task


def one_more():
    """Counts the attempts that have had this folder."""
    folder = checkpoint_dir()
    count = len(list(folder.glob("*.done"))) + 1
    (folder / "draft").write_text(str(count))
    os.replace(folder / "draft", folder / f"{count}.done")
    return int((folder / f"{count}.done").read_text())


@task
def third_time(n: int) -> int:
    if (count := one_more()) < 3:
        raise ValueError(f"attempt {count}")
    return count


def fails(invocation, message):
    with pytest.raises(RunError, match=message):
        invocation.run()


def left():
    return list(Path(".dbnd").glob("*checkpoints/*"))


def test_it_outlasts_failures_belongs_to_its_key_and_goes_on_success():
    fails(third_time.task(1), "attempt 1")
    fails(third_time.task(2), "attempt 1")
    fails(third_time.task(1), "attempt 2")
    assert third_time.task(1).run().result == 3 and len(left()) == 1
    assert third_time.task(1).run().tasks[0].status == "reused"


def test_clean_up(dbnd):
    fails(third_time.task(1), "attempt 1")
    dbnd("gc")
    dbnd("gc", "--older-than", "1h")
    assert left()
    dbnd("gc", "--max-size", "0")
    assert not left()


def test_progress_from_a_file_that_has_changed_is_dropped_and_the_result_depends_on_what_any_attempt_read(capsys):
    @task
    def copied() -> str:
        copy = checkpoint_dir() / "copy"
        if not copy.exists():
            shutil.copyfile("data.txt", copy)
            raise ValueError("interrupted")
        return copy.read_text()

    for text in ("old", "new"):
        Path("data.txt").write_text(text)
        fails(copied.task(), "interrupted")
    assert "did not resume from its checkpoint: data.txt changed" in capsys.readouterr().err
    assert copied.task().run().result == "new"
    Path("data.txt").write_text("newer")
    fails(copied.task(), "interrupted")


def test_its_own_files_and_a_changed_variable_do_not_lose_it(monkeypatch, capsys):
    @task
    def logging() -> int:
        Path("own.txt").write_text(Path("own.txt").read_text() + ".")
        return one_more() // int(os.environ["WORKERS"])

    Path("own.txt").write_text("")
    monkeypatch.setenv("WORKERS", "0")
    fails(logging.task(), "ZeroDivision")
    monkeypatch.setenv("WORKERS", "1")
    assert logging.task().run().result == 2
    assert "though environment variable WORKERS changed" in capsys.readouterr().err


def test_a_file_may_be_moved_out_of_it_and_a_path_into_it_is_warned_of(capsys):
    @task
    def best() -> Path:
        (checkpoint_dir() / "best").write_text("weights")
        os.replace(checkpoint_dir() / "best", "model.txt")
        return checkpoint_dir()

    best.task().run()
    assert "returns a path in its checkpoint_dir()" in capsys.readouterr().err
    assert best.task().run().tasks[0].status == "reused"


def test_each_plain_call_has_a_temporary_one():
    @task
    def plain():
        return one_more(), one_more(), checkpoint_dir()

    @task
    async def awaited():
        return one_more(), one_more()

    assert plain()[:2] == plain()[:2] == asyncio.run(awaited()) == (1, 2)
    assert not plain()[2].exists() and not Path(".dbnd").exists()
