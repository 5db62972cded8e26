"""Trials, curves and metrics, in headless Chromium."""

import math
import random
import subprocess
import sys

import pytest

from dbnd_like import RunError, log_metric, pipeline, task
from dbnd_like.flow_control import branch, gather
from dbnd_like.web.axes import axis_of

expect = pytest.importorskip("playwright.sync_api").expect
MARKUP = "<b class=data>\"bold\" & 'quoted'</b>"
# Each label of the chart's side, with the height of its line; and the labels that leave the picture or meet another.
READ_AXES = """svg => {
  const texts = [...svg.querySelectorAll("text")], outer = svg.getBoundingClientRect();
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const spoilt = texts.filter((text) => {
    const box = text.getBoundingClientRect();
    const isOut = box.left < outer.left || box.right > outer.right || box.top < outer.top || box.bottom > outer.bottom;
    return isOut || texts.some((other) => other !== text && meet(box, other.getBoundingClientRect()));
  });
  const rows = [...svg.querySelectorAll(".up")].map((text) => [text.textContent, +text.previousSibling.getAttribute("y1")]);
  return [rows, spoilt.map((text) => text.textContent)];
}"""


@task(cache=True)  # the server is in this process, so what its threads open counts for a running task
def measure(value: float, fails: bool = False) -> int:
    log_metric("value", value)
    if fails:
        raise ValueError("no good")
    return 1


@task(cache=True)
def fit(params: dict) -> int:
    for step in range(5):
        log_metric("loss", (params["depth"] - 7) ** 2 + 1 / (step + 1), step=step)
    if params["depth"] == 7:
        raise MemoryError
    return 1


@pipeline
def sweep(depths: list[int], kind: str = "tree"):
    return gather(fit({"depth": branch(depths), "kind": kind}), skip_failed=True)


@pytest.mark.parametrize("values", [(1.2e9, 1.8e9), (-1.2e14, 3e13), (0.9999951, 0.9999989), (1e-9, 3e-9)], ids=str)
def test_an_axis_says_what_its_points_are_worth(page, values):
    for value in values:
        measure.dbnd_run(value)
    for address in ("/metrics", "/trials"):
        page.goto(address)
        rows, spoilt = page.locator(".plot").evaluate(READ_AXES)
        assert not spoilt
        (low, bottom), (high, top) = [(float(label.replace(",", "")), height) for label, height in (rows[0], rows[-1])]
        heights = [float(point.get_attribute("cy")) for point in page.locator(".mark circle").all()]
        read = sorted(low + (high - low) * (bottom - height) / (bottom - top) for height in heights)
        assert read == pytest.approx(values, rel=0, abs=(high - low) / 500)
        assert len({*page.locator("td.metric, #charts td.right").all_inner_texts()}) == 2


def test_any_axis_spans_its_values_with_labels_that_are_exact():
    generator = random.Random(0)
    for _ in range(2000):
        low = generator.uniform(-1, 1) * 10 ** generator.randint(-290, 280)
        values = [low, low + abs(low) * generator.choice([0, 10 ** generator.uniform(-17, 9)])]
        ticks = axis_of(values, may_be_log=True).ticks
        assert ticks[0][0] <= values[0] <= values[1] <= ticks[-1][0] and 2 <= len(ticks) <= 7
        assert [float(label.replace(",", "")) for _, label in ticks] == sorted({value for value, _ in ticks})


def test_nan_and_failures_are_marked_on_the_metrics_page(page):
    @pipeline
    def each(values: list[float]):
        value = branch(values)
        return gather(measure(value, is_negative(value)), skip_failed=True)

    @task(cache=True)
    def is_negative(value: float) -> bool:
        return value < 0

    measure.dbnd_run(1.0)
    with pytest.raises(RunError):
        measure.dbnd_run(2.0, fails=True)
    page.goto("/metrics")
    expect(page.locator("figcaption .badge")).to_have_text("failed")
    expect(page.locator(".mark.failed .cross")).to_have_count(1)
    expect(page.locator(".mark circle")).to_have_count(1)
    each.dbnd_run([1.0, 3.0, math.nan, -50.0])
    measure.dbnd_run(math.nan)
    expect(page.locator("figcaption b")).to_have_text("NaN")
    expect(page.locator(".mark .odd")).to_have_count(1)
    page.get_by_label("Pipeline").select_option("each")
    expect(page.locator("figcaption b")).to_have_text("2")
    expect(page.locator("figure small")).to_have_text("mean of 2, without 1 NaN and 1 failed")


@pytest.mark.parametrize("address", ["/metrics", "/trials"])
def test_a_page_stays_with_the_pipeline_that_it_showed(page, address):
    measure.dbnd_run(1.0)
    page.goto(address)
    sweep.dbnd_run([1])
    expect(page.locator("#filters option")).to_have_text(["sweep", "measure"])
    expect(page.locator("#filters select")).to_have_value("measure")
    expect(page.locator("thead")).to_contain_text("value")


def test_trials_sort_page_plot_and_compare(page):
    first = sweep.dbnd_run(list(range(52)))
    second = sweep.dbnd_run([8], kind=MARKUP)
    page.goto("/")
    page.get_by_role("link", name="Trials").click()
    expect(page.locator("thead .own")).to_have_text(["kind", "params.depth", "params.kind", "loss"])
    expect(page.locator("#scatter .mark")).to_have_count(53)
    expect(page.locator("#scatter .mark.failed .cross")).to_have_count(1)
    expect(page.locator(".curve .series")).to_have_count(8)
    assert page.locator("b.data").count() == 0 and MARKUP in page.inner_text("tbody")

    losses = page.locator("td.metric")
    expect(losses.nth(1)).not_to_have_text("1.2")  # the first row is the same in both orders, so it shows no change
    page.get_by_role("link", name="loss", exact=True).click()
    expect(losses.nth(1)).to_have_text("1.2")
    page.get_by_role("link", name="Next").click()
    expect(losses).to_have_text(["1,849.2", "1,936.2", "0.2"])
    expect(page.locator("tbody .badge")).to_have_text("failed")
    expect(page.locator(".curve .stopped")).to_have_count(1)
    page.locator("thead").get_by_text("loss").click()
    expect(losses.first).to_have_text("1,936.2")
    page.get_by_label("Parameter").select_option("params.kind")
    expect(page.locator("#scatter .across")).to_contain_text(["<b class", "tree"])
    expect(losses.first).to_have_text("1,936.2")
    assert not page.locator("#scatter .plot").evaluate(READ_AXES)[1]

    page.goto("/trials")
    page.get_by_role("link", name="Compare").nth(1).click()
    page.get_by_role("link", name="With this").click()
    expect(page.get_by_label("Before")).to_have_value(first.id)
    expect(page.get_by_label("After")).to_have_value(second.id)
    expect(page.locator("#parameters")).to_contain_text(f"'tree' -> {MARKUP!r}")
    expect(page.locator("#metrics")).to_contain_text("49.2 -> 1.2")


def test_a_curve_grows_over_another_trials_and_outlasts_a_kill(project, page):
    project.tasks("""
        import sys
        from dbnd_like import log_metric

        @task
        def train(params: dict) -> int:
            for step, line in enumerate(sys.stdin):
                log_metric("loss", float(line), step=step)
            return 1
    """)
    command = [sys.executable, "-m", "dbnd_like", "run", "train", "--set"]
    subprocess.run([*command, 'params={"rate": 1}'], input=b"4\n3\n", check=True, capture_output=True)
    with subprocess.Popen([*command, 'params={"rate": 2}'], stdin=subprocess.PIPE, bufsize=0) as running:
        try:
            page.goto("/trials")
            running.stdin.write(b"9\n")
            expect(page.locator(".legend b")).to_have_text(["9", "3"])
            page.locator(".legend a").first.click()
            expect(page.locator("#task .series")).to_have_count(2)
            running.stdin.write(b"8\nnan\n7\n")
            expect(page.locator("#task .legend b")).to_have_text(["7", "3"])
            expect(page.locator("#task .colour-0 polyline")).to_have_count(2)
            expect(page.locator("#task .odd")).to_have_count(1)
        finally:
            running.kill()
    expect(page.locator("#task .legend .badge")).to_have_text("interrupted")
    page.get_by_role("link", name="All trials of train").click()
    expect(page.locator("td.parameter")).to_have_text(["2", "1"])
    expect(page.locator(".curve .stopped .cross")).to_have_count(1)
