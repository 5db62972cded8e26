"""What is on users' disks must open in every later release. Never change these numbers, or the stored table."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pytest

from targets.sharded import Database, RecordRetriever, routing
from targets.tables.compat import text_dtype, uuid_type

GOLDEN = [
    ([0], 0xE220A8397B1DCDAF, 88),
    ([42], 0xBDD732262FEB6E95, 74),
    ([-1], 0xE4D971771B652C20, 89),
    ([True], 0x910A2DEC89025CC1, 56),
    ([1.5], 0xD6DAB18E1392608A, 83),
    ([-0.0], 0xE220A8397B1DCDAF, 88),
    ([None], 0x0A7FB0C1B3A8D23E, 4),
    ([float("nan")], 0x0A7FB0C1B3A8D23E, 4),
    ([""], 0x59B0ED710B28ABEE, 35),
    (["café"], 0x5DA9430061B9844D, 36),
    ([b"\xff"], 0x2CB445AF597C90B8, 17),
    ([Decimal("1.50")], 0xFF75F8A90D2C671E, 99),
    ([UUID(int=1)], 0x2D5A4D230691F77F, 17),
    ([date(1969, 12, 30)], 0xF3203E9039F4A821, 94),
    ([datetime(2026, 1, 1)], 0x0E41239F784E15E7, 5),
    ([datetime(2026, 1, 1, tzinfo=UTC)], 0x0E41239F784E15E7, 5),
    ([time(1)], 0x87F147BF2FF3DB33, 53),
    ([timedelta(seconds=-1)], 0xFFD4F679AC4975EC, 99),
    (["a", 1, None], 0x60320753D321A5B7, 37),
    ([1, "a", None], 0x70B131F1083A55D8, 44),
]


def array_of(value):
    if isinstance(value, UUID):
        return pa.ExtensionArray.from_storage(uuid_type(), pa.array([value.bytes], pa.binary(16)))
    return pa.array([value], pa.large_string() if isinstance(value, str) else None)


@pytest.mark.parametrize(("key", "expected", "shard_of_100"), GOLDEN)
def test_routing_is_pinned(key, expected, shard_of_100):
    arrays = list(map(array_of, key))
    columns = [routing.KeyColumn(pa.field("key", array.type)) for array in arrays]
    as_read = routing.fold(routing.word(column.canonical(value)) for column, value in zip(columns, key, strict=True))
    as_written = routing.fold(column.stored_words(array) for column, array in zip(columns, arrays, strict=True))
    assert as_read == int(as_written[0]) == expected
    assert routing.shard_of(as_read, 100) == int(routing.shard_of(as_written, 100)[0]) == shard_of_100


FORMAT_1 = [
    {
        "shop": [None, "café", "b"][n % 3],
        "day": date(2026, 1, 1 + n // 3),
        "count": None if n == 4 else 2**60 + n,
        "share": n / 4,
        "price": Decimal(n).scaleb(-2),
        "at": datetime(2026, 1, 1, n, tzinfo=UTC),
        "size": ["low", "high"][n % 2],
        "extra": {"n": (n, b"\xff", {date(2026, 1, 1)}, pd.Period("2026-01", "M"))},
    }
    for n in range(9)
]
DTYPES = {"shop": text_dtype(), "count": "Int64", "share": "float32", "at": "datetime64[us, UTC]", "size": "category"}


def test_a_table_of_format_1_opens():
    db = Database(Path(__file__).parent / "released")
    retriever = RecordRetriever(db, "format_1")
    keys = [[row["shop"], row["day"]] for row in FORMAT_1]
    expected = [[row] for row in FORMAT_1]
    assert list(map(retriever.get_records_by_key, keys)) == retriever.get_records_by_keys(keys) == expected
    pd.testing.assert_frame_equal(db.read_table("format_1"), pd.DataFrame(FORMAT_1, dtype=object).astype(DTYPES))
