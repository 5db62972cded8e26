"""Worker processes: code from scripts and notebooks, signals, and the command line."""

import os
import subprocess
import sys
import threading

import pytest

from dbnd_like import RunError, UsageError, task
from tests.processes import InTerminal

SCRIPT = """\
from __future__ import annotations

import dataclasses, decimal, enum, functools, logging, os, sys, threading
from decimal import Decimal
from dbnd_like import pipeline, task
from dbnd_like.flow_control import branch, gather
from targets.formats import register_format
import helpers

print("top of the script")
decimal.getcontext().prec = 3
register_format("shout", ["shout"], lambda stream, hint: stream.read().decode().upper())
logging.basicConfig(level="INFO", format="%(levelname)s %(message)s")
LOCK, UNSET = threading.Lock(), object()

class Size(enum.Enum):
    SMALL = 1
    LARGE = 2

@dataclasses.dataclass
class Order:
    size: Size
    share: Decimal

class Rejected(Exception):
    pass

@functools.singledispatch
def exact(n):
    raise TypeError

exact.register(int, Decimal)

@functools.cache
def third(n):
    return exact(n) / 3

@task
def order(n: int, note=UNSET) -> Order:
    with LOCK:
        return Order(Size(n), helpers.double(third(n)) if note is UNSET else None)

@task
def count_large(orders: list[Order], note=UNSET) -> int:
    return sum(isinstance(one, Order) and one.size is Size.LARGE and note is UNSET for one in orders)

@task
def reject():
    logging.info("about to")
    raise Rejected("no")

@pipeline
def flow():
    orders = gather(order(branch([1, 2])))
    return orders, count_large(orders)

options = {"executor": sys.argv[1], "jobs": 2}
run = flow.task().run(**options)
assert run.result == ([Order(Size.SMALL, Decimal("0.666")), Order(Size.LARGE, Decimal("1.33"))], 1), run.result
print(*{one.status for one in run.tasks})
try:
    reject.task().run(**options)
except Exception as error:
    assert type(error.__cause__) is Rejected
decimal.getcontext().prec = 9
"""


@pytest.mark.parametrize("executor", ["processes", "dask"])
def test_a_script_needs_no_guard_and_gets_its_own_classes_back(project, executor):
    project.write("helpers.py", "def double(x): return 2 * x")
    project.write("script.py", SCRIPT)
    first, second = (project.python("script.py", name) for name in (executor, "inline"))
    assert (first.stderr, first.stdout) == ("[reject] INFO about to\n", "top of the script\nsucceeded\n")
    assert (second.stderr, second.stdout) == ("INFO about to\n", "top of the script\nreused\n")


def test_a_notebooks_tasks_run_in_workers(project):
    pytest.importorskip("IPython")
    cells = [
        "import os\nfrom dbnd_like import task\nRATE = 2\nclass Box:\n    pass",
        "@task\ndef work(x: int):\n    box = Box()\n    box.x, box.pid = RATE // x, os.getpid()\n    return box",
        "box = work.task(1).run(jobs=2).result\nprint(type(box) is Box, box.x, box.pid != os.getpid())",
        "RATE = 5\nprint(work.task(1).run(jobs=2).result.x)",
        "try:\n    work.task(0).run(jobs=2)\nexcept Exception as error:\n    print(error.__cause__.__cause__)",
    ]
    code = "from IPython import InteractiveShell\nshell = InteractiveShell.instance()\n"
    done = project.python("-c", f"{code}for cell in {cells!r}: shell.run_cell(cell)", env={"IPYTHONDIR": "ipython"})
    assert done.stdout.startswith("True 2 True\n5\n"), done.stdout + done.stderr
    assert "RATE // x" in done.stdout


def test_a_module_that_runs_a_pipeline_as_it_is_imported_runs_it_once(project, write):
    write(
        "@task\ndef one() -> int:\n    return 1\n\nopen('runs', 'a').write('x')\nprint(one.task().run(jobs=2).result)"
    )
    assert project.python("-c", "import tasks").stdout == "1\n"
    assert (project / "runs").read_text() == "x"


SLOW = """
    @task
    def quick() -> int:
        return 1

    @task
    def slow(x: int) -> int:
        mark("pid", os.getpid())
        while not os.path.exists("go"):
            time.sleep(600)
        return x

    @pipeline
    def flow():
        return slow(quick())
"""


def start(*arguments):
    command = [sys.executable, "-m", "dbnd_like", "run", "flow", *arguments]
    return InTerminal(command, stderr=subprocess.PIPE)


@pytest.mark.parametrize("executor", ["inline", "threads", "processes", "dask"])
def test_ctrl_c_leaves_no_process_and_keeps_what_finished(project, write, until, gone, executor, request):
    write(SLOW)
    options = ["--address", request.getfixturevalue("cluster").address] if executor == "dask" else []
    client = start("--executor", executor, *options)
    until((project / "pid").exists)
    client.ctrl_c()
    assert "Traceback" not in client.communicate(timeout=60)[1]
    assert client.returncode == 130 and gone(project / "pid")
    project.write("go", "")
    assert project.run("flow").statuses == {"quick": "reused", "slow": "succeeded"}


def test_workers_end_with_a_client_that_is_killed(project, write, until, gone):
    write(SLOW)
    with start("-j", "2") as client:
        until((project / "pid").exists)
        client.kill()
    assert gone(project / "pid")


def test_pdb_opens_in_the_frame_that_failed_even_with_jobs(project, write):
    write("@task(timeout=600, retries=1)\ndef flow(x: int = 20):\n    hidden = x + 22\n    raise ValueError('no')")
    command = [sys.executable, "-m", "dbnd_like", "run", "flow", "--pdb", "-j", "2"]
    done = subprocess.run(command, input="p hidden\nc\n", capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout.count("(Pdb) 42")) == (1, 1), done.stderr


def test_native_output_is_labelled_and_native_threads_are_shared_out(load, capfd, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("MKL_NUM_THREADS", "7")
    tasks = load("""
        @task
        def native() -> None:
            os.system("echo %OMP_NUM_THREADS% %MKL_NUM_THREADS%" if os.name == "nt" else "echo $OMP_NUM_THREADS $MKL_NUM_THREADS")
    """)
    tasks.native.task().run(jobs=4096)
    assert capfd.readouterr().out == "[native] 1 7\n"


def test_code_that_cannot_be_sent_runs_in_the_main_process_unless_it_has_a_timeout(capfd):
    event = threading.Event()

    def signals() -> int:
        event.set()
        return os.getpid()

    assert task(signals).task().run(jobs=2).result == os.getpid()
    assert "signals ran in the main process, since its code cannot be sent" in capfd.readouterr().err
    with pytest.raises(RunError, match="signals has a timeout, which needs a process of its own"):
        task(signals, timeout=5, cache=False).task().run()


def test_code_found_by_name_in_another_version_is_not_reused(load, project, capfd):
    project.write("plugin.py", "def value(): return 1")
    tasks = load("""
        import importlib, plugin

        @task
        def call(name: str) -> int:
            return importlib.import_module(name).value()
    """)
    project.edit("plugin.py", "1", "22")
    tasks.call.task("plugin").run(jobs=2)
    assert "its worker has another version of plugin" in capfd.readouterr().err
    assert tasks.call.task("plugin").run().result == 1


def test_an_unknown_executor_is_named():
    with pytest.raises(UsageError, match="'thread' is not an executor. Did you mean 'threads'"):
        task(lambda: 1).task().run(executor="thread")
