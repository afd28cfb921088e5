"""The ranking kernel against slow references, and the ranker as it is used."""

import hashlib
import itertools
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn import config_context
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GroupKFold, cross_val_score

from fastboost import _kernels as kernels
from fastboost._data.targets import Targets
from fastboost._estimators.ranker import HistGradientBoostingRanker
from fastboost._objectives.ranking import CrossEntropyNdcg, LambdaMap, LambdaRank, Pairwise, Queries
from fastboost._parallel.threads import Team


def ranker(**options):
    return HistGradientBoostingRanker(**{"max_iter": 10, "random_state": 0, "n_jobs": 1, **options})


def searches(n_queries=60, seed=0):
    """Grades rise with the first three columns, but the third is the same throughout a query."""
    rng = np.random.default_rng(seed)
    qid = np.repeat(np.arange(n_queries), rng.integers(2, 50, n_queries))
    X = rng.normal(size=(len(qid), 4))
    X[:, 2] = rng.normal(size=n_queries)[qid]
    merit = X[:, 0] + 0.5 * X[:, 1] + X[:, 2] + 0.3 * rng.normal(size=len(qid))
    return X, np.digitize(merit, [0, 1, 2]), qid


X, Y, QID = searches()
X_TEST, Y_TEST, QID_TEST = TEST = searches(seed=1)


def queries_of(grades, qid, weights=None):
    targets = Targets(np.array(grades, float), 0, weights, 1.0, Team(1), qid=np.array(qid))
    return Queries(targets, "exponential")


def kernel_lambdas(queries, scores, kind=LambdaRank, truncation=30):
    stats = np.full((1, len(scores), 2), np.nan, np.float32)
    objective = kind(truncation_level=truncation)
    objective.row_pass(queries.targets, scores[None], stats=stats)
    return stats[0]


def average_precision(hits):
    return (hits * np.cumsum(hits) / np.arange(1, len(hits) + 1)).sum() / hits.sum()


def reference_lambdas(grades, scores, kind, truncation):
    """Of one query."""
    grades = np.minimum(grades, 1) if kind is LambdaMap else grades
    n, gains, order = len(grades), 2.0**grades - 1, np.argsort(-scores, kind="stable")
    discounts, stats, pulls = 1 / np.log2(np.arange(n) + 2), np.zeros((n, 2)), 0.0
    best, all_equal = (np.sort(gains)[::-1] * discounts)[:truncation].sum(), not np.ptp(scores)
    for first in range(n)[:truncation]:
        for second in range(first + 1, n):
            low, high = sorted(order[[first, second]], key=lambda row: grades[row])
            if grades[low] == grades[high]:
                continue
            swap = (gains[high] - gains[low]) * (discounts[first] - discounts[second]) / best
            if kind is LambdaMap:
                hits = grades[order]
                hits[[first, second]] = hits[[second, first]]
                swap = abs(average_precision(hits) - average_precision(grades[order]))
            stake, lead = 1 if kind is Pairwise else swap, scores[high] - scores[low]
            if not all_equal:
                stake /= 0.01 + abs(lead)
            wrong = np.exp(-np.logaddexp(0, lead))
            stats[high] += -stake * wrong, stake * wrong * (1 - wrong)
            stats[low] += stake * wrong, stake * wrong * (1 - wrong)
            pulls += 2 * stake * wrong
    return stats * (np.log1p(pulls) / np.log(2) / pulls if pulls else 1)


@pytest.mark.parametrize("kind", [LambdaRank, Pairwise, LambdaMap])
@pytest.mark.parametrize("truncation", [1, 30, None])
@pytest.mark.parametrize("spread", ["equal", "tied", "normal", "wide", "shifted"])
def test_gradients_match_the_reference(kind, truncation, spread):
    rng = np.random.default_rng(0)
    qid = rng.permutation(np.repeat(np.arange(9), [1, 2, 5, 15, 16, 17, 32, 33, 131]))
    grades, noise = rng.integers(0, 4, len(qid)) * (qid != 2), rng.normal(size=len(qid))
    scores = {
        "equal": 0 * noise,
        "tied": noise.round(),
        "normal": noise,
        "wide": 300 * noise,
        "shifted": 1e9 + noise,
    }[spread]
    weights = rng.uniform(0.1, 1, len(qid))
    stats = kernel_lambdas(queries_of(grades, qid, weights), scores, kind, truncation)
    for query in range(9):
        rows = qid == query
        expected = reference_lambdas(grades[rows], scores[rows], kind, truncation)
        expected *= weights[rows, None]
        assert_allclose(stats[rows], expected, atol=1e-4 * np.abs(expected).max() + 1e-12)


def test_xendcg_follows_its_series():
    rng = np.random.default_rng(0)
    qid = rng.permutation(np.repeat(np.arange(4), [1, 2, 7, 90]))
    grades, scores = (
        rng.integers(20, 24, len(qid)),
        rng.normal(size=len(qid)),
    )  # which drown the noise
    weights = rng.uniform(0.1, 1, len(qid))
    stats = kernel_lambdas(queries_of(grades, qid, weights), scores, CrossEntropyNdcg)
    assert not stats[qid == 0].any()
    for rows in (qid == query for query in range(1, 4)):
        shares, gains = softmax(scores[rows]), 2.0 ** grades[rows]
        gradient, step = shares - gains / gains.sum(), np.outer(shares, 1 / (1 - shares))
        np.fill_diagonal(step, 0)
        series = gradient + step @ gradient + step @ step @ gradient
        expected = np.c_[series, shares * (1 - shares)] * weights[rows, None]
        assert_allclose(stats[rows], expected, atol=1e-5)


def test_xendcg_draws_uniform_noise_anew_at_each_score():
    queries = queries_of(np.tile([0, 20], 2000), np.arange(4000) // 2)
    # Beside a huge gain and a score far below, a row's gradient shows its own gain alone.
    first, second = (
        kernel_lambdas(queries, np.tile([-40.0, 0], 2000) + shift, CrossEntropyNdcg)[::2, 0]
        for shift in (0, 0.5)
    )
    assert_allclose(np.sort(first / first.min()), np.linspace(0, 1, 2000), atol=0.05)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.1


@pytest.mark.parametrize("loss", ["lambdamap", "xendcg"])
def test_the_other_losses_learn_alike_on_any_threads_and_across_a_warm_start(loss):
    X, y, qid = searches(400)
    whole = ranker(loss=loss, early_stopping=False, verbose=1).fit(X, y, qid=qid)
    parts = ranker(loss=loss, early_stopping=False, warm_start=True, n_jobs=2, max_iter=4)
    parts.fit(X, y, qid=qid).set_params(max_iter=10).fit(X, y, qid=qid)
    assert_array_equal(parts.predict(X), whole.predict(X))
    assert whole.score(*TEST) > 0.88


@pytest.mark.parametrize("cutoff", [1, 10, 10**30, None])
def test_ndcg_matches_scikit_learn(cutoff):
    rng = np.random.default_rng(0)
    qid = rng.permutation(np.repeat(np.arange(5), [9, 32, 64, 65, 1500]))
    grades, scores = rng.uniform(0, 4, len(qid)), rng.normal(size=len(qid)).round(1)
    k = cutoff and min(cutoff, 2000)
    expected = [ndcg_score([2 ** grades[qid == q] - 1], [scores[qid == q]], k=k) for q in range(5)]
    assert queries_of(grades, qid).measure(scores, cutoff) == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("cutoff", [1, 3, 5, None])
def test_average_precision_is_the_mean_over_all_orders_of_ties(cutoff):
    grades, scores = np.array([0, 2, 1, 0, 1, 1]), np.array([3.0, 2, 2, 2, 3, -1])
    values = []
    for order in map(list, itertools.permutations(range(6))):
        if (np.diff(scores[order]) <= 0).all():
            hits = grades[order] > 0
            precisions = hits * np.cumsum(hits) / np.arange(1, 7)
            values.append(precisions[:cutoff].sum() / min(hits.sum(), cutoff or 6))
    found = queries_of(grades, 0 * grades).measure(scores, cutoff, precision=True)
    assert found == pytest.approx(np.mean(values))


def test_queries_count_by_their_mean_weight_and_as_one_if_nothing_is_relevant():
    queries = queries_of([0, 1, 0, 0, 0], [0, 0, 1, 1, 1], np.array([0.5, 1, 0.25, 0.25, 0.25]))
    assert queries.measure(np.array([1.0, 0, 0, 1, 2]), 1) == 0.25


def test_one_huge_query():
    rng = np.random.default_rng(0)
    grades, scores = rng.integers(0, 3, 300_000), rng.normal(size=300_000)
    queries = queries_of(grades, 0 * grades)
    gradients = kernel_lambdas(queries, scores)[:, 0].astype(float)
    assert gradients[grades == 0].min() > 0 > gradients[grades == 2].max()
    assert abs(gradients.sum()) < 1e-4 * np.abs(gradients).sum()
    expected = ndcg_score([2.0**grades - 1], [scores], ignore_ties=True)
    assert queries.measure(scores, None) == pytest.approx(expected, rel=1e-10)


def fingerprint(n_jobs):
    X, y, qid = searches(300)
    model = ranker(n_jobs=n_jobs, early_stopping=True).fit(X, y + 0.3, qid=qid)
    parts = model.predict(X), model.train_score_, model.validation_score_
    return hashlib.sha256(np.concatenate(parts)).hexdigest()


def test_same_bits_at_any_thread_count():
    assert fingerprint(1) == fingerprint(2) == fingerprint(3)


@pytest.mark.parametrize("level", [level for level in kernels.LEVELS if level != kernels.LEVEL])
def test_same_bits_at_any_cpu_level(level):
    code = f"import runpy; print(runpy.run_path({__file__!r})['fingerprint'](1))"
    environment = {**os.environ, "FASTBOOST_CPU": level}
    output = subprocess.check_output([sys.executable, "-P", "-c", code], env=environment, text=True)
    assert output.split()[-1] == fingerprint(1)


@pytest.mark.parametrize("loss", ["lambdarank", "pairwise"])
def test_learns_what_orders_a_query(loss):
    model = ranker(loss=loss, max_iter=30).fit(X, Y, qid=QID)
    assert model.score(*TEST) > 0.93
    assert list(np.argsort(-model.feature_importances_)[:2]) == [0, 1]
    stages = list(model.staged_predict(X_TEST))
    assert len(stages) == model.n_iter_ == 30
    assert_array_equal(stages[-1], pickle.loads(pickle.dumps(model)).predict(X_TEST))


def test_first_trees_are_lightgbms():
    lightgbm = pytest.importorskip("lightgbm")
    coarse = X.round()
    theirs = lightgbm.LGBMRanker(
        n_estimators=3, num_leaves=4, min_data_in_bin=1, verbose=-1, n_jobs=1
    )
    theirs.fit(coarse, Y, group=np.bincount(QID))
    ours = ranker(max_iter=3, max_leaf_nodes=4).fit(coarse, Y, qid=QID)
    assert_allclose(ours.predict(coarse), theirs.predict(coarse), atol=1e-4)


@pytest.mark.parametrize(("loss", "objective"), [("lambdarank", "ndcg"), ("pairwise", "pairwise")])
def test_first_trees_are_xgboosts_at_half_the_rate(loss, objective):
    xgboost = pytest.importorskip("xgboost", minversion="3.0")
    coarse = X.round().clip(-1, 1)
    theirs = xgboost.XGBRanker(
        objective=f"rank:{objective}", n_estimators=3, max_depth=2, learning_rate=0.2, n_jobs=1
    ).fit(coarse, Y, qid=QID)
    ours = ranker(loss=loss, max_iter=3, max_depth=2, l2_regularization=0.5, truncation_level=32)
    assert_allclose(ours.fit(coarse, Y, qid=QID).predict(coarse), theirs.predict(coarse), atol=1e-5)


@pytest.mark.parametrize(
    "qid",
    [-7 * QID, QID + 2**62, QID / 3, QID.astype(str), pd.Categorical(QID.astype(str)), list(QID)],
    ids=["negative", "large", "float", "text", "categorical", "list"],
)
def test_query_labels_do_not_matter(qid):
    expected = ranker(early_stopping=True).fit(X, Y, qid=QID).predict(X)
    assert_array_equal(ranker(early_stopping=True).fit(X, Y, qid=qid).predict(X), expected)


def test_queries_may_be_interleaved():
    order = np.argsort(np.arange(len(QID)) - np.searchsorted(QID, QID), kind="stable")
    model = ranker().fit(X[order], Y[order], qid=QID[order])
    assert_array_equal(model.predict(X), ranker().fit(X, Y, qid=QID).predict(X))
    assert model.score(X[order], Y[order], QID[order]) == model.score(X, Y, QID)


def test_rows_of_zero_weight_are_left_out():
    weights = np.random.default_rng(0).integers(0, 3, len(Y)) * (QID % 7 > 0)
    kept = weights > 0
    full = ranker(early_stopping=True).fit(X, Y, weights, qid=QID)
    part = ranker(early_stopping=True).fit(X[kept], Y[kept], weights[kept], qid=QID[kept])
    assert_array_equal(full.predict(X), part.predict(X))
    assert full.score(X, Y, QID, weights) == full.score(X[kept], Y[kept], QID[kept], weights[kept])


def test_label_gain():
    def predictions(y, label_gain):
        return ranker(label_gain=label_gain).fit(X, y, qid=QID).predict(X)

    expected = predictions(Y, "exponential")
    assert_array_equal(predictions(Y, [0, 1, 3, 7]), expected)
    assert_array_equal(predictions(2**Y - 1, "linear"), expected)
    assert not np.allclose(predictions(Y, "linear"), expected)


def test_pairwise_sees_only_the_order_of_grades():
    model = ranker(loss="pairwise", label_gain="linear")
    expected = model.fit(X, Y, qid=QID).predict(X)
    assert_array_equal(model.fit(X, 1e12 + Y**3, qid=QID).predict(X), expected)


def test_eval_sets_record_each_stage():
    def first_mean(y, scores, qid, sample_weight):
        return np.average(scores[qid == 0], weights=sample_weight[qid == 0])

    weights, offset = 1.0 + QID_TEST % 3, X_TEST[:, 3]
    model = ranker(ndcg_at=3, eval_metric=["loss", "ndcg", "ndcg@3", "map", "map@2", first_mean])
    model.fit(X, Y, qid=QID, eval_set={"test": (*TEST, weights, offset)})
    history, queries = model.evals_result_["test"], queries_of(Y_TEST, QID_TEST, weights / 4)
    assert history["ndcg@3"][-1] == pytest.approx(model.score(*TEST, weights, offset))
    assert_allclose(history["loss"], 1 - np.array(history["ndcg@3"]))
    for stage, scores in enumerate(model.staged_predict(X_TEST, offset)):
        assert history["ndcg"][stage] == pytest.approx(queries.measure(scores, None))
        assert history["map"][stage] == pytest.approx(queries.measure(scores, None, True))
        assert history["map@2"][stage] == pytest.approx(queries.measure(scores, 2, True))
        assert history["first_mean"][stage] == pytest.approx(scores[QID_TEST == 0].mean())


def own_score(model, X, y, qid):
    return model.score(X, y, qid)


@pytest.mark.parametrize("scoring", ["loss", None, "ndcg@10", own_score])
def test_early_stopping_keeps_the_best_stage(scoring):
    model = ranker(max_iter=200, n_iter_no_change=3, keep_best=True, scoring=scoring)
    model.fit(X, Y, qid=QID, X_val=X_TEST, y_val=Y_TEST, qid_val=QID_TEST)
    shift = scoring == "loss"
    assert model.n_iter_ == model.validation_score_.argmax() < 100
    assert model.validation_score_[-1] + shift == pytest.approx(model.score(*TEST))
    assert model.train_score_[-1] + shift == pytest.approx(model.score(X, Y, QID))


def test_early_stopping_holds_out_whole_queries():
    seen = []

    def note(model, X, y, qid):
        seen.append(set(qid))
        return 0.0

    order = np.random.default_rng(0).permutation(len(Y))
    model = ranker(max_iter=1, early_stopping=True, validation_fraction=0.25, scoring=note)
    model.fit(X[order], Y[order], qid=QID[order])
    assert (len(seen[0]), len(seen[1]), len(seen[0] | seen[1])) == (15, 45, 60)


def test_callbacks_and_target_error_end_training():
    stop = [lambda progress: progress.n_stages == 3]
    assert ranker().fit(X, Y, qid=QID, callbacks=stop).n_iter_ == 3
    model = ranker(max_iter=100, target_error=0.02).fit(X, Y, qid=QID)
    assert model.n_iter_ < 100
    assert model.score(X, Y, QID) >= 0.98


@pytest.mark.parametrize("early_stopping", [False, True])
def test_warm_start_continues_the_same_fit(early_stopping):
    options = {"subsample": 0.7, "early_stopping": early_stopping}
    model = ranker(max_iter=4, warm_start=True, **options).fit(X, Y, qid=QID)
    model.set_params(max_iter=10).fit(X, Y, qid=QID)
    whole = ranker(**options).fit(X, Y, qid=QID)
    assert_array_equal(model.predict(X), whole.predict(X))
    assert_array_equal(model.validation_score_, whole.validation_score_)


def test_offsets_stand_for_an_earlier_model():
    offset = ranker(max_iter=4).fit(X, Y, qid=QID).predict(X)
    rest = ranker(max_iter=6).fit(X, Y, qid=QID, offset=offset)
    assert_allclose(rest.predict(X, offset), ranker().fit(X, Y, qid=QID).predict(X), atol=1e-12)


@pytest.mark.parametrize("min_hessian", [None, 0])
def test_monotone_constraints_hold(min_hessian):
    model = ranker(monotonic_cst=[1, 0, 0, -1], min_hessian=min_hessian, min_samples_leaf=2)
    model.fit(X, Y, qid=QID)
    for column, direction in ((0, 1), (3, -1)):
        rises = model.predict(X + 0.5 * np.eye(4)[column]) - model.predict(X)
        assert (direction * rises).min() >= 0
        assert rises.any()


def test_data_frames_with_text_and_missing_values():
    frame = pd.DataFrame({"kind": np.array(list("dacb"))[Y], "x": np.where(Y, X[:, 3], np.nan)})
    # The first trees also split on the noise in x, which leaves the middle grades overlapping.
    model = ranker(max_iter=40).fit(frame, pd.Series(Y), qid=pd.Series(QID).astype(str))
    assert model.score(frame, Y, QID) == pytest.approx(1)
    assert list(model.feature_names_in_) == ["kind", "x"]


@pytest.mark.parametrize(("y", "qid"), [(0 * Y, QID), (0 * Y + 2, QID), (Y, np.arange(len(Y)))])
def test_nothing_to_learn(y, qid):
    model = ranker(monotonic_cst=[1, 0, 0, 0]).fit(X, y, qid=qid)
    assert not model.predict(X).any()
    assert model.score(X, y, qid) == pytest.approx(1)


def test_cross_validation_routes_the_queries():
    with config_context(enable_metadata_routing=True):
        model = ranker().set_fit_request(qid=True).set_score_request(qid=True)
        scores = cross_val_score(model, X, Y, cv=GroupKFold(2), params={"qid": QID, "groups": QID})
    assert scores.min() > 0.9


@pytest.mark.parametrize(
    ("options", "inputs", "message"),
    [
        ({}, {"qid": None}, "qid is required"),
        ({}, {"qid": QID[1:]}, "inconsistent.*: qid.shape"),
        ({}, {"qid": np.where(Y, QID, np.nan)}, "qid contains NaN"),
        ({}, {"qid": np.array(["a", *QID[1:]], object)}, "qid mixes labels"),
        ({}, {"y": Y - 1}, "grades of 0 or more"),
        ({}, {"y": Y * 20}, "label_gain='linear'"),
        ({"label_gain": [0, 1]}, {}, "lists 2 gains"),
        ({"label_gain": [0, 1, 2, 3]}, {"y": Y / 2}, "whole numbers"),
        ({"label_gain": [0, 2, 1, 3]}, {}, "never fall"),
        ({"label_gain": [0, 1, 2, np.inf]}, {}, "finite"),
        ({"label_gain": ["a"]}, {}, "label_gain must list"),
        ({}, {"X_val": X, "y_val": Y}, "qid_val is required"),
        ({}, {"qid_val": QID}, "X_val was not provided"),
        ({}, {"eval_set": [(X, Y)]}, r"must be \(X, y, qid\)"),
        ({}, {"eval_set": (X, Y, QID[1:])}, "inconsistent.*'s qid.shape"),
        ({"eval_metric": "ndcg@0"}, {"eval_set": [TEST]}, "ranker's metric"),
        ({"scoring": "r2", "early_stopping": True}, {}, "ranker's metric"),
        ({"early_stopping": True}, {"qid": 0 * QID}, "of 1 queries"),
    ],
)
def test_bad_input(options, inputs, message):
    with pytest.raises(ValueError, match=message):
        ranker(**options).fit(**{"X": X, "y": Y, "qid": QID, **inputs})
