"""If a new release of DuckDB or TileDB breaks one of these, mend connectors/private_apis.py."""

import duckdb
import numpy as np
import pytest
import tiledb

from dbnd_like.connectors import private_apis


def failure(query):
    settings = {"enable_external_access": False, "autoinstall_known_extensions": False}
    with duckdb.connect(config=settings) as session, pytest.raises(duckdb.Error) as caught:
        session.execute(query)
    return caught.value


def test_duckdb_names_the_path_that_it_refuses(project):
    path = project.write("a b.csv", "n\n1\n")
    assert private_apis.duckdb_refused_path(failure(f"FROM '{path}'")) == str(path)
    assert private_apis.duckdb_refused_path(failure("FROM nowhere")) is None


def test_duckdb_says_that_it_wants_an_extension():
    assert private_apis.duckdb_wants_extension(failure("SELECT st_point(1, 2)"))
    assert not private_apis.duckdb_wants_extension(failure("SELECT nothing"))


def test_duckdb_quotes_the_query_at_the_end_of_its_message():
    error = failure("SELECT nothing, 'hunter2'")
    assert "hunter2" in str(error)
    assert "hunter2" not in private_apis.duckdb_without_excerpt(error)


@pytest.mark.parametrize("name", ["value", ""])
def test_tiledb_keeps_the_marks_of_nulls(project, name):
    path, domain = str(project / "array"), tiledb.Domain(tiledb.Dim("x", (0, 2), dtype="int32"))
    tiledb.Array.create(path, tiledb.ArraySchema(domain, [tiledb.Attr(name, dtype="float64", nullable=True)]))
    with tiledb.open(path, "w") as array:
        array[0:2] = np.array([1.0, 2.0])
    with tiledb.open(path) as array:
        indexer = array.query().multi_index
        indexer[0:2]
        assert private_apis.tiledb_validity(indexer, name).tolist() == [1, 1, 0]
