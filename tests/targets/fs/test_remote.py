import gzip
import re
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pandas as pd
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from pandas.testing import assert_frame_equal

from targets import Chunks, TargetError, target

FRAME = pd.DataFrame({"k": ["007", "b"], "n": [1, 2]})


@pytest.fixture
def web():
    """A server without ranges. `pages` maps a path to (content, ETag); `asked` lists the requests."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.asked.append(self.command)
            content, tag = server.pages.get(self.path.partition("?")[0], (b"", None))
            self.send_response(403 if "private" in self.path else 200 if content else 404)
            self.send_header("Content-Length", len(content))
            server.path = self.path
            if "encoded" in self.path:
                self.send_header("Content-Encoding", "gzip")
            if tag:
                self.send_header("ETag", tag)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content)

        do_GET = do_HEAD

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.pages, server.asked, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", ["t.csv.gz", "d[1].parquet", "t.xlsx", "t.csv.zip", "t.feather"])
def test_s3_in_and_out(s3, name):
    file = target(f"{s3}/{name}")
    assert not file.exists()
    file.dump(FRAME)
    assert_frame_equal(file.load(), FRAME)


def test_s3_marks_are_never_from_a_cache(s3):
    import s3fs

    target(f"{s3}/d/t.csv").write("a\n1\n")
    [before] = target(f"{s3}/d").parts()
    assert before.mark and target(before.path).parts() == [before]
    s3fs.S3FileSystem(skip_instance_cache=True).pipe(f"{s3}/d/t.csv", b"a\n2\n")
    assert target(f"{s3}/d").parts()[0].mark == target(before.path).parts()[0].mark != before.mark


@pytest.mark.parametrize("where", ["s3", "memory"])
def test_remote_folders(request, cells, tmp_path, where):
    root = request.getfixturevalue("s3") if where == "s3" else f"memory://{tmp_path.name}"
    out = target(f"{root}/d/", save_options={"parquet": {"partition_cols": ["k"]}})
    out.dump(pd.DataFrame({"k": ["old"], "n": [0]}))
    out.dump(FRAME)
    target(f"{root}/d/_temporary/x.parquet").write("junk")
    for path in ("d", "d/", "d/*/*.parquet", "d/k=*"):
        assert cells(target(f"{root}/{path}").load()) == cells(FRAME)


def test_a_pattern_in_a_url_whose_container_comes_before_its_host(tmp_path):
    class Containers(MemoryFileSystem):
        """Spells its URLs as Azure does."""

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(re.sub(r"^containers://([^@]+)@[^/]+", r"/\1", path))

    fsspec.register_implementation("containers", Containers, clobber=True)
    root = f"containers://{tmp_path.name}@account.example"
    for name in ("1.csv", "d/k=a/2.csv"):
        target(f"{root}/{name}").write("n\n1\n")
    assert target(f"{root}/*.csv").load(list) == [{"n": 1}]
    assert target(f"{root}/d/*/*.csv").load(list) == [{"n": 1, "k": "a"}]


def test_a_failed_write_publishes_nothing(s3):
    def failing():
        yield FRAME
        raise ValueError("broken")

    target(f"{s3}/t.csv").write("old")
    for name in ("t.csv", "new.csv"):
        with pytest.raises(TargetError, match="broken"):
            target(f"{s3}/{name}").dump(Chunks(failing()))
    assert target(s3).read() == "old"


def test_http(web, project):
    target("t.parquet").dump(FRAME)
    web.pages = {"/t.parquet": ((project / "t.parquet").read_bytes(), '"v1"'), "/weak.csv": (b"a\n1\n", 'W/"v1"')}
    file = target(f"{web.url}/t.parquet?download=a.b")
    assert [part.mark for part in file.parts()] == ["v1"]
    assert web.asked == ["HEAD"]
    assert_frame_equal(file.load(), FRAME)
    assert target(f"{web.url}/weak.csv").parts()[0].mark is None
    assert not target(f"{web.url}/absent.csv").exists()


@pytest.mark.parametrize(("name", "cause"), [("absent", "does not exist"), ("private", "403"), ("bad", "line 2")])
def test_credentials_stay_out_of_errors(web, name, cause):
    web.pages = {"/bad.csv": (b"a,b\n1\n", None)}
    file = target(web.url.replace("//", "//kim:hunter2@") + f"/{name}.csv?token=s3cret")
    with pytest.raises(TargetError, match=cause) as caught:
        file.load()
    shown = "".join(traceback.format_exception(caught.value)) + repr(file)
    assert "hunter2" not in shown and "s3cret" not in shown


def test_a_gzip_file_that_is_declared_as_the_transfer_encoding(web):
    web.pages = dict.fromkeys(["/encoded.csv.gz", "/encoded.csv"], (gzip.compress(b"a\n1\n"), None))
    assert [target(web.url + name).load(list) for name in web.pages] == [[{"a": 1}]] * 2


def test_a_signed_query_is_sent_as_it_is_spelled(web):
    web.pages = {"/t.csv": (b"a\n1\n", None)}
    target(f"{web.url}/t.csv?sig=a%2Fb%3A::c").load()
    assert web.path == "/t.csv?sig=a%2Fb%3A::c"


def test_ftp(project, ftp):
    for name in ("d/open/1.csv", "d/shut/2.csv", "d/open/.hidden/3.csv"):
        project.write(name, "a\n1\n")
    (project / "d/open/empty").mkdir()
    ftp.shut("d/shut")
    ftp.shut("d/open/.hidden")
    url = ftp.url
    target(f"{url}/new/t.parquet").dump(FRAME)
    assert_frame_equal(target(f"{url}/new").load(), FRAME)
    lake = target(f"{url}/lake/", save_options={"parquet": {"partition_cols": ["k"]}})
    lake.dump(FRAME)
    lake.dump(FRAME[1:])
    assert lake.load(list) == [{"n": 2, "k": "b"}] and not (project / "lake/k=007").exists()
    assert len(target(f"{url}/d/open").load()) == len(target(f"{url}/d/o*/*.csv").load()) == 1
    for path, cause in [("d", "shut cannot be listed"), ("d/*/*.csv", "shut cannot"), ("d/open/?.csv", "query")]:
        with pytest.raises(TargetError, match=cause):
            target(f"{url}/{path}").load()
