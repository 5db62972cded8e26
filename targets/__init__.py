"""Where data lives, and how it is read and written."""

from targets.base import Target, target
from targets.errors import TargetError
from targets.formats import register_format
from targets.tables import register_type
from targets.types import Chunks

__all__ = ["Chunks", "Target", "TargetError", "register_format", "register_type", "target"]
