"""The state of Python's and numpy's global random generators, where the user has seeded them.

Seeded from outside a task, the state is an input like any other. Unseeded, it differs in every process, and must not
count: such randomness is drawn once.
"""

from __future__ import annotations

import re
import sys

from dbnd_like.config.bytecode import project_sources
from dbnd_like.fingerprint.values import Hasher

PACKAGES = ("random", "numpy")
_SEEDS_RANDOM = rb"(?<![.\w])(random\.)?seed\(|\b(seed_everything|set_seed)\("

# Package -> the state that the last run left, and what stood for it at that run's start. Drawing by tasks is no change.
_after_run: dict[str, tuple[str, str]] = {}


class Generators:
    """Ask before any task of the run starts."""

    def __init__(self) -> None:
        self._tokens: dict[str, str] = {}

    def token(self, package: str) -> str:
        if package not in self._tokens:
            state = _state(package)
            left, earlier = _after_run.get(package, (None, ""))
            self._tokens[package] = earlier if state == left else state if _is_seeded(package) else ""
        return self._tokens[package]

    def close(self) -> None:
        _after_run.update({package: (_state(package), token) for package, token in self._tokens.items()})


def _state(package: str) -> str:
    if package == "random":
        return Hasher().digest(sys.modules["random"].getstate()) if "random" in sys.modules else ""
    return Hasher().digest(sys.modules["numpy.random"].get_state()) if "numpy.random" in sys.modules else ""


def _is_seeded(package: str) -> bool:
    if package == "numpy":
        return "numpy.random" in sys.modules and sys.modules["numpy.random"].get_bit_generator().seed_seq is None
    for source, _ in project_sources():  # its state does not tell
        try:
            with open(source, "rb") as file:
                if re.search(_SEEDS_RANDOM, file.read()):
                    return True
        except OSError:
            continue
    return False
