"""What goes wrong most easily on Windows. All of it holds on every system, unless it is marked."""

import asyncio
import errno
import importlib
import os
import shutil
import socket
import subprocess
import sys
import threading

import pandas as pd
import pytest

from dbnd_like import RunError, pipeline, task
from targets import TargetError, system, target
from targets.fs.locks import Locks, hold_folder

LOOKS = {
    "exists": "os.path.exists('flag')",
    "isfile": "os.path.isfile('flag')",
    "lexists": "os.path.lexists('flag')",
    "isdir": "os.path.isdir('folder')",
    "by_keyword": "os.path.exists(path='flag')",
    "imported": "exists('flag')",
    "renamed": "is_folder('folder')",
    "passed_on": "any(map(exists, ['flag']))",
    "pathlib": "Path('flag').exists()",
    "globbed": "bool(glob.glob(os.path.join('folder', '*.txt')))",
    "copied": "Path(shutil.copy2('n.txt', 'copy.txt')).read_text() == 'new'",
    "copied_tree": "Path(shutil.copytree('data', 'copies', dirs_exist_ok=True), 'n.txt').read_text() == 'new'",
    "variable": "'ONLY_LATER' in os.environ",
}


@pytest.fixture
def load(project, monkeypatch):
    monkeypatch.syspath_prepend(project.root)

    def load(source):
        project.tasks(source)
        importlib.invalidate_caches()
        return importlib.import_module("tasks")

    return load


def outcome(function, *arguments, **options):
    run = function.task(*arguments).run(**options)
    return run.result, run.tasks[0].status


@pytest.mark.parametrize("look", LOOKS.values(), ids=LOOKS)
def test_each_way_to_look_at_the_system_is_seen(project, load, monkeypatch, look):
    imports = "import glob, shutil\nfrom os.path import exists, isdir as is_folder\n"
    tasks = load(f"{imports}@task\ndef looks() -> bool:\n    return {look}")
    for name in ("n.txt", "data/n.txt"):
        project.write(name, "old")
    assert outcome(tasks.looks) == (False, "succeeded")
    assert outcome(tasks.looks) == (False, "reused")
    for name in ("n.txt", "data/n.txt", "flag", "folder/a.txt"):
        project.write(name, "new")
    monkeypatch.setenv("ONLY_LATER", "1")
    assert outcome(tasks.looks) == (True, "succeeded")


@pytest.mark.parametrize("call", ["os.path.abspath('x')", "os.path.realpath('x')", "getcwd()"])
def test_a_path_made_absolute_depends_on_the_folder(project, load, monkeypatch, call):
    tasks = load(f"from os import getcwd\n@task\ndef where() -> bool:\n    return 'inner' in {call}")
    assert outcome(tasks.where)[0] is False
    monkeypatch.chdir(project.write("inner/file", "").parent)
    assert outcome(tasks.where)[0] is True


def test_an_edit_that_keeps_size_and_mtime_is_seen(project, load):
    tasks = load("@task\ndef read() -> str:\n    return Path('n.txt').read_text()")
    path = project.write("n.txt", "1")
    before = path.stat()
    while system.changed_at(str(project.write("later", "")), (project / "later").stat()) < before.st_ctime_ns + 50e6:
        pass  # only then is its digest remembered
    assert outcome(tasks.read)[0] == "1"
    with open(path, "r+") as file:
        file.write("2")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert outcome(tasks.read)[0] == "2"


def test_an_event_loop_is_no_network_but_its_connections_are():
    async def greet(port):
        if port:
            _, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.close()
        return await asyncio.to_thread(int, "1")

    @task
    def awaits(port: int) -> int:
        return asyncio.run(greet(port))

    with socket.create_server(("127.0.0.1", 0)) as server:
        for port, status in [(0, "reused"), (server.getsockname()[1], "succeeded")]:
            assert [outcome(awaits, port)[1] for _ in range(2)] == ["succeeded", status]


def test_line_ends_are_no_change_of_code(project):
    source = b'from dbnd_like import task\n@task\ndef text() -> str:\n    return """a\nb"""\n'
    project.write("tasks.py", source)
    assert project.run("text").ran == ["text"]
    project.write("tasks.py", source.replace(b"\n", b"\r\n"))
    assert (project.run("text").ran, project.run("text").result) == ([], "a\nb")


@pytest.mark.parametrize("steps", [["t"], ["t", ""], ["t", "*", "*.csv"], ["t", "**", "*.csv"]])
def test_the_systems_own_separator_keeps_partition_columns(project, steps):
    project.write("t/k=a/1.csv", "n\n1\n")
    project.write("t/k=b/1.csv", "n\n2\n")
    project.write("t/k=b/_temporary/1.csv", "n\n3\n")
    for path in (os.path.join(*steps), os.path.join(project.root, *steps)):
        assert target(path).load(pd.DataFrame).to_dict("list") == {"n": [1, 2], "k": ["a", "b"]}


def test_a_local_file_may_be_named_by_its_url(project):
    assert target(project.write("a.txt", "text").as_uri()).read() == "text"


def test_partitions_stay_apart_whatever_their_values(project):
    values = ["a", "a.", "a ", "A", "b:c", "d\\e", "f*", "nul", "é"]
    target("t" + os.sep, save_options={"parquet": {"partition_cols": ["k"]}}).dump(
        pd.DataFrame({"k": values, "n": range(len(values))})
    )
    assert list(target("t").load(pd.DataFrame).sort_values("n").k) == values


def test_any_text_goes_through_the_command_line_and_a_worker(project):
    project.tasks("@task\ndef echo(text: str) -> str:\n    print(text)\n    return text")
    text = r"C:\new\*.py %PATH% ~ é→"
    command = [sys.executable, "-m", "dbnd_like", "run", "echo", "--set", f"text={text}", "-j", "2"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.stdout.decode() == f"[echo] {text}\n{text}\n", done.stderr


def test_a_file_is_replaced_once_its_reader_lets_go(project):
    file = open(project.write("a.txt", "old"))
    threading.Timer(0.05, file.close).start()
    target("a.txt").write("new")
    assert (project / "a.txt").read_text() == "new"


def test_asking_about_a_lock_keeps_nobody_from_it():
    done = threading.Event()

    def ask(locks):
        while not done.wait(0.0001):
            locks.is_held("key")

    with Locks("locks") as ours, Locks("locks") as theirs:
        (asker := threading.Thread(target=ask, args=(theirs,))).start()
        try:
            for _ in range(200):
                assert ours.acquire("key") and theirs.is_held("key") and not theirs.acquire("key")
                ours.release("key")
        finally:
            done.set()
            asker.join()


def test_writers_of_a_folder_take_turns_and_leave_nothing(project):
    counter = project.write("folder/count", "0")

    def add():
        for _ in range(10):
            with hold_folder(str(counter.parent)):
                counter.write_text(str(int(counter.read_text()) + 1))

    threads = [threading.Thread(target=add) for _ in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert (counter.read_text(), os.listdir("folder")) == ("30", ["count"])


def test_exports_whose_names_differ_in_case_do_not_overwrite_each_other(project):
    if not (project.write("out/a.txt", "").parent.with_name("OUT")).exists():
        assert len(export_twice("out/a.txt", "OUT/a.txt").result) == 2
        shutil.rmtree("OUT")
        os.symlink("out", "OUT")  # as if this disk took no notice of case
    with pytest.raises(RunError, match="both written to"):
        export_twice("out/a.txt", "OUT/a.txt")
    assert (project / "out/a.txt").read_text() == "first"


def export_twice(one, other):
    @task
    def text(word: str) -> str:
        return word

    return pipeline(lambda: [text("first", result=one), text("second", result=other)]).dbnd_run()


@pytest.mark.posix
def test_a_file_system_without_locks_is_named(project, dbnd, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    project.tasks("@task\ndef one() -> int:\n    return 1")
    monkeypatch.setattr("fcntl.fcntl", refuse)
    assert "its file system has no locks. Give --store a folder on a local disk" in dbnd("run", "one", code=2)


@pytest.mark.windows
@pytest.mark.parametrize("name", ["12:30.txt", "nul.txt", "a?.txt", "out./a.txt", "COM1/a.txt"])
def test_a_name_that_windows_would_misread_is_refused(name):
    with pytest.raises(TargetError, match="Windows allows no file or folder named"):
        target(name).write("text")
    assert not os.listdir()


@pytest.mark.windows
def test_an_export_that_another_program_holds_is_an_error_and_is_written_next_time(project):
    @task
    def text(word: str) -> str:
        return word

    text.task("old", result="a.txt").run()
    with open("a.txt"), pytest.raises(RunError, match="another program has it open"):
        text.task("new", result="a.txt").run()
    text.task("new", result="a.txt").run()
    assert (project / "a.txt").read_text() == "new"


@pytest.mark.windows
def test_case_does_not_matter_in_paths_and_variables(project, load, monkeypatch):
    tasks = load("@task\ndef read(path: Path) -> str:\n    return path.read_text() + os.getenv('Suffix', '')")
    path = str(project.write("a.txt", "a"))
    assert outcome(tasks.read, path) == ("a", "succeeded")
    monkeypatch.chdir(str(project.root).swapcase())
    assert outcome(tasks.read, "a.txt") == ("a", "reused")
    monkeypatch.setenv("sUFFIX", "b")
    assert outcome(tasks.read, path.replace(":\\", "://")) == ("ab", "succeeded")


@pytest.mark.windows
def test_a_network_path_is_no_local_disk(project):
    from targets.system import windows

    assert system.is_on_local_disk(str(project / "new"))
    assert not any(map(windows.is_on_local_disk, [r"\\server\share\store", r"\\?\UNC\server\share\store"]))
