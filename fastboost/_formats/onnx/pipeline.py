"""A pipeline as one graph: skl2onnx converts its transformers, and our graph follows them.

Our trees need opset 5 of ai.onnx.ml, which skl2onnx refuses to write. So they cannot be one of its
converters, and the two graphs are joined here.
"""

from collections.abc import Callable

import numpy as np
import onnx
from onnx import compose, helper
from sklearn.pipeline import Pipeline

from ..._data.table import UserTable
from .graph import OPSETS

FEATURES = "transformed"


def export_pipeline(
    steps: Pipeline,
    X: UserTable,
    dtype: np.dtype | None,
    export_last: Callable[[np.dtype], onnx.ModelProto],
) -> onnx.ModelProto:
    """`steps` are all but the last, and X shows the types of their columns."""
    from skl2onnx import to_onnx

    front = to_onnx(steps, X, target_opset={"": OPSETS[""]})
    front = compose.add_prefix(front, "steps/", rename_inputs=False)
    if len(front.graph.output) != 1:
        raise ValueError("This pipeline cannot be exported to ONNX: its steps give several tables.")
    (output,) = front.graph.output
    given = output.type.tensor_type.elem_type
    if dtype is None:
        dtype = np.dtype(np.float32 if given == onnx.TensorProto.FLOAT else np.float64)
    last = export_last(dtype)
    if [each.name for each in last.graph.input] != ["X"] or given == onnx.TensorProto.STRING:
        raise ValueError(
            "This pipeline cannot be exported to ONNX: its steps must give the model only numbers. "
            "Encode the text and the times in a step, or export the model alone."
        )
    wanted = last.graph.input[0].type
    cast = helper.make_node("Cast", [output.name], [FEATURES], to=wanted.tensor_type.elem_type)
    front.graph.node.append(cast)
    output.CopyFrom(helper.make_value_info(FEATURES, wanted))

    # The columns keep their names, so only the model's outputs can clash with them.
    last.graph.CopyFrom(compose.add_prefix_graph(last.graph, "model/", rename_outputs=False))
    if taken := {x.name for x in front.graph.input} & {x.name for x in last.graph.output}:
        raise ValueError(f"Rename the column {taken.pop()!r}, which is the name of an ONNX output.")
    last.graph.CopyFrom(
        compose.merge_graphs(front.graph, last.graph, [(FEATURES, "model/X")], name=last.graph.name)
    )
    last.opset_import.extend(x for x in front.opset_import if x.domain not in OPSETS)
    last.functions.extend(front.functions)
    del last.metadata_props[:]
    return last
