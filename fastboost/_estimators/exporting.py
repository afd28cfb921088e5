"""Export to ONNX: each estimator's way from raw scores to predictions."""

from importlib.metadata import version
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from .._model.ensemble import TreeEnsemble
from .._objectives import losses
from .adaboost import AdaBoostClassifier
from .base import Booster
from .gradient_boosting import GradientBoostingClassifier
from .tasks import Classifier

if TYPE_CHECKING:
    import onnx

    from .._formats.onnx_graph import Graph


def to_onnx(model: Booster, *, dtype: Any = np.float32) -> "onnx.ModelProto":
    """A fitted estimator as an ONNX model.

    Its input "X" holds the columns of numbers, with NaN for gaps. If there are columns of text,
    a second input, "text", holds those. A classifier gives "label" and "probabilities", and any
    other estimator "prediction".

    Parameters
    ----------
    model : a fitted fastboost estimator
    dtype : np.float32 or np.float64, default=np.float32
        The type of "X", and of the probabilities or predictions.

    Raises
    ------
    ValueError
        If the model has a part or a column that ONNX cannot express. The message names it.
    """
    if find_spec("onnx") is None:
        raise ImportError("to_onnx needs onnx: pip install 'fastboost-trees[onnx]'")
    from .._formats.onnx_graph import Graph, raw_scores

    trees, dtype = _exportable_trees(model), np.dtype(dtype)
    if dtype not in (np.float32, np.float64):
        raise ValueError(f"dtype must be np.float32 or np.float64, got {dtype}.")
    graph, width = Graph(), len(trees.baseline)
    names = list(getattr(model, "feature_names_in_", range(model.n_features_in_)))
    raw = raw_scores(graph, trees, names, dtype)
    if getattr(model, "_multilabel", False):
        graph.output("label", graph.cast(graph.add("Greater", raw, 0.0), np.int64), np.int64, width)
        odds_against = graph.add("Exp", graph.add("Neg", raw))
        shares = graph.add("Div", 1.0, graph.add("Add", odds_against, 1.0))
        graph.output("probabilities", graph.cast(shares, dtype), dtype, width)
    elif isinstance(model, Classifier):
        _classify(graph, _logits(graph, model, raw, width), model.classes_, dtype)
    else:
        values = graph.cast(_inverse_link(graph, getattr(model, "_loss", None), raw), dtype)
        if width == 1:
            graph.output("prediction", graph.add("Squeeze", values, [1]), dtype)
        else:
            graph.output("prediction", values, dtype, width)
    return graph.model(type(model).__name__, version("fastboost-trees"))


def _exportable_trees(model: Any) -> TreeEnsemble:
    if not isinstance(model, Booster):
        raise TypeError(
            f"to_onnx takes a fastboost estimator, not a {type(model).__name__}. For a model from "
            "fastboost.compat, pass its estimator_."
        )
    trees = model._fitted()
    if not isinstance(trees, TreeEnsemble):
        problem = f"its base learner, estimator={model.estimator_!r}, is not fastboost's trees"
    elif model._init_is_model:
        problem = f"its first predictions come from init={model.init_!r}"
    elif not trees.n_stages:
        problem = "it has no stages"
    else:
        return trees
    raise ValueError(f"This model cannot be exported to ONNX: {problem}.")


def _inverse_link(graph: "Graph", loss: Any, raw: str) -> str:
    if isinstance(loss, losses.Tweedie):
        return graph.add("Exp", raw)
    if type(loss) is losses.Quantile and len(set(loss.parameters)) > 1:
        ordered, _ = graph.add("TopK", raw, [loss.n_outputs], n_outputs=2, largest=0)
        return graph.add("Gather", ordered, np.argsort(np.argsort(loss.parameters)), axis=1)
    return raw


def _logits(graph: "Graph", model: Classifier, raw: str, width: int) -> str:
    """As the estimator's `_logits`, up to a constant for each row."""
    if isinstance(model, GradientBoostingClassifier):
        return graph.add("Mul", raw, model._loss.logit_scale)
    if not isinstance(model, AdaBoostClassifier):
        return raw
    if model._discrete:
        share = graph.add("Div", raw, float(np.abs(model._stage_scales).sum() or 1))
        decision = graph.add("Mul", share, float(max(width, 2)))
        if width > 1:
            decision = graph.add("Div", graph.add("Sub", decision, 1.0), width - 1.0)
        # Rounded, so that votes which tie do so exactly.
        rounded = graph.add("Round", graph.add("Mul", decision, 1e14))
        return graph.add("Div", rounded, 1e14 * max(width - 1, 1))
    if width == 1:
        return raw
    tail = graph.add("Exp", graph.add("Neg", graph.add("Abs", raw)))
    return graph.add(
        "Sub", graph.add("Min", raw, 0.0), graph.add("Log", graph.add("Add", tail, 1.0))
    )


def _classify(graph: "Graph", logits: str, classes: np.ndarray, dtype: np.dtype) -> None:
    if len(classes) == 2:
        logits = graph.add("Pad", logits, [0, 1, 0, 0])  # the first class's score is 0
    labels = _labels(classes)
    best = graph.add("ArgMax", logits, axis=1, keepdims=0)
    graph.output("label", graph.add("Gather", labels, best), labels.dtype)
    shares = graph.add("Softmax", logits, axis=1)
    graph.output("probabilities", graph.cast(shares, dtype), dtype, len(classes))


def _labels(classes: np.ndarray) -> np.ndarray:
    """The classes in a type that ONNX has."""
    values = classes.tolist()
    if all(isinstance(value, str) for value in values):
        return np.array([str(value) for value in values], object)
    labels = np.array(values) if classes.dtype.kind in "biufO" else classes
    if labels.dtype.kind not in "biuf" or labels.ndim > 1 or labels.tolist() != values:
        raise ValueError(
            "This model cannot be exported to ONNX: its classes must be text or 64-bit numbers, "
            f"not such as {classes[-1]!r}."
        )
    return labels
