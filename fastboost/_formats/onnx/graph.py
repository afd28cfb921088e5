"""Building a graph, one node at a time."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

ML = "ai.onnx.ml"
OPSETS = {"": 21, ML: 5}


class Graph:
    """Nodes in the order that they are added. A tensor is known by its name."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self.metadata: dict[str, Any] = {}

    def add(self, operator: str, *inputs: Any, n_outputs: int = 1, **attributes: Any) -> Any:
        """The name of a new node's output, or a list of several. Other inputs become constants."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        outputs = [f"{operator}_{len(self.nodes)}_{i}" for i in range(n_outputs)]
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[name] = numpy_helper.from_array(value)
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs[0] if n_outputs == 1 else outputs

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def cast(self, tensor: str, dtype: Any) -> str:
        return self.add("Cast", tensor, to=_element_type(dtype))

    def input(self, name: str, dtype: Any, width: int) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, _element_type(dtype), ["N", width]))
        return name

    def output(self, name: str, tensor: str, dtype: Any, *width: int) -> None:
        self.nodes.append(helper.make_node("Identity", [tensor], [name]))
        shape: list[str | int] = ["N", *width]
        self.outputs.append(helper.make_tensor_value_info(name, _element_type(dtype), shape))

    def model(self, name: str, producer_version: str) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, name, self.inputs, self.outputs, self.constants)
        model = helper.make_model_gen_version(
            graph,
            opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
            producer_name="fastboost",
            producer_version=producer_version,
        )
        helper.set_model_props(model, {k: json.dumps(v) for k, v in self.metadata.items()})
        return model


@dataclass
class Value:
    """A float64 tensor of a graph, with shape (rows, width), that formulas can do arithmetic on."""

    graph: Graph
    name: str
    width: int

    def apply(self, operator: str, *others: object, **attributes: object) -> "Value":
        inputs = [x.name if isinstance(x, Value) else x for x in others]
        name = self.graph.add(operator, self.name, *inputs, **attributes)  # type: ignore[arg-type]
        return Value(self.graph, name, self.width)

    def _with(self, operator: str, other: "Value | float") -> "Value":
        return self.apply(operator, other if isinstance(other, Value) else float(other))

    def __len__(self) -> int:
        return self.width

    def __add__(self, other: "Value | float") -> "Value":
        return self._with("Add", other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self._with("Sub", other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self._with("Mul", other)

    def __truediv__(self, other: "Value | float") -> "Value":
        return self._with("Div", other)

    def __neg__(self) -> "Value":
        return self.apply("Neg")

    def __abs__(self) -> "Value":
        return self.apply("Abs")


def _element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
