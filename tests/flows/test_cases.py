import json

import numpy as np
import pandas as pd
import pytest

from dbnd_like.flows.differences import difference

FLOW = """\
schedule_interval: '@daily'
tasks:
  files: {function: typhoon.filesystem.list_directory, args: {hook: !Hook nowhere}}
  write:
    input: files
    function: functions.never
    args:
      hook: !Hook nowhere
      df: !Py $BATCH[0]
      name: !Py f"{$VARIABLE.prefix}{$BATCH[1]}_{$BATCH_NUM}"
      day: !Py $DAG_CONTEXT.interval_start.date()
      broken: !Py 1 / 0
tests:
  write:
    - batch: [!Py "pd.DataFrame({'a': [1, 2]})", clients]
      expected:
        df: !Py "pd.DataFrame({'a': [1, 2]})"
        name: raw_clients_1
        hook: !Hook nowhere
    - batch: [null, x]
      batch_num: 3
      variables: {prefix: p_}
      execution_time: 2026-03-02 05:00:00
      expected: {name: p_x_3, day: 2026-03-01}
"""


@pytest.fixture(autouse=True)
def files(project):
    project.write("functions.py", "def never(**arguments):\n    raise SystemExit(9)\n")
    project.write("variables.yml", "prefix: raw_")


def test_only_the_expected_arguments_are_evaluated(flow, project):
    assert flow(FLOW).test() == [("write[1]", []), ("write[2]", [])]
    assert not (project / ".dbnd").exists()


def test_a_mismatch_shows_the_difference_and_exits_1(project):
    project.write("flow.yml", FLOW.replace('[1, 2]})", clients', '[1, 3]})", clients'))
    process = project.dbnd("test", "flow.yml", "--set", "prefix=")
    assert process.returncode == 1
    assert 'flow.yml:17: df: DataFrame.iloc[:, 0] (column name="a") are different' in process.stdout
    assert "flow.yml:18: name: expected 'raw_clients_1', got 'clients_1'" in process.stdout
    assert process.stdout.endswith("passed  write[2]\n1 passed, 1 failed\n")


def test_an_argument_that_raises_fails_its_case(project):
    project.write("flow.yml", FLOW[: FLOW.index("tests:")] + "tests: {write: {expected: {broken: 1, df: 1}}}")
    (verdict,) = json.loads(project.dbnd("test", "flow.yml", "--json").stdout)
    assert not verdict["passed"]
    assert "ZeroDivisionError" in verdict["differences"][0]
    assert "the test gives no batch" in verdict["differences"][1]


@pytest.mark.parametrize(
    ("expected", "actual", "is_same"),
    [
        ([1, {"a": float("nan")}], (1.0, {"a": float("nan")}), True),
        ({"a": [pd.Series([1])]}, {"a": [pd.Series([1])]}, True),
        (np.array([1, 2]), np.array([1, 2]), True),
        (True, np.True_, True),
        (np.array([1, 1]), np.array([1]), False),
        (pd.DataFrame({"a": [1.0]}), pd.DataFrame({"a": [1.0000001]}), False),
        (pd.DataFrame({"a": [1]}), pd.DataFrame({"a": ["1"]}), False),
        (1, pd.DataFrame({"a": [1]}), False),
        ([np.array([1, 2])], [np.array([1, 2]), 3], False),
        ({"a": np.array([1, 2]), "b": 1}, {"a": np.array([1, 2]), "c": 1}, False),
        (1, True, False),
        (1, pd.NA, False),
        ("1", 1, False),
    ],
)
def test_comparison(expected, actual, is_same):
    assert (difference(expected, actual) is None) == is_same
