"""Choosing derived columns: many are proposed, and a short fit shows which of them add anything."""

import math
from dataclasses import dataclass, replace
from itertools import combinations, filterfalse, islice

import numpy as np

from .. import _kernels as kernels
from .._data.column import Column
from .._data.derived import Cross, Derived, Linear, Product, Ratio
from .._data.picking import spread_picks
from .._data.rows import RowSet
from .._data.schema import Schema
from .._data.wide_table import WideTable, can_widen
from .._training.plan import Plan
from .candidates import USUAL_ROWS, Candidate
from .folds import Fold, own_table
from .members import Deadline, can_train, first_gradients, fit_member
from .ridge import Ridge, standardising

SCOUT, SCOUT_STAGES = Candidate("scout", 16, 0.25, 0.5, leaf_rows=10, l2=1, subsample=0.8), 20
PAIRED_COLUMNS = 6  # the most important numbers, and as many categories
RIDGE_COLUMNS, RIDGE_OUTPUTS = 64, 16
KEPT_NUMBERS, KEPT_CROSSES = 10, 10
MAX_CROSS_LEVELS = 100_000


@dataclass(frozen=True)
class Derivation:
    formulas: list[Derived]
    # For each formula that was fitted to the targets: the version that each fold's rows gave.
    by_fold: dict[Derived, list[Linear]]

    def table(self, rows: RowSet, given: Schema, folds: list[Fold]) -> WideTable:
        """In it, a row that is held out has only values that its own target had no part in."""
        schema = replace(given, derived=self.formulas)
        sources, known = WideTable(rows.table, schema), {}
        for formula, versions in self.by_fold.items():
            values = versions[0].compute(sources)
            for version, fold in list(zip(versions, folds, strict=True))[1:]:
                held = fold.held if rows.chosen is None else rows.chosen[fold.held]
                values[held] = version.compute(sources)[held]
            known[given.n_columns + self.formulas.index(formula)] = Column(values)
        return WideTable(rows.table, schema, known)


def categorical_columns(given: Schema, formulas: list[Derived]) -> list[int]:
    """For `categorical_features`, which must leave out text that also spells numbers."""
    crosses = [j for j, f in enumerate(formulas, given.n_columns) if isinstance(f, Cross)]
    return [*(j for j in given.categories if j not in given.readings), *crosses]


def derive(
    common: Plan, rows: RowSet, given: Schema, folds: list[Fold], seed: int, deadline: Deadline
) -> Derivation:
    """From a sample of the rows. The choice is made without those that the first fold holds out."""
    table, n_rows = rows.table, rows.targets.n_rows
    if not can_widen(table):
        return Derivation([], {})
    picks = spread_picks(n_rows, min(n_rows, USUAL_ROWS), np.random.default_rng(seed))
    trains = [np.flatnonzero(np.isin(picks, fold.train, kind="table")) for fold in folds]
    sample = rows.take(picks)
    sample = replace(sample, table=own_table(sample), members=None)
    if not can_train(common, sample, trains[0]):
        return Derivation([], {})

    def scout(rows: RowSet, formulas: list[Derived]) -> tuple[np.ndarray, np.ndarray]:
        """Each column's share of the gain, and what the trees add to the raw scores."""
        plan = replace(
            SCOUT.plan(common, len(picks), rows.table.n_columns),
            categorical_features=categorical_columns(given, formulas),
        )
        trees = fit_member(plan, rows.take(trains[0]), None, SCOUT_STAGES, seed, deadline).trees
        added = np.zeros((len(trees.baseline), len(picks)))
        if not formulas:
            trees.add_to(added, rows.table, rows.targets.team.n_threads)
        return trees.importances(None), added

    gains, added = scout(sample, [])
    if (monotone := common.trees.monotone) is not None:
        gains[monotone != 0] = 0
    ranked = [j for j in np.argsort(-gains, kind="stable").tolist() if gains[j] > 0]
    sources = WideTable(sample.table, given)
    numbers = [j for j in ranked if _holds_floats(given, j)]
    by_fold = _ridges(common, sample, sources, numbers[:RIDGE_COLUMNS], trains)
    proposed = [*by_fold, *_pairs(sources, numbers), *_crosses(given, ranked, n_rows)]
    if not proposed:
        return Derivation([], {})

    # The second scout starts where the first ended, so it gains only from what that one missed.
    offset = added if sample.targets.offset is None else added + sample.targets.offset
    wide = WideTable(sample.table, replace(given, derived=proposed))
    second = replace(sample, table=wide, targets=replace(sample.targets, offset=offset))
    gains = scout(second, proposed)[0][given.n_columns :]
    useful = [proposed[at] for at in np.argsort(-gains, kind="stable") if gains[at] > 0]
    kept = [f for f in useful if not isinstance(f, Cross)][:KEPT_NUMBERS]
    kept += [f for f in useful if isinstance(f, Cross)][:KEPT_CROSSES]
    return Derivation(kept, {f: by_fold[f] for f in kept if f in by_fold})


def _holds_floats(given: Schema, j: int) -> bool:
    return j not in given.encoded and given.kinds[j] == kernels.KeyKind.FLOAT_KEY


def _pairs(sources: WideTable, numbers: list[int]) -> list[Derived]:
    """Sums and differences of standardised columns, products and ratios."""

    def is_flag(j: int) -> bool:
        return len(np.unique(sources.number(j))) <= 2

    chosen = list(islice(filterfalse(is_flag, numbers), PAIRED_COLUMNS))
    formulas: list[Derived] = []
    for pair in map(list, combinations(chosen, 2)):
        formulas += [Product(pair), Ratio(pair)]
        if (terms := standardising(sources, pair)) is not None and terms.columns == pair:
            unbounded, gaps = np.full(2, np.inf), np.full(2, np.nan)
            total = replace(terms, lows=-unbounded, highs=unbounded, fills=gaps)
            formulas += [total, replace(total, weights=total.weights * [1, -1])]
    return formulas


def _crosses(given: Schema, ranked: list[int], n_rows: int) -> list[Derived]:
    chosen = [j for j in ranked if j in given.categories][:PAIRED_COLUMNS]
    crosses = [
        Cross(list(pair), [len(given.categories[j].levels) for j in pair])
        for pair in combinations(chosen, 2)
    ]
    return [cross for cross in crosses if min(math.prod(cross.sizes), n_rows) <= MAX_CROSS_LEVELS]


def _ridges(
    common: Plan, sample: RowSet, sources: WideTable, numbers: list[int], trains: list[np.ndarray]
) -> dict[Derived, list[Linear]]:
    """For each output, the mean of the folds' regressions, and each of those."""
    terms = standardising(sources, numbers)
    if terms is None or len(terms.columns) < 2:
        return {}
    ridge = Ridge(sources, terms, first_gradients(common, sample.targets)[:RIDGE_OUTPUTS])
    found: dict[Linear, list[Linear]] = {}
    for weights in np.stack([ridge.weights(train) for train in trains], axis=1):
        mean = weights.mean(axis=0)
        # With one sign and unit, the column is the same for -y, or in another unit of y.
        if largest := max(mean * terms.spreads, key=abs):
            found[ridge.formula(mean / largest)] = [ridge.formula(w / largest) for w in weights]
    # In an order that does not depend on the names of the classes.
    return {formula: found[formula] for formula in sorted(found, key=lambda f: f.weights.tolist())}
