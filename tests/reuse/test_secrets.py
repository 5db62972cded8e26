"""Secrets are never written, and their digests give nothing away. Every secret here has `hush` in it."""

import base64
import re
import shutil
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dbnd_like import DbndError, RunError, UsageError, log_artifact, log_metric, output, parameter, pipeline, task
from dbnd_like import scenarios as tp
from dbnd_like.flow_control import branch, cross, gather
from dbnd_like.history import load_run
from dbnd_like.redaction import remembered
from dbnd_like.scenarios import Config

HELD = "holds a secret, so it stays in memory"


@pytest.fixture(autouse=True)
def nothing_is_written(project):
    yield
    remembered.clear()
    for folder in (".dbnd", "dbnd-data", "shared"):
        for path in filter(Path.is_file, (project / folder).rglob("*")):
            content = path.read_bytes()
            runs = re.findall(rb"(?:[A-Za-z0-9+/]{4}){5,}", content)  # a small value is a pickle in base64
            assert not any(b"hush" in one.replace(b"\0", b"") for one in (content, *map(base64.b64decode, runs))), path


def reasons(run):
    return {one.name: one.reason for one in run.tasks}


def ran(run):
    return [one.name for one in run.tasks if one.status == "succeeded"]


@dataclass
class Login:
    user: str
    password: str


@task
def echo(value):
    print(value)
    log_metric("given", str(value))
    return value


@task
def length(password: str) -> int:
    return len(password)


@pytest.mark.parametrize(
    "value",
    [
        "host=h password=hush-1",
        "Server=s;Pwd=hush 2;",
        "https://h/x?code=hush%2F3",
        "pg://me:hush/4@x@db/x",
        {"db": [{"host": "h", "password": "hush-5"}]},
        Login("me", "hush-6"),
    ],
    ids=str,
)
def test_a_secret_in_an_argument_is_found_by_its_name_or_form(value, project):
    run = echo.task(value).run(store=f"file://{project.root}/shared")
    assert run.result == value and HELD in reasons(run)["echo"] and "***" in run.tasks[0].log
    with pytest.raises(DbndError, match="it holds a secret"):
        load_run().result  # noqa: B018


def test_a_secret_in_a_settings_file_or_a_keyword(project):
    @task
    def connect(settings: dict, **options):
        raise ValueError(f"{settings['password']} {options['api_key']}")

    project.write("db.json", '{"password": "hush-file"}')
    with pytest.raises(RunError, match=r"ValueError: \*\*\* \*\*\*"):
        connect.task(api_key="hush-keyword").run(set={"settings": "@db.json"})


def test_ordinary_names_and_secret_false_are_shown_and_stored():
    @task(token=parameter(secret=False), url=parameter(secret=False), result=output(secret=False))
    def count(key: str, sort_key: str, max_tokens: int, token: str, url: str) -> dict:
        return {"token": token, "rest": f"{key} {sort_key} {max_tokens} {url}"}

    count.task("name", "date", 1000, "word", "http://h/?code=DE").run()
    assert ran(count.task("name", "date", 1000, "word", "http://h/?code=DE").run()) == []
    assert reasons(count.task("city", "time", 2000, "word", "http://h/?code=DE").run())["count"].count("->") == 3
    assert reasons(count.task("city", "time", 2000, "verb", "http://h/?code=FR").run())["count"] == (
        "token 'word' -> 'verb'; url 'http://h/?code=DE' -> 'http://h/?code=FR'"
    )


def test_data_that_only_looks_like_a_secret_is_stored(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "word")

    @task
    def scrape() -> tuple[list, pd.DataFrame]:
        return [{"token": f"word{n}"} for n in range(100)], pd.DataFrame({"link": ["http://h/?token=abcdef"]})

    scrape.task().run()
    assert ran(scrape.task().run()) == []


SHAPES = {
    "text": lambda word: f"é {word} " * 1000,
    "bytes": lambda word: word.encode(),
    "frame": lambda word: pd.DataFrame({"cell": ["x"] * 50 + [word]}),
    "array": lambda word: np.array([word]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_result_that_holds_a_known_secret_is_made_anew_and_what_follows_is_reused(shape):
    @task
    def make(password: str, shape: str):
        log_artifact("copy", SHAPES[shape](password))
        return SHAPES[shape](password)

    @task
    def size(value) -> int:
        return len(value)

    @pipeline
    def flow(password: str):
        return size(make(password, shape))

    assert flow.task("hush-a").run().result == len(SHAPES[shape]("hush-a"))
    again = flow.task("hush-a").run()
    assert ran(again) == ["make"] and HELD in reasons(again)["make"]
    assert ran(flow.task("hush-b").run()) == ["make", "size"]


def test_a_written_file_is_passed_on_and_exported_but_not_stored(project):
    @task
    def render(token: str, file=output[Path]):
        file.write_text(f"use {token}")
        log_artifact("file", file)

    @task
    def read(path: Path) -> int:
        return len(path.read_text())

    @pipeline
    def flow():
        return read(render("hush-a", file="out.txt"))

    run = flow.task().run(store=f"file://{project.root}/shared")
    assert run.result == 10 and (project / "out.txt").read_text() == "use hush-a"
    assert Path(run.tasks[0].artifacts["file"].path).read_text() == "use ***"


def test_what_reaches_a_secret_parameter_is_secret_from_where_it_starts():
    @task
    def issue() -> list:
        return ["hush" + "-c"]

    @task
    def visit(region: str, password: str) -> str:
        return f"{region} {len(password)}"

    @pipeline
    def flow(words: list):
        regions, passwords = cross(["north"], words)
        return gather(visit(regions, passwords)), gather(length(branch(issue())))

    assert flow.task(["hush-a", "hush-bb"]).run().result == (["north 6", "north 7"], [6])
    assert ran(flow.task(["hush-a", "hush-bb"]).run()) == ["issue"]


def test_held_text_is_still_parsed(project):
    @task
    def pin(password: str):
        return password

    @task
    def digits(birthday: date) -> int:
        return birthday.day

    @pipeline
    def flow():
        return digits(pin("1987-05-31"))

    run = flow.task().run()
    assert run.result == 31 and "1987-05-31" not in project.dbnd("show", "--json").stdout


GUESSED = """
    import os
    EARLY = os.environ["DB_PASSWORD"]
    @task
    def by_argument(password: str) -> int: return 1
    @task
    def by_mapping(settings: dict) -> int: return 2
    @task
    def by_variable() -> int: return bool(os.environ["DB_PASSWORD"]) + 2
    @task
    def by_constant() -> int: return bool(EARLY) + 3
    @task
    def by_file() -> int: return bool(Path(".env").read_text())
    @task
    def by_path(path: Path = Path(".env")) -> int: return 0
    @task
    def without() -> int: return 5
    @pipeline
    def flow():
        without(), by_argument(EARLY), by_mapping({"pwd": EARLY}), by_variable(), by_constant(), by_file(), by_path()
"""


def test_a_shared_store_does_not_confirm_a_guess_at_a_short_password(project):
    def run(password, **variables):
        project.write(".env", f"DB_PASSWORD={password}\n")
        variables["DB_PASSWORD"] = password
        return project.run("flow", "--store", f"file://{project.root}/shared", env=variables).ran

    def elsewhere(*given, **variables):
        shutil.rmtree(project / ".dbnd")
        return run(*given, **variables)

    project.tasks(GUESSED)
    with_secret = ["by_argument", "by_mapping", "by_variable", "by_constant", "by_file", "by_path"]
    run("hush1")
    assert run("hush1") == [] and run("hush2") == with_secret
    assert elsewhere("hush1") == with_secret
    run("hush1", DBND_DIGEST_KEY="k" * 32)
    assert elsewhere("hush1", DBND_DIGEST_KEY="k" * 32) == []
    run("hush" * 8)
    assert elsewhere("hush" * 8) == []


@task
def header(token: str) -> dict:
    return {"X-Login": f"me {token}"}


@task
def send(headers: dict) -> int:
    return len(headers["X-Login"])


@pipeline
def report(word: str):
    headers = header(word)
    return {"headers": headers, "size": send(headers), "given": word}


def test_a_scenario_keeps_in_memory_what_only_its_task_takes_for_secret(project, capsys):
    given, later = tp.create_scenario(report, word="hush-a"), tp.create_scenario(report)
    assert "only this process keeps" in capsys.readouterr().err
    later.word.write("hush-bb")
    for scenario, word in ((given, "hush-a"), (later, "hush-bb")):
        tp.submit(scenario)
        assert scenario.size.read() == 3 + len(word) and scenario.headers.read() == {"X-Login": f"me {word}"}
    code = f"from dbnd_like import scenarios; it = scenarios.get({given.id!r}); print(it.size.read()); it.word.read()"
    other = project.python("-c", code)
    assert other.stdout == "9\n" and "it holds a secret" in other.stderr


def test_a_scenarios_secret_from_the_environment_is_found_there_again(monkeypatch):
    monkeypatch.setenv("DBND__REPORT__WORD", "hush-a")
    scenario = tp.create_scenario(report)
    tp.submit(scenario)
    assert "word" not in scenario.data_nodes and scenario.size.read() == 9


def test_nodes_of_a_config_pass_a_secret_on_in_memory():
    def config(**properties):
        word = Config.configure_data_node("word", default_data="host=h password=hush-a", **properties)
        headers, size = Config.configure_data_node("headers"), Config.configure_data_node("size")
        tasks = [Config.configure_task("a", header, word, headers), Config.configure_task("b", send, headers, size)]
        return Config.configure_scenario_from_tasks("s", tasks)

    scenario = tp.create_scenario(config())
    tp.submit(scenario)
    assert scenario.size.read() == 25
    for properties in ({"storage_type": "json"}, {"api_key": "hush-b"}):
        with pytest.raises(UsageError, match="a secret"):
            tp.create_scenario(config(**properties))
