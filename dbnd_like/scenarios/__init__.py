"""Scenarios and data nodes: sets of inputs and results that are kept in `dbnd-data/`, to edit, rerun and compare."""

from dbnd_like.scenarios.config import Config, Scope
from dbnd_like.scenarios.creation import create_pipeline, create_scenario
from dbnd_like.scenarios.cycles import Frequency
from dbnd_like.scenarios.data_node import DataNode
from dbnd_like.scenarios.edit_log import Edit
from dbnd_like.scenarios.entities import Cycle, Job, Pipeline, Scenario, Task
from dbnd_like.scenarios.filtering import JoinOperator, Operator
from dbnd_like.scenarios.management import (
    compare_scenarios,
    delete,
    get,
    get_cycles,
    get_data_nodes,
    get_pipelines,
    get_primary,
    get_primary_scenarios,
    get_scenarios,
    get_tasks,
    set_primary,
    submit,
)

__all__ = [
    "Config", "Cycle", "DataNode", "Edit", "Frequency", "Job", "JoinOperator", "Operator", "Pipeline", "Scenario",
    "Scope", "Task", "compare_scenarios", "create_pipeline", "create_scenario", "delete", "get", "get_cycles",
    "get_data_nodes", "get_pipelines", "get_primary", "get_primary_scenarios", "get_scenarios", "get_tasks",
    "set_primary", "submit",
]  # fmt: skip
