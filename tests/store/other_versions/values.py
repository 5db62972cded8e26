"""Values that a team stores. Run it with the name of a file to keep them as the installed versions pickle them."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from dbnd_like.fingerprint import snapshots

days = pd.date_range("2020-01-01", periods=2)
COLUMNS = {
    "whole": [1, 2],
    "text": ["a", None],
    "category": pd.Categorical(["x", "y"]),
    "zoned": days.tz_localize("Europe/Oslo"),
    "utc": days.tz_localize("UTC"),
    "duration": pd.to_timedelta([1, 2], unit="D"),
    "nullable": pd.array([1, None], "Int64"),
    "string": pd.array(["a", None], "string"),
    "arrow": pd.array([1, None], "int64[pyarrow]"),
    "period": days.to_period(),
    "interval": pd.interval_range(0, 2),
}
VALUES = {
    "frame": pd.DataFrame(COLUMNS),
    "levels": pd.DataFrame(COLUMNS).set_index(["text", "whole"]),
    "by day": pd.Series([1, 2], days),
    "by duration": pd.Series([1, 2], pd.timedelta_range("1D", periods=2)),
    "scalars": [pd.NaT, pd.NA, pd.Timestamp("2020-01-01", tz="UTC"), np.float64(1), Path("a")],
    "array": np.arange(3),
    "arrow": pa.table({"a": ["x"], "b": [[1]]}),
    "polars": [pl.DataFrame({"a": ["x"], "b": [[1]]}), pl.Series("n", ["a"], pl.Categorical)],
}

if __name__ == "__main__":
    taken = {name: snapshots.take(value) for name, value in (VALUES | {"code": eval("lambda: 1", {})}).items()}
    kept = {name: (one.pickled, list(map(bytes, one.buffers))) for name, one in taken.items()}
    Path(sys.argv[1]).write_bytes(pickle.dumps((sys.version_info[:2], kept, snapshots.standalone(VALUES))))
