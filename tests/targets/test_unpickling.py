"""Pickles that name something of ours by its old place. The released stores are in tests/store/."""

import pickle
import pkgutil
from fractions import Fraction

import pytest

from dbnd_like.params.builder import MISSING
from targets import target, unpickling

# As stored pickles spell them. Entries are added, and never edited: a move goes in `unpickling.MOVED`.
STORED_NAMES = {
    "dbnd_like.config.origins": ["find_object"],
    "dbnd_like.connectors.connections": ["_hook_in", "find_hook"],
    "dbnd_like.connectors.hooks.rows": ["InfiniteDate", "QueryResult", "_unpacked"],
    "dbnd_like.connectors.rows": ["QueryResult", "_unpacked"],
    "dbnd_like.fingerprint.snapshots": ["_code", "_from_arrow", "_viewed", "restore"],
    "dbnd_like.graph.definitions": ["Pipeline", "Task", "_rebuilt"],
    "dbnd_like.params.builder": ["Builder", "MISSING"],
    "dbnd_like.project.origins": ["find_object"],
    "dbnd_like.scenarios.secret_values": ["recall"],
    "targets.base": ["Target"],
    "targets.sharded.database": ["Database"],
    "targets.sharded.retriever": ["_restored"],
    "targets.target_config": ["TargetConfig"],
}


@pytest.mark.parametrize("module", STORED_NAMES)
def test_each_name_that_stored_values_hold_loads(module):
    for name in STORED_NAMES[module]:
        found = unpickling.loads(f"c{module}\n{name}\n.".encode())  # a pickle of nothing but that name
        assert callable(found) or found is MISSING


def test_an_infinite_date_loads_without_the_driver_of_postgresql(project):
    pickled = b"cdbnd_like.connectors.hooks.rows\nInfiniteDate\n(I9999\nI12\nI31\ntR."
    code = f"import pickle, sys; sys.modules['psycopg'] = None; print(pickle.loads({pickled!r}))"
    assert project.python("-c", code).stdout == "9999-12-31\n"


def test_each_entry_leads_from_a_name_that_is_gone_to_one_that_exists():
    for old, new in unpickling.MOVED.items():
        pkgutil.resolve_name(new)
        with pytest.raises((ImportError, AttributeError)):
            pkgutil.resolve_name(old)


@pytest.mark.parametrize(
    ("module", "name", "expected"),
    [
        ("old", "f", ("new", "f")),
        ("old.inner.deep", "A.f", ("new.inner.deep", "A.f")),
        ("old.gone", "f", ("elsewhere", "f")),
        ("old.gone", "renamed", ("third", "g")),
        ("older", "f", ("older", "f")),
    ],
)
def test_the_most_specific_entry_holds(monkeypatch, module, name, expected):
    monkeypatch.setattr(unpickling, "MOVED", {"old": "new", "old.gone": "elsewhere", "old.gone:renamed": "third:g"})
    assert unpickling.current_name(module, name) == expected


def test_a_moved_class_loads_with_its_buffers_and_from_a_file(monkeypatch, tmp_path):
    value = [pickle.PickleBuffer(bytearray(b"abc")), Fraction(1, 3)]
    pickled = pickle.dumps(value, 5, buffer_callback=lambda buffer: False).replace(b"fractions", b"rationals")
    with pytest.raises(ModuleNotFoundError, match="rationals"):
        unpickling.loads(pickled, [bytearray(b"abc")])
    monkeypatch.setitem(unpickling.MOVED, "rationals", "fractions")
    assert unpickling.loads(memoryview(pickled), [bytearray(b"abc")]) == [b"abc", Fraction(1, 3)]
    (tmp_path / "old.pickle").write_bytes(pickle.dumps(Fraction(1, 3)).replace(b"fractions", b"rationals"))
    assert target(tmp_path / "old.pickle").load() == Fraction(1, 3)
