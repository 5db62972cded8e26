import textwrap

import pytest

from dbnd_like.errors import PlanError
from dbnd_like.flows import load_flow


@pytest.fixture
def flow(project):
    """Write flow.yml, and load it."""

    def load(text, **options):
        return load_flow(project.write("flow.yml", textwrap.dedent(text).lstrip("\n")), **options)

    return load


@pytest.fixture
def mistakes(flow):
    """What is told of a flow before anything runs."""

    def told(text, **options):
        with pytest.raises(PlanError) as caught:
            flow(text).run(**options)
        return caught.value.problems

    return told


@pytest.fixture
def connections(project):
    project.write(
        "connections.yml",
        """
        files:
          local: {conn_type: local_storage, extra: {base_path: files}}
        ftp:
          local: {conn_type: local_storage, extra: {base_path: files}}
        transaction_db:
          local: {conn_type: sqlite, extra: {database: shop.db}}
        """,
    )
