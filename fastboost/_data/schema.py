"""What each of a user's columns means, as learned in a fit, and the features made from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .. import _kernels as kernels
from .._parallel.shards import Shards
from .binned_table import BinnedTable
from .categories import Categories, Encoded
from .column import Column, as_array, as_categories, as_numbers
from .features import Features
from .table import Table
from .targets import Targets
from .text import as_times, interpret

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


@dataclass
class Schema:
    """Feature j is column j. Categorical columns may add more features after the last column."""

    kinds: np.ndarray  # a kernels.KeyKind for each column
    times: dict[int, str]  # the dtype of each datetime or duration column
    categories: dict[int, Categories]

    @classmethod
    def fit(
        cls, table: Table, categorical: Any, rows: np.ndarray | None, targets: Targets
    ) -> "Schema":
        types, columns = read_types(table, categorical, targets.team.shards)
        categories = {j: Categories.fit(table.column(j), rows, targets) for j in columns}
        return cls(types.kinds, types.times, categories)

    def __getstate__(self) -> dict[str, object]:
        return {"kinds": self.kinds, "times": self.times, "categories": self.categories}

    @property
    def n_columns(self) -> int:
        return len(self.kinds)

    @cached_property
    def encoded(self) -> dict[int, tuple[int, Encoded]]:
        """The column and the encoding of each feature that is made from categories."""
        features, extra = {}, self.n_columns
        for j, categories in self.categories.items():
            features[j] = j, categories.features[0]
            for feature in categories.features[1:]:
                features[extra] = j, feature
                extra += 1
        return features

    @cached_property
    def columns(self) -> np.ndarray:
        """Each feature's column."""
        extra = [j for feature, (j, _) in self.encoded.items() if feature >= self.n_columns]
        return np.concatenate([np.arange(self.n_columns), np.array(extra, np.int64)])

    @cached_property
    def native_levels(self) -> np.ndarray:
        """For each feature, the number of levels that it splits into subsets, or 0."""
        counts = np.zeros(len(self.columns), np.int64)
        for feature, (_, encoded) in self.encoded.items():
            counts[feature] = encoded.native * np.count_nonzero(~np.isnan(encoded.values))
        return counts

    def features(
        self,
        table: Table,
        wanted: np.ndarray | None = None,
        rows: np.ndarray | None = None,
        training: Targets | None = None,
    ) -> Features:
        """The `wanted` features of some rows. With a `training` sample, means are out of fold."""
        wanted = np.arange(len(self.columns)) if wanted is None else wanted
        columns = self.columns[wanted]
        features = Features.empty(len(wanted), table.n_rows, rows)
        features.dense["kind"] = self.kinds[columns]
        separate = np.ones(len(wanted), bool)
        if table.is_plain:
            separate = np.isin(
                columns, [*self.categories, *(() if table.is_binned else self.times)]
            )
            if table.sparse is not None:
                separate |= self.kinds[columns] != kernels.KeyKind.FLOAT_KEY
            table.read_block(features, np.flatnonzero(~separate), columns[~separate])
        by_column: dict[int, list[int]] = {}
        for position in np.flatnonzero(separate).tolist():
            by_column.setdefault(int(columns[position]), []).append(position)
        for j, positions in by_column.items():
            column, name = table.column(j), table.name(j)
            if j in self.categories:
                encodings = {at: self.encoded[int(wanted[at])][1] for at in positions}
                _read_categories(features, self.categories[j], column, name, encodings, training)
            else:
                column = (
                    _times(column, self.times[j], name)
                    if j in self.times
                    else _numbers(column, name)
                )
                features.set_dense(positions[0], column.values, missing=column.missing)
        return features


def read_types(table: Table, categorical: Any, shards: Shards) -> tuple[Schema, list[int]]:
    """A schema that has yet to learn its categories, and the columns that hold them."""
    declared = _declared_columns(table, categorical)
    if isinstance(table, BinnedTable):
        if declared and not declared <= set(table.categorical):
            raise ValueError("A Dataset needs its categorical_features when it is made.")
        for j, column in table.categorical.items():
            if declared is not None and j not in declared and not column.has_text:
                raise ValueError(
                    f"Column {table.name(j)!r} is categorical in the Dataset, but "
                    "categorical_features leaves it out."
                )
        return Schema(table.kinds, table.times, {}), list(table.categorical)
    schema, categories = Schema(np.zeros(table.n_columns, np.int8), {}, {}), []
    for j in sorted(declared or ()) if table.is_plain else range(table.n_columns):
        column = table.column(j)
        if j not in (declared or ()):
            # As in scikit-learn, an array's text is numbers if it all spells them.
            numbers = as_numbers(column) if table.matrix is not None else None
            column = numbers or interpret(column, table.name(j))
        if column.has_text or (column.levels is not None if declared is None else j in declared):
            categories.append(j)
        elif column.values.dtype.kind in "Mm":
            schema.kinds[j] = kernels.KeyKind.INTEGER_KEY
            schema.times[j] = _time_dtype(column.values[~column.absent])
        else:
            schema.kinds[j] = _key_kinds(_numbers(column, table.name(j)).values[:, None], shards)[0]
    if table.is_plain:
        schema.kinds[:] = _key_kinds(table.sparse if table.matrix is None else table.matrix, shards)
        schema.kinds[categories] = kernels.KeyKind.FLOAT_KEY
    return schema, categories


def _read_categories(
    features: Features,
    categories: Categories,
    column: Column,
    name: object,
    encodings: dict[int, Encoded],
    training: Targets | None,
) -> None:
    given, column = column, as_categories(column)
    numbers = categories.match(column)
    if (numbers < 0).all():
        categories.index.check_type(given, name)
    folded = training and categories.training_means(column, features.rows, training)
    for position, encoded in encodings.items():
        if encoded.target >= 0 and folded:
            cells, means = folded
            features.set_dense(position, cells, lookup=np.append(means[encoded.target], np.nan))
        else:
            lookup = np.append(encoded.values, np.nan)[numbers]
            features.set_dense(position, column.values, lookup=lookup)


def _numbers(column: Column, name: object) -> Column:
    numbers = as_numbers(column)
    if numbers is None or numbers.values.dtype.kind in "Mm":
        if column.absent.all():
            return Column(np.full(len(column.values), np.nan))
        now = "text" if numbers is None else "times"
        raise ValueError(f"Column {name!r} held numbers during fit, but now holds {now}.")
    return numbers


def _time_dtype(times: np.ndarray) -> str:
    """Nanoseconds if they can hold the times, so that the unit does not change the model."""
    dtype = f"{times.dtype.kind}8[ns]"
    years = np.abs(times.astype(f"{times.dtype.kind}8[D]").view(np.int64)) / 365
    return dtype if years.max(initial=0) < 290 else dtype.replace("ns", "us")


def _times(column: Column, dtype: str, name: object) -> Column:
    """Ticks of the given dtype. Times beyond its range stop at its ends."""
    column = as_times(column, name) or column
    times = column.values
    if times.dtype.kind != dtype[0]:
        if column.absent.all():
            return Column(np.full(len(times), np.nan))
        kind, hint = (
            ("datetimes", " Text must be ISO 8601.") if dtype[0] == "M" else ("durations", "")
        )
        raise ValueError(f"Column {name!r} held {kind} during fit, but now does not.{hint}")
    unit, step = np.datetime_data(times.dtype)
    if unit not in _NANOSECONDS or step != 1 or not times.dtype.isnative:
        unit = "ns" if unit in ("ns", "ps", "fs", "as") else "us"
        times = times.astype(f"{dtype[0]}8[{unit}]")
    given, wanted = _NANOSECONDS[unit], _NANOSECONDS[np.datetime_data(np.dtype(dtype))[0]]
    ticks = times.view(np.int64)
    if given > wanted:
        limit = np.iinfo(np.int64).max // (given // wanted)
        ticks = np.clip(ticks, -limit, limit) * (given // wanted)
    return Column(ticks // (wanted // given) if given < wanted else ticks, column.absent)


def _key_kinds(matrix: Any, shards: Shards) -> np.ndarray:
    """Columns of integers stay integers if a float64 would round them."""
    kinds = np.zeros(matrix.shape[1], np.int8)
    if matrix.dtype.kind not in "iu" or matrix.dtype.itemsize < 8:
        return kinds
    values = matrix.data if sparse.issparse(matrix) else matrix
    if shards.max(values.max(initial=0) > 2**53 or values.min(initial=0) < -(2**53)):
        high = low = np.zeros(len(kinds), np.int64)
        if matrix.shape[0]:
            high, low = matrix.max(axis=0), matrix.min(axis=0)
        if sparse.issparse(matrix):
            high, low = high.toarray().ravel(), low.toarray().ravel()  # type: ignore[attr-defined]
        found = shards.sum(np.array([(high > 2**53) | (low < -(2**53)), high >= 2**63], np.int64))
        kinds[found[0] > 0] = kernels.KeyKind.INTEGER_KEY
        kinds[found[1] > 0] = kernels.KeyKind.UNSIGNED_KEY
    return kinds


def _declared_columns(table: Table, categorical: Any) -> set[int] | None:
    """The columns that `categorical_features` names, or None to go by their dtypes."""
    if isinstance(categorical, str):
        return None
    chosen = as_array(() if categorical is None else categorical, "categorical_features")
    if chosen.size == 0:
        return set()
    if chosen.dtype.kind == "b":
        if chosen.shape != (table.n_columns,):
            raise ValueError(
                "categorical_features set as a boolean mask must have shape (n_features,), got: "
                f"{chosen.shape}"
            )
        return set(np.flatnonzero(chosen).tolist())
    if chosen.dtype.kind in "iu":
        if chosen.min() < 0 or chosen.max() >= table.n_columns:
            raise ValueError(
                "categorical_features set as integer indices must be in [0, n_features - 1]"
            )
        return set(chosen.ravel().tolist())
    if not all(isinstance(name, str) for name in chosen.ravel().tolist()):
        types = ", ".join(sorted({type(item).__name__ for item in chosen.flat}))
        raise ValueError(
            "categorical_features must be an array-like of bool, int or str, got: "
            f"{types if chosen.dtype.kind == 'O' else chosen.dtype.name}."
        )
    if table.names is None:
        raise ValueError(
            "categorical_features should be passed as an array of integers or as a boolean mask "
            "when the model is fitted on data without feature names."
        )
    positions = {name: j for j, name in enumerate(table.names)}
    for name in chosen.ravel().tolist():
        if name not in positions:
            raise ValueError(
                f"categorical_features has an item value '{name}' which is not a valid feature "
                f"name of the training data. Observed feature names: {table.names}"
            )
    return {positions[name] for name in chosen.ravel().tolist()}
