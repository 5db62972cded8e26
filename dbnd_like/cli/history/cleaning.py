"""`dbnd gc`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import attrs

from dbnd_like.cli.history.output import paragraphs, table
from dbnd_like.config.project import Project
from dbnd_like.config.settings import Settings
from dbnd_like.errors import UsageError
from dbnd_like.params.parsing import seconds
from dbnd_like.store.budget import DEFAULT_BYTES, UNLIMITED, configured_size, parse_size, size_text
from dbnd_like.store.cleanup import Policy, Report, clean
from dbnd_like.store.local import Store

_MOST_TASKS = 20


def policy(older_than: str | None, max_size: str | None, with_history: bool, dry_run: bool) -> Policy:
    if with_history and older_than is None and max_size is None:
        raise UsageError("--history needs a limit. Add --older-than or --max-size.")
    size = None if max_size is None else parse_size(max_size, "--max-size")
    age = None if older_than is None else _age(older_than)
    return Policy(age, size, with_history, configured_size(Settings(Project.find())), dry_run)


def _age(text: str) -> float:
    """A bare number is refused: whoever means 30 days would lose all but the last half minute."""
    try:
        age = seconds(text)
    except (ValueError, OverflowError):
        age = -1
    if age < 0 or (age and text.strip().replace(".", "").isdigit()):
        raise UsageError(f"cannot use {text!r} as --older-than. Give a duration with a unit, such as 30d or 12h.")
    return age


def data(folder: str, policy: Policy) -> dict[str, Any]:
    if os.path.exists(f"{folder}/catalogue.sqlite"):
        with Store(folder) as store:
            report = clean(store, policy)
    else:
        report = Report(0, 0, 0, {}, 0, 0, DEFAULT_BYTES if policy.cache_size is None else policy.cache_size, 0)
    freed = max(0, report.size_before - report.size_after)
    return {"dry_run": policy.dry_run, **attrs.asdict(report), "freed": freed, "max_size": policy.max_size}


def text(report: Mapping[str, Any]) -> str:
    counts = [
        f"{report[name]:,} {name[:-1]}{'s' * (report[name] != 1)}"
        for name in ("results", "files", "runs")
        if report[name]
    ]
    verb, takes = ("Would drop", "would take") if report["dry_run"] else ("Dropped", "takes")
    lines = [f"{verb} {', '.join(counts)}: {size_text(report['freed'])}." if counts else "Nothing to drop."]
    if tasks := sorted(report["tasks"].items(), key=lambda item: -item[1])[:_MOST_TASKS]:
        lines.append(table([(f"{count:,}", task) for task, count in tasks], "  "))
    budget = "unlimited" if report["budget"] == UNLIMITED else size_text(report["budget"])
    summary = f"The store {takes} {size_text(report['size_after'])}; its budget is {budget}."
    if report["max_size"] is not None and report["size_after"] > report["max_size"]:
        rest = "in use by live runs, or history" if report["live_runs"] else "the catalogue, with the history"
        summary += f" What is left is {rest}; --history drops old runs too."
    return paragraphs("\n".join(lines), summary)
