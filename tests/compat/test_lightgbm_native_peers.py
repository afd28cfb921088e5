"""The same native calls, through fastboost and through LightGBM."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastboost.compat import lightgbm as ours

theirs = pytest.importorskip("lightgbm")

rng = np.random.default_rng(0)
X = rng.integers(-9, 10, (1500, 4)) / 4  # few values, so that both have the same bins
y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(0, 0.5, len(X))
grades, GROUP = np.digitize(y, [-0.5, 0.8]), [20] * 75
SMALL = {"num_leaves": 6, "min_data_in_leaf": 1, "num_threads": 1, "verbose": -1}


def both(params=(), data=X, label=y, rounds=5, **fields):
    return [
        lgb.train(SMALL | dict(params), lgb.Dataset(data, label, **fields), rounds)
        for lgb in (ours, theirs)
    ]


@pytest.mark.parametrize(
    ("params", "label", "fields"),
    [
        ({"objective": "binary"}, y, {}),
        ({"objective": "binary", "sigmoid": 2.5, "lambda_l2": 30}, y > 0, {}),
        ({"objective": "binary", "metric": "ndcg"}, y > 0, {"group": GROUP}),
        ({"objective": "ova", "num_class": 3, "sigmoid": 0.5}, grades, {}),
        ({"objective": "multiclass", "num_class": 3}, grades, {"init_score": X[:, :3] / 9}),
        ({"objective": "multiclass", "num_class": 3}, grades, {"weight": grades + 1}),
        ({"reg_sqrt": True}, y, {}),
        ({"interaction_constraints": [[1, 2]]}, y, {}),
        (
            {"objective": "lambdarank", "lambdarank_norm": False},
            grades,
            {"group": GROUP, "init_score": rng.random(1500)},
        ),
        (
            {"objective": "lambdarank", "lambdarank_position_bias_regularization": 0.01},
            grades,
            {
                "group": GROUP,
                "position": rng.integers(0, 2, 1500) + grades,
                "init_score": rng.random(1500),
            },
        ),
        ({"use_missing": False}, y, {"data": np.where(X > 1.5, np.nan, X)}),
        (
            {"zero_as_missing": True, "max_cat_to_onehot": 99},
            y,
            {"data": np.column_stack([grades % 2, X]), "categorical_feature": [0]},
        ),
    ],
)
def test_options_mean_the_same_and_reach_the_text(params, label, fields):
    mine, real = both(params, label=label, **fields)
    data = fields.get("data", X)
    assert_allclose(mine.predict(data), real.predict(data), atol=2e-3)
    assert_allclose(
        mine.predict(data, raw_score=True), real.predict(data, raw_score=True), atol=2e-3
    )
    assert_allclose(
        theirs.Booster(model_str=mine.model_to_string()).predict(data), mine.predict(data)
    )
    loaded = ours.Booster(model_str=real.model_to_string())
    for flag in "raw_score", "pred_leaf":
        assert_allclose(*(b.predict(data, **{flag: True}) for b in (loaded, real)))
    assert loaded.params == theirs.Booster(model_str=real.model_to_string()).params


def test_l1_leaves_are_not_limited():
    mine, real = (np.ptp(b.predict(X)) for b in both({"objective": "l1", "max_delta_step": 0.1}))
    assert mine == pytest.approx(real, 0.3) and mine > 1


@pytest.mark.parametrize(
    "arguments", [{"stratified": False}, {"stratified": False, "shuffle": False}, {"seed": 3}]
)
def test_cv(arguments):
    params = SMALL | {
        "objective": "multiclass",
        "num_class": 3,
        "metric": ["multi_logloss", "multi_error"],
    }
    mine, real = (
        lgb.cv(params, lgb.Dataset(X, grades), 3, nfold=3, eval_train_metric=True, **arguments)
        for lgb in (ours, theirs)
    )
    assert list(mine) == list(real)
    assert_allclose(list(mine.values()), list(real.values()), atol=2e-3)


@pytest.mark.parametrize(
    ("params", "label"),
    [({"objective": "binary"}, y > 0), ({"objective": "softmax", "num_class": 3}, grades), ({}, y)],
)
def test_predictions_stop_early(params, label):
    real = both(params, label=label, rounds=12)[1]
    options = {"pred_early_stop": True, "pred_early_stop_freq": 3, "pred_early_stop_margin": 1}
    mine = ours.Booster(model_str=real.model_to_string())
    assert_allclose(*(b.predict(X, start_iteration=1, **options) for b in (mine, real)))


def test_dumps_and_tables():
    table = pd.DataFrame(X).add_prefix("x ").assign(level=pd.Categorical(grades * 5))
    real = both(data=table.mask(table == 1))[1]
    mine = ours.Booster(model_str=real.model_to_string())
    pd.testing.assert_frame_equal(
        mine.trees_to_dataframe(), real.trees_to_dataframe(), check_dtype=False
    )
    found, expected = mine.dump_model(2, 1), real.dump_model(2, 1)
    assert list(found) == list(expected)
    for key in found.keys() - {"tree_info", "feature_importances"}:
        assert found[key] == expected[key], key
    assert (mine.lower_bound(), mine.upper_bound()) == pytest.approx(
        (real.lower_bound(), real.upper_bound())
    )
    assert_allclose(*(np.hstack(b.get_split_value_histogram("x_1")) for b in (mine, real)))


@pytest.mark.parametrize("categorical", ["auto", ["rank", "code"], []])
def test_levels_and_their_codes(categorical):
    levels = pd.Categorical.from_codes(rng.integers(-1, 4, len(X)), [*"zbya"])
    rank = pd.Categorical.from_codes(grades, [30, 10, 20], ordered=True)
    table = pd.DataFrame(
        {"x": X[:, 0], "word": levels, "rank": rank, "code": (X[:, 1] * 2).astype(int)}
    )
    codes = table.assign(word=levels.codes, rank=rank.codes).to_numpy()
    codes[levels.codes < 0, 1] = np.nan
    mine, real = both(
        data=table, label=y + levels.codes % 2 + table.code % 2, categorical_feature=categorical
    )
    exported = theirs.Booster(model_str=mine.model_to_string())
    assert mine.pandas_categorical == exported.pandas_categorical == real.pandas_categorical
    for booster, data in [(mine, codes), (exported, codes), (exported, table)]:
        assert_allclose(booster.predict(data), mine.predict(table))
        assert_array_equal(
            booster.predict(data, pred_leaf=True), mine.predict(table, pred_leaf=True)
        )
    loaded = ours.Booster(model_str=real.model_to_string())
    for data in table, codes:
        assert_allclose(loaded.predict(data), real.predict(table))
        assert_array_equal(
            loaded.predict(data, pred_leaf=True), real.predict(table, pred_leaf=True)
        )


def test_the_real_librarys_pickles_open_under_its_name(tmp_path):
    class Renaming(pickle.Unpickler):
        def find_class(self, module, name):
            prefix = "fastboost.compat." * module.startswith("lightgbm")
            return super().find_class(prefix + module, name)

    words = np.array([*"xyz"])[grades]
    real = theirs.LGBMClassifier(n_estimators=3, **SMALL).fit(X, words)
    (tmp_path / "model").write_bytes(pickle.dumps(real))
    with open(tmp_path / "model", "rb") as file:
        mine = Renaming(file).load()
    assert type(mine) is ours.LGBMClassifier and mine.get_params() == real.get_params()
    assert_array_equal(mine.predict(X), real.predict(X))
    assert_allclose(mine.predict_proba(X), real.predict_proba(X))
    longer = ours.LGBMClassifier(n_estimators=1, **SMALL).fit(X, words, init_model=real)
    assert_allclose(longer.predict_proba(X, num_iteration=3), real.predict_proba(X))
    assert_array_equal(longer.estimator_.predict(X), longer.predict(X))


def with_levels(names):
    """A frame, the same as an array of codes, and a target that depends on the levels."""
    codes = np.arange(len(X)) % len(names)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(k=pd.Categorical.from_codes(codes, names))
    return frame, np.column_stack([X, codes]), y + 3 * (codes == 1) - 2 * (codes == 2)


@pytest.mark.parametrize("names", [list("zux"), [2, 0, 10]], ids=["text", "numbers"])
def test_every_kind_of_array_holds_the_codes_of_a_frame_s_levels(names):
    frame, codes, target = with_levels(names)
    found, expected = both(data=frame, label=target)
    for rows in codes.astype(object), sparse.csr_matrix(codes), pd.Series(codes[1]):
        assert_allclose(found.predict(rows), expected.predict(rows), atol=1e-6)
    continued = [
        ours.train(SMALL, ours.Dataset(rows, target), 3, init_model=found)
        for rows in (frame, codes)
    ]
    for rows in frame, codes:
        assert_array_equal(*(booster.predict(rows) for booster in continued))
    assert_array_equal(*(found.refit(rows, -target).predict(frame) for rows in (frame, codes)))


def test_a_continued_model_s_text_has_the_codes_of_the_latest_frame():
    frame, _, target = with_levels(list("zuxq"))
    first = both(data=frame, label=target)[1]
    later, codes, target = with_levels(list("uzyb"))
    booster = ours.train(SMALL, ours.Dataset(later, target), 5, init_model=first)
    loaded = theirs.Booster(model_str=booster.model_to_string())
    assert loaded.pandas_categorical == [list("uzybxq")]
    for rows in frame, later, codes:
        assert_allclose(loaded.predict(rows), booster.predict(rows))


def test_a_binned_dataset_outlives_changes_to_its_table():
    frame, codes, target = with_levels(list("zux"))
    for rows, options in (frame, {}), (codes, {"categorical_feature": [4]}):
        given = rows.copy()
        dataset = ours.Dataset(given, target, **options)
        expected = ours.train(SMALL, dataset, 3).predict(rows)
        given["k" if rows is frame else slice(None)] = -1
        assert_array_equal(ours.train(SMALL, dataset, 3).predict(rows), expected)


@pytest.mark.parametrize("width", [5, 7])
def test_a_frame_of_another_width_without_the_shape_check(width):
    frame, _, target = with_levels(list("zux"))
    frame = frame.assign(flag=X[:, 3] > 0)
    rows = frame.assign(more=1).iloc[:, :width]
    boosters = both(data=frame, label=target + 2 * frame["flag"])
    assert_allclose(*(x.predict(rows, predict_disable_shape_check=True) for x in boosters), 1e-5)
