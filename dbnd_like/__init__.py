"""Decorate typed functions: inputs load themselves, outputs are kept, and a rerun does just what a change needs."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Each name is imported on first use, so that the command line starts quickly.
_HOMES = {
    "DbndError": "errors",
    "PlanError": "errors",
    "Run": "api.results",
    "RunError": "errors",
    "UsageError": "errors",
    "array_read": "connectors.tiledb",
    "checkpoint_dir": "observe.checkpoints",
    "load_run": "history.past",
    "log_artifact": "tracking.journal",
    "log_dataframe": "tracking.journal",
    "log_metric": "tracking.journal",
    "log_metrics": "tracking.journal",
    "output": "params.builder",
    "parameter": "params.builder",
    "pipeline": "graph.definitions",
    "sql": "connectors.duckdb.task",
    "task": "graph.definitions",
}

if TYPE_CHECKING:
    from dbnd_like.api.results import Run as Run
    from dbnd_like.connectors.duckdb.task import sql as sql
    from dbnd_like.connectors.tiledb import array_read as array_read
    from dbnd_like.errors import DbndError as DbndError
    from dbnd_like.errors import PlanError as PlanError
    from dbnd_like.errors import RunError as RunError
    from dbnd_like.errors import UsageError as UsageError
    from dbnd_like.graph.definitions import pipeline as pipeline
    from dbnd_like.graph.definitions import task as task
    from dbnd_like.history.past import load_run as load_run
    from dbnd_like.observe.checkpoints import checkpoint_dir as checkpoint_dir
    from dbnd_like.params.builder import output as output
    from dbnd_like.params.builder import parameter as parameter
    from dbnd_like.tracking.journal import log_artifact as log_artifact
    from dbnd_like.tracking.journal import log_dataframe as log_dataframe
    from dbnd_like.tracking.journal import log_metric as log_metric
    from dbnd_like.tracking.journal import log_metrics as log_metrics
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'dbnd_like' has no attribute {name!r}")
        if problem := import_module("dbnd_like.project.origins").namesake_problem():
            raise ImportError(problem)
        with import_module("dbnd_like.project.garbage").importing():
            value = globals()[name] = getattr(import_module(f"dbnd_like.{_HOMES[name]}"), name)
        return value

    def __dir__():
        return [*globals(), *_HOMES]
