"""`keep=`. A module is loaded anew after each edit, as a new process would."""

import importlib
import os
import sys
from pathlib import Path

import pytest

from dbnd_like import DbndError, PlanError

ASKING = """
from dbnd_like.flow_control import branch, gather

API_KEY = "sk-constant-0123456789abcdef-one"

@task
def ask(prompt: str, token: str = "", dsn: str = "") -> str:
    print("asking", len(API_KEY), len(os.environ.get("LLM_API_KEY", "")))
    return prompt + Path("suffix.txt").read_text()

@task
def join(answers: list[str]) -> str:
    return " ".join(answers)

@pipeline
def batch(prompts: list[str], token: str = "", dsn: str = ""):
    return join(gather(ask(branch(prompts), token, dsn)))
"""


@pytest.fixture
def tasks(project, monkeypatch):
    monkeypatch.syspath_prepend(project.root)
    project.write("suffix.txt", "!")

    def load(*edit):
        if len(edit) == 1:
            project.tasks(*edit)
        elif edit:
            project.edit("tasks.py", *edit)
        sys.modules.pop("tasks", None)
        importlib.invalidate_caches()
        return importlib.import_module("tasks")

    return load


def ran(run):
    return [one.name for one in run.tasks if one.status == "succeeded"]


def test_results_are_kept_item_by_item_and_later_runs_need_no_flag(tasks, dbnd):
    first = tasks(ASKING).batch.task(["a", "b"]).run()
    batch = tasks('"asking"', '"calling"').batch
    dbnd("run", "batch", "--prompts", "a,b", "--keep-task", "ask", "--dry-run")
    assert "would_run" in dbnd("run", "batch", "--prompts", "a,b", "--dry-run", "--json")
    kept = batch.task(["c", "b", "a"]).run(keep="ask")
    assert (kept.result, ran(kept)) == ("c! b! a!", ["ask[0]", "join"])
    later = batch.task(["a", "b"], result="out.txt").run()
    assert ran(later) == []
    shown = dbnd.json("show", later.id, "ask[0]")
    assert shown["made_by"] == first.id and "kept on your word, though the task's code changed" in shown["reason"]
    assert f"reused from run {first.id}; kept on your word" in dbnd("lineage", "out.txt")
    assert ran(tasks('"calling"', '"trying"').batch.task(["a"]).run()) == ["ask[0]", "join"]


@pytest.mark.parametrize("where", ["environment", "constant", "parameter", "url"])
def test_a_rotated_key(tasks, monkeypatch, where):
    monkeypatch.setenv("LLM_API_KEY", "sk-variable-0123456789abcdef-one")
    given = {"token": "tok-0123456789-one", "dsn": "postgres://me:hunter2one@db/x"}
    (module := tasks(ASKING)).batch.task(["a", "b"], **given).run()
    if where == "environment":
        monkeypatch.setenv("LLM_API_KEY", "sk-variable-0123456789abcdef-two")
    elif where == "constant":
        module = tasks("-one", "-two")
    else:
        name = "token" if where == "parameter" else "dsn"
        given[name] = given[name].replace("one", "two")
    batch = module.batch.task(["b", "a"], **given)
    assert batch.run(dry_run=True).tasks[0].status == "would_run"
    assert ran(batch.run(keep=["ask"])) == ["join"] and ran(batch.run()) == []
    given["dsn"] = given["dsn"].replace("@db", "@other")
    assert ran(module.batch.task(["b", "a"], **given).run(keep="ask")) == ["ask[0]", "ask[1]"]


def test_a_file_that_has_changed_is_not_excused(tasks):
    tasks(ASKING).batch.task(["a"]).run()
    Path("suffix.txt").write_text("?")
    assert tasks('"asking"', '"calling"').batch.task(["a"]).run(keep="ask").result == "a?"


def test_the_result_that_was_used_last_is_the_one_that_is_kept(tasks):
    tasks(ASKING).batch.task(["a"]).run()
    assert tasks("return prompt +", "return prompt * 2 +").batch.task(["a"]).run().result == "aa!"
    tasks("return prompt * 2 +", "return prompt +").batch.task(["a"]).run()
    assert tasks('"asking"', '"calling"').batch.task(["a"]).run(keep="ask").result == "a!"


def test_calls_that_differ_only_in_a_secret_or_by_chance_keep_their_own_results(tasks):
    source = """
    import random
    from dbnd_like.flow_control import branch

    @task
    def draw(token: str) -> float:
        return random.SystemRandom().random() + 0

    @pipeline
    def draws(first: str, others: list[str]):
        return [draw(first), draw("second-account"), draw("second-account"), draw(branch(others))]
    """
    *before, (item,) = tasks(source).draws.task("first-account", ["third-account"]).run().result
    *after, items = tasks("+ 0", "- 0").draws.task("rotated", ["new-account", "third-account"]).run(keep="draw").result
    assert after == before and items[1] == item and len({*after, *items}) == 5


def test_a_library_upgrade_and_an_edit_of_an_arguments_class(project):
    site = project.root.parent / "site-packages"

    def install(version):
        for old in site.glob("*.dist-info"):
            old.rename(site / f"shiny-{version}.dist-info")
        project.write(site / "shiny.py", "class Box:\n    def __init__(self, n): self.n = n\n")
        project.write(site / f"shiny-{version}.dist-info/METADATA", f"Name: shiny\nVersion: {version}\n")
        project.write(site / f"shiny-{version}.dist-info/RECORD", "shiny.py,,\n")

    project.tasks("""
    import dataclasses, shiny

    @dataclasses.dataclass
    class Config:
        scale: int
        def scaled(self, n): return n * self.scale

    @task
    def boxed(): return shiny.Box(2)

    @task
    def opened(box, config): return config.scaled(box.n)

    @pipeline
    def both(): return opened(boxed(), Config(3))
    """)
    env = {"PYTHONPATH": f"{site}{os.pathsep}{Path(__file__).parents[2]}"}
    install("1.0")
    project.run("both", env=env)
    install("2.0")
    project.edit("tasks.py", "n * self.scale", "self.scale * n")
    kept = project.run("both", "--keep-task", "opened", env=env)
    assert (kept.result, kept.ran) == (6, ["boxed"])
    assert "library shiny 1.0 -> 2.0" in kept.reasons["boxed"] and "kept" in kept.reasons["opened"]


def test_another_version_or_other_outputs_are_not_kept(tasks):
    tasks("@task\ndef pair(): return 1, 2").pair.task().run()
    assert ran(tasks().pair.task(task_version="2").run(keep="pair")) == ["pair"]
    assert ran(tasks("@task", "@task(result='a,b')").pair.task().run(keep="pair")) == ["pair"]


def test_bad_names(tasks, dbnd):
    batch = tasks(ASKING).batch.task(["a"])
    with pytest.raises(PlanError, match="no task 'aks' to keep. Did you mean 'ask'"):
        batch.run(keep="aks")
    with pytest.raises(PlanError, match="both forced and kept"):
        batch.run(keep="ask", force="ask")
    with pytest.raises(DbndError, match="names of tasks"):
        batch.run(keep=True)
