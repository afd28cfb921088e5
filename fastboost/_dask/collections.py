"""Predictions for Dask arrays and data frames."""

import uuid
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from .._data.table import UserTable
from .._data.targets import read_weights
from .pairing import PREDICT, Graph, add_task, join_values, known_lengths, n_rows, paired_parts

Predict = Callable[..., np.ndarray]
CheckColumns = Callable[[UserTable], None]


def _predict_part(empty: np.ndarray, predict: Predict, part: tuple[Any, ...]) -> np.ndarray:
    X, offset = part[:2]
    return predict(X, offset) if n_rows(X) else empty


def _add_model(graph: Graph, predict: Predict, check: CheckColumns, X: UserTable) -> Hashable:
    """Check the columns at once, and give all tasks one copy of the model."""
    check(X._meta if hasattr(X, "columns") else np.empty((0, *X.shape[1:])))
    return add_task(graph, "model", lambda: predict)


def predict_lazily(
    predict: Predict, check: CheckColumns, empty: np.ndarray, X: UserTable, offset: object
) -> Any:
    """A Dask array with a chunk for each of X's. `empty` is the prediction for no rows."""
    import dask.array as da

    graph: Graph = {}
    model, parts = _add_model(graph, predict, check, X), paired_parts(graph, X, offset=offset)
    name, task = f"{PREDICT}-{uuid.uuid4().hex}", partial(_predict_part, empty)
    for number, part in enumerate(parts):
        graph[name, number, *[0] * (empty.ndim - 1)] = task, model, part
    lengths = known_lengths(X) or (np.nan,) * len(parts)
    return da.Array(graph, name, (lengths, *((n,) for n in empty.shape[1:])), meta=empty)


def _predict_beside(predict: Predict, part: tuple[Any, ...]) -> tuple[Any, ...] | None:
    X, y, weights = part
    if not n_rows(X):
        return None
    return y, predict(X), read_weights(weights, "sample_weight", n_rows(X))


def targets_and_predictions(
    predict: Predict, check: CheckColumns, X: UserTable, y: object, weights: object
) -> tuple[Any, Any, Any]:
    """y, the predictions and the weights, computed together so that their rows agree."""
    from dask.delayed import Delayed

    graph: Graph = {}
    model = _add_model(graph, predict, check, X)
    parts = paired_parts(graph, X, y=y, sample_weight=weights)
    keys = [add_task(graph, "predict", _predict_beside, model, part) for part in parts]
    results = Delayed(add_task(graph, "gather", list, keys), graph).compute()
    if not any(results):
        raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
    targets, predictions, pieces = zip(*filter(None, results), strict=True)
    weights = None if weights is None else np.concatenate(pieces)
    return join_values("y", targets), np.concatenate(predictions), weights
