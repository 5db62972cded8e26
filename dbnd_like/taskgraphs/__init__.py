"""Task graphs that are built node by node, then executed or registered for later."""

from importlib import import_module
from typing import TYPE_CHECKING

# Each name is imported on first use: `dbnd run` looks into the registry, and must start quickly.
_HOMES = {
    "Arguments": "types",
    "Executor": "executor",
    "GraphError": "types",
    "Node": "builder",
    "ParentFailedError": "executor",
    "Status": "executor",
    "TaskGraphBuilder": "builder",
    "args": "types",
    "as_pipeline": "pipelines",
    "execute": "executor",
    "load": "registration",
    "register": "registration",
    "register_udf": "registration",
}
_MODULES = ("builder", "executor", "registration", "types")

if TYPE_CHECKING:
    from dbnd_like.taskgraphs.builder import Node as Node
    from dbnd_like.taskgraphs.builder import TaskGraphBuilder as TaskGraphBuilder
    from dbnd_like.taskgraphs.executor import Executor as Executor
    from dbnd_like.taskgraphs.executor import ParentFailedError as ParentFailedError
    from dbnd_like.taskgraphs.executor import Status as Status
    from dbnd_like.taskgraphs.executor import execute as execute
    from dbnd_like.taskgraphs.pipelines import as_pipeline as as_pipeline
    from dbnd_like.taskgraphs.registration import load as load
    from dbnd_like.taskgraphs.registration import register as register
    from dbnd_like.taskgraphs.registration import register_udf as register_udf
    from dbnd_like.taskgraphs.types import Arguments as Arguments
    from dbnd_like.taskgraphs.types import GraphError as GraphError
    from dbnd_like.taskgraphs.types import args as args
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        if name in _MODULES:
            return import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__():
        return [*globals(), *_HOMES]
