"""Categorical columns as features.

A column of few levels is one feature, which is split into sets of levels. With more levels, two
things are added:

- Each level's row count and mean target are features too, if many rows lie in levels that are too
  small to be told apart in a node. A training row gets a mean that leaves out its own fold.
- Some training rows have their level hidden in all of the column's features. They teach the trees
  what to predict for a level that they never saw.

A row's slot is its level's position in the list of levels. One more slot stands for a null, and
slot -1 for a level that is unknown.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from .column import Column, Level, as_categories
from .hiding import FEW_LEVELS, MANY_LEVELS, Hiding
from .level_means import FoldMeans
from .levels import LevelIndex
from .pooled_means import PooledMeans
from .targets import Targets

# A level has a bin of its own if it is among the commonest, which fit in a byte, or has the rows.
BYTE_LEVELS = 253
NAMED_LEVEL_ROWS = 20
MAX_SET_LEVELS = 2**16 - 1  # since a bin's number has 16 bits, and bin 0 is for gaps
# The first values of a feature with sets, in a column of more than FEW_LEVELS.
RARE, NULL, FIRST_NAMED = 0, 1, 2
# Counts and means are worth their time if levels of fewer rows than this hold this share of all.
SMALL_LEVEL_ROWS = 200
SMALL_LEVELS_SHARE = 0.05


@dataclass(eq=False)
class Encoded:
    """One feature of a categorical column. It is NaN for a level that is unknown."""

    values: np.ndarray  # for each level
    native: bool = False  # whether the values are numbers of levels, to be split into subsets
    target: int = -1  # the class or output that they are the means of
    null: float = np.nan  # its value in a row that has no level
    centre: float = 0.0  # of means: see PooledMeans

    @cached_property
    def lookup(self) -> np.ndarray:
        """Its value for each slot."""
        return np.append(self.values, [self.null, np.nan])

    @property
    def n_set_values(self) -> int:
        """How many values its sets are made of, or 0 if it is split by thresholds."""
        return int(np.fmax.reduce(self.lookup, initial=-1)) + 1 if self.native else 0


@dataclass
class Categories:
    """If there are means, they are the last features, and the counts are the first."""

    levels: list[Level]
    features: list[Encoded]
    hiding: Hiding = Hiding()  # noqa: RUF009
    ordered: bool = False  # if so, the one feature is each level's place in the declared order
    of_gradients: bool = False  # whether the means come from the first gradients, and not from y

    @classmethod
    def fit(cls, column: Column, rows: np.ndarray | None, targets: Targets) -> "Categories":
        column = as_categories(column)
        declared = [] if column.declaration is None else column.declaration.levels()
        if column.declaration is not None and column.declaration.ordered:
            places = {level: float(place) for place, level in enumerate(declared)}
            levels = _sorted(places)
            return cls(levels, [Encoded(np.array([places[x] for x in levels]))], ordered=True)
        counts, n_nulls = _count_levels(column, rows, targets)
        n_seen, levels = len(counts), _kept_levels(counts, declared, column)
        # Among many levels, one with a single row is an id: it tells nothing about other rows.
        sizes = np.array([counts.get(level, 0) for level in levels], float)
        sizes[sizes <= (n_seen > MANY_LEVELS)] = np.nan
        if n_seen <= FEW_LEVELS:
            return cls(
                levels, [Encoded(np.where(sizes > 0, np.cumsum(sizes > 0) - 1, np.nan), True)]
            )
        fitted = cls(
            levels, [Encoded(set_values(sizes), True, null=float(NULL) if n_nulls else np.nan)]
        )
        if np.isnan(sizes).all():
            return fitted
        fitted.of_gradients = targets.first_gradients is not None
        slots = fitted.slots(column, rows)
        means = FoldMeans(slots, len(levels) + 1, targets, fitted.of_gradients)
        fitted.hiding = Hiding.choose(n_seen, means.explained_share)
        vars(fitted)["_first_means"] = means  # until the fit asks for them
        if n_seen > MANY_LEVELS and _are_worth_features(means, sizes[sizes > 0]):
            counted = Encoded(sizes, null=float(n_nulls or np.nan))
            fitted.features.insert(0, counted)
            for k, mean in enumerate(means.of_all_folds()):
                mean = np.where(counted.lookup[:-1] > 0, mean, np.nan)
                fitted.features.append(Encoded(mean[:-1], target=k, null=float(mean[-1])))
        return fitted

    def __getstate__(self) -> dict[str, object]:
        return {stored.name: getattr(self, stored.name) for stored in fields(self)}

    @cached_property
    def index(self) -> LevelIndex:
        return LevelIndex(self.levels)

    @property
    def n_means(self) -> int:
        return self.features[-1].target + 1

    @property
    def differs_in_training(self) -> bool:
        """Whether training rows have other values than they would have in a prediction."""
        return self.n_means > 0 or self.hiding.share > 0

    def match(self, column: Column) -> np.ndarray:
        """For each of a column's levels and then for none, its number here, or -1 if unknown."""
        return self.index.match(column)

    def slot_table(self, column: Column, numbers: np.ndarray) -> np.ndarray:
        """The slot of each entry that `match` gave. Blank text that is no level is a null."""
        levels, slots = [*(column.levels or ()), None], numbers.copy()
        for code in np.flatnonzero(numbers < 0).tolist():
            slots[code] = self._unmatched_slot(levels[code])
        return slots

    def _unmatched_slot(self, level: Level | None) -> int:
        return len(self.levels) if _is_blank(level) else -1

    def slot_of(self, cell: str | None) -> int | None:
        """That of a null, or of text that is no exact level; None if its whole column decides."""
        if cell is not None and not self.index.takes_new_text:
            return None
        number = -1 if cell is None else self.index.respelled(cell)
        return number if number >= 0 else self._unmatched_slot(cell)

    def slots(self, column: Column, rows: np.ndarray | None) -> np.ndarray:
        """Each row's slot, which is also -1 for a level that is declared but was not learned."""
        table = self.slot_table(column, self.match(column))
        table[np.isnan(self.features[0].lookup[table])] = -1
        return table.take(column.values if rows is None else column.values[rows])

    def training_values(
        self, column: Column, rows: np.ndarray | None, targets: Targets
    ) -> dict[Encoded, tuple[np.ndarray, np.ndarray]]:
        """For each feature, each table row's position in a lookup, and that lookup."""
        means, n_slots = vars(self).pop("_first_means", None), len(self.levels) + 1
        if means is not None and means.targets is targets:
            slots = means.slots
        else:
            slots = self.slots(column, rows)
            if self.n_means:
                centres = [feature.centre for feature in self.features[-self.n_means :]]
                counts = self.features[0].lookup[:-1]
                means = PooledMeans(slots, counts, targets, self.of_gradients, centres)
        hidden = self.hiding.rows(slots, n_slots, targets)
        # Where they are not hidden, the levels that have a single row share one more slot.
        slots = np.where(slots < 0, np.int32(n_slots), slots)

        def in_table(positions: np.ndarray) -> np.ndarray:
            positions = np.where(hidden, np.int32(-1), positions)
            if rows is None:
                return positions
            whole = np.full(len(column.values), -1, np.int32)
            whole[rows] = positions
            return whole

        by_slot, values = in_table(slots), {}
        for feature in self.features:
            of_single = RARE if feature.native else 1 if feature.target < 0 else 0
            values[feature] = by_slot, np.insert(feature.lookup, -1, of_single)
        if means is not None and self.n_means:
            by_cell = in_table(means.cells(slots))
            for feature, lookup in zip(
                self.features[-self.n_means :], means.lookups(), strict=True
            ):
                values[feature] = by_cell, lookup
        return values


def _is_blank(level: Level | None) -> bool:
    return level is None or (isinstance(level, str) and not level.strip())


def _sorted(levels: Iterable[Level]) -> list[Level]:
    """Numbers first, then text."""
    listed = list(levels)
    numbers = sorted(level for level in listed if not isinstance(level, str))
    return [*numbers, *sorted(level for level in listed if isinstance(level, str))]


def _count_levels(
    column: Column, rows: np.ndarray | None, targets: Targets
) -> tuple[dict[Level, int], int]:
    """The number of rows of each level that has any, and the number of nulls."""
    assert column.levels is not None
    codes = column.values if rows is None else column.values[rows]
    seen = np.bincount(codes.astype(np.intp) + 1, minlength=len(column.levels) + 1)[1:]
    seen = targets.team.shards.sum(seen)
    counts: dict[Level, int] = {}
    for code in np.flatnonzero(seen).tolist():
        if (level := column.levels[code]) is not None:
            counts[level] = counts.get(level, 0) + int(seen[code])
    # Files do not tell empty text from no value, so nor do we unless the column has both.
    return counts, targets.total_rows - sum(counts.values()) or counts.pop("", 0)


def _kept_levels(counts: dict[Level, int], declared: list[Level], column: Column) -> list[Level]:
    """Those that can be learned, and the declared ones that are no other spelling of these."""
    least = 2 if len(counts) > MANY_LEVELS else 1
    kept = [level for level, count in counts.items() if count >= least]
    # The column's own levels have one spelling each, so only the others need the slow search.
    listed = set(column.levels or ()) if declared else set()
    others = [level for level in declared if level not in listed]
    numbers = LevelIndex(kept).match(Column(np.empty(0), levels=[*others])) if others else ()
    added = {level for level in declared if level in listed}
    added.update(level for level, number in zip(others, numbers, strict=False) if number < 0)
    return _sorted([*kept, *(level for level in added.difference(kept) if not _is_blank(level))])


def _are_worth_features(means: FoldMeans, sizes: np.ndarray) -> bool:
    """Whether many rows lie in small levels, and the levels' means differ by more than chance."""
    in_small_levels = sizes[sizes < SMALL_LEVEL_ROWS].sum() / means.targets.total_rows
    standard_error = math.sqrt(2 * len(sizes) / means.n_targets) / sizes.sum()
    return in_small_levels >= SMALL_LEVELS_SHARE and means.explained_share > 2 * standard_error


def set_values(sizes: np.ndarray) -> np.ndarray:
    """Each level's value in the feature with sets, given its rows, or NaN if it is not learned."""
    n_named = max(BYTE_LEVELS, np.count_nonzero(sizes >= NAMED_LEVEL_ROWS))
    commonest = np.argsort(-sizes, kind="stable")[: min(n_named, MAX_SET_LEVELS - FIRST_NAMED)]
    named = np.sort(commonest[sizes[commonest] > 0])
    values = np.where(sizes > 0, RARE, np.nan)
    values[named] = FIRST_NAMED + np.arange(len(named))
    return values
