"""What callbacks, monitors and scorers are handed while a fit runs."""

import pickle
import pickletools

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, LogisticRegression

import fastboost as fb
from fastboost import compat
from fastboost._model.forest import Forest

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 3))
Y = X[:, 0] + X[:, 1] * X[:, 2]


def test_the_estimator_that_a_callback_takes_never_changes():
    taken = []
    model = fb.GradientBoostingRegressor(n_estimators=5)
    model.fit(X, Y, callbacks=[lambda progress: taken.append(progress.estimator)])
    for n, (early, predictions) in enumerate(zip(taken, model.staged_predict(X), strict=True), 1):
        assert early.n_estimators_ == len(early.train_score_) == n
        assert_array_equal(early.predict(X), predictions)


def test_a_monitor_that_reads_only_scores_never_joins_the_trees(monkeypatch):
    joins, join = [], Forest.join
    monkeypatch.setattr(Forest, "join", lambda forests: joins.append(len(forests)) or join(forests))
    seen = []
    model = fb.GradientBoostingRegressor(n_estimators=50)
    model.fit(X, Y, monitor=lambda i, so_far, _: seen.append(so_far.train_score_[i]))
    assert seen == model.train_score_.tolist()
    assert sum(joins) <= 52


@pytest.mark.parametrize("kind", [fb.GradientBoostingRegressor, fb.AdaBoostRegressor])
def test_the_views_of_the_trees_are_made_once_for_each_fit(kind):
    model = kind(n_estimators=3).fit(X, Y)
    assert model.estimators_ is model.estimators_
    assert len(model.set_params(n_estimators=4).fit(X, Y).estimators_) == 4


def test_stopping_a_median_early_needs_no_room_for_unused_stages():
    model = fb.AdaBoostRegressor(n_estimators=10**7, n_iter_no_change=2, random_state=0)
    assert model.fit(np.tile(X, (50, 1)), np.tile(Y, 50)).n_estimators_ < 100


@pytest.mark.parametrize("rare_rows", [1, 3])
@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc_ovr", "roc_auc_ovo_weighted"])
def test_a_rare_class_breaks_no_scorer(scoring, rare_rows):
    X = rng.normal(size=(12_000, 2))
    y = np.where(np.arange(12_000) < rare_rows, 2, X[:, 0] > 0)
    model = fb.HistGradientBoostingClassifier(scoring=scoring, max_iter=2, random_state=0)
    assert np.isfinite(model.fit(X, y).validation_score_).all()


def test_nor_does_a_class_that_x_val_lacks():
    y = np.digitize(Y, [0, 2])
    validation = {"X_val": X[y < 2], "y_val": y[y < 2]}
    by_scorer, by_loss = (
        fb.HistGradientBoostingClassifier(scoring=scoring, max_iter=3).fit(X, y, **validation)
        for scoring in ("neg_log_loss", "loss")
    )
    assert_allclose(by_scorer.validation_score_, by_loss.validation_score_)


@pytest.mark.parametrize(
    "model, y",
    [
        (fb.AdaBoostClassifier(LogisticRegression(), learning_rate=0.3), np.digitize(Y, [0, 1])),
        (fb.AdaBoostClassifier(LogisticRegression(), algorithm="real"), Y > 0),
        (fb.LogitBoostClassifier(LinearRegression()), np.digitize(Y, [0, 1])),
        (fb.AdaBoostRegressor(LinearRegression()), Y),
    ],
)
def test_any_base_learner_warm_starts_as_an_unbroken_fit(model, y):
    predict = getattr(model, "decision_function", model.predict)
    model.set_params(n_estimators=4, random_state=0).fit(X, y)
    expected = predict(X)
    model.set_params(n_estimators=2).fit(X, y).set_params(n_estimators=4, warm_start=True).fit(X, y)
    assert_allclose(predict(X), expected, atol=1e-6)


def test_a_warm_start_cannot_change_what_the_scores_mean():
    model = fb.HistGradientBoostingRegressor(max_iter=2, warm_start=True).fit(X, np.exp(Y))
    with pytest.raises(ValueError, match="mean something else"):
        model.set_params(loss="poisson", max_iter=4).fit(X, np.exp(Y))


def test_fit_keeps_the_attributes_of_a_subclass():
    class Centred(fb.HistGradientBoostingRegressor):
        def fit(self, X, y):
            self.mean_ = y.mean()
            return super().fit(X, y - self.mean_)

    assert Centred(max_iter=1).fit(X, Y).mean_ == Y.mean()


@pytest.mark.parametrize(
    "model",
    [
        fb.AdaBoostClassifier(n_estimators=2),
        fb.GradientBoostingClassifier(n_estimators=2),
        fb.HistGradientBoostingClassifier(max_iter=2),
        compat.LGBMClassifier(n_estimators=2),
        compat.XGBClassifier(
            n_estimators=2, callbacks=[compat.xgboost.callback.EarlyStopping(rounds=1)]
        ),
    ],
    ids=type,
)
def test_pickles_name_only_public_classes(model):
    pickled = pickle.dumps(model.fit(X, Y > 0, eval_set=[(X, Y > 0)]))
    texts = {text for _, text, _ in pickletools.genops(pickled) if isinstance(text, str)}
    modules = {text for text in texts if text.startswith("fastboost") and " " not in text}
    assert modules and not [module for module in modules if "._" in module]


@pytest.mark.parametrize(
    "model", [compat.LGBMRegressor(zero_as_missing=True), compat.XGBRegressor(missing=0)], ids=type
)
def test_a_marker_for_gaps_belongs_to_the_model(model, tmp_path):
    gappy = X * (rng.random(X.shape) < 0.7)
    expected = model.fit(gappy, np.where(gappy[:, 0], gappy[:, 0], 5)).predict(gappy)
    model.estimator_.save(tmp_path / "model")
    loaded = fb.load(tmp_path / "model")
    assert_array_equal(loaded.predict(gappy), expected)
    assert_allclose(loaded.shap_values(gappy).sum(axis=1) + loaded.expected_value_, expected)
    session = onnxruntime.InferenceSession(fb.to_onnx(loaded, dtype=float).SerializeToString())
    assert_allclose(session.run(None, {"X": gappy})[0], expected)


def test_gains_and_covers_are_in_the_users_units_after_loading(tmp_path):
    model, loaded = compat.XGBRegressor(n_estimators=2), compat.XGBRegressor()
    model.fit(X, Y, sample_weight=np.full(400, 100.0)).save_model(tmp_path / "model")
    loaded.load_model(tmp_path / "model")
    for kind in "total_gain", "total_cover":
        before, after = (m.get_booster().get_score(importance_type=kind) for m in (model, loaded))
        assert before == after and min(after.values()) > 1000
