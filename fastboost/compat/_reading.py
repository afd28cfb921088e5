"""The arguments of `fit` that describe one set of rows."""

from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._data.frames import column_names
from .._data.labels import Labels
from .._data.rows import read_labels
from .._data.table import Table, UserTable, refuse_dask
from .._data.targets import as_values, read_numbers
from .._data.times import named_columns, read_bounds, right_censored
from .._parallel.shards import Shards


@dataclass(eq=False)
class Data:
    X: UserTable
    y: np.ndarray  # numbers, with the rows along the last axis
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None  # with a column for each output
    group: np.ndarray | None = None  # the size of each query
    bounds: np.ndarray | None = None  # of the times of events, for a survival objective

    @property
    def n_targets(self) -> int:
        return 1 if self.y.ndim == 1 else len(self.y)

    @property
    def qid(self) -> np.ndarray:
        assert self.group is not None
        return np.repeat(np.arange(len(self.group)), self.group)

    def mean(self) -> np.ndarray:
        return np.average(self.y, -1, self.weights)


@dataclass
class Reader:
    """Reads X and y, in the way that the training rows have settled."""

    n_columns: int
    names: list[Any] | None
    missing: float
    several: bool = False  # whether y may have several columns
    labels: Labels | None = None  # a classifier's
    reads_times: bool = False  # whether y holds censored times of events
    sparse_gaps: bool = False  # these two are as in a Header
    unmarked: tuple[int, ...] = ()

    @classmethod
    def of(cls, X: UserTable, y: Any, classifies: bool, several: bool, missing: float) -> "Reader":
        n_rows, n_columns = shape_of(X)
        if not n_rows:
            raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
        labels = None
        if classifies:
            labels = Labels.of(read_labels(y, "y", n_rows, several), None, Shards())
        return cls(n_columns, names_of(X), float(missing), several, labels)

    @property
    def n_classes(self) -> int:
        return (
            0 if self.labels is None else 2 if self.labels.multilabel else len(self.labels.classes)
        )

    def targets(self, y: Any, name: str, n_rows: int) -> np.ndarray:
        if self.labels is None:
            return read_numbers(y, name, n_rows, self.several)
        y = self.labels.encode(read_labels(y, name, n_rows, self.several), name)
        return y if self.labels.multilabel else y.astype(np.int32)


def shape_of(X: UserTable) -> tuple[int, int]:
    refuse_dask(X)
    if len(getattr(X, "shape", ())) == 2 and X.shape[1]:  # spares a sparse matrix's conversion
        return X.shape
    table = Table(X)
    return table.n_rows, table.n_columns


def names_of(X: UserTable) -> list[Any] | None:
    is_frame = not isinstance(X, np.ndarray) and nw.dependencies.is_into_dataframe(X)
    return column_names(X) if is_frame else None


def read_group(sizes: Any, name: str, n_rows: int) -> np.ndarray:
    if sizes is None:
        raise ValueError(f"{name} is required for ranking.")
    sizes = as_values(sizes, name).ravel()
    if sizes.dtype.kind not in "iuf" or (sizes < 0).any() or (sizes % 1).any():
        raise ValueError(f"{name} must hold each query's number of rows.")
    if sizes.sum() != n_rows:
        raise ValueError(f"The sum of {name} is {sizes.sum()}, but there are {n_rows} rows.")
    return sizes[sizes > 0].astype(np.intp)


def read_times(y: Any, name: str, n_rows: int) -> np.ndarray:
    """The bounds, from one of our own forms, or from times that are negated where censored."""
    if len(named_columns(y)) > 1:
        return read_bounds(y, name, n_rows)
    times = read_numbers(y, name, n_rows)
    return right_censored(np.abs(times), times > 0)


def read_offset(offset: Any, n_rows: int) -> np.ndarray | None:
    """XGBoost also takes the scores of several outputs flattened, row by row."""
    if offset is None:
        return None
    offset = as_values(offset, "offset")
    flat = offset.ndim == 1 and offset.size and offset.size % n_rows == 0
    return offset.reshape(n_rows, -1) if flat else offset
