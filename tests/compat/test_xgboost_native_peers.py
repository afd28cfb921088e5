"""The same native calls, through fastboost and through XGBoost."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

from fastboost.compat import xgboost as ours

theirs = pytest.importorskip("xgboost", "3.4")

# With few distinct values both have the same bins, and so grow the same trees.
rng = np.random.default_rng(0)
WHOLE = rng.integers(0, 12, (1500, 4)).astype(float)
X = np.where(rng.random(WHOLE.shape) < 0.1, np.nan, WHOLE)
y = WHOLE[:, 0] / 4 + np.sin(WHOLE[:, 1]) * WHOLE[:, 2] / 5 + rng.normal(0, 0.3, len(X))
BITS, CLASSES, WEIGHTS = y > 1.3, np.digitize(y, [0.8, 1.8]), rng.uniform(0.5, 2, len(X))
LEVELS = pd.Categorical(rng.choice(list("zuvwxy"), len(X)), list("zuvwxy"))
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(k=LEVELS)
SMALL = {"max_depth": 3, "nthread": 1}
BINARY = SMALL | {"objective": "binary:logistic"}
SEVERAL = SMALL | {"objective": "multi:softprob", "num_class": 3}


def assert_agree(program, tolerance=1e-4):
    found, expected = program(ours), program(theirs)
    assert np.shape(found) == np.shape(expected)
    assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("params", "labels"), [(BINARY, BITS), (SEVERAL, CLASSES)])
@pytest.mark.parametrize(
    "options",
    [
        {"strict_shape": True, "iteration_range": (1, 3)},
        {"pred_contribs": True},
        {"pred_contribs": True, "approx_contribs": True},
        {"pred_interactions": True, "strict_shape": True},
    ],
)
def test_predictions(params, labels, options):
    def program(xgb):
        booster = xgb.train(params, xgb.DMatrix(X, labels, weight=WEIGHTS), 4)
        margins = WHOLE[:50, : params.get("num_class", 1)] / 9
        rows = xgb.DMatrix(X[:50]), xgb.DMatrix(X[:50], base_margin=margins)
        return [booster.predict(each, **options) for each in rows]

    assert_agree(program)


def test_sparse_input():
    rows = sparse.csr_matrix(np.nan_to_num(X - 5))
    assert_agree(lambda xgb: xgb.train(SMALL, xgb.DMatrix(rows, y), 4).inplace_predict(rows))


def logistic(raw, matrix):
    p = expit(raw)
    return p - matrix.get_label(), p * (1 - p)


@pytest.mark.parametrize(
    ("params", "info", "options"),
    [
        (BINARY, {"label": BITS, "weight": WEIGHTS}, {"metrics": ["auc", "error"], "seed": 3}),
        (BINARY, {"label": BITS, "base_margin": WEIGHTS / 9}, {"metrics": "map@50"}),
        (BINARY, {"label": BITS}, {"obj": logistic, "shuffle": False}),
        (SEVERAL, {"label": CLASSES}, {"stratified": True, "nfold": 4}),
        (
            SMALL | {"objective": "survival:aft"},
            {"label_lower_bound": np.exp(y - 1.5), "label_upper_bound": np.exp(y - 1)},
            {},
        ),
    ],
)
def test_cv(params, info, options):
    assert_agree(lambda xgb: xgb.cv(params, xgb.DMatrix(X, **info), 3, **options))


@pytest.mark.filterwarnings("ignore:.*updater")
def test_refreshing():
    def program(xgb):
        first = xgb.train(BINARY, xgb.DMatrix(X[:700], BITS[:700]), 4)
        params = {"process_type": "update", "updater": "refresh", "eta": 0.2}
        booster = xgb.train(params, xgb.DMatrix(X[700:], BITS[700:]), 3, xgb_model=first)
        return booster.inplace_predict(X[:700])

    assert_agree(program)


def test_tables_of_trees():
    def program(xgb):
        table = xgb.train(
            SMALL, xgb.DMatrix(FRAME, y + 2 * (LEVELS == "u")), 2
        ).trees_to_dataframe()
        return table.groupby(["Tree", "Feature"])[["Gain", "Cover"]].sum().astype(float)

    assert_agree(program)


@pytest.mark.parametrize("writer", [ours, theirs], ids=["ours", "theirs"])
@pytest.mark.parametrize(
    ("params", "labels"),
    [
        (SMALL, y + 2 * (LEVELS == "u")),
        (SEVERAL | {"num_parallel_tree": 2}, CLASSES),
        (SEVERAL | {"num_class": 2}, BITS),
        (SMALL | {"objective": "binary:logitraw", "base_score": 0.2}, BITS),
        (SMALL | {"objective": "count:poisson"}, CLASSES),
    ],
)
def test_either_loads_the_others_file_and_trains_on(writer, params, labels):
    saved = writer.train(params, writer.DMatrix(FRAME, labels), 3).save_raw()
    assert_agree(lambda xgb: xgb.Booster(model_file=saved).predict(xgb.DMatrix(FRAME)))
    assert_agree(
        lambda xgb: xgb.train(
            {"max_depth": 2}, xgb.DMatrix(FRAME, labels), 2, xgb_model=saved
        ).inplace_predict(FRAME)
    )


def test_rounds_that_xgboost_adds_to_our_file_are_not_lost():
    first = ours.train(SMALL, ours.DMatrix(X, y), 2)
    longer = theirs.train(SMALL, theirs.DMatrix(X, y), 2, xgb_model=first.save_raw())
    assert_allclose(
        ours.Booster(model_file=longer).inplace_predict(X), longer.inplace_predict(X), atol=1e-5
    )


def test_xgboost_s_configuration_loads():
    def program(xgb):
        other = theirs.train(BINARY | {"eta": 0.7, "lambda": 9}, theirs.DMatrix(X, BITS), 1)
        booster = xgb.Booster(model_file=other.save_raw())
        booster.load_config(other.save_config())
        booster.update(xgb.DMatrix(X, BITS), 1)
        return booster.inplace_predict(X)

    assert_agree(program)


class AsOurs(pickle.Unpickler):
    def find_class(self, module, name):
        return (
            getattr(ours, name)
            if module.startswith("xgboost")
            else super().find_class(module, name)
        )


def test_xgboost_s_pickles_open_as_ours():
    model = theirs.XGBClassifier(early_stopping_rounds=1, learning_rate=1, missing=3, n_jobs=1)
    model.fit(WHOLE[:999], CLASSES[:999], eval_set=[(WHOLE[999:], CLASSES[999:])], verbose=False)
    twin = AsOurs(io.BytesIO(pickle.dumps(model))).load()
    assert_allclose(twin.predict_proba(WHOLE), model.predict_proba(WHOLE), atol=1e-5)
    assert twin.best_iteration == model.best_iteration and twin.get_params() == model.get_params()


@pytest.mark.parametrize("names", [list("zuvwxy"), [50, 2, 0, 1, 30, 4]], ids=["text", "numbers"])
def test_an_array_holds_the_codes_of_a_frame_s_levels(names):
    frame = FRAME.assign(k=LEVELS.rename_categories(names))
    codes, target = np.column_stack([X, LEVELS.codes]), y + 2 * (LEVELS == "u")

    def program(xgb):
        first = xgb.train(SMALL, xgb.DMatrix(frame, target), 3)
        described = {"feature_names": first.feature_names, "feature_types": first.feature_types}
        matrix = xgb.DMatrix(codes, target, **described)
        return first, matrix, [first.inplace_predict(codes), first.predict(matrix)]

    assert_agree(lambda xgb: program(xgb)[2])
    (first, matrix, _), rows = program(ours), ours.DMatrix(frame, target)
    results = [{}, {}]
    for each, result in zip((matrix, rows), results, strict=True):
        ours.train(SMALL, each, 2, evals=[(each, "own")], evals_result=result, xgb_model=first)
    assert results[0] == results[1]


def test_an_estimator_takes_the_codes_of_text():
    codes, target = np.column_stack([X, LEVELS.codes]), y + 2 * (LEVELS == "u")
    assert_agree(
        lambda xgb: xgb.XGBRegressor(n_estimators=3, **SMALL).fit(FRAME, target).predict(codes)
    )


@pytest.mark.filterwarnings("ignore:.*updater")
@pytest.mark.parametrize("n_parallel", [1, 2])
def test_refreshing_several_classes(n_parallel):
    params = SEVERAL | {"num_parallel_tree": n_parallel}
    first = theirs.train(params, theirs.DMatrix(X[:700], CLASSES[:700]), 3).save_raw()
    params |= {"process_type": "update", "updater": "refresh"}
    assert_agree(
        lambda xgb: xgb.train(
            params, xgb.DMatrix(X[700:], CLASSES[700:]), 3, xgb_model=first
        ).inplace_predict(X)
    )


def test_cv_has_the_same_columns_and_an_even_mean_of_the_classes_aucpr():
    def program(xgb):
        matrix, metrics = xgb.DMatrix(X, np.digitize(y, [0, 0.5])), ["auc", "aucpr"]
        table = xgb.cv(SEVERAL, matrix, 2, metrics=metrics, custom_metric=lambda *_: ("own", 7))
        return table.to_numpy()

    assert_agree(program, 3e-3)


def test_scale_pos_weight_under_the_gamma_loss():
    params = SMALL | {"objective": "reg:gamma", "scale_pos_weight": 3, "base_score": 2}
    assert_agree(lambda xgb: xgb.train(params, xgb.DMatrix(X, CLASSES + 1), 3).inplace_predict(X))


@pytest.mark.parametrize("missing", [0, 1])
@pytest.mark.parametrize("dtype", [bool, "boolean"])
def test_a_boolean_may_be_the_marker_of_gaps(missing, dtype):
    frame = pd.DataFrame({"a": WHOLE[:, 1], "flag": pd.array(WHOLE[:, 0] > 3, dtype)})
    for trains, serves in (ours, theirs), (theirs, ours):
        booster = trains.train(SMALL, trains.DMatrix(frame, y, missing=missing), 3)
        loaded = serves.Booster(model_file=booster.save_raw())
        assert_allclose(
            *(x.inplace_predict(frame, missing=missing) for x in (booster, loaded)), atol=1e-5
        )
