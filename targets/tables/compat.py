"""All that differs between the supported versions of pandas and pyarrow. No option of theirs is ever switched."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from uuid import UUID

import pyarrow as pa

if TYPE_CHECKING:  # lookups do without it
    import pandas as pd


def text_dtype() -> Any:
    """What pandas gives a column of text: `str` from pandas 3, and `object` before."""
    import pandas as pd

    return pd.Series([""]).dtype


def as_text(column: pd.Series) -> pd.Series:
    """`astype(str)` that keeps gaps, where pandas 2 would write "nan" into them."""
    return column.astype(str).where(column.notna())


def dtype_named(name: str) -> Any:
    """The dtype that `str(dtype)` gave, perhaps in another version."""
    import pandas as pd

    return text_dtype() if name == "str" else pd.api.types.pandas_dtype(name)


def concat_batches(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    if hasattr(pa, "concat_batches"):
        return pa.concat_batches(batches)
    columns = [pa.concat_arrays(parts) for parts in zip(*(batch.columns for batch in batches), strict=True)]
    return pa.RecordBatch.from_arrays(columns, schema=batches[0].schema)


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
