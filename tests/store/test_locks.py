"""Runs beside each other: with tasks that read our own files, in other containers, and on mounts."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager

import pytest

from dbnd_like import task
from dbnd_like.history.reader import History
from targets.fs.locks import Locks, hold_folder

TASKS = """
    import shutil, tempfile, time

    def pause(name):
        Path(f"../{name}-waits").touch()
        while not os.path.exists(f"../{name}-may-go-on"):
            time.sleep(0.01)

    @task
    def square(n: int) -> int:
        return n * n

    @task(cache=False)
    def back_up(folder: Path = Path(".")) -> int:
        shutil.make_archive("../backup", "zip", folder)
        pause("back_up")
        return 0

    @task
    def shift(by: int, n: int) -> int:
        return by + n

    @pipeline
    def flow():
        zero = back_up()
        return [shift(zero, n) for n in range(50)]

    @pipeline
    def other(start: int):
        return [square(start + n) for n in range(20)]

    @task(out=output[Path])
    def slow_file(out: Path):
        out.write_text("half")
        pause("slow_file")
        out.write_text(out.read_text() + " and half")
"""


@contextmanager
def paused(project, name, at):
    """A run that waits in the task `at` until the block ends, and must then succeed."""
    with subprocess.Popen([sys.executable, "-m", "dbnd_like", "run", name], stderr=subprocess.PIPE, text=True) as run:
        try:
            while not (project / f"../{at}-waits").exists():
                assert run.poll() is None, run.stderr.read()
                time.sleep(0.01)
            yield
        finally:
            (project / f"../{at}-may-go-on").touch()
        errors = run.communicate(timeout=60)[1]
        assert run.returncode == 0, errors


def test_a_task_that_zips_the_project_costs_no_run_its_results(project):
    project.tasks(TASKS)
    project.run("other", "--set", "start=0")
    with paused(project, "flow", at="back_up"):
        project.run("other", "--set", "start=20")
        # Any program that opens the catalogue would, as its last user, remove the log.
        with closing(sqlite3.connect(".dbnd/catalogue.sqlite")) as connection:
            connection.execute("SELECT count(*) FROM records").fetchall()
        project.run("other", "--set", "start=40")
        with History() as history:
            assert [run.name for run in history.runs(status="running")] == ["flow"]
    assert project.run("flow").ran == ["back_up"]
    assert project.run("other", "--set", "start=30").ran == []


def test_a_task_that_takes_the_projects_folder_is_reused(project):
    project.tasks("@task\ndef count(folder: Path = Path('.')) -> int:\n    return len(list(folder.glob('*.txt')))")
    assert [project.run("count").ran for _ in range(2)] == [["count"], []]
    project.write("new.txt", "")
    assert project.run("count").result == 1


def test_a_run_in_another_container_leaves_our_scratch_files(project):
    container = ["unshare", "--user", "--map-root-user", "--pid", "--fork"]
    if not shutil.which("unshare") or subprocess.run([*container, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make a namespace of process ids")
    project.tasks(TASKS)
    with paused(project, "slow_file", at="slow_file"):
        subprocess.run([*container, sys.executable, "-m", "dbnd_like", "run", "square", "--set", "n=2"], check=True)
    assert (project / "outputs/slow_file/out").read_text() == "half and half"


def test_what_a_dead_run_left_is_cleared_though_its_process_id_is_in_use(project):
    task(lambda: 1).dbnd_run()
    left = project.write(f".dbnd/tmp/{os.getpid()}-0123456789abcdef", "")
    task(lambda: 2).dbnd_run()
    assert not left.exists()


@pytest.mark.posix
def test_a_forked_child_does_not_keep_the_lock_of_a_killed_parent(project):
    script = """if True:
        import os, sys
        from targets.fs.locks import Locks
        locks = Locks("locks")
        locks.acquire("a")
        if not os.fork():
            print(flush=True)
        sys.stdin.read()
    """
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        with Locks("locks") as locks:
            with pytest.raises(TimeoutError), locks.hold("a", timeout=0.01):
                pass
            parent.send_signal(signal.SIGKILL)
            parent.wait()
            assert locks.acquire("a")


def test_threads_take_turns_at_a_folder_that_comes_and_goes():
    inside, most = [], []

    def work():
        for _ in range(20):
            with hold_folder("folder"):
                inside.append(1)
                time.sleep(0.0005)
                most.append(len(inside))
                inside.pop()

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert most == [1] * 80 and not os.path.exists("folder")


@task
def double(n: int) -> int:
    return 2 * n


@pytest.mark.parametrize("kind", ["9p", "virtiofs", "fuse.s3fs", "fuse.gcsfuse", "fuse", "nfs4"])
def test_a_mount_gets_no_write_ahead_log(project, system_file, kind):
    double.dbnd_run(1)
    double.task(1).run(store=project / "earlier")
    system_file("/proc/self/mounts", f"/dev/a / ext4 rw 0 0\nhost {project.root} {kind} rw 0 0\n")
    for store in (".dbnd", "earlier"):
        runs = [double.task(n).run(store=project / store) for n in (1, 2, 2)]
        assert [run.tasks[0].status for run in runs] == ["reused", "succeeded", "reused"]
        with History(store) as history:
            assert history.count() == 4
        assert (project / store / "catalogue.sqlite").read_bytes()[18] == 1  # the header's word for a rollback journal
    double.task(1).run(store=project / "new")
    assert not list((project / "new").glob("*.sqlite*"))
