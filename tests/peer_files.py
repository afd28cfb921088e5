"""Files that releases of LightGBM and XGBoost wrote, beside what they predicted.

`python tests/peer_files.py xgboost dart.json ...` adds some from the installed release.
"""

import sys
from importlib import import_module
from pathlib import Path

import numpy as np
from exchange_tables import array, frame, target, unseen_array

FOLDER = Path(__file__).parent / "models" / "peers"
FILES = sorted(path for path in FOLDER.iterdir() if path.suffix != ".npy")
CLASSES = {"objective": "multi:softprob", "num_class": 3}
KINDS = {
    "lightgbm": {
        "sigmoid": ("binary", {"objective": "binary", "sigmoid": 0.5}),
        "classes": ("classes", {"objective": "multiclass", "num_class": 3}),
        "frame": ("number", {}),
        "zeros": ("share", {"objective": "xentropy", "zero_as_missing": True}),
        "forest": ("number", {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5}),
    },
    "xgboost": {
        "logitraw": ("binary", {"objective": "binary:logitraw", "base_score": 0.3}),
        "dart": ("classes", CLASSES | {"booster": "dart", "rate_drop": 1}),
        "forest": ("classes", CLASSES | {"num_parallel_tree": 2, "subsample": 0.6}),
        "pruned": ("number", {"gamma": 3000, "max_depth": 4, "tree_method": "exact"}),
        "codes": ("positive", {"objective": "reg:tweedie", "tree_method": "hist"}),
        "frame": ("number", {}),
        "log1p": ("positive", {"objective": "reg:squaredlog1perror"}),
        "normal": ("number", {"objective": "reg:normal"}),
        "vectors": ("numbers", {"multi_strategy": "multi_output_tree"}),
        "quantiles": ("number", {"objective": "reg:quantileerror", "quantile_alpha": [0.5, 0.501]}),
        "expectiles": (
            "number",
            {"objective": "reg:expectileerror", "expectile_alpha": [0.2, 0.9]},
        ),
    },
}


def kind_of(path):
    return path.stem.rpartition("-")[2]


def training_rows(library, kind):
    X, score = frame(n_rows=300) if kind == "frame" else array(n_rows=300)
    return X, target(KINDS[library][kind][0], score)


def unseen_rows(kind):
    return (frame(1)[0] if kind == "frame" else unseen_array())[:100]


def write(library, kind, suffix):
    peer, parameters = import_module(library), KINDS[library][kind][1]
    (X, y), rows = training_rows(library, kind), unseen_rows(kind)
    if library == "lightgbm":
        data = peer.Dataset(X, y, categorical_feature="auto" if kind == "frame" else [4])
        booster = peer.train(
            {"num_leaves": 6, "min_data_per_group": 5, "cat_smooth": 1} | parameters, data, 2
        )
    else:
        types = {"feature_types": [*"qqqqc"]} if kind == "codes" else {}
        types |= {"enable_categorical": True} if kind in ("codes", "frame") else {}
        booster = peer.train({"max_depth": 2} | parameters, peer.DMatrix(X, y, **types), 2)
        rows = peer.DMatrix(rows, **types)
    path = FOLDER / f"{library}-{peer.__version__}-{kind}.{suffix}"
    booster.save_model(str(path))
    np.save(path.with_suffix(".npy"), booster.predict(rows))


if __name__ == "__main__":
    for name in sys.argv[2:]:
        write(sys.argv[1], *name.split("."))
