"""`node[key]`: a hidden task that gives one part of a result, so that what takes it depends on that part alone."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dbnd_like.errors import DbndError, suggestion
from dbnd_like.graph.definitions import task


@task(local=True)
def pick(data: Any, key: Any, is_own_name: bool) -> object:
    """`is_own_name`: the key also names the output as a whole, as "result" does."""
    if is_own_name and not (isinstance(data, Mapping) and key in data):
        return data
    try:
        return data[key]
    except (LookupError, TypeError) as error:
        names = [one for one in data if isinstance(one, str)] if isinstance(data, Mapping) else []
        advice = suggestion(str(key), names) if names else f"{type(error).__name__}: {error}"
        raise DbndError(f"cannot pick {key!r} from a {type(data).__name__}. {advice}") from error
