"""The only module that uses scikit-learn's private names, and the ranges that parameters share."""

from collections.abc import Mapping
from dataclasses import MISSING
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import _safe_indexing as take_rows
from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    RealNotInt,
    StrOptions,
    validate_parameter_constraints,
)

__all__ = ["HasMethods", "Interval", "RealNotInt", "StrOptions", "take_rows"]


def check_parameters(estimator: Any, parameters: Mapping[str, object] | None = None) -> None:
    """Raise scikit-learn's error for a value that the estimator's constraints do not allow."""
    given, kind = parameters, type(estimator)
    if given is None:  # a default needs no check
        own = sorted(vars(estimator).keys() & estimator._parameter_constraints.keys())
        pairs = ((name, vars(estimator)[name]) for name in own)
        given = {name: x for name, x in pairs if x is not getattr(kind, name, MISSING)}
    validate_parameter_constraints(estimator._parameter_constraints, given, kind.__name__)


def plant_tree(
    tree: Any,
    n_columns: int,
    y: np.ndarray,
    nodes: Mapping[str, ArrayLike],
    values: np.ndarray,
    depth: int,
) -> None:
    """Make a decision tree seem fitted to targets like y, with the given fields of its nodes."""
    # Trees have no public constructor, and their fields vary with the release. So a stump is
    # fitted, whose split and leaf serve as templates.
    X = sparse.eye_array(len(y), n_columns, format="csc", dtype=np.float32)
    tree.set_params(max_depth=1).fit(X, y).set_params(max_depth=None)
    kind, arguments, state = tree.tree_.__reduce__()
    records = state["nodes"][np.where(np.asarray(nodes["left_child"]) >= 0, 0, -1)]
    for name, field in nodes.items():
        records[name] = field
    sizes = {"node_count": len(records), "max_depth": depth}
    tree.tree_ = kind(*arguments)  # as in unpickling, since only a new one makes room for its nodes
    tree.tree_.__setstate__(state | sizes | {"nodes": records, "values": values})


def at_least(kind: type, low: float) -> Interval:
    return Interval(kind, low, None, closed="left")


def above_zero() -> Interval:
    return Interval(Real, 0, None, closed="neither")


def share() -> Interval:
    return Interval(Real, 0, 1, closed="right")
