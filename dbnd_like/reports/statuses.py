"""How each status of a job is worded and coloured, wherever it is shown."""

from __future__ import annotations

from collections.abc import Mapping

from targets.named_tuple import NamedTuple

GREY = "#8b93a1"


class Look(NamedTuple):
    word: str
    style: str  # on a terminal, as Rich names it
    colour: str


LOOKS = {
    "succeeded": Look("ran", "green", "#1fa463"),
    "reused": Look("reused", "cyan", "#2f8be6"),
    "failed": Look("failed", "bold red", "#e5484d"),
    "parent_failed": Look("not run", "yellow", "#d9840d"),
    "skipped": Look("skipped", "dim", GREY),
    "cancelled": Look("cancelled", "yellow", "#d9840d"),
    "interrupted": Look("interrupted", "yellow", "#d9840d"),
    "running": Look("running", "magenta", "#8b5cf6"),
    "pending": Look("waiting", "dim", GREY),
    "would_run": Look("would run", "green", "#1fa463"),
    "may_run": Look("may run", "yellow", "#d9840d"),
}
URGENT = ("failed", "running", "interrupted")
# Where not all can be shown, or one stands for many, the first of these does.
BY_URGENCY = (
    *URGENT,
    "cancelled",
    "parent_failed",
    "pending",
    "would_run",
    "may_run",
    "succeeded",
    "reused",
    "skipped",
)


def tally(counts: Mapping[str, int]) -> str:
    """Such as `2 ran, 1 reused`."""
    return ", ".join(f"{counts[status]:,} {look.word}" for status, look in LOOKS.items() if counts.get(status))
