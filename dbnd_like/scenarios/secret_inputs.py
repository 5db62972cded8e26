"""Which parameters of a pipeline its tasks take for secret. Only wiring it tells."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, get_origin

from dbnd_like.config.project import Project
from dbnd_like.config.settings import Settings
from dbnd_like.graph.definitions import Definition, wiring
from dbnd_like.graph.overrides import Overrides
from dbnd_like.graph.wiring import Graph
from dbnd_like.params.signature import Param
from dbnd_like.redaction import leaves, remembered, secrets_within
from dbnd_like.scenarios.config import DataNodeConfig
from dbnd_like.scenarios.decorated import NOTHING


def screened_arguments(
    definition: Definition[..., Any], inputs: Mapping[str, Any], arguments: list[tuple[DataNodeConfig, Any]]
) -> Iterator[tuple[DataNodeConfig, Any]]:
    """The nodes of a pipeline's parameters, marked so that they keep a secret in memory.

    A secret from a default or a setting gets no node, and is found there again.
    """
    signature = definition.signature
    trial = {}
    for config, value in arguments:
        is_to_come = value is NOTHING or (isinstance(value, str) and not value)
        trial[config.id] = (config.default_path or _example(signature.param(config.id))) if is_to_come else value
    secrets = _secrets_of_wiring(definition, trial)
    for config, value in arguments:
        texts = {str(leaf) for leaf, _ in leaves(value, is_secret=True) if type(leaf) in (str, int)}
        found = (secrets & texts) | secrets_within(secrets, *(text.encode(errors="replace") for text in texts))
        is_whole = type(trial[config.id]) in (str, int) and str(trial[config.id]) in secrets
        if signature.param(config.id).marked_secret is False and not is_whole:
            yield config._replace(properties={**config.properties, "secret": False}), value
        elif config.id in inputs or not found:
            remembered.update(found)
            yield config._replace(properties={**config.properties, "secret": True}) if is_whole else config, value


def _example(param: Param) -> object:
    cls = get_origin(param.hint) or param.hint
    return cls() if cls in (int, float, bool, list, tuple, dict) else f"the {param.name} to come"


def _secrets_of_wiring(definition: Definition[..., Any], arguments: Mapping[str, object]) -> set[str]:
    graph = Graph(Settings(Project.find()), Overrides({}, ()))
    token = wiring.set(graph)
    try:
        with suppress(Exception):  # submitting says what is wrong
            graph.add(definition, (), arguments)
    finally:
        wiring.reset(token)
        graph.seeds.close()
    return graph.secrets
