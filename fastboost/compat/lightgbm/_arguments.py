"""The arguments of an estimator's `fit`, as those of `train`."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight

from ..._data.targets import read_weights
from .._reading import Reader, read_group, shape_of
from ._dataset import Dataset


def adapted(function: Callable[..., Any]) -> Callable[[np.ndarray, Dataset], Any]:
    """From a function of y and the scores, which may also take the weights and the group."""
    count = len(inspect.signature(function).parameters)
    if not 2 <= count <= 4:
        raise TypeError(f"An objective or metric should have 2, 3 or 4 arguments, got {count}.")

    def of_dataset(scores: np.ndarray, data: Dataset) -> Any:
        y, weights, group = map(data._values.get, ("label", "weight", "group"))
        return function(*(np.copy(y), scores, weights, group)[:count])

    return of_dataset


def for_classes(metric: str, multiclass: bool) -> str:
    """A classifier takes either name of its log loss and its error."""
    for kind in ("logloss", "error"):
        if metric in (kind, f"binary_{kind}", f"multi_{kind}"):
            return f"{'multi' if multiclass else 'binary'}_{kind}"
    return metric


def dataset_of(reader: Reader, given: dict[str, Any], prefix: str) -> Dataset:
    n_rows = shape_of(given["X"])[0]
    y = reader.targets(given["y"], f"{prefix}y", n_rows)
    weights = read_weights(given["sample_weight"], f"{prefix}sample_weight", n_rows)
    if given.get("class_weight") is not None:
        class_weight = given["class_weight"]
        if isinstance(class_weight, dict) and reader.labels is not None:
            classes = reader.labels.classes  # of which these rows may lack some
            factors = compute_class_weight(class_weight, classes=classes, y=classes)[y]
        else:
            factors = compute_sample_weight(class_weight, np.ravel(given["y"]))
        weights = factors if weights is None else factors * weights
    group = read_group(given["group"], f"{prefix}group", n_rows) if "group" in given else None
    dataset = Dataset(given["X"], y, None, weights, group, given["init_score"])
    dataset._for_one_fit, dataset._labels = True, reader.labels
    return dataset


def _eval_pairs(pairs: Any, X: Any, y: Any) -> list[Any]:
    if X is None and y is None:
        return [pairs] if isinstance(pairs, tuple) else list(pairs or ())
    if pairs is not None:
        raise ValueError("Specify either 'eval_set' or 'eval_X' and 'eval_y', but not both.")
    if X is None or y is None:
        raise ValueError("You must specify eval_X and eval_y, not just one of them.")
    counts = {len(each) if isinstance(each, tuple) else None for each in (X, y)}
    if len(counts) > 1:
        raise ValueError(
            "If eval_X is a tuple, y_val must be a tuple of same length, and vice versa."
        )
    return list(zip(X, y, strict=True)) if isinstance(X, tuple) else [(X, y)]


def eval_sets(reader: Reader, given: dict[str, Any], train_set: Dataset) -> list[Dataset]:
    arguments = given["eval_set"], given["eval_X"], given["eval_y"]
    if given.get("eval_group", ()) is None and any(each is not None for each in arguments):
        raise ValueError(
            "eval_group cannot be None if any of eval_set, eval_X, or eval_y are provided."
        )
    pairs, sets = _eval_pairs(*arguments), []
    if (groups := given.get("eval_group")) is not None and pairs and len(groups) != len(pairs):
        raise ValueError(
            f"Length of eval_group ({len(groups)}) not equal to length of eval_set ({len(pairs)})."
        )
    for i, (X, y) in enumerate(pairs):
        if X is given["X"] and y is given["y"]:
            sets.append(train_set)
            continue
        parts = {"X": X, "y": y}
        for name in ("sample_weight", "class_weight", "init_score", "group"):
            if f"eval_{name}" in given:
                items = given[f"eval_{name}"]
                if not isinstance(items, dict | list | tuple | None):
                    raise TypeError(f"eval_{name} should be dict or list.")
                parts[name] = (
                    items if isinstance(items, dict) else dict(enumerate(items or ()))
                ).get(i)
        sets.append(dataset_of(reader, parts, "eval_"))
    return sets
