"""`--env` and `run(env=)`: connections, settings, reuse and the history."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from dbnd_like import RunError, UsageError, load_run
from dbnd_like.connectors.connections import find_hook

TASKS = """
import functools, subprocess
from concurrent.futures import ThreadPoolExecutor
from dbnd_like.connectors.connections import find_hook

def name_in(hook):
    return next(iter(hook.query("select name from here")))[2][0][0]

@task(cache=True)
def direct() -> str: return name_in(find_hook("wh"))

@task(cache=True)
def in_a_thread() -> str:
    with ThreadPoolExecutor() as pool:
        return pool.submit(lambda: name_in(find_hook("wh"))).result()

@task(cache=True)
def given(hook) -> str: return name_in(hook)

@task(cache=True)
def in_a_child() -> str:
    return subprocess.check_output([sys.executable, "-Sc", "import os; print(os.environ['DBND_ENV'])"], text=True).strip()

@task
def pure(n: int = 1, m: int = 1) -> list: return [n, m]

@pipeline
def job(): return [direct(), in_a_thread(), given(find_hook("wh")), in_a_child(), pure()]

@task(cache=False)
def meet(mine: str, other: str) -> str:
    mark(mine)
    wait_for(other)
    return name_in(find_hook("wh"))

kept_hook = functools.cache(lambda: find_hook("wh"))

@task
def cached() -> str: return name_in(kept_hook())
"""


@pytest.fixture
def tasks(project, load):
    project.write(
        "connections.yml",
        "wh:\n  dev: {conn_type: sqlite, extra: {database: dev.db}}\n  prod: {conn_type: sqlite, extra: {database: prod.db}}",
    )
    for env in ("dev", "prod"):
        find_hook("wh", env).write_table("here", [{"name": env}])
    return load(TASKS)


def test_each_environment_has_its_own_connections_and_results(tasks, anywhere):
    def run(env):
        done = tasks.job.task().run(env=env, **anywhere)
        assert done.result == [env] * 4 + [[1, 1]]
        return done

    run("dev")
    prod = run("prod")
    assert prod["direct"].reason == "it runs in another environment"
    assert prod["pure"].status == "reused"
    assert {task.status for task in run("dev").tasks} == {"reused"}
    assert "DBND_ENV" not in os.environ


def test_a_connection_that_is_pointed_elsewhere_reuses_nothing(project, tasks, monkeypatch):
    assert tasks.direct.task().run(env="dev").result == "dev"
    project.edit("connections.yml", "dev.db", '"${FILE}"')
    for name in ("prod", "dev"):
        monkeypatch.setenv("FILE", f"{name}.db")
        assert tasks.direct.task().run(env="dev").result == name


def test_runs_in_threads_keep_their_own(tasks):
    with ThreadPoolExecutor() as pool:
        pairs = [("dev", "prod"), ("prod", "dev")]
        results = pool.map(lambda pair: tasks.meet.task(*pair).run(env=pair[0]).result, pairs)
        assert list(results) == ["dev", "prod"]
    assert "DBND_ENV" not in os.environ


def test_a_hook_kept_from_another_environment_is_refused(tasks):
    assert tasks.cached.task().run(env="dev").result == "dev"
    with pytest.raises(RunError, match="found for the environment dev, and the run is in prod"):
        tasks.cached.task().run(env="prod")


def test_its_settings_lie_over_the_others(project, tasks, monkeypatch):
    project.write("pyproject.toml", "[tool.dbnd.pure]\nn = 2\nm = 2\n[tool.dbnd.envs.live.pure]\nn = 3")
    assert tasks.pure.task().run().result == [2, 2]
    assert tasks.pure.task().run(env="live").result == [3, 2]
    monkeypatch.setenv("DBND_ENV", "live")
    assert tasks.pure.task().run().result == [3, 2]
    assert tasks.pure.task().run(env="dev").result == [2, 2]
    with pytest.raises(UsageError, match="there is no environment 'prd'. Did you mean 'prod'"):
        tasks.pure.task().run(env="prd")
    project.write("pyproject.toml", "[tool.dbnd.envs.live]\njbos = 2")
    with pytest.raises(UsageError, match=r"\[tool.dbnd.envs.live\] has no option 'jbos'. Did you mean 'jobs'"):
        tasks.pure.task().run()


def test_the_command_line_and_the_history(project, tasks, dbnd):
    project.tasks(
        "from tasks import find_hook, name_in\nWH = find_hook('wh')\n@task\ndef early(): return name_in(WH)", "top.py"
    )
    assert dbnd("run", "early", "--env", "prod") == "prod\n"
    assert load_run().env == dbnd.json("runs")[0]["env"] == "prod"
    assert "of early in prod: succeeded" in dbnd("show")
    assert "ENV" in dbnd("runs")
