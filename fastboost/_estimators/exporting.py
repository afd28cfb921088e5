"""Exporting an estimator to ONNX, LightGBM and XGBoost."""

import math
import os
from collections.abc import Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from .._formats import lightgbm, xgboost
from .._formats.archive import write_atomically
from .._formats.exchange.errors import CannotExport, exporting
from .._formats.lightgbm.objectives import parameters_for
from .._model.model import Model
from .base import Estimator
from .importing import column_positions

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

    fitted = _fitted(model, "to_onnx")
    if (dtype := np.dtype(dtype)) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be np.float32 or np.float64, got {dtype}.")
    return export(fitted, type(model).__name__, dtype)


def to_lightgbm(
    model: Estimator,
    path: str | os.PathLike[str],
    *,
    coded_columns: Iterable[int | str] | None = None,
) -> None:
    """Write a fitted estimator as a model file of LightGBM, which need not be installed.

    Parameters
    ----------
    model : a fitted fastboost estimator
    path : str or path
    coded_columns : list of names or positions, optional
        The categorical columns that will be given as numbers, each of which is its level. The
        others must be given with pandas' categorical type. By default, those that `fit` was given
        as numbers.

    Raises
    ------
    ValueError
        If the model has a part or a column that the format cannot hold. The message names it.
    """
    fitted, settings = _fitted(model, "to_lightgbm"), vars(model)
    coded = _positions(coded_columns, fitted)
    document = lightgbm.to_document(fitted, loss=settings.get("loss"), coded=coded)
    document.parameters = parameters_for(document.objective, settings)
    write_atomically(path, lightgbm.render(document).encode())


def to_xgboost(
    model: Estimator,
    path: str | os.PathLike[str],
    *,
    coded_columns: Iterable[int | str] | None = None,
) -> None:
    """Write a fitted estimator as a model file of XGBoost, which need not be installed.

    Parameters
    ----------
    model : a fitted fastboost estimator
    path : str or path
        The file is JSON if its name ends in ".json", and otherwise UBJSON.
    coded_columns : list of names or positions, optional
        As for `to_lightgbm`.

    Raises
    ------
    ValueError
        If the model has a part or a column that the format cannot hold. The message names it.
    """
    fitted = _fitted(model, "to_xgboost")
    if not math.isnan(marker := fitted.header.missing):
        with exporting("XGBoost"):
            raise CannotExport(f"it reads {marker:g} as missing")
    coded = _positions(coded_columns, fitted)
    document = xgboost.to_document(fitted, settings=vars(model), coded=coded, portable=True)
    is_json = os.fspath(path).lower().endswith(".json")
    write_atomically(path, xgboost.render(document, "json" if is_json else "ubj"))


def _fitted(model: object, caller: str) -> Model:
    if not isinstance(model, Estimator):
        raise TypeError(
            f"{caller} takes a fastboost estimator, not a {type(model).__name__}. For a model from "
            "fastboost.compat, pass its estimator_."
        )
    return model._fitted()


def _positions(columns: Iterable[int | str] | None, model: Model) -> list[int] | None:
    if columns is None:
        return None
    header = model.header
    return column_positions(columns, header.names or [], header.n_columns, "coded_columns")
