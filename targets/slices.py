"""The share of a folder that one export fills."""

from __future__ import annotations

from xxhash import xxh3_64_hexdigest

from targets.named_tuple import NamedTuple


class Slice(NamedTuple):
    """`period` names an interval or a date. `parameters` are partition columns, each with a digest of its value."""

    period: str = ""
    parameters: tuple[tuple[str, str], ...] = ()

    @property
    def label(self) -> str:
        """Tells it from all others, in the names of files."""
        digest = xxh3_64_hexdigest(repr(sorted(self.parameters)).encode()) if self.parameters else ""
        return "-".join(filter(None, (self.period, digest)))

    def overlaps(self, other: Slice) -> bool:
        """Whether they differ only in parameters that one leaves open, as an export of all days and that of one do."""
        theirs = dict(other.parameters)
        return self.period == other.period and all(theirs.get(name, one) == one for name, one in self.parameters)


WHOLE = Slice()
