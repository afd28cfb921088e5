"""Predictions for Dask arrays and data frames."""

import uuid
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np

from .._data.targets import read_weights
from .pairing import PREDICT, Graph, add_task, join_values, known_lengths, n_rows, paired_parts


def _predict_part(method: str, empty: np.ndarray, booster: Any, part: tuple[Any, ...]) -> Any:
    X, offset = part[:2]
    return booster._predict(getattr(booster, method), X, offset) if n_rows(X) else empty


def _add_model(graph: Graph, booster: Any, X: Any) -> Hashable:
    """Check the columns at once, and give all tasks one copy of the model."""
    header = X._meta if hasattr(X, "columns") else np.empty((0, *X.shape[1:]))
    booster._read(header, may_be_empty=True)
    return add_task(graph, "model", booster._snapshot()._snapshot)


def predict_lazily(booster: Any, method: str, X: Any, offset: Any) -> Any:
    """A Dask array with a chunk for each of X's. `method` turns raw scores into predictions."""
    import dask.array as da

    empty = getattr(booster, method)(booster._fitted().start(1))[:0]
    graph: Graph = {}
    model, parts = _add_model(graph, booster, X), paired_parts(graph, X, offset=offset)
    name, predict = f"{PREDICT}-{uuid.uuid4().hex}", partial(_predict_part, method, empty)
    for number, part in enumerate(parts):
        graph[name, number, *[0] * (empty.ndim - 1)] = predict, model, part
    lengths = known_lengths(X) or (np.nan,) * len(parts)
    return da.Array(graph, name, (lengths, *((n,) for n in empty.shape[1:])), meta=empty)


def _predict_beside(booster: Any, part: tuple[Any, ...]) -> tuple[Any, ...] | None:
    X, y, weights = part
    if not n_rows(X):
        return None
    return y, booster.predict(X), read_weights(weights, "sample_weight", n_rows(X))


def targets_and_predictions(booster: Any, X: Any, y: Any, weights: Any) -> tuple[Any, Any, Any]:
    """y, the predictions and the weights, computed together so that their rows agree."""
    from dask.delayed import Delayed

    booster._fitted()
    graph: Graph = {}
    model, parts = _add_model(graph, booster, X), paired_parts(graph, X, y=y, sample_weight=weights)
    keys = [add_task(graph, "predict", _predict_beside, model, part) for part in parts]
    results = Delayed(add_task(graph, "gather", list, keys), graph).compute()
    if not any(results):
        raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
    targets, predictions, pieces = zip(*filter(None, results), strict=True)
    weights = None if weights is None else np.concatenate(pieces)
    return join_values("y", targets), np.concatenate(predictions), weights
