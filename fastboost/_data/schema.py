"""What each of a user's columns means, as learned in a fit, and the features made from them."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from .. import _kernels as kernels
from .categories import Categories, Encoded
from .column import Column, Level, as_categories
from .column_types import ColumnTypes, as_fitted_numbers, as_ticks
from .derived import Derived
from .features import Features
from .levels import merge_spellings
from .table import Table
from .targets import Targets
from .text import Reading
from .wide_table import WideTable


@dataclass
class Schema:
    """Feature j is column j. Categorical columns may add more features after the last column.

    Text may have both a reading and categories. Its number is then feature j.
    """

    kinds: np.ndarray  # a kernels.KeyKind for each column
    times: dict[int, str]  # the dtype of each datetime or duration column
    categories: dict[int, Categories]
    readings: dict[int, Reading] = field(default_factory=dict)  # of text that spells values
    # Other spellings of its levels that a column had in the fit, which an export must know.
    respellings: dict[int, list[str]] = field(default_factory=dict)
    # The categorical columns whose type listed its levels, which other libraries then renumber.
    declared: list[int] = field(default_factory=list)
    derived: list[Derived] = field(default_factory=list)  # the last columns, which no table has
    # Their lists of levels, where the order is not ours. It decides the codes in exported files.
    declared_orders: dict[int, list[Level]] = field(default_factory=dict)

    @classmethod
    def fit(
        cls, table: Table, categorical: Any, rows: np.ndarray | None, targets: Targets
    ) -> "Schema":
        types = ColumnTypes.of(table, categorical, targets.team.shards)
        schema = cls(types.kinds, types.times, {}, types.readings)
        for j in types.categorical:
            column, respellings = merge_spellings(as_categories(schema.level_column(table, j)))
            schema.categories[j] = Categories.fit(column, rows, targets)
            if column.declaration is not None:
                schema.declared.append(int(j))
                if (listed := column.declaration.levels()) != schema.categories[j].levels:
                    schema.declared_orders[int(j)] = listed
            if "" in (column.levels or ()) and "" not in schema.categories[j].levels:
                respellings = ["", *respellings]  # of a null
            if respellings:
                schema.respellings[j] = respellings
        return schema

    def __getstate__(self) -> dict[str, object]:
        return {stored.name: getattr(self, stored.name) for stored in fields(self)}

    @property
    def n_columns(self) -> int:
        return len(self.kinds)

    @property
    def n_given(self) -> int:
        """The number of the user's own columns."""
        return len(self.kinds) - len(self.derived)

    def credited(self, parts: np.ndarray, axis: int = 0) -> np.ndarray:
        """From a part for each column to one for each of the user's, who share the derived ones."""
        if not self.derived:
            return parts
        parts = np.moveaxis(parts, axis, 0)
        own = parts[: self.n_given].copy()
        for formula, part in zip(self.derived, parts[self.n_given :], strict=True):
            own[formula.columns] += np.multiply.outer(formula.shares, part)
        return np.ascontiguousarray(np.moveaxis(own, 0, axis))

    @cached_property
    def encoded(self) -> dict[int, tuple[int, Encoded]]:
        """The column and the encoding of each feature that is made from categories."""
        features, extra = {}, self.n_columns
        for j, categories in self.categories.items():
            own = j not in self.readings
            if own:
                features[j] = j, categories.features[0]
            for feature in categories.features[own:]:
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
            counts[feature] = encoded.n_set_values
        return counts

    @cached_property
    def beside_numbers(self) -> np.ndarray:
        """Whether each feature is made from the levels of a column that is also a number."""
        is_extra = np.arange(len(self.columns)) >= self.n_columns
        return is_extra & self._is_of(list(self.readings))

    @cached_property
    def feature_kinds(self) -> np.ndarray:
        """Each feature's kernels.KeyKind."""
        return np.where(self.beside_numbers, kernels.KeyKind.FLOAT_KEY, self.kinds[self.columns])

    @cached_property
    def _is_plain(self) -> np.ndarray:
        """Whether each feature is its column's numbers, as they are."""
        special = [*self.categories, *self.times, *self.readings]
        return ~self._is_of(special) & (np.arange(len(self.columns)) < self.n_columns)

    @cached_property
    def _cell_sources(self) -> list[tuple[int, kernels.CellLevels | None] | None]:
        """For kernels.read_cells."""
        is_float = self._is_plain & (self.feature_kinds == kernels.KeyKind.FLOAT_KEY)
        sources: list[Any] = [(j, None) if x else None for j, x in enumerate(is_float.tolist())]
        for feature, (j, encoded) in self.encoded.items():
            if j not in self.readings:
                levels = self.categories[j]
                sources[feature] = (
                    j, kernels.CellLevels(levels.index.exact, levels.slot_of, encoded.lookup)
                )  # fmt: skip
        return sources

    def _is_of(self, columns: list[int]) -> np.ndarray:
        """Whether each feature is made from one of these columns."""
        chosen = np.zeros(self.n_columns, bool)
        chosen[columns] = True
        return chosen[self.columns]

    def listed_levels(self, j: int) -> list[Level]:
        """In the order of the column's type, from which other libraries take their codes."""
        categories = self.categories[j]
        levels = categories.levels
        if categories.ordered:
            levels = [levels[at] for at in np.argsort(categories.features[0].values, kind="stable")]
        return list(dict.fromkeys([*self.declared_orders.get(j, ()), *levels]))

    def level_column(self, table: Table, j: int) -> Column:
        """The cells of a column that are levels."""
        column = table.column(j)
        return self.readings[j].level_column(column) if j in self.readings else column

    def value_column(self, table: Table, j: int) -> Column:
        """A column as numbers, or as the ticks of its times."""
        column, name = table.column(j), table.name(j)
        if j in self.readings:
            column = self.readings[j].values(column, name)
        if j in self.times:
            return as_ticks(column, self.times[j], name)
        return as_fitted_numbers(column, name)

    def features(
        self,
        table: Table,
        wanted: np.ndarray | None = None,
        rows: np.ndarray | None = None,
        training: Targets | None = None,
        n_threads: int = 1,
    ) -> Features:
        """The `wanted` features of some rows. `training` rows get the values meant for training."""
        if self.derived and not isinstance(table, WideTable):
            table = WideTable(table, self)
        wanted = np.arange(len(self.columns)) if wanted is None else wanted
        if training is None and (cells := table.cell_rows()) is not None:
            dense, values, separate = kernels.read_cells(cells, self._cell_sources, wanted)
            features = Features(len(cells if rows is None else rows), rows, dense, owners=[values])
            if not separate:
                return features
            dense["kind"] = self.feature_kinds[wanted]
        else:
            features = Features.empty(len(wanted), table.n_rows, rows)
            features.dense["kind"], features.n_threads = self.feature_kinds[wanted], n_threads
            separate = self._read_blocks(table, wanted, features).tolist()
        by_column: dict[int, list[int]] = {}
        for position, j in zip(separate, self.columns[wanted[separate]].tolist(), strict=True):
            by_column.setdefault(j, []).append(position)
        for j, positions in by_column.items():
            encodings = {}
            for at in positions:
                if (feature := int(wanted[at])) in self.encoded:
                    encodings[at] = self.encoded[feature][1]
                else:
                    column = self.value_column(table, j)
                    features.set_dense(at, column.values, missing=column.missing)
            if encodings:
                column, categories = self.level_column(table, j), self.categories[j]
                known = _read_categories(features, categories, column, encodings, training)
                if not known and j not in self.readings:
                    categories.index.check_type(column, table.name(j))
        return features

    def _read_blocks(self, table: Table, wanted: np.ndarray, features: Features) -> np.ndarray:
        """Set the features whose columns need no separate look, and return the others."""
        columns = self.columns[wanted]
        if not table.is_plain:
            plain = np.flatnonzero(self._is_plain[wanted])
            table.read_number_blocks(features, plain, columns[plain])
            return np.flatnonzero(features.dense["data"] == 0)
        separate = self._is_of([*self.categories, *(() if table.is_binned else self.times)])[wanted]
        if table.sparse is not None:
            separate |= self.kinds[columns] != kernels.KeyKind.FLOAT_KEY
        together = np.flatnonzero(~separate)
        table.read_block(features, together, columns[together])
        return np.flatnonzero(separate)


def _read_categories(
    features: Features,
    categories: Categories,
    column: Column,
    encodings: dict[int, Encoded],
    training: Targets | None,
) -> bool:
    """Returns whether any row has a known level."""
    column = as_categories(column)
    numbers = categories.match(column)
    if training is not None and categories.differs_in_training:
        values = categories.training_values(column, features.rows, training)
    else:
        slots = categories.slot_table(column, numbers)
        values = {encoded: (column.values, encoded.lookup[slots]) for encoded in encodings.values()}
    for position, encoded in encodings.items():
        codes, lookup = values[encoded]
        features.set_dense(position, codes, lookup=lookup)
    # The first rows nearly always tell.
    return any((numbers[codes] >= 0).any() for codes in (column.values[:64], column.values))
