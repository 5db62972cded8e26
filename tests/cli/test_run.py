import gzip
import os
import subprocess
import sys

import pytest

TASKS = '''
@task
def greet(name: str, times: int = parameter.value(1)(description="How often.")) -> str:
    """Say hello."""
    print("thinking")
    os.write(1, b"natively\\n")
    return f"hi {name}" * times

def divide(n):
    return 1 / n

@task
def invert(n: int) -> float:
    return divide(n)

@pipeline
def flow(n: int = 1):
    return {"inverse": invert(n), "greeting": greet("you")}
'''


@pytest.fixture
def tasks(project):
    project.tasks(TASKS, "pkg/tasks.py")
    project.write("pkg/__init__.py", "")
    project.write("other.py", "raise SystemExit('must not be imported')\ndef flow(): ...")
    return project


@pytest.mark.parametrize(
    "name", [["flow"], ["pkg/tasks.py:flow"], ["pkg.tasks.flow"], ["flow", "--module", "pkg.tasks"]]
)
def test_ways_to_name_a_task(tasks, name):
    assert tasks.run(*name).result == {"inverse": 1.0, "greeting": "hi you"}


def test_two_matches_are_listed(tasks):
    tasks.tasks(TASKS, "copy_of_tasks.py")
    process = tasks.dbnd("run", "flow")
    assert (
        process.returncode == 2 and "copy_of_tasks.py:flow" in process.stderr and "pkg/tasks.py:flow" in process.stderr
    )


def test_stdout_has_the_result_and_stderr_the_progress(tasks):
    arguments = ("run", "greet", "--set", "name=a=[b]", "--set", '{"times": 2}')
    assert tasks.dbnd(*arguments).stderr.startswith("ran     greet")
    again = tasks.dbnd(*arguments)
    assert (again.stdout, again.stderr.splitlines()[0]) == ("hi a=[b]hi a=[b]\n", "reused  greet")


def test_json_is_one_object_whatever_tasks_print(tasks):
    report = tasks.run("flow", "--n", "2", "--greet-name=me")
    assert list(report.json) == ["run_id", "status", "result", "tasks"]
    assert report.json["tasks"][0] == {"name": "invert", "status": "succeeded", "reason": "first run"}
    assert report.result == {"inverse": 0.5, "greeting": "hi me"}
    assert "thinking" in report.stderr and "natively" in report.stderr


def test_force_and_config(tasks):
    tasks.write("settings.toml", "[flow]\nn = 4")
    assert tasks.run("flow", "--config", "settings.toml").result["inverse"] == 0.25
    assert tasks.run("flow", "--config", "settings.toml", "--force-task", "greet").ran == ["greet"]
    assert tasks.run("flow", "--config", "settings.toml", "--force").ran == ["invert", "greet"]


def test_a_failure_shows_the_users_frames_once(tasks):
    process = tasks.dbnd("run", "flow", "--set", "n=0")
    assert process.returncode == 1
    assert "error: invert(n=0) failed:" in process.stderr and "in divide" in process.stderr
    assert process.stderr.count("ZeroDivisionError") == 1 and "dbnd_like/" not in process.stderr


def test_help_and_list(tasks):
    shown = tasks.dbnd("run", "greet", "--help").stdout
    assert "Say hello." in shown and "times   int  default 1  How often." in shown
    assert [line.split()[:2] for line in tasks.dbnd("list").stdout.splitlines()] == [
        ["greet", "task"],
        ["invert", "task"],
        ["flow", "pipeline"],
    ]


def test_importing_and_help_load_nothing_heavy(project):
    code = """
import sys
from dbnd_like import task, parameter
from dbnd_like.cli import main
task(lambda: 1).dbnd_run()
heavy = {"pandas", "pyarrow", "numpy", "fsspec", "rich"}
assert not heavy & set(sys.modules)
import typer
heavy -= set(sys.modules)  # an old typer imports rich itself
sys.argv = ["dbnd", "--help"]
try:
    main()
finally:
    print(sorted(heavy & set(sys.modules)))
"""
    assert project.python("-c", code).stdout.endswith("\n[]\n")


@pytest.mark.posix
def test_a_terminal_gets_colour_but_no_codes_from_data(project):
    project.tasks("import time\n@task\ndef t(text: str): time.sleep(0.5); raise ValueError(text)")
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "dbnd_like", "run", "t", "--set", "text=[red]\x1b]0;title"]
    env = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError), open(ours, "rb", buffering=0) as terminal:
            while True:
                shown += terminal.read(4096)
    assert b"\x1b[1;31mfailed" in shown and b"[red]\\x1b]0;title" in shown and b"\x1b]0;" not in shown


FRAMES = """
from pandas import DataFrame
from targets.target_config import FileFormat
@task
def column(data: DataFrame, key: str) -> str:
    return data.get(key)
@task(data=parameter[DataFrame].csv.load_options(FileFormat.csv, sep="\\t"))
def prepare_data(data: DataFrame, extra: int = 5) -> DataFrame:
    data["new_column"] = extra
    return data
"""


def test_tables_in_and_out(project):
    project.tasks(FRAMES)
    project.write("in.csv.gz", gzip.compress(b"a,b\n1,2\n"))
    project.write("myfile.xyz", "a,b\n1,2\n")
    project.write("tabs.txt", "a\tb\n1\t2\n")
    for given in (["--set", "data=in.csv.gz"], ["--set", "data=myfile.xyz", "--column-data--target", "csv"]):
        assert project.run("column", *given, "--set", "key=b").result["rows"] == [["2"]]
    process = project.dbnd("run", "prepare_data", "--set", "data=tabs.txt", "--set", "result=out.csv")
    assert process.stdout == "a  b  new_column\n1  2           5\n[1 rows x 3 columns]\n"
    assert (project / "out.csv").read_text() == "a,b,new_column\n1,2,5\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("column --set data=absent.csv --set key=a", "absent.csv does not exist"),
        ("column --set data=in.csv", "needs a value for 'key'"),
        ("column --set data=in.xyz --set key=a", "data__target=csv"),
        ("column --set data=empty.csv --set key=a --set result=in.csv", "empty.csv"),
        ("column --set data=junk.parquet --set key=a", "junk.parquet"),
        ("prepare_data --set data=in.csv --set extra=x", "whole number"),
        ("prepare_data --set data=in.csv --set etxra=1", "Did you mean 'extra'"),
        ("prepare_data --set data", "name=value"),
        ("prepare_data --set data=in.csv --dry-rnu", "--dry-run"),
        ("prepare_dta", "Did you mean 'prepare_data'"),
    ],
)
def test_bad_input_gets_one_message_and_loses_nothing(project, arguments, message):
    project.tasks(FRAMES)
    for name, content in {"in.csv": "a\n1\n", "in.xyz": "a\n1\n", "empty.csv": "", "junk.parquet": "junk"}.items():
        project.write(name, content)
    process = project.dbnd("run", *arguments.split())
    assert (process.returncode, process.stdout, process.stderr.count("error:")) == (2, "", 1), process.stderr
    assert message in process.stderr and "Traceback" not in process.stderr
    assert (project / "in.csv").read_text() == "a\n1\n"


def test_a_parameter_named_like_an_option_must_be_set(project):
    project.tasks("@task\ndef sales(store: str = 'all'): return store")
    assert "--set store=" in project.run("sales", "--store", "north", code=2).stderr
    assert project.run("sales", "--set", "store=north").result == "north"


def test_settings_that_reach_nothing_are_errors(tasks):
    tasks.write("params.yml", "n: 4")
    assert tasks.run("flow", "--config", "params.yml").result["inverse"] == 0.25
    assert "greet has no parameter 'n'" in tasks.run("greet", "--name", "x", "--config", "params.yml", code=2).stderr
    assert "DBND__GREET__TIMS" in tasks.run("flow", env={"DBND__GREET__TIMS": "2"}, code=2).stderr
    tasks.write("pyproject.toml", "[tool.dbnd]\njob = 2")
    assert "Did you mean 'jobs'" in tasks.run("flow", code=2).stderr


def test_a_scripts_task_pickles_like_its_function(project):
    project.tasks("import pickle\n@task\ndef double(n): return 2 * n\nprint(pickle.loads(pickle.dumps(double))(2))")
    assert project.python("tasks.py").stdout == "4\n"


def test_a_module_that_hides_the_targets_package_is_named(project):
    project.write("targets.py", "SALES = 1\n")
    project.tasks("@task\ndef t(): return 1")
    assert "targets.py has the name of the package `targets`" in project.python("tasks.py").stderr
    assert "Rename it." in project.python("-P", "-m", "dbnd_like", "run", "t").stderr


def test_load_options_from_the_command_line(project):
    project.write("in.csv", "shop,n\na,3\nb,4\nTotal,7\n")
    project.tasks("from pandas import DataFrame\n@task\ndef t(data: DataFrame): return int(data.n.sum())")
    assert 'skipfooter="totals"' in project.dbnd("run", "t", "--set", "data=in.csv").stderr
    for footer, total in ((1, 7), (0, 14)):
        assert (
            project.run("t", "--set", "data=in.csv", "--set", f'data__options={{"skipfooter": {footer}}}').result
            == total
        )
    assert project.dbnd("run", "t", "--set", "data=in.csv", "--set", "data__options=1").returncode == 2
