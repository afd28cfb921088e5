"""A whole model as an ONNX graph: its trees, its link and its labels."""

from importlib.metadata import version

import numpy as np
import onnx

from ..._model.ensemble import TreeEnsemble
from ..._model.foreign import ForeignEnsemble
from ..._model.links import Arithmetic
from ..._model.model import Model
from .graph import Graph, Value
from .trees import raw_scores


class GraphArithmetic(Arithmetic):
    def exp(self, x: Value) -> Value:
        return x.apply("Exp")

    def log(self, x: Value) -> Value:
        return x.apply("Log")

    def negative_part(self, x: Value) -> Value:
        return x.apply("Min", 0.0)

    def is_positive(self, x: Value) -> Value:
        return x.apply("Greater", 0.0).apply("Cast", to=onnx.TensorProto.DOUBLE)

    def round(self, x: Value) -> Value:
        return x.apply("Round")

    def mean(self, x: Value) -> Value:
        return x.apply("ReduceSum", [1]) / len(x)

    def sort(self, x: Value, ranks: list[int]) -> Value:
        ordered, _ = x.graph.add("TopK", x.name, [len(x)], n_outputs=2, largest=0)
        return Value(x.graph, ordered, x.width).apply("Gather", ranks, axis=1)

    def running_sums(self, x: Value) -> Value:
        return x.apply("CumSum", np.int64(1))

    def first(self, x: Value) -> Value:
        return Value(x.graph, x.apply("Gather", [0], axis=1).name, 1)

    def sigmoid(self, x: Value) -> Value:
        return Value(x.graph, x.graph.add("Div", 1.0, (self.exp(-x) + 1).name), x.width)

    def probabilities(self, logits: Value) -> Value:
        return _for_each_class(logits).apply("Softmax", axis=1)


def _for_each_class(logits: Value) -> Value:
    """Of two classes, the first has a score of 0."""
    return logits.apply("Pad", [0, 1, 0, 0]) if len(logits) == 1 else logits


def export(model: Model, title: str, dtype: np.dtype) -> onnx.ModelProto:
    graph, ops, width, labels = Graph(), GraphArithmetic(), model.n_outputs, model.labels
    raw = Value(graph, raw_scores(graph, _exportable_trees(model), model.header, dtype), width)
    if labels is None:
        values = graph.cast(model.link.response(raw, ops).name, dtype)
        if width == 1:
            graph.output("prediction", graph.add("Squeeze", values, [1]), dtype)
        else:
            graph.output("prediction", values, dtype, width)
        return graph.model(title, version("fastboost-trees"))
    logits = model.link.logits(raw, ops)
    if labels.multilabel:
        graph.output("label", graph.cast(ops.is_positive(logits).name, np.int64), np.int64, width)
    else:
        logits = _for_each_class(logits) if len(labels.classes) > 1 else logits
        classes, best = _classes(labels.classes), logits.apply("ArgMax", axis=1, keepdims=0)
        graph.output("label", graph.add("Gather", classes, best.name), classes.dtype)
    separate = model.has_separate_probabilities
    shares = ops.sigmoid(logits) if separate else logits.apply("Softmax", axis=1)
    graph.output("probabilities", graph.cast(shares.name, dtype), dtype, len(labels.classes))
    return graph.model(title, version("fastboost-trees"))


def _exportable_trees(model: Model) -> TreeEnsemble:
    if isinstance(model.ensemble, ForeignEnsemble):
        learner = model.ensemble.members[0][0].estimator
        problem = f"its base learner, estimator={learner!r}, is not fastboost's trees"
    elif model.initial is not None:
        problem = f"its first predictions come from init={model.initial.estimator!r}"
    elif not model.n_stages:
        problem = "it has no stages"
    else:
        return model.trees
    raise ValueError(f"This model cannot be exported to ONNX: {problem}.")


def _classes(classes: np.ndarray) -> np.ndarray:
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
