import json

import pytest

from dbnd_like.connectors.connections import find_hook


@pytest.fixture
def connect(request, project):
    """Makes `wh` a connection to an empty database of that kind, and gives its hook."""

    def connect(kind):
        if kind in ("sqlite", "duckdb"):
            fields = {"conn_type": kind, "extra": {"database": f"data/store.{kind}"}}
        else:
            database = "wide" if kind == "pgbouncer" else "postgres"
            fields = {"conn_type": "postgres", **request.getfixturevalue(kind), "extra": {"database": database}}
        project.write("connections.yml", json.dumps({"wh": {"local": fields}}))
        return find_hook("wh")

    return connect


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def wh(request, connect):
    return connect(request.param)
