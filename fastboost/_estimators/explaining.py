"""Explaining a fitted estimator."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from .._data.table import Table
from .._model.describe import node_table
from .._model.ensemble import TreeEnsemble
from .._model.shap import expected_raw, raw_shap_values
from .._parallel.threads import thread_count

if TYPE_CHECKING:
    from .base import Booster

VALUES_AT_ONCE = 1 << 16  # in the temporaries of `_to_decision_scale`


class NotASumOfTrees(ValueError, AttributeError):
    """Also an AttributeError, so that `hasattr(model, "expected_value_")` is False."""


class Explaining:
    """The methods of every estimator that explain its model."""

    def shap_values(self, X: Any) -> np.ndarray:
        """Each column's part in each row's score, by exact path-dependent TreeSHAP.

        The shape is (rows, columns), or (rows, columns, outputs) for several outputs. A row's
        values and `expected_value_` add up to a classifier's `decision_function`, or to a
        regressor's prediction before its inverse link. Neither includes an `offset`.
        """
        booster = cast("Booster", self)
        model, table = _sum_of_trees(booster), booster._read(X)
        work = table.n_rows * (len(model.forest.splits) + table.n_columns)
        values = raw_shap_values(model, table, thread_count(booster.n_jobs, work))
        _to_decision_scale(booster, values)
        return values[:, :, 0] if values.shape[2] == 1 else values

    @property
    def expected_value_(self) -> float | np.ndarray:
        """The score that `shap_values` start from: a number, or one for each output."""
        booster = cast("Booster", self)
        raw = expected_raw(_sum_of_trees(booster))[:, None]
        constant = booster._offset(Table(np.zeros((1, booster.n_features_in_))), None)
        scores = _decision(booster, raw if constant is None else raw + constant)[:, 0]
        return float(scores[0]) if len(scores) == 1 else scores

    def trees_to_table(self, max_levels: int | None = 8) -> dict[str, np.ndarray]:
        """Every node of every tree, as a dict of columns that pandas, Polars and Arrow accept.

        Parameters
        ----------
        max_levels : int or None, default=8
            The most categories that one `condition` spells out. None lists them all.
        """
        if max_levels is not None and max_levels < 1:
            raise ValueError(f"max_levels must be at least 1, or None, got {max_levels!r}.")
        model = cast("Booster", self)._trees()
        return node_table(model, getattr(self, "feature_names_in_", None), max_levels)


def _sum_of_trees(booster: "Booster") -> TreeEnsemble:
    model, init = booster._fitted(), getattr(booster, "init_", None)
    if model.median_votes is not None:
        reason = "AdaBoost.R2 predicts the weighted median of its stages"
    elif not isinstance(model, TreeEnsemble):
        reason = "this model's base learners are not fastboost's trees"
    elif getattr(booster, "_init_is_model", False) and not _is_constant(init):
        reason = f"this model adds the predictions of init={init!r}"
    else:
        return model
    raise NotASumOfTrees(f"SHAP values need a sum of trees, but {reason}.")


def _is_constant(init: Any) -> bool:
    return isinstance(init, DummyRegressor | DummyClassifier) and init.strategy != "stratified"


def _decision(booster: Any, raw: np.ndarray) -> np.ndarray:
    return booster._decision(raw) if hasattr(booster, "_decision") else raw


def _to_decision_scale(booster: "Booster", values: np.ndarray) -> None:
    """The decision is an affine map of the raw score. Its linear part maps SHAP values."""
    cells = values.reshape(-1, values.shape[2])
    zero = np.zeros((cells.shape[1], 1))
    intercept = _decision(booster, zero)
    if intercept is zero:
        return
    step = max(1, VALUES_AT_ONCE // len(zero))
    for start in range(0, len(cells), step):
        raw = cells[start : start + step].T
        raw[:] = _decision(booster, raw) - intercept
