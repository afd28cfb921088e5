"""Work on rows that is shared out in blocks, against the obvious way."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastboost._data.picking import as_bits, hold_out, rows_in, spread_picks
from fastboost._parallel.threads import BLOCK_ROWS, Team

SIZES = [50, BLOCK_ROWS, BLOCK_ROWS + 1, 3 * BLOCK_ROWS + 7]


@pytest.mark.parametrize("n_rows", [0, *SIZES])
@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_rows_as_bits_and_back(n_rows, share):
    mask = np.random.default_rng(0).random(n_rows) < share
    bits = as_bits(np.flatnonzero(mask), n_rows, Team(3))
    assert_array_equal(bits, np.packbits(mask))
    assert_array_equal(rows_in(bits, n_rows, Team(3)), np.flatnonzero(mask))
    assert_array_equal(rows_in(~bits, n_rows, Team(1)), np.flatnonzero(~mask))


@pytest.mark.parametrize("n_rows", SIZES)
@pytest.mark.parametrize("n_classes, n_threads", [(0, 2), (2, 1), (3, 3), (300, 2)])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_held_rows_are_spread_over_the_rows_in_order_of_class(
    n_rows, n_classes, n_threads, is_sorted
):
    y = np.random.default_rng(0).integers(min(max(n_classes, 1), n_rows // 15), size=n_rows)
    y = np.sort(y) if is_sorted else y
    picks = spread_picks(n_rows, 12 + n_rows // 10, np.random.default_rng(5))
    held = hold_out(y, len(picks), n_classes, 5, Team(n_threads))
    assert_array_equal(np.flatnonzero(held), np.sort(np.argsort(y, kind="stable")[picks]))
