import os
from contextlib import suppress

import pytest

from dbnd_like.connectors.errors import HookError
from dbnd_like.connectors.hooks.file_stores import FtpHook, LocalStorageHook, S3Hook


@pytest.fixture(params=["local", "ftp", "s3"])
def hook(request, project):
    if request.param == "local":
        return LocalStorageHook(extra={"base_path": str(project / "base")})
    if request.param == "ftp":
        return FtpHook(**request.getfixturevalue("ftp")[1])
    bucket, base = request.getfixturevalue("s3").removeprefix("s3://").split("/")
    return S3Hook(login="test", password="test-secret", extra={"bucket": bucket, "base_path": base})


def test_files_are_written_listed_and_read(hook):
    for path in ("/a10.csv", "a2.csv", "/deep/er/d[1] é*.bin", "/a2.csv"):
        hook.write_bytes(path, path.encode() + b"\r\n\0")
    assert hook.list_directory("/") == ["/a2.csv", "/a10.csv", "/deep"]
    (path,) = hook.list_directory("deep/er/")
    assert hook.read_bytes(path) == "/deep/er/d[1] é*.bin\r\n\0".encode()
    assert hook.read_bytes("/deep/../a2.csv") == b"/a2.csv\r\n\0"
    assert (hook.exists("/deep/er"), hook.exists("/none/x")) == (True, False)
    with pytest.raises(HookError, match=r"cannot read /none\.csv"):
        hook.read_bytes("/none.csv")
    with pytest.raises(HookError, match="Not a directory"):
        hook.list_directory("/a2.csv")
    with suppress(HookError):
        hook.write_bytes("/a10.csv?versionId=1", b"another file")
    assert hook.read_bytes("/a10.csv") == b"/a10.csv\r\n\0"


def test_a_pattern_finds_files_and_no_folders(hook):
    for path in ("/a10.csv", "/a2.csv", "/b.txt", "/.lock.csv", "/old.csv/c.csv", "/old.csv/er/d.csv"):
        hook.write_bytes(path, b"x")
    assert hook.glob("/*.csv") == ["/a2.csv", "/a10.csv"]
    assert hook.glob("**/*.csv", "old.csv") == hook.glob("*/**") == ["/old.csv/c.csv", "/old.csv/er/d.csv"]
    assert hook.glob(".*") == ["/.lock.csv"]
    assert hook.glob("none/*") == []


def test_appending_starts_a_file_or_adds_to_it(hook):
    for line in (b"one\r\n", b"two\n"):
        hook.write_bytes("/new/lines.txt", line, append=True)
    assert hook.read_bytes("/new/lines.txt") == b"one\r\ntwo\n"


def test_a_file_appears_only_if_its_block_succeeds(hook):
    with hook as files, files.open("/a.txt", "w") as file:
        file.write("é\n")
    with pytest.raises(KeyError), hook.open("/a.txt", "wb") as file:
        file.write(b"half")
        raise KeyError
    assert hook.open("/a.txt").read() == "é\n"


def test_a_path_never_leaves_the_base(hook):
    for path in ("..", "../x", "/../x", "//a/../../x", "a\\..\\..\\x", "a\r\nNOOP"):
        for use in (hook.read_bytes, hook.list_directory, lambda path: hook.write_bytes(path, b"")):
            with pytest.raises(HookError, match=r"outside the connection's base|is not a path"):
                use(path)


def test_nor_does_a_link(project):
    secret = project.write("base-private/secret", "kept")
    hook = LocalStorageHook(extra={"base_path": str(project / "base")})
    hook.write_text("/a", "")
    os.symlink(secret.parent, project / "base/link")
    for use in (hook.read_bytes, lambda path: hook.write_bytes(path, b"")):
        with pytest.raises(HookError, match="outside the connection's base"):
            use("/link/secret")
    assert secret.read_text() == "kept"


def test_ftp_with_tls_does_not_fall_back_to_plain_text(ftp):
    with pytest.raises(HookError, match="ftp: cannot list /: 500"):
        FtpHook(**{**ftp[1], "extra": {"tls": True}}).list_directory()
