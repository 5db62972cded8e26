"""The pages, used in headless Chromium."""

import io
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

from dbnd_like import RunError, load_run, log_artifact, log_dataframe, log_metric, pipeline, task
from dbnd_like.flow_control import branch, gather
from dbnd_like.scenarios import create_scenario

expect = pytest.importorskip("playwright.sync_api").expect
MARKUP = "<b class=data>\"bold\" & 'quoted'</b>"
SIDES = [("x", "width"), ("y", "height")]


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
    with running("slow") as process:
        page.goto("/runs/last")
        expect(page.locator(".box.running")).to_contain_text("wait")
        expect(page.locator(".log")).to_have_text("waiting")
        expect(page.locator(".box.pending")).to_contain_text("after")
        project.write("go", "") if ending == "succeeded" else process.kill()
        expect(page.locator("h1 .badge")).to_have_text(ending)
        expect(page.locator(f".box.{ending}")).to_have_count(2 if ending == "succeeded" else 1)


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
        print(f"\x1b[31m{text}\x1b[0m\x1b]8;;javascript:1\x07\x1b[2K\x07")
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
    expect(page.locator(".log .red")).to_have_text(MARKUP)
    expect(page.locator(".log")).to_have_text(MARKUP + r"\x07")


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


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The store of another project than the test's own."""
    root = tmp_path_factory.mktemp("recorded")
    (root / "script.py").write_bytes(Path(__file__).with_name("recorded_project.py").read_bytes())
    subprocess.run([sys.executable, "script.py"], cwd=root, check=True)
    return root / ".dbnd"


def lies_within(inner, outer):
    a, b = inner.bounding_box(), outer.bounding_box()
    return all(b[start] <= a[start] and a[start] + a[size] <= b[start] + b[size] for start, size in SIDES)


def is_at_end(locator):
    return locator.evaluate("one => one.scrollTop > 0 && one.scrollHeight - one.scrollTop - one.clientHeight < 4")


def downloaded(page, name):
    return page.request.get(page.get_by_role("link", name=name, exact=True).get_attribute("href")).body()


def after_a_refresh(page):
    page.evaluate("new Promise((done) => document.querySelector('main').addEventListener('updated', () => done()))")


def test_a_large_graph_is_fitted_zoomed_and_followed(page, recorded):
    page.goto("/runs/regions")
    graph, canvas = page.locator(".graph"), page.locator("#graph")
    expect(page.locator(".box")).to_have_count(41)
    expect(page.locator(".group")).to_have_count(16)
    assert lies_within(page.locator(".box.selected"), canvas)
    page.get_by_role("button", name="Fit").click()
    assert lies_within(graph, canvas)
    fitted = graph.bounding_box()["width"]
    page.get_by_role("button", name="Zoom in").click()
    assert (zoomed := graph.bounding_box()["width"]) > fitted

    expect(page.locator("#parameters")).to_contain_text("result of fit, fit_2, fit_3 and 5 more")
    page.locator(".links.inputs").get_by_role("link", name="fit_2", exact=True).click()
    expect(page.locator(".box.input title")).to_have_text(["features_3", "features_4"])
    expect(page.locator(".box.dependant title")).to_have_text(["combine"])
    expect(page.locator(".box.upstream title")).to_have_text(["load_2", "clean_2"])
    expect(page.locator(".edge.input")).to_have_count(2)
    assert lies_within(page.locator(".box.selected"), page.locator(".group", has_text="forecast_2"))
    assert graph.bounding_box()["width"] == zoomed
    page.locator(".links.dependants a").click()
    expect(page.locator("#task h2")).to_contain_text("combine")


def test_what_is_cut_is_marked_and_can_be_had(page, recorded):
    page.goto("/runs/survey")
    outputs = page.locator("#outputs")
    expect(outputs).to_contain_text("The first 10 of 12 rows, and 100 of 120 columns.")
    expect(outputs.locator("tbody th").first).to_have_text("2014")
    cell = outputs.locator("summary").first
    height = cell.bounding_box()["height"]
    cell.click()
    assert cell.bounding_box()["height"] > 3 * height and cell.inner_text().endswith("word end")
    whole = eval(outputs.locator(".snippet").inner_text(), {"load_run": lambda run: load_run(run, store=recorded)})
    assert whole.shape == (12, 120)

    assert downloaded(page, outputs.locator("a").first.inner_text()) == b"the report"
    assert zipfile.ZipFile(io.BytesIO(downloaded(page, "plots.zip"))).read("plots/more/a.txt") == b"inside"
    assert pd.read_csv(io.BytesIO(downloaded(page, "scores.csv"))).values.tolist() == [[100 + n, n] for n in range(50)]
    expect(page.locator(".histogram title").first).to_have_text("2026-01-01 to 2026-01-20: 19")
    expect(page.locator(".histogram").last).to_contain_text("20 commonest")


def test_a_stopped_fan_out_and_its_failed_item(page, recorded):
    page.goto("/runs/batch")
    expect(page.locator("#task h2")).to_have_text("work × 20")
    expect(page.locator("#summary")).to_contain_text("10 ran, 1 failed, 9 cancelled")
    page.get_by_role("link", name="work[11]").click()
    assert downloaded(page, "so_far") == b"half"
    page.go_back()
    page.get_by_role("link", name="work[3]").click()
    expect(page.locator("#parameters")).to_contain_text("Job(id=3, city='Oslo')")
    expect(page.locator(".failure")).to_have_text("KeyError: 'the last line'")
    assert is_at_end(page.locator("#trace"))


def test_after_back_the_filters_name_the_rows(page, recorded):
    page.goto("/")
    page.get_by_label("Pipeline").select_option("survey")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.go_back()
    expect(page.locator("tbody tr")).to_have_count(5)
    expect(page.get_by_label("Pipeline")).to_have_value("")


def test_another_projects_store_comes_with_its_scenarios(page, recorded):
    create_scenario(rate, name="of this project")
    page.goto("/scenarios")
    expect(page.locator("header .project")).to_have_text(recorded.parent.name)
    expect(page.locator(".choices label")).to_have_text(["usual", "late change"])
    expect(page.locator("#row-table")).to_contain_text("The difference lies beyond what is shown")
    expect(page.locator("#row-table td .badge")).to_have_text(["version 1", "version 2"])


def test_scenarios_refresh_and_tell_when_they_are_stale(page):
    scenario = create_scenario(rate, name="base")
    page.goto("/scenarios")
    status = page.locator(".compare > thead .badge")
    expect(status).to_have_text("not submitted")
    scenario.submit()
    expect(status).to_have_text("current")
    scenario.weight.write(0)
    expect(page.locator(".reasons")).to_have_text("weight changed")
    expect(page.locator("td.stale code")).to_have_text("1.0")
    with pytest.raises(RunError):
        scenario.submit()
    create_scenario(rate, name="later")
    expect(page.get_by_label("later")).not_to_be_checked()
    expect(status).to_have_text("failed")
    expect(page.locator(".reasons")).to_contain_text("ZeroDivisionError")


@contextmanager
def running(name):
    with subprocess.Popen([sys.executable, "-m", "dbnd_like", "run", name], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.kill()


def test_a_live_page_holds_still_and_follows_the_end_of_a_log(project, page):
    project.tasks("""
        import time
        from dbnd_like.flow_control import branch, gather

        @task
        def chatter(number: int) -> int:
            for part in range(4 if number == 2 else 0):
                print(*(f"line {part}.{line}" for line in range(100)), sep="\\n", flush=True)
                while not os.path.exists(f"go{part}"):
                    time.sleep(0.01)
            return number

        @pipeline
        def talk():
            return gather(chatter(branch(range(20))))
    """)
    with running("talk") as process:
        page.goto("/runs/last")
        expect(page.locator(".box")).to_contain_text("2 ran, 1 running, 17 waiting")
        page.get_by_role("link", name="chatter[2]").click()
        log = page.locator("#log")
        expect(log).to_contain_text("line 0.99")
        project.write("go0", "")
        expect(log).to_contain_text("line 1.99")
        assert is_at_end(log)
        log.evaluate("one => (one.scrollTop = 300)")
        project.write("go1", "")
        expect(log).to_contain_text("line 2.99")
        assert log.evaluate("one => one.scrollTop") == 300

        page.goto("/runs/last")
        rate.dbnd_run()
        after_a_refresh(page)
        after_a_refresh(page)
        expect(page.locator("h1")).to_contain_text("talk")
        process.kill()
        expect(page.locator("h1 .badge")).to_have_text("interrupted")
        expect(page.locator("#task h2")).to_have_text("chatter × 20")
