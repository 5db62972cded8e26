"""Libraries that only some users need."""

from importlib import import_module
from typing import Any

from targets.errors import TargetError


def require(module: str, extra: str) -> Any:
    """Import a module, or say how to install the extra that brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise TargetError(
            f"this needs {error.name or module}, which is not installed. "
            f'In a clone of dbnd_like, run: pip install ".[{extra}]"'
        ) from None
