"""How LightGBM reads the columns of a table, where that differs from fastboost's own way."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from ..._data.table import UserTable
from .._codes import decoded
from .._reading import names_of, shape_of
from ._log import LightGBMError
from ._names import listed

is_pandas = nw.dependencies.is_pandas_dataframe


@dataclass(frozen=True)
class Columns:
    """Settled by the training rows. Its fields are plain values, which pickles hold."""

    levels: dict[int, list[Any]] = field(default_factory=dict)  # of pandas' categorical columns
    coded: list[int] = field(default_factory=list)  # the other categorical columns of numbers
    has_negative_codes: bool = False  # which are gaps
    fills_gaps: bool = False  # with zeros, as use_missing=False asks
    # In place of `levels`, where a model's text does not tell their columns. It then reads codes.
    unplaced: list[list[Any]] = field(default_factory=list)

    @classmethod
    def of(cls, X: UserTable, categorical: list[int] | None, fills_gaps: bool) -> Self:
        levels = {j: dtype.categories.tolist() for j, dtype in pandas_categories(X).items()}
        coded = sorted(_numeric(X, categorical or ()))
        return cls(levels, coded, _mapped(X, coded, _as_codes) is not X, fills_gaps)

    def read(self, X: UserTable) -> UserTable:
        """The table as fastboost must see it. X itself is not changed."""
        if self.unplaced and is_pandas(X):
            X = self._encoded(X)
        if self.has_negative_codes:
            X = _mapped(X, self.coded, _as_codes)
        if self.fills_gaps:
            others = set(range(shape_of(X)[1])).difference(self.coded, self.levels)
            X = _mapped(X, sorted(others), _filled)
        return decoded(X.toarray() if self.levels and sparse.issparse(X) else X, self.levels)

    def _encoded(self, X: UserTable) -> UserTable:
        if len(columns := pandas_categories(X)) != len(self.unplaced):
            raise LightGBMError(
                f"The model had {len(self.unplaced)} categorical columns, but X has {len(columns)}."
            )
        X = X.copy(deep=False)
        for j, levels in zip(columns, self.unplaced, strict=True):
            codes = X.iloc[:, j].cat.set_categories(levels).cat.codes
            X.isetitem(j, codes.where(codes >= 0))
        return X


def pandas_categories(X: UserTable) -> dict[int, Any]:
    """The dtype of each categorical column, if X is a pandas frame."""
    dtypes = X.dtypes if is_pandas(X) else ()
    return {j: dtype for j, dtype in enumerate(dtypes) if dtype.name == "category"}


def declared(X: UserTable, categorical: list[int] | None) -> tuple[UserTable, Any]:
    """X and our `categorical_features`, under which only the listed columns are split as sets.

    LightGBM splits any other categorical column of a frame by its codes, as we do an ordered one.
    """
    if categorical is None:
        return X, "from_dtype"
    dtypes = pandas_categories(X)
    if wrong := [j for j, dtype in dtypes.items() if dtype.ordered == (j in categorical)]:
        X = X.copy(deep=False)
        for j in wrong:
            column = X.iloc[:, j].cat
            X.isetitem(j, column.as_unordered() if j in categorical else column.as_ordered())
    return X, sorted({*categorical, *dtypes})


def positions(given: Any, names: list[Any] | None, argument: str) -> list[int]:
    """From a list of positions and names, or LightGBM's texts "0,1" and "name:a,b"."""
    if isinstance(given, str):
        given = listed(given[5:]) if given.startswith("name:") else [*map(int, listed(given))]
    known = {str(name): j for j, name in enumerate(names or ())}
    for column in listed(given):
        if isinstance(column, str) and column not in known:
            raise LightGBMError(f"{argument} has {column!r}, which is not a column's name.")
    return [known[c] if isinstance(c, str) else int(c) for c in listed(given)]


def _numeric(X: UserTable, columns: Iterable[int]) -> list[int]:
    """Those of the columns that hold plain numbers."""
    if names_of(X) is not None:
        dtypes = nw.from_native(X, eager_only=True).schema.dtypes() if columns else []
        return [j for j in columns if 0 <= j < len(dtypes) and dtypes[j].is_numeric()]
    is_numeric = (isinstance(X, np.ndarray) or sparse.issparse(X)) and X.dtype.kind in "iuf"
    return [j for j in columns if is_numeric and 0 <= j < X.shape[1]]


def _as_codes(values: np.ndarray) -> np.ndarray:
    """A negative code is a gap."""
    is_negative = values < 0
    return np.where(is_negative, np.nan, values) if is_negative.any() else values


def _filled(values: np.ndarray) -> np.ndarray:
    is_gap = values != values
    return np.where(is_gap, 0, values) if is_gap.any() else values


def _mapped(
    X: UserTable, columns: list[int], change: Callable[[np.ndarray], np.ndarray]
) -> UserTable:
    """With a change to the numbers in some columns. It returns its argument to make none."""
    if not (columns := _numeric(X, columns)):
        return X
    if names_of(X) is not None:
        frame = given = nw.from_native(X, eager_only=True)
        for name in [frame.columns[j] for j in columns]:
            if (new := change(old := frame.get_column(name).to_numpy())) is not old:
                frame = frame.with_columns(nw.new_series(name, new, backend=frame.implementation))
        return X if frame is given else frame.to_native()
    if sparse.issparse(X):
        entries = X.tocoo()
        is_chosen = np.isin(entries.col, columns)
        if (new := change(old := entries.data[is_chosen])) is not old:
            entries = entries.astype(float, copy=True)
            entries.data[is_chosen] = new
            return entries.asformat(X.format)
    elif (new := change(old := X[:, columns])) is not old:
        X = X.astype(new.dtype)
        X[:, columns] = new
    return X
