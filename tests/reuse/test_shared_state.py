"""Globals and random generators that tasks share. The measure is the same code run as a plain script."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from dbnd_like import PlanError, pipeline, task


def plain(project, arguments=""):
    script = f"import json, tasks; print(json.dumps(tasks.flow({arguments})))"
    process = project.python("-c", script)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def two_tasks(project, top, writes, reads):
    project.tasks(
        f"{top}\n@task\ndef a(n: int) -> int:\n    {writes}\n    return 0\n"
        f"@task\ndef b(after: int, m: int):\n    return [{reads}, m]\n"
        "@pipeline\ndef flow(n: int = 1, m: int = 1):\n    return b(a(n), m)\n"
    )


REGISTRY = "class R:\n    def __init__(self): self.items = []\n    def add(self, n): self.items.append(n)\nREG = R()"
# Name -> the module's top, what one task does, and what the other reads.
CHANNELS = {
    "bound anew": ("X = None", "global X; X = n", "X"),
    "not defined before": ("", "global X; X = n", "X"),
    "an item": ("X = {'k': {}}", "X['k']['n'] = n", "X['k'].get('n')"),
    "appended": ("X = []", "X.append(n)", "X"),
    "through helpers": ("X = {}\ndef put(n): X.update(n=n)\ndef get(): return X.get('n')", "put(n); get()", "get()"),
    "another module's": ("import state", "state.X = n", "state.X"),
    "imported inside": ("from state import LIST", "import state; state.LIST.append(n)", "LIST"),
    "a class attribute": ("class C:\n    n = 0", "C.n = n", "C().n"),
    "by a method": (REGISTRY, "REG.add(n)", "REG.items"),
    "a frame": ("import pandas as pd\nF = pd.DataFrame({'a': [None]})", "F.fillna(n, inplace=True)", "F.a.tolist()"),
    "under another name": ("X = {}", "own = X; own['n'] = n", "X.get('n')"),
    "lent to a helper": ("X = {}\ndef fill(into, n): into['n'] = n", "fill(X, n)", "X.get('n')"),
    "an object made on first use": (
        "import types\nX = []\ndef run():\n    if not X: X.append(types.SimpleNamespace())\n    return X[0]",
        "run().n = n",
        "run().n",
    ),
    "a helper's default": ("X = {}\ndef put(n, into=X): into['n'] = n", "put(n)", "dict(X)"),
    "through a listener": ("X = []\nLISTENERS = [X.append]", "[tell(n) for tell in LISTENERS]", "X"),
    "a vocabulary": ("X = {}\ndef code(word): return X.setdefault(word, len(X))", "code(n)", "code(5)"),
    "seen before": (
        "X = set()\ndef is_new(n):\n    if n in X: return False\n    X.add(n)\n    return True",
        "is_new(n)",
        "is_new(1)",
    ),
    "on request": (
        "X = {}\ndef centred(n, learn):\n    if learn: X['mean'] = n\n    return n - X['mean']",
        "centred(n, True)",
        "centred(9, False)",
    ),
    "a generator made on first use": (
        "import functools, random\n@functools.cache\ndef rng(): return random.Random(0)",
        "rng().sample(range(9), n)",
        "rng().random()",
    ),
    "a library's option": (
        "import pandas as pd",
        "pd.set_option('future.infer_string', n > 1)",
        "str(pd.Series(['a']).dtype)",
    ),
    "variables in bulk": ("", "os.environ.update(MODE=str(n))", "os.environ['MODE']"),
    "the environment": ("", "os.environ['MODE'] = str(n)", "os.getenv('MODE')"),
}
SURROUNDINGS = ("a library's option", "variables in bulk", "the environment")  # these are put back on reuse


@pytest.mark.parametrize("case", CHANNELS)
def test_a_value_passed_through_a_global_arrives(project, case):
    project.write("state.py", "X = 0\nLIST = []\n")
    two_tasks(project, *CHANNELS[case])
    project.run("flow")
    assert project.run("flow", "--set", "m=2").result == plain(project, "1, 2")
    report = project.run("flow", "--set", "n=5", "-j", "2")
    assert report.result == plain(project, "5, 1")
    if case in SURROUNDINGS:
        assert project.run("flow", "--set", "n=5").ran == []
    else:
        assert "which b reads" in report.reasons["a"] and "which a changes" in report.reasons["b"]


def test_a_counter_that_the_calls_of_one_task_share(project):
    project.tasks("""
        import itertools
        IDS = itertools.count()
        @task
        def label(name: str): return f"{name}{next(IDS)}"
        @pipeline
        def flow(last: str = "b"): return [label("a"), label(last)]
    """)
    project.run("flow")
    assert project.run("flow", "--set", "last=c").result == ["a0", "c1"]


LAZY = "class L:\n    n = None\n    other = 3\n    def get(self):\n        if self.n is None: self.n = 4\n        return self.n\nX = L()"
HARMLESS = {
    "a memo": ("X = {}\ndef get(k):\n    if k not in X: X[k] = k * 2\n    return X[k]", "get(n)", "get(1)"),
    "loaded on first use": ("X = None\ndef ready():\n    global X\n    if X is None: X = 4", "ready()", "ready() or X"),
    "a singleton": (
        "class S:\n    one = None\n    def __new__(cls):\n        if cls.one is None:\n"
        "            cls.one = super().__new__(cls)\n            cls.one.n = 4\n        return cls.one",
        "S().n",
        "S().n",
    ),
    "a lazy attribute": (LAZY, "X.get()", "X.other"),
    "a log that no task reads": ("X = []\ndef note(): X.append(1)", "X.append(n)", "note()"),
    "a copy": ("X = {'k': 1}", "own = dict(X); own['k'] = n", "X['k']"),
    "a local of the same name": ("X = [1]", "X = []; X.append(n)", "X"),
    "a memo with a switch": (
        "X = {}\ndef get(k, keep=True):\n    if k in X: return X[k]\n    if keep: X[k] = k\n    return k",
        "get(n)",
        "get(1)",
    ),
    "a seed for numpy alone": (
        "import random, numpy as np\ndef set_seed(n): np.random.seed(n)",
        "random.random()",
        "1",
    ),
    "a display option": ("import pandas as pd", "pd.set_option('display.width', 50)", "len(pd.Series([1]))"),
    "a list of one": ("X = []\ndef get():\n    if not X: X.append(4)\n    return X[0]", "get()", "get()"),
    "another variable": ("", "os.environ['THREADS'] = '1'", "os.getenv('MODE')"),
}


@pytest.mark.parametrize("case", HARMLESS)
def test_caches_and_logs_cost_no_reuse(project, case):
    two_tasks(project, *HARMLESS[case])
    assert project.run("flow").result == plain(project)
    assert project.run("flow").ran == []


# Name -> the module's top, and a draw of n numbers.
GENERATORS = {
    "python's": ("import random\nrandom.seed(3)", "[random.random() for _ in range(n)]"),
    "numpy's": ("import numpy as np\nnp.random.seed(3)", "np.random.rand(n).tolist()"),
    "a constant": ("import numpy as np\nRNG = np.random.default_rng(3)", "RNG.random(n).tolist()"),
    "in a dict": ("import random\nC = {'rng': random.Random(3)}", "[C['rng'].random() for _ in range(n)]"),
    "through pandas": (
        "import numpy as np, pandas as pd\nnp.random.seed(3)",
        "[pd.Series(range(99)).sample(1).item() for _ in range(n)]",
    ),
    "in a library's object": (
        "import random, types\nC = types.SimpleNamespace(rng=random.Random(3))",
        "[C.rng.random() for _ in range(n)]",
    ),
    "a helper's default": ("import random\ndef r(g=random.Random(3)): return g.random()", "[r() for _ in range(n)]"),
}


@pytest.mark.parametrize("case", GENERATORS)
@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_seeded_generator_is_one_stream_whatever_is_reused(project, case, jobs):
    top, draw = GENERATORS[case]
    project.tasks(
        f"{top}\n@task\ndef draw(n: int): return {draw}\n"
        "@pipeline\ndef flow(n: int = 1, m: int = 2): return [draw(n), draw(m), draw(m)]\n"
    )
    assert project.run("flow", "-j", jobs).result == plain(project)
    assert project.run("flow").ran == []
    later = project.run("flow", "--set", "m=3", "-j", jobs)
    assert (later.result, later.ran) == (plain(project, "1, 3"), ["draw_2", "draw_3"])
    earlier = project.run("flow", "--set", "n=4", "-j", jobs)
    assert earlier.result == plain(project, "4, 2")
    assert "what was drawn from it before" in earlier.reasons["draw_2"]


@pytest.mark.parametrize("options", [[], ["-j", "2"], ["-j", "2", "--executor", "threads"]], ids=len)
def test_a_generator_that_is_passed_to_several_calls_and_seeds_in_a_pipeline(project, options):
    project.tasks("""
        import numpy as np
        @task
        def passed(rng, n: int): return rng.random(n).tolist()
        @task
        def drawn(n: int): return np.random.rand(n).tolist()
        @pipeline
        def flow(n: int = 1):
            rng = np.random.default_rng(0)
            results = [passed(rng, 2), passed(rng, n), passed(rng, 2)]
            for seed in (1, 1, 2):
                np.random.seed(seed)
                results += [drawn(n), drawn(2)]
            return results
    """)
    assert project.run("flow", *options).result == plain(project)
    assert project.run("flow", *options).ran == []
    later = project.run("flow", "--set", "n=3", *options)
    assert (later.result, later.statuses["passed"]) == (plain(project, "3"), "reused")


def test_tasks_that_could_draw_and_do_not_run_side_by_side(project):
    project.tasks("""
        import time, numpy as np, pandas as pd
        np.random.seed(0)
        @task(cache=True, timeout=60)
        def meet(own: str, other: str):
            Path(own).touch()
            while not Path(other).exists(): time.sleep(0.01)
            return len(pd.Series([1]).sample(1, random_state=0))
        @pipeline
        def flow(): return [meet("a", "b"), meet("b", "a")]
    """)
    assert project.run("flow", "-j", "2").result == [1, 1]


def test_draws_follow_the_order_of_the_calls_and_not_of_their_readiness(project):
    project.tasks("""
        import time, numpy as np
        from numpy.random import seed
        RNG = np.random.default_rng(0)
        @task
        def slow(): return time.sleep(0.3) or 0
        @task(timeout=60)
        def draw(after: int): return [np.random.rand(), RNG.random(), RNG.spawn(1)[0].random()]
        @task
        def reseed(n: int): return seed(n) or 0
        @pipeline
        def flow(n: int = 1): return [reseed(n), draw(slow()), draw(1), reseed(5), draw(2)]
    """)
    assert project.run("flow", "-j", "2").result == plain(project)
    assert project.run("flow").ran == []
    assert project.run("flow", "--set", "n=2").result == plain(project, "2")


def test_another_seed_in_the_same_process():
    @task
    def set_up(seed: int):
        return np.random.seed(seed) or 0

    @task
    def draw(after: int):
        return np.random.rand()

    flow = pipeline(lambda seed: draw(set_up(seed)))
    assert [flow.dbnd_run(seed).result for seed in (1, 2, 1)] == [flow(seed) for seed in (1, 2, 1)]


def test_what_dask_draws_to_start_does_not_move_the_stream(project):
    two_tasks(project, "import random\nrandom.seed(1)", "random.random()", "random.random()")
    assert project.run("flow", "--executor", "dask", "-j", "1").result == plain(project)


def test_a_task_that_seeds_only_when_asked(project):
    project.tasks("""
        import random
        @task
        def draw(n: int, seed: int | None):
            if seed is not None: random.seed(seed)
            return [random.random() for _ in range(n)]
        @pipeline
        def flow(n: int = 1): return [draw(n, 1), draw(2, None), draw(2, 7)]
    """)
    assert project.run("flow").result == plain(project)
    later = project.run("flow", "--set", "n=3")
    assert (later.result, later.ran) == (plain(project, "3"), ["draw", "draw_2"])


@pytest.mark.parametrize("draw", ["np.random.rand()", "pd.Series(range(99)).sample(3).tolist()"])
def test_a_seed_that_one_task_sets_for_another(project, draw):
    two_tasks(project, "import numpy as np, pandas as pd", "np.random.seed(n)", draw)
    assert project.run("flow").result == plain(project)
    later = project.run("flow", "--set", "m=2")
    assert (later.result, later.ran) == (plain(project, "1, 2"), ["b"])
    assert project.run("flow", "--set", "n=2", "-j", "2").result == plain(project, "2, 1")


def test_a_task_that_draws_nothing_does_not_depend_on_the_seed(project):
    project.tasks("""
        import numpy as np, pandas as pd
        @task
        def pick(): return int(pd.Series(range(99)).sample(1, random_state=0).iloc[0])
        @pipeline
        def flow(seed: int):
            np.random.seed(seed)
            return pick()
    """)
    project.run("flow", "--set", "seed=1")
    assert project.run("flow", "--set", "seed=2").ran == []


def test_runs_of_one_process_go_on_with_the_stream_and_a_dry_run_leaves_it(project):
    project.tasks("""
        import numpy as np
        @task
        def draw(n: int): return np.random.rand()
        if __name__ == "__main__":
            np.random.seed(3)
            draw.task(0).run(dry_run=True)
            print([draw.dbnd_run(n).result for n in (0, 1, 0)], np.random.rand())
            np.random.seed(3)
            first, second, third = np.random.rand(3).tolist()
            print([first, second, first], third)
    """)
    for _ in range(2):
        ours, expected = project.python("tasks.py").stdout.splitlines()
        assert ours == expected


def test_the_time_zone_counts_where_it_is_used(project):
    project.tasks("""
        from datetime import datetime
        @task
        def hour(): return datetime.fromtimestamp(0).hour
        @task
        def year(): return datetime(2000, 1, 1).year
        @pipeline
        def flow(): return hour(), year()
    """)
    assert project.run("flow", env={"TZ": "UTC0"}).result == [0, 2000]
    report = project.run("flow", env={"TZ": "JST-9"})
    assert (report.result, report.ran, report.reasons["hour"]) == ([9, 2000], ["hour"], "the time zone changed")


DEEP = {"model": {"rates": list(range(500))}}
MEMO = {}
RATE = 0


class Options:
    rate = 0


@dataclass(slots=True)
class Slotted:
    rate: int = 0


SLOTTED, MODEL = Slotted(), Ridge()


def deep_rate():
    return DEEP["model"]["rates"][-1] + Options.rate + RATE + SLOTTED.rate + MODEL.alpha


def set_slot(rate):
    SLOTTED.rate = rate


def set_parameter(rate):
    MODEL.set_params(alpha=rate)


def set_deep(rate):
    DEEP["model"]["rates"][-1] = rate


def set_attribute(rate):
    Options.rate = rate


def set_global(rate):
    global RATE
    RATE = rate


def memoised(key):
    return MEMO.setdefault(key, key * 2)


@pytest.mark.parametrize("change", [set_deep, set_attribute, set_global, set_slot, set_parameter])
def test_a_pipeline_may_not_change_what_the_helper_of_a_called_task_reads(change):
    @task
    def fit():
        return deep_rate()

    @pipeline
    def sweep(rates):
        for rate in rates:
            change(rate)
            fit()

    with pytest.raises(PlanError, match="changes after fit_2 is called"):
        sweep.dbnd_run([1, 2, 1])
    assert sweep.dbnd_run([3]).status == "succeeded"


def test_a_pipeline_may_not_rewrite_the_input_of_a_called_task():
    @task
    def read(path: Path):
        return path.read_text()

    @pipeline
    def sweep():
        for text in ("a", "bb"):
            Path("in.txt").write_text(text)
            read("in.txt")

    with pytest.raises(PlanError, match="in.txt changes after read is called"):
        sweep.dbnd_run()


class Touchy(dict):
    __getattr__ = dict.__getitem__

    def __repr__(self):
        raise RuntimeError


TOUCHY, count = Touchy(text="aa"), []


def test_odd_globals_and_attributes_of_the_same_name_are_no_obstacle():
    @task
    def letters():
        return TOUCHY.text.count("a")

    @pipeline
    def flow():
        count.append(letters())
        return TOUCHY.text, count.pop(), count.append(0)

    assert flow.dbnd_run().result == ("aa", 2, None)


def test_a_pipeline_may_fill_a_cache_that_its_tasks_use():
    @task
    def double(n):
        return memoised(n)

    assert pipeline(lambda: [double(1), double(memoised(2)), memoised(5)]).dbnd_run().result == [2, 8, 10]
