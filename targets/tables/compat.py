"""All that differs between the supported versions of pandas and pyarrow. No option of theirs is ever switched."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import tzinfo
from typing import TYPE_CHECKING, Any, TypeVar, cast
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

if TYPE_CHECKING:  # lookups do without it
    import pandas as pd

T = TypeVar("T")


def text_dtype() -> Any:
    """What pandas gives a column of text: `str` from pandas 3, and `object` before."""
    import pandas as pd

    return pd.Series([""]).dtype


def as_text(column: pd.Series) -> pd.Series:
    """`astype(str)` that keeps gaps, where pandas 2 would write "nan" into them."""
    return column.astype(str).where(column.notna())


def with_nan_gaps(table: T) -> T:
    """Gaps in text as pandas' own readers of CSV and Excel give them. On pandas 2, Arrow gives None."""
    import pandas as pd

    if _pandas_version() >= (3, 0) or not isinstance(table, pd.DataFrame | pd.Series):
        return table
    frame = table.to_frame() if isinstance(table, pd.Series) else table.copy(deep=False)
    for position in np.flatnonzero(frame.dtypes == np.dtype(object)).tolist():
        cells = frame.iloc[:, position].to_numpy()
        if (gaps := pd.isna(cells)).any():
            frame.isetitem(position, np.where(gaps, np.nan, cells))
    return cast(T, frame.iloc[:, 0].rename(cast(Any, table.name)) if isinstance(table, pd.Series) else frame)


def detached(table: T, *, from_users: bool = False) -> T:
    """A frame that can be changed in place. Without copy-on-write, pandas 2 warns if it was cut from another frame,
    and changes that one too, which matters if it is the user's."""
    import pandas as pd

    if _pandas_version() >= (3, 0) or not isinstance(table, pd.DataFrame | pd.Series):
        return table
    return cast(T, table.copy(deep=from_users))


def pandas_reads_csv_on_all_cores() -> bool:
    return _pandas_version() >= (3, 1)


def _pandas_version() -> tuple[int, ...]:
    return tuple(map(int, sys.modules["pandas"].__version__.split(".")[:2]))


def dtype_named(name: str) -> Any:
    """The dtype that `str(dtype)` gave, perhaps in another version."""
    import pandas as pd

    return text_dtype() if name == "str" else pd.api.types.pandas_dtype(name)


def portable_reduction(value: Any) -> Any:
    """How to pickle what the libraries' own pickles would not carry to another version; else NotImplemented."""
    cls, pl = type(value), sys.modules.get("polars")
    if pl and cls is pl.Series and value.dtype != pl.Object:
        return operator.methodcaller("to_series"), (value.to_frame(),)
    if pl and cls is pl.DataFrame and value.width and pl.Object not in value.dtypes:
        # One polars misreads another's pickle without a word. All read Arrow's format.
        return pl.read_ipc_stream, (value.write_ipc_stream(None, compat_level=pl.CompatLevel.newest()).getvalue(),)
    if cls.__name__ == "ArrowDtype":  # its attributes have other names in pandas 3
        return cls, (value.pyarrow_dtype,)
    if any(base.__name__ == "NDArrayBacked" for base in cls.__mro__):  # pandas 2 wants attributes, even if none
        make, arguments, state = value.__reduce_ex__(5)
        return make, arguments, (*state, {})[:3]
    return NotImplemented


def for_newer_pickles(name: str, found: Any) -> Any:
    """One of pandas' classes or functions, or what stands in for it so that a newer pandas' pickle can call it."""

    class StringDtype:
        def __new__(cls, storage: str | None = None, gap: object = None) -> Any:
            return found("pyarrow_numpy" if isinstance(gap, float) else storage)  # pandas 2.2's name for `str`

    def index_of_times(cls: type, parts: dict[str, Any]) -> Any:
        if parts.get("freq") and hasattr(parts["data"], "_freq"):
            parts["data"]._freq = parts.pop("freq")
        return found(cls, parts)

    if name == "StringDtype" and _pandas_version() < (2, 3):
        return StringDtype
    return index_of_times if name == "_new_DatetimeIndex" and _pandas_version() < (3, 1) else found


def zone_named(name: str = "UTC", *offsets: object) -> tzinfo:
    """In place of a zone of pytz, which pandas 2 uses and pandas 3 does not install."""
    return ZoneInfo(name)


def concat_batches(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    if hasattr(pa, "concat_batches"):
        return pa.concat_batches(batches)
    columns = [pa.concat_arrays(parts) for parts in zip(*(batch.columns for batch in batches), strict=True)]
    return pa.RecordBatch.from_arrays(columns, schema=batches[0].schema)


def cast_views(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """pyarrow 17 reads the views of text that polars writes, but cannot cast from or to them."""
    with suppress(pa.ArrowNotImplementedError):
        return column.cast(kind)

    def copied(array: pa.Array) -> pa.Array:
        if not pa.types.is_dictionary(kind):
            return pa.array(array.to_pylist(), kind)
        categories = pa.array(array.dictionary.to_pylist(), kind.value_type)
        return pa.DictionaryArray.from_arrays(array.indices, categories, ordered=kind.ordered)

    return pa.chunked_array(map(copied, column.chunks), kind)


def with_signed_codes(table: pa.Table) -> pa.Table:
    """polars numbers its categories without a sign, which an old pyarrow cannot hand to pandas."""
    for position, kind in enumerate(table.schema.types):
        if pa.types.is_dictionary(kind) and pa.types.is_unsigned_integer(kind.index_type):
            signed = pa.dictionary(pa.int64(), kind.value_type, kind.ordered)
            table = table.set_column(position, table.field(position).with_type(signed), table[position].cast(signed))
    return table


@functools.cache
def uuid_type() -> pa.DataType:
    """Call it before a file is read that may have such a column: pyarrow 17 has to be taught the standard type."""
    if hasattr(pa, "uuid"):
        return pa.uuid()
    pa.register_extension_type(_UuidType())
    return _UuidType()


class _UuidScalar(pa.ExtensionScalar):  # type: ignore[misc]
    def as_py(self) -> UUID | None:
        return None if self.value is None else UUID(bytes=self.value.as_py())


class _UuidType(pa.ExtensionType):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(pa.binary(16), "arrow.uuid")

    def __arrow_ext_serialize__(self) -> bytes:
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pa.DataType, serialized: bytes) -> _UuidType:
        return cls()

    def __arrow_ext_scalar_class__(self) -> type:
        return _UuidScalar
