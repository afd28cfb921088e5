"""Categorical columns: subsets of levels, the out-of-fold encoding, and matching at prediction."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from every_estimator import assert_learns, build, every_estimator, fit, scores, stopping_early
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import log_loss

import fastboost as fb
from fastboost import _kernels
from fastboost._data.categories import Categories
from fastboost._data.column import Column, as_categories
from fastboost._data.level_means import PRIOR_ROWS, in_other_folds
from fastboost._data.targets import Targets
from fastboost._parallel.threads import Team

Classifier, Regressor = fb.HistGradientBoostingClassifier, fb.HistGradientBoostingRegressor
every_target = pytest.mark.parametrize("n_classes", [0, 2, 4])


def shops(n_classes, n_rows=8000, n_levels=400):
    """A table whose target depends on its middle column only."""
    rng = np.random.default_rng(0)
    codes = rng.integers(n_levels, size=n_rows)
    utility = 2 * rng.normal(size=(n_levels, n_classes or 1))[codes]
    utility += rng.gumbel(size=utility.shape)
    X = pd.DataFrame({"before": rng.random(n_rows), "shop": [f"s{code}" for code in codes]})
    return X.assign(after=rng.random(n_rows)), utility.argmax(1) if n_classes else utility[:, 0]


def held_out_loss(model, X, y):
    if isinstance(model, Classifier):
        return log_loss(y, model.predict_proba(X))
    return np.mean((model.predict(X) - y) ** 2)


@every_estimator
@pytest.mark.parametrize("n_levels", [2, 33, 255])
def test_one_split_parts_any_subset_of_levels(kind, n_levels):
    codes = np.tile(np.arange(n_levels), 25)
    y = (np.random.default_rng(0).permutation(n_levels) % 2)[codes]
    X = pd.DataFrame({"c": pd.Categorical(codes)})
    leaves = fit(kind, X, y, stages=1, max_depth=1, max_bins=4).apply(X).ravel()
    assert_array_equal(leaves == leaves[0], y == y[0])


@every_target
@pytest.mark.parametrize("weighted", [False, True])
def test_means_match_a_plain_calculation(n_classes, weighted):
    rng = np.random.default_rng(0)
    codes, weights = rng.permutation(3000) % 300, rng.random(3000) ** weighted
    y = np.where(rng.random(3000) < 0.5, codes, rng.integers(300, size=3000))
    y = (y % n_classes).astype(np.int32) if n_classes else y / 100
    sample = Targets.of(y, n_classes, weights, None, Team(1))
    column = as_categories(Column(codes))
    categories = Categories.fit(column, None, sample)
    training = categories.training_values(column, None, sample)
    means = [feature for feature in categories.features if feature.target >= 0]
    targets = [y == k for k in range(n_classes == 2, n_classes)] or [y]
    folds = _kernels.assign_folds(3000, 10, 0)
    for target, feature in zip(targets, means, strict=True):
        excess = weights * (target - np.average(target, weights=weights))
        cells, lookup = training[feature]
        for row in np.flatnonzero(cells >= 0)[:20]:
            level = codes == codes[row]
            for rows, mean in [
                (level, feature.values[codes[row]]),
                (level & (folds != folds[row]), lookup[cells[row]]),
            ]:
                expected = excess[rows].sum() / (weights[rows].sum() + PRIOR_ROWS * weights.mean())
                assert mean == pytest.approx(expected, abs=1e-9)


@every_target
@pytest.mark.parametrize("early_stopping", [False, True])
def test_many_levels_are_learned_and_credited_to_their_column(n_classes, early_stopping):
    X, y = shops(n_classes)
    kind, weights = Classifier if n_classes else Regressor, 1 + np.arange(6000) % 3
    model = fit(kind, X[:6000], y[:6000], weights, stages=30, early_stopping=early_stopping)
    blind = fit(kind, X[:6000].assign(shop="s"), y[:6000], stages=1)
    assert held_out_loss(model, X[6000:], y[6000:]) < 0.75 * held_out_loss(
        blind, X[6000:], y[6000:]
    )
    assert model.is_categorical_.tolist() == [False, True, False]
    assert model.feature_importances_.shape == (3,)
    assert model.feature_importances_[1] > 0.8


@every_target
@pytest.mark.parametrize("rows_per_id", [1, 2, 5])
def test_ids_neither_leak_nor_hurt(n_classes, rows_per_id):
    X, y = shops(n_classes, n_levels=10)
    with_ids = X.assign(id=[f"id{i}" for i in np.arange(8000) % (6000 // rows_per_id)])
    kind = Classifier if n_classes else Regressor
    model, plain = (fit(kind, table[:6000], y[:6000], stages=30) for table in (with_ids, X))
    loss = held_out_loss(model, with_ids[6000:], y[6000:])
    assert loss < 1.02 * held_out_loss(plain, X[6000:], y[6000:])
    assert model.feature_importances_[3] <= (0 if rows_per_id == 1 else 0.1)


@every_estimator
def test_validation_rows_do_not_shape_the_encoding(kind):
    X, _ = shops(2, 4000, 1000)
    noise = np.random.default_rng(1).integers(2, size=4000)
    model = fit(kind, X, noise, stages=200, **stopping_early(kind))
    assert len(model.estimators_) < 60


@every_target
@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_warm_start_continues_the_same_encoding(n_classes, early_stopping):
    X, y = shops(n_classes, 3000)
    kind, weights = Classifier if n_classes else Regressor, np.arange(3000) % 4
    model = fit(kind, X, y, weights, stages=4, warm_start=True, early_stopping=early_stopping)
    model = pickle.loads(pickle.dumps(model)).set_params(max_iter=8).fit(X, y, weights)
    at_once = fit(kind, X, y, weights, stages=8, early_stopping=early_stopping)
    assert_array_equal(scores(model, X), scores(at_once, X))


@pytest.mark.parametrize("rows", [slice(8000, 9000), slice(10_000), slice(4000, 10_000)])
def test_a_warm_start_on_other_rows_does_no_harm(rows):
    X, y = shops(0, 12_000)
    model = fit(Regressor, X[:8000], y[:8000], warm_start=True, max_depth=2)
    before = held_out_loss(model, X[10_000:], y[10_000:])
    model.set_params(max_iter=130).fit(X[rows], y[rows])
    assert held_out_loss(model, X[10_000:], y[10_000:]) < 1.05 * before


@every_target
def test_eval_sets_are_encoded_as_at_prediction(n_classes):
    X, y = shops(n_classes, 4000)
    model = build(Classifier if n_classes else Regressor, 5, eval_metric=None)
    model.fit(X[:3000], y[:3000], eval_set=[(X[3000:], y[3000:])])
    (history,) = model.evals_result_["validation_0"].values()
    loss = held_out_loss(model, X[3000:], y[3000:])
    assert history[-1] == pytest.approx(loss if n_classes else loss / 2)


def test_several_outputs_each_get_a_mean():
    X, y = shops(0)
    Y = np.column_stack([y, X["shop"].str.endswith("7")])
    predicted = fit(Regressor, X, Y).predict(X)
    assert np.corrcoef(predicted[:, 0], y)[0, 1] > 0.8
    assert_array_equal(predicted[:, 1].round(), Y[:, 1])
    assert np.abs(predicted[:, 1] - Y[:, 1]).mean() < 0.01


def test_every_way_of_declaring_a_column_agrees():
    X, y = shops(0, 2000)
    X["shop"] = 1000 * X["shop"].str[1:].astype(int) - 5000
    expected = fit(Regressor, X.astype({"shop": "category"}), y, stages=5).predict(X)
    for table, declared in [
        (X, ["shop"]),
        (X, pd.Index(["shop"])),
        (X, [1]),
        (X, X.dtypes == "int64"),
        (X.to_numpy(), (1,)),
        (sparse.csr_array(X.to_numpy()), [False, True, False]),
    ]:
        model = fit(Regressor, table, y, stages=5, categorical_features=declared)
        assert_array_equal(model.predict(table), expected)
    as_numbers = fit(Regressor, X.astype({"shop": "category"}), y, categorical_features=None)
    assert_array_equal(as_numbers.predict(X), fit(Regressor, X, y).predict(X))


@pytest.fixture(scope="module")
def orders():
    rng, n = np.random.default_rng(0), 600
    X = pd.DataFrame(
        {
            "store": pd.Categorical(rng.choice([3, 17, 250, None], n)),
            "zip": rng.choice(["01234", "2000", "SW1", None], n),
            "note": rng.choice(["", "gift", "late"], n),
            "member": rng.choice([True, False, None], n),
            "count": pd.array(rng.choice([1, 2, 5, None], n), "Int64"),
        }
    )
    y = sum(pd.factorize(X[name])[0] * (1 + j) for j, name in enumerate(X))
    return X, fit(Regressor, X, y, stages=30)


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_a_round_trip_through_csv_keeps_predictions(orders, read):
    X, model = orders
    assert model.feature_importances_.min() > 0
    # Alone in a file, a row's zip code becomes a number, and its gaps become columns of nulls.
    for rows in X, *(X[i : i + 1] for i in range(30)):
        again = read(io.BytesIO(rows.to_csv(index=False).encode()))
        assert_array_equal(model.predict(again), model.predict(rows))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_one_record_at_a_time(orders, make):
    X, model = orders
    records = X[:20].astype(object).where(X.notna(), None).to_dict("records")
    assert_array_equal([model.predict(make([r]))[0] for r in records], model.predict(X[:20]))


@pytest.mark.parametrize("dtype", [object, float, "string", "category", "Int8", "M8[s]"])
def test_a_column_of_nulls_may_have_any_type(orders, dtype):
    X, model = orders
    nulls = pd.DataFrame({name: pd.Series([None], dtype=dtype) for name in X})
    assert_array_equal(model.predict(nulls), model.predict(X[:0].reindex([0])))


def test_numbers_may_come_back_as_text(orders):
    X, model = orders
    text = X.astype({"store": "string", "count": "string"})
    assert_array_equal(model.predict(text), model.predict(X))


def test_codes_in_place_of_text_are_refused_and_so_is_the_reverse(orders):
    X, model = orders
    with pytest.raises(ValueError, match="'note' held text during fit, but now holds numbers"):
        model.predict(X.assign(note=1))
    with pytest.raises(ValueError, match="'store' held numbers during fit, but now holds text"):
        model.predict(X.assign(store="north"))


def test_empty_text_differs_from_null_in_a_column_with_both():
    X, y = pd.DataFrame({"c": ["", None, "a"] * 40}), [1, 0, 0] * 40
    assert_learns(fit(Regressor, X, y), X, y)


def test_text_may_first_appear_in_a_validation_set():
    X, y = shops(0, 200)
    empty = X.assign(shop=pd.Series([None] * 200, dtype="string"))
    assert build(Regressor, 3).fit(empty, y, X_val=X, y_val=y).feature_importances_[1] == 0


@pytest.mark.parametrize(
    "levels",
    [
        ["a", 1, 2.5, ("b", 1)],
        pd.interval_range(0, 4),
        pd.date_range("2024", periods=4, tz="UTC"),
        pd.to_timedelta([1, 2, 3, 4], "D"),
        [2**62, 2**62 + 1, -1, 0],
    ],
)
def test_levels_of_any_type(levels):
    X, y = pd.DataFrame({"c": pd.Categorical(list(levels) * 30)}), [0, 1, 1, 0] * 30
    model = fit(Regressor, X, y)
    assert_learns(model, X, y)
    assert_learns(model, pd.DataFrame({"c": list(levels)}), y[:4])


@pytest.mark.parametrize(
    "names", [[2, 0, 1], [0.5, np.nan, 2], [True, False, None], [("a", 1), ("a", 2), ("b", 1)]]
)
def test_names_and_indexes_of_any_type_mean_position(names):
    X, y = shops(0, 500, 10)
    expected = fit(Regressor, X, y, stages=5).predict(X)
    index = pd.MultiIndex.from_arrays([np.arange(500) % 7, X["shop"]])
    X = X.set_axis(pd.Index(names), axis=1).set_axis(index)
    shuffled_index = np.random.default_rng(0).permutation(500)
    model = fit(Regressor, X, pd.Series(y, shuffled_index), stages=5)
    assert_array_equal(model.predict(X), expected)


def test_not_even_the_last_digit_of_a_mean_depends_on_its_own_fold():
    sums = np.random.default_rng(0).normal(size=(500, 10))
    for fold in 0, 4, 9:
        changed = sums + 0.1 * (np.arange(10) == fold)
        others = in_other_folds(changed)[:, fold]
        assert_array_equal(others, in_other_folds(sums)[:, fold])
        assert_allclose(others, np.delete(sums, fold, axis=1).sum(axis=1), atol=1e-12)
