"""What the mathematics says of every estimator and loss, whatever the data.

Models are compared on their training rows. Splits that part those rows alike can tie, so rounding
may choose between them, and only other rows would see the difference.
"""

from functools import cache

import numpy as np
import pytest
from every_loss import CLASSIFIERS, LEARNERS, REGRESSORS, build, held_out_loss, predictions
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from searching import examples
from sklearn.metrics import ndcg_score

import fastboost as fb
from fastboost import compat

N, STAGES, MOST_STAGES = 601, 8, 400
_rng = np.random.default_rng(0)
ALL_X = _rng.normal(size=(4 * N, 4))
SIGNAL = ALL_X[:, 0] + np.sin(2 * ALL_X[:, 1]) / 2 + _rng.normal(0, 0.25, 4 * N)
X, WEIGHTS = ALL_X[:N], _rng.uniform(0.3, 3, N)
_amounts = np.ceil(4096 * np.exp(SIGNAL / 2)) / 4096  # few digits, so that shifts are exact

# The rows after the first N are held out.
AMOUNTS = {
    "plain": _amounts,
    "whole": np.ceil(2 * _amounts),
    "zero-heavy": np.where(ALL_X[:, 0] > 0.25, _amounts, 0),
    "nearly all zero": np.where(ALL_X[:, 0] > 1.4, _amounts, 0),
    "capped": np.where(ALL_X[:, 0] > -0.25, 2, np.minimum(_amounts, 2)),
}
CLASSES = {
    "two": np.digitize(SIGNAL, [0]),
    "rare": np.digitize(SIGNAL, [1.8]),
    "three": np.digitize(SIGNAL, [-0.5, 0.7]),
}
TARGETS = AMOUNTS | CLASSES

EXACT = {name: learner for name, learner in REGRESSORS.items() if learner.exact}
UNIT_FREE = [name for name, learner in EXACT.items() if not learner.fixed_delta]
ADDITIVE = [name for name, learner in EXACT.items() if not learner.log_link]
weighted_or_not = pytest.mark.parametrize("weighted", [False, True], ids=["equal", "weighted"])


def suits(name, target):
    if name in CLASSIFIERS:
        return target in CLASSES and (name, target) != ("gradient exponential", "three")
    return target in AMOUNTS and (AMOUNTS[target].min() > 0 or not LEARNERS[name].needs_positive)


def cases(names, targets=TARGETS):
    pairs = [(name, target) for name in names for target in targets if suits(name, target)]
    return pytest.mark.parametrize(("name", "target"), pairs)


def fitted(name, y, weights=None):
    return predictions(build(name, STAGES).fit(X, y, sample_weight=weights), X)


@cache
def reference(name, target, weighted):
    return fitted(name, TARGETS[target][:N], WEIGHTS if weighted else None)


def assert_same(got, expected):
    assert_allclose(got, expected, rtol=0, atol=1e-4)


@cases(ADDITIVE)
def test_negating_y_mirrors_the_model(name, target):
    """Uneven weights make every median and quantile unique."""
    mirrored = fitted(LEARNERS[name].mirror or name, -TARGETS[target][:N], WEIGHTS)
    assert_same(-mirrored, reference(name, target, True))


@cases(ADDITIVE)
def test_negating_y_mirrors_the_model_without_weights(name, target):
    """A median may be anywhere between two rows, so then only the loss must be about the same."""
    y, learner = TARGETS[target][:N], LEARNERS[name]
    mirrored, expected = -fitted(learner.mirror or name, -y), reference(name, target, False)
    if learner.takes_quantiles:
        assert learner.score(y, mirrored) == pytest.approx(learner.score(y, expected), rel=0.05)
    else:
        assert_same(mirrored, expected)


@cases(CLASSIFIERS)
def test_swapping_two_classes_swaps_their_probabilities(name, target):
    y = TARGETS[target][:N]
    swap = np.array([1, 0, 2])[: y.max() + 1]
    assert_same(fitted(name, swap[y], WEIGHTS)[:, swap], reference(name, target, True))


@cases(ADDITIVE)
def test_shifting_y_shifts_the_model(name, target):
    for shift, weighted in (-3, True), (2**20, False):
        shifted = fitted(name, TARGETS[target][:N] + shift, WEIGHTS if weighted else None)
        assert_same(shifted - shift, reference(name, target, weighted))


@cases(UNIT_FREE)
def test_scaling_y_scales_the_model(name, target):
    for scale, weighted in (1e-12, True), (1e15, False):
        scaled = fitted(name, TARGETS[target][:N] * scale, WEIGHTS if weighted else None)
        assert_same(scaled / scale, reference(name, target, weighted))


@cases(LEARNERS, ["plain", "zero-heavy", *CLASSES])
def test_scaling_weights_changes_nothing(name, target):
    y = TARGETS[target][:N]
    assert_same(fitted(name, y, 1e-12 * WEIGHTS), reference(name, target, True))
    assert_same(fitted(name, y, np.full(N, 1e12)), reference(name, target, False))


@examples(150)
@given(
    name=st.sampled_from([name for name in UNIT_FREE if name in ADDITIVE]),
    values=st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=6),
    y_power=st.integers(-100, 100),
    weight_power=st.integers(-100, 100),
)
def test_any_tied_target_in_any_binary_unit(name, values, y_power, weight_power):
    """Powers of two change no digit, so not even a tie may fall the other way."""
    y = np.array(values, float)[(2 * SIGNAL[:N]).astype(int) % len(values)]
    scaled = fitted(name, np.ldexp(y, y_power), np.ldexp(WEIGHTS, weight_power))
    expected = fitted(name, y, WEIGHTS)
    assert_allclose(np.ldexp(scaled, -y_power), expected, rtol=0, atol=1e-6 * np.abs(y).max())


def stopping_stage(name, y, weights):
    """Under a quick rate and little patience. The wrappers set no rows aside themselves."""
    family = name.split()[0]
    if family == "auto":
        return build(name).fit(X, y, weights).leaderboard_["stages"].mean()
    model = build(name, MOST_STAGES, learning_rate=0.5)
    if family not in ("lgbm", "xgb"):
        model.set_params(n_iter_no_change=3, validation_fraction=0.25)
        model.set_params(**({"early_stopping": True} if hasattr(model, "max_iter") else {}))
        model.fit(X, y, sample_weight=weights)
        return model.n_iter_ if hasattr(model, "max_iter") else len(model.estimators_)
    train, held = slice(450), slice(450, None)
    rows = {"sample_weight": weights[train], "eval_set": [(X[held], y[held])]}
    if family == "lgbm":
        model.set_params(early_stopping_round=3)
        model.fit(X[train], y[train], **rows, eval_sample_weight=[weights[held]])
        return model.best_iteration_
    model.set_params(early_stopping_rounds=3)
    model.fit(X[train], y[train], **rows, sample_weight_eval_set=[weights[held]], verbose=False)
    return model.best_iteration


@cases(LEARNERS, ["plain", "zero-heavy", "two", "three"])
def test_the_stopping_stage_ignores_units_origin_and_sign(name, target):
    y, learner = TARGETS[target][:N], LEARNERS[name]
    changes = {"light weights": (name, y, WEIGHTS / 2**40)}
    if name in UNIT_FREE:
        changes |= {"small": (name, y / 2**40, WEIGHTS), "large": (name, y * 2**40, WEIGHTS)}
    if name in ADDITIVE:
        changes["shifted"] = name, y + 1024, WEIGHTS
        changes["negated"] = learner.mirror or name, -y, WEIGHTS
    expected = stopping_stage(name, y, WEIGHTS)
    assert expected < MOST_STAGES
    stages = {change: stopping_stage(*arguments) for change, arguments in changes.items()}
    assert stages == dict.fromkeys(changes, expected)


@weighted_or_not
@pytest.mark.parametrize("target", AMOUNTS)
@pytest.mark.parametrize(
    ("name", "keyword", "parameters"),
    [
        ("hist squared", "offset", {}),
        ("hist squared", "offset", {"early_stopping": True, "learning_rate": 0.5}),
        ("hist absolute", "offset", {}),
        ("hist huber", "offset", {}),
        ("hist high", "offset", {}),
        ("lgbm squared", "init_score", {}),
        ("xgb squared", "base_margin", {}),
    ],
)
def test_an_offset_is_the_same_as_subtracting_it(name, keyword, parameters, target, weighted):
    y, offset, weights = AMOUNTS[target][:N], np.round(4 * X[:, 2]), WEIGHTS if weighted else None
    stages = MOST_STAGES if parameters else STAGES

    def fit(y, offset):
        model = build(name, stages, **parameters)
        return model.fit(X, y, sample_weight=weights, **{keyword: offset})

    # Given any offset, LightGBM and XGBoost start from it and not from the mean.
    subtracted = fit(y - offset, None if keyword == "offset" else np.zeros(N))
    at_zero = {} if keyword == "init_score" else {keyword: np.zeros(N)}
    assert_same(fit(y, offset).predict(X, **at_zero), subtracted.predict(X, **at_zero))


def best_constant_loss(name, y):
    score = LEARNERS[name].score
    if name in CLASSIFIERS:
        return score(y, np.tile(np.bincount(y) / len(y), (len(y), 1)))
    bounds = max(y.min(), 1e-9), y.max()
    return minimize_scalar(lambda value: score(y, np.full(len(y), value)), bounds=bounds).fun


@weighted_or_not
@cases(LEARNERS)
def test_held_out_loss_beats_the_best_constant(name, target, weighted):
    y = TARGETS[target]
    model = build(name, 30).fit(X, y[:N], sample_weight=WEIGHTS if weighted else None)
    assert held_out_loss(name, model, ALL_X[N:], y[N:]) < 0.8 * best_constant_loss(name, y[N:])


@pytest.mark.parametrize(
    "name", [name for name in REGRESSORS if name.endswith(("poisson", "tweedie"))]
)
def test_a_default_fit_beats_the_best_constant_when_zeros_are_partly_chance(name):
    """Under a log link, a run of zeros pulls the raw score down without end."""
    y, n = np.where(SIGNAL > 1, _amounts, 0), 2 * N
    model = build(name).fit(ALL_X[:n], y[:n])
    assert held_out_loss(name, model, ALL_X[n:], y[n:]) < best_constant_loss(name, y[n:])


@pytest.mark.parametrize(
    "name", [name for name, learner in REGRESSORS.items() if learner.takes_quantiles]
)
def test_robust_losses_beat_the_best_constant_despite_outliers(name):
    y = AMOUNTS["plain"]
    corrupted = np.where(np.arange(N) % 100 == 0, 1e9, y[:N])
    parameters = {"hist": {"early_stopping": True}, "xgb": {"min_child_weight": 1, "reg_lambda": 1}}
    model = build(name, 30, **parameters.get(name.split()[0], {})).fit(X, corrupted)
    assert held_out_loss(name, model, ALL_X[N:], y[N:]) < 0.8 * best_constant_loss(name, y[N:])


@pytest.mark.parametrize(
    "kind", [fb.HistGradientBoostingRanker, compat.LGBMRanker, compat.XGBRanker]
)
def test_rankers_beat_a_constant_and_ignore_how_queries_are_numbered(kind):
    grades, queries = CLASSES["three"], np.arange(600) // 20

    def scores(queries):
        sizes = np.unique(queries, return_counts=True)[1]
        grouping = {"group": sizes} if kind is compat.LGBMRanker else {"qid": queries}
        model = kind(random_state=0, n_jobs=1).fit(X[:600], grades[:600], **grouping)
        return model.predict(ALL_X[600:2400]).reshape(-1, 20)

    held_out, got = grades[600:2400].reshape(-1, 20), scores(queries)
    assert 1 - ndcg_score(held_out, got) < (1 - ndcg_score(held_out, 0 * got)) / 2
    assert_same(scores(1000 + 7 * queries), got)
