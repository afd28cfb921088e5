"""Categorical columns in continued training on other rows than the first fit's."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from every_estimator import build, every_estimator, scores
from families import each_family, make, outputs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

import fastboost as fb
from fastboost._data.new_levels import Extension
from fastboost._data.table import Table
from fastboost._data.targets import Targets
from fastboost._parallel.threads import Team
from fastboost.compat import LGBMRegressor, XGBRegressor

EFFECTS = np.random.default_rng(9).normal(size=5000)


def shops(n_rows, levels, seed):
    """A table, its target without noise, and the noise."""
    rng = np.random.default_rng(seed)
    shop, x = rng.choice(levels, n_rows), rng.normal(size=n_rows)
    X = pd.DataFrame({"shop": [f"s{number}" for number in shop], "x": x})
    return X, EFFECTS[shop] + x, rng.normal(size=n_rows)


def hist(max_iter=30, **parameters):
    options = {"max_leaf_nodes": 8, "learning_rate": 0.2, "early_stopping": False}
    return build(fb.HistGradientBoostingRegressor, max_iter, **options | parameters)


def more(model, stages):
    limit = {model._stage_limit: model._model.n_stages + stages}
    return copy.copy(model).set_params(warm_start=True, **limit)


def error(model, X, truth):
    return np.mean((model.predict(X) - truth) ** 2)


def extension_of(model, X, y):
    targets = Targets(y, 0, None, 1.0, Team(1))
    return Extension.of(model._model.trees.schema, Table(X), None, targets), targets


X, TRUTH, NOISE = shops(18_000, range(1000), 0)
Y = TRUTH + NOISE
X_TEST, TRUTH_TEST, _ = shops(5000, range(1000), 1)
BATCHES = {
    "one more": np.arange(6001),
    "shuffled": np.random.default_rng(0).permutation(6000),
    "window": np.arange(2000, 8000),
    "superset": np.arange(18_000),
    "subset": np.arange(3000),
    "next": np.arange(6000, 12_000),
}


@pytest.fixture(scope="module")
def first():
    return hist().fit(X[:6000], Y[:6000])


@pytest.mark.parametrize("batch", BATCHES)
def test_no_training_row_reads_its_own_target(first, batch):
    rows = BATCHES[batch]
    extension, targets = extension_of(first, X.iloc[rows], Y[rows])

    def correlation_with_noise(training):
        features = extension.schema.features(Table(X.iloc[rows]), training=training)
        keys = features.dense_keys(np.array([len(features.dense) - 1]))[0]
        known = keys != fb._kernels.MISSING_KEY
        means = np.sign(keys[known]) * np.abs(keys[known]).view(float)
        return np.corrcoef(means, NOISE[rows][known])[0, 1]

    # A row's noise is only a small part of the mean that predictions read, but it shows there.
    assert abs(correlation_with_noise(targets)) < 0.035 < correlation_with_noise(None)


@pytest.mark.parametrize("batch", BATCHES)
def test_more_rows_help_and_old_rows_do_little_harm(first, batch):
    rows = BATCHES[batch]
    after = error(more(first, 10).fit(X.iloc[rows], Y[rows]), X_TEST, TRUTH_TEST)
    limit = {"superset": 0.75, "next": 0.8, "window": 1}.get(batch, 1.15)
    assert after < limit * error(first, X_TEST, TRUTH_TEST)


def test_a_small_batch_does_not_teach_the_levels_a_second_time():
    model = hist().fit(X[:16_000], Y[:16_000])
    after = more(model, 10).fit(X[16_000:], Y[16_000:])
    assert error(after, X_TEST, TRUTH_TEST) < error(model, X_TEST, TRUTH_TEST) + 0.04


def test_a_batch_of_only_high_levels_does_not_shift_the_others(first):
    high = np.flatnonzero((first.predict(X.assign(x=0)) > 0.5) & (np.arange(len(X)) >= 6000))
    after = more(first, 10).fit(X.iloc[high], Y[high])
    assert abs(np.mean(after.predict(X_TEST) - TRUTH_TEST)) < 0.2


def test_levels_whose_effects_have_changed_are_learned_again(first):
    reversed_truth = 2 * X_TEST["x"] - TRUTH_TEST
    after = more(first, 10).fit(X[6000:12_000], (2 * X["x"] - TRUTH + NOISE)[6000:12_000])
    assert error(after, X_TEST, reversed_truth) < 1.5 * error(first, X_TEST, TRUTH_TEST)


@pytest.mark.parametrize(
    ("before", "now"), [(3, 8), (10, 25), (10, 600), (100, 300), (600, 900), (600, 5)]
)
def test_new_levels_are_learned(before, now, tmp_path):
    old, old_truth, noise = shops(6000, range(before), 2)
    new, truth, _ = shops(6000, range(1000, 1000 + now), 3)
    model = more(hist().fit(old, old_truth + noise / 4), 30).fit(new, truth + noise / 4)
    test, truth, _ = shops(1000, range(1000, 1000 + now), 4)
    assert error(model, test, truth) < 0.25
    model.save(tmp_path / "model")
    assert_array_equal(fb.load(tmp_path / "model").predict(test), model.predict(test))
    assert_allclose(
        model.shap_values(test).sum(axis=1) + model.expected_value_, model.predict(test)
    )


@pytest.mark.parametrize(("before", "now"), [(3, 8), (10, 25), (10, 600), (25, 600), (30, 5)])
def test_earlier_stages_without_means_predict_as_they_did(before, now):
    old, truth, noise = shops(6000, range(before), 2)
    new, new_truth, _ = shops(6000, range(1, now), 3)
    old.loc[::50, "shop"], new.loc[::40, "shop"] = None, None
    model, both = hist(10).fit(old, truth + noise), pd.concat([old, new])
    stages = list(more(model, 2).fit(new, new_truth).staged_predict(both))
    assert_array_equal(stages[9], model.predict(both))


def test_a_rare_level_that_becomes_common_keeps_its_side_of_the_earlier_sets(first):
    new, truth, noise = shops(3000, range(40), 5)
    trees, table = first._model.trees, Table(X_TEST)
    extension, _ = extension_of(first, new, truth + noise)
    before, now = trees.schema.categories[0], extension.schema.categories[0]
    for at in 0, -1:  # with the earlier counts and means, only the sets differ
        now.features[at] = replace(
            before.features[at], values=np.resize(before.features[at].values, len(now.levels))
        )
    extension.schema = replace(extension.schema)  # which forgets the features that it had listed
    known = X_TEST["shop"].isin(trees.schema.categories[0].levels)
    assert extension.schema.native_levels.max() > trees.schema.native_levels.max()
    assert_array_equal(
        trees.extended(extension).apply(table, 1)[:, known], trees.apply(table, 1)[:, known]
    )


@every_estimator
def test_every_estimator_learns_a_declared_level(kind):
    X = pd.DataFrame({"k": pd.Categorical(list("abcd") * 100)})
    y, is_old = np.tile([0, 1, 1, 0], 100), X["k"].isin(["a", "b"])
    y[:12] = 1 - y[:12]
    model = more(build(kind, 3).fit(X[is_old], y[is_old]), 60).fit(X, y)
    a, b, c, d = scores(model, X[:4])
    assert min(b, c) > max(a, d) + (0 if is_classifier(model) else 0.3)


@pytest.mark.parametrize(
    ("kind", "argument"), [(LGBMRegressor, "init_model"), (XGBRegressor, "xgb_model")]
)
def test_compat_learns_new_levels(kind, argument):
    X, y = pd.DataFrame({"k": pd.Categorical(list("abcd") * 100)}), np.tile([0, 1, 5, -5], 100)
    earlier = kind().fit(X[y % 5 == y], y[y % 5 == y])
    assert_allclose(kind().fit(X, y, **{argument: earlier}).predict(X), y, atol=0.1)


def test_the_ranker_learns_new_levels():
    (old, old_truth, _), (new, truth, _) = shops(2000, range(9), 0), shops(2000, range(9, 99), 1)
    qid, model = np.arange(2000) // 20, fb.HistGradientBoostingRanker(max_iter=5)
    model.fit(old, np.digitize(old_truth - old["x"], [-1, 0, 1]), qid=qid)
    grades = np.digitize(truth - new["x"], [-1, 0, 1])
    assert np.corrcoef(more(model, 30).fit(new, grades, qid=qid).predict(new), grades)[0, 1] > 0.7


def test_a_level_in_place_of_nulls_is_learned_though_all_bins_are_as_before():
    y = np.tile([0, 1, 5, -5.0], 100)
    model = hist().fit(pd.DataFrame({"k": ["a", "b", None, None] * 100}), y)
    X = pd.DataFrame({"k": list("abcd") * 100})
    assert_allclose(more(model, 30).fit(X, y).predict(X), y, atol=0.1)


def test_a_new_grade_takes_its_place_in_the_order():
    def graded(rows, grades):
        return pd.DataFrame({"grade": pd.Categorical(list(rows) * 50, list(grades), ordered=True)})

    model = hist().fit(graded("yb", "yb"), [1, 3] * 50)
    model = more(model, 40).fit(graded("zymba", "zymbat"), [0, 1, 2, 3, 4] * 50)
    assert_allclose(model.predict(graded("zymbat", "zymbat"))[:6], [0, 1, 2, 3, 4, 4], atol=0.05)


def test_a_level_stays_one_however_the_next_file_types_it():
    codes = pd.DataFrame({"k": pd.Categorical([7, 8] * 100)})
    words = pd.DataFrame({"k": ["7", "8", "x"] * 100})
    model = more(hist().fit(codes, [1, 2] * 100), 30).fit(words, [1, 2, 5] * 100)
    assert len(model._model.trees.schema.categories[0].levels) == 3
    assert_array_equal(model.predict(codes[:2]), model.predict(words[:2]))
    assert_allclose(model.predict(words[:3]), [1, 2, 5], atol=0.05)


def test_a_column_of_another_type_is_not_taken_for_new_levels():
    model = hist(2).fit(pd.DataFrame({"k": ["a", "b"] * 50}), [0, 1] * 50)
    with pytest.raises(ValueError, match="held text during fit, but now holds numbers"):
        more(model, 2).fit(pd.DataFrame({"k": [0, 1] * 50}), [0, 1] * 50)


def test_dropped_trees_are_read_with_the_new_levels():
    old, truth, _ = shops(2000, range(10), 2)
    model = hist(10, drop_rate=0.4, skip_drop=0).fit(old, truth)
    expected = more(model, 10).fit(X, Y, eval_set=[(X_TEST, TRUTH_TEST)])
    (losses,) = next(iter(expected.evals_result_.values())).values()
    assert losses[-1] == pytest.approx(error(expected, X_TEST, TRUTH_TEST) / 2)
    resumed = more(more(model, 5).fit(X, Y), 5).fit(X, Y)
    assert_allclose(resumed.predict(X_TEST), expected.predict(X_TEST), atol=1e-9)


@each_family
def test_a_continued_fit_resumes_exactly_and_is_the_same_from_a_dataset(family):
    model, y = make(family, Y)
    weights = 1 + np.arange(len(X)) % 3
    model.fit(X[:4000], y[:4000], weights[:4000])
    batch = X[3000:6000], y[3000:6000], weights[3000:6000]
    expected = outputs(more(model, 4).fit(*batch), X_TEST)
    half = pickle.loads(pickle.dumps(more(model, 2).fit(*batch)))
    assert_array_equal(outputs(more(half, 2).fit(*batch), X_TEST), expected)
    binned = more(model, 4).set_params(n_jobs=2).fit(fb.Dataset(*batch, reference=model))
    assert_array_equal(outputs(binned, X_TEST), expected)
