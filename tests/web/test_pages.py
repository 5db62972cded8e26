"""The server and its pages, without a browser."""

import math
import pickle
import re
import shutil
import socket
import subprocess
import sys
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest
from typer.testing import CliRunner

from dbnd_like import RunError, log_artifact, log_metric, parameter, pipeline, task
from dbnd_like.cli.app import make_app
from dbnd_like.flow_control import branch, gather
from dbnd_like.scenarios import create_scenario
from dbnd_like.web.app import create_app

PAGES = ["/", "/trials", "/metrics", "/scenarios"]


@task
def measured(value: object = 1) -> int:
    log_metric("value", value)
    return 1


def test_the_command_serves_on_loopback_and_creates_nothing(project):
    command = [sys.executable, "-m", "dbnd_like", "ui", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            printed, address = re.search(r"(http://127\.0\.0\.1:\d+)(?:/\?key=\S+)?", server.stdout.readline()).group(
                0, 1
            )
            browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
            browser.open(printed).close()
            for path in PAGES:
                assert b" yet</h2>" in browser.open(address + path).read()
        finally:
            server.terminate()
    assert not list(project.root.iterdir())


def test_a_taken_port_a_missing_store_and_a_missing_extra_are_explained(monkeypatch):
    def complaint(*arguments):
        outcome = CliRunner().invoke(make_app(), ["ui", *map(str, arguments)])
        assert outcome.exit_code == 2
        return outcome.stderr

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another with --port" in complaint("--port", taken.getsockname()[1])
    assert "there is no store at nowhere" in complaint("--store", "nowhere")
    monkeypatch.setitem(sys.modules, "flask", None)
    assert "[ui]" in complaint()


def test_other_hosts_and_methods_are_refused(client):
    run = measured.dbnd_run()
    for path in [*PAGES, "/runs/last", "/static/live.js", "/nothing"]:
        for host in ("other.test", "localhost.other.test:8765", "127.0.0.1.other.test"):
            response = client.get(path, headers={"Host": host})
            assert (response.status_code, run.id in response.text, "project" in response.text) == (400, False, False)
    for path in [*PAGES, "/runs/last"]:
        assert client.get(path, headers={"Host": "localhost:9000"}).status_code == 200
        assert {client.open(path, method=method).status_code for method in ("POST", "PUT", "DELETE")} == {405}


def test_odd_addresses_get_a_page_or_a_not_found(client):
    measured.dbnd_run()
    for query in ("page=0", "page=x", f"page={10**30}", "call=-5", "call=0&item=9", "name=%00", "config=x&id=y"):
        assert {client.get(f"{path}?{query}").status_code for path in [*PAGES, "/runs/last"]} == {200}
    for path in ("/runs/nothing", "/runs/last/artifact", "/runs/last/artifact?call=0&number=3", "/?status=odd"):
        assert client.get(path).status_code == 404


class Pickled:
    def __reduce__(self):
        return print, ("was unpickled",)


def test_nothing_is_unpickled_and_secrets_stay_masked(client, capsys):
    @task(token=parameter(secret=True))
    def login(token: str) -> object:
        print(token)
        return Pickled()

    pickle.loads(pickle.dumps(Pickled()))
    assert "was unpickled" in capsys.readouterr().out
    login.dbnd_run("correct-horse")
    capsys.readouterr()
    text = client.get("/runs/last").text
    assert "Pickled" in text
    assert "***" in text and "correct-horse" not in text
    assert "was unpickled" not in capsys.readouterr().out


def test_a_picture_is_shown_and_any_other_artifact_is_a_download(project, client):
    @task
    def draw() -> int:
        for name in ("plot.png", "plot.svg", "report.html"):
            log_artifact(name, project.write(name, name))
        return 1

    draw.dbnd_run()
    assert client.get("/runs/last").text.count('<img src="/runs/') == 1
    answers = [client.get(f"/runs/last/artifact?call=0&number={number}", buffered=True) for number in range(3)]
    assert [answer.data for answer in answers] == [b"plot.png", b"plot.svg", b"report.html"]
    assert [answer.mimetype for answer in answers] == ["image/png", *["application/octet-stream"] * 2]
    shutil.rmtree(project / ".dbnd/objects")
    assert "no longer in the store" in client.get("/runs/last").text


def test_runs_come_a_page_at_a_time(client):
    ids = [measured.dbnd_run().id for _ in range(53)]
    pages = [re.findall(r'href="/runs/([\w-]+)"', client.get(f"/?page={page}").text) for page in (1, 2)]
    assert pages == [ids[:2:-1], ids[2::-1]]
    [second] = re.findall(r'href="(.*)" rel="next"', client.get("/").text)
    measured.dbnd_run()
    assert re.findall(r'href="/runs/([\w-]+)"', client.get(f"/{second}".replace("&amp;", "&")).text) == pages[1]


def test_items_are_listed_by_what_differs_and_a_failed_one_has_its_long_text(client, dbnd):
    @task
    def answer(model: str, request: dict) -> int:
        return 1 // request["id"]

    @pipeline
    def each():
        return gather(answer("large", branch([{"prompt": "why " * 99 + "not", "id": number} for number in (1, 0)])))

    with pytest.raises(RunError):
        each.dbnd_run()
    listed = client.get("/runs/last").text
    assert "request={" in listed and "model=" not in listed
    assert "why why not', 'id': 0}" in dbnd("show", "last", "answer[1]")


def test_a_store_that_lies_in_no_project_is_shown_alone(project, tmp_path):
    measured.task().run(store=tmp_path / "loose")
    create_scenario(measured, name="of this project")
    text = create_app(str(tmp_path / "loose")).test_client().get("/scenarios").text
    assert "this store lies in none" in text and "of this project" not in text


def test_a_filter_names_what_it_filters_by(client):
    measured.dbnd_run()
    assert '<option value="gone" selected>' in client.get("/?name=gone").text


def test_another_store_and_one_that_is_deleted_or_damaged(project):
    run = measured.task().run(store="elsewhere")
    client = create_app("elsewhere").test_client()
    assert run.id in client.get("/").text
    for file in (project / "elsewhere").glob("catalogue.sqlite*"):  # its log may hold every page
        file.write_text("not a database" * 100)
    assert "cannot read" in client.get("/").text
    shutil.rmtree(project / "elsewhere")
    assert "No runs yet" in client.get("/").text


@pytest.mark.parametrize(
    ("values", "points"),
    [
        ([0], 1),
        ([5, 5], 2),
        ([-1e-320, 1e-320], 2),
        ([1e16, 1e16 + 2], 2),
        ([-1e299, 1e299], 2),
        ([1, math.nan, math.inf, None, "text \udcff", 10**400, 2], 2),
        (["text"], 0),
    ],
)
def test_any_metric_can_be_charted(client, values, points):
    for value in values:
        measured.dbnd_run(value)
    heights = re.findall(r'cy="([^"]+)"', client.get("/metrics").text)
    assert len(heights) == points
    assert all(12 <= float(height) <= 172 for height in heights)


def test_a_metric_of_a_fan_out_is_its_mean(client):
    @pipeline
    def each():
        return gather(measured(branch([1, 2, 6])))

    each.dbnd_run()
    assert "3 (mean of 3)" in client.get("/metrics").text


def test_many_calls_of_one_task_share_a_box(client):
    @pipeline
    def loop():
        return [measured(number) for number in range(200)]

    loop.dbnd_run()
    text = client.get("/runs/last").text
    assert (text.count('class="box '), "200 ran" in text) == (1, True)
    assert re.search(r"<dd[^>]*>150<", client.get("/runs/last?call=150&item=").text)
