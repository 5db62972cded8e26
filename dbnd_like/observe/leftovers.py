"""What a task's own calls left in its globals, such as cookies or a client made on first use.

That changes the print of its code, so a second run in the process would pay for all calls again, though a new process
would not. So the print that a run leaves stands for the one that it found. Any other change gives yet another print.
"""

from __future__ import annotations

from collections.abc import Mapping

from targets.named_tuple import NamedTuple

Reads = Mapping[tuple[str, str], str]  # as in `Watch.seen`


class Leftovers(NamedTuple):
    digest: str  # of the print before any call
    reads: Reads  # of the calls that left them. Later calls depend on these without reading them.


_by_digest: dict[str, Leftovers] = {}


def of(digest: str) -> Leftovers:
    return _by_digest.get(digest) or Leftovers(digest, {})


def note(before: str, after: str, reads: Reads) -> None:
    earlier = of(before)
    _by_digest[after] = Leftovers(earlier.digest, {**reads, **earlier.reads})
