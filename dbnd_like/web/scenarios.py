"""Scenarios of one configuration, side by side."""

from __future__ import annotations

from collections.abc import Collection

from dbnd_like.project.root import Project
from dbnd_like.reports.scenarios import NodeData, compared_nodes
from dbnd_like.scenarios.overview import names, overview
from dbnd_like.scenarios.staleness import Asker

_AT_FIRST, _MOST = 4, 12


def compared(project: Project | None, config: str | None, ids: Collection[str]) -> dict[str, object]:
    """Without a choice, the newest scenarios of the newest configuration."""
    everything = names(project) if project else []
    configs = list(dict.fromkeys(one for _, _, one in reversed(everything)))
    config = config if config in configs else next(iter(configs), None)
    offered = {scenario_id: name for scenario_id, name, one in everything if one == config}
    picked = [one for one in offered if one in ids][-_MOST:] or list(offered)[-_AT_FIRST:]
    chosen = overview(project, picked, Asker.SERVER) if project and picked else []
    return {
        "has_project": project is not None,
        "configs": configs,
        "config": config,
        "offered": offered,
        "picked": picked,
        "is_full": len(picked) == _MOST,
        "chosen": chosen,
        "rows": [(row, row.hides_difference(_look)) for row in compared_nodes(chosen)],
    }


def _look(node: NodeData) -> object:
    return node["preview"] or node["text"]
