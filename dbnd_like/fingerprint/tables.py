"""Canonical forms of arrays and tables: their content, however it is laid out in memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xxhash import xxh3_128, xxh3_128_digest

from dbnd_like.fingerprint.values import Unhashable, condensed


def _array(array: Any) -> object:
    import numpy as np

    if array.dtype.hasobject or array.dtype.kind == "T":
        return str(array.dtype), array.shape, condensed(array.ravel().tolist())
    flat = np.ascontiguousarray(array).reshape(-1)
    layout = array.dtype if array.dtype.names or array.dtype.metadata else array.dtype.str
    return layout, array.shape, xxh3_128_digest(flat.view("u1").data if flat.nbytes else b"")


def _labelled(table: Any) -> object:
    own = [getattr(table, name, None) for name in table._metadata]
    return table.index, table.attrs, table.flags.allows_duplicate_labels, own


def _times(values: Any) -> object:
    """Before pandas 3.1, an index keeps its frequency here."""
    frequency = getattr(values, "_freq", None)
    return (values.dtype, values.asi8) if frequency is None else (values.dtype, values.asi8, frequency)


def _arrow(column: Any) -> object:
    import numpy as np
    import pyarrow as pa

    pieces = getattr(column, "chunks", [column])
    if pa.types.is_dictionary(column.type):  # joining the chunks would merge their dictionaries
        return str(column.type), [(piece.dictionary, piece.indices) for piece in pieces]
    chunks = [chunk for chunk in pieces if len(chunk)]
    content, shape, nulls = xxh3_128(), xxh3_128(), xxh3_128()
    kind, length = column.type, 0
    is_text = kind in (pa.large_string(), pa.string())
    is_fixed = pa.types.is_primitive(kind) and kind not in (pa.bool_(), pa.null()) and not column.null_count
    if is_text or is_fixed:
        for chunk in chunks:
            buffers, start, stop = chunk.buffers(), chunk.offset, chunk.offset + len(chunk)
            if is_fixed:
                content.update(buffers[1][start * kind.byte_width : stop * kind.byte_width])
                continue
            offsets = np.frombuffer(buffers[1], "i8" if kind == pa.large_string() else "i4", stop + 1)[start:]
            ends = offsets[1:].astype("i8", copy=False)  # as they would be in one unsliced chunk
            shift, length = length - int(offsets[0]), length + int(offsets[-1] - offsets[0])
            shape.update((ends + shift if shift else ends).data)
            content.update(buffers[2][offsets[0] : offsets[-1]] if buffers[2] else b"")
            if column.null_count:
                nulls.update(chunk.is_null().to_numpy(zero_copy_only=False).data)
    elif chunks:
        table = pa.table([pa.chunked_array(chunks).combine_chunks()], names=["column"])
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        content.update(sink.getvalue())
    return str(kind), len(column), content.digest(), shape.digest(), nulls.digest()


def _polars(frame: Any) -> object:
    import polars as pl

    has_objects = pl.Object in frame.dtypes
    return repr(frame.schema), frame.rows() if has_objects else frame.to_arrow().columns


def _tensor(tensor: Any) -> object:
    """Its pickle holds the address of its storage."""
    import torch

    dense = tensor.detach()
    dense = dense.dequantize() if dense.is_quantized else dense.to_dense()
    content = None if dense.is_meta else dense.cpu().resolve_conj().contiguous().view(-1).view(torch.uint8).numpy()
    form = tensor.dtype, tensor.layout, tensor.device, tuple(tensor.shape), tensor.requires_grad
    return str(form), content, tensor.grad if tensor.is_leaf else None, vars(tensor)


def _lazy(value: object) -> Any:
    raise Unhashable(f"a {type(value).__name__} is a plan that reads its data later")


FORMS: dict[str, Callable[[Any], Any]] = {
    "numpy.ndarray": _array,
    "pandas.DataFrame": lambda frame: (_labelled(frame), frame.columns, list(frame._iter_column_arrays())),
    "pandas.Series": lambda series: (_labelled(series), series._values),
    "pandas.Categorical": lambda values: (values.codes, values.categories, values.ordered),
    "pandas.BaseMaskedArray": lambda values: (values.isna(), values.to_numpy(values.dtype.numpy_dtype, na_value=0)),
    "pandas.DatetimeLikeArrayMixin": _times,
    "pandas.ArrowExtensionArray": lambda values: (repr(values.dtype), values.__arrow_array__()),
    "pyarrow.Array": _arrow,
    "pyarrow.ChunkedArray": _arrow,
    "pyarrow.Table": lambda table: (table.schema.serialize().to_pybytes(), table.num_rows, table.columns),
    "pyarrow.Dataset": _lazy,
    "polars.DataFrame": _polars,
    "polars.Series": lambda series: _polars(series.to_frame()),
    "polars.LazyFrame": _lazy,
    "dask.DaskMethodsMixin": _lazy,
    "torch.Tensor": _tensor,
}
