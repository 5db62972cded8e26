import json

import pytest
from typer.testing import CliRunner

from dbnd_like.cli.app import make_app


class Command:
    """`dbnd`, in this process."""

    def __call__(self, *arguments, code=0):
        outcome = CliRunner().invoke(make_app(), list(map(str, arguments)), catch_exceptions=False)
        assert outcome.exit_code == code, outcome.output
        return outcome.stderr if code else outcome.stdout

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"), parse_constant=pytest.fail)


@pytest.fixture
def dbnd():
    return Command()
