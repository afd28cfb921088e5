"""AdaBoost and LogitBoost."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import get_tags
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions

from .. import _kernels as kernels
from .._model.foreign import ForeignEnsemble
from .._model.forest import Forest
from .._objectives import losses
from .._training.foreign import ForeignLearner
from .._training.loop import Learner, Rule
from .._training.rules.adaboost import ConfidenceRule, DiscreteRule, MedianRule
from .._training.rules.gradient import LogitRule
from .._training.stopping import Reading
from .._training.validation import Watched
from .._trees.settings import TreeSettings
from .base import Booster
from .cart import CART_CONSTRAINTS, cart_settings, tree_criterion
from .docs import shared_docs
from .ranges import above_zero, at_least
from .tasks import Classifier, Regressor
from .training import Training

_TRIMMING = [Interval(Real, 0, 1, closed="left")]


@dataclass(eq=False, repr=False)
class WeakLearners(Booster):
    """The boosters that take any base learner."""

    estimator: Any = None
    _: KW_ONLY
    n_estimators: int = 50
    learning_rate: float = 1.0
    max_depth: int | str | None = "auto"
    max_leaf_nodes: int | None = None
    min_samples_leaf: int | float = 1
    warm_start: bool = False

    _parameter_constraints = {
        **Booster._parameter_constraints,
        "estimator": [HasMethods(["fit", "predict"]), None],
        "warm_start": ["boolean"],
        "n_estimators": [at_least(Integral, 1)],
        "learning_rate": [above_zero()],
        "max_depth": [*CART_CONSTRAINTS["max_depth"], StrOptions({"auto"})],
        "max_leaf_nodes": CART_CONSTRAINTS["max_leaf_nodes"],
        "min_samples_leaf": CART_CONSTRAINTS["min_samples_leaf"],
    }
    _default_depth = 1
    _by_class = False  # whether its trees split on class weights

    @shared_docs
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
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
        """
        validation = X_val, y_val, sample_weight_val
        return self._fit(
            X, y, sample_weight, validation=validation, eval_set=eval_set, callbacks=callbacks
        )

    @property
    def _reading(self) -> str:
        """How a base learner's predictions are read: see `_model.foreign.Member`."""
        return "mean"

    @property
    def _is_foreign(self) -> bool:
        return self.estimator is not None and tree_criterion(self.estimator, self._by_class) is None

    def _needs_one_machine(self) -> str | None:
        return f"estimator={self.estimator!r}" if self._is_foreign else None

    def _refuse_changed(self, names: list[str], reason: str) -> None:
        for name in names:
            value, default = getattr(self, name, None), getattr(type(self), name, None)
            if np.ndim(value) or value != default:
                raise ValueError(f"{name}={value!r} cannot be used with {reason}.")

    def _tree_settings(self, training: Training) -> TreeSettings:
        if self.estimator is not None:
            criterion = tree_criterion(self.estimator, self._by_class)
        else:
            criterion = getattr(self, "criterion", "least_squares")
        return cart_settings(self.estimator_, str(criterion), self.n_features_in_, self.max_bins)

    def _make_learner(self, training: Training) -> Learner:
        self.estimator_ = self.estimator
        if self.estimator is None:
            auto = None if self.max_leaf_nodes else self._default_depth
            self.estimator_ = (DecisionTreeClassifier if self._by_class else DecisionTreeRegressor)(
                max_depth=auto if self.max_depth == "auto" else self.max_depth,
                max_leaf_nodes=self.max_leaf_nodes,
                min_samples_leaf=self.min_samples_leaf,
            )
        else:
            tree_options = ["max_depth", "max_leaf_nodes", "min_samples_leaf", "criterion"]
            self._refuse_changed(tree_options, "an estimator: set it there")
        if not self._is_foreign:
            return super()._make_learner(training)
        self._refuse_changed(
            ["max_bins", "categorical_features", "warm_start"], "a base learner that is not ours"
        )
        train, classes = training.train, getattr(self, "classes_", None)
        return ForeignLearner(train.table, train.chosen, self.estimator, self._reading, classes)

    def _start(self, training: Training) -> None:
        training.start_by_replay(getattr(self, "estimator_weights_", ()))

    def _record(self, training: Training) -> None:
        rule: Any = training.rule
        n_stages = self._model.n_stages
        self.n_estimators_ = n_stages
        self.train_score_ = np.array(rule.scores[:n_stages])
        self.estimator_weights_ = np.zeros(self.n_estimators)
        self.estimator_weights_[:n_stages] = rule.votes[:n_stages]
        self.estimator_errors_ = np.ones(self.n_estimators)
        self.estimator_errors_[:n_stages] = rule.errors[:n_stages]

    @property
    def estimators_(self) -> list[Any]:
        """Each stage's learner; or its list of them, if it has one for each class."""
        model = self._fitted()
        if isinstance(model, ForeignEnsemble):
            stages = [[member.estimator for member in stage] for stage in model.stages]
        else:
            stages = self._tree_views().tolist()
        return [stage[0] if len(stage) == 1 else stage for stage in stages]

    @property
    def feature_importances_(self) -> np.ndarray:
        """The mean of the learners' importances, weighted by their votes."""
        model = self._fitted()
        return model.importances(self.estimator_weights_[: model.n_stages])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            inputs = get_tags(self.estimator).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = inputs.allow_nan, inputs.sparse
        return tags


@shared_docs
@dataclass(kw_only=True, eq=False, repr=False)
class AdaBoostClassifier(WeakLearners, Classifier):
    """Discrete, Real or Gentle AdaBoost.

    Parameters
    ----------
    {base_learner}
    algorithm : {"discrete", "real", "gentle"}, default="discrete"
        With more than two classes, "discrete" is SAMME, and the others fit each class against the
        rest. Only they give probabilities that estimate the true ones.
    criterion : {"gini", "entropy", "gain_ratio", "error"}, default="gini"
        The score of a split.
    worse_than_chance : {"stop", "negate"}, default="stop"
        What Discrete AdaBoost does with such a learner. "negate" keeps it, with a negative vote,
        and needs two classes.
    {trimming}
    {early_stopping}
    {common}

    Attributes
    ----------
    classes_ : ndarray
    estimators_ : list
    estimator_weights_ : ndarray of shape (n_estimators,)
        Each stage's vote; for Real and Gentle, the learning rate. 0 after the last stage.
    estimator_errors_ : ndarray of shape (n_estimators,)
        The weighted error rate of each stage's learner alone. 1 after the last stage.
    train_score_ : ndarray
        The ensemble's error rate on the training rows after each stage.
    """

    algorithm: str = "discrete"
    criterion: str = "gini"
    worse_than_chance: str = "stop"
    weight_trimming: float = 0.0

    _parameter_constraints = {
        **WeakLearners._parameter_constraints,
        "algorithm": [StrOptions({"discrete", "real", "gentle", "SAMME"})],
        "criterion": [StrOptions({"gini", "entropy", "gain_ratio", "error"})],
        "worse_than_chance": [StrOptions({"stop", "negate"})],
        "weight_trimming": _TRIMMING,
    }
    _by_class = True
    _discrete = True  # as fitted, whatever `algorithm` is set to later

    @property
    def _reading(self) -> str:
        return "discrete" if self.algorithm == "SAMME" else self.algorithm

    def _make_rule(self, training: Training) -> Rule:
        targets, negate = training.train.targets, self.worse_than_chance == "negate"
        if training.earlier is not None and self._discrete != (self._reading == "discrete"):
            raise ValueError("With warm_start, algorithm cannot change to or from 'discrete'.")
        self._discrete = self._reading == "discrete"
        if negate and not (self._discrete and targets.n_classes == 2):
            raise ValueError(
                "worse_than_chance='negate' needs algorithm='discrete' and two classes."
            )
        if self._is_foreign:
            classifies = not (
                hasattr(self.estimator, "__sklearn_tags__") and is_regressor(self.estimator)
            )
            if self._discrete and not classifies:
                raise ValueError("algorithm='discrete' needs a classifier as its estimator.")
            if not self._discrete and classifies and not hasattr(self.estimator, "predict_proba"):
                raise ValueError(
                    f"algorithm={self.algorithm!r} needs an estimator with predict_proba."
                )
        if self._discrete:
            return DiscreteRule(targets, self.learning_rate, self.weight_trimming, negate)
        return ConfidenceRule(targets, self.learning_rate, self.weight_trimming, self.algorithm)

    def _decision(self, raw: np.ndarray, n_stages: int | None = None) -> np.ndarray:
        if not self._discrete:
            return raw
        share, n = raw / (np.abs(self._stage_scales[:n_stages]).sum() or 1), len(raw)
        # Rounded, so that votes which tie do so exactly.
        return np.round(2 * share if n == 1 else (n * share - 1) / (n - 1), 14)

    def _logits(self, raw: np.ndarray, n_stages: int | None = None) -> np.ndarray:
        if self._discrete or len(raw) == 1:
            return self._decision(raw, n_stages) / max(len(raw) - 1, 1)
        # Each class's own probability against the rest, which the softmax then normalises.
        return np.minimum(raw, 0) - kernels.log_of(1 + kernels.exp_of(-np.abs(raw)))

    def _mean_loss(self, watched: Watched) -> float:
        if self._discrete:
            return losses.error_rate(watched.targets, watched.raw)
        return losses.log_loss(self._n_classes).mean(watched.targets, self._logits(watched.raw))

    def _training_error(self, rule: Any) -> float:
        return rule.scores[-1]

    def _leaf_predictions(self, tree: Forest, stage: int) -> np.ndarray:
        values = super()._leaf_predictions(tree, stage)
        if not self._discrete:
            return values
        return self.classes_[tree.outputs if self._n_classes > 2 else (values > 0).astype(int)]


@shared_docs
@dataclass(kw_only=True, eq=False, repr=False)
class LogitBoostClassifier(WeakLearners, Classifier):
    """LogitBoost: Newton steps on the log loss, which mislabelled rows pull less than AdaBoost's.

    Parameters
    ----------
    {base_learner}
    {trimming}
    {early_stopping}
    {common}

    Attributes
    ----------
    classes_ : ndarray
    estimators_ : list
    estimator_weights_ : ndarray of shape (n_estimators,)
        The learning rate, and 0 after the last stage.
    estimator_errors_, train_score_ : ndarray
        The ensemble's error rate on the training rows after each stage. A stage's own learner is
        a regressor, and has no error rate.
    """

    weight_trimming: float = 0.0

    _parameter_constraints = {**WeakLearners._parameter_constraints, "weight_trimming": _TRIMMING}

    def _make_rule(self, training: Training) -> Rule:
        if self.estimator is not None and is_classifier(self.estimator):
            raise ValueError(
                "LogitBoost fits a regressor at each stage, but estimator is a classifier."
            )
        return LogitRule(training.train.targets, self.learning_rate, self.weight_trimming)

    def _decision(self, raw: np.ndarray, n_stages: int | None = None) -> np.ndarray:
        return raw if len(raw) == 1 else raw - sum(raw) / len(raw)

    def _mean_loss(self, watched: Watched) -> float:
        return losses.log_loss(self._n_classes).mean(watched.targets, watched.raw)

    def _training_error(self, rule: Any) -> float:
        return rule.scores[-1]


@shared_docs
@dataclass(kw_only=True, eq=False, repr=False)
class AdaBoostRegressor(WeakLearners, Regressor):
    """AdaBoost.R2, which predicts the weighted median of its stages.

    Parameters
    ----------
    {base_learner}
    loss : {"linear", "square", "exponential"}, default="linear"
        How a row's error, relative to the largest, raises its weight.
    {early_stopping}
    {common}

    Attributes
    ----------
    estimators_ : list
    estimator_weights_ : ndarray of shape (n_estimators,)
        Each stage's vote, and 0 after the last.
    estimator_errors_ : ndarray of shape (n_estimators,)
        The weighted mean loss of each stage's learner alone, and 1 after the last.
    train_score_ : ndarray
        The ensemble's mean squared error on the training rows after each stage. A running median
        holds every stage's predictions, so this is empty unless `target_error` is set.
    """

    loss: str = "linear"

    _parameter_constraints = {
        **WeakLearners._parameter_constraints,
        "loss": [StrOptions({"linear", "square", "exponential"})],
    }
    _default_depth = 3

    def _make_rule(self, training: Training) -> Rule:
        scored = self.target_error is not None
        targets = training.train.targets
        return MedianRule(targets, self.learning_rate, self.loss, scored, not self._is_foreign)

    def _mean_loss(self, watched: Watched) -> float:
        return 2 * losses.SquaredError().mean(watched.targets, watched.raw)

    def _stopping_gauge(self, training: Training) -> Any:
        score = super()._stopping_gauge(training)
        assert training.validation is not None
        targets = training.validation.targets
        # Before any stage there is no median, so the starting loss is that of a constant.
        constant = -targets.mean((targets.y - targets.mean(targets.y)) ** 2)
        return lambda: score() if training.n_stages else Reading.of(constant, True)
