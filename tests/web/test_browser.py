"""The pages, used in headless Chromium."""

import subprocess
import sys

import pandas as pd
import pytest

from dbnd_like import RunError, log_artifact, log_dataframe, log_metric, pipeline, task
from dbnd_like.flow_control import branch, gather
from dbnd_like.scenarios import create_scenario

expect = pytest.importorskip("playwright.sync_api").expect
MARKUP = "<b class=data>\"bold\" & 'quoted'</b>"


@task(cache=True)  # the server is in this process, so what its threads open counts for a running task
def prices(count: int) -> pd.DataFrame:
    print("counting")
    frame = pd.DataFrame({"price": [1.5 * number for number in range(count)], "shop": "north"})
    log_dataframe("raw", frame, with_histograms=True)
    return frame


@task
def score(table: pd.DataFrame, weight: float) -> float:
    log_metric("total", table["price"].sum() * weight)
    return 1 / weight


@pipeline
def rate(count: int = 4, weight: float = 1.0):
    return score(prices(count), weight)


def test_from_the_list_of_runs_to_a_tasks_details(page):
    page.goto("/")
    expect(page.get_by_text("No runs yet")).to_be_visible()
    first = rate.dbnd_run()
    with pytest.raises(RunError):
        rate.task().run(set={"weight": 0})
    expect(page.locator("tbody .badge")).to_have_text(["failed", "succeeded"])  # without a reload
    page.get_by_label("Status").select_option("failed")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="rate").click()

    panel = page.locator("#task")
    expect(panel).to_contain_text("ZeroDivisionError")
    expect(panel).to_contain_text("return 1 / weight")
    expect(page.locator(".box.failed")).to_contain_text("score")
    expect(page.locator("#timeline rect.failed")).to_have_count(1)
    page.locator(".box.reused").click()
    expect(panel.locator("h2")).to_contain_text("prices")
    expect(panel.locator(".log")).to_have_text("counting")
    expect(panel.locator(".data").first.locator("td")).to_contain_text(["0.0", "north", "1.5", "north"])
    expect(panel.locator(".data svg")).to_have_count(2)
    page.go_back()
    expect(panel).to_contain_text("ZeroDivisionError")
    page.go_forward()
    panel.get_by_role("link", name=first.id).click()
    expect(page.locator("h1 .badge")).to_have_text("succeeded")


@pytest.mark.parametrize("ending", ["succeeded", "interrupted"])
def test_a_run_is_followed_while_it_goes_on(project, page, ending):
    project.tasks("""
        import time

        @task
        def wait() -> int:
            print("waiting", flush=True)
            while not os.path.exists("go"):
                time.sleep(0.01)
            return 1

        @task
        def after(number: int) -> int:
            return number

        @pipeline
        def slow():
            return after(wait())
    """)
    with subprocess.Popen([sys.executable, "-m", "dbnd_like", "run", "slow"], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            page.goto("/runs/last")
            expect(page.locator(".box.running")).to_contain_text("wait")
            expect(page.locator(".log")).to_have_text("waiting")
            expect(page.locator(".box.pending")).to_contain_text("after")
            project.write("go", "") if ending == "succeeded" else process.kill()
            expect(page.locator("h1 .badge")).to_have_text(ending)
            expect(page.locator(f".box.{ending}")).to_have_count(2 if ending == "succeeded" else 1)
        finally:
            process.kill()


def test_a_large_fan_out_is_one_box_with_its_failures_first(page):
    @task
    def invert(number: int) -> float:
        return 1 / (number - 4321)

    @pipeline
    def wide():
        return gather(invert(branch(list(range(5000)))))

    with pytest.raises(RunError):
        wide.dbnd_run()
    page.goto("/runs/last")
    assert page.locator("*").count() < 1500
    expect(page.locator(".box")).to_have_count(1)
    expect(page.locator(".box")).to_contain_text("4,999 ran, 1 failed")
    expect(page.locator(".members a").first).to_have_text("invert[4321]")
    page.get_by_role("link", name="4,999 ran").last.click()
    expect(page.locator(".members a").first).to_have_text("invert[0]")
    page.get_by_role("link", name="Next").click()
    page.get_by_role("link", name="invert[57]").click()
    expect(page.locator("#task .pairs")).to_contain_text("57")


def test_metrics_are_plotted_beside_the_parameters_that_differed(page):
    runs = [rate.dbnd_run(weight=weight) for weight in (1, 3, 2)]
    page.goto("/metrics")
    heights = [float(point.get_attribute("cy")) for point in page.locator("circle").all()]
    assert heights[1] < heights[2] < heights[0]
    expect(page.locator("thead th")).to_have_text(["Latest runs", "weight", "total score"])
    expect(page.locator("tbody td.right")).to_have_text(["18", "27", "9"])
    page.locator("circle").nth(1).click()
    expect(page.locator("#summary")).to_contain_text(runs[1].id)


def test_text_from_users_stays_text(project, page):
    @task
    def noisy(text: str) -> pd.DataFrame:
        print(text + "\x1b[31m")
        frame = pd.DataFrame({text: [text]})
        log_metric(text, text)
        log_metric(text + "2", 2)
        log_dataframe(text, frame, with_histograms=True)
        log_artifact(text, project.write("note.html", text))
        return frame

    @task
    def broken(table: pd.DataFrame):
        raise ValueError(table.iloc[0, 0])

    @pipeline
    def both(text: str):
        return broken(noisy(text, task_name=MARKUP))

    with pytest.raises(RunError):
        both.dbnd_run(MARKUP)
    for address in ("/runs/last", "/metrics", f"/?name={MARKUP}", "/runs/last?call=0"):
        page.goto(address)
        assert page.locator("b.data").count() == 0
        assert address.startswith("/?") or MARKUP in page.inner_text("main")
    expect(page.locator(".log")).to_have_text(MARKUP + r"\x1b[31m")


def test_scenarios_are_set_side_by_side(page):
    for weight in (1, 2, 4, 5, 8):
        create_scenario(rate, name=f"{MARKUP} {weight}", weight=weight).submit()
    page.goto("/scenarios")
    columns = page.locator(".compare > thead th")
    expect(columns).to_contain_text([f"{MARKUP} {weight}" for weight in (2, 4, 5, 8)])
    expect(page.locator(".differs code")).to_contain_text(["2", "4", "5", "8", "0.5", "0.25", "0.2", "0.125"])
    expect(page.locator(".compare > tbody > tr:not(.differs)").first).to_contain_text("count")
    page.get_by_label(f"{MARKUP} 1").click()
    expect(columns).to_have_count(6)
