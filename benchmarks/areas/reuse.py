"""The cost of knowing that nothing has changed, and of storing values."""

import math
import pickle
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.harness import Figure, dbnd, python, timed
from benchmarks.orders import write_orders
from dbnd_like import pipeline, task

STEPS = Path(__file__).parents[1] / "race" / "tables" / "steps.py"
FLOW = """
import steps, module_0
from pandas import DataFrame
from dbnd_like import pipeline, task

paid, priced, by_region, by_product = map(task, (steps.paid, steps.priced, steps.by_region, steps.by_product))

@task
def summary(regions: DataFrame, products: DataFrame) -> str:
    return steps.summary(regions, products, module_0.f0(0))

@pipeline
def flow():
    orders = priced(paid("orders.csv"))
    return summary(by_region(orders), by_product(orders))
"""


def write_code_base(folder: Path, modules: int) -> None:
    """Ten functions a module, all of them reached."""
    for number in range(modules):
        children = [f"module_{child}" for child in (2 * number + 1, 2 * number + 2) if child < modules]
        lines = [*(f"import {child}" for child in children), f"LIMIT = {number}"]
        lines += [f"def f{n}(x):\n    return min(f{n + 1}(x), LIMIT + 10)" for n in range(9)]
        lines += [f"def f9(x):\n    return 1{''.join(f' + {child}.f0(x)' for child in children)}"]
        (folder / f"module_{number}.py").write_text("\n".join(lines))


def unchanged(folder: Path, modules: int, limit: float | None) -> Figure:
    write_code_base(folder, modules)
    run = "import flow; print(flow.flow.dbnd_run().result)"
    python(folder, "-c", run)
    ours, importing = timed(lambda: python(folder, "-c", run), lambda: python(folder, "-c", "import flow"), repeat=25)
    return Figure(
        f"unchanged run over 177 MiB, {modules} modules, beyond importing them", ours - importing, limit=limit
    )


def arithmetic() -> int:
    return sum(n * n % 7 for n in range(3_000_000))


def small_frames() -> int:
    frame = pd.DataFrame({"key": np.arange(10_000) % 50, "x": np.arange(10_000)})
    return sum(len(frame[frame.x > n].groupby("key").x.mean().reset_index()) for n in range(300))


def a_loop_beside_a_native_library() -> int:
    rows, counts = [], {}
    for n in range(700_000):
        word = str(n % 1000).strip().lower()
        counts[word] = counts.get(word, 0) + 1
        rows.append(math.sqrt(n))
    return len(pa.array(rows)) + len(counts)


def watching(work) -> Figure:
    @task
    def clocked() -> float:
        return timed(work, repeat=1)[0]

    pairs = [(clocked.task().run(force=True).result, clocked()) for _ in range(9)]
    watched, plain = map(min, zip(*pairs, strict=True))
    return Figure(f"a watched task: {work.__name__.replace('_', ' ')}", watched, "plain call", plain, 1.03)


@task
def size(value) -> int:
    return len(value)


def values() -> dict[str, object]:
    random = np.random.default_rng(0)
    return {
        "frame of 5,000 columns": pd.DataFrame(random.random((2_000, 5_000))),
        "text-heavy frame": pd.DataFrame({"text": [f"{n} " * 40 for n in range(500_000)]}),
        "frame with an object column": pd.DataFrame({"cell": [[n, str(n)] for n in range(300_000)]}),
        "array of 400 MB": random.random(50_000_000),
        "list of 300,000 dicts": [{"id": n, "name": f"n{n}"} for n in range(300_000)],
    }


def storing(name: str, value: object, folder: Path) -> Figure:
    held = Held([value])

    @task
    def make():
        return held[0]

    def ours() -> None:
        shutil.rmtree(folder / ".dbnd")
        assert pipeline(lambda: size(make())).dbnd_run().result == len(value)

    def pickled() -> None:
        with open(folder / "value.pickle", "wb") as file:
            pickle.dump(value, file, 5)
        with open(folder / "value.pickle", "rb") as file:
            assert len(pickle.load(file)) == len(value)

    seconds = timed(ours, pickled, repeat=3)
    return Figure(f"hash, store and load: {name}", seconds[0], "pickle alone", seconds[1])


class Held(list):
    """Hands a ready value to a task without making it part of the key, so that only storing is timed."""

    def __fingerprint__(self) -> None:
        return None


@task
def increment(n: int) -> int:
    return n + 1


@pipeline
def chain(length: int):
    value = 0
    for _ in range(length):
        value = increment(value)
    return value


def measure(folder: Path) -> Iterator[Figure]:
    yield Figure("dbnd --help", timed(lambda: dbnd(folder, "--help"), repeat=15)[0], limit=0.12)
    write_orders(folder / "orders.csv")
    shutil.copy(STEPS, folder)
    (folder / "flow.py").write_text(FLOW)
    yield unchanged(folder, 50, 0.08)
    yield unchanged(folder, 500, None)
    yield from map(watching, (arithmetic, small_frames, a_loop_beside_a_native_library))
    for name, value in values().items():
        yield storing(name, value, folder)
    long, short = timed(*(lambda n=n: chain.task(n).run(force=True) for n in (10_000, 1_000)), repeat=3)
    yield Figure("a chain of 10,000 tasks", long, "a chain of 1,000", short, 12)
