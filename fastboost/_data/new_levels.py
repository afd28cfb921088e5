"""A fitted schema, brought up to date for training on new rows.

Earlier and later trees share its features. Levels are only ever added, and sets only ever tell
more of them apart, so the earlier trees can be restated for it.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from .categories import MAX_SET_LEVELS, NULL, RARE, Categories, Encoded, set_values
from .column import Column, Level, as_categories
from .levels import merge_spellings
from .pooled_means import PooledMeans, count_slots
from .schema import Schema
from .table import Table
from .targets import Targets


@dataclass
class Extension:
    schema: Schema
    has_new_levels: bool = False
    # For a column whose sets have changed: the bin that each of its bins was before.
    earlier_bins: dict[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(
        cls, schema: Schema, table: Table, rows: np.ndarray | None, targets: Targets
    ) -> "Extension | None":
        """None if the rows leave the schema as it is."""
        categories, respellings = dict(schema.categories), dict(schema.respellings)
        extension = cls(replace(schema, categories=categories, respellings=respellings))
        for j, old in schema.categories.items():
            column = as_categories(given := schema.level_column(table, j))
            numbers = old.match(column)
            if j not in schema.readings and not (numbers[column.values] >= 0).any():
                old.index.check_type(given, table.name(j))
            if old.ordered:
                categories[j] = _with_new_grades(old, column)
            else:
                spelled, respelled, lost = _spelled_alike(old, column, numbers)
                new, bins = _with_new_rows(spelled, respelled, rows, targets)
                if bins is not None:
                    categories[j], extension.earlier_bins[j] = new, bins
                    if lost := sorted({*lost, *respellings.get(j, ())}):
                        respellings[j] = lost
            extension.has_new_levels |= _learned(categories[j]).sum() > _learned(old).sum()
        unchanged = all(categories[j] is old for j, old in schema.categories.items())
        return None if unchanged else extension

    def feature_numbers(self, earlier: Schema) -> np.ndarray:
        """The number that each feature of the earlier schema has now."""
        now = {(j, f.native, f.target): at for at, (j, f) in self.schema.encoded.items()}
        numbers = np.arange(len(earlier.columns))
        for at, (j, feature) in earlier.encoded.items():
            numbers[at] = now[j, feature.native, feature.target]
        return numbers


def _learned(categories: Categories) -> np.ndarray:
    return ~np.isnan(categories.features[0].lookup[:-1])


def _with_new_grades(old: Categories, column: Column) -> Categories:
    """The grades that an ordered type now declares take places between those of the known ones."""
    if column.declaration is None or not column.declaration.ordered:
        return old
    grades = column.declaration.levels()
    numbers = old.match(Column(np.empty(0), levels=[*grades]))[:-1]
    known, new = np.flatnonzero(numbers >= 0), np.flatnonzero(numbers < 0)
    if not len(new):
        return old
    places = old.features[0].values
    ends = places.min(initial=0) - 1, places.max(initial=0) + 1
    anchors = np.r_[-1, known, len(grades)], np.r_[ends[0], places[numbers[known]], ends[1]]
    feature = Encoded(np.append(places, np.interp(new, *anchors)))
    return replace(old, levels=old.levels + [grades[at] for at in new], features=[feature])


def _spelled_alike(
    old: Categories, column: Column, numbers: np.ndarray
) -> tuple[Categories, Column, list[str]]:
    """Both with one spelling for each value, and the spellings that the column has lost."""
    given, n_old = column.levels or [], len(old.levels)
    found = [
        x if at < 0 else old.levels[at] for x, at in zip(given, numbers.tolist(), strict=False)
    ]
    merged = merge_spellings(Column(np.empty(0), levels=[*old.levels, *found]))[0].levels or []
    # Numbers become text beside new words. Levels that the model tells apart must stay apart.
    levels: list[Level] = [level for level in merged[:n_old] if level is not None]
    if len(set(levels)) < n_old:
        levels = old.levels
    found = [x if at < 0 else levels[at] for x, at in zip(merged[n_old:], numbers, strict=False)]
    lost = [x for x, y in zip(given, found, strict=True) if isinstance(x, str) and x != y]
    declaration = column.declaration and replace(column.declaration, ordered=False)
    respelled = replace(column, levels=found, declaration=declaration)
    return old if levels == old.levels else replace(old, levels=levels), respelled, lost


def _with_new_rows(
    old: Categories, column: Column, rows: np.ndarray | None, targets: Targets
) -> tuple[Categories, np.ndarray | None]:
    """Also returns the bin that each bin of its sets was before, or None if nothing has changed."""
    fresh = Categories.fit(column, rows, targets)  # what these rows alone would be encoded as
    numbers = old.match(Column(np.empty(0), levels=[*fresh.levels]))[:-1]
    added = np.flatnonzero(numbers < 0)
    numbers[added] = len(old.levels) + np.arange(len(added))
    levels = old.levels + [fresh.levels[at] for at in added]

    def so_far(feature: Encoded | None) -> np.ndarray:
        """A feature's value for each of the slots that there are now."""
        if feature is None:
            return np.full(len(levels) + 1, np.nan)
        return np.r_[feature.values, np.full(len(added), np.nan), feature.null]

    was_learned = ~np.isnan(so_far(old.features[0]))
    learned = was_learned.copy()
    learned[np.r_[numbers, len(levels)][_learned(fresh)]] = True
    sets = so_far(next((feature for feature in old.features if feature.native), None))
    hiding = max(old.hiding, fresh.hiding, key=lambda hiding: hiding.share)
    n_means = max(old.n_means, fresh.n_means)
    if not (hiding.share or n_means):
        if not len(added) and (learned == was_learned).all():
            return old, None
        values, first = sets.copy(), old.features[0].n_set_values
        unnamed = np.flatnonzero(learned & ~was_learned)[: MAX_SET_LEVELS - first]
        values[unnamed] = first + np.arange(len(unnamed))
        return Categories(levels, [_feature(values, native=True)]), _earlier_bins(values, sets)

    slots = Categories(levels, [_feature(np.where(learned, 1, np.nan))]).slots(column, rows)
    sizes = count_slots(slots, len(learned), targets)
    values, bins = _finer_sets(sets, learned, sizes, hides=old.hiding.share > 0)
    features = [_feature(values, native=True)]
    of_gradients = (old if old.n_means else fresh).of_gradients
    if n_means:
        old_counts = so_far(old.features[0] if old.n_means else None)
        # The rows may overlap the earlier ones, so the counts cannot be added up.
        counts = np.where(learned, np.fmax(old_counts, np.maximum(sizes, 1)), np.nan)
        pool = PooledMeans(slots, counts, targets, of_gradients)
        features.insert(0, _feature(counts))
        for k in range(n_means):
            stored = so_far(old.features[k - old.n_means] if k < old.n_means else None)
            means, centre = pool.pooled(k, stored, old_counts)
            features.append(_feature(np.where(learned, means, np.nan), target=k, centre=centre))
    return Categories(levels, features, hiding, of_gradients=of_gradients), bins


def _feature(
    by_slot: np.ndarray, native: bool = False, target: int = -1, centre: float = 0.0
) -> Encoded:
    return Encoded(by_slot[:-1], native, target, float(by_slot[-1]), centre)


def _finer_sets(
    sets: np.ndarray, learned: np.ndarray, sizes: np.ndarray, hides: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each slot's value in the feature with sets, and `_earlier_bins`. Named levels stay named."""
    is_rare = sets == RARE
    # In a column that hid no levels, this value may be an ordinary level's own.
    has_rare = np.count_nonzero(is_rare) > (0 if hides else 1)
    is_named = ~np.isnan(sets) & ~(is_rare & has_rare)
    ranks = np.where(is_named, np.inf, np.where(learned, sizes + 0.5, np.nan))
    values = np.append(set_values(ranks[:-1]), NULL if learned[-1] else np.nan)
    bins = _earlier_bins(values, sets)
    bins[RARE + 1] = RARE + 1 if has_rare else 0
    return values, bins


def _earlier_bins(values: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """From each slot's value now and before. Bin 0 is for unknown levels, and v + 1 for value v."""
    now, before = (np.nan_to_num(each + 1).astype(np.intp) for each in (values, earlier))
    bins = np.zeros(now.max() + 1, np.intp)
    bins[now] = before
    return bins
