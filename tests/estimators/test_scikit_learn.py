"""The scikit-learn contract, and life inside its meta-estimators."""

import numpy as np
import pytest
import sklearn
from auto_table import BriefClassifier, BriefRegressor
from every_estimator import CLASSIFIERS, REGRESSORS
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import partial_dependence
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastboost as fb

X, y = make_classification(400, 6, n_informative=2, n_redundant=0, shuffle=False, random_state=0)


class OneQueryRanker(fb.HistGradientBoostingRanker):
    """The checks know nothing of `qid`."""

    def fit(self, X, y, sample_weight=None):
        qid = None if y is None else np.zeros(np.shape(np.asarray(y))[:1])
        return super().fit(X, y, sample_weight, qid=qid)

    def score(self, X, y):
        return super().score(X, y, np.zeros(len(np.asarray(y))))


def expected_failures(estimator):
    # The check's 15 rows and 30 columns make most splits tie.
    reason = (
        "min_samples_leaf counts real rows, and tied splits are decided by the single-precision "
        "rounding of weight times gradient"
    )
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(
    [
        kind()
        for kind in [*CLASSIFIERS, *REGRESSORS, OneQueryRanker, BriefClassifier, BriefRegressor]
    ]
    + [fb.AdaBoostClassifier(algorithm=name) for name in ("real", "gentle", "SAMME.R")],
    expected_failed_checks=expected_failures,
)
def test_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "kind", [k for k in CLASSIFIERS + REGRESSORS if hasattr(ensemble, k.__name__)]
)
def test_parameters_defaults_and_attributes_are_scikit_learns(kind):
    ours, theirs = kind(), getattr(ensemble, kind.__name__)()
    expected = theirs.get_params()
    for deprecated in "criterion", "algorithm":
        expected.pop(deprecated, None)
    assert expected.items() <= ours.get_params().items()
    public = [name for name in dir(theirs.fit(X, y)) if name[0] != "_" and hasattr(theirs, name)]
    undocumented = {"alpha", "criterion", "estimator", "estimator_params"}
    assert not {name for name in public if not hasattr(ours.fit(X, y), name)} - undocumented


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_meta_estimators(kind):
    name = f"{kind.__name__.lower()}__learning_rate"
    for meta in [
        GridSearchCV(make_pipeline(StandardScaler(), kind()), {name: [0.1, 0.5]}, cv=2),
        CalibratedClassifierCV(kind(), cv=2),
        ensemble.StackingClassifier([("ours", kind())], cv=2),
    ]:
        assert meta.fit(X, y).score(X, y) > 0.8
    best = SelectFromModel(kind(), max_features=1).fit(X, y).get_support(indices=True)
    assert best[0] < 2


@pytest.mark.parametrize("kind", REGRESSORS)
def test_partial_dependence(kind):
    result = partial_dependence(
        kind().fit(X, 3 * X[:, 2]), X, [2], percentiles=(0.2, 0.8), grid_resolution=5
    )
    assert_allclose(result["average"][0], 3 * result["grid_values"][0], atol=0.7)


@pytest.mark.parametrize("kind", CLASSIFIERS + REGRESSORS)
def test_metadata_routing(kind):
    weights, folds = 1 + 9.0 * (X[:, 3] > 0), [(np.arange(300), np.arange(300, 400))]
    with sklearn.config_context(enable_metadata_routing=True):
        model = kind().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        result = cross_validate(
            model, X, y, cv=folds, params={"sample_weight": weights}, return_estimator=True
        )
    direct = kind().fit(X[:300], y[:300], weights[:300])
    assert_array_equal(result["estimator"][0].feature_importances_, direct.feature_importances_)


def test_tree_views_have_scikit_learns_arrays():
    whole = (10 * X).round()
    ours, theirs = (
        module.GradientBoostingRegressor(n_estimators=1, max_depth=2)
        .fit(whole, X[:, 0])
        .estimators_[0, 0]
        for module in (fb, ensemble)
    )
    assert ours.max_depth == 2 and ours.tree_.node_count == theirs.tree_.node_count
    pending = [(0, 0)]
    for a, b in pending:
        for name in "feature", "threshold", "n_node_samples":
            assert getattr(ours.tree_, name)[a] == getattr(theirs.tree_, name)[b]
        for side in ("children_left", "children_right") * int(theirs.tree_.feature[b] >= 0):
            pending.append((getattr(ours.tree_, side)[a], getattr(theirs.tree_, side)[b]))
