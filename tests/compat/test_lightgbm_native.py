"""LightGBM's native interface, without the library that it stands in for."""

import copy
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.model_selection import KFold

import fastboost
from fastboost.compat import lightgbm as lgb
from fastboost.compat.lightgbm import _dataset, _log

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 4))
y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(0, 0.5, len(X))
classes = np.digitize(y, [-0.5, 0.8])
frame = pd.DataFrame(X, columns=["a", "b c", "d", "e"])
SMALL = {"num_leaves": 5, "num_threads": 1}


def train(params=(), data=X, label=y, rounds=5, arguments=(), **fields):
    dataset = lgb.Dataset(data, label, **fields)
    return lgb.train(SMALL | dict(params), dataset, rounds, **dict(arguments))


def squared(scores, data):
    return scores - data.get_label(), np.ones(len(scores))


def test_train_is_the_estimators_fit():
    model = lgb.LGBMRegressor(n_estimators=5, **SMALL).fit(X, y)
    assert_array_equal(train().predict(X), model.predict(X))
    assert_array_equal(train().estimator_.predict(X), model.predict(X))
    assert_array_equal(train({"num_leaves": "5", "objective": "L2"}).predict(X), model.predict(X))


def test_a_constructed_dataset_outlasts_its_array():
    rows, held = X.copy(), X[:100].copy()
    dataset = lgb.Dataset(rows, y).construct()
    valid = dataset.create_valid(held, y[:100]).construct()
    rows[:] = held[:] = 0
    booster = lgb.train(SMALL, dataset, 5, [valid])
    assert_array_equal(booster.predict(X), train().predict(X))
    assert booster.best_score["valid_0"]["l2"] == pytest.approx(
        np.mean((booster.predict(X) - y)[:100] ** 2)
    )


def test_cv_bins_once_and_reports_its_boosters(monkeypatch):
    calls, binned = [], _dataset.binned
    monkeypatch.setattr(_dataset, "binned", lambda *given: calls.append(1) or binned(*given))
    dataset, folds = lgb.Dataset(X, y), list(KFold(3).split(X))
    results = lgb.cv(SMALL, dataset, 4, folds, return_cvbooster=True)
    pairs = zip(results["cvbooster"].predict(X), folds, strict=True)
    losses = [np.mean((found - y)[test] ** 2) for found, (_, test) in pairs]
    assert results["valid l2-mean"][-1] == pytest.approx(np.mean(losses))
    assert results["valid l2-stdv"][-1] == pytest.approx(np.std(losses))
    lgb.train(SMALL | {"lambda_l2": 1}, dataset, 1)
    assert len(calls) == 1
    coarse = lgb.train(SMALL | {"max_bin": 2}, dataset, 9)
    assert len(calls) == 2 and len(coarse.get_split_value_histogram(0)[0]) == 1


def test_a_subset_is_scored_on_the_training_bins():
    whole = lgb.Dataset(X, y)
    held = whole.subset(range(100), {"max_bin": 2}).construct()
    booster = lgb.train(SMALL, whole.subset(range(100, 600)), 5, [held])
    loss = np.mean((booster.predict(X) - y)[:100] ** 2)
    assert booster.best_score["valid_0"]["l2"] == pytest.approx(loss)


def test_cv_stops_early_on_the_mean_of_the_held_rows():
    params = {"learning_rate": 0.9, "early_stopping_round": 2, "verbose": -1}
    results = lgb.cv(
        params, lgb.Dataset(X, y), stratified=False, eval_train_metric=True, return_cvbooster=True
    )
    together, losses = results["cvbooster"], results["valid l2-mean"]
    assert len(losses) == together.best_iteration == np.argmin(losses) + 1 < 20
    for twin in (
        pickle.loads(pickle.dumps(together)),
        lgb.CVBooster().model_from_string(together.model_to_string()),
    ):
        assert_allclose(twin.predict(X), together.predict(X, num_iteration=len(losses)))


@pytest.mark.parametrize("boosting", ["gbdt", "dart"])
def test_a_function_gives_the_built_in_objectives_trees(boosting):
    params = {"boosting": boosting, "boost_from_average": False, "skip_drop": 0, "drop_rate": 0.5}
    assert_allclose(
        train(params | {"objective": squared}).predict(X), train(params).predict(X), 1e-4, 1e-6
    )


def test_a_function_is_called_once_a_round_at_the_present_scores():
    booster, seen = lgb.Booster(SMALL, lgb.Dataset(X, y)), []
    booster.update()
    for _ in range(2):
        before = booster.predict(X)
        booster.update(fobj=lambda scores, data: seen.append(scores) or squared(scores, data))
        assert_allclose(seen.pop(), before)
        assert not seen
    assert_allclose(booster.predict(X), train(rounds=3).predict(X), 1e-5, 1e-6)
    with pytest.raises(lgb.LightGBMError, match="null objective"):
        booster.update()


def test_outputs_need_not_be_classes():
    def both(scores, data):
        return scores - np.column_stack([y, -y]), np.ones_like(scores)

    first, second = train({"objective": both, "num_class": 2}).predict(X).T
    assert_allclose(first, -second)


def test_a_metric_sees_the_rows_without_weight():
    def mean(predictions, data):
        return "mean", np.average((predictions - y) ** 2, weights=data.get_weight()), False

    dataset = lgb.Dataset(X, y, weight=classes)
    scores = lgb.train(SMALL, dataset, 3, [dataset], feval=mean).best_score["training"]
    assert scores["mean"] == pytest.approx(scores["l2"])


def test_stepping_back_and_changing_course():
    dataset = lgb.Dataset(X, y)
    booster = lgb.Booster(SMALL, dataset)
    assert not any([booster.update() for _ in range(4)])
    assert_array_equal(booster.rollback_one_iter().predict(X), train(rounds=3).predict(X))
    assert booster.eval_train()[0][2] == pytest.approx(np.mean((booster.predict(X) - y) ** 2))
    booster.reset_parameter({"max_leaves": 2, "eta": 1}).update()
    assert booster.dump_model()["tree_info"][-1]["num_leaves"] == 2
    dataset.set_label(y + 100)
    booster.update()
    assert booster.predict(X).mean() == pytest.approx(y.mean() + 100)
    booster.update(lgb.Dataset(X[:200], y[:200]))
    assert booster.predict(X[:200]).mean() == pytest.approx(y[:200].mean(), abs=1e-5)


def test_rounds_without_a_split_are_dropped():
    assert train({"min_data_in_leaf": 600}).num_trees() == 1
    assert_array_equal(train({"min_data_in_leaf": 600}, init_score=y + 1).predict(X), 0)
    assert train({"min_data_in_leaf": 600, "feature_fraction": 0.5}).num_trees() == 5


@pytest.mark.parametrize("form", ["booster", "file", "pickle", "copy", "estimator"])
def test_training_goes_on(form, tmp_path):
    first = train(rounds=3).save_model(tmp_path / "model.txt")
    earlier = {
        "booster": first,
        "file": tmp_path / "model.txt",
        "pickle": pickle.loads(pickle.dumps(first)),
        "copy": copy.copy(first),
        "estimator": first.estimator_,
    }[form]
    longer = train(rounds=2, arguments={"init_model": earlier})
    assert_allclose(longer.predict(X), train().predict(X), 1e-6, 1e-7)
    assert (first.num_trees(), longer.num_trees()) == (3, 5)


def test_a_pickle_names_no_private_class():
    table = frame.assign(a=pd.Categorical(classes))
    for thing in train(data=table), lgb.LGBMClassifier(n_estimators=2).fit(table, classes):
        data = pickle.dumps(thing)
        assert b"fastboost._" not in data and b"lightgbm._" not in data
        assert_array_equal(pickle.loads(data).predict(table), thing.predict(table))


@pytest.mark.parametrize(
    "params", [{}, {"boosting": "rf", "feature_fraction": 0.7}, {"boosting": "dart"}]
)
def test_leaves_and_rounds_can_be_edited(params):
    booster = train(params)
    before, leaves = booster.predict(X), booster.predict(X, pred_leaf=True)
    booster.set_leaf_output(2, 1, booster.get_leaf_output(2, 1) + 5)
    step = 1 if params.get("boosting") == "rf" else 5
    assert_allclose(booster.predict(X), after := before + step * (leaves[:, 2] == 1))
    assert_allclose(booster.shuffle_models().predict(X), after)
    assert not np.array_equal(booster.predict(X, pred_leaf=True), leaves)


def test_refit_moves_a_copy():
    booster = train({"learning_rate": 1}, rounds=1)
    before = booster.predict(X)
    assert_allclose(booster.refit(X, y + 4, decay_rate=0.25).predict(X), before + 3, 1e-5)
    assert_array_equal(booster.predict(X), before)


def test_what_the_text_cannot_hold_is_saved_in_our_format(tmp_path):
    table = frame.assign(a=pd.to_datetime((X[:, 0] * 1e6).astype(int), unit="s"))
    booster = train(data=table)
    with pytest.warns(UserWarning, match="fastboost's format"):
        booster.save_model(tmp_path / "model", num_iteration=2)
    for loaded in fastboost.load(tmp_path / "model"), lgb.Booster(model_file=tmp_path / "model"):
        assert_array_equal(loaded.predict(table), booster.predict(table, num_iteration=2))
    with pytest.raises(lgb.LightGBMError, match="'a'"):
        booster.model_to_string()


def test_text_that_leaves_open_whose_levels_it_lists():
    table = pd.DataFrame({"a": pd.Categorical(np.array([*"xyz"])[classes]), "b": classes[::-1]})
    booster = train(data=table, label=y + y[::-1], categorical_feature=["a", "b"])
    loaded = lgb.Booster(model_str=booster.model_to_string())
    assert loaded._fitted.columns.unplaced == loaded.pandas_categorical == [[*"xyz"]]
    assert_allclose(loaded.predict(table), booster.predict(table))
    longer = train(data=table, arguments={"init_model": loaded}, categorical_feature=["a", "b"])
    again = lgb.Booster(model_str=longer.model_to_string())
    assert_allclose(again.predict(table, num_iteration=5), booster.predict(table))
    assert_allclose(again.predict(table), longer.predict(table))


class Rows(lgb.Sequence):
    batch_size = 64

    def __getitem__(self, rows):
        return X[rows]

    def __len__(self):
        return len(X)


@pytest.mark.parametrize(
    "data", [Rows(), [X[:99], X[99:]], X.tolist(), pl.DataFrame(X), sparse.coo_array(X)]
)
def test_containers(data):
    assert_array_equal(train(data=data).predict(X), train().predict(X))


def test_data_files(tmp_path):
    weights, gaps = classes + 1.0, np.where(X > 1.5, np.nan, X)
    expected = train(data=gaps, weight=weights).predict(gaps)
    table = pd.DataFrame(gaps).add_prefix("x").assign(target=y, w=weights)
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    booster = train({"header": True, "label": "name:target", "weight_column": "name:w"}, path, None)
    assert booster.feature_name() == ["x0", "x1", "x2", "x3", "w"]
    assert_allclose(booster.predict(table.drop(columns="target")), expected)

    np.savetxt(path := tmp_path / "rows.tsv", np.column_stack([y, gaps]), delimiter="\t")
    np.savetxt(f"{path}.weight", weights)
    assert_allclose(train(data=path, label=None).predict(path), expected)

    dump_svmlight_file(
        X, classes, str(path := tmp_path / "rows.svm"), query_id=np.arange(600) // 20
    )
    dataset = lgb.Dataset(path).construct()
    assert (
        dataset.get_group().tolist() == [20] * 30
        and dataset.get_label().tolist() == classes.tolist()
    )
    with pytest.raises(lgb.LightGBMError, match="Cannot open"):
        lgb.Dataset(tmp_path / "absent").construct()


@pytest.mark.parametrize(
    "data", [X, sparse.csr_matrix(X), frame.assign(a=pd.Categorical(np.array([*"xyz"])[classes]))]
)
def test_a_saved_dataset(data, tmp_path):
    lgb.Dataset(data, y, weight=classes + 1).save_binary(path := tmp_path / "rows.bin")
    assert_array_equal(
        train(data=path, label=None).predict(data),
        train(data=data, weight=classes + 1).predict(data),
    )
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(lgb.LightGBMError, match="saved Dataset"):
        lgb.Dataset(path).construct()


def test_subsets_and_added_columns():
    whole = lgb.Dataset(X[:, :2], y, group=[100] * 6, free_raw_data=False).construct()
    whole.add_features_from(lgb.Dataset(X[:, 2:]).construct())
    assert whole.get_feature_name() == ["Column_0", "Column_1", "D2_Column_0", "D2_Column_1"]
    assert_allclose(lgb.train(SMALL, whole, 5).predict(X), train().predict(X))
    part = whole.subset(range(50, 300)).subset([249, 0, 1]).construct()
    assert part.get_group().tolist() == [2, 1]
    assert_array_equal(part.get_label(), y[[50, 51, 299]].astype(np.float32))


def test_samples_by_class_and_by_query():
    bags, positive = {"bagging_freq": 1, "objective": "binary"}, np.count_nonzero(y > 0)
    tree = train(bags | {"neg_bagging_fraction": 0.1}, label=y > 0).dump_model()["tree_info"][0]
    assert positive + 10 < tree["tree_structure"]["internal_count"] < positive + 60
    bags |= {"objective": "lambdarank", "bagging_by_query": True, "bagging_fraction": 0.5}
    table = train(bags, label=classes, group=[50] * 12).trees_to_dataframe()
    counts = table[table.node_depth == 1]["count"]
    assert not (counts % 50).any() and counts.max() < 600 and counts.nunique() > 1


def test_limits_on_columns():
    used = train({"interaction_constraints": "[1],[2,3]"}).feature_importance()
    assert used[0] == 0 and used.sum() > 0
    table = train({"max_bin_by_feature": [3, 99, 2, 2]}, rounds=40).trees_to_dataframe()
    counts = table.groupby("split_feature").threshold.nunique()
    assert counts["Column_0"] == 2 and counts["Column_1"] > 5 and counts["Column_2"] == 1


@pytest.mark.parametrize(
    ("params", "fields", "message"),
    [
        ({"linear_trees": True}, {}, "linear_trees"),
        ({"cegb_penalty_split": 1}, {}, "cegb_penalty_split"),
        ({"num_leaves": "many"}, {}, "num_leaves"),
        ({"max_bin_by_feature": [3]}, {}, "max_bin_by_feature"),
        ({"objective": "multiclass"}, {}, "num_class"),
        ({"metric": "multi_error"}, {}, "don't match"),
        ({"metric": "ndcg"}, {}, "needs a group"),
        ({}, {"label": y[1:]}, "label has shape"),
        ({}, {"label": y * np.nan}, "NaN"),
        ({}, {"weight": -np.ones(600)}, "weight"),
        ({}, {"categorical_feature": ["z"]}, "'z'"),
        ({}, {"feature_name": ["z"]}, "feature_name"),
    ],
)
def test_refusals_name_their_cause(params, fields, message):
    with pytest.raises(lgb.LightGBMError, match=message):
        train(params, **fields)


def test_the_log(monkeypatch):
    class Logger(list):
        info = warning = list.append

    monkeypatch.setattr(_log, "_outlets", dict(_log._outlets))
    lgb.register_logger(lines := Logger())
    odd = {
        "num_leafs": 3,
        "metric": "l2,f1",
        "seed": 1,
        "random_state": 2,
        "max_depth": 9,
        "num_leaves": None,
    }
    with warnings.catch_warnings(action="error"):
        train(odd | {"verbose": -1})
        assert not lines
        train(odd)
    for words in (
        "parameter: num_leafs",
        "metric: f1",
        "random_state=2 will be ignored",
        "31 leaves",
    ):
        assert sum(words in line for line in lines) == 1


def test_plots_keep_names_as_text():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pytest.importorskip("graphviz")
    names = [r"$\bad{<b>&amp;$", "b", "c", "d"]
    model = lgb.LGBMRegressor(n_estimators=3, **SMALL).fit(
        X, y, eval_set=[(X, y)], feature_name=names
    )
    ax = lgb.plot_importance(model)
    assert [bar.get_width() for bar in ax.patches] == sorted(
        filter(None, model.feature_importances_)
    )
    assert ax.get_yticklabels()[-1].get_text() == names[0]
    ax.figure.canvas.draw()
    assert (
        list(lgb.plot_metric(model).lines[0].get_ydata()) == model.evals_result_["training"]["l2"]
    )
    bars = lgb.plot_split_value_histogram(model, names[0]).patches
    assert sum(bar.get_height() for bar in bars) == model.feature_importances_[0]
    pyplot.close("all")
    source = lgb.create_tree_digraph(model, 1, ["leaf_count"], example_case=X[:1]).source
    assert r'"$\\bad{<b>&amp;amp;$ ≤' in source
    blue = [line.split()[0] for line in source.splitlines() if "blue" in line and "ellipse" in line]
    assert blue == [f"leaf{model.predict(X[:1], pred_leaf=True)[0, 1]}"]


@pytest.mark.parametrize(("name", "power"), [(None, 0), ("lambda_l1", 1), ("min_gain_to_split", 2)])
def test_mape_does_not_depend_on_the_unit_of_large_targets(name, power):
    """Its gradients shrink as the targets grow, but its Hessians do not."""
    prices = 10 * np.exp(y / y.std() / 2 + 3)

    def predictions(unit, penalty=1e-3):
        limits = {name: penalty / unit**power} if name else {}
        return train({"objective": "mape", **limits}, label=prices * unit).predict(X) / unit

    assert np.ptp(predictions(2**20)) > 0
    assert_allclose(predictions(2**20), predictions(1), rtol=1e-6)
    assert name is None or np.ptp(predictions(1, penalty=1e3)) == 0
