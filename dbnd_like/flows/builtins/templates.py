"""`typhoon.templates`."""

from functools import cache
from typing import TYPE_CHECKING

from dbnd_like.errors import DbndError

if TYPE_CHECKING:
    from jinja2 import Environment

__all__ = ["render"]


def render(template: str, **context: object) -> str:
    """Fill a Jinja template. A name that was not given may be tested with `if`, and is an error anywhere else."""
    from jinja2 import TemplateError

    try:
        return _environment().from_string(template).render(context)
    except TemplateError as error:
        given = ", ".join(context) or "no names"
        raise DbndError(f"cannot fill the template: {error}. It was given {given}; correct it, or give more.") from None


@cache
def _environment() -> "Environment":
    from jinja2 import StrictUndefined
    from jinja2.sandbox import SandboxedEnvironment

    class NotGiven(StrictUndefined):
        def __bool__(self) -> bool:  # type: ignore[override]
            return False

    # In a sandbox, since a template may have come in a batch.
    return SandboxedEnvironment(undefined=NotGiven)
