"""Pickles that name something of ours by its old place. The released stores are in tests/store/."""

import pickle
import pkgutil
from fractions import Fraction

import pytest

from targets import target, unpickling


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
