"""A second run in one process, after the calls of a task with `cache=True` have changed its globals."""

SCRIPT = """
    import httpx, requests

    session = requests.Session()
    client = None
    said = []

    def get_client():
        global client
        if client is None:
            client = httpx.Client(headers={"model": os.environ["MODEL"]})
        return client

    @task(cache=True, concurrency=2)
    def with_cookies(i: int) -> str:
        session.cookies.set("last", str(i))
        return session.headers.get("model", "")

    @task(cache=True)
    def made_late(i: int) -> str:
        return get_client().headers["model"]

    @task(cache=True)
    def chat(i: int) -> int:
        said.append(i)
        return len(said)

    @task(cache=False)
    def switch(after: list) -> None:
        session.headers["model"] = "switched"

    def show(called, count, then=None):
        def body():
            results = [called(i) for i in range(count)]
            then and then(results)
            return results

        run = pipeline(body).task().run()
        print(sum(one.status == "reused" for one in run.tasks), run.result[-1])
"""


def shown(project, steps, model="a"):
    project.tasks(f"{SCRIPT}\n    {steps}\n", "script.py")
    process = project.python("script.py", env={"MODEL": model})
    assert process.returncode == 0, process.stderr
    return [line.strip() for line in process.stdout.splitlines()]


def test_a_client_made_on_first_use_costs_no_reuse_and_hides_nothing(project):
    assert shown(project, "show(made_late, 2); show(made_late, 3); show(made_late, 3)") == ["0 a", "2 a", "3 a"]
    assert shown(project, "show(made_late, 3)") == ["3 a"]
    assert shown(project, "show(made_late, 3)", model="b") == ["0 b"]


def test_cookies_cost_no_reuse_but_other_changes_count(project):
    steps = [
        "show(with_cookies, 2); show(with_cookies, 3)",
        "session.headers['model'] = 'b'; show(with_cookies, 3)",
        "show(with_cookies, 4, switch); show(with_cookies, 4)",
        "show(chat, 1); show(chat, 1)",
    ]
    assert shown(project, "; ".join(steps)) == ["0", "2", "0 b", "0 b", "0 switched", "0 1", "0 2"]
