"""Real S3 and PostgreSQL servers on loopback, for the benchmark and the tests."""

import glob
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

_PORTS = range(20_000, 32_000)  # below those that systems give to outgoing connections
_BLOCK = 200


def _own_ports() -> Iterator[int]:
    """Each port once, from blocks that are this process's alone for as long as it holds their first ports."""
    with ExitStack() as claims:
        for first in _PORTS[::_BLOCK]:
            try:
                claims.enter_context(socket.socket()).bind(("127.0.0.1", first))
            except OSError:
                continue
            yield from range(first + 1, first + _BLOCK)


_ports = _own_ports()


def free_port() -> int:
    """A port that stays free until a server takes it, which one that the system chose does not."""
    for port in _ports:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise OSError(f"no port is free between {_PORTS.start} and {_PORTS.stop}")


def initdb() -> str | None:
    return shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)


@contextmanager
def postgres(password: str, *settings: str) -> Iterator[dict[str, object]]:
    """Gives the fields of a connection to it."""
    # PostgreSQL refuses to run as root, and another user cannot enter the caller's own folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)

        def call(program: str, *arguments: str) -> None:
            command = [Path(initdb()).resolve().with_name(program), "-D", "data", *arguments]
            done = subprocess.run(command, cwd=folder, user=user, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr

        port = free_port()
        call("initdb", "-U", "tester", "--pwfile=password", "-A", "password", "-E", "UTF8", "--no-locale", "--no-sync")
        options = " -c ".join([f"-p {port} -h 127.0.0.1 -k ''", *settings])
        call("pg_ctl", "-w", "-l", "log", "-o", options, "start")
        try:
            yield {"host": "127.0.0.1", "port": port, "login": "tester", "password": password}
        finally:
            call("pg_ctl", "-m", "immediate", "stop")


@contextmanager
def seaweedfs(folder: Path) -> Iterator[str]:
    with starting_seaweedfs(folder) as connect, connect() as url:
        yield url


@contextmanager
def starting_seaweedfs(folder: Path) -> Iterator[Callable[[], AbstractContextManager[str]]]:
    """Start it without waiting: SeaweedFS 4.18 holds up all writes but the first until it is 15 s old.

    Within what this gives, it has the bucket `tests`, and the environment leads s3fs to it, in child processes too.
    """
    keys = {"accessKey": "test", "secretKey": "test-secret"}
    identity = {"name": "test", "credentials": [keys], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    command = ["weed", "server", "-s3", f"-dir={folder}", f"-s3.config={folder}/s3.json", "-ip=127.0.0.1"]
    command += ["-ip.bind=127.0.0.1", "-master.volumeSizeLimitMB=64", "-volume.max=200", "-master.peers=none"]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0", *(f"-{name}={port}" for name, port in ports.items())]
    url = f"http://127.0.0.1:{ports['s3.port']}"
    environment = {
        "AWS_ENDPOINT_URL": url,
        "AWS_ACCESS_KEY_ID": keys["accessKey"],
        "AWS_SECRET_ACCESS_KEY": keys["secretKey"],
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    @contextmanager
    def connect() -> Iterator[str]:
        import s3fs

        with mock.patch.dict(os.environ, environment):
            deadline = time.monotonic() + 90
            while True:
                try:
                    socket.create_connection(("127.0.0.1", ports["s3.port"]), 1).close()
                    fs = s3fs.S3FileSystem(skip_instance_cache=True)
                    fs.makedirs("tests", exist_ok=True)
                    fs.pipe("tests/ready", b"x" * 10_000)
                    break
                except OSError:
                    assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()[-3000:]
                    time.sleep(0.2)
            s3fs.S3FileSystem.clear_instance_cache()
            yield url

    with open(folder / "log", "w") as log:
        server = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, env={**os.environ, **environment})
        try:
            yield connect
        finally:
            server.kill()
            server.wait()
