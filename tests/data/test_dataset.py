import pickle
import weakref
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow.dataset
import pytest
from families import each_family, make, outputs
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

import fastboost as fb
from fastboost import Dataset

Hist = fb.HistGradientBoostingRegressor


def write_parts(frame, folder, cuts=(0, 100, 3000, 3000, 7777, None)):
    for i, (start, stop) in enumerate(pairwise(cuts)):
        frame[start:stop].to_parquet(folder / f"{i}.parquet", row_group_size=1500)
    return folder


@each_family
def test_same_bits_from_memory_and_from_parquet(family, messy, tmp_path):
    X, y, weights = messy
    model, y = make(family, y)
    expected = outputs(model.fit(X, y, weights), X)
    folder = write_parts(X.assign(y=y, w=weights), tmp_path)
    for dataset in Dataset(X, y, weights), Dataset.from_parquet(folder, target="y", weight="w"):
        assert_array_equal(outputs(model.fit(dataset), X), expected)
        assert_array_equal(outputs(model, dataset), expected)
        assert list(model.feature_names_in_) == list(X.columns)


@pytest.mark.parametrize("max_bins", [255, 1000])
def test_batches_find_what_the_sample_misses(max_bins):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400_000, 3))
    X[:, 1], X[[5, 9, 333_333], 1], X[17, 2] = 0, [1, 2, 3], np.inf
    y = X[:, 0] + 1000 * X[:, 1] + 1000 * np.isinf(X[:, 2])
    model = Hist(max_iter=2, min_samples_leaf=1, learning_rate=1, max_bins=max_bins, random_state=0)
    model.set_params(early_stopping=False)
    expected = model.fit(X, y).predict(X)
    assert np.abs(expected - y)[[5, 9, 17, 333_333]].max() < 5
    batches = list(zip(np.array_split(X, 7), np.array_split(y, 7), strict=True))
    dataset = Dataset.from_batches(batches, max_bins=max_bins)
    assert_array_equal(model.fit(dataset).predict(X), expected)


def test_sparse():
    X = sparse.random(3000, 40, density=0.1, format="csr", random_state=0)
    y = X @ np.arange(40)
    expected = Hist(max_iter=5).fit(X, y).predict(X)
    dataset = Dataset(X, y)
    assert_array_equal(Hist(max_iter=5).fit(dataset).predict(dataset[::2]), expected[::2])


def test_only_one_batch_is_held():
    alive, most = weakref.WeakValueDictionary(), []

    def batches():
        for i in range(8):
            alive[i] = X = np.random.default_rng(i).normal(size=(100, 3))
            most.append(len(alive))
            yield X, X[:, 0]

    assert Dataset.from_batches(batches).shape == (800, 3)
    assert max(most) <= 2 and not alive  # the last, while the next is being made


def test_validation_dataset(messy):
    X, y, _ = messy
    train, held = slice(9000), slice(9000, None)
    model = Hist(max_iter=8, eval_metric="mae")
    model.fit(X[train], y[train], X_val=X[held], y_val=y[held], eval_set=[(X[held], y[held])])
    scores, history = model.validation_score_, model.evals_result_
    dataset = Dataset(X[train], y[train])
    validation = Dataset(X[held], y[held], reference=dataset)
    model.fit(dataset, X_val=validation, eval_set=[validation])
    assert_array_equal(model.validation_score_, scores)
    assert model.evals_result_ == history
    with pytest.raises(ValueError, match="reference"):
        model.fit(dataset, eval_set=[Dataset(X[held], y[held])])


def test_a_search_leaks_no_labels():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"pair": np.repeat(np.arange(1500), 2).astype(str)})
    y = rng.normal(size=3000)
    dataset = pickle.loads(pickle.dumps(Dataset(X)))
    search = GridSearchCV(Hist(max_iter=10), {"max_depth": [2, 4]}, cv=3, error_score="raise")
    scores = search.fit(dataset, y).cv_results_["mean_test_score"]
    assert scores.max() < 0.01
    assert_array_equal(scores, search.fit(X, y).cv_results_["mean_test_score"])


def test_arrow_dataset_and_partition_folders(messy, tmp_path):
    X, y, _ = messy
    frame = X[["size", "count"]].assign(y=y).sort_values("count", kind="stable")
    frame.to_parquet(tmp_path, partition_cols=["count"])
    X = frame.drop(columns="y")
    expected = Hist(max_iter=3, random_state=0).fit(X, frame["y"]).predict(X)
    for source in tmp_path, pyarrow.dataset.dataset(tmp_path, partitioning="hive"):
        dataset = Dataset.from_parquet(source, target="y")
        assert_array_equal(Hist(max_iter=3, random_state=0).fit(dataset).predict(X), expected)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"a": pd.to_datetime(["2024"]), "b": [1]}, "'a' holds datetimes in batch 1, but numbers"),
        ({"a": [1]}, "'b' of batch 0 is missing from batch 1"),
        ({"a": [1], "b": [1], "c": [1]}, "'c' of batch 1 is missing"),
        ({"b": [1], "a": [1]}, "'b' has another position in batch 1"),
    ],
)
def test_batches_that_disagree(second, message):
    with pytest.raises(ValueError, match=message):
        Dataset.from_batches([pd.DataFrame({"a": [1], "b": [2]}), pd.DataFrame(second)])


def test_files_that_disagree(tmp_path):
    pd.DataFrame({"a": [1], "b": [2]}).to_parquet(tmp_path / "0.parquet")
    pd.DataFrame({"a": [1]}).to_parquet(tmp_path / "1.parquet")
    with pytest.raises(ValueError, match=r"'b' is missing from .*1\.parquet"):
        Dataset.from_parquet(tmp_path)
    pd.DataFrame({"a": [1], "b": pd.to_datetime(["2024"])}).to_parquet(tmp_path / "1.parquet")
    with pytest.raises(ValueError, match="'b' holds datetimes in batch 1"):
        Dataset.from_parquet(tmp_path)


def test_misuse_is_named():
    X = np.arange(60.0).reshape(30, 2)
    dataset, once = Dataset(X, X[:, 0]), iter([X])
    with pytest.raises(TypeError, match="several times"):
        Dataset.from_batches(once)
    with pytest.raises(ValueError, match="same ones each time"):
        Dataset.from_batches(lambda: once)
    with pytest.raises(ValueError, match="max_bins=16"):
        Hist(max_bins=16).fit(dataset)
    with pytest.raises(ValueError, match="categorical_features"):
        Hist(categorical_features=[0]).fit(dataset)
    with pytest.raises(TypeError, match="only fastboost's trees"):
        fb.AdaBoostRegressor(Ridge()).fit(dataset)
    with pytest.raises(ValueError, match="y is None"):
        Hist().fit(Dataset(X))


@each_family
def test_a_checkpoint_resumes_to_the_same_model(family, messy, tmp_path):
    X, y, weights = messy
    model, y = make(family, y)
    expected = outputs(model.fit(X, y, weights), X)

    def crash(progress):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, weights, callbacks=[fb.Checkpoint(tmp_path / "saved", every=1), crash])
    resumed = fb.load(tmp_path / "saved").set_params(warm_start=True)
    assert len(resumed.estimators_) == 1
    assert_array_equal(outputs(resumed.fit(Dataset(X, y, weights)), X), expected)
    assert_array_equal(resumed.train_score_, model.train_score_)
