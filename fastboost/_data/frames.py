"""Columns of pandas, polars and Arrow tables, without a copy where their memory allows."""

from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .column import Column, Declaration, as_levels, from_array, from_codes, from_objects


def read_series(series: nw.Series[Any], name: object) -> Column:
    native, dtype = series.to_native(), series.dtype
    is_pandas = series.implementation.is_pandas_like()
    if is_pandas and hasattr(native.dtype, "fill_value"):  # sparse
        return from_array(np.asarray(native), name)
    if is_pandas and isinstance(native.dtype, np.dtype) and native.dtype.kind != "O":
        return from_array(native.to_numpy(), name)
    if is_pandas and str(native.dtype).startswith("period"):
        return from_array(native.dt.to_timestamp().to_numpy(), name)
    if dtype.is_nested():
        raise TypeError(f"Column {name!r} holds {dtype}, not single values.")
    if dtype in (nw.Categorical, nw.Enum):
        column = from_codes(*_factorise(series), name, declared=True)
        return replace(column, declaration=_declaration(series, column))
    if dtype == nw.String or (is_pandas and dtype == nw.Object):
        try:
            codes, distinct = _factorise(series)
        except TypeError:
            return from_objects(series.to_list(), name)
        if dtype == nw.String:
            return Column(codes, levels=as_levels(distinct))
        return from_codes(codes, distinct, name, declared=False)
    if dtype == nw.Decimal or dtype in (nw.Int128, nw.UInt128):
        return from_objects(series.to_list(), name)
    if dtype == nw.Date:
        series = series.cast(nw.Datetime("ms"))
    elif not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Datetime, nw.Duration)):
        return from_objects(series.to_list(), name)
    if (dtype.is_integer() or dtype == nw.Boolean) and series.null_count():
        # As floats with NaN, large integers would lose their low digits.
        filled = series.fill_null(False if dtype == nw.Boolean else 0)
        return from_array(filled.to_numpy(), name, np.asarray(series.is_null().to_numpy(), bool))
    return from_array(series.to_numpy(), name)


def unwrap_arrow(values: Any) -> Any:
    """A chunked array in place of an Arrow array, or of pandas' wrapper of a dictionary array."""
    arrow = nw.dependencies.get_pyarrow()
    if arrow is None:
        return values
    if isinstance(
        getattr(getattr(values, "dtype", None), "pyarrow_dtype", None), arrow.DictionaryType
    ):
        values = arrow.array(values)
    return arrow.chunked_array([values]) if isinstance(values, arrow.Array) else values


def decode_arrow(chunked: Any) -> Any:
    """A chunked array with its values in place of any dictionary's codes."""
    arrow = nw.dependencies.get_pyarrow()
    if not arrow.types.is_dictionary(chunked.type):
        return chunked
    kind = chunked.type.value_type
    kind = arrow.large_string() if kind == arrow.string_view() else kind  # take() refuses views
    chunks = [chunk.dictionary.cast(kind).take(chunk.indices) for chunk in chunked.chunks]
    return arrow.chunked_array(chunks, kind)


def _declaration(series: nw.Series[Any], column: Column) -> Declaration | None:
    native = unwrap_arrow(series.to_native())
    if nw.dependencies.is_pandas_like_series(native):
        return Declaration(native.dtype.categories, native.dtype.ordered)
    if series.implementation.is_polars():
        # An Enum is also the type of any fixed list of ids, so its order may mean nothing.
        return Declaration(native.dtype.categories, False) if series.dtype == nw.Enum else None
    return Declaration(column.levels or (), native.type.ordered)


def _factorise(series: nw.Series[Any]) -> tuple[np.ndarray, list[Any]]:
    """Codes, -1 where null, and the values that they stand for. narwhals has no call for this."""
    native = unwrap_arrow(series.to_native())
    if nw.dependencies.is_pandas_like_series(native):
        declared = getattr(native.dtype, "categories", None)
        # A few rows should not pay for thousands of levels that they do not use.
        if declared is not None and len(declared) <= max(256, len(native)):
            return native.array.codes, declared.tolist()
        codes, distinct = native.factorize()
        return codes, distinct.tolist()
    if series.implementation.is_polars():
        polars = nw.get_native_namespace(series)
        distinct = native.unique().drop_nulls()
        if series.dtype == nw.String:
            native = native.cast(polars.Enum(distinct))
            distinct = distinct.cast(native.dtype)
        # A Categorical's codes may be shared with other columns, and so have gaps.
        used = distinct.to_physical().to_numpy()
        values = np.full(int(used.max(initial=0)) + 1, None, object)
        values[used] = distinct.to_list()
        return native.to_physical().cast(polars.Int32).fill_null(-1).to_numpy(), values.tolist()
    arrow, encoded = nw.dependencies.get_pyarrow(), native.dictionary_encode()
    if any(chunk.dictionary.null_count for chunk in encoded.chunks):  # Arrow cannot join these
        encoded = decode_arrow(encoded).dictionary_encode()
    # The chunks' levels together may be too many for the chunks' own type of index.
    encoded = encoded.cast(arrow.dictionary("int32", encoded.type.value_type)).combine_chunks()
    return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()
