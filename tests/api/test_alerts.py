"""`on_failure=` and `notify`, with a real server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from pandas import DataFrame

from dbnd_like import PlanError, RunError, UsageError, load_run, pipeline, task
from dbnd_like.flow_control import branch, gather

TASKS = """
from pandas import DataFrame

@task
def load(orders: DataFrame, password: str = "") -> int:
    raise ValueError(f"<b>refused</b> {password} {os.environ['HOOK']}")
"""


@pytest.fixture
def received(project, monkeypatch):
    """The messages that arrive at the project's `notify` URL. One that says "refuse me" gets an error."""
    messages = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(400 if "refuse me" in messages[-1]["message"] else 200)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("HOOK", "T0kenInThePath")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        url = f"json://127.0.0.1:{server.server_port}/${{HOOK}}"
        project.write("pyproject.toml", f'[tool.dbnd]\nnotify = ["{url}"]\n[tool.dbnd.envs.prod]')
        yield messages
        server.shutdown()


def test_a_failure_is_sent_without_its_secrets(project, received, dbnd):
    project.tasks(TASKS)
    project.write("orders.csv", "a\n1")
    dbnd("run", "load", "--orders", "orders.csv", "--password", "open-sesame", "--env", "prod", code=1)
    (message,) = received
    assert (message["title"], message["type"]) == ("load failed in prod", "failure")
    assert "ValueError: <b>refused</b> *** ***" in message["message"]
    assert f"dbnd show {load_run().id}" in message["message"]
    assert "open-sesame" not in message["message"]


def test_a_run_that_cannot_start_is_sent_and_is_in_the_history(project, received, dbnd):
    project.tasks(TASKS)
    dbnd("run", "load", "--orders", "late.csv", "--dry-run", code=2)
    assert not received
    dbnd("run", "load", "--orders", "late.csv", code=2)
    assert "late.csv" in dbnd("show")
    project.tasks("import no_such_library\n@task\ndef broken(): ...", "broken.py")
    dbnd("run", "broken", code=2)
    project.write("orders.csv", "a\n1")
    dbnd("run", "load", "--orders", "orders.csv", "--executor", "none", code=2)
    causes = ["late.csv", "no_such_library", "'none' is not an executor"]
    assert [cause in one["message"] for cause, one in zip(causes, received, strict=True)] == [True] * 3
    runs = [(run["name"], run["status"]) for run in dbnd.json("runs")]
    assert runs == [("load", "failed"), ("broken", "failed"), ("load", "failed")]
    assert "no_such_library" in load_run("broken").errors[0]


def test_success_sends_nothing_and_a_refused_message_is_a_warning(received, capsys):
    @task
    def check(wanted: bool) -> int:
        assert wanted, "refuse me"
        return 1

    check.dbnd_run(True)
    assert not received
    with pytest.raises(RunError, match="refuse me"):
        check.dbnd_run(False)
    told = capsys.readouterr().err
    assert "could not be sent to URL 1 of notify" in told
    assert "T0ken" not in told


@pytest.mark.parametrize(
    ("setting", "words"),
    [('["nosuch://s3cr3t"]', "does not understand URL 1"), ('["json://${UNSET}"]', "variable UNSET"), ("3", "a list")],
)
def test_a_setting_that_could_send_nothing_is_refused(project, setting, words):
    project.write("pyproject.toml", f"[tool.dbnd]\nnotify = {setting}")
    with pytest.raises(UsageError, match=words) as raised:
        task(lambda: 1).dbnd_run()
    assert "s3cr3t" not in str(raised.value)


@pytest.mark.parametrize("options", [{}, {"executor": "processes", "jobs": 2}])
def test_handlers_are_called_once_for_what_failed(options, capfd):
    told, lock = [], threading.Lock()

    def teller(word):
        return lambda run: told.append((word, run.status, [one.name for one in run.failed], lock.locked()))

    @task(on_failure=teller("task"), retries=1)
    def invert(n: int) -> float:
        return 1 / (n % 2)

    @task(on_failure=teller("innocent task"))
    def one() -> int:
        return 1

    @pipeline(on_failure=teller("innocent pipeline"))
    def fine():
        return one()

    @pipeline(on_failure=teller("inner"))
    def inner():
        return gather(invert(branch([0, 1, 2])))

    @pipeline(on_failure=teller("outer"))
    def outer():
        return fine(), inner()

    with pytest.raises(RunError):
        outer.task().run(**options)
    assert told == [(word, "failed", ["invert[0]", "invert[2]"], False) for word in ("outer", "inner", "task")]
    assert "main process" not in capfd.readouterr().err


def test_handlers_hear_of_a_missing_input_and_cannot_hide_it(capsys):
    told = []

    async def note(run):
        told.append((load_run(run.id).status, run.tasks, run.summary()))

    @task(on_failure=note)
    def count(rows: DataFrame) -> int:
        return len(rows)

    @pipeline(on_failure=lambda run: 1 / 0)
    def job():
        return count("late.csv"), count("later.csv")

    with pytest.raises(PlanError, match="late.csv"):
        job.dbnd_run()
    ((status, tasks, summary),) = told
    assert (status, tasks, "late.csv" in summary) == ("failed", [], True)
    assert "on_failure failed too" in capsys.readouterr().err


def test_a_handler_is_no_part_of_the_key(project, dbnd):
    project.tasks("def tell(run): print(1)\n@task(on_failure=tell)\ndef one() -> int: return 1")
    project.run("one")
    project.edit("tasks.py", "print(1)", "import smtplib")
    assert project.run("one").statuses == {"one": "reused"}
