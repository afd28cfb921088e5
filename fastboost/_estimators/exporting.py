"""Exporting an estimator to ONNX, LightGBM and XGBoost."""

import math
import os
from collections.abc import Iterable
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.pipeline import Pipeline

from .._data.table import UserTable
from .._formats import lightgbm, xgboost
from .._formats.archive import write_atomically
from .._formats.exchange.errors import CannotExport, exporting
from .._formats.lightgbm.objectives import parameters_for
from .._model.model import Model
from .base import Estimator
from .importing import column_positions

if TYPE_CHECKING:
    import onnx


def to_onnx(
    model: Estimator | Pipeline, X: UserTable | None = None, *, dtype: DTypeLike | None = None
) -> "onnx.ModelProto":
    """A fitted estimator, or a pipeline that ends in one, as an ONNX model.

    An estimator's input "X" holds the columns of numbers, with NaN for gaps. Any columns of text go
    in the input "text", and any times in "times". A pipeline has the inputs that skl2onnx gives its
    first step. A classifier gives "label" and "probabilities", and any other model "prediction".

    Parameters
    ----------
    model : a fitted fastboost estimator, or a scikit-learn Pipeline
    X : array or pandas frame, default=None
        Only for a pipeline: one or more rows, with the types that its inputs are to have.
    dtype : np.float32 or np.float64, default=None
        The type of the numbers that the trees are given, and of the probabilities or predictions.
        None is float32, or in a pipeline, the type that the steps give.

    Raises
    ------
    ValueError
        If the model has a part or a column that ONNX cannot express. The message names it.
    """
    if find_spec("onnx") is None:
        raise ImportError("to_onnx needs onnx: pip install 'fastboost-trees[onnx]'")
    from .._formats.onnx.model import export  # which imports onnx
    from .._formats.onnx.pipeline import export_pipeline

    chosen = None if dtype is None else np.dtype(dtype)
    if chosen is not None and chosen not in (np.float32, np.float64):
        raise ValueError(f"dtype must be np.float32 or np.float64, got {chosen}.")
    if isinstance(model, Pipeline) == (X is None):
        raise TypeError("to_onnx takes some rows, X, with a Pipeline, and only with one.")
    steps = None
    if isinstance(model, Pipeline):  # which may end in an estimator from fastboost.compat
        steps, last = model[:-1], model[-1]
        model = last if isinstance(last, Estimator) else getattr(last, "estimator_", last)
    fitted = _fitted(model, "to_onnx")
    export_last = partial(export, fitted, type(model).__name__)
    if not steps:
        return export_last(np.dtype(np.float32) if chosen is None else chosen)
    if fitted.header.sparse_gaps and sparse.issparse(steps.transform(X)):
        raise ValueError(
            "This pipeline cannot be exported to ONNX: its steps give a sparse matrix, whose "
            "absent entries the model reads as missing. Fit it with steps that give a dense one."
        )
    return export_pipeline(steps, X, chosen, export_last)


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
