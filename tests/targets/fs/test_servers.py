"""Remote files against real servers on loopback: OpenSSH, nginx and Apache."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
import zipfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import fsspec
import pandas as pd
import pytest

from dbnd_like import task
from targets import TargetError, target
from targets.sharded import Database

NGINX = """
daemon off; master_process off; pid {home}/pid; error_log stderr;
events {{}}
http {{
    access_log off; client_body_temp_path {home}/body; proxy_temp_path {home}/other; fastcgi_temp_path {home}/other;
    uwsgi_temp_path {home}/other; scgi_temp_path {home}/other;
    server {{
        listen 127.0.0.1:{port}; root {home}/files; autoindex on; dav_methods PUT DELETE; create_full_put_path on;
    }}
}}
"""
APACHE_MODULES = ("mpm_event", "authz_core", "dir", "autoindex", "dav", "dav_fs")
APACHE = (
    "".join(f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n" for name in APACHE_MODULES)
    + """
ServerName localhost
Listen 127.0.0.1:{port}
User nobody
Group nogroup
DefaultRuntimeDir {home}
PidFile {home}/pid
ErrorLog {home}/errors
DavLockDB {home}/dav
DocumentRoot {home}/files
IndexOptions FancyIndexing HTMLTable
<Directory {home}/files>
    Options Indexes FollowSymLinks
    Dav On
</Directory>
"""
)
SSHD = """
ListenAddress 127.0.0.1:{port}
HostKey {home}/key
AuthorizedKeysFile {home}/key.pub
PidFile none
StrictModes no
PasswordAuthentication no
Subsystem sftp internal-sftp
ForceCommand internal-sftp
"""


class Site(NamedTuple):
    """A folder, and its URL."""

    folder: Path
    url: str

    def write(self, name, text):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def files(self):
        return sorted(str(path.relative_to(self.folder)) for path in self.folder.rglob("*") if path.is_file())


@contextmanager
def serving(program, arguments, config, port):
    found = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
    if not found:
        pytest.skip(f"{program} is not installed")
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        home.chmod(0o777)  # Apache does not serve as root
        (home / "files").mkdir()
        (home / "config").write_text(config.format(home=home, port=port))
        if program == "sshd":
            if os.geteuid() == 0:
                os.makedirs("/run/sshd", exist_ok=True)  # it will not start as root without
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / "key"], check=True)
        with subprocess.Popen([found, *arguments, home / "config"], start_new_session=True) as server:
            try:
                while True:
                    assert server.poll() is None
                    with socket.socket() as probe:
                        if not probe.connect_ex(("127.0.0.1", port)):
                            break
                    time.sleep(0.02)
                yield home
            finally:
                server.terminate()


@pytest.fixture(scope="module")
def nginx(free_port):
    with serving("nginx", ["-e", "stderr", "-c"], NGINX, port := free_port()) as home:
        yield Site(home / "files", f"http://127.0.0.1:{port}")


@pytest.fixture(scope="module")
def apache(free_port):
    with serving("apache2", ["-DFOREGROUND", "-f"], APACHE, port := free_port()) as home:
        yield Site(home / "files", f"http://127.0.0.1:{port}")


@pytest.fixture(scope="module")
def sshd(free_port):
    with serving("sshd", ["-D", "-f"], SSHD, port := free_port()) as home:
        yield Site(home / "files", f"sftp://{getpass.getuser()}@127.0.0.1:{port}{home}/files")


@pytest.fixture
def site(request, monkeypatch):
    """An empty folder on a server. SFTP has two clients: `paramiko`, and `sshfs`, which is asynchronous."""
    server = request.getfixturevalue(request.param if request.param in ("nginx", "apache") else "sshd")
    key = str(server.folder.parent / "key")
    if request.param == "paramiko":
        pytest.importorskip("paramiko")
        fsspec.register_implementation("sftp", pytest.importorskip("fsspec.implementations.sftp").SFTPFileSystem, True)
        options = {"key_filename": key, "look_for_keys": False, "allow_agent": False}
        monkeypatch.setitem(fsspec.config.conf, "sftp", options)
    elif request.param == "sshfs":
        fsspec.register_implementation("sftp", pytest.importorskip("sshfs").SSHFileSystem, True)
        monkeypatch.setitem(fsspec.config.conf, "sftp", {"client_keys": [key], "agent_path": None, "config": None})
    (folder := server.folder / uuid.uuid4().hex).mkdir()
    folder.chmod(0o777)
    return Site(folder, f"{server.url}/{folder.name}")


def on(*names):
    return pytest.mark.parametrize("site", names, indirect=True)


on_web, on_sftp, on_all = on("nginx", "apache"), on("paramiko", "sshfs"), on("nginx", "apache", "paramiko", "sshfs")


@on_all
def test_folders_and_patterns_read_as_they_do_on_a_disk(site, cells):
    names = ["year=2023/1.csv", "year=2023/10.csv", "year=2023/2.csv", "year=a%2Fb c/it's & é.csv", "year=7/http.csv"]
    for number, name in enumerate([*names, "year=7/.hidden.csv", "_temporary/x.csv"]):
        site.write(f"d/{name}", f"n\n{number}\n")
    (site.folder / "d/empty").mkdir()
    for path in ("d", "d/", "d/*/*.csv", "d/year=2*", "d/**/1*.csv", "*/year=7/*", "d/_temp*/*"):
        assert cells(target(f"{site.url}/{path}").load()) == cells(target(site.folder / path).load()), path
    assert cells(target(f"{site.url}/d").load())["year"] == ["7", "2023", "2023", "2023", "a/b c"]
    assert not any(target(f"{site.url}/{path}").exists() for path in ("d/empty/", "none/", "none/*", "d/*.json"))
    target(f"{site.url}/d").copy_to("copy")
    assert cells(target("copy").load()) == cells(target(site.folder / "d").load())


@on_sftp
def test_links_are_followed(site, cells):
    site.write("d/1.csv", "n\n1\n")
    (site.folder / "d/2.csv").symlink_to(site.write("elsewhere/2.csv", "n\n2\n"))
    (site.folder / "d/more").symlink_to(site.write("more/3.csv", "n\n3\n").parent)
    (site.folder / "d/more/loop").symlink_to(site.folder / "d")
    assert cells(target(f"{site.url}/d").load()) == {"n": [1, 2, 3]}
    assert cells(target(f"{site.url}/d/*.csv").load()) == {"n": [1, 2]}
    (site.folder / "d/broken.csv").symlink_to("nowhere")
    with pytest.raises(TargetError, match=r"broken\.csv: it does not exist"):
        target(f"{site.url}/d").load()


@task
def total(data: pd.DataFrame) -> int:
    return int(data.n.sum())


@on_web
def test_an_edit_that_keeps_size_and_time_is_seen(site):
    seen = []
    for n in (1, 1, 2):
        os.utime(site.write("t.csv", f"n\n{n}\n"), (1e9, 1e9))
        run = total.dbnd_run(f"{site.url}/t.csv")
        seen.append((run.result, run.tasks[0].status))
    assert seen == [(1, "succeeded"), (1, "reused"), (2, "succeeded")]


@on_all
def test_a_folder_of_parts_is_written_and_replaced(site, cells):
    out = target(f"{site.url}/lake/", save_options={"parquet": {"partition_cols": ["k"]}})
    out.dump(pd.DataFrame({"n": [1, 2], "k": ["old", "a/b"]}))
    out.dump(pd.DataFrame({"n": [3, 4], "k": ["a/b", "new"]}))
    assert cells(out.load()) == {"n": [3, 4], "k": ["a/b", "new"]}
    assert site.files() == ["lake/_parts.json", "lake/k=a%2Fb/part-00000.parquet", "lake/k=new/part-00000.parquet"]


@task
def letters(count: int) -> bytes:
    return b"a" * count


@on_all
def test_a_shared_store(site):
    for status in ("succeeded", "reused"):
        run = letters.task(50_000).run(store=f"{site.url}/store")
        assert (len(run.result), run.tasks[0].status) == (50_000, status)
        shutil.rmtree(".dbnd")


@on_sftp
def test_a_write_that_is_cut_short_leaves_the_old_file(site, monkeypatch):
    def half(self, local, path, **options):
        Path(path).write_text("ha")
        raise ConnectionError("the line is down")

    site.write("t.txt", "old")
    monkeypatch.setattr(fsspec.get_filesystem_class("sftp"), "put_file", half)
    fsspec.get_filesystem_class("sftp").clear_instance_cache()  # an asynchronous one has methods of its own
    with pytest.raises(TargetError, match="the line is down"):
        target(f"{site.url}/t.txt").write("half and half")
    assert site.files() == ["t.txt"] and (site.folder / "t.txt").read_text() == "old"


@on_sftp
def test_shards_that_a_killed_writer_left_are_cleared_when_old(site):
    old, young = (site.write(f"db/t.sharded/shard-0000-{digit * 32}.arrow", "") for digit in "12")
    os.utime(old, (1e9, 1e9))
    db = Database(f"{site.url}/db")
    db.write_table("t", pd.DataFrame({"key": range(40)}), ["key"], shards=4)
    assert (old.exists(), young.exists(), len(db.read_table("t"))) == (False, True, 40)


@on("nginx")
def test_patterns_inside_an_archive(site, cells):
    with zipfile.ZipFile(site.folder / "z.zip", "w") as archive:
        for n, name in enumerate(["a.csv", "b.csv", "d/k=x/c.csv", "notes.md"]):
            archive.writestr(name, f"n\n{n}\n")
    shutil.copy(site.folder / "z.zip", ".")
    for outer in ("z.zip", f"{site.url}/z.zip"):
        assert cells(target(f"zip://*.csv::{outer}").load()) == {"n": [0, 1]}
        assert cells(target(f"zip://d::{outer}").load()) == {"n": [2], "k": ["x"]}
    assert total.dbnd_run("zip://**/*.csv::z.zip").result == 3
