"""The fit that both libraries' Boosters step."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fastboost.compat._fitting import Recipe
from fastboost.compat._goals import Goal
from fastboost.compat._reading import Data, Reader
from fastboost.compat._run import Run, binned


def recipe(**params):
    usual = {"max_bins": 255, "n_jobs": 1, "categorical_features": "from_dtype", "random_state": 0}
    usual |= {"min_split_gain": 0.0, "max_leaf_value": None, "max_leaf_nodes": 8}
    return Recipe(Goal({"loss": "squared_error"}), 10, 0.3, usual | params, {})


def run_on(data, rounds=0, missing=np.nan, sparse_gaps=False, **params):
    reader = Reader(data.X.shape[1], None, missing, sparse_gaps=sparse_gaps)
    run = Run(recipe(**params), reader, data)
    for _ in range(rounds):
        run.step()
    return run


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=900), "b": rng.choice(list("pqrstuvwxyz"), 900)})
    return Data(X, (X.a + X.b.map(ord) % 3).to_numpy() + rng.normal(size=900) / 4)


def test_a_round_that_is_undone_is_grown_again_alike(data):
    run, expected = run_on(data, 5, subsample=0.7), run_on(data, 6, subsample=0.7)
    for _ in range(5):
        run.rollback()
        run.step()
        run.rollback()
    assert run.n_rounds == 0
    for _ in range(6):
        run.step()
    assert np.array_equal(run.estimator().predict(data.X), expected.estimator().predict(data.X))


def test_rows_have_the_same_scores_whenever_they_are_first_watched(data):
    early, late, never = (Data(data.X[:100], data.y[:100]) for _ in range(3))
    run = run_on(data)
    run.watch(early, "early")
    run.step()
    run.watch(late, "late")
    run.step()
    for each in early, late, never:
        assert np.array_equal(run.scores(each).raw[0], run.estimator().predict(each.X))


@pytest.mark.parametrize("checked", [True, False])
def test_a_function_can_stand_in_for_the_objective_in_any_round(data, checked):
    run = run_on(data)
    for number in range(6):
        now = run.raw[0] - data.y, np.ones(len(data.y))
        function = (lambda raw: (raw - data.y, raw * 0 + 1)) if checked else lambda _, now=now: now
        run.step(None if number in (2, 5) else function, checked)
    expected = run_on(data, 6).estimator().predict(data.X)
    np.testing.assert_allclose(run.estimator().predict(data.X), expected, atol=1e-6)


def test_a_round_tells_whether_it_found_a_split(data):
    assert run_on(data).step()
    assert not run_on(data, min_samples_leaf=500).step()


@pytest.mark.parametrize("n_rows", [400, 130_000])
@pytest.mark.parametrize("bins_first", [False, True])
@pytest.mark.parametrize(
    "missing, sparse_gaps", [(np.nan, True), (0, False), (2, True), (2, False)]
)
def test_sparse_gaps_are_those_of_the_dense_table(n_rows, bins_first, missing, sparse_gaps):
    rng = np.random.default_rng(1)
    values = rng.integers(-1, 4, (n_rows, 4)).astype(float)
    values[:, 0], values[:, 1] = rng.normal(size=n_rows), 1
    is_stored = rng.random(values.shape) < [0.3, 0.1, 0.5, 0.4]
    X = sparse.csr_array((values[is_stored], is_stored.nonzero()), values.shape)
    dense = np.where(is_stored, values, np.nan if sparse_gaps else 0)
    dense[dense == missing] = np.nan
    y = np.nan_to_num(dense, nan=1.5) @ [1, 2, 3, 1] + rng.normal(size=n_rows)
    data, params = Data(X, y), {"categorical_features": [3]}
    if bins_first:
        data = binned(data, recipe(**params), Reader(4, None, missing, sparse_gaps=sparse_gaps))
    model = run_on(data, 5, missing, sparse_gaps, **params).estimator()
    expected = run_on(Data(dense, y), 5, **params).estimator().predict(dense)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-9)


def test_folds_of_binned_rows_score_as_their_raw_rows_do(data):
    whole = binned(data, recipe(), Reader(2, None, np.nan))
    train, valid = (Data(whole.X[rows], data.y[rows]) for rows in np.split(np.arange(900), [600]))
    run = run_on(train, min_samples_bin=3)
    run.watch(valid, "valid")
    run.step()
    assert np.array_equal(run.scores(valid).raw[0], run.estimator().predict(data.X[600:]))
