"""Our trees as the base learner."""

from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from .. import _kernels as kernels
from .._data import fingerprint
from .._data.binning import Bins
from .._data.edges import Edges
from .._data.merging import merge_small_bins
from .._data.schema import Schema
from .._data.table import Table
from .._data.targets import Targets
from .._data.training_bins import TrainingRows
from .._model.ensemble import TreeEnsemble
from .._model.forest import Forest
from .._model.stage import Stage
from .layout import FeatureInfo, Layout, Load
from .pruning import prune
from .sampling import sampling_odds
from .settings import TreeSettings
from .shortcuts import Search, Shortcuts

POOL_BYTES = 1 << 29  # for the histograms of leaves that wait to be split


class RowStatistics(Protocol):
    """What a stage's trees are grown from."""

    targets: Targets
    stats: np.ndarray  # for each tree and row: (gradient, Hessian) or (class, weight)
    n_trees: int
    n_classes: int  # 0 if the statistics are gradients
    gradient_unit: float  # what a gradient of 1 in them stands for
    class_units: np.ndarray | None  # likewise for a weight, by tree and class; only for stumps


class ForestLog:
    """The trees of a fit so far. They are joined only when asked for, and each only once."""

    def __init__(self, earlier: Forest | None, edges: Edges) -> None:
        self._joined, self._edges = earlier, edges
        self.pending: list[Forest] = []

    def __getitem__(self, trees: slice) -> Forest:
        if self._joined is None or trees.stop > len(self._joined):
            new, self.pending = Forest.join(self.pending).on_values(self._edges), []
            self._joined = Forest.join([self._joined, new]) if self._joined else new
        return self._joined[trees]


class TreeLearner:
    def __init__(
        self,
        table: Table,
        rows: np.ndarray | None,
        schema: Schema,
        rule: RowStatistics,
        settings: TreeSettings,
        earlier: TreeEnsemble | None = None,
        held: np.ndarray | None = None,
    ) -> None:
        targets = rule.targets
        self.schema, self.settings, self.team = schema, settings, targets.team
        self.leaf_width = settings.leaf_width(rule.n_trees)
        self.n_trees = rule.n_trees // self.leaf_width
        if self.leaf_width > 1 and settings.gradient_share < 1:
            raise ValueError("Vector leaves cannot be combined with sampling by gradient.")
        if self.leaf_width > 1 and settings.path_smoothing:
            raise ValueError("Vector leaves cannot be combined with path smoothing.")
        limits = settings.limits(targets, rule.gradient_unit)
        apart = self._trees_apart(table.n_cells)
        n_workers = 1 if apart else self.team.max_threads
        training = TrainingRows(
            table, rows, held, schema, targets, settings.max_bins, settings.bin_sample_rows,
            {} if earlier is None else earlier.thresholds,
        )  # fmt: skip
        with training.binned() as binned:
            least_rows = self._least_bin_rows(binned.edges, targets.total_rows)
            if least_rows.max() > 1:
                binned = merge_small_bins(binned, least_rows, self.team, not table.is_binned)
            self.edges, bins = binned.edges, binned.bins
            self.training_rows = bins, binned.rows
            varies = self.edges.n_bins + binned.has_missing > 2
            if settings.monotone is not None:
                # A split on the levels of a number could go against its order.
                varies &= ~schema.beside_numbers | (settings.monotone[schema.columns] == 0)
            # A sparse feature with fewer stored values than a leaf needs can never be split.
            too_rare = (bins.columns["rows"] != 0) & (
                bins.columns["length"] < limits["min_leaf_rows"]
            )
            # These count all rows of the bins, so that all folds of a Dataset choose one layout.
            node_rows = int(2 * bins.n_rows * settings.gradient_share // limits["max_leaves"])
            load = Load(node_rows, max(rule.n_classes, 1), n_workers, not self.team.shards.alone)
            info, usable = self._feature_info(rule), varies & ~too_rare
            layout = Layout(binned, info, usable, settings.interactions, load, self.team.n_threads)
        self.fingerprint = fingerprint.of_bins(bins, self.edges, targets, binned.rows)
        self.log = ForestLog(None if earlier is None else earlier.grown, self.edges)
        shards, max_threads = self.team.shards, self.team.max_threads
        make_grower = partial(
            kernels.Grower, limits=limits, n_classes=rule.n_classes, n_trees=self.n_trees,
            n_apart=apart, shards=shards, max_threads=max_threads, pool_bytes=POOL_BYTES,
            column_weights=settings.column_weights, leaf_width=self.leaf_width,
        )  # fmt: skip
        self.grower = make_grower(layout)
        # A later layout does without the cache, which is no longer this fit's to use.
        own = replace(binned, shared=np.zeros_like(binned.shared))
        lay_out = partial(
            Layout, own, info, interactions=settings.interactions, load=load, n_threads=max_threads
        )
        self.shortcuts = Shortcuts(
            settings, limits, info, bins, targets, rule.gradient_unit,
            lambda features: make_grower(lay_out(usable & features)),
        )  # fmt: skip
        if earlier is not None:
            self.shortcuts.continue_from(earlier.grown, self.n_trees)

    def _least_bin_rows(self, edges: Edges, n_rows: int) -> np.ndarray:
        """For each feature. Bins of so many rows are too few to exceed its column's own limit."""
        least = np.full(len(edges.n_bins), min(int(self.settings.min_bin_rows), n_rows))
        if self.settings.column_bins is not None:
            most = self.settings.column_bins[self.schema.columns]
            least = np.maximum(least, (edges.n_bins - 1 > most) * -(-n_rows // most))
        return (least * (self.schema.native_levels == 0)).astype(np.int64)

    def _trees_apart(self, n_cells: int) -> int:
        """How many of a stage's trees go to one thread each. The team shares each of the others."""
        threads = self.team.max_threads
        if not self.team.shards.alone or threads == 1 or self.n_trees == 1:
            return 0
        # Whole trees need no merging, which pays for some idle threads in the last round of them.
        last = self.n_trees % threads
        return self.n_trees - (
            last if last < (0.8 if n_cells > 1_000_000 else 0.4) * threads else 0
        )

    def _feature_info(self, rule: RowStatistics) -> FeatureInfo:
        schema, monotone = self.schema, self.settings.monotone
        unordered = [j for j, levels in schema.categories.items() if not levels.ordered]
        if monotone is not None and monotone[list({*unordered} - {*schema.readings})].any():
            raise ValueError(
                "Categorical features cannot have monotonic constraints, unless their type is an "
                "ordered one."
            )
        outputs, channels = np.full(len(schema.columns), -1), np.zeros(len(schema.columns), int)
        for feature, (column, encoded) in schema.encoded.items():
            if encoded.target < 0:
                continue
            n_means = schema.categories[column].n_means
            if n_means == self.n_trees > 1:  # each tree then needs only its own
                outputs[feature] = encoded.target
            if rule.n_classes:
                one_of_many = n_means == rule.n_classes > 2
                channels[feature] = kernels.FIRST_CLASS_CHANNEL + (
                    encoded.target if one_of_many else 1
                )
            elif n_means == rule.n_trees or not rule.targets.n_classes:
                # Several quantiles have one mean, which goes by the middle one.
                output = encoded.target if n_means == self.leaf_width else self.leaf_width // 2
                channels[feature] = kernels.GRADIENT_CHANNEL + 2 * output
        return FeatureInfo(
            self.edges.n_bins,
            schema.columns,
            schema.native_levels > 0,
            np.zeros(len(outputs), int) if monotone is None else monotone[schema.columns],
            channels,
            outputs,
        )

    def _choose_columns(self, seed: int) -> np.ndarray | None:
        share, n = self.settings.tree_column_share, self.schema.n_columns
        if share == 1 and not self.settings.barred_columns and self.settings.unused_column is None:
            return None
        unused = list({*self.settings.barred_columns, self.settings.unused_column} - {None})
        # The first to arrive in an exponential race are a weighted sample without replacement.
        times = np.random.default_rng(seed).standard_exponential((self.n_trees, n))
        if self.settings.column_weights is not None:
            times /= self.settings.column_weights
        times[:, unused], n = np.nan, n - len(unused)  # which sort last, and are never chosen
        last = max(1, round(share * n)) - 1
        return times <= np.partition(times, last)[:, last, None]

    def fit(self, rule: RowStatistics, number: int, mask: np.ndarray | None, seed: int) -> Stage:
        share = self.settings.gradient_share
        odds = sampling_odds(rule.stats, rule.targets, share, seed) if share < 1 else None
        full = Search(self.grower, odds, self._choose_columns(seed))
        search = self.shortcuts.shorten(full, rule.stats)
        stage = self._grow(search, rule, number, mask, seed)
        if (again := self.shortcuts.repeat(search, full, stage.forest)) is not None:
            stage = self._grow(again, rule, number, mask, seed)
        return stage

    def _grow(
        self, search: Search, rule: RowStatistics, number: int, mask: np.ndarray | None, seed: int
    ) -> Stage:
        # A row without a target has no statistics, so the user's sampling never draws it.
        needs_known = self.settings.gradient_share == 1 and self.leaf_width == 1
        known = rule.targets.known if needs_known else None
        masks = mask if known is None else known if mask is None else known & mask
        # A fit that was asked for nothing random repeats itself, even without a random_state.
        odds_seed = number if self.settings.gradient_share == 1 else seed
        splits, sets, offsets, totals = search.grower.grow(
            rule.stats, masks, search.odds, odds_seed, search.columns, seed, self.team.n_threads,
            rule.class_units,
        )  # fmt: skip
        leaves = search.grower.row_leaves
        if (width := self.leaf_width) > 1:
            splits, offsets = np.tile(splits, width), np.arange(width + 1) * len(splits)
            totals = np.vstack([totals[:, [0, 2 * k + 1, 2 * k + 2]] for k in range(width)])
            leaves = leaves.repeat(width, axis=0)
        if self.settings.ccp_alpha:
            cost = self.settings.impurity(self.settings.ccp_alpha, rule.gradient_unit)
            splits, offsets, totals = prune(splits, offsets, totals, leaves, cost, rule.n_classes)
        covers = totals[:, 1:].sum(axis=1) if rule.n_classes else totals[:, 1]
        if not rule.gradient_unit == (weight_unit := rule.targets.weight_unit) == 1:
            if not rule.n_classes:
                totals[:, 2] *= rule.gradient_unit
            splits["gain"] *= rule.gradient_unit**2 * weight_unit
            covers = covers * weight_unit
        forest = Forest.grown(splits, sets, offsets, totals[:, 0], covers)
        return Stage(number, forest, totals, leaves, mask, leaf_width=width)

    def keep(self, stage: Stage) -> None:
        self.log.pending.append(trees := stage.trees)
        self.shortcuts.note(trees)

    def ensemble(
        self, baseline: np.ndarray, scales: np.ndarray, median_votes: np.ndarray | None
    ) -> TreeEnsemble:
        return TreeEnsemble(baseline, scales, median_votes, self.schema, self.log, self.n_trees)

    def prepare(self, table: Table, rows: np.ndarray | None) -> Bins:
        features = self.schema.features(table, rows=rows, n_threads=self.team.n_threads)
        return Bins.of(features, self.edges, self.team.n_threads)

    def fingerprint_of(self, rows: Bins, targets: Targets) -> str:
        return fingerprint.of_bins(rows, self.edges, targets)

    def add_stage(self, stage: Stage, rows: Bins, raw: np.ndarray) -> None:
        kernels.add_trees(rows, stage.trees, raw, 0, self.team.n_threads)
