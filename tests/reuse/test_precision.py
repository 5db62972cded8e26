"""What must not cost a task its reuse, what must, and what is refused because it cannot be given."""

import functools
import os
import random
import time
from datetime import date, datetime, timedelta
from pathlib import Path

import pytest

from dbnd_like import PlanError, RunError, log_metric, pipeline, task


def statuses(run):
    return [one.status for one in run.tasks]


class Timer:
    def __enter__(self):
        self.began = time.time()

    def __exit__(self, *error):
        print(time.time() - self.began)


def stamp():
    return datetime.now().isoformat()


def timed():
    with Timer():
        return 1


def logged():
    print(stamp(), time.strftime("%X"))
    log_metric("at", time.time())
    return 1


def waited():
    deadline = time.time() + 0.001
    while time.time() < deadline:
        pass
    return 1


def cut_off():
    return time.time() - 86400 < 5


def named():
    return f"report-{stamp()}"


def branched():
    if date.today().weekday() < 7:
        return 1


def since_midnight():
    now = datetime.now()
    return now - now.replace(hour=0) < timedelta(1)


@pytest.mark.parametrize("body", [timed, logged, waited])
def test_a_reading_of_the_clock_that_ends_in_a_message_or_a_duration(body):
    assert [statuses(task(body).dbnd_run()) for _ in range(2)] == [["succeeded"], ["reused"]]


@pytest.mark.parametrize("body", [cut_off, named, branched, since_midnight])
def test_any_other_reading_of_the_clock(body):
    task(body).dbnd_run()
    assert task(body).dbnd_run().tasks[0].reason.startswith("reads the clock (")


def test_a_task_depends_on_the_part_of_a_constant_that_it_names(project):
    project.tasks("""
        import types
        CFG = {"model": types.SimpleNamespace(depth=1, name="a"), "title": "one"}
        @task
        def fit(): return CFG["model"].depth + CFG.get("bonus", 0)
    """)
    project.run("fit")
    project.edit("tasks.py", '"a"), "title": "one"', '"b"), "title": "two"')
    assert project.run("fit").ran == []
    project.edit("tasks.py", "depth=1", "depth=2")
    assert project.run("fit").reasons["fit"] == 'constant CFG["model"].depth changed (tasks)'
    project.edit("tasks.py", '"title"', '"bonus": 5, "title"')
    assert project.run("fit").result == 7


def test_a_plot_style_counts_for_the_tasks_that_draw(project):
    pytest.importorskip("matplotlib")
    project.tasks("""
        import matplotlib.pyplot as plt, pandas as pd
        def set_up(): plt.rcParams["lines.linewidth"] = 3
        set_up()  # random.seed(1) is not called
        @task
        def total(): return int(pd.Series([1, 2]).sample(1).sum())
        @task
        def width(): return pd.DataFrame({"a": [1]}).plot().lines[0].get_linewidth()
        @pipeline
        def both(): return total(), width()
    """)
    project.run("both", env={"MPLBACKEND": "agg"})
    project.edit("tasks.py", "= 3", "= 4")
    report = project.run("both", env={"MPLBACKEND": "agg"})
    assert (report.ran, report.result[1]) == (["width"], 4)


def test_equal_tensors_and_models_have_one_digest(project):
    pytest.importorskip("torch")
    project.tasks("""
        import torch
        @task(cache=False)
        def make():
            torch.manual_seed(0)
            return torch.nn.Linear(2, 2), torch.ones(3, dtype=torch.bfloat16)[::2], torch.tensor(1)
        @task
        def size(made): return len(made)
        @pipeline
        def flow(): return size(make())
    """)
    project.run("flow")
    assert project.run("flow").ran == ["make"]


def test_equal_calls_share_a_result_only_if_nothing_is_left_to_chance():
    square, draw = task(lambda n: n * n), task(lambda: random.SystemRandom().random())
    assert statuses(pipeline(lambda: [square(2), square(2)]).dbnd_run()) == ["succeeded", "reused"]
    draws = pipeline(lambda: [draw(), draw(), draw()])
    first = draws.dbnd_run().result
    assert len(set(first)) == 3 and draws.dbnd_run().result == first


@functools.cache
def read(name):
    return Path(name).read_text()


def test_each_task_depends_on_what_it_took_from_a_memo_and_the_memo_is_left_alone(project):
    read.cache_clear()
    for name in "abc":
        project.write(name, name)
    one = task(lambda name: read("c") + read(name))
    flow = pipeline(lambda: [one("a"), one("b")])
    assert flow.dbnd_run().result == ["ca", "cb"]
    assert statuses(flow.dbnd_run()) == ["reused", "reused"] and read.cache_info().currsize == 3
    project.write("a", "A")
    stale = flow.dbnd_run()
    assert (stale.result, statuses(stale)) == (["ca", "cb"], ["succeeded", "reused"])  # as plain calls give
    read.cache_clear()
    assert flow.dbnd_run().result == ["cA", "cb"]


def test_a_path_that_a_class_of_the_project_takes_is_not_read_for_that(project):
    project.write("out/keep.txt", "")
    project.tasks("""
        import polars

        class Folder:
            def __init__(self, path):
                self.path = path

            def save(self, name):
                polars.DataFrame({"a": [1]}).write_csv(f"{self.path}/{name}")

        @task
        def t() -> int:
            Folder("out").save("rows.csv")
            return 1
    """)
    assert (project.run("t").ran, project.run("t").ran) == (["t"], [])


def test_a_large_folder_is_looked_through_and_named_once(project):
    for number in range(200):
        project.write(f"many/{number}.txt", str(number))

    @task
    def one(folder: Path, number: int):
        return (folder / f"{number}.txt").read_text()

    flow = pipeline(lambda: [one("many", number) for number in range(200)])
    flow.dbnd_run()
    assert sum(file.stat().st_size for file in (project / ".dbnd").glob("catalogue*")) < 2_000_000
    project.write("many/150.txt", "new")
    assert flow.dbnd_run().result[150] == "new"


def test_a_secret_that_a_task_puts_in_the_environment_is_not_kept_but_loaded_again(project):
    project.write("key.txt", "zebra-crossing-42")
    project.tasks("""
        @task
        def load():
            os.environ["SERVICE"] = open("key.txt").read()
            return 0
        @task
        def use(after: int, n: int): return len(os.environ["SERVICE"]) + n
        @pipeline
        def flow(n: int = 0): return use(load(), n)
    """)
    project.run("flow")
    assert project.run("flow").ran == []
    report = project.run("flow", "--set", "n=1", "-j", "2")
    assert (report.result, report.reasons["load"]) == (18, "use has to run, and needs what this one changes")
    assert not any(b"zebra" in file.read_bytes() for file in (project / ".dbnd").rglob("*") if file.is_file())


def test_a_pipeline_may_not_set_a_library_up_between_calls(project):
    project.tasks("""
        import csv
        @task
        def limit(): return csv.field_size_limit()
        @pipeline
        def flow():
            first = limit()
            csv.field_size_limit(5)
            return first
    """)
    assert "the pipeline sets csv up (tasks.py:11) after it calls limit" in project.run("flow", code=2).stderr


@pytest.mark.parametrize(
    "change",
    [
        "with mock.patch.object(rates, 'rate', lambda: 4):",
        "with mock.patch('math.pi', 3):",
        "for LOCAL.bonus in (1, 2):",
    ],
)
def test_a_pipeline_may_not_patch_what_a_task_uses(project, change):
    project.write("rates.py", "def rate(): return 2")
    project.tasks(f"""
        import math, threading, rates
        from unittest import mock
        LOCAL = threading.local()
        @task
        def price(): return rates.rate() * math.pi + getattr(LOCAL, "bonus", 0)
        @pipeline
        def flow():
            found = []
            {change}
                found.append(price())
            return found
    """)
    process = project.dbnd("run", "flow")
    assert process.returncode == 2 and " after " in process.stderr


def test_a_pipeline_may_not_rewrite_a_file_that_a_called_task_opens():
    show = task(lambda: open("rate.txt").read())

    @pipeline
    def sweep(rates):
        return [Path("rate.txt").write_text(rate) and show() for rate in rates]

    assert sweep.dbnd_run(["1"]).result == ["1"]
    with pytest.raises(RunError, match="the pipeline writes rate.txt after it calls"):
        sweep.dbnd_run(["1", "2"])


def test_tasks_that_are_methods_share_their_object(project):
    project.tasks("""
        class Model:
            @task
            def fit(self, n: int):
                self.n = n
                return 0
            @task
            def predict(self, after: int, m: int): return self.n * m
        MODEL = Model()
        @pipeline
        def flow(m: int = 1): return MODEL.predict(MODEL.fit(3), m)
    """)
    assert [project.run("flow", "--set", f"m={m}", "-j", "2").result for m in (1, 2)] == [3, 6]


def test_a_pipeline_may_not_draw_after_a_task_that_draws():
    draw = task(lambda: random.random())

    @pipeline
    def flow():
        random.seed(1)
        return draw(), random.random()

    with pytest.raises(RunError, match="the pipeline draws from the global generator of random after it calls"):
        flow.dbnd_run()
    passed = task(lambda generator: generator.random())
    with pytest.raises(PlanError, match="after that call"):
        pipeline(lambda: (passed(own := random.Random(1)), own.random())).dbnd_run()


def test_watching_leaves_functions_and_the_process_as_they_were(project):
    pl = pytest.importorskip("polars")
    project.write("n.csv", "n\n1\n")

    def count():
        return len(pl.read_csv("n.csv"))

    before = count.__code__, os.stat, dict(os.environ)
    assert task(count).dbnd_run().result == 1
    assert (count.__code__, os.stat, dict(os.environ)) == before


def test_the_time_since_the_script_began_may_be_logged(project):
    project.tasks("""
        import time
        from datetime import datetime
        BEGAN, STARTED, WINDOW = time.time(), datetime.now(), 60.0

        @task
        def logged():
            print(time.time() - BEGAN, datetime.now() - STARTED)
            return 1

        @task(cache=True)
        def cut_off(): return round(time.time() - (time.time() - WINDOW))

        @task
        def overdue():
            import pandas as pd
            return int((pd.Series(pd.to_datetime(["2000"])) < "today").sum())

        @pipeline
        def every(): return [logged(), cut_off(), overdue()]
    """)
    assert project.run("every").result == [1, 60, 1]
    assert project.run("every").ran == ["overdue"]
    project.edit("tasks.py", "60.0", "90.0")
    assert project.run("every").result == [1, 90, 1]


def test_arrows_variables_count_for_a_task_that_is_given_more_than_its_arrays(project):
    project.tasks("""
        import pandas as pd
        import pyarrow.fs

        @task
        def both() -> tuple[pd.DataFrame, object]:
            return pd.DataFrame({"a": pd.array(["x"], "string[pyarrow]")}), pyarrow.fs.LocalFileSystem()

        @task
        def rows(frame: pd.DataFrame) -> int:
            return len(frame)

        @task
        def kind(files) -> str:
            return files.type_name

        @pipeline
        def flow():
            frame, files = both()
            return rows(frame), kind(files)
    """)
    project.run("flow")
    assert project.run("flow", env={"PYARROW_SETTING": "1"}).ran == ["both", "kind"]
