"""The example of a batch of prompts, against its own server."""

import runpy
import shutil
import subprocess
import sys
import threading
import time
from http import HTTPStatus
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
CONCURRENCY = 12
COMMAND = ("label_reviews", "--set", "count=80")


@pytest.fixture
def server(project, monkeypatch):
    shutil.copy(EXAMPLES / "prompt_batch.py", project.root)
    with runpy.run_path(str(EXAMPLES / "model_server.py"))["ModelServer"](0) as server:
        monkeypatch.setenv("MODEL_URL", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_only_the_calls_in_flight_at_a_kill_are_paid_twice(project, server):
    with subprocess.Popen([sys.executable, "-m", "dbnd_like", "run", *COMMAND], stderr=subprocess.DEVNULL) as first:
        while len(server.bill) < 3 * CONCURRENCY and first.poll() is None:
            time.sleep(0.005)
        first.kill()
    assert 3 * CONCURRENCY <= len(server.bill) < 79

    resumed = project.run(*COMMAND)
    assert sum(resumed.result["labels"].values()) == len(server.bill) == 79
    assert resumed.result["refused"] == ["Good or bad? Review 13"] and "1 item failed" in resumed.stderr
    assert (paid := server.bill.total()) <= 79 + CONCURRENCY
    assert server.refusals[HTTPStatus.SERVICE_UNAVAILABLE] == 8

    project.edit("prompt_batch.py", "    response = await", "    print('asking')\n    response = await")
    server.refusals.clear()
    for flags in (["--keep-task", "ask"], []):
        assert project.run(*COMMAND, *flags).result == resumed.result
    assert (server.bill.total(), server.refusals) == (paid, {HTTPStatus.BAD_REQUEST: 2})
