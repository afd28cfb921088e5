"""Early stopping goes by the right number."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import fastboost
from fastboost import GradientBoostingRegressor, compat
from fastboost import HistGradientBoostingClassifier as Classifier
from fastboost import HistGradientBoostingRegressor as Regressor

rng = np.random.default_rng(0)
X, X_NEW = rng.normal(size=(2, 4000, 4))
NOISE = rng.normal(size=4000)


def signal(X):
    return X[:, 0] + X[:, 1] * X[:, 2]


def stopping(family, loss, **options):
    if family == "hist":
        return Regressor(loss, early_stopping=True, random_state=0, **options)
    return GradientBoostingRegressor(
        loss=loss, n_iter_no_change=10, min_samples_leaf=20, random_state=0, **options
    )


families = pytest.mark.parametrize("family", ["hist", "gradient"])


@families
@pytest.mark.parametrize("wild", [1e9, -1e15, 3e38])
@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_wild_targets_do_not_end_a_robust_fit(family, loss, wild):
    y = np.where(np.arange(4000) % 50 == 0, wild, signal(X) + NOISE / 4)
    assert stopping(family, loss).fit(X, y).score(X_NEW, signal(X_NEW)) > 0.7


@families
def test_a_constant_term_of_the_loss_changes_nothing(family):
    class Squared:
        def __init__(self, constant):
            self.constant = constant

        def loss(self, y, raw):
            return (raw - y) ** 2 / 2 + self.constant

        def gradient(self, y, raw):
            return raw - y

    plain, shifted = (stopping(family, Squared(c)).fit(X, signal(X) + NOISE) for c in (0, 1e8))
    assert_array_equal(plain.predict(X), shifted.predict(X))


def test_one_huge_effect_does_not_end_the_learning_of_small_ones():
    def target(X):
        return 1000 * (X[:, 3] > 0) + X[:, 0]

    model = stopping("gradient", "squared_error", n_estimators=200)
    model.fit(X.round(1), target(X.round(1)))
    assert np.std(model.predict(X_NEW.round(1)) - target(X_NEW.round(1))) < 0.1


TWO_TARGETS = np.c_[100 * X[:, 3] + 1000 * NOISE, signal(X)]


def test_each_target_stops_as_it_would_alone():
    joint = stopping("hist", "squared_error").fit(X, TWO_TARGETS)
    alone = [stopping("hist", "squared_error").fit(X, y) for y in TWO_TARGETS.T]
    assert alone[0].n_iter_ < alone[1].n_iter_ == joint.n_iter_
    assert_allclose(joint.predict(X_NEW).T, [m.predict(X_NEW) for m in alone], atol=1e-3)


def test_a_warm_start_remembers_which_targets_have_stopped(tmp_path):
    stopping("hist", "squared_error", max_iter=50).fit(X, TWO_TARGETS).save(tmp_path / "model")
    resumed = fastboost.load(tmp_path / "model").set_params(warm_start=True, max_iter=100)
    unbroken = stopping("hist", "squared_error").fit(X, TWO_TARGETS)
    assert_array_equal(resumed.fit(X, TWO_TARGETS).predict(X), unbroken.predict(X))


@families
def test_stopping_starts_afresh_on_new_rows(family):
    model = stopping(family, "squared_error", warm_start=True).fit(X, X[:, 0] + NOISE)
    model.set_params(**{"max_iter" if family == "hist" else "n_estimators": 300})
    y = X_NEW[:, 0] + 3 * X_NEW[:, 1]
    assert model.fit(X_NEW, y).score(X_NEW, y) > 0.95


@pytest.mark.parametrize("class_weight", ["balanced", {True: 20}])
def test_class_weights_apply_to_x_val(class_weight):
    y, y_val = (rng.random(4000) < expit(rows[:, 0] - 3) for rows in (X, X_NEW))
    factors = [1, 20] if isinstance(class_weight, dict) else len(y) / 2 / np.bincount(y)
    by_class = Classifier(class_weight=class_weight).fit(X, y, X_val=X_NEW, y_val=y_val)
    by_row = Classifier().fit(
        X, y, np.take(factors, y), X_val=X_NEW, y_val=y_val,
        sample_weight_val=np.take(factors, y_val),
    )  # fmt: skip
    assert_allclose(by_class.validation_score_, by_row.validation_score_)


@pytest.mark.parametrize(
    "arguments, absent",
    [
        ({"offset": NOISE, "X_val": X, "y_val": NOISE}, "offset_val"),
        ({"offset_val": NOISE, "X_val": X, "y_val": NOISE}, "offset"),
        ({"offset": NOISE, "eval_set": [(X, NOISE)]}, "'s offset"),
    ],
)
def test_validation_rows_need_their_offsets(arguments, absent):
    with pytest.raises(ValueError, match=f"{absent} was not provided"):
        Regressor().fit(X, X[:, 0], **arguments)


@pytest.mark.parametrize(
    "kind, name", [(compat.LGBMRegressor, "init_score"), (compat.XGBRegressor, "base_margin")]
)
def test_so_do_those_of_compat(kind, name):
    with pytest.raises(ValueError, match="not provided"):
        kind().fit(X, X[:, 0], eval_set=[(X_NEW, NOISE)], **{name: NOISE})


def test_a_score_of_nan_is_an_error():
    with pytest.raises(ValueError, match="NaN"):
        Regressor(early_stopping=True, scoring=lambda *_: np.nan).fit(X, NOISE)


def test_a_sets_name_is_not_a_format_string():
    with pytest.raises(ValueError, match=r"eval_set\['\{k\}'\]'s y"):
        Regressor(max_iter=1).fit(X, NOISE, eval_set={"{k}": (X, NOISE[1:])})
