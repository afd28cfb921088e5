"""XGBoost's train, cv and Booster, without XGBoost."""

import copy
import json
import pickle
import pickletools
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit

import fastboost
from fastboost._data.streaming import BatchReader
from fastboost.compat import xgboost as xgb

rng = np.random.default_rng(0)
X = rng.integers(0, 30, (600, 4)).astype(float)
y = X[:, 0] / 10 + np.sin(X[:, 1]) + rng.normal(0, 0.5, len(X))
CLASSES = np.digitize(y, [1, 2])
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(k=pd.Categorical(X[:, 1].astype(str)))
TRAIN, VALID = xgb.DMatrix(X[:400], y[:400]), xgb.DMatrix(X[400:], y[400:])
SMALL = {"max_depth": 3, "nthread": 1}
BINARY = SMALL | {"objective": "binary:logistic"}


def logistic(raw, matrix):
    p = expit(raw)
    return p - matrix.get_label(), p * (1 - p)


def test_the_estimators_are_train():
    booster = xgb.train({"max_depth": "3", "eta": "0.2", "tree_method": "HIST"}, TRAIN, 5)
    model = xgb.XGBRegressor(max_depth=3, learning_rate=0.2, n_estimators=5).fit(X[:400], y[:400])
    assert_array_equal(booster.predict(VALID), model.predict(X[400:]))
    assert_array_equal(booster.estimator_.predict(X), model.get_booster().inplace_predict(X))
    assert model.get_booster() is model.get_booster()


def test_rounds_by_hand_are_those_of_train():
    matrix, params = xgb.DMatrix(X, y > 1.5), BINARY | {"base_score": 0.5}
    expected = xgb.train(params, matrix, 6).predict(matrix)
    booster = xgb.Booster(params, [matrix])
    for i in range(0, 6, 3):
        gradients, hessians = logistic(booster.predict(matrix, output_margin=True), matrix)
        booster.boost(matrix, i, grad=gradients, hess=hessians)
        booster.update(matrix, i + 1)
        booster.update(matrix, i + 2, logistic)
    assert_allclose(booster.predict(matrix), expected, atol=1e-6)
    assert_allclose(booster.inplace_predict(X), expected, atol=1e-6)


def test_changes_between_rounds_take_effect():
    matrix = xgb.DMatrix(X, y)
    booster = xgb.Booster(SMALL, [matrix])
    booster.update(matrix, 0)
    first, before = booster.copy(), booster.eval(matrix)
    matrix.set_label(-y)
    assert booster.eval(matrix) != before
    booster.set_param("max_depth", 1)
    booster.update(matrix, 1)
    expected = xgb.train({"max_depth": 1}, xgb.DMatrix(X, -y), 1, xgb_model=first)
    assert_array_equal(booster.predict(matrix), expected.predict(matrix))
    assert first.num_boosted_rounds() == 1


def test_early_stopping_and_a_later_fit(capsys):
    history = {}
    watched = {"evals": [(TRAIN, "train"), (VALID, "held")], "evals_result": history}
    booster = xgb.train({"eta": 0.8}, TRAIN, 50, early_stopping_rounds=3, **watched)
    losses, best = history["held"]["rmse"], booster.best_iteration
    assert best == np.argmin(losses) == len(losses) - 4 == booster.num_boosted_rounds() - 4
    assert booster.eval(VALID, "held") == f"[0]\theld-rmse:{losses[-1]}"
    assert booster[: best + 1].eval(VALID).endswith(f":{booster.best_score}")
    assert len(capsys.readouterr().out.splitlines()) == len(losses)
    later = xgb.XGBRegressor(n_estimators=2).fit(X, y, xgb_model=booster)
    assert_array_equal(later.predict(X), later.get_booster().inplace_predict(X))


def test_a_custom_metric_sees_every_row_and_class_numbers():
    matrix, history = xgb.DMatrix(X, CLASSES, weight=np.arange(600) % 3), {}

    def error(classes, rows):
        return "own", np.average(classes != rows.get_label(), weights=rows.get_weight())

    params = SMALL | {"objective": "multi:softmax", "num_class": 3, "eval_metric": "merror"}
    xgb.train(params, matrix, 3, evals=[(matrix, "a")], evals_result=history, custom_metric=error)
    assert_allclose(history["a"]["own"], history["a"]["merror"])


def test_slices_add_up():
    matrix = xgb.DMatrix(FRAME, CLASSES)
    booster = xgb.train(SMALL | {"num_class": 3, "num_parallel_tree": 2}, matrix, 5)
    start = json.loads(
        json.loads(booster.save_config())["learner"]["learner_model_param"]["base_score"]
    )
    whole = booster.predict(matrix, output_margin=True) - start
    for parts in list(booster), [booster[::2], booster[1::2]], [booster[:2], booster[2:]]:
        total = sum(part.predict(matrix, output_margin=True) - start for part in parts)
        assert_allclose(total, whole, atol=1e-12)
    with pytest.raises(IndexError):
        booster[5]


def test_cv_is_train_on_each_fold_and_bins_once(monkeypatch):
    reads, read = [], BatchReader.read
    monkeypatch.setattr(BatchReader, "read", lambda *given: reads.append(read(*given)))
    folds = [(np.arange(400), np.arange(400, 600)), (np.arange(200, 600), np.arange(200))]
    matrix, losses = xgb.DMatrix(X, y, weight=1 + CLASSES), []
    results = xgb.cv(SMALL, matrix, 4, folds=folds, metrics="mae")
    assert len(reads) == 1
    for train, test in folds:
        watched = {"evals": [(matrix.slice(test), "test")], "evals_result": (history := {})}
        xgb.train(SMALL | {"eval_metric": "mae"}, matrix.slice(train), 4, **watched)
        losses.append(history["test"]["mae"])
    assert_allclose(results["test-mae-mean"], np.mean(losses, axis=0), 0.01)
    assert list(results) == [f"{a}-mae-{b}" for a in ("train", "test") for b in ("mean", "std")]


def test_cv_stops_early_and_keeps_queries_whole():
    seen = []

    def note(train, test, params):
        seen.append(test.get_group().tolist())
        return train, test, params

    matrix = xgb.DMatrix(X, CLASSES, group=[20] * 30, weight=1 + np.arange(30) % 2)
    params = SMALL | {"objective": "rank:ndcg", "eta": 1}
    results = xgb.cv(params, matrix, 40, early_stopping_rounds=2, fpreproc=note, as_pandas=False)
    means = results["test-ndcg@32-mean"]
    assert np.argmax(means) == len(means) - 1 < 37 and seen == [[20] * 10] * 3


def test_pairwise_ranking_reads_only_the_order_of_grades():
    def ranked(grades):
        matrix = xgb.DMatrix(X, grades, group=[20] * 30)
        return xgb.train(SMALL | {"objective": "rank:pairwise"}, matrix, 3).predict(matrix)

    assert_allclose(ranked(CLASSES * 50.5 - 7), ranked(CLASSES))


def test_exact_and_approx_have_finer_bins():
    steps = np.arange(1000.0)[:, None]
    matrix, params = xgb.DMatrix(steps, np.arange(1000) > 500), {"eta": 1, "lambda": 0}
    for method, is_perfect in [("hist", False), ("approx", True), ("exact", True)]:
        booster = xgb.train(params | {"tree_method": method}, matrix, 1)
        assert np.allclose(booster.predict(matrix), matrix.get_label(), atol=1e-6) == is_perfect


def test_refreshing_keeps_the_splits():
    first = xgb.train(SMALL, TRAIN, 4)
    params = {"process_type": "update", "updater": "refresh"}
    assert_allclose(
        xgb.train(params, TRAIN, 4, xgb_model=first).predict(VALID), first.predict(VALID), 1e-5
    )
    moved = xgb.train(params, xgb.DMatrix(X, y + 5), 3, xgb_model=first)
    assert_array_equal(*(b.predict(VALID, pred_leaf=True) for b in (moved, first[:3])))
    assert (moved.predict(VALID) - first.predict(VALID)).mean() > 2
    with pytest.raises(xgb.XGBoostError, match="4 rounds"):
        xgb.train(params, TRAIN, 5, xgb_model=first)


@pytest.mark.parametrize("params", [{"n_estimators": 0}, {"learning_rate": 0}, {"max_leaves": 1}])
def test_a_model_may_learn_nothing(params):
    model = xgb.XGBRegressor(**{"n_estimators": 2, **params}).fit(X, y)
    assert np.ptp(pickle.loads(pickle.dumps(model)).predict(X)) == 0


@pytest.mark.parametrize(
    "params",
    [
        {"booster": "gblinear"},
        {"updater": "shotgun"},
        {"process_type": "update", "updater": "prune"},
        {"lambdarank_pair_method": "mean", "objective": "rank:pairwise"},
        {"default_direction": "left"},
        {"monotone_constraints": {"nowhere": 1}},
        {"max_depth": "deep"},
    ],
)
def test_what_is_lacking_is_refused_by_name(params):
    with pytest.raises(xgb.XGBoostError, match=next(iter(params))):
        xgb.train(params, TRAIN, 1)


def test_what_is_unknown_warns_unless_it_is_told_not_to():
    with pytest.warns(UserWarning, match='"max_dept", "n_estimators"'):
        xgb.train({"max_dept": 2, "n_estimators": 5}, TRAIN, 1)
    with pytest.warns(UserWarning, match="runs on the CPU"):
        xgb.XGBRegressor(device="cuda:0", n_estimators=1).fit(X, y)
    with pytest.warns(FutureWarning, match="evals"):
        xgb.train({}, TRAIN, 1, [(VALID, "held")])
    with warnings.catch_warnings(action="error"), xgb.config_context(verbosity=0):
        xgb.train({"max_dept": 2}, TRAIN, 1)
    assert xgb.get_config()["verbosity"] == 1


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
def test_a_file_gives_back_the_very_model(name, tmp_path):
    words, path = np.array(["low", "middle", "high"])[CLASSES], tmp_path / name
    model = xgb.XGBClassifier(early_stopping_rounds=2, learning_rate=1)
    model.fit(FRAME[:400], words[:400], eval_set=[(FRAME[400:], words[400:])], verbose=False)
    model.get_booster().set_attr(note="kept")
    model.save_model(path)
    assert path.read_bytes().startswith(b"{")
    (loaded := xgb.XGBClassifier()).load_model(path)
    assert loaded.get_booster().attributes() == model.get_booster().attributes()
    new = FRAME.assign(k="unseen")
    for twin in loaded, fastboost.load(path):
        assert_array_equal(twin.predict(new), model.predict(new))
        assert_allclose(twin.predict_proba(new), model.predict_proba(new), 1e-13)


def test_an_edited_file_is_read_as_it_stands():
    booster = xgb.train(SMALL, TRAIN, 2)
    document = json.loads(booster.save_raw("json"))
    document["learner"]["learner_model_param"]["base_score"] = "100"
    edited = xgb.Booster(model_file=json.dumps(document).encode())
    assert_allclose(edited.predict(VALID) - booster.predict(VALID), 100 - y[:400].mean(), 1e-6)
    assert edited.attributes() == {}


def test_what_xgboost_cannot_hold_is_saved_in_our_format(tmp_path):
    matrix = xgb.DMatrix(FRAME.assign(a=X[:, 0].astype(int).astype("M8[D]")), y > 1.5)
    booster = xgb.train(SMALL | {"objective": "binary:logitraw"}, matrix, 3)
    booster.best_iteration = 1
    with pytest.warns(UserWarning, match="'a'.*fastboost's format"):
        booster.save_model(tmp_path / "model.json")
    loaded = xgb.Booster(model_file=tmp_path / "model.json")
    assert_array_equal(loaded.predict(matrix), booster.predict(matrix))
    assert loaded.best_iteration == 1 and loaded.get_dump() == booster.get_dump()


def test_a_file_in_our_format_keeps_absent_entries_as_zeros(tmp_path):
    matrix = sparse.csr_array(X - 15)
    estimator = fastboost.HistGradientBoostingRegressor(max_iter=5).fit(matrix, y)
    estimator.save(tmp_path / "earlier")
    (model := xgb.XGBRegressor()).load_model(tmp_path / "earlier")
    booster = xgb.Booster(model_file=model.get_booster().save_raw())
    for predictions in model.predict(matrix), booster.predict(xgb.DMatrix(matrix)):
        assert_array_equal(predictions, estimator.predict(X - 15))


def test_damaged_files_are_refused():
    data = bytes(xgb.train(SMALL, TRAIN, 1).save_raw("json"))
    at = data.index(b"UEsD") + 200  # within the exact copy
    for damaged in b"", data[:-9], data[:at] + b"AAAA" + data[at + 4 :], b"PK" + data:
        with pytest.raises(xgb.XGBoostError, match="Cannot load"):
            xgb.Booster(model_file=damaged)


def test_copies_pickles_and_configurations_train_on_alike():
    params = SMALL | {"subsample": 0.5, "eval_metric": ["mae"], "monotone_constraints": (1,)}
    booster, expected = xgb.Booster(params, [TRAIN]), xgb.train(params, TRAIN, 2).predict(VALID)
    booster.update(TRAIN, 0)
    pickled, configured = pickle.dumps(booster), xgb.Booster(model_file=booster.save_raw())
    configured.load_config(booster.save_config())
    for twin in pickle.loads(pickled), copy.copy(booster), copy.deepcopy(booster), configured:
        twin.update(TRAIN, 1)
        assert_array_equal(twin.predict(VALID), expected)
        assert "mae" in twin.eval(VALID)
    assert booster.num_boosted_rounds() == 1
    texts = [text for _, text, _ in pickletools.genops(pickled) if isinstance(text, str)]
    assert not [text for text in texts if text.startswith("fastboost.") and "._" in text]


@pytest.mark.parametrize("as_pickle", [False, True])
def test_checkpoints(as_pickle, tmp_path):
    saving = xgb.callback.TrainingCheckPoint(tmp_path, as_pickle=as_pickle, interval=2)
    booster = xgb.train(SMALL, TRAIN, 6, callbacks=[saving])
    first, second = sorted(tmp_path.iterdir())
    assert (first.stem, second.stem) == ("model_2", "model_4")
    saved = pickle.loads(second.read_bytes()) if as_pickle else xgb.Booster(model_file=second)
    assert_array_equal(saved.predict(VALID), booster[:5].predict(VALID))


def test_walking_the_dump_gives_the_leaves_and_the_predictions():
    gappy = np.where(X == 3, np.nan, X)
    matrix = xgb.DMatrix(gappy, CLASSES)
    params = SMALL | {"num_class": 3, "num_parallel_tree": 2, "subsample": 0.6, "base_score": 0}
    booster = xgb.train(params, matrix, 2)

    def leaf(node, row):
        while "leaf" not in node:
            value = row[int(node["split"][1:])]
            way = (
                "missing" if np.isnan(value) else "yes" if value < node["split_condition"] else "no"
            )
            node = next(child for child in node["children"] if child["nodeid"] == node[way])
        return node["nodeid"], node["leaf"]

    trees = [*map(json.loads, booster.get_dump(dump_format="json"))]
    ids, values = np.array([[leaf(tree, row) for tree in trees] for row in gappy]).transpose(
        2, 0, 1
    )
    assert_array_equal(ids, booster.predict(matrix, pred_leaf=True))
    margins = values.reshape(-1, 2, 3, 2).sum(axis=(1, 3))
    assert_allclose(margins, booster.predict(matrix, output_margin=True), atol=1e-6)


def test_plots_show_names_as_text():
    pytest.importorskip("graphviz")
    pyplot = pytest.importorskip("matplotlib.pyplot")
    names = ['"] [$x^$', "<b>\\N&lt;", "c", "d"]
    booster = xgb.train(SMALL, xgb.DMatrix(X, y, feature_names=names), 2)
    ax = xgb.plot_importance(booster, importance_type="total_gain", max_num_features=2)
    ax.figure.canvas.draw()
    assert {label.get_text() for label in ax.get_yticklabels()} == set(names[:2])
    pyplot.close(ax.figure)
    source = xgb.to_graphviz(booster, rankdir="LR", leaf_node_params={"shape": "box"}).source
    assert all(
        part in source for part in ['"\\"] [$x^$<', "\\\\N&amp;lt;", "rankdir=LR", "shape=box"]
    )
