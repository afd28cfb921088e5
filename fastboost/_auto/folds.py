"""Which rows each fit trains on, and which it is judged on."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._data.column import Column
from .._data.rows import RowSet
from .._data.table import Table

MAX_MEAN_COPIES = 10  # beyond which a table is a grid of few cells, that new rows will repeat too
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Fold(NamedTuple):
    """Ascending positions among the fit's rows."""

    train: np.ndarray
    held: np.ndarray


def random_folds(
    rows: RowSet, groups: np.ndarray | None, n_folds: int, n_held: int, seed: int
) -> list[Fold]:
    """The first `n_held` folds. Each has its share of every class.

    A group, and the copies of a row, stay in one fold.
    """
    targets = rows.targets
    units = _first_copies(rows)
    if groups is not None:
        units = _joined(units, groups if rows.chosen is None else groups[rows.chosen])
    _, firsts, units, sizes = np.unique(units, True, True, True)
    if len(firsts) < 2:
        found = "n_samples=1" if groups is None else "all rows are in one group"
        raise ValueError(f"Validation needs at least two rows or groups, but {found}.")
    order = np.random.default_rng(seed).permutation(len(firsts))
    order = order[np.argsort(-sizes[order], kind="stable")]
    if targets.n_classes:  # in the order of their first rows, so that their names do not matter
        order = order[np.argsort(_firsts(targets.y[firsts[order]]), kind="stable")]
    numbers = np.empty(len(order), np.int32)
    numbers[order] = np.arange(len(order)) % n_folds
    numbers = numbers[units]
    return [Fold(*_parted(numbers == k)) for k in range(min(n_held, len(order)))]


def given_folds(rows: RowSet, splits: Iterable[tuple[np.ndarray, np.ndarray]]) -> Iterator[Fold]:
    """From a splitter's rows of the whole table. Those of weight zero are left out."""
    for split in splits:
        masks = np.zeros((2, rows.table.n_rows), bool)
        for mask, listed in zip(masks, split, strict=True):
            mask[listed] = True
        if masks.all(axis=0).any():
            raise ValueError("A split of cv has the same row on both sides.")
        train, held = map(np.flatnonzero, masks if rows.chosen is None else masks[:, rows.chosen])
        if len(train) and len(held):
            yield Fold(train, held)


def own_table(rows: RowSet) -> Table:
    """Of those rows alone, so that a derived column is computed for no others."""
    table = rows.table
    return Table(rows.X if table.mask is None else table.source[rows.chosen])


def _parted(is_held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def _firsts(values: np.ndarray) -> np.ndarray:
    """For each value, where it first occurs."""
    _, firsts, numbers = np.unique(values, return_index=True, return_inverse=True)
    return firsts[numbers]


def _joined(first_copies: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The groups, of which any that share a copy become one."""
    links = sparse.coo_array((np.ones(len(groups)), (groups, groups[first_copies])))
    links.resize(groups.max() + 1, groups.max() + 1)
    return connected_components(links, directed=False)[1][groups]


def _first_copies(rows: RowSet) -> np.ndarray:
    """For each row, the first of its copies.

    Rows with the same columns are copies only if such rows mostly have the same target too.
    Otherwise they meet by chance, as new rows will, and validation should see that.
    """
    hashes, own = _row_hashes(rows.table), np.arange(rows.targets.n_rows)
    firsts = _firsts(hashes if rows.chosen is None else hashes[rows.chosen])
    repeats, y = np.flatnonzero(firsts != own), rows.targets.y
    if not len(repeats) or (len(own) - len(repeats)) * MAX_MEAN_COPIES < len(own):
        return own
    shares = np.unique(y, return_counts=True)[1] / len(y)
    by_chance = 1 - np.square(shares).sum()  # that two targets differ
    return firsts if np.mean(y[repeats] != y[firsts[repeats]]) < by_chance / 2 else own


def _row_hashes(table: Table) -> np.ndarray:
    hashes = np.zeros(table.n_rows, np.uint64)
    if (matrix := table.sparse) is not None:
        cells = matrix.tocoo()
        cells.eliminate_zeros()
        keys = _mixed(_mixed(cells.col.astype(np.uint64)) + _keys(Column(cells.data)))
        np.add.at(hashes, cells.row, keys)
        return hashes
    for j in range(table.n_columns):
        hashes = _mixed(hashes + _keys(table.column(j)))
    return hashes


def _keys(column: Column) -> np.ndarray:
    values = column.values
    if values.dtype.kind == "f":
        values = (values.astype(float) + 0.0).view(np.int64)
    return np.where(column.absent, _ODD, values.astype(np.int64).view(np.uint64))


def _mixed(words: np.ndarray) -> np.ndarray:
    for _ in range(2):
        words = (words ^ words >> np.uint64(32)) * _ODD
    return words
