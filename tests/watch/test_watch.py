"""`dbnd run --watch`, as a real process. A round ends when it says that it is watching."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time

import pytest

from targets import system
from tests.processes import WINDOWS, InTerminal


class Session:
    def __init__(self, project, arguments, env):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        self.process = InTerminal(
            [sys.executable, "-m", "dbnd_like", "run", *arguments, "--watch", "--json"],
            cwd=project.root,
            env={**environment, **env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.lines = queue.Queue()
        self.reader = threading.Thread(target=lambda: [self.lines.put(line) for line in self.process.stdout])
        self.reader.start()

    def until(self, start):
        self.text = ""
        while True:
            try:
                line = self.lines.get(timeout=120)
            except queue.Empty:
                pytest.fail(f"no {start!r} came after:\n{self.text}")
            self.text += line
            if line.startswith(start):
                return self.text

    def round(self):
        """The result of the last run before the watcher came to rest."""
        self.reports = [json.loads(line) for line in self.until("watching").splitlines() if line.startswith("{")]
        last = self.reports[-1] if self.reports else {"tasks": [], "result": None}
        self.ran = [task["name"] for task in last["tasks"] if task["status"] == "succeeded"]
        return last["result"]

    def stop(self):
        self.process.terminate()
        self.reader.join(60)
        assert not self.reader.is_alive(), "a process was left behind"
        self.process.stdout.close()
        return self.process.wait()


@pytest.fixture
def watch(project):
    sessions = []

    def start(*arguments, **env):
        time.sleep(0.02)  # or a file that was just written counts as changed during the first run
        sessions.append(Session(project, arguments, env))
        return sessions[-1]

    yield start
    for session in sessions:
        session.stop()


@pytest.fixture
def library(tmp_path):
    """Writes a module among installed packages, and gives their folder."""
    folder = tmp_path / "site-packages"
    folder.mkdir()

    def write(name, source):
        (folder / "new").write_text(source)
        (folder / "new").replace(folder / f"{name}.py")
        return str(folder)

    return write


STEPS = """
    import helpers

    @task
    def first() -> int:
        return helpers.base()

    @task
    def last(number: int) -> int:
        return number + 1

    @pipeline
    def both():
        return last(first())
"""


def test_an_edit_reruns_what_it_affects_and_errors_are_survived(project, watch):
    project.tasks(STEPS)
    project.write("helpers.py", "def base():\n    return 10\n")
    session = watch("both", "--force")
    assert session.round() == 11
    project.edit("tasks.py", "+ 1", "+ 2")
    assert (session.round(), session.ran) == (12, ["last"])
    assert "tasks.py changed" in session.text
    for broken, message in [
        ("return (", "SyntaxError"),
        ("return 1 / 0", "ZeroDivisionError"),
        ("import os; os._exit(9)", "exited with code 9"),
        ("return 1\nraise SystemExit(3)", "sys.exit(3)"),
    ]:
        project.write("helpers.py", f"def base():\n    {broken}\n")
        assert session.round() is None
        assert message in session.text
    project.write("helpers.py", "def base():\n    return 20\n")
    assert session.round() == 22
    assert session.stop() == (1 if WINDOWS else 130)  # Windows ends it without asking


@pytest.mark.parametrize("options", [(), ("--jobs", "2")])
def test_an_edit_that_keeps_size_and_time_is_not_hidden_by_bytecode(project, watch, options):
    project.tasks(STEPS)
    helpers = project.write("helpers.py", "def base():\n    return 10\n")
    os.utime(helpers, (1e9, 1e9))
    session = watch("both", *options)
    assert session.round() == 11
    assert list(project.root.glob("__pycache__/helpers.*"))
    project.write("new", "def base():\n    return 20\n")
    os.utime(project / "new", (1e9, 1e9))
    system.replace(str(project / "new"), str(helpers))
    assert session.round() == 21


def test_every_kind_of_input_is_noticed_even_when_the_first_run_reused_all(project, watch):
    project.tasks("""
        GREETING = Path("greeting.txt").read_text()

        @task
        def read(folder: Path, end: str = "") -> str:
            parts = sorted(path.read_text() for path in folder.iterdir())
            extra = "+" if os.path.exists("flag") else ""
            return " ".join([GREETING, *parts, open("opened.txt").read()]) + extra + end
    """)
    for name, text in {"greeting.txt": "hi", "in/a.txt": "a", "opened.txt": "x", "conf.toml": "[read]\n"}.items():
        project.write(name, text)
    arguments = ("read", "--set", "folder=in", "--config", "conf.toml")
    project.run(*arguments)
    session = watch(*arguments)
    assert (session.round(), session.ran) == ("hi a x", [])
    for name, text, result in [
        ("opened.txt", "y", "hi a y"),
        ("in/b.txt", "b", "hi a b y"),
        ("greeting.txt", "ho", "ho a b y"),
        ("flag", "", "ho a b y+"),
        ("conf.toml", "[read]\nend = '!'\n", "ho a b y+!"),
    ]:
        project.write(name, text)
        assert session.round() == result, name
    (project / "in/a.txt").unlink()
    assert session.round() == "ho b y+!"


def test_a_task_and_an_input_that_do_not_exist_yet_are_waited_for(project, watch, tmp_path):
    session = watch("read", "--set", f"text={tmp_path}/outside.txt")
    session.round()
    assert "no task or pipeline 'read'" in session.text
    project.tasks("@task\ndef read(text: Path) -> str:\n    return text.read_text()\n")
    session.round()
    assert "outside.txt" in session.text
    (tmp_path / "outside.txt").write_text("here")
    assert session.round() == "here"


def test_a_file_that_a_failed_task_read_in_a_worker_is_watched(project, watch):
    project.tasks("@task\ndef parse() -> int:\n    return int(open('number.txt').read())\n")
    project.write("number.txt", "one")
    session = watch("parse", "--executor", "processes")
    assert session.round() is None
    project.write("number.txt", "1")
    assert session.round() == 1


def test_what_the_run_writes_and_unrelated_files_start_no_run(project, watch):
    project.tasks("""
        @task
        def count(step: int = 1) -> int:
            with open("tally.txt", "a") as tally:
                tally.write("x" * step)
            return len(open("tally.txt").read())
    """)
    project.write("other.py", "x = 1\n")
    session = watch("count", "--set", "result=out.json")
    assert session.round() == 1
    project.write("other.py", "x = 2\n")
    project.write("out.json", "0")
    project.edit("tasks.py", "= 1", "= 10")
    assert session.round() == 11
    assert session.text.split()[1:3] == ["tasks.py", "changed"]


@pytest.mark.posix
def test_a_file_that_a_subprocess_rewrites_does_not_loop_for_ever(project, watch):
    project.tasks("""
        @task
        def fetch() -> str:
            os.system("name=copy; echo fetched > $name.txt")
            return open("copy.txt").read()
    """)
    session = watch("fetch")
    assert session.round() == "fetched\n"
    assert "copy.txt changes in every run" in session.text


def test_an_edit_stops_a_run_of_the_old_code(project, watch):
    project.tasks("""
        import time

        @task
        def spin() -> int:
            print("spinning", flush=True)
            while True:
                time.sleep(0.01)
            return 5
    """)
    session = watch("spin")
    session.until("spinning")
    project.edit("tasks.py", "while True", "while False")
    assert session.round() == 5
    assert [report["status"] for report in session.reports] == ["cancelled", "succeeded"]


def test_an_input_that_changes_during_a_run_starts_another(project, watch):
    project.tasks("""
        import time

        @task
        def slow() -> str:
            os.makedirs(os.getcwd(), exist_ok=True)
            text = open("in.txt").read()
            print("has read", flush=True)
            while open("in.txt").read() == "old":
                time.sleep(0.01)
            return text
    """)
    project.write("in.txt", "old")
    session = watch("slow")
    session.until("has read")
    project.write("in.txt", "new")
    assert session.round() == "new"


def test_stopping_the_watcher_stops_its_run(project, watch):
    project.tasks("import time\n@task\ndef nap():\n    print('napping', flush=True)\n    time.sleep(600)\n")
    session = watch("nap")
    session.until("napping")
    session.process.ctrl_c() if WINDOWS else session.process.send_signal(signal.SIGINT)
    session.until("interrupted; finished results are kept")
    assert session.process.wait(60) == 130


def test_libraries_stay_loaded_until_one_is_installed_and_random_numbers_differ(project, watch, library):
    folder = library("heavy", "import os\nLOADED_BY, VERSION = os.getpid(), 1\n")
    project.tasks("""
        import heavy, numpy.random

        @task(cache=False)
        def draw() -> list:
            return [heavy.LOADED_BY != os.getpid(), heavy.VERSION, numpy.random.random(), "a"]
    """)
    session = watch("draw", PYTHONPATH=folder)
    results = [session.round()]
    for old, new in ('"a"', '"b"'), ('"b"', '"c"'):
        project.edit("tasks.py", old, new)
        results.append(session.round())
    assert [result[0] for result in results] == [False, *[sys.platform == "linux"] * 2]
    assert len({result[2] for result in results}) == 3
    library("heavy", "import os\nLOADED_BY, VERSION = os.getpid(), 22\n")
    project.edit("tasks.py", '"c"', '"d"')
    assert session.round()[1] == 22


@pytest.mark.parametrize(
    "start",
    ["threading.Thread(target=time.sleep, args=(600,), daemon=True).start()", "_thread.start_new(time.sleep, (600,))"],
)
def test_a_library_with_a_thread_is_loaded_ahead_but_never_forked(project, watch, library, start):
    folder = library("busy", f"import _thread, os, threading, time\nLOADED_BY = os.getpid()\n{start}\n")
    project.tasks("import busy\n@task\ndef ask() -> list:\n    return [busy.LOADED_BY == os.getpid(), 1]\n")
    session = watch("ask", PYTHONPATH=folder)
    assert session.round() == [True, 1]
    for number in (2, 3):
        project.edit("tasks.py", f"{number - 1}]", f"{number}]")
        assert session.round() == [True, number]


def test_a_library_that_imports_project_code_is_not_kept(project, watch, library):
    folder = library("plugins", "import extension\n")
    project.write("extension.py", "NUMBER = 1\n")
    project.tasks("import plugins\n@task(cache=False)\ndef ask() -> int:\n    return plugins.extension.NUMBER\n")
    session = watch("ask", PYTHONPATH=folder)
    assert session.round() == 1
    project.edit("extension.py", "1", "2")
    assert session.round() == 2


def test_a_variable_set_before_an_import_reaches_the_library(project, watch, library):
    folder = library("tuned", "import os\nMODE = os.environ.get('TUNED_MODE')\n")
    project.tasks("import tuned\n@task(cache=False)\ndef ask() -> str | None:\n    return tuned.MODE\n")
    session = watch("ask", PYTHONPATH=folder)
    assert session.round() is None
    project.edit("tasks.py", "import tuned", "os.environ['TUNED_MODE'] = 'fast'\nimport tuned")
    assert session.round() == "fast"
    project.edit("tasks.py", "fast", "slow")
    assert session.round() == "slow"


def test_a_file_that_a_library_reads_as_it_loads_is_watched(project, watch, library):
    folder = library("styled", "STYLE = open('stylerc').read()\n")
    project.write("stylerc", "plain")
    project.tasks("import styled\n@task(cache=False)\ndef ask() -> str:\n    return styled.STYLE + '1'\n")
    session = watch("ask", PYTHONPATH=folder)
    assert session.round() == "plain1"
    project.edit("tasks.py", "'1'", "'2'")
    assert session.round() == "plain2"
    project.write("stylerc", "bold")
    assert session.round() == "bold2"


def test_a_yaml_flow_its_variables_and_its_functions_are_watched(project, watch):
    project.write("functions/words.py", "def join(first, second):\n    return first + second\n")
    project.write("variables.yml", "ending: b\n")
    project.write(
        "flow.yml",
        """
        tasks:
          joined:
            function: functions.words.join
            args: {first: a, second: !Var ending}
        output: joined
        """,
    )
    session = watch("flow.yml")
    assert session.round() == "ab"
    for name, old, new, result in [
        ("flow.yml", "first: a", "first: [", None),
        ("flow.yml", "first: [", "first: c", "cb"),
        ("variables.yml", "b", "d", "cd"),
        ("functions/words.py", "first + second", "second + first", "dc"),
    ]:
        project.edit(name, old, new)
        assert session.round() == result
