"""scikit-learn's decision tree parameters, as settings for our trees."""

import math
from numbers import Integral, Real
from typing import Any

from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from .._sklearn import Interval, RealNotInt, StrOptions, at_least, check_parameters
from .._trees.settings import TreeSettings

CART_CONSTRAINTS = {
    "max_depth": [at_least(Integral, 1), None],
    "max_leaf_nodes": [at_least(Integral, 2), None],
    "min_samples_leaf": [at_least(Integral, 1), Interval(RealNotInt, 0, 1, closed="neither")],
    "min_samples_split": [at_least(Integral, 2), Interval(RealNotInt, 0, 1, closed="right")],
    "min_weight_fraction_leaf": [Interval(Real, 0, 0.5, closed="both")],
    "min_impurity_decrease": [at_least(Real, 0)],
    "ccp_alpha": [at_least(Real, 0)],
    "max_features": [
        at_least(Integral, 1),
        Interval(RealNotInt, 0, 1, closed="right"),
        StrOptions({"sqrt", "log2"}),
        None,
    ],
}
_CRITERIA = {"gini": "gini", "entropy": "entropy", "log_loss": "entropy"}


def feature_count(max_features: Any, n_columns: int) -> int:
    if isinstance(max_features, str):
        return max(1, int({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_columns)))
    if isinstance(max_features, Integral):
        return int(max_features)
    return max(1, int((max_features or 1) * n_columns))


def cart_settings(tree: Any, criterion: str, n_columns: int, max_bins: int) -> TreeSettings:
    """From any object with a decision tree's parameters as its attributes."""
    same = {name: getattr(tree, name) for name in CART_CONSTRAINTS if name != "max_features"}
    if criterion == "gini" and isinstance(tree, DecisionTreeRegressor):
        for name in "min_impurity_decrease", "ccp_alpha":
            same[name] /= 2  # the variance of -1 and +1 is twice the Gini impurity
    column_share = min(1, feature_count(tree.max_features, n_columns) / n_columns)
    return TreeSettings(max_bins, criterion, node_column_share=column_share, **same)


def tree_criterion(estimator: Any, by_class: bool) -> str | None:
    """The criterion with which our trees can stand in for an estimator, or None if they cannot."""
    if type(estimator) not in (DecisionTreeClassifier, DecisionTreeRegressor):
        return None
    check_parameters(estimator)
    defaults = type(estimator)().get_params()
    for name, value in estimator.get_params().items():
        lacking = name not in (*CART_CONSTRAINTS, "criterion", "random_state")
        if lacking and not (type(value) is type(defaults[name]) and value == defaults[name]):
            return None
    if isinstance(estimator, DecisionTreeClassifier):
        return _CRITERIA.get(estimator.criterion) if by_class else None
    if estimator.criterion not in ("squared_error", "friedman_mse"):
        return None
    return "gini" if by_class else "least_squares"
