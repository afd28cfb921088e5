"""Load altered model files, whose checksums are right, and use those that load.

With `peers` as a third argument, the files are those of LightGBM and XGBoost.

`python tests/fuzz_loader.py SEED COUNT` caps its own memory, and the time of each case. It tells
most on a build with `-Csetup-args=-Dchecked=true`, whose kernels check their indices.
"""

import contextlib
import faulthandler
import json
import os
import random
import re
import sys
import tempfile
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import peer_files
from model_kinds import KINDS, fit, fitted, predictions, table

from fastboost import load, to_lightgbm, to_xgboost
from fastboost._formats import xgboost

INTEGERS = [0, 1, -1, 2, 3, 255, 256, 65536, 2**31 - 1, -(2**31), 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 255.0, 5e-324, 1e308, -1e308, np.inf, -np.inf, np.nan]
VALUES = [
    *INTEGERS, *FLOATS, 10**30, None, True, False, "", "zero", "tweedie", "quantile", "custom",
    "<f8", "<i8", "<i4", "|b1", "|O", "<U1", "<U999999999", "<M8[ns]", "M8[ns]",
    [], {}, [[]], [1, 2],
    {"$tuple": []}, {"$not_saved": "x"}, {"$tree": ["DecisionTreeRegressor", {}]}, {"$x": 1},
    *(type(model).__name__ for model, _ in KINDS.values()),
]  # fmt: skip
OBJECTIVES = ["binary:logistic", "multi:softmax", "rank:map", "survival:aft", "reg:expectileerror"]


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_members(path, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def places(node):
    """Each (container, key) in a document."""
    if isinstance(node, dict | list):
        keys = list(node) if isinstance(node, dict) else range(min(len(node), 6))
        for key in keys:
            yield node, key
            yield from places(node[key])


def alter_array(rng, entry, members):
    member, dtype, shape = entry
    array = np.frombuffer(members[member], dtype).reshape(shape).copy()
    cells, action = array.reshape(-1), rng.randrange(6)
    if not cells.size or action == 0:
        array = np.resize(
            array, (rng.choice([0, 1, len(array) + 1, max(len(array) - 1, 0)]), *shape[1:])
        )
    elif action == 1:
        cells.view("u1")[rng.randrange(cells.nbytes)] ^= 1 << rng.randrange(8)
    elif action == 2:
        cells[:] = rng.sample(list(cells), len(cells))
    else:
        at = rng.randrange(len(cells)) if rng.random() < 0.8 else slice(None)
        new = rng.choice(FLOATS if array.dtype.kind == "f" else [*INTEGERS, *range(14)])
        cells[at] = np.array(new).astype(dtype)
    members[member], entry[2] = array.tobytes(), list(array.shape)


def alter(rng, members):
    members, document = dict(members), json.loads(members["model.json"])
    model = {name: document[name] for name in ("trees", "columns", "baseline", "median_votes")}
    for _ in range(rng.choice([0, 1, 1, 1, 2, 4])):
        among = model if rng.random() < 0.8 else document
        alter_array(rng, rng.choice([c[k] for c, k in places(among) if k == "$array"]), members)
    if rng.random() < 0.4:
        spots = list(places(document))
        (container, key), (other, other_key) = rng.choice(spots), rng.choice(spots)
        action = rng.randrange(5)
        if action == 0:
            del container[key]
        else:
            value = other[other_key] if action == 1 else rng.choice(VALUES)
            container[key] = json.loads(json.dumps(value))
    return {**members, "model.json": json.dumps(document)}


def alter_bytes(rng, data):
    """Mostly in the ZIP directory, which no checksum covers."""
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data)) if rng.random() < 0.3 else -rng.randrange(1, 1200)
        data[at] = rng.choice([0, 255, data[at] ^ 1 << rng.randrange(8)])
    return data


def use(model, kind, X):
    """It may refuse the table, but only with a ValueError."""
    numbers = np.random.default_rng(0).normal(size=(70, X.shape[1]))
    for rows in (X, X[:1], numbers, numbers[:1]):
        with contextlib.suppress(ValueError):
            predictions(model, rows)
    with contextlib.suppress(ValueError):
        model.apply(X), model.feature_importances_
        if hasattr(model, "staged_predict"):  # a blend has no stages
            list(model.staged_predict(X)), str(np.ravel(model.estimators_)[-1])
        if hasattr(model, "shap_values") and kind != "adaboost_median":
            model.shap_values(X[:3])
    if hasattr(model, "warm_start"):
        with contextlib.suppress(ValueError):
            fit(model.set_params(warm_start=True, verbose=0, **{model._stage_limit: 5}), kind)


def own_cases(path):
    """A function that writes an altered file, and returns its name and what to do with it."""
    X, originals = table(70, seed=2)[0], {}
    for kind in KINDS:
        fitted(kind).save(path)
        originals[kind] = path.read_bytes(), read_members(path)

    def case(rng):
        kind = rng.choice(list(KINDS))
        data, members = originals[kind]
        if rng.random() < 0.15:
            path.write_bytes(alter_bytes(rng, data))
        else:
            write_members(path, alter(rng, members))
        return kind, lambda model: use(model, kind, X)

    return case


def alter_lines(rng, text):
    """Mostly one number of a line of LightGBM's, before its long list of parameters."""
    lines = text.split("\n")
    chosen = [n for n, line in enumerate(lines) if line[:1] != "[" or rng.random() < 0.1]
    for n in rng.sample(chosen, rng.choice([1, 1, 1, 2, 4])):
        parts, action = re.split(r"([ =:,\[\]])", lines[n]), rng.randrange(10)
        at = rng.randrange(min(2, len(parts) - 1), len(parts), 2)
        if action == 0:
            parts = [rng.choice(["", rng.choice(lines)])]
        elif action == 1:
            del parts[at:]
        else:
            parts[at] = str(rng.choice(VALUES if action < 5 else range(-7, 14)))
        lines[n] = "".join(parts)
    return "\n".join(lines).encode()


def alter_document(rng, data):
    """Some values of one of XGBoost's, which keep their types more often than not."""
    document = json.loads(xgboost.render(xgboost.parse(data), "json"))
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        spots = list(places(document))
        (container, key), (other, other_key) = rng.choice(spots), rng.choice(spots)
        old, action = container[key], rng.randrange(10)
        number = rng.choice([*INTEGERS, *range(-2, 9)])
        if action == 0:
            del container[key]
        elif action < 3:
            value = other[other_key] if action == 1 else rng.choice(VALUES)
            container[key] = json.loads(json.dumps(value))
        elif isinstance(old, str):
            container[key] = rng.choice([str(number), str(rng.choice(FLOATS)), *OBJECTIVES])
        else:
            container[key] = rng.choice(FLOATS) if isinstance(old, float) else number
    return json.dumps(document).encode()


def use_imported(model, path, library, kind):
    model.save(path)
    load(path)  # which checks all that the kernels rely on, and must find nothing
    rows = peer_files.unseen_rows(kind)
    for action in (
        lambda: (predictions(model, rows), predictions(model, rows[:1]), model.apply(rows)),
        lambda: (model.shap_values(rows[:3]), model.feature_importances_, model.trees_to_table()),
        lambda: to_lightgbm(model, path),
        lambda: to_xgboost(model, path),
        lambda: model.set_params(warm_start=True, max_iter=3, n_jobs=1).fit(
            *peer_files.training_rows(library, kind)
        ),
    ):
        with contextlib.suppress(ValueError):
            action()


def peer_cases(path):
    def case(rng):
        original = rng.choice(peer_files.FILES)
        data, library = original.read_bytes(), original.name.partition("-")[0]
        if rng.random() < (0.5 if original.suffix == ".ubj" else 0.1):
            at = rng.randrange(len(data))
            rest = data[at + 1 :] if rng.random() < 0.9 else b""
            path.write_bytes(data[:at] + bytes([rng.choice(b"\0\1\x7f\xff[{#$LZ-9")]) + rest)
        elif library == "lightgbm":
            path.write_bytes(alter_lines(rng, data.decode()))
        else:
            path.write_bytes(alter_document(rng, data))
        kind = peer_files.kind_of(original)
        return original.name, lambda model: use_imported(model, path, library, kind)

    return case


def fuzz(seed, count, path, cases=own_cases):
    write_case, outcomes = cases(path), Counter()
    for case in range(count):
        faulthandler.dump_traceback_later(60, exit=True)
        name, use_model = write_case(random.Random(f"{seed} {case}"))
        try:
            try:
                model = load(path)
            except ValueError:
                outcomes["refused"] += 1
            else:
                outcomes["loaded"] += 1
                use_model(model)
        except Exception as error:
            error.add_note(f"Seed {seed}, case {case}, from {name}.")
            raise
    faulthandler.cancel_dump_traceback_later()
    return outcomes


if __name__ == "__main__":
    faulthandler.enable()
    warnings.simplefilter("ignore")
    # AddressSanitizer reserves terabytes, and so cannot run under a cap.
    if sys.platform == "linux" and "ASAN_OPTIONS" not in os.environ:
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    with tempfile.TemporaryDirectory() as folder:
        cases = peer_cases if sys.argv[3:] == ["peers"] else own_cases
        print(json.dumps(fuzz(int(sys.argv[1]), int(sys.argv[2]), Path(folder) / "model", cases)))
