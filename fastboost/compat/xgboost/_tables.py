"""The tables that a DMatrix is made from: in memory, in batches or in files."""

import math
import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import parse_qsl

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from ..._data.column import as_array
from ..._data.header import Header
from ..._data.table import Table, UserTable, refuse_dask
from ..._formats import archive
from ..._formats.files import refusing_damage
from ..._formats.stored import Fields, require
from .._files import read_delimited, read_libsvm
from .._options import Options

FEATURE_TYPES = "q", "float", "int", "i", "c"
BINARY_FORMAT = "fastboost DMatrix"


def as_frame(X: Any) -> UserTable:
    """XGBoost takes a series as one column, and collects a lazy frame."""
    if isinstance(X, np.ndarray | Table):
        return X
    if nw.dependencies.is_polars_lazyframe(X):
        return X.collect()
    is_series = nw.dependencies.is_pandas_series(X) or nw.dependencies.is_polars_series(X)
    return X.to_frame() if is_series else X


def own_copy(X: Any) -> UserTable:
    """One that the user cannot change."""
    refuse_dask(X)
    X = as_frame(X)
    if sparse.issparse(X):
        return X.tocsc(copy=True)
    if nw.dependencies.is_polars_dataframe(X):
        return X.clone()
    if isinstance(X, np.ndarray):
        return X.copy(order="K")
    if nw.dependencies.is_into_dataframe(X):
        return X.copy() if hasattr(X, "copy") else X
    if isinstance(X, list | tuple):
        return Table(X).matrix
    if hasattr(X, "__array__"):
        return as_array(X, "data").copy()
    raise TypeError(f"A DMatrix cannot be made from {type(X)}.")


def joined(batches: Sequence[UserTable]) -> UserTable:
    if sparse.issparse(batches[0]):
        return sparse.vstack(batches, format="csc")
    if isinstance(batches[0], np.ndarray):
        return (np.ma if any(map(np.ma.isMaskedArray, batches)) else np).concatenate(batches)
    if any(
        list(batch.columns) != list(batches[0].columns) for batch in map(nw.from_native, batches)
    ):
        raise ValueError("All batches must have the same columns.")
    return nw.concat([nw.from_native(batch) for batch in batches]).to_native()


def types_of(table: Table) -> list[str] | None:
    """XGBoost's name for the type of each of a frame's columns."""
    if table.names is None:
        return None
    if table.sparse is not None:
        return ["float"] * table.n_columns

    def name(dtype: Any) -> str:
        if dtype in (nw.Categorical, nw.Enum, nw.String):
            return "c"
        return "i" if dtype == nw.Boolean else "int" if dtype.is_integer() else "float"

    return [name(dtype) for dtype in nw.from_native(table.source).schema.dtypes()]


def spelled_names(table: Table) -> list[str] | None:
    """XGBoost joins the levels of a MultiIndex with spaces."""
    return table.names and [
        " ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in table.names
    ]


def refuse_categories(table: Table) -> None:
    if "c" in (types_of(table) or ()):
        raise ValueError("X has categorical columns, but `enable_categorical` is False.")


def checked_names(names: Any, n_columns: int | None) -> list[str] | None:
    names = _texts(names, "feature_names", n_columns)
    if names is not None and len(set(names)) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        raise ValueError(f"feature_names must be unique. Duplicates found: {repeated}")
    return names


def checked_types(types: Any, n_columns: int | None) -> list[str] | None:
    types = _texts(types, "feature_types", n_columns)
    if not set(types or ()) <= set(FEATURE_TYPES):
        raise ValueError(f"feature_types must each be one of {FEATURE_TYPES}.")
    return types


def _texts(texts: Any, name: str, n_columns: int | None) -> list[str] | None:
    if texts is None:
        return None
    texts = list(texts)
    if not all(isinstance(text, str) for text in texts):
        raise ValueError(f"{name} must be strings.")
    if n_columns and len(texts) != n_columns:
        raise ValueError(f"{name} must have one for each of {n_columns} columns, got {len(texts)}.")
    return [*map(str, texts)] or None


def present_values(table: Table, missing: float) -> sparse.csr_matrix:
    """With an entry, even a zero, for each value that is not missing. Levels are their codes."""
    table = Header.of(table, missing).read(table)
    if table.sparse is not None:
        stored = table.sparse.tocoo()
        values, rows, columns = stored.data.astype(float), stored.row, stored.col
        known = ~np.isnan(values)
        values, rows, columns = values[known], rows[known], columns[known]
    else:
        each = [table.column(j) for j in range(table.n_columns)]
        rows, columns = np.nonzero(np.column_stack([~column.absent for column in each]))
        values = np.column_stack([column.values.astype(float) for column in each])[rows, columns]
    return sparse.csr_matrix((values, (rows, columns)), (table.n_rows, table.n_columns))


def read_uri(uri: str | os.PathLike[str]) -> tuple[UserTable, dict[str, Any]]:
    """The table and the arguments of `set_info`, from "path?format=libsvm" and the like."""
    path, _, query = os.path.expanduser(uri).partition("?")
    settings = Options(dict(parse_qsl(query.partition("#")[0])), {}, ())
    if not os.path.isfile(path):
        raise ValueError(f"Cannot open {path!r}: there is no such file.")
    if settings.get("format") is None:
        return _read_binary(path)
    if settings.choice("format", "libsvm", "csv") == "csv":
        X, info = _read_csv(path, settings)
    else:
        X, label, qid = read_libsvm(path)
        info, mode = {"label": label, "qid": qid}, settings.integer("indexing_mode", 0, -math.inf)
        has_column_0 = (X.indices == 0).any()
        if mode > 0 and has_column_0:
            raise settings.error("indexing_mode", "numbers the columns from 1, but one is 0.")
        X = X[:, 1:] if mode and not has_column_0 else X
    settings.refuse_rest((), {})
    return X, info


def _read_csv(path: str, settings: Options) -> tuple[np.ndarray, dict[str, Any]]:
    X = read_delimited(path, settings.get("delimiter", ","))
    last = X.shape[1] - 1
    given = {name: settings.integer(f"{name}_column", -1, -1, last) for name in ("label", "weight")}
    columns = {name: j for name, j in given.items() if j >= 0}
    return np.delete(X, list(columns.values()), axis=1), {k: X[:, j] for k, j in columns.items()}


def write_binary(path: str, table: Table, missing: float, info: dict[str, Any]) -> None:
    for j in range(0 if table.is_plain else table.n_columns):
        column = table.column(j)
        if column.levels is not None or column.values.dtype.kind in "Mm":
            raise ValueError(f"save_binary holds only numbers, unlike column {table.name(j)!r}.")
    X = present_values(table, missing)
    fields = {
        "format": BINARY_FORMAT,
        "n_columns": table.n_columns,
        "values": X.data,
        "columns": X.indices.astype(np.int64),
        "row_starts": X.indptr.astype(np.int64),
        "info": info,
    }
    archive.write_atomically(path, archive.pack(fields))


def _read_binary(path: str) -> tuple[UserTable, dict[str, Any]]:
    what = f"{path!r}, which has no '?format=libsvm' or '?format=csv', as a file of save_binary"
    with open(path, "rb") as file, refusing_damage(what):
        fields = Fields(archive.unpack(archive.unzip(file)), "the matrix")
        require(fields.get("format", str) == BINARY_FORMAT, "it is not a DMatrix")
        columns, starts = (fields.array(name, np.int64) for name in ("columns", "row_starts"))
        shape = len(starts) - 1, fields.get("n_columns", int)
        X = sparse.csr_matrix((fields.array("values", float), columns, starts), shape)
        X.check_format()
        return X, fields.get("info", dict)
