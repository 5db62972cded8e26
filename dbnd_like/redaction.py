"""Finding the secrets in values and in the environment, by the rules of `targets.fs.masking`."""

from __future__ import annotations

import functools
import mmap
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from types import MappingProxyType, ModuleType

from targets import system
from targets.fs.masking import MASK as MASK
from targets.fs.masking import SHORTEST_SECRET, credentials_in, is_common, is_credential, is_secret_name, without_scheme
from targets.fs.masking import redact as redact
from targets.fs.masking import redact_message as redact_message

_SHORTEST_VARIABLE = 8  # shorter values of ordinary variables are words like "prod"
_SWITCHES = {"", "0", "1", "true", "false", "yes", "no", "on", "off", "none", "null"}
# What is larger is data and not settings: a page may well say "password=", and a row have a field "token".
_LONGEST_SETTING = 4096
_SETTINGS_FILES = (".env", ".ini", ".cfg", ".conf", ".properties", ".toml", ".yml", ".yaml", ".json")
_MOST_KEYS, _MOST_ITEMS = 200, 20
_MOST_VISITED = 10_000
_DEEPEST = 8
_WIRING = ("dbnd_like.graph.", "dbnd_like.params.")  # a node or a file stands for a value, and is not entered
_STEP = 1 << 18

remembered: set[str] = set()  # the secrets of values that this process keeps in memory between runs


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a terminal shows them and does not obey them."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda match: repr(match[0])[1:-1], text)


def secrets_in(value: object, is_secret: bool = False) -> set[str]:
    """The secrets that names and text inside a value give away; with `is_secret`, all of its text."""
    found: set[str] = set()
    for leaf, is_marked in leaves(value, is_secret):
        if isinstance(leaf, str) and len(leaf) <= _LONGEST_SETTING:
            found |= credentials_in(leaf)
        if is_marked and isinstance(leaf, str | bytes):
            text = leaf.decode(errors="surrogateescape") if isinstance(leaf, bytes) else str.__str__(leaf)
            found |= {text, text.strip(), without_scheme(text)}
        elif is_marked and type(leaf) in (int, float) and (is_secret or len(str(leaf)) >= SHORTEST_SECRET):
            found.add(str(leaf))
    return found - {"", MASK}


def leaves(value: object, is_secret: bool = False) -> Iterator[tuple[object, bool]]:
    """The single values in a value, each with whether it lies under a secret name."""
    pending = [(value, is_secret, 0)]
    for current, is_marked, depth in pending:
        members = None if current is None or isinstance(current, str | int | float) else _members(current, is_marked)
        if members is None:
            yield current, is_marked
        elif depth < _DEEPEST and len(pending) < _MOST_VISITED:
            pending += [(member, is_inner_marked, depth + 1) for member, is_inner_marked in members]


def _members(value: object, is_marked: bool) -> list[tuple[object, bool]] | None:
    cls = type(value)
    named: Iterable[tuple[object, object]]
    if fields := field_names(cls):
        named = [(name, getattr(value, name, None)) for name in fields]
    elif isinstance(value, dict | MappingProxyType):
        named = list(value.items()) if is_marked or len(value) <= _MOST_KEYS else []
    elif isinstance(value, list | tuple) and not is_marked and len(value) <= _MOST_ITEMS and all(map(_is_pair, value)):
        named = [member for name, one in value for member in ((None, name), (name, one))]
    elif isinstance(value, list | tuple | set | frozenset):
        return [(one, is_marked) for one in value] if is_marked or len(value) <= _MOST_ITEMS else []
    elif cls.__module__ == "targets.base":
        return [(path, False) for path in vars(value).get("paths", ())]
    elif str(cls.__module__).startswith(_WIRING) or callable(value) or isinstance(value, ModuleType):
        return None
    elif cls.__dictoffset__:  # such as a client, of whose state little is secret
        with suppress(AttributeError):  # a compiled class may keep its dictionary to itself
            return _members(object.__getattribute__(value, "__dict__"), False)
        return None
    else:
        return None
    return [(member, is_marked or (isinstance(name, str) and is_secret_name(name))) for name, member in named]


def _is_pair(value: object) -> bool:
    return isinstance(value, list | tuple) and type(value) in (list, tuple) and len(value) == 2


def field_names(cls: type) -> list[str]:
    if hasattr(cls, "__attrs_attrs__"):
        return [field.name for field in cls.__attrs_attrs__]
    if issubclass(cls, tuple):
        return list(getattr(cls, "_fields", ()))
    return list(getattr(cls, "__dataclass_fields__", None) or getattr(cls, "__pydantic_fields__", ()))


def secrets_in_file(path: str) -> set[str]:
    """The secrets in a small file of settings, or in one that is named like a secret."""
    name = os.path.basename(path)
    stem, ending = os.path.splitext(name)
    is_secret = ending in ("", ".txt") and is_secret_name(stem)
    if is_secret or ending in _SETTINGS_FILES or name.startswith("."):
        with suppress(OSError, ValueError):
            if os.path.isfile(path) and os.path.getsize(path) <= _LONGEST_SETTING:
                with open(path, encoding="utf-8") as file:
                    return secrets_in(file.read(), is_secret)
    return set()


def secrets_within_file(secrets: Collection[str], path: str) -> set[str]:
    if not secrets or not os.path.getsize(path):
        return set()
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return secrets_within(secrets, content)


def secrets_within(
    secrets: Iterable[str], *contents: bytes | memoryview | mmap.mmap, encoding: str = "utf-8"
) -> set[str]:
    """Those of `secrets` that occur in any of `contents`."""
    wanted = {_encoded(secret, encoding): secret for secret in list(secrets) if len(secret) >= SHORTEST_SECRET}
    if not wanted:
        return set()
    found, overlap = set(), max(map(len, wanted))
    for content in contents:
        for start in range(0, len(content), _STEP):  # a view cannot be searched, and a small copy stays in the cache
            piece = bytes(content[start : start + _STEP + overlap])
            found |= {secret for spelled, secret in wanted.items() if spelled in piece}
    return found


def _encoded(text: str, encoding: str) -> bytes:
    try:
        return text.encode(encoding, "surrogateescape")
    except UnicodeEncodeError:
        return text.encode(encoding, "surrogatepass")


@functools.lru_cache(1024)
def secrets_in_variable(name: str, value: str) -> frozenset[str]:
    """A `DBND__` variable is a parameter, and is judged as one."""
    if name.upper().startswith("DBND__") or value.lower() in _SWITCHES:
        return frozenset()
    is_secret = is_credential(name, value) and not (os.path.isabs(value) and os.path.exists(value))
    return frozenset(secrets_in(value, is_secret))


def secrets_in_constant(name: str, value: object) -> set[str]:
    """A global often holds what its module took from the environment."""
    if type(value) in (int, float, bool) and not is_secret_name(name):
        return set()
    texts = [leaf for leaf, _ in leaves(value) if isinstance(leaf, str)]
    found = secrets_within(variable_secrets(read=texts), _encoded(" ".join(texts), "utf-8")) if texts else set()
    return found | secrets_in({name: value})


def variable_values() -> set[str]:
    """Text that equals one of these came from the environment, and is masked. `DBND_` variables are parameters."""
    variables = system.variables().items()
    return {value for name, value in variables if len(value) >= _SHORTEST_VARIABLE and not name.startswith("DBND_")}


def variable_secrets(variables: Mapping[str, str] | None = None, read: Collection[str] = ()) -> set[str]:
    """A password such as "test" is in much that has nothing to do with it, so it counts only if it was `read`."""
    variables = system.variables() if variables is None else variables
    found = {secret for name, value in variables.items() for secret in secrets_in_variable(name, value)}
    return {secret for secret in found if not is_common(secret) or secret in read}


def known_secrets(given: Iterable[str] = (), read: Collection[str] = ()) -> list[str]:
    """All that is to be masked. `read` are the values of the environment variables that a task read.

    Secret variables count without that, as a module may have read them early.
    """
    long_values = (value for value in read if len(value) >= _SHORTEST_VARIABLE)
    return [*{*given, *remembered, *variable_secrets(read=read), *long_values}]
