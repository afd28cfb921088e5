"""A fitted ensemble, and its raw scores for a table: one row of scores for each output."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from .. import _kernels as kernels
from .._data.binning import Bins
from .._data.edges import Edges
from .._data.new_levels import Extension
from .._data.schema import Schema
from .._data.table import Table
from .._data.targets import Targets, power_of_two_above
from .forest import Forest
from .reweighting import Reweighting, chosen_trees, make_room_in_mean, shrink_part, single_trees

MEDIAN_CELLS = 1 << 18  # predictions held at once while finding medians


@dataclass(eq=False)
class Ensemble(ABC):
    """The baseline plus the sum of the stages; or, given `median_votes`, their weighted median."""

    baseline: np.ndarray
    scales: np.ndarray  # each stage's vote or learning rate, which its values already include
    median_votes: np.ndarray | None

    @property
    def n_stages(self) -> int:
        return len(self.scales)

    @abstractmethod
    def prepare(
        self,
        table: Table,
        n_threads: int,
        rows: np.ndarray | None = None,
        training: Targets | None = None,
    ) -> Any:
        """Some rows, as the stages read them. `training` is for rows that are trained on."""

    @abstractmethod
    def find_leaves(self, rows: Any, stage: int, n_threads: int) -> tuple[Forest, np.ndarray]:
        """One stage's trees, and each row's leaf in each of them."""

    @abstractmethod
    def add_stages(self, rows: Any, stages: range, raw: np.ndarray, n_threads: int) -> None: ...

    def replay(self, rows: Any, raw: np.ndarray, n_threads: int) -> Iterator[np.ndarray]:
        """Turn starting scores into those after each stage in turn, just as training did."""
        for stage in range(self.n_stages):
            self.add_stages(rows, range(stage, stage + 1), raw, n_threads)
            yield raw

    def add_as_trained(self, rows: Any, raw: np.ndarray, n_threads: int) -> None:
        """Go straight to the last scores of `replay`."""
        self.add_stages(rows, range(self.n_stages), raw, n_threads)

    @abstractmethod
    def stage_matrix(self, rows: Any, start: int, stop: int, n_threads: int) -> np.ndarray:
        """Each stage's own prediction for some rows, with shape (stages, rows)."""

    @abstractmethod
    def importances(self, votes: np.ndarray | None) -> np.ndarray:
        """Each column's share of all gain; or given votes, their mean of each stage's shares."""

    def stages(self, start: int, stop: int) -> Self:
        votes = None if self.median_votes is None else self.median_votes[start:stop]
        return replace(self, scales=self.scales[start:stop], median_votes=votes)

    def settled(self) -> Self:
        """The same ensemble, holding on to nothing of the fit that made it."""
        return self

    def start(self, n_rows: int, offset: np.ndarray | None = None) -> np.ndarray:
        return starting_raw(self.baseline, n_rows, offset)

    def add_to(self, raw: np.ndarray, table: Table, n_threads: int) -> np.ndarray:
        """Turn the rows' starting scores into their final ones."""
        rows = self.prepare(table, n_threads)
        if self.median_votes is None:
            self.add_stages(rows, range(self.n_stages), raw, n_threads)
            return raw
        step = max(64, MEDIAN_CELLS * n_threads // self.n_stages)
        votes = whole_votes(self.median_votes)
        for start in range(0, table.n_rows, step):
            matrix = self.stage_matrix(rows, start, min(start + step, table.n_rows), n_threads)
            raw[0, start : start + step] = kernels.weighted_medians(matrix, votes, n_threads)
        return raw

    def array_predictor(self) -> kernels.Predictor | None:
        """What gives the raw scores of a plain array by a short cut, if anything does."""
        return None

    def add_in_stages(self, raw: np.ndarray, table: Table, n_threads: int) -> Iterator[np.ndarray]:
        rows = self.prepare(table, n_threads)
        if self.median_votes is None:
            yield from map(np.copy, self.replay(rows, raw, n_threads))
            return
        medians = kernels.RunningMedians(table.n_rows)
        for stage, votes in enumerate(whole_votes(self.median_votes)):
            raw[:] = 0
            self.add_stages(rows, range(stage, stage + 1), raw, n_threads)
            yield medians.add(raw[0], votes, n_threads)[None]


def check_offset(offset: np.ndarray | None, n_outputs: int) -> None:
    if offset is not None and len(offset) not in (1, n_outputs):
        raise ValueError(f"offset must have one column, or one for each of {n_outputs} outputs.")


def starting_raw(
    baseline: np.ndarray, n_rows: int, offset: np.ndarray | None, n_threads: int = 1
) -> np.ndarray:
    """The raw scores before any stage."""
    check_offset(offset, len(baseline))
    raw = kernels.fill_rows(np.ascontiguousarray(baseline, float), n_rows, n_threads)
    return raw if offset is None else np.add(raw, offset, out=raw)


def whole_votes(votes: np.ndarray) -> np.ndarray:
    """Votes as integers, on a scale that the first fixes, so that their sums are exact."""
    scaled = votes * (2.0**30 / power_of_two_above(votes[0]))
    return np.clip(np.rint(scaled), 1, 2**44).astype(np.int64)


class Trees(Protocol):
    """A forest, or something that assembles one only when it is asked to."""

    def __getitem__(self, trees: slice, /) -> Forest: ...


@dataclass(eq=False)
class TreeEnsemble(Ensemble):
    schema: Schema
    source: Trees  # whose first trees are the stages
    trees_per_stage: int
    reweighting: Reweighting = field(default_factory=Reweighting)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name[0] != "_"}
        return {**state, "source": self.grown, "grown": self.grown}

    @cached_property
    def grown(self) -> Forest:
        """The trees, with the weights that they joined with."""
        return self.source[: self.n_stages * self.trees_per_stage]

    @cached_property
    def forest(self) -> Forest:
        """The trees, with the weights that the last stage leaves them."""
        if not self.reweighting:
            return self.grown
        factors = self.reweighting.factors(self.n_stages, self.trees_per_stage)
        return replace(self.grown, weights=self.grown.weights * factors)

    def stages(self, start: int, stop: int) -> Self:
        """With the weights that they had after the last of them. A mean stays a mean."""
        first = replace(super().stages(0, stop), reweighting=self.reweighting.until(stop))
        if not start:
            return first
        trees = first.forest[start * self.trees_per_stage :]
        if self.reweighting.averages and len(trees):
            trees = replace(trees, weights=trees.weights * (len(first.forest) / len(trees)))
        return replace(super().stages(start, stop), source=trees, reweighting=Reweighting())

    def settled(self) -> Self:
        return replace(self, source=self.grown)

    def without_drops(self) -> Self:
        """The same predictions, but its first stages keep the weights that they have now."""
        if not self.reweighting.drops:
            return self
        return replace(self, source=self.forest, reweighting=Reweighting())

    def extended(self, extension: Extension) -> Self:
        """The same trees, on a schema that knows more levels."""
        schema, changed = extension.schema, extension.earlier_bins
        bins = {
            at: changed[j] for at, (j, f) in schema.encoded.items() if f.native and j in changed
        }
        forest = self.grown.renumbered(extension.feature_numbers(self.schema), bins)
        return replace(self, schema=schema, source=forest)

    def tree(self, number: int) -> "TreeEnsemble":
        """One tree, as a stage of its own."""
        scale = self.scales[number // self.trees_per_stage, None]
        return TreeEnsemble(
            self.baseline, scale, None, self.schema, self.forest[number : number + 1], 1
        )

    @cached_property
    def _binned(self) -> tuple[Forest, np.ndarray, Edges]:
        return self.forest.on_bins(self.schema.native_levels)

    @property
    def thresholds(self) -> dict[int, np.ndarray]:
        """For each feature that is split by thresholds, those as edges."""
        (_, used, edges), n_levels = self._binned, self.schema.native_levels
        return {j: edges.of(at) for at, j in enumerate(used.tolist()) if not n_levels[j]}

    @cached_property
    def _predictor(self) -> kernels.Predictor:
        forest, used, edges = self._binned
        schema, columns = self.schema, self.schema.columns[used]
        plain = not (schema.derived or np.isin(columns, [*schema.categories, *schema.times]).any())
        kinds = schema.kinds[columns].astype(np.int64)
        return kernels.Predictor(
            forest, edges, self.baseline, columns if plain else None, kinds, schema.n_columns
        )

    def array_predictor(self) -> kernels.Predictor | None:
        return self._predictor if self.median_votes is None else None

    def add_to(self, raw: np.ndarray, table: Table, n_threads: int) -> np.ndarray:
        if self.median_votes is not None or table.sparse is not None or table.is_binned:
            return super().add_to(raw, table, n_threads)
        features = self.schema.features(table, self._binned[1])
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
        return Bins.of(
            self.schema.features(table, used, rows, training, n_threads), edges, n_threads
        )

    def find_leaves(self, rows: Bins, stage: int, n_threads: int) -> tuple[Forest, np.ndarray]:
        forest = self._binned_stages(range(stage, stage + 1))
        return forest, kernels.apply_trees(rows, forest, n_threads)

    def _binned_stages(self, stages: range) -> Forest:
        """Their trees, on the bins that `prepare` gives."""
        return self._binned[0][
            stages.start * self.trees_per_stage : stages.stop * self.trees_per_stage
        ]

    def add_stages(self, rows: Bins, stages: range, raw: np.ndarray, n_threads: int) -> None:
        kernels.add_trees(rows, self._binned_stages(stages), raw, 0, n_threads)

    @cached_property
    def binned_as_grown(self) -> Forest:
        """`grown`, weighted, and on the bins that `prepare` gives."""
        return replace(self._binned[0], values=self.grown.weighted().values)

    def replay(self, rows: Bins, raw: np.ndarray, n_threads: int) -> Iterator[np.ndarray]:
        if not self.reweighting:
            yield from super().replay(rows, raw, n_threads)
            return
        forest, per_stage, first_raw = self.binned_as_grown, self.trees_per_stage, raw.copy()
        drops = {drop.stage: drop for drop in self.reweighting.drops}
        trees, factors = single_trees(forest) if drops else [], np.ones(len(forest))
        for stage in range(self.n_stages):
            if self.reweighting.averages:
                make_room_in_mean(raw, first_raw, stage)
            elif drop := drops.get(stage):
                dropped = np.zeros_like(raw)
                kernels.add_trees(
                    rows, chosen_trees(trees, factors, drop.trees), dropped, 0, n_threads
                )
                shrink_part(raw, dropped, drop.factor)
                factors[drop.trees] *= drop.factor
            kernels.add_trees(
                rows, forest[stage * per_stage : (stage + 1) * per_stage], raw, 0, n_threads
            )
            yield raw

    def add_as_trained(self, rows: Bins, raw: np.ndarray, n_threads: int) -> None:
        if not self.reweighting:
            return super().add_as_trained(rows, raw, n_threads)
        for _ in self.replay(rows, raw, n_threads):
            pass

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
        totals = self.schema.credited(self.sum_by_column(gains))
        return totals / (totals.sum() or 1)

    def sum_by_column(self, of_splits: np.ndarray | None = None) -> np.ndarray:
        """For each column, the sum of a value of each of its splits, or else their number."""
        columns = self.schema.columns[self.forest.splits["feature"]]
        return np.bincount(columns, of_splits, self.schema.n_columns).astype(float)
