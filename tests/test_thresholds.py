"""Both sides of each threshold, apart from those in test_model_thresholds.py.

These change only the speed, so the result must be exact on both sides:

| Threshold | What changes |
|---|---|
| 4, 15, 31, 63, 127 and 255 edges | The search for a bin; above 255, the width of its number |
| 2, 16, 32, 64, 128, 256, 1,024 leaves; depth 8 | Replaying or walking a tree, its memory, order |
| 96 values in a sparse column; 8,192 in a table | Who sorts them, and on how many threads |
| 127 classes | A row's class takes one byte, or four |
| 65,536 rows | Labels are counted, and rows are held out, in blocks |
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
from every_loss import build, squared
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor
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

import fastboost as fb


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
    for n in [1, *both_sides(8, 64, 72, 2**15, 2**16)]:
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


@pytest.mark.parametrize("n_classes", [127, 128, 129])
@pytest.mark.parametrize("name", ["hist log", "adaboost discrete"])
def test_classes_that_fit_in_a_byte(name, n_classes):
    y = np.arange(n_classes).repeat(40)
    X = 1.0 * (y[:, None] == np.arange(n_classes - 3, n_classes))
    weights = 1 + y % 2
    model = build(name, 8).fit(X, y, sample_weight=weights)
    assert_array_equal(model.predict(X[-120::40]), y[-120::40])
    assert (model.margins(X[-120::40], y[-120::40]) > 0).all()
