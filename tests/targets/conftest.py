import threading
from types import SimpleNamespace

import pandas as pd
import pytest

from targets import limits, target


@pytest.fixture
def load(project):
    """Load text as the file `name`, with pandas' options."""

    def load(text, hint=pd.DataFrame, name="data.csv", **options):
        project.write(name, text if isinstance(text, bytes) else text.encode())
        return target(name, load_options={name.rpartition(".")[2]: options}).load(hint)

    return load


@pytest.fixture
def cells():
    """A frame as lists by column, with None for what is missing."""
    return lambda frame: {
        name: [None if pd.isna(cell) is True else cell for cell in column.tolist()] for name, column in frame.items()
    }


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Makes a file of a few kilobytes a large one."""
    monkeypatch.setattr(limits, "BLOCK_BYTES", 300)


@pytest.fixture
def ftp(project):
    """A server of the project's folder. `shut(folder)` takes away all rights there."""
    servers = pytest.importorskip("pyftpdlib.servers")
    from pyftpdlib import authorizers, handlers

    users = authorizers.DummyAuthorizer()
    users.add_user("kim", "secret", str(project / "."), "elradfmw")
    server = servers.FTPServer(("127.0.0.1", 0), type("Handler", (handlers.FTPHandler,), {"authorizer": users}))
    done = threading.Event()

    def serve():
        while not done.is_set():
            server.ioloop.loop(0.01, blocking=False)

    (thread := threading.Thread(target=serve)).start()
    yield SimpleNamespace(
        url=f"ftp://kim:secret@127.0.0.1:{server.address[1]}",
        shut=lambda folder: users.override_perm("kim", str(project / folder), "", recursive=True),
    )
    done.set()
    thread.join()
    server.close_all()
