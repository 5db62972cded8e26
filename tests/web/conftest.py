import shutil
import socket
import threading
from contextlib import ExitStack

import pytest

from dbnd_like.web.app import create_app
from dbnd_like.web.server import open_server

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-gpu"]


@pytest.fixture
def client():
    return create_app().test_client()


@pytest.fixture(scope="module")
def tab():
    """One for all tests, because opening one costs as much as a test. Its pages refresh ten times as often."""
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed: `chromium` is not on PATH")
    api.expect.set_options(timeout=30_000)
    with socket.create_server(("127.0.0.1", 0)) as listener, api.sync_playwright() as playwright:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page(base_url=address)
        page.add_init_script("const later = setTimeout; window.setTimeout = (call, pause) => later(call, pause / 10);")
        faults = []
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        yield page, listener, faults


@pytest.fixture
def serve():
    """Starts a real server, and gives its port and key."""
    with ExitStack() as stack:

        def start(store=None):
            server, key = open_server(0, store)
            thread = threading.Thread(target=server.serve_forever, args=(0.01,), name="dbnd-ui")
            thread.start()
            stack.callback(thread.join)
            stack.callback(server.shutdown)
            return server.port, key

        yield start


@pytest.fixture
def page(request, tab, serve, monkeypatch):
    """The tab, on the server of this project, or of the `recorded` one if the test takes that.

    The test fails if a page has an error, or asks anything of another address.
    """
    page, listener, faults = tab
    with monkeypatch.context() as patch:
        patch.setattr(socket, "create_server", lambda address: listener.dup())
        serve(str(request.getfixturevalue("recorded")) if "recorded" in request.fixturenames else None)
    faults.clear()
    yield page
    page.goto("about:blank")
    assert not faults
