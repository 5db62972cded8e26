"""Scenarios of one configuration, side by side."""

from __future__ import annotations

from collections.abc import Collection

from dbnd_like.project.root import Project
from dbnd_like.reports.scenarios import compared_nodes
from dbnd_like.scenarios.overview import overview

_AT_FIRST, _MOST = 4, 12


def compared(project: Project, config: str | None, ids: Collection[str]) -> dict[str, object]:
    """Without a choice, the newest scenarios of the newest configuration."""
    everything = overview(project)
    configs = list(dict.fromkeys(one["config_id"] for one in reversed(everything)))
    config = config if config in configs else next(iter(configs), None)
    offered = [one for one in everything if one["config_id"] == config]
    chosen = [one for one in offered if one["id"] in ids][-_MOST:] or offered[-_AT_FIRST:]
    rows = compared_nodes(chosen)
    return {"configs": configs, "config": config, "offered": offered, "chosen": chosen, "rows": rows}
