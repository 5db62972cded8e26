"""Each program in programs.toml gives what plain calls give, and is reused unchanged if it is pure."""

from pathlib import Path

import pytest

from tests.reuse import differential

PROGRAMS = differential.load(Path(__file__).with_name("programs.toml"))


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name, tmp_path):
    verdict = differential.check(name, PROGRAMS[name], tmp_path)
    if verdict.kind == "skipped":
        pytest.skip(str(verdict))
    assert verdict.good, str(verdict)
