"""Changes that reach another task indirectly: through a library's object, a session, or code that it does not name."""

import pytest


def assert_the_number_arrives(project, jobs):
    """On a first run, when the task that keeps it changes, and when only the one that uses it does."""
    for number, extra in ((1, 0), (2, 0), (2, 10)):
        run = project.run("flow", "--set", f"number={number}", "--set", f"extra={extra}", "-j", jobs)
        assert run.result == number + extra


def test_a_librarys_object_within_one_of_the_projects_may_fill_its_cache(project):
    project.tasks("""
        import jinja2

        class Pages:
            def __init__(self):
                self.templates = jinja2.Environment(loader=jinja2.FileSystemLoader("."))

        PAGES = Pages()

        @task
        def page(number: int) -> str:
            return PAGES.templates.get_template("page.txt").render(number=number)

        @pipeline
        def flow():
            return [page(1), page(2)]
    """)
    for word in ("old", "newer"):
        project.write("page.txt", word + " {{ number }}")
        assert project.run("flow").result == [f"{word} 1", f"{word} 2"]
        assert project.run("flow").ran == []


# An object or a library, how a task fills it with `number`, and how another reads that.
FILLED = {
    "an object": ("ENV = jinja2.Environment()", "ENV.globals['n'] = number", "ENV.globals['n']"),
    "one that has a client": (
        "ENV = jinja2.Environment(); ENV.globals['client'] = requests.Session()",
        "ENV.globals['n'] = number",
        "ENV.globals['n']",
    ),
    "a library": ("", "duckdb.execute(f'create table t as select {number}')", "duckdb.sql('from t').fetchall()[0][0]"),
    "an unreadable object": (
        "DB = duckdb.connect()",
        "DB.execute(f'create table t as select {number}')",
        "DB.sql('from t').fetchall()[0][0]",
    ),
}


@pytest.mark.parametrize(("options", "jobs"), [("", "2"), ("ttl='1h'", "1")])
@pytest.mark.parametrize("case", FILLED)
def test_what_a_task_that_asks_a_server_fills_reaches_the_next(project, case, options, jobs):
    made, filling, reading = FILLED[case]
    project.tasks(f"""
        import duckdb, jinja2, requests
        {made}

        @task({options})
        def fetch(number: int) -> str:
            requests.Session().close()
            {filling}
            return "done"

        @task
        def use(after: str, extra: int) -> int:
            return {reading} + extra

        @pipeline
        def flow(number: int, extra: int):
            return use(fetch(number), extra)
    """)
    assert_the_number_arrives(project, jobs)


def test_a_cache_that_only_a_costly_tasks_own_calls_fill_costs_them_no_reuse(project):
    project.write("prompt.txt", "about {{ word }}")
    project.tasks("""
        import jinja2, requests
        PROMPTS = jinja2.Environment(loader=jinja2.FileSystemLoader("."))

        @task(cache=True)
        def ask(word: str) -> str:
            requests.Session().close()
            return PROMPTS.get_template("prompt.txt").render(word=word)

        @pipeline
        def flow(words: list[str]):
            return [ask(word) for word in words]
    """)
    project.run("flow", "--set", "words=a,b,c")
    assert project.run("flow", "--set", "words=x,b,c").ran == ["ask"]
    project.write("prompt.txt", "on {{ word }}")
    assert project.run("flow", "--set", "words=x,b,c").result == ["on x", "on b", "on c"]


# What one task does to keep `number`, what the pipeline gives the other, and how that gets the number back.
CARRIED = {
    "a function": ("LIMITS['n'] = number", "limit", "given()"),
    "a function that is replaced": ("global limit; limit = lambda: number", "None", "through_limit()"),
    "an object": ("Scale.factor = number", "Scale()", "given.factor"),
    "its own result": ("Scale.factor = number; return Scale()", "done", "given.factor"),
    "a global object": ("Scale.factor = number", "None", "SCALE.twice() // 2"),
}


@pytest.mark.parametrize("jobs", ["1", "2"])
@pytest.mark.parametrize("case", CARRIED)
def test_a_change_reaches_a_task_through_code_that_it_does_not_name(project, case, jobs):
    keeping, given, reading = CARRIED[case]
    project.tasks(f"""
        LIMITS = {{"n": 0}}

        def limit():
            return LIMITS["n"]

        def through_limit():
            return limit()

        class Scale:
            factor = 0

            def twice(self):
                return 2 * self.factor

        SCALE = Scale()

        @task
        def keep(number: int):
            {keeping}
            return "done"

        @task
        def use(given, after, extra: int) -> int:
            return {reading} + extra

        @pipeline
        def flow(number: int, extra: int):
            done = keep(number)
            return use({given}, done, extra)
    """)
    assert_the_number_arrives(project, jobs)


@pytest.mark.parametrize(("options", "jobs"), [("", "2"), ("cache=True", "1")])
@pytest.mark.parametrize(
    ("session", "login"),
    [("SESSION", "cookies.set('user', user)"), ("session()", "headers.update(Cookie=f'user={user}')")],
)
def test_a_login_reaches_the_next_task_that_uses_the_session(project, session, login, options, jobs):
    project.tasks(f"""
        import functools, requests
        SESSION = requests.Session()

        @functools.cache
        def session():
            return requests.Session()

        @task({options})
        def log_in(user: str) -> str:
            client = {session}
            client.{login}
            return "done"

        @task({options})
        def ask(after: str, page: str) -> str:
            return page + {session}.prepare_request(requests.Request("GET", "http://127.0.0.1")).headers["Cookie"]

        @pipeline
        def flow(user: str, page: str):
            return ask(log_in(user), page)
    """)
    for user, page in ("a1", "b1", "b2"):
        run = project.run("flow", "--set", f"user={user}", "--set", f"page={page}", "-j", jobs)
        assert run.result == f"{page}user={user}"


@pytest.mark.parametrize("jobs", ["1", "2"])
@pytest.mark.parametrize(("keeper", "reader"), [("plugin", "state"), ("state", "plugin"), ("plugin", "plugin")])
def test_a_change_passes_through_a_module_that_is_found_by_name(project, keeper, reader, jobs):
    project.write("state.py", "KEPT = {'n': 0}\ndef keep(n): KEPT['n'] = n\ndef read(): return KEPT['n']")
    project.write("plugin.py", "from state import keep, read")
    spelled = {"state": "state", "plugin": "importlib.import_module('plugin')"}
    project.tasks(f"""
        import importlib, state

        @task
        def keep(number: int) -> str:
            {spelled[keeper]}.keep(number)
            return "done"

        @task
        def use(after: str, extra: int) -> int:
            return {spelled[reader]}.read() + extra

        @pipeline
        def flow(number: int, extra: int):
            return use(keep(number), extra)
    """)
    assert_the_number_arrives(project, jobs)


def test_plugins_that_register_themselves_cost_the_task_that_loads_them_no_reuse(project):
    project.write("registry.py", "STEPS = {}\ndef step(func): STEPS[func.__module__] = func")
    for name in ("one", "two"):
        project.write(f"{name}.py", f"from registry import step\n@step\ndef run(): return {name!r}")
    project.tasks("""
        import importlib

        @task
        def apply(name: str) -> str:
            importlib.import_module(name)
            return importlib.import_module("registry").STEPS[name]()

        flow = pipeline(lambda: [apply("one"), apply("two")])
    """)
    assert project.run("flow").result == ["one", "two"]
    assert project.run("flow").ran == []


def test_any_plain_setting_of_a_session_reaches_the_next_task(project):
    project.tasks("""
        import requests
        SESSION = requests.Session()

        @task(cache=True)
        def keep(number: int) -> str:
            client = SESSION
            client.max_redirects = number
            return "done"

        @task(cache=True)
        def use(after: str, extra: int) -> int:
            client = SESSION
            return client.max_redirects + extra

        @pipeline
        def flow(number: int, extra: int):
            return use(keep(number), extra)
    """)
    assert_the_number_arrives(project, "1")
