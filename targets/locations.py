"""The names of the file layer that most callers need."""

from targets.fs.listing import Part
from targets.fs.paths import is_pattern, is_url, natural_order

__all__ = ["Part", "is_pattern", "is_url", "natural_order"]
