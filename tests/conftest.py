"""Every test works in an empty project of its own."""

import compileall
import functools
import io
import json
import os
import shutil
import subprocess
import sys
import textwrap
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
from typer.testing import CliRunner

from benchmarks import servers

POSIX_FIXTURES = {"s3_server", "system_file"}
HEADER = """\
import os
from pathlib import Path
from dbnd_like import task, pipeline, parameter, output
"""


class Project:
    """A folder, and the `dbnd` command run in it as a new process."""

    def __init__(self, root):
        self.root = root

    def __truediv__(self, name):
        return self.root / name

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return path

    def tasks(self, source, name="tasks.py"):
        """Write a module with the usual imports."""
        return self.write(name, HEADER + textwrap.dedent(source))

    def edit(self, name, old, new):
        path = self.root / name
        assert old in path.read_text("utf-8")
        path.write_bytes(path.read_text("utf-8").replace(old, new).encode())

    def python(self, *arguments, env=None, cwd=None, timeout=120):
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=cwd or self.root,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
        )

    def dbnd(self, *arguments, **options):
        return self.python("-m", "dbnd_like", *arguments, **options)

    def run(self, *arguments, code=0, **options):
        """`dbnd run --json`, checked for its exit code."""
        process = self.dbnd("run", *arguments, "--json", **options)
        assert process.returncode == code, process.stderr
        return Report(process)


class Report:
    def __init__(self, process):
        self.json = json.loads(process.stdout)
        self.stderr = process.stderr
        self.result = self.json["result"]
        self.statuses = {task["name"]: task["status"] for task in self.json["tasks"]}
        self.reasons = {task["name"]: task["reason"] for task in self.json["tasks"]}
        self.ran = [name for name, status in self.statuses.items() if status == "succeeded"]


class Command:
    """`dbnd`, in this process."""

    def __call__(self, *arguments, code=0):
        from dbnd_like.cli.app import make_app

        outcome = CliRunner().invoke(make_app(), list(map(str, arguments)), catch_exceptions=False)
        assert outcome.exit_code == code, outcome.output
        return outcome.stderr if code else outcome.stdout

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"), parse_constant=pytest.fail)


def pytest_sessionstart():
    """Tests start hundreds of processes, which should not each compile the packages."""
    for package in ("dbnd_like", "targets"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A test for another system is left out, and not skipped."""
    for item in items:
        if POSIX_FIXTURES.intersection(item.fixturenames):
            item.add_marker("posix")
    foreign = "posix" if sys.platform == "win32" else "windows"
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(foreign)])
    items[:] = [item for item in items if not item.get_closest_marker(foreign)]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    root = Path(os.path.realpath(tmp_path)) / "project"
    root.mkdir()
    monkeypatch.chdir(root)
    for name in [name for name in os.environ if name.startswith("DBND_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # tests edit files faster than a .pyc can tell
    monkeypatch.setattr(sys, "path", sys.path[:])
    loaded = set(sys.modules)
    yield Project(root)
    for name in sys.modules.keys() - loaded:  # another test may have a module of the same name
        spec = getattr(sys.modules[name], "__spec__", None)
        if repr(f"{root}{os.sep}")[1:-1] in repr(spec):
            del sys.modules[name]


@pytest.fixture
def dbnd():
    return Command()


@pytest.fixture
def system_file(monkeypatch):
    """`system_file("/proc/x", text)` makes this process read that text there."""
    texts, real_open = {}, open

    def opener(file, *arguments, **options):
        return (
            io.StringIO(texts[file])
            if isinstance(file, str) and file in texts
            else real_open(file, *arguments, **options)
        )

    monkeypatch.setattr("builtins.open", opener)
    return texts.__setitem__


@pytest.fixture(scope="session")
def free_port():
    return servers.free_port


@pytest.fixture(scope="session", autouse=True)
def s3_starting(request, tmp_path_factory):
    """If a test is sure to need the server, it starts with the session, and warms up while other tests run."""
    with ExitStack() as stack:
        start = functools.cache(lambda: stack.enter_context(servers.starting_seaweedfs(tmp_path_factory.mktemp("s3"))))
        if shutil.which("weed") and any("s3_server" in item.fixturenames for item in request.session.items):
            start()
        yield start


@pytest.fixture(scope="session")
def s3_server(s3_starting):
    pytest.importorskip("s3fs")
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not installed: `weed` is not on PATH")
    connect = s3_starting()
    with connect() as url:
        yield url


@pytest.fixture
def s3(s3_server):
    """The URL of an empty prefix."""
    return f"s3://tests/{uuid.uuid4().hex}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI allows no skips: {report.longrepr}"
    return report
