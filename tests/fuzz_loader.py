"""Load altered model files, whose checksums are right, and use those that load.

`python tests/fuzz_loader.py SEED COUNT` caps its own memory, and the time of each case. It tells
most on a build with `-Csetup-args=-Dchecked=true`, whose kernels check their indices.
"""

import contextlib
import faulthandler
import json
import os
import random
import sys
import tempfile
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
from model_kinds import KINDS, fit, fitted, predictions, table

from fastboost import load

INTEGERS = [0, 1, -1, 2, 3, 255, 256, 65536, 2**31 - 1, -(2**31), 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 255.0, 5e-324, 1e308, -1e308, np.inf, -np.inf, np.nan]
VALUES = [
    *INTEGERS, *FLOATS, 10**30, None, True, False, "", "zero", "tweedie", "quantile", "custom",
    "<f8", "<i8", "<i4", "|b1", "|O", "<U1", "<U999999999", "<M8[ns]", "M8[ns]",
    [], {}, [[]], [1, 2],
    {"$tuple": []}, {"$not_saved": "x"}, {"$tree": ["DecisionTreeRegressor", {}]}, {"$x": 1},
    *(type(model).__name__ for model, _ in KINDS.values()),
]  # fmt: skip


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
        model.apply(X), list(model.staged_predict(X)), model.feature_importances_
        str(np.ravel(model.estimators_)[-1])
        if hasattr(model, "shap_values") and kind != "adaboost_median":
            model.shap_values(X[:3])
    if hasattr(model, "warm_start"):
        with contextlib.suppress(ValueError):
            fit(model.set_params(warm_start=True, verbose=0, **{model._stage_limit: 5}), kind)


def fuzz(seed, count, path):
    X, originals, outcomes = table(70, seed=2)[0], {}, Counter()
    for kind in KINDS:
        fitted(kind).save(path)
        originals[kind] = path.read_bytes(), read_members(path)
    for case in range(count):
        faulthandler.dump_traceback_later(60, exit=True)
        rng = random.Random(f"{seed} {case}")
        kind = rng.choice(list(KINDS))
        data, members = originals[kind]
        if rng.random() < 0.15:
            path.write_bytes(alter_bytes(rng, data))
        else:
            write_members(path, alter(rng, members))
        try:
            try:
                model = load(path)
            except ValueError:
                outcomes["refused"] += 1
            else:
                outcomes["loaded"] += 1
                use(model, kind, X)
        except Exception as error:
            error.add_note(f"Seed {seed}, case {case}, from {kind}.")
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
        print(json.dumps(fuzz(int(sys.argv[1]), int(sys.argv[2]), Path(folder) / "model")))
