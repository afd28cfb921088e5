"""Exporting an estimator to ONNX."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from .base import Estimator

if TYPE_CHECKING:
    import onnx


def to_onnx(model: Estimator, *, dtype: DTypeLike = np.float32) -> "onnx.ModelProto":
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
    from .._formats.onnx.model import export  # which imports onnx

    if not isinstance(model, Estimator):
        raise TypeError(
            f"to_onnx takes a fastboost estimator, not a {type(model).__name__}. For a model from "
            "fastboost.compat, pass its estimator_."
        )
    if (dtype := np.dtype(dtype)) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be np.float32 or np.float64, got {dtype}.")
    return export(model._fitted(), type(model).__name__, dtype)
