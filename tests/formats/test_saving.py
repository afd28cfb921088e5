import copy
import dataclasses
import datetime
import json
import os
import pickle
import stat
import struct
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from fuzz_loader import read_members, write_members
from model_kinds import KINDS, MODELS, Squared, fit, fitted, predictions, table
from scipy import sparse
from searching import fuzz_arguments
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB

import fastboost as fb
from fastboost import load
from fastboost._estimators import storing
from fastboost._estimators.base import Estimator
from fastboost._estimators.saving import ESTIMATORS
from fastboost._formats import archive, model_fields

X = table(200, seed=1)[0]
NUMBERS = np.random.default_rng(0).normal(size=(300, 3))
Y = NUMBERS[:, 0] + NUMBERS[:, 1] ** 2


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fastboost"


@pytest.fixture(params=["file", "pickle"])
def round_trip(request, path):
    def through_file(model):
        model.save(path)
        return load(path)

    return through_file if request.param == "file" else lambda m: pickle.loads(pickle.dumps(m))


def small(**parameters):
    return fb.HistGradientBoostingRegressor(max_iter=3, **parameters)


def everything(value):
    """All that an object holds, as plain values. It knows nothing of the format."""
    if isinstance(value, np.ndarray):
        if value.dtype.names:
            return {name: everything(value[name]) for name in value.dtype.names}
        cells = value.tolist() if value.dtype == object else value.tobytes()
        return value.dtype.str, value.shape, cells
    if isinstance(value, BaseEstimator):
        return type(value), everything(vars(value))
    if dataclasses.is_dataclass(value):
        return {f.name: everything(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: everything(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value), [everything(item) for item in value]
    return "nan" if value != value else value


def assert_same(model, other, rows=X):
    assert everything(predictions(model, rows)) == everything(predictions(other, rows))
    assert everything(model) == everything(other)


def test_every_estimator_has_a_name_in_the_format_and_a_kind_here():
    exported = {getattr(fb, name) for name in fb.__all__}
    public = {kind for kind in exported if isinstance(kind, type) and issubclass(kind, Estimator)}
    assert public <= set(ESTIMATORS.values()) == {type(m) for m, _ in KINDS.values()}


@pytest.mark.parametrize("kind", KINDS)
def test_no_state_is_lost(kind, round_trip):
    model = fitted(kind)
    assert_same(model, round_trip(model))
    assert set(model.__getstate__()) == {storing.PICKLED}


@pytest.mark.parametrize("kind", [k for k in KINDS if hasattr(KINDS[k][0], "warm_start")])
def test_warm_start_across_a_file_gives_the_same_bits(kind, path):
    fitted(kind).save(path)
    more = {fitted(kind)._stage_limit: 6}
    resumed = fit(load(path).set_params(warm_start=True, **more), kind)
    unsaved = fit(fit(clone(fitted(kind)), kind).set_params(warm_start=True, **more), kind)
    assert_same(resumed, unsaved)
    at_once = fit(clone(fitted(kind)).set_params(**more), kind)
    assert everything(resumed._model) == everything(at_once._model)


@pytest.mark.parametrize("file", sorted(MODELS.glob("v*/*.[fp]*")), ids=lambda file: file.name)
def test_files_of_every_version_still_open(file):
    expected = json.loads(file.with_name("expected.json").read_text())
    model = pickle.loads(file.read_bytes()) if file.suffix == ".pickle" else load(file)
    found = predictions(model, pd.DataFrame(expected["X"]))
    for method, values in expected["models"][file.stem].items():
        if found[method].dtype.kind == "f":
            np.testing.assert_allclose(found[method], values, rtol=1e-12)
        else:
            assert found[method].tolist() == values


def test_this_version_has_a_file_of_each_estimator():
    files = (MODELS / f"v{model_fields.VERSION}").glob("*.fastboost")
    assert {type(load(file)) for file in files} == set(ESTIMATORS.values())


def test_times_large_integers_and_odd_levels(round_trip):
    rng = np.random.default_rng(0)
    levels = np.array([10**30, 0.5, np.inf, "", "\ud800", "a\0"], object)
    picks = rng.integers(6, size=(5, 300))
    frame = pd.DataFrame({
        "$when": np.datetime64("2020-01-01", "s") + picks[0].astype("m8[s]"),
        "wait": picks[1].astype("m8[s]"),
        "id": 2**60 + picks[2],
        "hash": picks[3].astype(np.uint64) + np.uint64(2**63),
        "odd": pd.Series(levels[picks[4]], dtype=object),
        "empty": pd.Categorical([None] * 300),
    })  # fmt: skip
    model = small(min_samples_leaf=2).fit(frame, picks.sum(axis=0))
    assert model.feature_importances_[:5].all()
    assert_same(model, round_trip(model), frame)


@pytest.mark.parametrize(
    ("model", "rows", "y"),
    [
        (small(), NUMBERS, np.ones(300)),
        (small(), sparse.csr_array(NUMBERS * (NUMBERS > 0)), Y),
        (small(max_leaf_nodes=None, min_samples_leaf=1, max_bins=1000), NUMBERS, Y),
        (small(), NUMBERS, Y * 1e98),
        (fb.GradientBoostingRegressor(n_estimators=3, max_depth=6, ccp_alpha=0.02), NUMBERS, Y),
        (fb.HistGradientBoostingClassifier(max_iter=2), NUMBERS, np.ones(300)),
        (fb.AdaBoostClassifier(n_estimators=2), NUMBERS, np.array([b"n", b"y"])[(Y > 1) * 1]),
        (fb.AdaBoostClassifier(n_estimators=2), NUMBERS, (Y > 1).astype(int).astype("M8[D]")),
    ],
    ids=["no splits", "sparse", "deep", "huge", "pruned", "one class", "bytes", "dates"],
)
def test_unusual_models(model, rows, y, round_trip):
    model = clone(model).fit(rows, y)
    assert_same(model, round_trip(model), rows)


def test_parameters_keep_their_types(path):
    model = small(
        learning_rate=np.float32(0.1),
        max_depth=np.int64(3),
        warm_start=np.True_,
        interaction_cst=({0}, frozenset({1}), [2]),
        categorical_features=np.zeros(3, bool),
        random_state=np.random.RandomState(1),
    ).fit(NUMBERS, Y)
    model.save(path)
    given, loaded = model.get_params(), load(path).get_params()
    assert given.pop("random_state").rand() == loaded.pop("random_state").rand()
    assert repr(given) == repr(loaded)


def test_prediction_follows_the_fit_and_not_later_parameters(round_trip):
    model = small(loss="poisson").fit(NUMBERS, np.abs(Y)).set_params(loss="squared_error")
    assert_same(model, round_trip(model), NUMBERS)


def test_saving_from_a_callback_or_a_scorer(path):
    stages = []

    def checkpoint(model, *_):
        if model._model.n_stages:
            model.save(path)
            stages.append(load(path).n_iter_)
        return 0.0

    small().fit(NUMBERS, Y, callbacks=[lambda progress: checkpoint(progress.estimator)])
    assert stages == [1, 2, 3]
    small(early_stopping=True, validation_fraction=None, scoring=checkpoint).fit(NUMBERS, Y)
    assert stages == [1, 2, 3] * 2


def test_the_same_model_gives_the_same_bytes(path):
    fitted("hist_classes").save(path)
    first = path.read_bytes()
    load(path).save(path)
    assert path.read_bytes() == first


class Subclass(fb.HistGradientBoostingRegressor):
    pass


@pytest.mark.parametrize(
    ("model", "y", "named"),
    [
        (fb.AdaBoostClassifier(GaussianNB(), n_estimators=2), Y > 1, r"estimator=GaussianNB\(\)"),
        (fb.AdaBoostRegressor(LinearRegression(), n_estimators=2), Y, "estimator=LinearRegression"),
        (fb.GradientBoostingRegressor(init=LinearRegression(), n_estimators=2), Y, "init=Linear"),
        (Subclass(max_iter=2), Y, "subclass Subclass"),
        (
            fb.LogitBoostClassifier(n_estimators=2),
            np.array([datetime.date(2000, 1, 1 + (y > 1)) for y in Y.tolist()]),
            "date in classes",
        ),
    ],
)
def test_what_needs_code_is_refused_by_name_but_pickles(model, y, named, path):
    model = clone(model).fit(NUMBERS, y)
    with pytest.raises(ValueError, match=named):
        model.save(path)
    assert not list(path.parent.iterdir())
    assert_same(model, pickle.loads(pickle.dumps(model)), NUMBERS)


def test_code_that_only_training_needs_must_be_set_again(path):
    model = small(loss=Squared(), eval_metric=["loss", lambda y, p: 0.0], warm_start=True)
    model.fit(NUMBERS, Y, eval_set=[(NUMBERS, Y)]).save(path)
    load(path).save(path)
    loaded = load(path)
    assert loaded.predict(NUMBERS).tobytes() == model.predict(NUMBERS).tobytes()
    with pytest.raises(ValueError, match=r"'loss' parameter.*Squared.*set it again"):
        clone(loaded).set_params(eval_metric=None).fit(NUMBERS, Y)
    for each in (model, loaded):
        each.set_params(loss=Squared(), eval_metric=None, max_iter=5).fit(NUMBERS, Y)
    assert loaded.predict(NUMBERS).tobytes() == model.predict(NUMBERS).tobytes()


def test_unfitted_estimators_copy_and_pickle_but_do_not_save(path):
    model = small(loss=Squared(), max_depth="wrong")
    for other in (
        copy.copy(model),
        copy.deepcopy(model),
        clone(model),
        pickle.loads(pickle.dumps(model)),
    ):
        assert other.max_depth == "wrong" and isinstance(other.loss, Squared)
        assert not other.__sklearn_is_fitted__()
    with pytest.raises(NotFittedError):
        model.save(path)


def test_a_file_that_would_not_load_is_not_written(path):
    with pytest.raises(ValueError, match="n_jobs"):
        small().fit(NUMBERS, Y).set_params(n_jobs="all").save(path)
    assert not path.exists()


def test_copies_and_pickles_keep_other_attributes(path):
    model = small().fit(NUMBERS, Y)
    model.note = {"owner": Path("me")}
    joblib.dump(model, path)
    for other in (copy.copy(model), copy.deepcopy(model), joblib.load(path, mmap_mode="r")):
        assert_same(model, other, NUMBERS)


def test_a_newer_pickle_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_fields, "VERSION", model_fields.VERSION + 1)
        newer = pickle.dumps(fitted("adaboost"))
    with pytest.raises(ValueError, match="upgrade fastboost"):
        pickle.loads(newer)


def rewrite(path, kind, field, change):
    """Save a model with one field changed, and the right checksums."""
    fields = container = copy.deepcopy(
        storing.store(model := fitted(kind), model._model, model._history)
    )
    *outer, last = [int(key) if key.isdigit() else key for key in field.split("/")]
    for key in outer:
        container = container[key]
    container[last] = change(container[last]) if callable(change) else change
    path.write_bytes(archive.pack(fields))


def first(value):
    def change(array):
        array.flat[0] = value
        return array

    return change


def shorter(array):
    return array[:-1]


@pytest.mark.parametrize(
    ("kind", "field", "change", "problem"),
    [
        ("adaboost", "version", 3, "format version 3.*upgrade"),
        ("adaboost", "format", "other", "not a fastboost model"),
        ("adaboost", "estimator", "os.system", "estimator is unknown"),
        ("adaboost", "parameters/fit", 1, r"parameters \['fit'\]"),
        ("adaboost", "parameters/n_jobs", 0, "n_jobs"),
        ("adaboost", "n_columns", 4, "n_columns"),
        ("adaboost", "column_names", shorter, "names are not n_columns"),
        ("adaboost", "stage_scales", shorter, "stage_scales has shape"),
        ("adaboost", "votes", lambda votes: votes.astype(int), "votes holds int"),
        ("adaboost", "trees/n_splits", first(-1), "splits is out of range"),
        ("adaboost", "trees/n_splits", shorter, "does not add up"),
        ("adaboost", "trees/split_leaves", first(1), "absent leaf"),
        ("adaboost", "trees/split_leaves", first(-1), "absent leaf"),
        ("adaboost", "trees/split_features", first(99), "feature is absent"),
        ("adaboost", "trees/split_features", first(-1), "feature is absent"),
        ("adaboost", "trees/split_features", lambda f: f * 0 + 1, "right_sets has shape"),
        ("adaboost", "trees/thresholds", first(2**63 - 1), "threshold is not a number"),
        ("adaboost", "trees/leaf_values", shorter, "leaf_values has shape"),
        ("adaboost", "trees/leaf_counts", first(np.nan), "count of rows"),
        ("adaboost", "trees/leaf_covers", shorter, "leaf_covers has shape"),
        ("adaboost", "trees/leaf_width", 0, "leaf_width is out of range"),
        ("adaboost", "trees/leaf_width", 2, "leaf_values has shape"),
        ("adaboost", "trees/tree_weights", first(np.nan), "weight is not finite"),
        ("adaboost_samme", "trees/leaf_outputs", first(3), "output is absent"),
        ("adaboost_samme", "trees/leaf_outputs", first(-1), "output is absent"),
        ("adaboost_samme", "classes", shorter, "not those of the classes"),
        ("adaboost_median", "median_votes", shorter, "a vote for each tree"),
        ("adaboost_median", "median_votes", first(0), "positive"),
        ("adaboost_median", "median_votes", None, "out of place"),
        ("adaboost_median", "trees/leaf_values", first(np.inf), "finite"),
        ("hist_classes", "trees/leaf_outputs", first(1), "another tree's output"),
        ("hist_classes", "trees/per_stage", 0, "per_stage"),
        ("hist_classes", "trees/right_sets", np.invert, "contradicts"),
        ("hist_quantiles", "link/ranks", shorter, "ranks does not order"),
        ("hist_classes", "columns/key_kinds", first(3), "kind of key"),
        ("hist_classes", "columns/categorical/0/column", 5, "absent column"),
        ("hist_classes", "columns/categorical", lambda parts: parts[::-1], "order"),
        ("hist_classes", "columns/categorical/0/levels", shorter, "values has shape"),
        ("hist_classes", "columns/categorical/0/levels/0", None, "neither text nor"),
        ("hist_classes", "columns/categorical/0/features", [], "no features"),
        ("hist_classes", "columns/categorical/0/features/0/values", first(300), "numbered from 0"),
        ("hist_classes", "columns/categorical/0/features/0/null", 0.5, "numbered from 0"),
        ("hist_classes", "columns/categorical/0/hidden_share", 1.0, "hidden share"),
        ("hist_classes", "columns/categorical/0/ordered", True, "not one number"),
        ("hist_classes", "columns/categorical/1/features/1/target", 9, "means"),
    ],
)
def test_each_wrong_field_is_named(kind, field, change, problem, path):
    rewrite(path, kind, field, change)
    with pytest.raises(ValueError, match=problem):
        load(path)


def test_a_parameter_that_a_file_lacks_has_its_default(path):
    rewrite(path, "adaboost", "parameters", {"n_estimators": 4})
    assert load(path).get_params() == fb.AdaBoostClassifier(n_estimators=4).get_params()


@pytest.mark.parametrize(
    ("document", "problem"),
    [
        ("[" * 100_000, "nested too deeply"),
        ("[]", "not an object"),
        ('{"format": "fastboost", "version": 3, "x": {"$new": 1}}', "upgrade fastboost"),
    ],
    ids=["nested", "list", "newer"],
)
def test_other_documents(document, problem, path):
    write_members(path, {"model.json": document})
    with pytest.raises(ValueError, match=problem):
        load(path)


def test_other_files(path):
    with pytest.raises(FileNotFoundError):
        load(path)
    path.write_bytes(pickle.dumps(fitted("adaboost")))
    with pytest.raises(ValueError, match="not a zip file"):
        load(path)
    write_members(path, {"notes.txt": "hello"})
    with pytest.raises(ValueError, match=r"no model\.json"):
        load(path)


def test_damage_is_refused_or_changes_nothing(path):
    model = small(max_leaf_nodes=3).fit(NUMBERS, Y)
    model.save(path)
    data, refused = path.read_bytes(), 0
    for at in range(0, len(data), 7):
        path.write_bytes(data[:at])
        with pytest.raises(ValueError, match="Cannot load"):
            load(path)
        path.write_bytes(data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :])
        try:
            assert everything(load(path)) == everything(model)
        except ValueError:
            refused += 1
    assert refused > len(data) / 14


@pytest.mark.parametrize("declared", [None, 10])
def test_a_file_that_unpacks_to_too_much_is_not_unpacked(declared, path):
    fitted("adaboost").save(path)
    write_members(path, {**read_members(path), "zeros": bytes(1 << 25)}, zipfile.ZIP_DEFLATED)
    if declared:
        data = bytearray(path.read_bytes())
        struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, declared)
        path.write_bytes(data)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="CRC" if declared else "would unpack to"):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 1 << 22
    finally:
        tracemalloc.stop()


def test_a_model_that_compresses_too_well_still_loads(path):
    model = fb.AdaBoostClassifier(n_estimators=1_100_000).fit([[0], [1]], [0, 1])
    model.save(path)
    assert len(load(path).estimator_weights_) == 1_100_000


def test_fuzzing():
    script = Path(__file__).parents[1] / "fuzz_loader.py"
    threads = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}  # whose stacks count as memory
    command = [sys.executable, script, *fuzz_arguments(200)]
    run = subprocess.run(command, capture_output=True, env=os.environ | threads)
    assert run.returncode == 0, run.stderr.decode()
    assert min(json.loads(run.stdout)[outcome] for outcome in ("loaded", "refused")) > 20


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
def test_a_save_that_is_killed_leaves_the_earlier_file(path):
    fitted("adaboost").save(path)
    earlier = path.read_bytes()
    # The system ends the process in the middle of the write that passes this size.
    script = """if True:
        import resource, signal, sys
        from fastboost import load
        model = load(sys.argv[1]).set_params(verbose=1)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        model.save(sys.argv[1])
    """
    assert (
        subprocess.run([sys.executable, "-B", "-c", script, path], cwd=path.parent).returncode < 0
    )
    assert path.read_bytes() == earlier
    assert [file.stat().st_size for file in path.parent.glob(".*.tmp")] == [1000]


def test_a_save_that_fails_leaves_only_the_earlier_file(path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    path.write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        fitted("adaboost").save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"earlier"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_saving_keeps_links_and_permissions(path):
    path.touch(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    fitted("adaboost").save(str(link))
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o600
    assert_same(fitted("adaboost"), load(path))
    with pytest.raises(ValueError, match="not a regular file"):
        fitted("adaboost").save(path.parent)
