"""The `dbnd_store` fixture, in a user's own pytest run."""


def test_each_test_gets_an_empty_store_and_the_projects_own_is_left_alone(project):
    project.tasks("@task\ndef double(x: int = 2) -> int:\n    return 2 * x\n")
    project.write(
        "test_user.py",
        """
        import os, subprocess, sys
        import pytest

        def test_the_plugin_loads_and_changes_nothing():
            ours = {name for name in sys.modules if name.startswith(("dbnd_like", "targets"))}
            assert ours == {"dbnd_like", "dbnd_like.testing"}
            assert "DBND__STORE" not in os.environ

        @pytest.mark.parametrize("turn", [1, 2])
        def test_runs(dbnd_store, turn):
            from tasks import double

            assert [double.dbnd_run().tasks[0].status for _ in range(2)] == ["succeeded", "reused"]
            assert any(dbnd_store.iterdir())

        def test_a_command_shares_it(dbnd_store):
            from tasks import double

            subprocess.run([sys.executable, "-m", "dbnd_like", "run", "double"], check=True)
            assert double.dbnd_run().tasks[0].status == "reused"

        def test_it_is_undone():
            assert "DBND__STORE" not in os.environ
        """,
    )
    process = project.python("-m", "pytest", "-q", "--assert=plain")
    assert "5 passed" in process.stdout, process.stdout
    assert not (project / ".dbnd").exists()


def test_a_test_cannot_change_the_users_data(project):
    source = """
    import dbnd_like.scenarios as tp
    from dbnd_like.taskgraphs import TaskGraphBuilder, args, execute, load, register

    @task(result=output.sharded)
    def totals(n: int):
        return [{"n": n}]

    def fill(n):
        totals.dbnd_run(n)
        tp.create_scenario(totals, n=n)
    """
    project.tasks(source)
    setup = "from tasks import *; fill(1); g = TaskGraphBuilder(); g.udf(abs, args(-3)); register(g, 'three')"
    assert project.python("-c", setup).returncode == 0
    test = """
    from tasks import *

    def test_it(dbnd_store):
        fill(2)
        assert (len(tp.get_scenarios()), execute(load("three")).wait().result) == (1, 3)
    """
    project.write("test_user.py", test)

    def data():
        return {file: file.read_bytes() for file in (project / "dbnd-data").rglob("*") if file.is_file()}

    before = data()
    process = project.python("-m", "pytest", "-q", "--assert=plain")
    assert "1 passed" in process.stdout, process.stdout
    assert data() == before
