"""What a script has set up outside its tasks reaches them on every executor."""

import contextvars
import decimal
import random
import subprocess
import sys
import threading
import warnings

import numpy as np
import pandas as pd
import pytest

from dbnd_like import RunError, pipeline, task
from dbnd_like.flow_control import branch, gather


def test_a_seeded_generator_is_one_stream(anywhere):
    @task
    def first():
        yield random.random()
        yield random.random()

    @task(timeout=60)
    def limited(after) -> float:
        return random.random()

    @task
    def item(number: int, after) -> float:
        return random.random()

    @pipeline
    def flow():
        start = gather(first())
        middle = limited(start)
        return start, middle, gather(item(branch([0, 1, 2]), middle))

    random.seed(7)
    expected = [random.random() for _ in range(7)]
    random.seed(7)
    start, middle, items = flow.task().run(**anywhere).result
    assert [*start, middle, *items, random.random()] == expected


def test_tasks_that_seed_themselves_do_not_share_a_stream_on_threads(load):
    tasks = load("""
        import random

        @task
        def draw(seed: int) -> float:
            random.seed(seed)
            mark(str(seed))
            wait_for(str(1 - seed))
            return random.random()

        @pipeline
        def flow():
            return gather(draw(branch([0, 1])))
    """)
    assert tasks.flow.task().run(executor="threads", jobs=2).result == [random.Random(n).random() for n in (0, 1)]


def test_context_variables_decimals_and_warning_filters(side_by_side):
    scale, unset = contextvars.ContextVar("scale", default=1), contextvars.ContextVar("unset", default=5)

    @task
    def third():
        with pytest.raises(UserWarning):
            warnings.warn("loud", stacklevel=1)
        return str(decimal.Decimal(scale.get()) / 3), unset.get()

    scale.set(4)
    with decimal.localcontext(prec=3), warnings.catch_warnings():
        warnings.filterwarnings("error", "loud")
        assert third.task().run(**side_by_side).result == ("1.33", 5)


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_settings_of_libraries(executor):
    sklearn = pytest.importorskip("sklearn")

    @task
    def show():
        values = pd.Series([1 / 3])
        return values.to_string(index=False), str(values.to_numpy()), sklearn.get_config()["transform_output"]

    with (
        pd.option_context("display.precision", 2),
        np.printoptions(precision=3),
        sklearn.config_context(transform_output="pandas"),
    ):
        assert show.task().run(executor=executor).result == ("0.33", "[0.333]", "pandas")


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_an_accessor_that_no_import_registers_goes_with_its_task(executor, monkeypatch, capfd):
    monkeypatch.setattr(pd.DataFrame, "thirds", None, raising=False)  # so that it is removed afterwards
    del pd.DataFrame.thirds

    @pd.api.extensions.register_dataframe_accessor("thirds")
    class Thirds:
        def __init__(self, frame):
            self.values = frame.a / 3

    @task
    def third() -> float:
        return float(pd.DataFrame({"a": [6]}).thirds.values[0])

    assert third.task().run(executor=executor).result == 2
    assert "main process" not in capfd.readouterr().err


def test_a_filled_thread_local_keeps_its_task_in_the_main_thread(side_by_side, capfd):
    state = threading.local()
    state.rate = 3

    @task
    def rate() -> int:
        return getattr(state, "rate", 0)

    assert rate.task().run(**side_by_side).result == 3
    assert "holds values of the main thread" in capfd.readouterr().err


def test_what_a_task_left_running_ends_with_the_run(in_processes, project, gone):
    @task
    def start() -> int:
        return subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid

    gone(project.write("pid", str(start.task().run(**in_processes).result)))


def test_any_exception_on_a_worker_is_the_tasks_failure(in_processes):
    @task
    def stop() -> int:
        raise KeyboardInterrupt("mine")

    with pytest.raises(RunError, match="KeyboardInterrupt: mine"):
        stop.task().run(**in_processes)


def test_workers_end_when_their_client_is_killed(cluster, write, project, until, gone):
    write("""
        @task
        def stay() -> int:
            mark("pid", os.getpid())
            wait_for("never")
    """)
    client = subprocess.Popen([sys.executable, "-m", "dbnd_like", "run", "stay", "--address", cluster.address])
    try:
        until((project / "pid").exists)
    finally:
        client.kill()
        client.wait()
    gone(project / "pid")


def test_a_module_run_with_dash_m_keeps_its_package(write, project):
    project.write("shop/__init__.py", "")
    project.write("shop/rates.py", "VAT = 20")
    source = """
        @task
        def vat() -> int:
            from .rates import VAT
            return VAT

        print(vat.task().run(jobs=2).result)
    """
    write(source, "shop/main.py")
    assert project.python("-m", "shop.main").stdout == "20\n"
