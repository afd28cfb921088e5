"""Friedman's gradient boosting, with scikit-learn's signatures."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils.validation import has_fit_parameter

from .._data.rows import Inputs, RowSet
from .._data.table import UserTable
from .._model.model import InitialModel, Model
from .._objectives import Objective
from .._sklearn import HasMethods, Interval, StrOptions, at_least, share
from .._training.history import History
from .._training.plan import Plan
from .base import Booster, Callbacks
from .cart import CART_CONSTRAINTS, cart_settings, feature_count
from .docs import SECTIONS, shared_docs
from .losses import USER_LOSS, objective_of, registered_losses
from .progress import Progress
from .stage_list import ListsStages
from .tasks import Classifier, Regressor

Monitor = Callable[[int, Booster, dict[str, np.ndarray]], bool | None]

SECTIONS["gradient_boosting"] = """\
learning_rate : float, default=0.1
    Multiplies each tree.
n_estimators : int, default=100
    The most stages.
subsample : float, default=1.0
    The chance that a row takes part in a stage. Below 1, the others give the `oob_*` scores.
max_depth : int or None, default=3
max_leaf_nodes : int or None, default=None
min_samples_split : int or float, default=2
min_samples_leaf : int or float, default=1
min_weight_fraction_leaf : float, default=0.0
min_impurity_decrease : float, default=0.0
max_features : int, float, "sqrt", "log2" or None, default=None
ccp_alpha : float, default=0.0
    These eight limit each tree, as in scikit-learn's `DecisionTreeRegressor`.
init : estimator, "zero" or None, default=None
    What gives the first predictions. None is the constant that minimises the loss.
warm_start : bool, default=False
    Add stages to the fitted model instead of starting again."""


@dataclass(kw_only=True, eq=False, repr=False)
class GradientBoosting(ListsStages):
    loss: Any = None
    learning_rate: float = 0.1
    n_estimators: int = 100
    subsample: float = 1.0
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_depth: int | None = 3
    min_impurity_decrease: float = 0.0
    init: Any = None
    max_features: int | float | str | None = None
    max_leaf_nodes: int | None = None
    ccp_alpha: float = 0.0

    _parameter_constraints = {
        **Booster._parameter_constraints,
        **CART_CONSTRAINTS,
        "learning_rate": [at_least(Real, 0)],
        "n_estimators": [at_least(Integral, 1)],
        "subsample": [share()],
    }

    @shared_docs
    def fit(
        self,
        X: UserTable,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        monitor: Monitor | None = None,
        *,
        X_val: UserTable | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
        eval_set: Any = None,
        callbacks: Callbacks = None,
    ) -> Self:
        """Fit the ensemble.

        Parameters
        ----------
        {fit}
        monitor : callable, optional
            Called after each stage with its number, the estimator and a dict that holds the
            training rows' `raw_predictions`. Returning True ends training.
        """

        so_far = self._copy()  # one object throughout, on which a monitor may keep notes

        def call_monitor(progress: Progress) -> bool | None:
            assert monitor is not None
            trainer = progress._trainer
            so_far._adopt(trainer.model(), trainer.history)
            return monitor(progress.n_stages - 1, so_far, {"raw_predictions": trainer.train.raw.T})

        callbacks = [*(callbacks or ()), *([call_monitor] if monitor else ())]
        train, validation = Inputs(X, y, sample_weight), Inputs(X_val, y_val, sample_weight_val)
        return self._fit(train, validation, eval_set, callbacks)

    def _needs_one_machine(self) -> str | None:
        return f"init={self.init!r}" if hasattr(self.init, "fit") else None

    def _plan(self, rows: RowSet, earlier: Model | None, stops_early: bool) -> Plan:
        if rows.labels is not None and len(rows.labels.classes) < 2:
            raise ValueError(
                "y contains 1 class after sample_weight trimmed classes with zero weights, while "
                "a minimum of 2 classes are required."
            )
        alpha = getattr(self, "alpha", None)
        objective = objective_of(self.loss, {"quantile": alpha, "delta_quantile": alpha}, rows)
        return Plan(
            "gradient",
            self.learning_rate,
            objective,
            trees=cart_settings(self, "least_squares", rows.header.n_columns, self.max_bins),
            categorical_features=self.categorical_features,
            subsample=self.subsample,
            initial=self._fit_initial(rows, objective) if earlier is None else earlier.initial,
            baseline=None if self.init is None else 0.0,
        )

    def _fit_initial(self, rows: RowSet, objective: Objective) -> InitialModel | None:
        if not hasattr(self.init, "fit"):
            return None
        estimator, targets = clone(self.init, safe=False), rows.targets
        if targets.weights is None:
            estimator.fit(rows.X, targets.wide_y)
        elif has_fit_parameter(estimator, "sample_weight"):
            estimator.fit(rows.X, targets.wide_y, sample_weight=targets.user_weights)
        else:
            name = type(estimator).__name__
            raise ValueError(f"The initial estimator {name} does not support sample weights.")
        return InitialModel(estimator, objective.link, rows.labels is not None)

    def _attributes(self, model: Model, history: History) -> dict[str, Any]:
        found = super()._attributes(model, history) | {
            "n_estimators_": model.n_stages,
            "n_trees_per_iteration_": model.trees.trees_per_stage,
            "max_features_": feature_count(self.max_features, model.header.n_columns),
            "init_": "zero" if isinstance(self.init, str) else _first_estimator(model),
        }
        if self.subsample < 1 or any(map(any, history.out_of_bag)):
            before, after = np.array(history.out_of_bag).reshape(-1, 2).T
            found |= {"oob_scores_": after, "oob_improvement_": before - after}
            found |= {"oob_score_": after[-1]} if len(after) else {}
        return found


def _first_estimator(model: Model) -> Any:
    """What gives the first predictions: the user's estimator, or a dummy for the baseline."""
    if model.initial is not None:
        return model.initial.estimator
    first = model.values(model.ensemble.baseline[:, None])[0]
    if model.labels is None:
        return DummyRegressor().fit(np.zeros((1, 1)), [first])
    return DummyClassifier().fit(np.zeros((len(first), 1)), np.arange(len(first)), first)


@shared_docs
@dataclass(kw_only=True, eq=False, repr=False)
class GradientBoostingRegressor(GradientBoosting, Regressor):
    """Gradient boosted regression trees: a tree on the gradient, then a line search in each leaf.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "huber", "quantile"} or fastboost.Loss, \
default="squared_error"
    alpha : float, default=0.9
        The quantile to predict, or for "huber", the quantile of absolute residuals that is delta.
    {gradient_boosting}
    {early_stopping}
    {common}

    Attributes
    ----------
    estimators_ : ndarray of shape (n_estimators_, 1)
    n_estimators_ : int
    train_score_ : ndarray of shape (n_estimators_,)
        The loss after each stage, on the rows that took part in it.
    oob_scores_, oob_improvement_, oob_score_
        With `subsample` below 1: the loss on the other rows, its fall, and its last value.
    """

    loss: Any = "squared_error"
    alpha: float = 0.9

    _parameter_constraints = {
        **GradientBoosting._parameter_constraints,
        "loss": [StrOptions({"squared_error", "absolute_error", "huber", "quantile"}), USER_LOSS],
        "alpha": [Interval(Real, 0, 1, closed="neither")],
        "init": [StrOptions({"zero"}), None, HasMethods(["fit", "predict"])],
    }


@shared_docs
@dataclass(kw_only=True, eq=False, repr=False)
class GradientBoostingClassifier(GradientBoosting, Classifier):
    """Gradient boosted trees for classes: a tree on the gradient, then a step in each leaf.

    Parameters
    ----------
    loss : {"log_loss", "exponential"} or fastboost.Loss, default="log_loss"
        "exponential" is AdaBoost's, and needs two classes.
    {gradient_boosting}
    {early_stopping}
    {common}

    Attributes
    ----------
    classes_ : ndarray
    estimators_ : ndarray of shape (n_estimators_, n_trees_per_iteration_)
    n_estimators_ : int
    train_score_ : ndarray of shape (n_estimators_,)
        The loss after each stage, on the rows that took part in it.
    oob_scores_, oob_improvement_, oob_score_
        With `subsample` below 1: the loss on the other rows, its fall, and its last value.
    """

    loss: Any = "log_loss"

    _parameter_constraints = {
        **GradientBoosting._parameter_constraints,
        "loss": [registered_losses("classification", "hinge", "one_against_all"), USER_LOSS],
        "init": [StrOptions({"zero"}), None, HasMethods(["fit", "predict_proba"])],
    }

    def apply(self, X: UserTable) -> np.ndarray:
        """Each row's leaf in each tree, with shape (rows, stages, trees in a stage)."""
        return np.atleast_3d(super().apply(X))
