"""Real PostgreSQL, PgBouncer and FTP servers on loopback."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import pytest

from benchmarks import servers

PASSWORD = "hunter2-s3cret"


@pytest.fixture(scope="session")
def postgres_server():
    """The fields of a connection to it."""
    pytest.importorskip("psycopg")
    if not servers.initdb():
        pytest.skip("PostgreSQL is not installed: there is no `initdb`")
    with servers.postgres(PASSWORD, "fsync=off") as fields:
        yield fields


@pytest.fixture
def postgres(postgres_server):
    """The fields of a connection to an empty schema."""
    from dbnd_like.connectors.hooks.postgres import PostgresHook

    fields = {**postgres_server, "schema": f"s{uuid.uuid4().hex}", "extra": {"database": "postgres"}}
    PostgresHook(**fields).execute(f"CREATE SCHEMA {fields['schema']}")
    return fields


@pytest.fixture(scope="session")
def pgbouncer_port(postgres_server, free_port):
    """In transaction mode. The database `postgres` has one session for all clients, and `wide` has several."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        pytest.skip("PgBouncer is not installed: there is no `pgbouncer`")
    user, port = "nobody" if os.geteuid() == 0 else None, free_port()
    server = f"host=127.0.0.1 port={postgres_server['port']} dbname=postgres"
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        Path(folder, "users").write_text(f'"tester" "{PASSWORD}"\n')
        Path(folder, "ini").write_text(
            f"[databases]\npostgres = {server} pool_size=1\nwide = {server} pool_size=4\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nlogfile = log\n"
            "auth_type = plain\nauth_file = users\npool_mode = transaction\nserver_round_robin = 1\n"
        )
        log = Path(folder, "log")
        with subprocess.Popen([program, "-q", "ini"], cwd=folder, user=user) as process:
            try:
                while not log.exists() or "process up" not in log.read_text():
                    assert process.poll() is None
                    time.sleep(0.02)
                yield port
            finally:
                process.kill()


@pytest.fixture
def pgbouncer(postgres, pgbouncer_port):
    """The fields of a connection to an empty schema, through the pooler."""
    return {**postgres, "port": pgbouncer_port}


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
