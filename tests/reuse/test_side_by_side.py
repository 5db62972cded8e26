"""Calls that overlap, and share a scratch file or a generator that their code does not show."""

import asyncio
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from dbnd_like import RunError, pipeline, task

NOISE = stats.norm()


@task
def numbers():
    yield from range(4)


def test_async_calls_do_not_read_each_others_scratch_file():
    @task(concurrency=4)
    async def echo(number):
        Path("scratch.txt").write_text(str(number))
        await asyncio.sleep(0.02)
        return int(Path("scratch.txt").read_text())

    assert pipeline(lambda: echo(numbers())).dbnd_run().result == [0, 1, 2, 3]


def test_programs_take_turns_at_the_file_that_their_command_writes():
    Path("echo.py").write_text("import sys, time; open(sys.argv[2], 'w').write(sys.argv[3]); time.sleep(0.1)")

    @task(concurrency=4, cache=True)
    def echo(number):
        subprocess.run([sys.executable, "echo.py", "--output", "scratch.txt", str(number)], check=True)
        return int(Path("scratch.txt").read_text())

    assert pipeline(lambda: echo(numbers())).dbnd_run().result == [0, 1, 2, 3]


def test_a_generator_inside_a_librarys_object_is_drawn_from_in_order_and_moves_on_when_reused():
    @task(concurrency=4)
    def draw(number):
        time.sleep(0.02 * (4 - number))
        return NOISE.rvs()

    flow = pipeline(lambda: draw(numbers()))
    *expected, following = stats.norm().rvs(5, random_state=3)
    for status in ("succeeded", "reused"):
        NOISE.random_state = 3
        run = flow.dbnd_run()
        assert (run.result, run.tasks[-1].status, NOISE.rvs()) == (expected, status, following)


def test_the_items_that_take_a_tasks_generator_draw_one_stream():
    @task
    def make():
        return np.random.default_rng(5)

    @task(concurrency=4)
    def draw(number, generator):
        return generator.random()

    np.random.seed(1)
    assert pipeline(lambda: draw(numbers(), make())).dbnd_run().result == list(np.random.default_rng(5).random(4))


def test_one_generator_in_several_items_is_refused():
    @task
    def trials():
        generator = np.random.default_rng(0)
        yield from ((number, generator) for number in range(2))

    with pytest.raises(RunError, match="yields one random generator in several items"):
        trials.dbnd_run()


@pytest.mark.parametrize(
    ("hint", "written", "reading"),
    [
        ("str", "model.txt", "open(model).read()"),
        ("Path", "models/last.txt", "model.read_text()"),
        ("str", "models/last.csv", "duckdb.read_csv('models/*.csv', header=False).fetchall()[0][0]"),
    ],
)
@pytest.mark.parametrize("spelling", ["", ".lower()"])
def test_a_file_is_read_before_the_next_call_replaces_it(project, hint, written, reading, spelling):
    project.tasks(f"""
        import duckdb, time

        @task
        def train(rate: int) -> {hint}:
            os.makedirs("models", exist_ok=True)
            Path({written!r}{spelling}).write_text(str(rate))
            return {hint}({written!r})

        @task
        def score(model: {hint}) -> int:
            time.sleep(0.1)  # so that the next `train` overtakes it
            return int({reading})

        @pipeline
        def sweep(rates: list[int]):
            return [score(train(rate)) for rate in rates]
    """)
    for rates in ([1, 2, 3], [1, 2, 3], [1, 5, 3]):
        assert project.run("sweep", "--set", f"rates={rates}", "-j", "2").result == rates
        assert (project / written).read_text() == "3"


# Keeps a task back until a file has some text. Another program looks, so that the file is no dependency of the task.
WAITING = """
    import subprocess, sys, time

    def wait_for(name, text):
        program = "import os, time\\nwhile open(os.environ['N']).read() != os.environ['T']: time.sleep(0.01)"
        subprocess.run([sys.executable, "-c", program], env={**os.environ, "N": name, "T": text}, check=True)
"""


def test_a_write_that_overtakes_the_read_of_an_input_is_refused_once(project):
    project.write("state.txt", "1")
    project.tasks(f"""{WAITING}
    @task(cache=True)
    def slow() -> int:
        wait_for("state.txt", "100")
        return 0

    @task
    def use(extra: int) -> int:
        return int(Path("state.txt").read_text()) + extra

    @task
    def advance() -> None:
        Path("STATE.txt".lower()).write_text("100")  # a name that the code does not spell out

    @pipeline
    def flow():
        result = use(slow())
        advance()
        return result
    """)
    assert "advance used state.txt too soon" in project.dbnd("run", "flow", "-j", "2").stderr
    project.edit("tasks.py", 'wait_for("state.txt", "100")', "time.sleep(0.2)")
    for number in (2, 3):
        project.write("state.txt", str(number))
        assert project.run("flow", "-j", "2", "--force-task", "slow").result == number


def test_items_that_hand_on_one_file_name_are_refused_if_they_meet(project):
    project.write("model.txt", "")
    project.tasks(f"""{WAITING}
    from dbnd_like.flow_control import branch, gather

    @task
    def train(rate: int) -> str:
        if rate == 2:
            wait_for("scoring.txt", "yes")
        Path("model.txt").write_text(str(rate))
        return "model.txt"

    @task
    def score(model: str) -> int:
        Path("scoring.txt").write_text("yes")
        wait_for(model, "2")
        return int(Path(model).read_text())

    flow = pipeline(lambda: gather(score(train(branch([1, 2])))))
    """)
    project.write("scoring.txt", "")
    assert "model.txt changed after train[0] wrote it for score[0]" in project.dbnd("run", "flow", "-j", "2").stderr


@pytest.mark.parametrize(
    ("change", "look"),
    [
        ("shutil.rmtree('PARTS'.lower())", "not os.path.exists('parts/old.txt')"),
        ("Path('new.txt').write_text('')", "bool(glob.glob('*.txt'))"),
    ],
)
def test_a_task_finds_a_folder_as_a_slower_earlier_one_leaves_it(project, change, look):
    project.write("parts/old.txt", "")
    project.tasks(f"""
        import glob, shutil, time

        @task
        def change() -> None:
            time.sleep(0.5)
            {change}

        @task
        def is_changed() -> bool:
            return {look}

        flow = pipeline(lambda: (change(), is_changed())[1])
    """)
    assert project.run("flow", "-j", "2").result is True


def test_a_file_that_whoever_first_misses_it_makes_may_come_from_a_later_call(project):
    project.write("signal.txt", "")
    project.tasks(f"""{WAITING}
    @task
    def look_up(number: int) -> str:
        if number == 0:
            wait_for("signal.txt", "made")
        if not os.path.exists("table.txt"):
            Path("TABLE.txt".lower()).write_text("ab")
            subprocess.run([sys.executable, "-c", "open('sig' + 'nal.txt', 'w').write('made')"])
        return Path("table.txt").read_text()[number]

    flow = pipeline(lambda: [look_up(0), look_up(1)])
    """)
    assert project.run("flow", "-j", "2").result == ["a", "b"]


# How a step adds its `word` to something, and how the last task reads all the words.
BUILT_UP = {
    "a report": ("with open(OUT / 'report.md', 'a') as file: file.write(word)", "(OUT / 'report.md').read_text()"),
    "a file that is read and written": (
        "old = STATE.read_text() if STATE.exists() else ''; STATE.write_text(old + word)",
        "STATE.read_text()",
    ),
    "a database": (
        "with connect() as db: db.execute('insert into words values (?)', [word])",
        "''.join(row[0] for row in connect().execute('select * from words'))",
    ),
    "a database that a helper is given": (
        "with opened('other.db') as db: db.execute('insert into words values (?)', [word])",
        "''.join(row[0] for row in opened('other.db').execute('select * from words'))",
    ),
    "a folder": ("(OUT / f'{word}.txt').write_text(word)", "''.join(sorted(one.stem for one in OUT.iterdir()))"),
}
STEPS = """
    import sqlite3, time
    OUT = Path("out")
    STATE = OUT / "state.json"

    def connect():
        db = sqlite3.connect("words.db")
        db.execute("create table if not exists words(word)")
        return db

    def opened(path):
        db = sqlite3.connect(path)
        db.execute("create table if not exists words(word)")
        return db

    @task
    def step(word: str, seconds: float) -> None:
        time.sleep(seconds)
        {adding}

    @task
    def words() -> str:
        with open("readings.log", "a") as file:
            file.write("x")
        return {reading}

    flow = pipeline(lambda: (step("a", 0.5), step("b", 0), words())[-1])
"""


@pytest.mark.parametrize("case", BUILT_UP)
def test_tasks_that_spell_out_one_file_are_in_order_from_the_first_run(project, case):
    (project / "out").mkdir()
    project.tasks(STEPS.format(adding=BUILT_UP[case][0], reading=BUILT_UP[case][1]))
    run = project.run("flow", "-j", "2")
    assert (run.result, (project / "readings.log").read_text()) == ("ab", "x")
    assert ("the calls of step take turns" in run.stderr) == (case != "a folder")


def test_lines_that_are_appended_out_of_order_are_refused_once(project):
    project.tasks("""
        import time

        @task
        def step(word: str, seconds: float) -> None:
            time.sleep(seconds)
            with open("WORDS.txt".lower(), "a") as file:
                file.write(word)

        flow = pipeline(lambda: [step("a", 0.5), step("b", 0)])
    """)
    assert "step_2 used words.txt too soon" in project.dbnd("run", "flow", "-j", "2").stderr
    for _ in range(2):
        (project / "words.txt").unlink()
        project.run("flow", "-j", "2")
        assert (project / "words.txt").read_text() == "ab"


def test_calls_that_write_files_of_their_own_in_one_folder_run_side_by_side(project):
    project.write("out/a.txt", "")
    project.write("out/b.txt", "")
    project.tasks(f"""{WAITING}
    OUT = Path("out")

    @task
    def write(own: str, other: str) -> None:
        (OUT / f"{{own}}.txt").write_text("done")
        with open(f"out/{{own}}.csv", "w") as file:
            file.write("a.b")
        wait_for("OUT/%s.txt".lower() % other, "done")

    flow = pipeline(lambda: [write("a", "b"), write("b", "a")])
    """)
    assert len(project.run("flow", "-j", "2", timeout=60).ran) == 2


def test_calls_whose_helper_makes_a_missing_file_run_side_by_side(project):
    for name in ("a.txt", "b.txt", "table.csv"):
        project.write(name, "")
    project.tasks(f"""{WAITING}
    def table():
        if not os.path.exists("table.csv"):
            Path("table.csv").write_text("rows")

    @task
    def work(own: str, other: str) -> None:
        table()
        Path("%s.txt" % own).write_text("done")
        wait_for("%s.txt" % other, "done")

    flow = pipeline(lambda: [work("a", "b"), work("b", "a")])
    """)
    assert len(project.run("flow", "-j", "2", timeout=60).ran) == 2


def test_a_path_that_tasks_hand_on_counts_as_spelled_out(project):
    project.tasks("""
        import time

        @task
        def start() -> str:
            Path("weights.txt").write_text("1")
            return "weights.txt"

        @task
        def double(path: str) -> str:
            Path(path).write_text(Path(path).read_text() * 2)
            return path

        @task
        def score(path: str) -> str:
            time.sleep(0.2)
            return Path(path).read_text()

        @pipeline
        def flow():
            path = start()
            return [score(path), score(double(path))]
    """)
    assert project.run("flow", "-j", "2").result == ["1", "11"]


def test_a_folder_that_native_code_writes_twice_is_left_as_by_the_later_call(project):
    project.tasks("""
        import pyarrow as pa, pyarrow.dataset as ds

        @task
        def write(number: int) -> None:
            table = pa.table({"n": [number]})
            ds.write_dataset(table, "lake", format="csv", existing_data_behavior="delete_matching")

        flow = pipeline(lambda: [write(1), write(2)])
    """)
    for _ in range(3):
        project.run("flow", "-j", "2")
        assert (project / "lake/part-0.csv").read_text().split()[-1] == "2"
