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

These change only the speed, so the result must be exact on both sides:

| Threshold | What changes |
|---|---|
| 4, 15, 31, 63, 127 and 255 edges | The search for a bin; above 255, the width of its number |
| 2, 16, 32, 64, 128, 256, 1,024 leaves; depth 8 | Replaying or walking a tree, its memory, order |
| 96 values in a sparse column; 32,768 in a table | Who sorts them, and on how many threads |
| 8, 16 and 32 columns | The width and number of tiles |
| 16 sampled columns, or 2/3 of a tile | A tree reads only its own columns |
| 4,095 features; up to 256 rows, by the trees' sizes | Walking the trees, or replaying them |
| 1.2 rows in a child for each bin of a feature | Its histogram is built, or found by subtraction |
| 16,384 rows in a set | Its two classes are sorted at once, for an AUC |
| 2^16 cells or 2,048 rows of a CSR matrix | It is predicted by row, or transposed |
| 32 and 8,192 rows of a frame | It is read by cells, by blocks of columns, or by columns |
| 256 combinations of values; 20,480 rows | Columns share a byte; that is tried on a sample |
| Half of a column stored; 16,384 cells; 4,096 rows | Sparse tiles, their number, their blocks |
| 65,536 cells in a sparse tile | The width of its entries |
| 8, 16, 32, 64, 256, 512 and 2,048 rows in a batch | The blocks of prediction, medians and SHAP |
| 2^18 and 2^16 values in a batch | The temporaries of medians and SHAP |
| 1,000, about 8,192 and 64,000 units of work; 4,096 rows in a node | How many threads share it |
| 8 threads; trees for each thread; 1,000,000 cells | The team's size, and who grows which tree |
| 2^21 sampled cells; 2^23 cells of Parquet | Edges are found, and files are read, in batches |
| 290 years from 1970 | Times are kept in microseconds and not nanoseconds |
| 256 declared levels; codes below 256 | The way that a column's levels are numbered |
| 16 and 32 rows in a query | The blocks in which pairs are evaluated and rows are sorted |

Limits are accepted, and refused just beyond: 65,535 bins, targets of 1e100 and exponential gains of
grade 31. Only the refusal is tested for 10,000 classes and for 3,000 columns with pairwise
interactions, since a fit at those limits takes gigabytes.

Other files test the histogram pool and the width of packed counts (kernels/test_grower.py), batches
of nodes and the dealing of their work (kernels/test_batches.py), SHAP's
points in a walk (test_shap.py), integers beyond 2^53 (test_hard_inputs.py), backing off from
busy cores (test_threads.py), and the finer bins in tails and wide gaps (kernels/test_bins.py and
test_tails.py). The limits of 2^31 rows, and of 65,534 thresholds on one column over several warm
starts, are too large to test.
"""

import numpy as np
import pandas as pd
import pytest
from every_estimator import scores
from every_loss import CLASSIFIERS, LEARNERS, build, held_out_loss, squared
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.tree import DecisionTreeRegressor

import fastboost as fb

TEST_ROWS = 10_000
TEST = slice(-TEST_ROWS, None)


def both_sides(*thresholds):
    return [threshold + step for threshold in thresholds for step in (0, 1)]


def assert_no_jump(losses, tolerance=0.1):
    assert max(losses) <= (1 + tolerance) * min(losses), losses


def table(n_rows, n_columns=3):
    """The rows asked for and then the test rows, their signal, and the generator."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + TEST_ROWS, n_columns))
    return X, X[:, 0] + np.sin(2 * X[:, 1]), rng


def target_for(name, signal, rng):
    """Under a log link it spans several orders of size, and the second class is the rarer."""
    learner = LEARNERS[name]
    if name in CLASSIFIERS:
        return (rng.random(len(signal)) < expit(2 * signal - 3)).astype(int)
    if learner.log_link:
        return np.exp(2 * signal) * rng.gamma(4, 1 / 4, len(signal))
    return signal + rng.normal(0, 0.5, len(signal))


def loss_of(name, X, y, n_rows, weights=None, stages=15, **parameters):
    model = build(name, stages, **{"learning_rate": 0.3, **parameters})
    model.fit(X[:n_rows], y[:n_rows], sample_weight=weights)
    return held_out_loss(name, model, X[TEST], y[TEST])


HIST = [name for name in LEARNERS if name.startswith("hist") and "own" not in name]
NARROW = ["hist squared", "hist poisson", "hist tweedie", "hist gamma", "hist log"]
FAMILIES = ["hist squared", "hist log", "gradient squared", "adaboost discrete", "lgbm squared"]
WITHOUT_STOPPING = {"early_stopping": False}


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


def one_full_tree(**limits):
    settings = {"learning_rate": 1, "max_leaf_nodes": None, "min_samples_leaf": 1}
    return build("hist squared", 1, **WITHOUT_STOPPING, **settings | limits)


@pytest.mark.parametrize("n_values", [*both_sides(4, 15), *both_sides(255), 257])
def test_each_value_gets_a_bin(n_values):
    X = np.arange(3 * n_values)[:, None] % n_values * 1.5
    model = one_full_tree(max_bins=max(n_values, 255)).fit(X, X[:, 0])
    assert_allclose(model.predict(X), X[:, 0], atol=1e-3)


@pytest.mark.parametrize(
    "limit",
    [{"max_leaf_nodes": n} for n in both_sides(2, 32, 64, 256, 1024)]
    + [{"max_depth": depth} for depth in both_sides(8)],
    ids=str,
)
def test_trees_of_each_size_predict_the_means_of_their_leaves(limit):
    X = np.arange(4096.0)[:, None] // 2
    y = X[:, 0] / 2048
    model = one_full_tree(max_bins=2048, **limit).fit(X, y)
    leaves = model.apply(X).ravel().astype(int)
    assert leaves.max() + 1 == limit.get("max_leaf_nodes", 2 ** limit.get("max_depth", 0))
    means = np.bincount(leaves, y) / np.bincount(leaves)
    assert_allclose(model.predict(X), means[leaves], atol=1e-6)
    # Training must have sent each row to the leaf that prediction does.
    model.set_params(early_stopping=True, validation_fraction=None).fit(X, y)
    assert -model.train_score_[1] == pytest.approx(squared(y, means[leaves]) / 2, rel=1e-3)


@pytest.mark.parametrize("n_columns", both_sides(8, 16, 32, 2048))
def test_the_first_and_last_columns_are_read(n_columns):
    X = np.random.default_rng(0).integers(200, size=(300, n_columns))
    y = 2 * (X[:, 0] > 99) + (X[:, -1] > 99)
    model = one_full_tree(max_depth=2).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-6)
    assert_allclose(model.predict(X[:3]), y[:3], atol=1e-6)


@pytest.mark.parametrize(("n_columns", "n_sampled"), [(32, 16), (32, 17), (12, 8), (12, 9)])
def test_sampled_columns_are_read(n_columns, n_sampled):
    """Each column has as much signal, so a deep tree uses all that it may."""
    X = np.random.default_rng(0).normal(size=(3000, n_columns))
    y = X.sum(axis=1)
    model = one_full_tree(max_features_per_tree=n_sampled / n_columns, max_depth=9).fit(X, y)
    used = np.flatnonzero(model.feature_importances_)
    assert len(used) == n_sampled
    assert_allclose(
        model.predict(X), one_full_tree(max_depth=9).fit(X[:, used], y).predict(X[:, used])
    )


@pytest.mark.parametrize("n_rows", both_sides(20_479))
@pytest.mark.parametrize("n_combinations", both_sides(256))
def test_columns_that_may_share_a_byte(n_combinations, n_rows):
    codes = np.arange(n_rows) % n_combinations
    X = np.column_stack(np.divmod(codes, 16))
    y = 2 * (X[:, 0] > 7) + (X[:, 1] > 7)
    assert_allclose(one_full_tree(max_depth=2).fit(X, y).predict(X), y, atol=1e-6)


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "share"),
    [(600, 200, 0.45), (600, 200, 0.55), (4096, 100, 0.1), (4097, 100, 0.1), (4097, 200, 0.1)],
)
def test_sparse_tiles_give_the_model_of_dense_ones(n_rows, n_columns, share):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 250, (n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < share)
    y = X[:, ::20].sum(axis=1) + rng.normal(size=n_rows)
    predicted = build("hist squared", 3).fit(sparse.csr_array(X), y).predict(X)
    assert_array_equal(predicted, build("hist squared", 3).fit(X, y).predict(X))
    stump = one_full_tree(max_depth=1).fit(sparse.csr_array(X), y)
    exact = DecisionTreeRegressor(max_depth=1).fit(X, y)
    assert_allclose(stump.predict(X), exact.predict(X), rtol=1e-5)


@pytest.mark.parametrize("name", [*FAMILIES[:4], "adaboost linear"])
def test_a_row_gets_the_same_result_in_a_batch_of_any_size(name):
    X, signal, rng = table(500)
    model = build(name, 32).fit(X[:500], target_for(name, signal, rng)[:500])
    whole = scores(model, X)
    for n in [1, *both_sides(8, 15, 31, 32, 64, 256, 448, 512, 2048, 2**18 // 32)]:
        assert_array_equal(scores(model, X[:n]), whole[:n])


def test_a_row_gets_the_same_shap_values_in_a_batch_of_any_size():
    X, signal, _ = table(2**16, 2)
    model = build("adaboost discrete", 3).fit(X[:500], signal[:500] > 0)
    whole = model.shap_values(X)
    for n in [1, *both_sides(64, 2**15, 2**16)]:
        assert_array_equal(model.shap_values(X[:n]), whole[:n])


def assert_threads_change_nothing(name, X, y, thread_counts, **parameters):
    first, *others = (
        scores(build(name, 2, n_jobs=n_jobs, **parameters).fit(X, y), X) for n_jobs in thread_counts
    )
    for other in others:
        assert_array_equal(other, first)


@pytest.mark.parametrize("n_rows", both_sides(249, 2047, 4095, 8191, 15_999))
@pytest.mark.parametrize("name", ["hist absolute", "hist log", "adaboost discrete"])
def test_work_at_which_threads_join(name, n_rows):
    X, signal, rng = table(n_rows, 4)
    y, few_leaves = target_for(name, signal, rng), {"max_leaf_nodes": 4}
    assert_threads_change_nothing(name, X[:n_rows], y[:n_rows], [1, None, 2, 3], **few_leaves)


def test_teams_of_about_eight():
    X, signal, _ = table(30_000)
    assert_threads_change_nothing("hist squared", X, signal, [1, *both_sides(8)])


@pytest.mark.parametrize("n_rows", both_sides(10_000))
@pytest.mark.parametrize("n_classes", [4, 5, 6, 7])
def test_trees_that_go_to_a_thread_each(n_classes, n_rows):
    """With 100 columns and four threads, these leave none to three trees over."""
    X = np.random.default_rng(0).integers(50, size=(n_rows, 100), dtype=np.uint8)
    settings = {"max_leaf_nodes": 3, **WITHOUT_STOPPING}
    assert_threads_change_nothing("hist log", X, X[:, 0] % n_classes, [1, 4], **settings)


@pytest.mark.parametrize("n_rows", both_sides(2**21 // 64))
def test_edges_found_in_batches(n_rows):
    X = np.random.default_rng(0).integers(100, size=(n_rows, 64), dtype=np.uint8)
    y = 2 * (X[:, 0] > 49) + (X[:, -1] > 49)
    assert_allclose(one_full_tree(max_depth=2).fit(X, y).predict(X), y, atol=1e-6)


@pytest.mark.parametrize("n_rows", both_sides(2**23 // 64))
def test_parquet_read_in_batches(n_rows, tmp_path):
    """Only the last row has the target 1."""
    frame = pd.DataFrame(np.zeros((n_rows, 64), np.uint8)).rename(columns=str)
    frame.iloc[-1, :2] = 1
    frame.to_parquet(tmp_path / "table.parquet")
    model = one_full_tree().fit(fb.Dataset.from_parquet(tmp_path / "table.parquet", target="0"))
    assert_allclose(model.predict(frame.iloc[-2:, 1:]), [0, 1], atol=1e-6)


@pytest.mark.parametrize("year", [1680, 1681, 2259, 2260, 2263])
def test_times_near_the_range_of_nanoseconds(year):
    times = np.datetime64(f"{year}-01-01", "us") + np.arange(4).astype("m8[us]")
    X = pd.DataFrame({"when": times})
    assert_allclose(one_full_tree().fit(X, np.arange(4)).predict(X), np.arange(4), atol=1e-6)


@pytest.mark.parametrize("size", [255, *both_sides(256)])
def test_levels_are_found_among_many_declared_ones_and_by_large_codes(size):
    codes = np.tile([0, 7, size - 1], 20)
    declared = pd.DataFrame({"level": pd.Categorical(codes, categories=range(size))})
    for X in declared, codes[:, None]:
        model = one_full_tree(categorical_features=[0]).fit(X, codes == 7)
        assert_allclose(model.predict(X), codes == 7, atol=1e-6)


@pytest.mark.parametrize("threshold", [16, 32])
def test_rows_in_a_query(threshold):
    X, signal, rng = table(4000)
    grades, test_queries = (
        np.digitize(signal + rng.normal(size=len(X)), [0, 1, 2]),
        np.arange(TEST_ROWS) // 20,
    )
    found = []
    for size in both_sides(threshold):
        model = fb.HistGradientBoostingRanker(max_iter=20, max_leaf_nodes=8, n_jobs=1)
        model.fit(X[:4000], grades[:4000], qid=np.arange(4000) // size)
        found.append(1 - model.score(X[TEST], grades[TEST], qid=test_queries))
    assert_no_jump(found)


def test_the_limits_of_bins_and_targets():
    X = np.arange(4.0)[:, None]
    y = 1e100 * (X[:, 0] > 1)
    assert_allclose(one_full_tree(max_bins=65_535).fit(X, y).predict(X), y, atol=1e94)
    with pytest.raises(ValueError, match="max_bins"):
        one_full_tree(max_bins=65_536).fit(X, y)
    with pytest.raises(ValueError, match=r"1e\+?100"):
        one_full_tree().fit(X, 1.01 * y)


def test_the_limits_of_classes_and_pairwise_columns():
    y = np.arange(10_001).repeat(3)
    with pytest.raises(ValueError, match="10001 classes"):
        build("hist log").fit(y[:, None], y)
    with pytest.raises(ValueError, match="3000 columns"):
        build("hist squared", interaction_cst="pairwise").fit(np.eye(2, 3001), [0, 1])


def test_the_limit_of_grades():
    X, queries = np.arange(200)[:, None] % 2, np.arange(200) // 10
    model = fb.HistGradientBoostingRanker(max_iter=2)
    assert model.fit(X, 31 * X[:, 0], qid=queries).score(X, X[:, 0], qid=queries) == pytest.approx(
        1
    )
    with pytest.raises(ValueError, match="label_gain"):
        model.fit(X, 32 * X[:, 0], qid=queries)
