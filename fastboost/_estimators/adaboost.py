"""AdaBoost and LogitBoost."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier, is_regressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import Tags, get_tags

from .._data.rows import Inputs, RowSet
from .._data.table import UserTable
from .._data.targets import read_weights
from .._model.foreign import ForeignEnsemble
from .._model.margins import adaboost_weights
from .._model.model import Model
from .._sklearn import HasMethods, Interval, StrOptions, above_zero, at_least
from .._training.history import History
from .._training.plan import Plan
from .base import Booster, Callbacks
from .cart import CART_CONSTRAINTS, cart_settings, tree_criterion
from .docs import shared_docs
from .stage_list import ListsStages
from .tasks import Classifier, Regressor
from .tree_view import tree_views

_TRIMMING = [Interval(Real, 0, 1, closed="left")]


@dataclass(eq=False, repr=False)
class WeakLearners(ListsStages):
    """The boosters that take any base learner."""

    estimator: Any = None
    _: KW_ONLY
    n_estimators: int = 50
    learning_rate: float = 1.0
    max_depth: int | str | None = "auto"
    max_leaf_nodes: int | None = None
    min_samples_leaf: int | float = 1

    _parameter_constraints = {
        **Booster._parameter_constraints,
        "estimator": [HasMethods(["fit", "predict"]), None],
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
        X: UserTable,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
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
        """
        train, validation = Inputs(X, y, sample_weight), Inputs(X_val, y_val, sample_weight_val)
        return self._fit(train, validation, eval_set, callbacks)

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

    def _base_learner(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        auto = None if self.max_leaf_nodes else self._default_depth
        return (DecisionTreeClassifier if self._by_class else DecisionTreeRegressor)(
            max_depth=auto if self.max_depth == "auto" else self.max_depth,
            max_leaf_nodes=self.max_leaf_nodes,
            min_samples_leaf=self.min_samples_leaf,
        )

    def _learner_plan(self, rule: str, rows: RowSet) -> Plan:
        """With all that concerns the base learner."""
        plan = Plan(rule, self.learning_rate, categorical_features=self.categorical_features)
        criterion = getattr(self, "criterion", "least_squares")
        if self.estimator is not None:
            tree_options = ["max_depth", "max_leaf_nodes", "min_samples_leaf", "criterion"]
            self._refuse_changed(tree_options, "an estimator: set it there")
            criterion = tree_criterion(self.estimator, self._by_class)
        if criterion is None:
            reason = "a base learner that is not ours"
            self._refuse_changed(["max_bins", "categorical_features"], reason)
            return replace(plan, base_learner=self.estimator)
        trees = cart_settings(self._base_learner(), criterion, rows.header.n_columns, self.max_bins)
        return replace(plan, trees=trees)

    def _attributes(self, model: Model, history: History) -> dict[str, Any]:
        unused = max(self.n_estimators - model.n_stages, 0)
        return super()._attributes(model, history) | {
            "estimator_": self._base_learner(),
            "n_estimators_": model.n_stages,
            "estimator_weights_": np.append(history.votes, np.zeros(unused)),
            "estimator_errors_": np.append(history.errors, np.ones(unused)),
        }

    @cached_property
    def estimators_(self) -> list[Any]:
        """Each stage's learner; or its list of them, if it has one for each class."""
        ensemble = self._fitted().ensemble
        if isinstance(ensemble, ForeignEnsemble):
            stages = [[member.estimator for member in stage] for stage in ensemble.members]
        else:
            stages = tree_views(self._copy()).tolist()
        return [stage[0] if len(stage) == 1 else stage for stage in stages]

    @property
    def feature_importances_(self) -> np.ndarray:
        """The mean of the learners' importances, weighted by their votes."""
        return self._fitted().ensemble.importances(np.array(self._history.votes))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            inputs = get_tags(self.estimator).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = inputs.allow_nan, inputs.sparse
        return tags


@shared_docs
@dataclass(kw_only=True, eq=False, repr=False)
class AdaBoostClassifier(WeakLearners, Classifier):
    """Discrete, Real or Gentle AdaBoost, or SAMME.R.

    Parameters
    ----------
    {base_learner}
    algorithm : {"discrete", "real", "gentle", "SAMME", "SAMME.R"}, default="discrete"
        With more than two classes, "discrete" is SAMME, and "real" and "gentle" fit each class
        against the rest. Only those two give probabilities that estimate the true ones. "SAMME" is
        another name of "discrete". "SAMME.R" was scikit-learn's default before version 1.6.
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
        Each stage's vote; for Real and Gentle, the learning rate; for SAMME.R, 1. It is 0 after
        the last stage.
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
        "algorithm": [StrOptions({"discrete", "real", "gentle", "SAMME", "SAMME.R"})],
        "criterion": [StrOptions({"gini", "entropy", "gain_ratio", "error"})],
        "worse_than_chance": [StrOptions({"stop", "negate"})],
        "weight_trimming": _TRIMMING,
    }
    _by_class = True

    def _plan(self, rows: RowSet, earlier: Model | None, stops_early: bool) -> Plan:
        rule = "discrete" if self.algorithm == "SAMME" else self.algorithm.lower()
        negates = self.worse_than_chance == "negate"
        if negates and not (rule == "discrete" and rows.targets.n_classes == 2):
            raise ValueError(
                "worse_than_chance='negate' needs algorithm='discrete' and two classes."
            )
        if self._is_foreign:
            tagged = hasattr(self.estimator, "__sklearn_tags__")
            classifies = not (tagged and is_regressor(self.estimator))
            needs = f"algorithm={self.algorithm!r} needs"
            if rule in ("discrete", "samme.r") and not classifies:
                raise ValueError(f"{needs} a classifier as its estimator.")
            if rule != "discrete" and classifies and not hasattr(self.estimator, "predict_proba"):
                raise ValueError(f"{needs} an estimator with predict_proba.")
        plan = self._learner_plan(rule, rows)
        return replace(plan, trimming=self.weight_trimming, negates=negates)

    def row_weights(
        self, X: UserTable, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """The weights that the stages leave these rows, which sum to 1.

        Among the training rows, the heaviest are the likeliest to have wrong labels. For Real and
        Gentle AdaBoost with more than two classes, there is a column of weights for each class.
        """
        return self._row_weights(self._fitted(), X, y, sample_weight)

    def _row_weights(
        self, model: Model, X: UserTable, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> np.ndarray:
        raw = model.raw(self._read(X), None, self.n_jobs)
        weights = read_weights(sample_weight, "sample_weight", raw.shape[1])
        return adaboost_weights(model, raw, self._encode(y, raw.shape[1], weights), weights)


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

    def _plan(self, rows: RowSet, earlier: Model | None, stops_early: bool) -> Plan:
        if self.estimator is not None and is_classifier(self.estimator):
            raise ValueError(
                "LogitBoost fits a regressor at each stage, but estimator is a classifier."
            )
        return replace(self._learner_plan("logit", rows), trimming=self.weight_trimming)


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

    def _plan(self, rows: RowSet, earlier: Model | None, stops_early: bool) -> Plan:
        plan = self._learner_plan("median", rows)
        return replace(plan, relative_loss=self.loss, tracks_loss=self.target_error is not None)
