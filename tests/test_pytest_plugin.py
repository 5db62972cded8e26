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
