import pytest

TASKS = """
    from pandas import DataFrame

    @task(result="a,b")
    def whole(data, n=1):
        # type: (DataFrame, int) -> tuple[int, str]
        kind = [  # type: retail
            1,
        ]
        return len(data) * n, str(kind)

    @task
    def each(
        data,  # type: DataFrame
        n: int,
        flag,  # type: bool
    ):
        # type: (...) -> str
        return f"{len(data)} {n + 1} {flag!r}"

    @task
    def short(a, b):  # type: (int) -> int
        return a

    @task
    def outer():
        return each([], 1, True)

    @pipeline
    def flow():
        return whole("in.csv", "3").a, each("in.csv", "1", "no")
"""


@pytest.fixture(autouse=True)
def tasks(project):
    project.tasks(TASKS)
    project.write("in.csv", "x\n1\n2\n")


def test_hints_in_comments_load_and_convert_arguments(project):
    assert project.run("flow", "-j", "2").result == [6, "2 2 False"]
    project.edit("tasks.py", "# type: bool", "# type: str")
    assert project.run("flow").result == [6, "2 2 'no'"]


def test_a_comment_with_too_few_types_is_refused(dbnd):
    assert "does not fit (a, b)" in dbnd("run", "short", "--set", "a=1", "--set", "b=2", code=2)


def test_reading_the_comments_is_no_input_of_a_task(project):
    project.run("outer")
    project.edit("tasks.py", "retail", "wholesale")
    assert project.run("outer").ran == []
