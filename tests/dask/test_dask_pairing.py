"""However a Dask collection was made, each row trains and predicts with its own values."""

from itertools import product

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, worker_client
from numpy.testing import assert_array_equal
from scipy import sparse

import fastboost as fb
from fastboost._dask.lineage import with_shared_source

LOOPBACK = {"host": "tcp://127.0.0.1", "dashboard_address": None, "processes": False}
COLUMNS = ["a", "b"]
pytestmark = pytest.mark.filterwarnings("ignore:X .* feature names")

rng = np.random.default_rng(0)
frame = pd.DataFrame(rng.integers(5, size=(2400, 2)), columns=COLUMNS)
frame = frame.assign(key=rng.integers(50, size=2400), **{f"unused{i}": 0.5 for i in range(8)})
# One full tree fits y - offset exactly, unless a row with a wild target escapes its zero weight.
frame = frame.eval("w = 1.0 * (key > 5)\noffset = 1.0 * key\ny = 5 * a + b + key + 999 * (1 - w)")
truth = 5 * frame["a"] + frame["b"]


def exact_model():
    return fb.HistGradientBoostingRegressor(max_iter=1, learning_rate=1, min_samples_leaf=1)


def assert_exact(model):
    assert np.abs(model.predict(frame[COLUMNS]) - truth).max() < 0.01


def mix(parts):
    """Unseeded, since the point is that two runs differ. No assertion depends on the order."""
    return parts.map_partitions(lambda part: part.sample(frac=1))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    dd.from_pandas(frame, npartitions=8).to_parquet(folder)
    return folder


STEPS = {
    "none": lambda parts: parts,
    "random order": mix,
    "random rows": lambda parts: parts.map_partitions(lambda part: part.sample(frac=0.9)),
    "filter": lambda parts: (mixed := mix(parts))[mixed["key"] != 20],
    "sample": lambda parts: parts.sample(frac=0.9, random_state=0),
    "random_split": lambda parts: mix(parts).random_split([0.9, 0.1], random_state=0)[0],
    "repartition": lambda parts: mix(parts.repartition(npartitions=5)).repartition(npartitions=3),
    "persist": lambda parts: mix(parts).persist(),
    "shuffle, then random": lambda parts: mix(parts.shuffle("key")),
    "shuffle": lambda parts: mix(parts).shuffle("key"),
    "shuffle of the source": lambda parts: parts.shuffle("key"),
    "set_index": lambda parts: parts.set_index("key"),
    "merge": lambda parts: parts.merge(dd.from_dict({"key": range(50), "z": 0}, 3), on="key"),
}
FORMS = {
    "frames": lambda X, *vectors: (X, *vectors),
    "arrays": lambda *all: [rows.to_dask_array() for rows in all],
    "mixed": lambda X, y, w, offset: (X, y.values, w, offset.to_frame()),
}


class TestOnTwoWorkers:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def client():
        with Client(n_workers=2, threads_per_worker=1, **LOOPBACK) as client:
            yield client

    @pytest.mark.parametrize(
        ("step", "form"),
        [
            *product(STEPS, ["frames"]),
            *product(["none", "filter", "shuffle, then random"], ["arrays", "mixed"]),
            ("merge", "arrays"),
        ],
    )
    def test_rows_keep_their_targets(self, folder, step, form):
        parts = STEPS[step](dd.read_parquet(folder))
        rows = parts[COLUMNS], parts["y"] * 2 - parts["y"], parts["w"], parts["offset"]
        X, y, w, offset = FORMS[form](*rows)
        model = exact_model().set_params(eval_metric="mae")
        model.fit(X, y, w, offset=offset, eval_set=[(X, y, w, offset)])
        assert_exact(model)
        assert model.evals_result_["validation_0"]["mae"][0] < 0.01

    @pytest.mark.parametrize("form", ["frames", "arrays"])
    def test_predictions_and_scores(self, folder, form):
        parts = mix(dd.read_parquet(folder))
        X, y = FORMS[form](parts[COLUMNS], 5 * parts["a"] + parts["b"])
        model = exact_model().fit(X, y)
        assert model.score(X, y, sample_weight=y) > 0.9999
        assert np.abs(model.predict(X, offset=-y).compute()).max() < 0.01

    @pytest.mark.parametrize("step", ["random order", "shuffle, then random"])
    def test_a_lazy_prediction_as_the_offset(self, folder, step):
        parts = STEPS[step](dd.read_parquet(folder, columns=[*COLUMNS, "key"]))
        offset = exact_model().fit(frame[COLUMNS], truth).predict(parts[COLUMNS])
        assert_exact(
            exact_model().fit(parts[COLUMNS], 10 * parts["a"] + 2 * parts["b"], offset=offset)
        )

    def test_arrays_that_were_shuffled_apart_are_refused(self, folder):
        on_disk = dd.from_pandas(frame, 4).shuffle("key", shuffle_method="disk")
        fit = lambda parts: exact_model().fit(parts[wide].values, parts["y"].values)  # noqa: E731
        wide, message = [*COLUMNS, "w", "offset"], "X and y were shuffled or merged apart"
        with pytest.raises(ValueError, match=message):
            fit(on_disk)
        # Dask samples the new partitions' bounds for each array, and now and then they agree.
        try:
            model = fit(dd.read_parquet(folder).set_index("key"))
        except ValueError as error:
            assert message in str(error)
        else:
            assert np.abs(model.predict(frame[wide].to_numpy()) - truth).max() < 0.01

    def test_separate_sources_are_paired_by_position(self):
        X = dd.from_pandas(frame[COLUMNS], chunksize=700)
        for y in (
            dd.from_pandas(truth, 4), dd.from_pandas(truth, 7), dd.from_pandas(truth, 4).values,
            da.from_array(truth.to_numpy(), 500), truth, truth.tolist(),
        ):  # fmt: skip
            for rows in X, X.to_dask_array(lengths=True):
                assert_exact(exact_model().fit(rows, y, sample_weight=2.0))
        with pytest.raises(ValueError, match="X has 2400 rows, but y has 2399"):
            exact_model().fit(X, dd.from_pandas(truth[1:], 4))

    def test_arrays_that_dask_has_fused(self):
        values = da.from_array(frame[COLUMNS].to_numpy(), (600, 2)) * 2 // 2
        X, y = dask.optimize(values, 5 * values[:, 0] + values[:, 1])
        assert_exact(exact_model().fit(X, y))
        parts = mix(dd.from_dask_array(values, columns=COLUMNS))
        assert_exact(exact_model().fit(parts, 5 * parts["a"] + parts["b"]))
        mixed = values.map_blocks(np.random.permutation, dtype=int)
        assert_exact(exact_model().fit(mixed, 5 * mixed[:, 0] + mixed[:, 1]))

    def test_reordered_integer_columns(self):
        X = dd.from_pandas(frame[COLUMNS].set_axis([0, 1], axis=1), 2)
        model = exact_model().fit(X, truth)
        with pytest.raises(ValueError, match="same order"):
            model.predict(X[[1, 0]])
        with pytest.raises(ValueError, match="another position"):
            model.fit(X, truth, eval_set=[(X[[1, 0]], truth)])
        halves = [dask.delayed(frame[:1200][names]) for names in (["a", "b"], ["b", "a"])]
        with pytest.raises(ValueError, match="another position in shard 1"):
            model.fit(dd.from_delayed(halves, verify_meta=False), truth)

    def test_sparse_chunks(self):
        matrix = sparse.csr_matrix(frame[COLUMNS].to_numpy(float))
        model = exact_model().fit(matrix, truth)
        for chunks in (700, 2), (700, 1), (1200, 2), (2400, 2):
            X = da.from_array(matrix.toarray(), chunks).map_blocks(sparse.csr_matrix)
            assert_array_equal(model.predict(X).compute(), model.predict(matrix))

    def test_fits_inside_tasks_that_fill_the_cluster(self, client):
        def fit(seceded):
            X = dd.from_pandas(frame[COLUMNS], 4)
            if not seceded:
                return exact_model().fit(X, truth)
            with worker_client():
                return exact_model().fit(X, truth)

        for model in client.gather(client.map(fit, [False, False, True], pure=False)):
            assert_exact(model)


def test_an_adaptive_cluster_with_no_workers():
    with LocalCluster(n_workers=0, threads_per_worker=1, **LOOPBACK) as cluster, Client(cluster):
        cluster.adapt(minimum=0, maximum=2, interval="100ms", wait_count=10)
        assert_exact(exact_model().fit(dd.from_pandas(frame[COLUMNS], 4), truth))


def test_parquet_reads_only_the_columns_in_use(folder):
    parts = dd.read_parquet(folder).shuffle("key")
    for rows in with_shared_source([parts[COLUMNS], parts["y"] * parts["w"]]):
        (source,) = [step for step in rows.expr.walk() if not step.dependencies()]
        assert set(source.columns) == {"a", "b", "key", "w", "y"}
