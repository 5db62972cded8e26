"""After any fault the next run is right, finished work is kept, and nothing needs repair."""

import os
import random
import stat
import subprocess
import sys
import time

import pytest

from tests.processes import KILLED, WINDOWS, InTerminal

CHAIN = """
@task
def grow(previous: bytes, step: int) -> bytes:
    return previous + bytes([step]) * 20_000

@task(result=output.txt)
def check(content: bytes, salt: int) -> str:
    return f"{len(content)} {sum(content[::1000])}"

@pipeline
def chain(salt: int = 0):
    content = b""
    for step in range(8):
        content = grow(content, step, task_version=salt)
    return check(content, salt)
"""
ANSWER = "160000 560"


def start(project, *arguments):
    command = [sys.executable, "-m", "dbnd_like", "run", *arguments]
    return InTerminal(command, cwd=project.root, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_for(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.posix
def test_kill_at_200_random_moments(project):
    """Each victim is a fork of a process that has only imported us, so that the moments fall inside the run."""
    project.tasks(CHAIN)
    project.write(
        "killer.py",
        f"""
        import os, random, shutil, signal, time
        import dbnd_like.api
        from tasks import chain

        def in_child(salt, delay=None):
            child = os.fork()
            if not child:
                code = 1
                try:
                    code = int(chain.dbnd_run(salt).result != {ANSWER!r})
                finally:
                    os._exit(code)
            if delay is not None:
                time.sleep(delay)
                os.kill(child, signal.SIGKILL)
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

        chain.dbnd_run(-1)
        moments, killed, span = random.Random(0), 0, 0.02
        for salt in range(2000):
            if salt % 20 == 0:
                shutil.rmtree(".dbnd")
            code = in_child(salt, moments.random() * span)
            assert code in (0, -signal.SIGKILL)
            span *= 1.03 if code else 0.8  # follow the speed of this machine
            killed += code != 0
            assert in_child(salt) == 0 and open("outputs/check/result.txt").read() == {ANSWER!r}
            if killed == 200:
                break
        print(killed, os.listdir(".dbnd/tmp"))
        """,
    )
    process = project.python("killer.py", timeout=300)
    assert process.stdout == "200 []\n", process.stderr


@pytest.mark.parametrize(("sent", "code"), [(InTerminal.kill, 1 if WINDOWS else KILLED), (InTerminal.ctrl_c, 130)])
def test_finished_work_outlives_the_process_and_its_lock_does_not(project, sent, code):
    project.tasks("""
        import time
        @task
        def first() -> int: return 1
        @task
        def second(x: int) -> int:
            if not os.path.exists("started"):
                Path("started").touch()
                time.sleep(60)
            return x + 1
        @pipeline
        def flow(): return second(first())
    """)
    victim = start(project, "flow")
    wait_for(project / "started")
    waiting = start(project, "flow")
    sent(victim)
    assert "Traceback" not in victim.communicate(timeout=30)[1]
    assert victim.returncode == code
    stdout, stderr = waiting.communicate(timeout=60)
    assert stdout == "2\n" and "reused  first" in stderr


def test_eight_runs_at_once_compute_each_task_once(project):
    project.tasks("""
        import time
        @task
        def slow(n: int) -> int:
            print("computing", n)
            time.sleep(0.05)
            return n
        @pipeline
        def flow(): return [slow(n) for n in range(10)]
    """)
    runs = [start(project, "flow") for _ in range(8)]
    outputs = [run.communicate(timeout=120) for run in runs]
    assert [run.returncode for run in runs] == [0] * 8, outputs
    lines = [line for stdout, _ in outputs for line in stdout.splitlines()]
    assert sorted(line for line in lines if "computing" in line) == [f"computing {n}" for n in range(10)]
    assert lines.count(str(list(range(10)))) == 8


@pytest.mark.parametrize("damage", ["truncate", "flip", "delete"])
@pytest.mark.parametrize("pattern", ["objects/*/*", "catalogue.sqlite"])
def test_a_damaged_store_file_is_a_miss(project, damage, pattern):
    project.tasks(CHAIN)
    project.run("chain")
    draws = random.Random(1)
    for path in (project / ".dbnd").glob(pattern):
        content, before = bytearray(path.read_bytes()), path.stat()
        for _ in range(len(content) // 500):
            content[draws.randrange(len(content))] ^= 1
        path.write_bytes(content if damage == "flip" else path.read_bytes()[: len(content) // 2])
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        if damage == "delete":
            path.unlink()
    assert project.run("chain", "--force-task", "check").result == ANSWER
    assert project.run("chain").ran == []


@pytest.mark.posix
def test_a_full_disk_fails_clearly_and_keeps_what_was_finished(project):
    project.tasks("""
        import resource
        @task
        def small() -> int: return 1
        @task
        def large(n: int) -> bytes: return bytes(3_000_000 * n)
        @task
        def size(content: bytes) -> int: return len(content)
        @pipeline
        def flow():
            if "LIMIT" in os.environ:
                resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
            return size(large(small()))
    """)
    full = project.run("flow", env={"LIMIT": "1"}, code=1)
    assert "Free some space" in full.stderr and "Traceback" not in full.stderr
    assert os.listdir(".dbnd/tmp") == []
    report = project.run("flow")
    assert (report.result, report.ran) == (3_000_000, ["large", "size"])


@pytest.mark.parametrize("signature", ["path: Path = 'n.txt'", "path: str = 'n.txt'"])
def test_an_input_that_changes_while_its_task_runs(project, signature):
    project.write("n.txt", "old")
    project.tasks(f"""
        import time
        @task(cache=True)
        def read({signature}) -> str:
            open(path).close()
            print(flush=True)
            os.read(0, 1)
            return open(path).read()
    """)
    command = [sys.executable, "-m", "dbnd_like", "run", "read"]
    with InTerminal(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        project.write("n.txt", "new")
        assert process.communicate("x")[0] == "new\n"
    project.write("n.txt", "old")
    report = project.run("read")
    assert (report.result, report.reasons["read"]) == ("old", "n.txt changed while it ran")


def test_secrets_are_neither_stored_nor_shown(project):
    project.tasks("""
        from dbnd_like import log_metric
        KEY = os.environ["API_KEY"]
        @task
        def call(url: str, plain: str, token: str = parameter(secret=True), fail: bool = False) -> int:
            log_metric("used", f"token {token}")
            if fail:
                raise ValueError(f"{token} and {os.environ['PASSWORD']} were refused by {url}")
            return len(token + KEY + os.environ["PASSWORD"])
        @pipeline
        def flow(token: str = parameter(secret=True), url: str = ""):
            return call(url, os.environ["PASSWORD"], token), call(url, token, token, fail=True, task_name="failing")
    """)
    shown = ""
    for n in range(2):
        env = {"API_KEY": f"hush-key-{n}", "PASSWORD": f"hush-password-{n}"}
        settings = ["--set", f"token=hush-token-{n}", "--set", f"url=pg://me:hush-url-{n}@db/x?sig=hush-sig"]
        report = project.run("flow", *settings, env=env, code=1)
        shown += report.stderr + str(report.json)
    assert "were refused by pg://***@db" in shown and "hush" not in shown
    assert [path for path in (project / ".dbnd").rglob("*") if path.is_file() and b"hush" in path.read_bytes()] == []
    assert WINDOWS or stat.S_IMODE((project / ".dbnd").stat().st_mode) == 0o700


def test_a_store_from_a_newer_release_is_refused_and_left_alone(project):
    import sqlite3

    project.tasks(CHAIN)
    project.run("chain")
    connection = sqlite3.connect(".dbnd/catalogue.sqlite")
    connection.execute("PRAGMA user_version = 99")
    connection.close()
    assert "newer dbnd_like" in project.run("chain", code=2).stderr
    assert not list((project / ".dbnd").glob("*.damaged"))


def test_quick_tasks_finished_just_before_a_kill_are_kept(project):
    project.tasks("""
        @task(cache=True)
        def quick(n: int, last: int = parameter(significant=False)) -> int:
            if n == last:
                os.kill(os.getpid(), 9)
            return n
        @pipeline
        def flow(last: int): return [quick(n, last) for n in range(400)]
    """)
    assert project.dbnd("run", "flow", "--set", "last=399").returncode == KILLED
    report = project.run("flow", "--set", "last=-1")
    assert (report.result, report.ran) == (list(range(400)), ["quick_400"])


def test_secrets_in_files_records_constants_and_pipeline_bodies(project):
    project.write("token", "hush-file\n")
    project.tasks("""
        TOKEN = os.environ["MY_TOKEN"]
        @task
        def call(header: str, url: str, token: str = parameter(secret=True), login: dict = parameter(secret=True)):
            raise ValueError(f"{token.strip()} {login['password']} {TOKEN} {url}")
        @pipeline
        def flow(word: str = parameter.value("")(secret=True)):
            if word:
                raise ValueError(word)
            return call("Bearer " + TOKEN, "pg://me:a/hush-url@db/x")
    """)
    env = {"MY_TOKEN": "hush-constant"}
    failed = project.run(
        "flow", "--set", "call.token=@token", "--set", 'call.login={"password": "hush-member"}', env=env, code=1
    )
    shown = failed.stderr + str(failed.json) + project.run("flow", "--word", "hush-body", env=env, code=2).stderr
    assert shown.count("ValueError: ***") == 3 and "hush" not in shown.replace('a/hush-url@db/x")', "")
    assert [path for path in (project / ".dbnd").rglob("*") if path.is_file() and b"hush" in path.read_bytes()] == []


def test_a_folder_of_other_files_is_not_taken_for_a_store(project):
    project.tasks(CHAIN)
    mine = project.write("mine/tmp/1-notes", "")
    assert "holds other files" in project.run("chain", "--store", "mine", code=2).stderr
    assert mine.exists()


def test_an_unchanged_run_opens_no_input_and_no_stored_table(project):
    project.write("in.csv", "n\n" + "1\n" * 5000)
    project.tasks("""
        import sys
        from pandas import DataFrame
        @task
        def doubled(data: DataFrame) -> DataFrame: return data * 2
        @task
        def total(data: DataFrame) -> int: return int(data.n.sum())
        opened = []
        sys.addaudithook(lambda event, about: event == "open" and opened.append(str(about[0])))
        assert pipeline(lambda: total(doubled("in.csv"))).dbnd_run().result == 10_000
        print([path for path in opened if path.endswith("in.csv") or "/objects/" in path])
    """)
    first, again = (project.python("tasks.py").stdout for _ in range(2))
    assert "in.csv" in first and "/objects/" in first
    assert again == "[]\n"
