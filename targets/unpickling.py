"""Loading stored pickles, which name classes and functions by where the writer's versions had them."""

from __future__ import annotations

import io
import os
import pickle
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

# Old -> new. An entry is a package, a module or `module:name`, and the most specific one holds. Add one when you move
# or rename something that a user's value can hold. Entries are not chained, and are never removed.
MOVED: dict[str, str] = {
    "dbnd_like.config": "dbnd_like.project",
    "dbnd_like.config.project": "dbnd_like.project.root",
    "dbnd_like.connectors.arrays": "dbnd_like.connectors.tiledb",
    "dbnd_like.connectors.documents:Place": "dbnd_like.project.yaml_file:Line",
    "dbnd_like.connectors.hook": "dbnd_like.connectors.hooks.hook",
    "dbnd_like.connectors.postgres": "dbnd_like.connectors.hooks.postgres",
    "dbnd_like.connectors.relational": "dbnd_like.connectors.hooks.databases",
    "dbnd_like.connectors.rows": "dbnd_like.connectors.hooks.rows",
    "dbnd_like.connectors.sql": "dbnd_like.connectors.duckdb.task",
    "dbnd_like.connectors.sqlite": "dbnd_like.connectors.hooks.sqlite",
    "dbnd_like.connectors.storage": "dbnd_like.connectors.hooks.file_stores",
    "dbnd_like.flows.calling:Function": "dbnd_like.flows.calling:StepCall",
    "dbnd_like.flows.expressions:Library": "dbnd_like.flows.expressions:LazyModule",
    "dbnd_like.flows.intervals": "dbnd_like.schedules.intervals",
    "dbnd_like.scenarios.catalogue:Catalogue": "dbnd_like.scenarios.entity_catalogue:EntityCatalogue",
    "dbnd_like.scenarios.history": "dbnd_like.scenarios.edit_log",
    "dbnd_like.scenarios.nodes": "dbnd_like.scenarios.data_node",
    "dbnd_like.scenarios.submission:submit": "dbnd_like.scenarios.management:submit",
    "dbnd_like.store.history_types:MetricPoint": "dbnd_like.store.runs.rows:MetricPoint",
}

# Where others' code lives in other versions, either way. They are tried only for a name that is not found.
_ELSEWHERE: dict[str, str] = {
    "numpy._core": "numpy.core",
    "pathlib._local": "pathlib",
    "pandas._libs.tslibs.nattype:__nat_unpickle": "pandas._libs.tslibs.nattype:_nat_unpickle",
    "pandas._libs.tslibs.nattype:_nat_unpickle": "pandas._libs.tslibs.nattype:__nat_unpickle",
    "pandas.core.indexes.timedeltas:_new_TimedeltaIndex": "pandas.core.indexes.base:_new_Index",
    "pytz:_p": "targets.tables.compat:zone_named",
    "pytz:_UTC": "targets.tables.compat:zone_named",
}
_OTHER_SYSTEMS_PATH = "PosixPath" if os.name == "nt" else "WindowsPath"  # it cannot be made here


def current_name(module: str, name: str, places: Mapping[str, str] | None = None) -> tuple[str, str]:
    places = places or MOVED
    if moved := places.get(f"{module}:{name}"):
        module, _, name = moved.partition(":")
        return module, name
    package = module
    while package:
        if package in places:
            return places[package] + module.removeprefix(package), name
        package = package.rpartition(".")[0]
    return module, name


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name == _OTHER_SYSTEMS_PATH and module.startswith("pathlib"):
            module, name = "pathlib", f"Pure{name}"
        try:
            found = super().find_class(*current_name(module, name))
        except (ImportError, AttributeError):
            if (other := current_name(module, name, _ELSEWHERE)) == (module, name):
                raise
            found = super().find_class(*other)
        if module.partition(".")[0] == "pandas":
            from targets.tables import compat

            return compat.for_newer_pickles(name, found)
        return found


def loads(pickled: bytes | memoryview, buffers: Sequence[bytearray | memoryview] = ()) -> Any:
    """An `Unpickler` needs a stream, which would be a copy, so it is used only once the plain way has failed."""
    with suppress(Exception):
        return pickle.loads(pickled, buffers=buffers)
    return Unpickler(io.BytesIO(pickled), buffers=buffers).load()
