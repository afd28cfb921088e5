"""XGBoost's matrices: a table, with its labels, weights and queries."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse

from ..._data.dataset import Dataset
from ..._data.labels import Labels
from ..._data.table import Table, indexable
from ..._data.targets import MAX_TARGET, as_values
from ..._sklearn import take_rows
from .._folds import sizes_of_queries
from . import _tables as tables
from ._conventions import XGBoostError, as_xgboost_errors, keywords_by_position

BY_ROW = "label", "weight", "base_margin", "label_lower_bound", "label_upper_bound"
FLOAT_FIELDS = *BY_ROW, "feature_weights"


class DataIter(ABC):
    """Batches for a matrix. `next` passes one to `input_data`, or returns False after the last."""

    def __init__(
        self,
        cache_prefix: str | None = None,
        release_data: bool = True,
        *,
        on_host: bool = True,
        min_cache_page_bytes: int | None = None,
    ) -> None:
        # These say where XGBoost keeps its pages. Here all batches are joined in memory.
        self.cache_prefix, self.on_host = cache_prefix, on_host
        self.min_cache_page_bytes = min_cache_page_bytes

    @abstractmethod
    def reset(self) -> None:
        """Go back to the first batch."""

    @abstractmethod
    def next(self, input_data: Callable[..., None]) -> bool:
        """`input_data` takes `data`, and the keywords of `DMatrix.set_info`."""


def _read_batches(batches: DataIter) -> tuple[Any, dict[str, Any]]:
    parts, info = [], dict[str, list[Any]]()

    def input_data(*, data: Any, **given: Any) -> None:
        parts.append(tables.own_copy(data))
        for name, value in given.items():
            if value is not None:
                info.setdefault(name, []).append(as_values(value, name).copy())

    batches.reset()
    while batches.next(input_data):
        pass
    batches.reset()
    if not parts:
        raise ValueError("The DataIter has no batches.")
    if lacking := [
        name for name in info if name[:8] != "feature_" and len(info[name]) < len(parts)
    ]:
        raise ValueError(f"Only some of the batches have {lacking[0]}.")
    return tables.joined(parts), {
        name: values[-1] if name[:8] == "feature_" else np.concatenate(values)
        for name, values in info.items()
    }


class DMatrix:
    """A copy of a table, with what is known of its rows. The arguments are XGBoost's.

    `data` is an array, a data frame, a sparse matrix, a `DataIter`, or the path of a file.
    """

    max_bin: int | None = None
    _labels: Labels | None = None  # that a classifier's class numbers stand for
    _version = 0  # which tells a Booster that the matrix has changed since its last round

    @keywords_by_position
    @as_xgboost_errors()
    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Any = None,
        feature_types: Any = None,
        nthread: int | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        data_split_mode: int = 0,
    ) -> None:
        given = {name: value for name, value in locals().items() if value is not None}
        if data_split_mode != 0:
            raise ValueError("Column-wise data split has been removed from XGBoost.")
        if group is not None and qid is not None:
            raise ValueError("Only one of `group` and `qid` may be given.")
        self.missing = math.nan if missing is None else float(missing)
        self.nthread, self.silent = -1 if nthread is None else nthread, silent
        self._fields: dict[str, np.ndarray] = {}
        self._types: list[str] | None = None  # as the user declared them
        self._bins: Dataset | None = None  # shared by the folds of cv

        info: dict[str, Any] = {}
        if isinstance(data, DataIter):
            data, info = _read_batches(data)
        elif isinstance(data, str | os.PathLike):
            data, info = tables.read_uri(data)
        elif not isinstance(data, Table):  # the estimators lend theirs for one fit
            data = tables.own_copy(data)
        self._hold(data)
        if not enable_categorical and all(self._shape):
            tables.refuse_categories(self._table)
        self._names = tables.spelled_names(self._table) if self.num_col() else None
        info |= given
        self.set_info(**{name: info.get(name) for name in _INFO})

    def _hold(self, X: Any) -> None:
        self._rows: np.ndarray | None = None  # of `_whole`, until they are first needed
        if isinstance(X, Table) or len(X.shape) != 2 or X.shape[1]:
            self._whole = X if isinstance(X, Table) else Table(X)
            self._shape = self._whole.n_rows, self._whole.n_columns
        else:
            self._shape = X.shape

    @property
    def _table(self) -> Table:
        if not self._shape[1]:
            raise XGBoostError("The DMatrix has no columns.")
        if self._rows is not None:
            self._hold(take_rows(indexable(self._whole), self._rows))
        return self._whole

    def num_row(self) -> int:
        return self._shape[0]

    def num_col(self) -> int:
        return self._shape[1]

    def num_nonmissing(self) -> int:
        return self.get_data().nnz

    def get_data(self) -> sparse.csr_matrix:
        """The values that are not missing. A level is its code."""
        if not all(self._shape):
            return sparse.csr_matrix(self._shape, dtype=np.float32)
        return tables.present_values(self._table, self.missing).astype(np.float32)

    @property
    def feature_names(self) -> list[str] | None:
        return copy(self._names)

    @feature_names.setter
    def feature_names(self, names: Any) -> None:
        self._names = tables.checked_names(names, self.num_col())

    @property
    def feature_types(self) -> list[str] | None:
        return copy(self._types) or (tables.types_of(self._whole) if self.num_col() else None)

    @feature_types.setter
    def feature_types(self, types: Any) -> None:
        self._types = tables.checked_types(types, self.num_col())
        self._bins, self._version = None, self._version + 1

    @keywords_by_position
    def set_info(
        self,
        *,
        label: Any = None,
        weight: Any = None,
        base_margin: Any = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_names: Any = None,
        feature_types: Any = None,
        feature_weights: Any = None,
    ) -> None:
        """Set those that are given."""
        for name, value in list(locals().items()):
            if value is None or name not in _INFO:
                continue
            if name in FLOAT_FIELDS:
                self.set_float_info(name, value)
            elif name in ("group", "qid"):
                self.set_uint_info(name, value)
            else:
                setattr(self, name, value)

    @as_xgboost_errors()
    def set_float_info(self, field: str, data: Any) -> None:
        _check_field(field, FLOAT_FIELDS)
        values = np.array(as_values(data, field), float, ndmin=1)
        if values.ndim > 2:
            raise ValueError(f"{field} has {values.ndim} dimensions, and may have at most 2.")
        if field == "label" and not (np.abs(values) <= MAX_TARGET).all():
            raise ValueError("The label contains NaN, infinity or a value too large.")
        if field in ("weight", "feature_weights") and not (values >= 0).all():
            raise ValueError(f"{field} must hold numbers of 0 or more.")
        is_vector = values.ndim == 2 and values.size == self.num_row() and 1 in values.shape
        self._set(field, values.ravel() if is_vector else values)

    @as_xgboost_errors()
    def set_uint_info(self, field: str, data: Any) -> None:
        _check_field(field, ("group", "qid"))
        values = as_values(data, field).ravel()
        if field == "qid":
            if (values[1:] < values[:-1]).any():
                raise ValueError("qid must be sorted in non-decreasing order.")
            values = np.unique(values, return_counts=True)[1]
        if values.dtype.kind not in "iuf" or (values < 0).any() or (values % 1).any():
            raise ValueError("group must hold each query's number of rows.")
        self._set("group", values.astype(np.intp))

    def _set(self, field: str, values: np.ndarray) -> None:
        self._fields.pop(field, None)
        if values.size:
            self._fields[field] = values
        self._version += 1

    def get_float_info(self, field: str) -> np.ndarray:
        """As float32, like XGBoost's. Training uses the full precision."""
        _check_field(field, FLOAT_FIELDS)
        return self._fields.get(field, np.empty(0)).astype(np.float32)

    def get_uint_info(self, field: str) -> np.ndarray:
        _check_field(field, ("group_ptr",))
        sizes = self._fields.get("group")
        return np.array([] if sizes is None else np.append(0, np.cumsum(sizes)), np.uint32)

    def set_label(self, label: Any) -> None:
        self.set_float_info("label", label)

    def set_weight(self, weight: Any) -> None:
        self.set_float_info("weight", weight)

    def set_base_margin(self, margin: Any) -> None:
        self.set_float_info("base_margin", margin)

    def set_group(self, group: Any) -> None:
        self.set_uint_info("group", group)

    def get_label(self) -> np.ndarray:
        return self.get_float_info("label")

    def get_weight(self) -> np.ndarray:
        return self.get_float_info("weight")

    def get_base_margin(self) -> np.ndarray:
        return self.get_float_info("base_margin")

    def get_group(self) -> np.ndarray:
        return np.diff(self.get_uint_info("group_ptr"))

    def slice(self, rindex: Any, allow_groups: bool = False) -> "DMatrix":
        """Some of the rows. With `allow_groups`, queries are dropped with their weights."""
        if "group" in self._fields and not allow_groups:
            raise XGBoostError("slice does not support group structure: pass allow_groups=True.")
        rows, n_rows = np.array(rindex, np.intp), self.num_row()
        if rows.ndim != 1 or ((rows < 0) | (rows >= n_rows)).any():
            raise XGBoostError(f"rindex must list row numbers from 0 to {n_rows - 1}.")
        part = copy(self)
        part._shape = len(rows), self.num_col()
        part._rows = rows if self._rows is None else self._rows[rows]
        part._bins = None if self._bins is None else self._bins[rows]
        part._fields = {k: v for k, v in self._fields.items() if k == "feature_weights"}
        for name in self._fields.keys() & BY_ROW:
            if name != "weight" or not self._weighs_queries:
                by_row = self._fields[name].reshape(n_rows, -1)[rows]
                part._fields[name] = by_row[:, 0] if by_row.shape[1] == 1 else by_row
        return part

    @property
    def _weighs_queries(self) -> bool:
        return len(self._fields.get("weight", ())) == len(self._fields.get("group", ())) > 0

    def _slice_with_queries(self, rows: np.ndarray) -> "DMatrix":
        if "group" not in self._fields:
            return self.slice(rows)
        rows = np.sort(rows)
        part = self.slice(rows, allow_groups=True)
        queries, part._fields["group"] = sizes_of_queries(self._fields["group"], rows)
        if self._weighs_queries:
            part._fields["weight"] = self._fields["weight"][queries]
        return part

    @as_xgboost_errors()
    def save_binary(self, fname: str | os.PathLike[str], silent: bool = True) -> None:
        """Write a file that `DMatrix(fname)` reads. XGBoost itself cannot read it."""
        info = self._fields | {"feature_names": self._names, "feature_types": self.feature_types}
        tables.write_binary(os.path.expanduser(fname), self._table, self.missing, info)


_INFO = *FLOAT_FIELDS, "group", "qid", "feature_names", "feature_types"


def _check_field(field: str, known: tuple[str, ...]) -> None:
    if field not in known:
        raise XGBoostError(f"The field {field!r} is not one of {known}.")


class QuantileDMatrix(DMatrix):
    """A `DMatrix` whose `max_bin` is the default of training. It keeps the values, not bins.

    Rows are predicted from their values, so they need no `ref`.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        max_quantile_batches: int | None = None,
        **keywords: Any,
    ) -> None:
        super().__init__(data, label, **keywords)
        self.max_bin = max_bin


class ExtMemQuantileDMatrix(QuantileDMatrix):
    """A `QuantileDMatrix` from a `DataIter`. Its rows must fit in memory."""

    def __init__(
        self, data: DataIter, *, cache_host_ratio: float | None = None, **keywords: Any
    ) -> None:
        super().__init__(data, **keywords)
