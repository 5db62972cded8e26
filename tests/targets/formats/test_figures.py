import gzip
import json
from pathlib import Path

import pytest

from dbnd_like import output, task
from targets import TargetError, target

plt = pytest.importorskip("matplotlib.pyplot")


@task
def chart(top: int):
    figure, axes = plt.subplots(figsize=(2, 1))
    axes.plot([0, top])
    plt.close(figure)
    return figure


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.png", b"\x89PNG"), ("a.JPG", b"\xff\xd8"), ("a.pdf", b"%PDF"), ("a.svg", b"<?xml"), ("a.html", b"<!DOCTYPE")],
)
def test_a_matplotlib_figure_is_exported_as_its_extension_says(name, start):
    chart.task(3, result=name).run()
    assert Path(name).read_bytes().startswith(start)
    Path(name).unlink()
    assert chart.task(3, result=name).run().tasks[0].status == "reused" and Path(name).exists()


def test_axes_with_options_and_no_figure_left_open():
    @task(result=output.png.save_options("png", dpi=10))
    def drawn():
        return plt.subplots(figsize=(3, 1))[1]

    drawn.task().run()
    plt.close("all")
    Path("outputs/drawn/result.png").unlink()
    drawn.task().run()
    assert plt.get_fignums() == [] and plt.imread("outputs/drawn/result.png").shape[:2] == (10, 30)


def test_a_plotly_figure_is_a_page_that_needs_no_network():
    objects = pytest.importorskip("plotly.graph_objects")
    figure = objects.Figure(objects.Bar(y=[31337]))
    task(lambda: figure).task(result="a.html.gz").run()
    page = gzip.decompress(Path("a.html.gz").read_bytes()).decode()
    assert "[31337]" in page and "Plotly.newPlot" in page and "<script src=" not in page
    target("a.json").dump(figure)
    assert json.loads(Path("a.json").read_bytes())["data"][0]["type"] == "bar"


def test_what_is_no_figure_and_what_is_no_image():
    target("a.png").dump(b"\x89PNG")
    assert target("a.png").load(bytes) == b"\x89PNG"
    with pytest.raises(TargetError, match="a dict is no Matplotlib or Plotly figure"):
        target("a.png").dump({})
    with pytest.raises(TargetError, match=r"Name it \.png"):
        target("a.txt").dump(chart(1))
