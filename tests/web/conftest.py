import shutil
import threading

import pytest

from dbnd_like.web.app import create_app
from dbnd_like.web.server import open_server

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


@pytest.fixture
def client():
    return create_app().test_client()


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed: `chromium` is not on PATH")
    api.expect.set_options(timeout=30_000)
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    """A tab on a real server. The test fails if a page has an error, or asks anything of another address."""
    server = open_server(0)
    thread = threading.Thread(target=server.serve_forever, args=(0.01,), name="dbnd-ui")
    thread.start()
    address = f"http://127.0.0.1:{server.port}/"
    page = browser.new_page(base_url=address)
    faults = []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
    yield page
    page.close()
    server.shutdown()
    thread.join()
    assert not faults
