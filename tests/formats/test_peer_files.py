"""The readers of LightGBM's and XGBoost's files, without either library."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import peer_files
import pytest
from exchange_tables import outputs
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from searching import examples, fuzz_arguments

import fastboost
from fastboost import compat
from fastboost._formats import lightgbm, xgboost
from fastboost._formats.xgboost import ubjson

TEXT = (peer_files.FOLDER / "lightgbm-4.7.0-frame.txt").read_text(encoding="utf-8")
BINARY = (peer_files.FOLDER / "xgboost-3.4.1-frame.ubj").read_bytes()


@pytest.mark.parametrize("path", peer_files.FILES, ids=lambda path: path.name)
def test_a_file_predicts_what_its_release_did(path):
    model, rows = fastboost.load(path), peer_files.unseen_rows(kind := peer_files.kind_of(path))
    found = model.decision_function(rows) if kind == "logitraw" else outputs(model, rows)
    assert_allclose(found, np.load(path.with_suffix(".npy")), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("path", peer_files.FILES, ids=lambda path: path.name)
def test_so_does_a_booster_of_compat_and_its_copies(path, tmp_path):
    rows, saved = peer_files.unseen_rows(peer_files.kind_of(path)), tmp_path / "model.json"
    library = compat.lightgbm if path.suffix == ".txt" else compat.xgboost
    booster = library.Booster(model_file=path)
    booster.save_model(saved)
    for each in booster, pickle.loads(pickle.dumps(booster)), library.Booster(model_file=saved):
        found = each.predict(rows) if path.suffix == ".txt" else each.inplace_predict(rows)
        assert_allclose(found, np.load(path.with_suffix(".npy")), rtol=1e-5, atol=1e-5)


def test_the_links_of_imported_models_export_to_onnx():
    runtime = pytest.importorskip("onnxruntime")
    rows = peer_files.unseen_rows("array")
    squared = (peer_files.FOLDER / "lightgbm-3.3.5-forest.txt").read_text(encoding="utf-8")
    for model in (
        fastboost.from_lightgbm(squared.replace("=regression", "=regression sqrt")),
        fastboost.load(peer_files.FOLDER / "xgboost-3.4.1-expectiles.json"),
        fastboost.load(peer_files.FOLDER / "xgboost-3.5.0-log1p.json"),
    ):
        graph = fastboost.to_onnx(model, dtype=np.float64).SerializeToString()
        assert_allclose(
            runtime.InferenceSession(graph).run(None, {"X": rows})[0], model.predict(rows)
        )


@pytest.mark.parametrize("kind", ["log1p", "normal"])
def test_an_objective_that_we_lack_is_exported_but_not_trained(kind, tmp_path):
    model = fastboost.load(peer_files.FOLDER / f"xgboost-3.5.0-{kind}.json")
    rows, expected = peer_files.unseen_rows(kind), peer_files.KINDS["xgboost"][kind][1]
    fastboost.to_xgboost(model, tmp_path / "model.json")
    document = json.loads((tmp_path / "model.json").read_text())
    assert document["learner"]["objective"]["name"] == expected["objective"]
    model.save(tmp_path / "model")
    for again in fastboost.from_xgboost(json.dumps(document)), fastboost.load(tmp_path / "model"):
        assert_allclose(again.predict(rows), model.predict(rows), rtol=1e-6)
    with pytest.raises(ValueError, match=expected["objective"]):
        model.set_params(warm_start=True, max_iter=3).fit(rows, model.predict(rows))


def random_tree(rng, n_splits):
    """Of any shape, with its splits and leaves numbered in any order. Column 2 holds codes."""
    splits, children, open_sides = [0, *rng.permutation(n_splits - 1) + 1], {}, []
    for split in splits:
        if split:
            children[open_sides.pop(rng.integers(len(open_sides)))] = split
        open_sides += [(split, 0), (split, 1)]
    children |= dict(zip(open_sides, ~rng.permutation(n_splits + 1), strict=True))
    left, right = np.array([[children[s, side] for s in range(n_splits)] for side in (0, 1)])
    columns = rng.integers(0, 3, n_splits)
    on_codes, ones = columns == 2, np.ones(n_splits + 1, int)
    limits = np.where(on_codes, on_codes.cumsum() - 1, rng.choice([-1, 0, 0.5, np.inf], n_splits))
    kinds = np.where(on_codes, 1, rng.choice([0, 2, 8, 10], n_splits))
    sets = np.arange(on_codes.sum() + 1), rng.choice([0, 1, 6, 13, 2**31], on_codes.sum())
    leaves = rng.integers(-99, 99, n_splits + 1) / 8, ones, ones
    return lightgbm.Tree(
        columns, ones[1:], limits, kinds, left, right, *leaves, *[ones[1:]] * 3, *sets
    )


def descend(tree, row):
    node = 0
    while node >= 0:
        value, kind = row[tree.split_feature[node]], tree.decision_type[node]
        if kind == 1:
            word = int(tree.cat_threshold[int(tree.threshold[node])])
            goes_left = value >= 0 and word >> int(value) & 1
        elif np.isnan(value) and kind >= 8:
            goes_left = kind == 10
        else:
            goes_left = np.nan_to_num(value) <= tree.threshold[node]
        node = tree.left_child[node] if goes_left else tree.right_child[node]
    return tree.leaf_value[~node]


@examples(30)
@given(st.integers(0, 2**32 - 1), st.integers(1, 25))
def test_any_tree_predicts_as_a_plain_descent_does_after_each_conversion(seed, n_splits):
    rng = np.random.default_rng(seed)
    trees = [random_tree(rng, n_splits) for _ in range(2)]
    document = lightgbm.Document(1, 1, 0, 2, "custom", False, [*"012"], ["none"] * 3, trees=trees)
    rows = rng.choice([np.nan, -2, -1, 0, 0.5, 1], (60, 3))
    rows[:, 2] = rng.choice([np.nan, -1, 0, 1, 2, 3, 31, 50], 60)
    if any(0 in tree.cat_threshold for tree in trees):
        # XGBoost takes no empty set, so it is given the code after the highest.
        listed = np.bitwise_or.reduce(np.concatenate([tree.cat_threshold for tree in trees]))
        rows = rows[rows[:, 2] != int(listed).bit_length()]
    expected = [sum(descend(tree, row) for tree in trees) for row in rows]
    model = lightgbm.to_model(lightgbm.parse(lightgbm.render(document)))
    for side in xgboost, lightgbm, xgboost:
        assert_array_equal(model.raw(rows)[0], expected)
        model = side.to_model(side.parse(side.render(side.to_document(model))))
    assert_array_equal(model.raw(rows)[0], expected)


def with_line(name, value):
    start = TEXT.index(f"\n{name}")
    return f"{TEXT[:start]}\n{name}{value}{TEXT[TEXT.index(chr(10), start + 1) :]}"


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("version=", "v9", "version 'v9' is unknown"),
        ("objective=", "novel", "objective 'novel' is unknown"),
        ("objective=", "multiclass num_class:3", "num_class is wrong"),
        ("objective=", "binary sigmoid:-1", "no sigmoid above 0"),
        ("max_feature_idx=", 10**9, "feature_names does not fit"),
        ("tree_sizes=", "1 2 3", "lists 3 trees, but has 2"),
        ("num_leaves=", 10**12, "leaf_value has 6 entries"),
        ("split_feature=", "0 0 0 0 5", "column is absent"),
        ("split_feature=", "0 0 0 0 x", "split_feature holds something other than ints"),
        ("left_child=", "0 0 0 0 0", "another parent"),
        ("left_child=", "1 2 3 4 -7", "child is absent"),
        ("threshold=", "9 9 9 9 9", "no set of its own"),
        ("threshold=", "nan 0 0 0 0", "not a number"),
        ("decision_type=", "1 1 1 1 12", "decision_type is unknown"),
        ("leaf_value=", "0 0 0 0 0 nan", "not finite"),
        ("leaf_count=", "1 1 1 1 1 -1", "size is out of range"),
        ("cat_threshold=", "", "cat_threshold has 0 entries"),
        ("pandas_categorical:", '[["a"]] + __import__("os")', "Extra data"),
        ("pandas_categorical:", "[[[]]]", "neither text nor a number"),
        ("pandas_categorical:", "[[],[],[],[],[],[]]", "more lists than"),
    ],
)
def test_damage_to_lightgbms_text_is_named(name, value, message):
    with pytest.raises(ValueError, match=f"Cannot load this LightGBM model: .*{message}"):
        fastboost.from_lightgbm(with_line(name, value))


TREES = "gradient_booster", "model"
TREE = *TREES, "trees", 0


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (("learner_model_param", "num_feature"), "2000000000", "from 1 to 16777216 columns"),
        (("learner_model_param", "num_class"), "2000000000", "outputs is out of range"),
        (("learner_model_param", "base_score"), "[1,2]", "base_score does not fit"),
        (("objective", "name"), "novel", "objective 'novel' is unknown"),
        (("feature_names",), ["a"], "feature_names does not have an entry"),
        ((*TREES, "tree_info", 0), 1, "output is absent"),
        ((*TREES, "cats", "enc", 1, "offsets", 1), 10**6, "text is out of range"),
        ((*TREE, "tree_param", "num_nodes"), "9999999999", "left_children has 7 entries"),
        ((*TREE, "left_children", 1), 0, "another parent"),
        ((*TREE, "right_children", 0), 7, "child is absent"),
        ((*TREE, "split_indices", 0), -1, "column is absent"),
        ((*TREE, "split_indices", 0), 0.5, "split_indices is not a list of ints"),
        ((*TREE, "split_conditions", 6), 1e99, "not finite"),
        ((*TREE, "categories", 0), 2**31 - 1, "code is out of range"),
        ((*TREE, "categories_sizes", 0), 2**62, "categories_sizes is out of range"),
        ((*TREE, "categories_segments", 0), 1, "does not share out"),
    ],
)
def test_damage_to_xgboosts_document_is_named(place, value, message):
    document = json.loads(xgboost.render(xgboost.parse(BINARY), "json"))
    part = document["learner"]
    for key in place[:-1]:
        part = part[key]
    part[place[-1]] = value
    with pytest.raises(ValueError, match=f"Cannot load this XGBoost model: .*{message}"):
        fastboost.from_xgboost(json.dumps(document))


def test_a_file_that_is_cut_short_is_refused():
    for size in range(0, len(BINARY), 53):
        with pytest.raises(ValueError, match="Cannot load"):
            fastboost.from_xgboost(BINARY[:size])
    for size in range(0, TEXT.index("end of trees") + 11, 53):
        with pytest.raises(ValueError, match="Cannot load"):
            fastboost.from_lightgbm(TEXT[:size].encode())
    with pytest.raises(ValueError, match="ends among its parameters"):
        fastboost.from_lightgbm(TEXT[: TEXT.index("end of parameters")])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"binf" + bytes(200), "old binary format"),
        (b"{i\1a[$d#L\x7f" + bytes(7), "ends too soon"),
        (b"{i\1a[#L\x7f" + bytes(7), "ends too soon"),
        (b"{i\1a[$Z#L\x7f" + bytes(7), "typed array is not valid"),
        (b"{i\1aSi\xff", "length is not valid"),
        (b"{i\1a" + b"[" * 10**5, "nested too deeply"),
        (b'{"a":' + b"[" * 10**6, "nested too deeply"),
        (b"{i\1aZ}}", "after its end"),
        (b'{"other": 1}', "has no learner"),
    ],
    ids=range(9),
)
def test_what_is_no_model_of_xgboost(data, message):
    with pytest.raises(ValueError, match=message):
        fastboost.from_xgboost(data)


def test_ubjson_reads_every_plain_form():
    data = b"{#U\2i\1a[ZTFU\xffI\xff\xfeCxD?\xf8" + bytes(6) + b"]U\2\xc3\xa9Si\0"
    expected = {"a": [None, True, False, 255, -2, "x", 1.5], "é": ""}
    assert ubjson.loads(data) == expected == ubjson.loads(ubjson.dumps(expected))


@pytest.mark.parametrize("importer", [fastboost.from_lightgbm, fastboost.from_xgboost])
def test_a_source_that_is_no_model(importer, tmp_path):
    with pytest.raises(TypeError, match="not a dict"):
        importer({})
    with pytest.raises(FileNotFoundError):
        importer(str(tmp_path / "absent"))


def test_fuzzing():
    script = Path(__file__).parents[1] / "fuzz_loader.py"
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # whose stacks count as memory
    command = [sys.executable, script, *fuzz_arguments(300), "peers"]
    run = subprocess.run(command, capture_output=True, env=os.environ | threads)
    assert run.returncode == 0, run.stderr.decode()
    assert min(json.loads(run.stdout)[outcome] for outcome in ("loaded", "refused")) > 50
