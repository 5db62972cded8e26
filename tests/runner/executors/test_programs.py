"""Programs as steps: what they print, and files that are named after their item."""

import sys
from pathlib import Path

import pytest

from dbnd_like import PlanError, RunError

PROGRAMS = """
import asyncio, subprocess

def python(code): return [sys.executable, "-Sc", f"import sys; {code}"]

@task
def convert(n: int) -> int:
    print("before", n, flush=True)
    subprocess.run(python(f"print('out', {n})"))
    print("between", flush=True)
    status = os.system(f"echo shell {n}&& exit 3")
    kept = subprocess.check_output(python("print('private')"))
    subprocess.run(python(f"sys.exit('bad header {n}')"), check=n == 1)
    return status

@task
async def awaited() -> int:
    return await (await asyncio.create_subprocess_exec(*python("print('awaited')"))).wait()

@pipeline
def job(): return gather(convert(branch([0, 1]))), awaited()

@task
def captured(password: str):
    subprocess.run(python(f"print('x' * 300_000); sys.exit('refused {password}')"), check=True, capture_output=True)

@task
def chatty(password: str):
    subprocess.run(python(f"print('x' * 300_000); print('{password}', 'end')"), stdout=sys.__stdout__)

@task
def leave_running():
    subprocess.Popen([sys.executable, "-c", "import tasks; tasks.wait_for('go'); print('late', flush=True); tasks.mark('alive')"])
"""


def test_what_a_program_prints_is_shown_once_and_kept_with_its_task(load, anywhere, capfd, dbnd):
    with pytest.raises(RunError) as raised:
        load(PROGRAMS).job.task().run(**anywhere)
    run, shown = raised.value.run, capfd.readouterr()
    for n in (0, 1):
        assert run[f"convert[{n}]"].log == f"before {n}\nout {n}\nbetween\nshell {n}\nbad header {n}\n"
        assert (shown.out.count(f"out {n}\n"), shown.err.count(f"bad header {n}\n")) == (1, 1)
    assert run["awaited"].log == "awaited\n"
    assert "printed\n  before 1\n" in dbnd("show").replace("| ", "").replace("│ ", "")


def test_it_is_bounded_and_masked_and_the_task_still_always_runs(load, capfd):
    tasks = load(PROGRAMS)
    log = tasks.chatty.dbnd_run("open-sesame")["chatty"].log
    assert log.endswith("*** end\n")
    assert len(log) < 70_000
    assert capfd.readouterr().out.count("x") == 300_000
    with pytest.raises(RunError, match=r"exit status 1.\nrefused \*\*\*"):
        tasks.captured.dbnd_run("open-sesame")
    runs = [tasks.convert.dbnd_run(0) for _ in range(2)]
    assert runs[1]["convert"].reason.startswith("starts a subprocess")
    assert runs[1].result == (3 if sys.platform == "win32" else 3 << 8)


def test_a_program_that_outlives_the_run_can_still_print(project, write, until):
    import subprocess

    write(PROGRAMS)
    with open("log.txt", "w") as log:
        subprocess.run([sys.executable, "-m", "dbnd_like", "run", "leave_running"], stdout=log, stderr=log, check=True)
    project.write("go", "")
    until(lambda: (project / "alive").exists() and "late" in (project / "log.txt").read_text())


PAGES = """
@task(page=output[Path])
def render(shop: dict, page: Path) -> None:
    page.write_text(f"{shop['units']} units")

@task
def path_of(shop: dict) -> str: return f"by_task/{shop['name'].lower()}.txt"

@task
def names(pages: list[Path]) -> list[str]: return [page.name for page in pages]

@pipeline
def site(shops: list, page: str = "pages/{shop[name]}.txt"):
    shop = branch(shops)
    given = {"node": lambda: path_of(shop), "f-string": lambda: f"{shop}.txt"}.get(page, lambda: page)()
    return names(gather(render(shop, page=given)))
"""
SHOPS = [{"name": "North", "units": 3}, {"name": "St. Ives", "units": 4}]


def test_a_file_takes_its_name_from_the_item(load, anywhere):
    site = load(PAGES).site
    assert site.task(SHOPS).run(**anywhere).result == ["North.txt", "St. Ives.txt"]
    Path("pages/St. Ives.txt").unlink()
    assert {task.status for task in site.task(SHOPS).run(**anywhere).tasks} == {"reused"}
    assert Path("pages/St. Ives.txt").read_text() == "4 units"


def test_a_name_from_another_task_or_from_set(load):
    site = load(PAGES).site
    site.dbnd_run(SHOPS, "node")
    assert Path("by_task/north.txt").read_text() == "3 units"
    site.task(SHOPS).run(set={"render.page": "{shop[units]:03}/index.txt"})
    assert Path("004/index.txt").read_text() == "4 units"


@pytest.mark.parametrize(
    ("name", "page", "error", "words"),
    [
        ("../up", "pages/{shop[name]}.txt", RunError, "unfit for a file's name"),
        ("..", "pages/{shop[name]}/a.txt", RunError, "unfit for a file's name"),
        ("North", "pages/{shop[name]}.txt", RunError, "are both written to"),
        ("a", "pages/{shop[nmae]}.txt", RunError, "cannot fill in {shop.nmae.}: KeyError"),
        ("a", "pages/{shp}.txt", PlanError, "Did you mean 'shop'"),
        ("a", "pages/all.txt", PlanError, "such as {shop}"),
        ("a", "f-string", PlanError, "takes a plain string"),
    ],
)
def test_a_name_that_will_not_do(load, name, page, error, words):
    with pytest.raises(error, match=words):
        load(PAGES).site.dbnd_run([SHOPS[0], {"name": name, "units": 0}], page)
    assert not Path("up.txt").exists()
