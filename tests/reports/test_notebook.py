"""Runs and graphs in Jupyter, and the drawing that they share with the web UI."""

import random
import re
from itertools import combinations, pairwise

import pytest
from jupyter_client.manager import start_new_kernel

from dbnd_like import parameter, pipeline, task
from dbnd_like.reports.layout import BOX_HEIGHT, lay_out

CELL = """
from dbnd_like import RunError, log_metric, pipeline, task
from dbnd_like.flow_control import branch, gather

@task
def square(number: int) -> int:
    return number * number

@task
def total(numbers: list[int], unit: str) -> str:
    log_metric("unit", unit)
    return f"{sum(numbers) // len(numbers)} {unit}"

@pipeline
def squares(count: int = 40, unit: str = "<i>$ or $</i>"):
    return total(gather(square(branch(list(range(count))))), unit)
"""
ASYNC_CELL = """
import asyncio
turn = asyncio.Semaphore(1)  # it belongs to the first loop in which somebody waits for it

@task(concurrency=4)
async def nap(number: int) -> float:
    async with turn:
        await asyncio.sleep(0.1)
    return 1 / number

naps = pipeline(lambda: gather(nap(branch(range(12))), skip_failed=True))
assert len(naps.dbnd_run().result) == 11
"""


@pytest.fixture
def show(project, tmp_path, monkeypatch):
    """Runs a cell in a real kernel, and gives the HTML of its value."""
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    manager, client = start_new_kernel(cwd=str(project.root))

    def show(cell):
        messages = []
        reply = client.execute_interactive(cell, output_hook=messages.append, timeout=120)
        assert not [message["content"] for message in messages if message["msg_type"] == "error"]
        assert reply["content"]["status"] == "ok"
        values = [message["content"]["data"] for message in messages if "data" in message["content"]]
        return values[-1]["text/html"] if values else None

    yield show
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def boxes(html):
    return re.findall(r'class="box (\w*)".*?<title>(.*?)</title>', html)


def test_graphs_and_runs_display_in_a_kernel(project, show):
    show(CELL)
    assert boxes(show("squares")) == boxes(show("squares.task(count=3)")) == [("", "square"), ("", "total")]
    assert "numbers" in show("total.task()")
    assert not (project / ".dbnd").exists()

    html = show("squares.task().run()")
    assert boxes(html) == [("succeeded", "square"), ("succeeded", "total")]
    assert "40 ran" in html and "16 more" in html and "513 &lt;i&gt;" in html
    assert "<i>" not in html and "$ or $" not in html

    show(CELL.replace("len(numbers)", "0"))
    html = show("try:\n    squares.dbnd_run()\nexcept RunError as error:\n    run = error.run\nrun")
    assert boxes(html) == [("reused", "square"), ("failed", "total")]
    assert "ZeroDivisionError" in html

    html = show(ASYNC_CELL)
    assert "nap <progress value=1.000></progress> 11/12 done, 1 failed" in html


def test_a_table_result_is_previewed_and_a_long_chain_is_collapsed():
    import pandas as pd

    @task
    def grow(table: pd.DataFrame) -> pd.DataFrame:
        return table + 1

    @pipeline
    def chain(length: int):
        table = pd.DataFrame({"height": [100]})
        for _ in range(length):
            table = grow(table)
        return table

    assert re.search(r">height</th>.*>102</td>", chain.dbnd_run(2)._repr_html_())
    assert "2,000 calls" in chain.task(2000)._repr_html_()


def test_a_secret_in_a_result_is_masked():
    @task(token=parameter(secret=True))
    def header(token: str) -> str:
        return f"Bearer {token}"

    html = header.dbnd_run("correct-horse")._repr_html_()
    assert "Bearer ***" in html and "correct-horse" not in html


@pytest.mark.parametrize("seed", range(20))
def test_boxes_do_not_overlap_and_lines_go_around_them(seed):
    draw = random.Random(seed)
    parents = [draw.sample(range(box), min(box, draw.randrange(4))) for box in range(25)]
    groups = sorted(tuple(draw.choices("ab", k=draw.randrange(3) * (seed % 2))) for _ in parents)
    layout = lay_out(parents, [draw.randrange(100, 200) for _ in parents], groups)
    boxes = [layout.boxes[box] for box in range(25)]
    assert len(layout.frames) == len({group[:length] for group in groups for length in (1, 2) if group})
    for (left, top, _), group in zip(boxes, groups, strict=True):
        around = [one for one in layout.frames if 0 < left - one.left < one.width and 0 < top - one.top < one.height]
        assert tuple(one.name for one in around) == group
    for left, top, width in boxes:
        assert 0 <= left <= layout.width - width and 0 <= top <= layout.height - BOX_HEIGHT
    for one, other in combinations(boxes, 2):
        assert one[0] != other[0] or abs(one[1] - other[1]) > BOX_HEIGHT
    assert len(layout.lines) == sum(map(len, parents))
    for (source, target), line in layout.lines.items():
        assert line[0] == pytest.approx((boxes[source][0] + boxes[source][2], boxes[source][1] + BOX_HEIGHT / 2))
        assert line[-1] == pytest.approx((boxes[target][0], boxes[target][1] + BOX_HEIGHT / 2))
        assert all(start[0] <= end[0] + 1e-6 for start, end in pairwise(line))
        for x, y in line[1:-1]:
            assert not any(left == x and top <= y <= top + BOX_HEIGHT for left, top, _ in boxes)
