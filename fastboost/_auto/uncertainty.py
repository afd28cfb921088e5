"""Conformal intervals and sets, from the errors on rows that were held out."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._data.column import Column
from .._data.header import Header
from .._data.rows import RowSet
from .._data.schema import Schema
from .._data.table import Table
from .._data.targets import Targets
from .._data.wide_table import WideTable, can_widen
from .._model.ensemble import TreeEnsemble
from .._model.links import NUMPY, Log
from .._model.model import Model
from .._objectives import make_objective
from .._training.plan import Plan
from .._trees.settings import TreeSettings
from .deriving import categorical_columns
from .folds import own_table
from .members import Deadline, fit_member

MAX_ROWS = 50_000  # that are ranked, or that the sizes of errors are fitted to
MIN_SPREAD_ROWS = 200  # below which all are needed for the ranks, and intervals have one width
SPREAD_STAGES = 60
LEAST_SIZE, GREATEST_SIZE = 0.02, 30  # of an error, as multiples of the mean one


@dataclass(frozen=True, eq=False)
class Calibration:
    errors: np.ndarray  # of held rows, ascending
    ranks: np.ndarray  # the share of the weight up to each, with one more row counted in the total
    spread: TreeEnsemble | None = None  # the logarithm of a row's typical error, in any unit

    @classmethod
    def of(
        cls, errors: np.ndarray, weights: np.ndarray, spread: TreeEnsemble | None = None
    ) -> Self:
        order = np.argsort(errors, kind="stable")
        return cls(
            errors[order], weights[order].cumsum() / (weights.sum() + weights.mean()), spread
        )

    def interval(
        self, centres: np.ndarray, table: Table, coverage: float, n_threads: int
    ) -> np.ndarray:
        """Each tail leaves out half of the rest, so a skewed error gives a skewed interval."""
        tail, last = (1 - coverage) / 2, len(self.errors) - 1
        low = max(np.searchsorted(self.ranks, tail, "right") - 1, 0)
        high = min(np.searchsorted(self.ranks, 1 - tail), last)
        sizes = _sizes(self.spread, table, centres, n_threads)
        return centres[:, None] + sizes[:, None] * self.errors[[low, high]]

    def sets(self, raw: np.ndarray, coverage: float) -> np.ndarray:
        at = np.searchsorted(self.ranks, coverage)
        return _doubts(raw) <= (self.errors[at] if at < len(self.errors) else np.inf)


def centres_of(model: Model, raw: np.ndarray) -> np.ndarray:
    """A regressor's predictions, or the middle one of several quantiles."""
    return np.median(model.link.response(raw), axis=0)


def calibrate_sets(raw: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Calibration:
    return Calibration.of(_doubts(raw)[np.arange(len(y)), y], weights)


def _doubts(raw: np.ndarray) -> np.ndarray:
    """For each row and class, 1 less its probability. The likeliest has 0, so no set is empty."""
    shares = NUMPY.probabilities(raw).T
    return np.where(shares == shares.max(axis=1, keepdims=True), 0, 1 - shares)


def calibrate_intervals(
    rows: RowSet, centres: np.ndarray, weights: np.ndarray, given: Schema, seed: int
) -> Calibration:
    """Half of the rows teach a few small trees the errors' sizes, and the others are ranked."""
    errors, team = rows.targets.y - centres, rows.targets.team
    sizes = np.abs(errors)
    typical = np.minimum(sizes, np.quantile(sizes, 0.99)).mean()
    if len(errors) < MIN_SPREAD_ROWS or not typical:
        return Calibration.of(errors, weights)
    sizes = np.clip(sizes / typical, LEAST_SIZE, GREATEST_SIZE)
    table = own_table(rows)
    if can_widen(table):
        columns, categorical = _with_centres(table, centres, given), categorical_columns(given, [])
    else:
        columns, categorical = Table(centres[:, None]), []
    taught = RowSet(
        Header(columns.n_columns), None, columns, None, Targets.of(sizes, 0, weights, None, team)
    )
    first, second = map(
        np.sort, np.array_split(np.random.default_rng(seed).permutation(len(sizes)), 2)
    )
    trees = TreeSettings(
        max_leaf_nodes=6, min_samples_leaf=30, node_column_share=0.5, split_without_gain=False
    )
    plan = Plan(
        "newton", 0.1, make_objective("gamma", {}), trees=trees, categorical_features=categorical
    )
    spread = fit_member(
        plan, taught.take(first), taught.take(second), SPREAD_STAGES, seed, Deadline(None)
    ).trees
    errors /= _sizes(spread, table, centres, team.n_threads)
    return Calibration.of(errors[second], weights[second], spread)


def _sizes(
    spread: TreeEnsemble | None, table: Table, centres: np.ndarray, n_threads: int
) -> np.ndarray:
    if spread is None:
        return np.ones(table.n_rows)
    is_alone = spread.schema.n_columns == 1
    columns = Table(centres[:, None]) if is_alone else _with_centres(table, centres, spread.schema)
    return Log().response(spread.add_to(spread.start(table.n_rows), columns, n_threads))[0]


def _with_centres(table: Table, centres: np.ndarray, schema: Schema) -> Table:
    return WideTable(table, schema, {table.n_columns: Column(centres)})
