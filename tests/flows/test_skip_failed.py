FLOW = """
tasks:
  numbers:
    function: typhoon.flow_control.branch
    args: {branches: [1, 0, 4]}
  share:
    input: numbers
    function: steps.share
    args: {n: !Py $BATCH }
  again:
    input: share
    function: steps.share
    args: {n: !Py $BATCH }
    skip_failed: true
output: again
"""


def test_batches_that_fail_at_or_above_the_task_are_left_out(project, dbnd):
    project.write("steps.py", "def share(n):\n    return 8 // n\n")
    project.write("flow.yml", FLOW)
    assert dbnd.json("run", "flow.yml")["result"] == [1, 4]
    project.edit("flow.yml", "true", "false")
    assert "ZeroDivisionError" in dbnd("run", "flow.yml", code=1)
    project.edit("flow.yml", "false", "some")
    assert "skip_failed is true or false" in dbnd("run", "flow.yml", code=2)
