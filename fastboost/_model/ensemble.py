"""A fitted ensemble, and its raw scores for a table: one row of scores for each output."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .. import _kernels as kernels
from .._data.binning import Bins
from .._data.edges import Edges
from .._data.schema import Schema
from .._data.table import Table
from .._data.targets import Targets, power_of_two_above
from .forest import Forest

MEDIAN_CELLS = 1 << 18  # predictions held at once while finding medians


@dataclass
class Ensemble(ABC):
    """The baseline plus the sum of the stages; or, given `median_votes`, their weighted median."""

    baseline: np.ndarray
    median_votes: np.ndarray | None

    @property
    @abstractmethod
    def n_stages(self) -> int: ...

    @abstractmethod
    def prepare(self, table: Table, n_threads: int) -> Any:
        """The table as the stages read it."""

    @abstractmethod
    def add_stages(self, rows: Any, stages: range, raw: np.ndarray, n_threads: int) -> None: ...

    @abstractmethod
    def stage_matrix(self, rows: Any, start: int, stop: int, n_threads: int) -> np.ndarray:
        """Each stage's own prediction for some rows, with shape (stages, rows)."""

    @abstractmethod
    def importances(self, votes: np.ndarray | None) -> np.ndarray:
        """Each column's share of all gain; or given votes, their mean of each stage's shares."""

    def first_stages(self, n_stages: int) -> Self:
        votes = None if self.median_votes is None else self.median_votes[:n_stages]
        return replace(self, median_votes=votes)

    def start(self, n_rows: int, offset: np.ndarray | None = None) -> np.ndarray:
        return starting_raw(self.baseline, n_rows, offset)

    def raw(self, table: Table, n_threads: int, offset: np.ndarray | None = None) -> np.ndarray:
        rows, raw = self.prepare(table, n_threads), self.start(table.n_rows, offset)
        if self.median_votes is None:
            self.add_stages(rows, range(self.n_stages), raw, n_threads)
            return raw
        step = max(64, MEDIAN_CELLS * n_threads // self.n_stages)
        votes = whole_votes(self.median_votes)
        for start in range(0, table.n_rows, step):
            matrix = self.stage_matrix(rows, start, min(start + step, table.n_rows), n_threads)
            raw[0, start : start + step] = kernels.weighted_medians(matrix, votes, n_threads)
        return raw

    def raw_of_array(self, X: np.ndarray, thread_count: Callable[[int], int]) -> np.ndarray | None:
        """A short cut to `raw`, or None if the model or the array needs the long way."""
        return None

    def staged_raw(
        self, table: Table, n_threads: int, offset: np.ndarray | None = None
    ) -> Iterator[np.ndarray]:
        rows, raw = self.prepare(table, n_threads), self.start(table.n_rows, offset)
        if self.median_votes is None:
            for stage in range(self.n_stages):
                self.add_stages(rows, range(stage, stage + 1), raw, n_threads)
                yield raw.copy()
            return
        medians = kernels.RunningMedians(table.n_rows)
        for stage, votes in enumerate(whole_votes(self.median_votes)):
            raw[:] = 0
            self.add_stages(rows, range(stage, stage + 1), raw, n_threads)
            yield medians.add(raw[0], votes, n_threads)[None]


def check_offset(offset: np.ndarray | None, n_outputs: int) -> None:
    if offset is not None and len(offset) not in (1, n_outputs):
        raise ValueError(f"offset must have one column, or one for each of {n_outputs} outputs.")


def starting_raw(baseline: np.ndarray, n_rows: int, offset: np.ndarray | None) -> np.ndarray:
    """The raw scores before any stage."""
    check_offset(offset, len(baseline))
    raw = np.repeat(baseline[:, None], n_rows, axis=1)
    return raw if offset is None else np.add(raw, offset, out=raw)


def whole_votes(votes: np.ndarray) -> np.ndarray:
    """Votes as integers, on a scale that the first fixes, so that their sums are exact."""
    scaled = votes * (2.0**30 / power_of_two_above(votes[0]))
    return np.clip(np.rint(scaled), 1, 2**44).astype(np.int64)


@dataclass
class TreeEnsemble(Ensemble):
    schema: Schema
    forest: Forest
    trees_per_stage: int

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name[0] != "_"}

    @property
    def n_stages(self) -> int:
        return len(self.forest) // self.trees_per_stage

    def first_stages(self, n_stages: int) -> Self:
        forest = self.forest[: n_stages * self.trees_per_stage]
        return replace(super().first_stages(n_stages), forest=forest)

    @cached_property
    def _binned(self) -> tuple[Forest, np.ndarray, Edges]:
        return self.forest.on_bins(self.schema.native_levels)

    @cached_property
    def _predictor(self) -> kernels.Predictor:
        forest, used, edges = self._binned
        schema, columns = self.schema, self.schema.columns[used]
        plain = not np.isin(columns, [*schema.categories, *schema.times]).any()
        kinds = schema.kinds[columns].astype(np.int64)
        return kernels.Predictor(
            forest, edges, self.baseline, columns if plain else None, kinds, schema.n_columns
        )

    def raw_of_array(self, X: np.ndarray, thread_count: Callable[[int], int]) -> np.ndarray | None:
        return self._predictor.predict_array(X, thread_count) if self.median_votes is None else None

    def raw(self, table: Table, n_threads: int, offset: np.ndarray | None = None) -> np.ndarray:
        if self.median_votes is not None or table.sparse is not None or table.is_binned:
            return super().raw(table, n_threads, offset)
        features, raw = (
            self.schema.features(table, self._binned[1]),
            self.start(table.n_rows, offset),
        )
        self._predictor.add(features.dense, raw, n_threads)
        return raw

    def prepare(
        self,
        table: Table,
        n_threads: int,
        rows: np.ndarray | None = None,
        training: Targets | None = None,
    ) -> Bins:
        _, used, edges = self._binned
        return Bins.of(self.schema.features(table, used, rows, training), edges, n_threads)

    def binned_stages(self, stages: range) -> Forest:
        """Their trees, on the bins that `prepare` gives."""
        return self._binned[0][
            stages.start * self.trees_per_stage : stages.stop * self.trees_per_stage
        ]

    def add_stages(self, rows: Bins, stages: range, raw: np.ndarray, n_threads: int) -> None:
        kernels.add_trees(rows, self.binned_stages(stages), raw, 0, n_threads)

    @cached_property
    def _output_per_tree(self) -> Forest:
        return replace(self._binned[0], outputs=self.forest.leaf_trees)

    def stage_matrix(self, rows: Bins, start: int, stop: int, n_threads: int) -> np.ndarray:
        matrix = np.zeros((len(self.forest), stop - start))
        kernels.add_trees(rows, self._output_per_tree, matrix, start, n_threads)
        return matrix

    def apply(self, table: Table, n_threads: int) -> np.ndarray:
        """Each row's leaf in each tree, with shape (trees, rows)."""
        return kernels.apply_trees(self.prepare(table, n_threads), self._binned[0], n_threads)

    def importances(self, votes: np.ndarray | None) -> np.ndarray:
        gains = self.forest.splits["gain"]
        if votes is not None:
            sizes = np.diff(self.forest.split_offsets[:: self.trees_per_stage])
            gains = self.forest.gains_by_tree() * np.repeat(np.abs(votes), sizes)
        columns = self.schema.columns[self.forest.splits["feature"]]
        totals = np.bincount(columns, gains, self.schema.n_columns).astype(float)
        return totals / (totals.sum() or 1)
