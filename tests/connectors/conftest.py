"""Real PostgreSQL and FTP servers on loopback."""

import glob
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

PASSWORD = "hunter2-s3cret"


@pytest.fixture(scope="session")
def postgres_server(free_port):
    """The fields of a connection to it."""
    pytest.importorskip("psycopg")
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if not initdb:
        pytest.skip("PostgreSQL is not installed: there is no `initdb`")
    # PostgreSQL refuses to run as root, and another user cannot enter pytest's own folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            done = subprocess.run(command, cwd=folder, user=user, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr

        port = free_port()
        call("initdb", "-U", "tester", "--pwfile=password", "-A", "password", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-p {port} -h 127.0.0.1 -k '' -c fsync=off"
        call("pg_ctl", "-w", "-l", "log", "-o", options, "start")
        try:
            yield {"host": "127.0.0.1", "port": port, "login": "tester", "password": PASSWORD}
        finally:
            call("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture
def postgres(postgres_server):
    """The fields of a connection to an empty schema."""
    from dbnd_like.connectors.postgres import PostgresHook

    fields = {**postgres_server, "schema": f"s{uuid.uuid4().hex}", "extra": {"database": "postgres"}}
    PostgresHook(**fields).execute(f"CREATE SCHEMA {fields['schema']}")
    return fields


@pytest.fixture(scope="session")
def ftp_server(tmp_path_factory, free_port):
    pytest.importorskip("pyftpdlib")
    folder, port = tmp_path_factory.mktemp("ftp"), free_port()
    command = [sys.executable, "-m", "pyftpdlib", "-i", "127.0.0.1", "-p", str(port), "-d", folder, "-w"]
    log = tmp_path_factory.mktemp("ftp-log") / "log"
    with open(log, "w") as errors:
        server = subprocess.Popen([*command, "-u", "tester", "-P", PASSWORD], stderr=errors)
    try:
        while "starting FTP server" not in log.read_text():
            with pytest.raises(subprocess.TimeoutExpired):
                server.wait(0.05)
        yield folder, {"host": "127.0.0.1", "port": port, "login": "tester", "password": PASSWORD}
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def ftp(ftp_server):
    """An empty folder, and the fields of a connection that has it as its base."""
    root, fields = ftp_server
    name = uuid.uuid4().hex
    (root / name).mkdir()
    return root / name, {**fields, "extra": {"base_path": f"/{name}"}}
