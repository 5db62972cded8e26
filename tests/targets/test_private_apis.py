"""Each of these fails if another project changes what it never promised. Then mend `targets/private_apis.py`."""

import io
import json
import threading
from ftplib import error_perm
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import duckdb
import fsspec
import pytest
import xlsxwriter
import yaml
from python_calamine import CalamineWorkbook

from targets import private_apis


@pytest.fixture
def web():
    """A file system and a server that answers `/NNN` with that status. `seen` lists the PUTs."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(int(self.path[1:]))
            self.send_header("Location", "/200")
            self.end_headers()

        do_HEAD = do_GET

        def do_PUT(self):
            seen.append((self.headers["X-Team"], self.rfile.read(int(self.headers["Content-Length"]))))
            self.do_GET()

        def log_message(self, *arguments):
            pass

    seen = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield fsspec.filesystem("http", headers={"X-Team": "a"}), f"http://127.0.0.1:{server.server_port}", seen
        server.shutdown()


def test_is_local():
    assert private_apis.is_local(fsspec.filesystem("file")) and not private_apis.is_local(fsspec.filesystem("http"))


def test_an_fsspec_file_is_told_and_reopened(s3):
    fs = fsspec.filesystem("s3")
    fs.pipe(f"{s3}/a", b"abc")
    with fs.open(f"{s3}/a") as file, private_apis.reopened_without_cache(file) as again:
        assert private_apis.is_fsspec_file(file) and not private_apis.is_fsspec_file(io.BytesIO())
        assert again.read() == b"abc" and again.cache.name == "none"


def test_ftp_list(project, ftp):
    project.write("shut/a", "")
    ftp.shut("shut")
    fs, _ = fsspec.url_to_fs(ftp.url)
    private_apis.ftp_list(fs, "/")
    with pytest.raises(error_perm):
        private_apis.ftp_list(fs, "/shut")


def test_http_failure(web):
    fs, url, _ = web
    with pytest.raises(FileNotFoundError) as raised:
        fs.info(f"{url}/403")
    assert private_apis.http_failure(raised.value).status == 403


def test_http_headers(web):
    assert private_apis.http_headers(web[0]) == {"X-Team": "a"}


def test_http_request(web):
    fs, url, seen = web
    assert private_apis.http_request(fs, "PUT", f"{url}/303", b"abc") == (303, "/200")
    assert seen == [("a", b"abc")]
    with pytest.raises(Exception) as raised:
        private_apis.http_request(fs, "PUT", f"{url}/409", b"")
    assert raised.value.status == 409


@pytest.mark.parametrize(
    ("write", "cell"), [(private_apis.write_exact_number, 0.1 + 0.2), (private_apis.write_exact_text, "<r>a</r>")]
)
def test_a_cell_is_written_exactly(write, cell):
    with xlsxwriter.Workbook("t.xlsx") as book:
        write(book.add_worksheet(), 0, 0, cell)
    assert CalamineWorkbook.from_path("t.xlsx").get_sheet_by_index(0, load_merged_cells=False).to_python() == [[cell]]


@pytest.mark.parametrize(("text", "expected"), [("{}\n{}", True), ("{", False)])
def test_is_extra_json(text, expected):
    with pytest.raises(json.JSONDecodeError) as raised:
        json.loads(text)
    assert private_apis.is_extra_json(raised.value) is expected


def test_yaml_loader():
    shown = []
    loader = private_apis.yaml_loader(
        lambda tag, spelling: "tag:yaml.org,2002:str" if spelling == "NO" else tag,
        lambda mapping: shown.append([key.value for key, _ in mapping.value]),
    )
    assert yaml.load("- &a {x: NO}\n- &b {<<: *a, y: 1}\n- {<<: *b}", loader)[2] == {"x": "NO", "y": 1}
    assert shown == [["x"], ["<<", "y"], ["<<"]]


def test_is_too_deep_yaml():
    with pytest.raises(yaml.MarkedYAMLError) as raised:
        list(yaml.parse("[" * 5_000, yaml.CSafeLoader))
    has_limit = raised.value.problem_mark.index < 5_000  # an old parser reads on to the end
    assert private_apis.is_too_deep_yaml(raised.value) == has_limit


def test_is_unknown_column():
    with pytest.raises(duckdb.Error) as raised:
        duckdb.connect().sql("SELECT 1 AS amount").filter("amount > amonut")
    assert [private_apis.is_unknown_column(raised.value, name) for name in ("amonut", "amount")] == [True, False]
