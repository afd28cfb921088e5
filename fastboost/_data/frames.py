"""Columns of pandas, polars and Arrow tables, without a copy where their memory allows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .column import Column, Declaration, as_levels, from_array, from_codes, from_objects

MIN_BLOCK_COLUMNS = 4


def column_names(frame: Any) -> list[Any]:
    names = frame.column_names if hasattr(type(frame), "column_names") else frame.columns
    return names if isinstance(names, list) else names.tolist()


def cell_rows(frame: Any) -> list[Sequence[Any]] | None:
    """Its rows as Python objects, or None if it has a cell that Python cannot hold."""
    try:
        if nw.dependencies.is_pandas_dataframe(frame):
            return frame.to_numpy(object).tolist()
        if nw.dependencies.is_polars_dataframe(frame):
            return _polars_rows(frame)
        if nw.dependencies.is_pyarrow_table(frame):
            return list(zip(*(column.to_pylist() for column in frame.columns), strict=True))
    except (ValueError, OverflowError, NotImplementedError):  # such as a date after the year 9999
        pass
    return None


def _polars_rows(frame: Any) -> list[Sequence[Any]]:
    """polars panics at a time that Python cannot hold, so the column itself stands in for those."""
    kinds: list[Any] = list(map(type, frame.dtypes))
    risky = {kind for kind in set(kinds) if kind.is_temporal() or kind.is_nested()}
    if not risky:
        return frame.rows()
    columns = zip(frame.get_columns(), kinds, strict=True)
    cells = [[x] * len(x) if kind in risky else x.to_list() for x, kind in columns]
    return list(zip(*cells, strict=True))


def number_blocks(frame: Any, columns: np.ndarray) -> Iterator[tuple[list[int], np.ndarray]]:
    """Groups of the columns that have one type of number: positions in `columns`, and a matrix."""
    is_pandas = nw.dependencies.is_pandas_dataframe(frame)
    if len(columns) < MIN_BLOCK_COLUMNS or not (
        is_pandas or nw.dependencies.is_polars_dataframe(frame)
    ):
        return
    dtypes, groups = list(frame.dtypes), defaultdict(list)
    for at, j in enumerate(columns.tolist()):
        dtype = dtypes[j]
        # polars' integers would turn into floats beside a null.
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf" if is_pandas else dtype.is_float():
            groups[dtype].append(at)
    for members in groups.values():
        if len(members) >= MIN_BLOCK_COLUMNS:
            chosen = columns[members]
            block = frame.take(chosen, axis=1) if is_pandas else frame[:, chosen.tolist()]
            yield members, block.to_numpy()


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
