"""The kernels that keep a stage's leaves, and that walk the trees of other libraries' files."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from searching import examples

from fastboost import _kernels as kernels

seeds = st.integers(0, 2**32 - 1)


@pytest.mark.parametrize(("l1", "l2"), [(0, 0), (0.5, 0), (0.5, 2)])
def test_newton_steps_are_shrunk_and_never_divide_by_zero(l1, l2):
    totals = np.random.default_rng(0).normal(size=(50, 3))
    totals[:, 1] = np.maximum(totals[:, 1], 0)
    gradients = totals[:, 2] - totals[:, 2].clip(-l1, l1)
    expected = -gradients / np.maximum(totals[:, 1] + l2, 1e-300)
    assert_array_equal(kernels.newton_steps(totals, l1, l2), expected)


@pytest.mark.parametrize("bound", [0, 1, np.inf])
def test_scaling_keeps_within_the_bound_and_keeps_nan(bound):
    values, out = np.array([-np.inf, -3, -1, 0, 1, 3, np.inf, np.nan]), np.empty(8)
    kernels.scale_within(values, 0.5, bound, out)
    assert_array_equal(out, np.clip(values / 2, -bound, bound))


def test_each_item_gets_the_number_of_its_segment():
    assert kernels.segment_owners(np.array([3, 5, 5, 6])).tolist() == [0, 0, 2]
    assert kernels.segment_owners(np.array([0])).tolist() == []
    with pytest.raises(ValueError, match="must not fall"):
        kernels.segment_owners(np.array([0, 9, 1]))


def random_tree(rng, n_splits):
    """Each node's children, under shuffled numbers, beside two nodes that nothing leads to."""
    children, leaves = np.full((2, 2 * n_splits + 3), -1), [0]
    for pair in (1 + rng.permutation(2 * n_splits + 2)).reshape(-1, 2)[:n_splits]:
        children[:, leaves.pop(rng.integers(len(leaves)))] = pair
        leaves += pair.tolist()
    return children


@examples(50)
@given(seeds, st.integers(0, 20))
def test_splits_follow_their_ranks_and_sum_the_leaves_below_them(seed, n_splits):
    rng = np.random.default_rng(seed)
    left, right = random_tree(rng, n_splits)
    ranks = rng.integers(5, size=len(left))
    splits, leaves, cuts = [], [0], []
    while waiting := [(ranks[node], node) for node in leaves if left[node] >= 0]:
        splits.append(node := min(waiting)[1])
        cuts.append(leaves.index(node))
        leaves[cuts[-1]] = left[node]
        leaves.append(right[node])
    numbers = {node: s for s, node in enumerate(splits)} | {x: ~n for n, x in enumerate(leaves)}
    children = [[numbers[left[node]], numbers[right[node]]] for node in splits]
    found = kernels.order_nodes(left, right, ranks)
    assert [each.tolist() for each in found] == [splits, leaves, cuts, children]

    values = rng.integers(100, size=(n_splits + 1, 2)).astype(float)

    def below(number):
        return values[~number] if number < 0 else sum(map(below, children[number]))

    sums = kernels.sum_below_splits(found[2], values.copy())
    assert sums.tolist() == [below(split).tolist() for split in range(n_splits)]


@pytest.mark.parametrize("child", [-2, -1, 0, 1, 2, 3, 5, 2**40])
def test_a_child_that_is_absent_or_shared_is_refused(child):
    left, right = np.array([1, 3, -1, -1, -1]), np.array([2, child, -1, -1, -1])
    with pytest.raises(ValueError, match="absent, or has another parent"):
        kernels.order_nodes(left, right, left)
