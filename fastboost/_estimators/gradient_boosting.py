"""Friedman's gradient boosting, with scikit-learn's signatures."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.validation import has_fit_parameter

from .._data.table import Table
from .._model.foreign import indexable
from .._objectives import losses
from .._objectives.user import CustomLoss
from .._training.loop import Rule
from .._training.rules.gradient import GradientRule
from .._training.stopping import LossGauge, Reading
from .._training.validation import Watched
from .._trees.settings import TreeSettings
from .base import Booster
from .cart import CART_CONSTRAINTS, cart_settings, feature_count
from .docs import SECTIONS, shared_docs
from .ranges import at_least, share
from .tasks import Classifier, Regressor
from .training import Training

USER_LOSS = HasMethods(["loss", "gradient"])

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
class GradientBoosting(Booster):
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
    warm_start: bool = False
    ccp_alpha: float = 0.0

    _parameter_constraints = {
        **Booster._parameter_constraints,
        **CART_CONSTRAINTS,
        "learning_rate": [at_least(Real, 0)],
        "n_estimators": [at_least(Integral, 1)],
        "subsample": [share()],
        "warm_start": ["boolean"],
    }

    @shared_docs
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        monitor: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        eval_set: Any = None,
        callbacks: Any = None,
    ) -> Self:
        """Fit the ensemble.

        Parameters
        ----------
        {fit}
        monitor : callable, optional
            Called after each stage with its number, the estimator and a dict that holds the
            training rows' `raw_predictions`. Returning True ends training.
        """

        def call_monitor(progress: Any) -> Any:
            variables = {"raw_predictions": progress._training.rule.raw.T}
            return monitor(progress.n_stages - 1, progress.estimator, variables)

        callbacks = [*(callbacks or ()), *([call_monitor] if monitor else ())]
        validation = X_val, y_val, sample_weight_val
        return self._fit(
            X, y, sample_weight, validation=validation, eval_set=eval_set, callbacks=callbacks
        )

    def _make_loss(self) -> losses.BaseLoss:
        raise NotImplementedError

    def _constant_estimator(self, constant: np.ndarray) -> Any:
        """A fitted dummy that predicts this raw score."""
        raise NotImplementedError

    def _init_predictions(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def _needs_one_machine(self) -> str | None:
        return f"init={self.init!r}" if hasattr(self.init, "fit") else None

    def _before_offsets(self, training: Training) -> None:
        self._loss = self._make_loss()
        if training.earlier is not None:
            return
        self._init_is_model = hasattr(self.init, "fit")
        self.init_ = clone(self.init, safe=False)
        if not self._init_is_model:
            return
        rows, targets = training.train, training.train.targets
        if targets.weights is None:
            self.init_.fit(rows.X, targets.y)
        elif has_fit_parameter(self.init_, "sample_weight"):
            self.init_.fit(rows.X, targets.y, sample_weight=targets.weights * targets.weight_unit)
        else:
            name = type(self.init_).__name__
            raise ValueError(f"The initial estimator {name} does not support sample weights.")

    def _offset(self, table: Table, offset: Any, name: str = "offset") -> np.ndarray | None:
        if offset is not None:
            raise ValueError(f"{name} is only supported by HistGradientBoosting*.")
        if not self._init_is_model:
            return None
        return self._loss.link(self._init_predictions(indexable(table)))

    def _baseline(self, training: Training) -> np.ndarray:
        if self.init is not None:
            return np.zeros(self._loss.n_outputs)
        baseline = super()._baseline(training)
        self.init_ = self._constant_estimator(baseline)
        return baseline

    def _make_rule(self, training: Training) -> Rule:
        self._loss.prepare(training.train.targets, training.train.offset)
        rule = GradientRule(training.train.targets, self.learning_rate, self._loss, self.subsample)
        if training.earlier is not None:
            rule.scores = (self.train_score_ / self._loss.reported_scale).tolist()
            rule.oob_losses = list(self._oob_losses)
        return rule

    def _tree_settings(self, training: Training) -> TreeSettings:
        self.max_features_ = feature_count(self.max_features, self.n_features_in_)
        return cart_settings(self, "least_squares", self.n_features_in_, self.max_bins)

    def _mean_loss(self, watched: Watched) -> float:
        return self._loss.reported_scale * self._loss.mean(watched.targets, watched.raw)

    def _stopping_gauge(self, training: Training) -> Callable[[], Reading]:
        if is_classifier(self):
            return super()._stopping_gauge(training)
        assert training.validation is not None
        watched, start = (
            training.watch(training.validation),
            training.first_raw(training.validation),
        )
        gauge = LossGauge(self._loss, watched.targets, start, relative=True)
        return lambda: gauge(watched.raw)

    def _record(self, training: Training) -> None:
        rule: Any = training.rule
        n, scale = self._model.n_stages, self._loss.reported_scale
        self.n_estimators_, self.n_trees_per_iteration_ = n, rule.n_trees
        self.train_score_ = scale * np.array(rule.scores[:n])
        self._oob_losses = rule.oob_losses[:n]
        if self.subsample < 1 or hasattr(self, "oob_scores_"):
            before, self.oob_scores_ = scale * np.array(self._oob_losses).T
            self.oob_improvement_, self.oob_score_ = before - self.oob_scores_, self.oob_scores_[-1]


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

    def _make_loss(self) -> losses.BaseLoss:
        if not isinstance(self.loss, str):
            return CustomLoss(self.loss, 1, classifies=False)
        return {
            "squared_error": losses.SquaredError(),
            "absolute_error": losses.AbsoluteError(),
            "huber": losses.Huber(alpha=self.alpha),
            "quantile": losses.Quantile(1, self.alpha),
        }[self.loss]

    def _constant_estimator(self, constant: np.ndarray) -> Any:
        return DummyRegressor().fit(np.zeros((1, 1)), constant)

    def _init_predictions(self, X: Any) -> np.ndarray:
        return np.asarray(self.init_.predict(X), float).reshape(1, -1)

    def _training_error(self, rule: Any) -> float:
        return self._loss.reported_scale * self._loss.mean(rule.targets, rule.raw)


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
        "loss": [StrOptions({"log_loss", "exponential"}), USER_LOSS],
        "init": [StrOptions({"zero"}), None, HasMethods(["fit", "predict_proba"])],
    }

    def _make_loss(self) -> losses.BaseLoss:
        n = len(self.classes_)
        if n < 2:
            raise ValueError(
                "y contains 1 class after sample_weight trimmed classes with zero weights, while "
                "a minimum of 2 classes are required."
            )
        if not isinstance(self.loss, str):
            return CustomLoss(self.loss, n if n > 2 else 1, classifies=True)
        if self.loss == "exponential" and n > 2:
            raise ValueError(
                "loss='exponential' is only suitable for a binary classification problem, you "
                f"have n_classes={n}. Please use loss='log_loss' instead."
            )
        return losses.Exponential() if self.loss == "exponential" else losses.log_loss(n)

    def _constant_estimator(self, constant: np.ndarray) -> Any:
        shares = self._response(constant[:, None])[0]
        X = np.zeros((len(shares), 1))
        return DummyClassifier().fit(X, np.arange(len(shares)), sample_weight=shares)

    def _init_predictions(self, X: Any) -> np.ndarray:
        return np.asarray(self.init_.predict_proba(X), float).T

    def _logits(self, raw: np.ndarray, n_stages: int | None = None) -> np.ndarray:
        return raw * self._loss.logit_scale

    def apply(self, X: Any) -> np.ndarray:
        """Each row's leaf in each tree, with shape (rows, stages, trees in a stage)."""
        return np.atleast_3d(super().apply(X))
