"""Nothing jumps where the code changes its method. Each threshold is tested from both sides.

These may change the model, so the held-out loss must be about the same on both sides:

| Threshold | What changes |
|---|---|
| 8,192 rows | The odds of sampling by gradient are estimated from some of the rows |
| 10,000 rows | Early stopping starts, and a scorer sees only some of the training rows |
| 10,000 rows | AdaBoost's stumps have a unit for each class (test_carried_stumps.py) |
| 50,000 rows | Histogram cells are narrow, and the search may skip (test_split_search.py) |
| A weight of 1/16 of the mean; a row of about 4,000 times the average | They are wide again |
| A Hessian of about 1/128 of the mean; 1% of gradients that round to 0 | Likewise |
| 100,000 rows, or 64 for each bin | Edges are found from a sample |
| 255 values in a column | Values share bins |
| 16 levels | Some rows have their level hidden, and a gain is discounted for chance |
| 32 levels | A level with one row is dropped, and levels may have counts and means |
| 253 levels; 20 rows in a level | Rarer levels share a bin |
| 3 rows in a level | It is ordered by itself in a node |
| 5% of the rows in levels of under 200 rows | Levels have counts and means |
| 33 numbers, or 3 words, in a column of text | It is read as numbers or as levels |

`AutoBoost*` holds out fewer rows above 100,000, derives nothing from a sparse table of over 10^7
cells, and varies its intervals' widths from 200 rows. auto/test_autoboost.py tests those.

test_thresholds.py has the thresholds that leave the model as it is.
"""

import numpy as np
import pandas as pd
import pytest
from every_loss import CLASSIFIERS, LEARNERS, build, held_out_loss
from numpy.testing import assert_allclose
from threshold_tables import (
    FAMILIES,
    TEST,
    TEST_ROWS,
    WITHOUT_STOPPING,
    assert_no_jump,
    both_sides,
    table,
    target_for,
)


def loss_of(name, X, y, n_rows, weights=None, stages=15, **parameters):
    model = build(name, stages, **{"learning_rate": 0.3, **parameters})
    model.fit(X[:n_rows], y[:n_rows], sample_weight=weights)
    return held_out_loss(name, model, X[TEST], y[TEST])


HIST = [name for name in LEARNERS if name.startswith("hist") and "own" not in name]
NARROW = ["hist squared", "hist poisson", "hist tweedie", "hist gamma", "hist log"]


@pytest.mark.parametrize("unit", [1, 1000])
@pytest.mark.parametrize("name", [name for name in HIST if not LEARNERS[name].fixed_delta])
def test_rows_at_which_early_stopping_starts(name, unit):
    X, signal, rng = table(10_001)
    y = target_for(name, signal, rng) * (1 if name in CLASSIFIERS else unit)
    losses = [loss_of(name, X, y, n, stages=40, learning_rate=0.1) for n in both_sides(10_000)]
    assert_no_jump(losses)


def test_rows_at_which_a_scorer_sees_only_some():
    X, signal, rng = table(10_001)
    y = target_for("hist squared", signal, rng)
    settings = {"early_stopping": True, "scoring": "r2", "validation_fraction": None}
    models = [build("hist squared", 5, **settings).fit(X[:n], y[:n]) for n in both_sides(10_000)]
    assert_allclose(models[0].train_score_, models[1].train_score_, atol=0.01)


@pytest.mark.parametrize("threshold", [8192, 49_999])
@pytest.mark.parametrize("name", ["hist squared", "hist poisson", "hist log"])
def test_rows_under_sampling_by_gradient(name, threshold):
    X, signal, rng = table(threshold + 1)
    X, signal = np.round(X), np.round(X[:, 0]) + np.sin(np.round(X[:, 1]))
    y, settings = target_for(name, signal, rng), {"sampling": "gradient", "subsample": 0.3}
    settings |= WITHOUT_STOPPING
    assert_no_jump([loss_of(name, X, y, n, **settings) for n in both_sides(threshold)])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", NARROW)
def test_rows_at_which_cells_are_narrow(name, weighted):
    X, signal, rng = table(50_000)
    y, weights = target_for(name, signal, rng), rng.uniform(0.2, 2, 50_000)
    losses = [
        loss_of(name, X, y, n, weights[:n] if weighted else None, **WITHOUT_STOPPING)
        for n in both_sides(49_999)
    ]
    assert_no_jump(losses)


@pytest.mark.parametrize("sampling", [{}, {"sampling": "gradient", "subsample": 0.3}], ids=str)
@pytest.mark.parametrize("name", ["hist poisson", "hist tweedie"])
def test_narrow_cells_keep_small_counts_beside_large_ones(name, sampling):
    X, _, rng = table(50_000)
    X = np.c_[rng.integers(8, size=len(X)), X[:, 0] > 0]
    y = rng.poisson(10.0 ** (X[:, 0] - 1) * (1 + 2 * X[:, 1]))
    settings = {"stages": 60, **sampling, **WITHOUT_STOPPING}
    assert_no_jump([loss_of(name, X, y, n, **settings) for n in both_sides(49_999)])


@pytest.mark.parametrize("smallest", [1 / 30, 1 / 100, 1 / 300, 1 / 3000])
@pytest.mark.parametrize("name", ["hist poisson", "hist squared"])
def test_rows_too_small_for_narrow_cells(name, smallest):
    """Half of the rows have much smaller targets, and only their loss is measured."""
    X, _, rng = table(50_000)
    X = X > 0
    y = np.where(X[:, 0], smallest, 1) * (1 + X[:, 1]) * rng.gamma(16, 1 / 16, len(X))
    small, weights, losses = X[TEST, 0], rng.uniform(0.5, 2, 50_000), []
    for n in both_sides(49_999):
        model = build(name, 40, learning_rate=0.5, **WITHOUT_STOPPING)
        model.fit(X[:n], y[:n], sample_weight=weights[:n])
        losses.append(held_out_loss(name, model, X[TEST][small], y[TEST][small]))
    assert_no_jump(losses)


@pytest.mark.parametrize("name", ["hist squared", "hist log"])
@pytest.mark.parametrize("sides", [(1 / 15, 1 / 17), (1000, 30_000)], ids=["light", "heavy"])
def test_weights_at_which_cells_are_wide_again(name, sides):
    """The odd row is far from the others, so that its weight should not matter to them."""
    X, signal, rng = table(50_000)
    y, odd = target_for(name, signal, rng), np.arange(50_000) == 0
    X[0, 2] = 100
    X[:, 2] = X[:, 2] == 100
    settings = {"min_samples_leaf": 1, **WITHOUT_STOPPING}
    assert_no_jump([loss_of(name, X, y, 50_000, np.where(odd, w, 1), **settings) for w in sides])


@pytest.mark.parametrize(("threshold", "max_bins"), [(100_000, 255), (128_000, 2000)])
def test_rows_at_which_edges_come_from_a_sample(threshold, max_bins):
    """A rare flag and a rule about a column's tail are what a sample could miss."""
    X, signal, rng = table(threshold + 1)
    X[:, 2] = np.arange(len(X)) % 2000 == 0
    y = target_for("hist squared", signal + 20 * X[:, 2] + 20 * (X[:, 0] > 3), rng)
    settings = {"max_bins": max_bins, **WITHOUT_STOPPING}
    assert_no_jump([loss_of("hist squared", X, y, n, **settings) for n in both_sides(threshold)])


@pytest.mark.parametrize("name", FAMILIES)
def test_values_at_which_bins_are_shared(name):
    """The highest value has few rows, and an effect of its own."""
    losses = []
    for n_values in both_sides(255):
        X, _, rng = table(20_000, 2)
        top = rng.random(len(X)) < 0.002
        X[:, 0] = np.where(top, n_values, np.floor((n_values - 1) * rng.random(len(X))))
        y = target_for(name, X[:, 1] + 15 * top, rng)
        losses.append(loss_of(name, X, y, 20_000))
    assert_no_jump(losses)


def with_levels(X, levels):
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "level": pd.Categorical(levels)})


def losses_by_levels(name, threshold, n_rows, signal_of):
    """The two tables differ only in that two rows become a level of their own."""
    X, _, rng = table(n_rows)
    levels = rng.permutation(len(X)) % threshold
    y = target_for(name, signal_of(X, rng.normal(size=threshold)[levels]), rng)
    one_more = np.where(np.arange(len(X)) < 2, threshold, levels)
    return [loss_of(name, with_levels(X, codes), y, n_rows) for codes in (levels, one_more)]


@pytest.mark.parametrize("threshold", [16, 32, 253, 255])
@pytest.mark.parametrize("name", FAMILIES)
def test_levels_with_effects_of_their_own(name, threshold):
    losses = losses_by_levels(name, threshold, 10_000, lambda X, effect: X[:, 0] + effect)
    assert_no_jump(losses)


@pytest.mark.parametrize("threshold", [16, 32, 253, 255])
def test_levels_with_slopes_of_their_own(threshold):
    """Around a mean slope of zero, luck would decide when the trees first split on the number."""
    losses = losses_by_levels("hist squared", threshold, 10_000, lambda X, s: X[:, 0] * (1 + s))
    assert_no_jump(losses)
    assert max(losses) < 0.5  # one slope for all levels would give about 1.25


@pytest.mark.parametrize("n_levels", both_sides(32, 255))
def test_unseen_levels_are_about_as_good_as_no_column(n_levels):
    """A level's rows share their signal and their noise. The test rows' levels are new."""
    X, signal, rng = table(n_levels)
    y = signal + rng.normal(0, 0.3, len(X))
    levels = np.append(np.arange(n_levels).repeat(20), n_levels + np.arange(TEST_ROWS))
    X = X[levels] + rng.normal(0, 0.2, (len(levels), 3))
    with_column, without = (
        loss_of("hist squared", columns, y[levels], 20 * n_levels)
        for columns in (with_levels(X, levels), X[:, :2])
    )
    assert with_column < 1.2 * without


@pytest.mark.parametrize("name", FAMILIES)
def test_levels_at_which_single_rows_are_dropped(name):
    X, signal, rng = table(2000)
    y, common = target_for(name, signal, rng), rng.integers(10, size=len(X))
    rows = np.arange(len(X))
    tables = [with_levels(X, np.where(rows < n - 10, 10 + rows, common)) for n in both_sides(32)]
    assert_no_jump([loss_of(name, columns, y, 2000) for columns in tables])


@pytest.mark.parametrize("level_rows", [15, 100])
def test_a_larger_table_asks_no_more_rows_of_a_level(level_rows):
    """A common level fills the table, beside 200 levels that each have an effect."""
    X, _, rng = table(20_000)
    levels = np.minimum(np.arange(len(X)) % (20_000 // level_rows), 200)
    y = target_for("hist squared", X[:, 0] + 2 * rng.normal(size=201)[levels], rng)
    columns, settings = with_levels(X, levels), {"stages": 30, **WITHOUT_STOPPING}
    assert_no_jump([loss_of("hist squared", columns, y, n, **settings) for n in both_sides(19_999)])


@pytest.mark.parametrize(("n_levels", "rows"), [(300, 2), (200, 9), (300, 19), (40, 199)])
def test_rows_in_each_level(n_levels, rows):
    X, _, rng = table(n_levels * (rows + 1))
    levels = np.arange(len(X)) % n_levels
    y = target_for("hist squared", X[:, 0] + rng.normal(size=n_levels)[levels], rng)
    columns = with_levels(X, levels)
    losses = [loss_of("hist squared", columns, y, n_levels * n) for n in both_sides(rows)]
    assert_no_jump(losses, 0.1 + 0.5 / rows)  # one more row does tell more


@pytest.mark.parametrize("slopes", [False, True])
def test_common_levels_beside_rare_ones(slopes):
    """Ten common levels have 999 or 1,000 rows, beside 300 rare ones."""
    X, _, rng = table(10_900)
    levels = np.append(10 + np.arange(900) % 300, np.arange(len(X) - 900) % 10)
    effects = rng.normal(size=310)[levels]
    y = target_for("hist squared", effects * (X[:, 0] if slopes else 1), rng)
    columns = with_levels(X, levels)
    losses = [loss_of("hist squared", columns, y, n, **WITHOUT_STOPPING) for n in (10_890, 10_900)]
    assert_no_jump(losses)


@pytest.mark.parametrize(("n_numbers", "n_words"), [(32, 1), (33, 1), (3000, 3), (3000, 4)])
def test_numbers_and_words_in_a_column_of_text(n_numbers, n_words):
    numbers = np.random.default_rng(0).integers(n_numbers, size=1500) + 0.5
    text = [*"?-x/"[:n_words], *map(str, numbers[n_words:])]
    X, y = pd.DataFrame({"price": text}), numbers / n_numbers
    assert build("hist squared").fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.95
