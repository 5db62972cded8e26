import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest

from dbnd_like import DbndError, pipeline, task
from dbnd_like.store import opening


@task
def letters(count: int) -> bytes:
    return b"a" * count


@task(cache=False)
def length(content: bytes) -> int:
    return len(content)


@pipeline
def flow():
    return length(letters(50_000))


@pytest.fixture(params=["s3", "file"])
def url(request, tmp_path):
    return request.getfixturevalue("s3") if request.param == "s3" else f"file://{tmp_path}/shared[1]"


def files(url, below=""):
    fs, path = fsspec.url_to_fs(url)
    fs.invalidate_cache()
    return fs, fs.find(f"{path}/{below}")


def on_a_new_machine(project, url, invocation=None, **options):
    shutil.rmtree(project / ".dbnd", ignore_errors=True)
    return (invocation or flow.task()).run(store=url, **options)


def test_a_teammates_checkout_reuses_results_and_their_files(project, s3, tmp_path):
    project.write("pyproject.toml", f'[tool.dbnd]\nstore = "{s3}"')
    project.write("words.txt", "word ")
    project.tasks("""
        @task(copy=output[Path])
        def repeat(copy: Path) -> None:
            copy.write_text(Path("words.txt").read_text() * 2000)

        @task
        def count(copy: Path) -> int:
            return len(copy.read_text().split())

        @pipeline
        def flow():
            return count(repeat())
    """)
    theirs = shutil.copytree(project.root, tmp_path / "theirs")
    assert project.run("flow", "-j", "2").ran == ["repeat", "count"]
    report = project.run("flow", cwd=theirs)
    assert (report.result, report.ran) == (2000, [])
    assert (theirs / "outputs/repeat/copy").read_text() == "word " * 2000
    assert not [name for name in files(s3)[1] if "sqlite" in name]


def test_two_machines_at_once_duplicate_work_and_leave_a_sound_result(project, write, tmp_path):
    write("""
        @task(cache=True)
        def draw(meeting: str = parameter(significant=False)) -> str:
            mark(f"{meeting}/{os.path.basename(os.getcwd())}")
            for name in "ab":  # a listing would be a dependency, and depends on who comes first
                wait_for(f"{meeting}/{name}")
            return os.urandom(20_000).hex()
    """)
    (tmp_path / "meeting").mkdir()
    checkouts = [shutil.copytree(project.root, tmp_path / name) for name in "ab"]
    arguments = ("draw", "--set", f"meeting={tmp_path}/meeting", "--store", f"file://{tmp_path}/shared")
    with ThreadPoolExecutor() as pool:
        drawn = {one.result for one in pool.map(lambda folder: project.run(*arguments, cwd=folder), checkouts)}
    third = project.run(*arguments)
    assert (len(drawn), third.result in drawn, third.ran) == (2, True, [])


@pytest.mark.parametrize("part", ["objects", "records"])
@pytest.mark.parametrize("damage", [lambda content: content[:-9], lambda content: content[::-1]])
def test_damage_is_a_miss_and_is_mended(project, url, part, damage):
    flow.task().run(store=url)
    fs, names = files(url, part)
    for name in names:
        fs.pipe_file(name, damage(fs.cat_file(name)))
    for status in ("succeeded", "reused"):
        run = on_a_new_machine(project, url)
        assert (run.result, run.tasks[0].status) == (50_000, status)


def test_a_damaged_final_result_is_computed_again(project, url):
    letters.task(9000).run(store=url)
    fs, (name,) = files(url, "objects")
    fs.pipe_file(name, fs.cat_file(name)[::-1])
    assert on_a_new_machine(project, url, letters.task(9000)).result == b"a" * 9000


def test_all_the_damaged_files_of_one_result_are_mended_at_once(project, tmp_path):
    import numpy as np

    @task
    def columns():
        return {"a": np.zeros(1_000_000), "b": np.ones(1_000_000)}

    @task(cache=False)
    def add(table) -> float:
        return float(table["a"].sum() + table["b"].sum())

    @pipeline
    def both():
        return add(columns())

    both.task().run(store=(url := f"file://{tmp_path}/shared"))
    fs, names = files(url, "objects")
    assert len(names) == 3
    for name in names:
        fs.pipe_file(name, b"x" * fs.size(name))
    for status in ("succeeded", "reused"):
        run = on_a_new_machine(project, url, both.task())
        assert (run.result, run.tasks[0].status) == (1_000_000, status)


def test_machines_that_read_different_files_each_keep_a_record(project, url):
    @task
    def read() -> str:
        with open("local.txt") as file:
            return file.read()

    seen = []
    for text in ("mine", "yours", "mine", "yours"):
        project.write("local.txt", text)
        run = on_a_new_machine(project, url, read.task())
        seen.append((run.result, run.tasks[0].status))
    assert seen == [("mine", "succeeded"), ("yours", "succeeded"), ("mine", "reused"), ("yours", "reused")]


def test_fetching_chunks_does_not_count_as_a_task_using_the_network(project, s3):
    import pandas as pd

    from targets import Chunks

    @task
    def pieces() -> Chunks[pd.DataFrame]:
        yield from (pd.DataFrame({"x": range(n, 1000)}) for n in range(2))

    @task
    def rows(table: Chunks[pd.DataFrame]) -> int:
        return sum(map(len, table))

    pieces.task().run(store=s3)
    both = pipeline(lambda: rows(pieces()))
    assert on_a_new_machine(project, s3, both.task()).result == 1999
    assert [one.status for one in both.task().run(store=s3).tasks] == ["reused", "reused"]


def test_a_store_out_of_reach_fails_before_any_task_and_hides_its_password(project, free_port):
    with pytest.raises(DbndError, match=r"cannot open the store ftp://.*127\.0\.0\.1.* Check the address") as caught:
        flow.task().run(store=f"ftp://me:hunter2@127.0.0.1:{free_port()}/results")
    assert "hunter2" not in str(caught.value)


def test_a_newer_format_is_refused(project, tmp_path):
    (tmp_path / "dbnd-store.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(DbndError, match="written by a newer dbnd_like"):
        flow.task().run(store=f"file://{tmp_path}")


def test_a_store_that_takes_no_writes_costs_only_reuse(tmp_path, capfd):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/objects").write_text("in the way")
    assert flow.task().run(store=f"file://{tmp_path}/shared", jobs=2).result == 50_000
    assert "the result of letters is not kept for later runs: cannot" in capfd.readouterr().err


def test_a_folder_on_a_network_share_gets_no_sqlite_file(tmp_path, monkeypatch):
    share = tmp_path.resolve() / "team share"
    point = str(share).replace(" ", "\\040")
    (tmp_path / "mounts").write_text(f"/dev/a / ext4 rw 0 0\nserver:/x {point} nfs4 rw 0 0\n")
    monkeypatch.setattr(opening, "_MOUNTS", tmp_path / "mounts")
    flow.task().run(store=share / "store")
    assert sorted(one.name for one in (share / "store").iterdir()) == ["dbnd-store.json", "objects", "records"]
