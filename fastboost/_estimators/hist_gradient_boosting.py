"""Newton boosting, with scikit-learn's parameter names and defaults."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import is_regressor
from sklearn.metrics import check_scoring
from sklearn.utils import compute_class_weight
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from .. import _kernels as kernels
from .._data.targets import as_values, label_dtype, read_numbers, spread_picks
from .._objectives import losses
from .._objectives.user import CustomLoss
from .._parallel.shards import Shards
from .._training.loop import Rule
from .._training.rules.gradient import NewtonRule, Regularisation
from .._training.stopping import LossGauge, Reading, none_improved
from .._training.validation import Rows, Watched
from .._trees.settings import TreeSettings
from .base import Booster
from .constraints import interaction_groups, monotone_directions
from .docs import SECTIONS, shared_docs
from .gradient_boosting import USER_LOSS
from .metrics import from_scorer
from .ranges import above_zero, at_least, share
from .tasks import Classifier, Regressor, by_row
from .training import Training

SCORED_ROWS = 10_000  # of the training set, under a scorer

SECTIONS["hist"] = """\
learning_rate : float, default=0.1
    Multiplies each tree.
max_iter : int, default=100
    The most stages.
max_leaf_nodes : int or None, default=31
max_depth : int or None, default=None
min_samples_leaf : int, default=20
    These three limit each tree.
grow_policy : {"best_first", "depthwise"}, default="best_first"
    Which leaves split first, where `max_leaf_nodes` does not allow all.
l2_regularization, l1_regularization : float, default=0.0
    Penalties on leaf values.
min_split_gain : float, default=0.0
    A split must gain more than this.
min_hessian : float or None, default=None
    The least sum of Hessians in a leaf. None is 0.001 times the least weight.
max_leaf_value : float or None, default=None
    The largest size of a leaf's value, before the learning rate. None is 10 under log loss, whose
    Newton step for a rare class is about 1 / its share, and otherwise no limit.
subsample : float, default=1.0
    The share of the rows that each tree is grown on.
sampling : {"uniform", "gradient"}, default="uniform"
    How `subsample` draws them. "gradient" favours rows with large gradients, and then sets the
    leaves from all rows. On large tables it is much faster, at almost the same loss.
max_features, max_features_per_tree : float, default=1.0
    The share of the columns that each node, and each tree, may split on.
monotonic_cst : array-like, dict or None, default=None
    1, -1 or 0 for each column, or by name: whether predictions must rise or fall with it.
interaction_cst : {"pairwise", "no_interactions"}, sequence of sets or None, default=None
    The sets of columns, by position or name, that may share a path from a tree's root.
warm_start : bool, default=False
    Add stages to the fitted model instead of starting again.
early_stopping : "auto" or bool, default="auto"
    "auto" stops early above 10,000 rows, or when `fit` is given `X_val`.
scoring : str, callable or None, default="loss"
    What early stopping goes by: "loss", a scikit-learn scorer, or None for `score`.
validation_fraction : float, int or None, default=0.1
    The share or number of rows set aside for early stopping. None uses the training rows.
n_iter_no_change : int, default=10
    Stop when so many stages have not improved the score.
tol : float, default=1e-7
    The least improvement that counts. For a regression loss it is relative to the first value."""


@dataclass(eq=False, repr=False)
class HistGradientBoosting(Booster):
    loss: Any = None
    _: KW_ONLY
    learning_rate: float = 0.1
    max_iter: int = 100
    max_leaf_nodes: int | None = 31
    max_depth: int | None = None
    min_samples_leaf: int = 20
    grow_policy: str = "best_first"
    l2_regularization: float = 0.0
    l1_regularization: float = 0.0
    min_split_gain: float = 0.0
    min_hessian: float | None = None
    max_leaf_value: float | None = None
    subsample: float = 1.0
    sampling: str = "uniform"
    max_features: float = 1.0
    max_features_per_tree: float = 1.0
    monotonic_cst: Any = None
    interaction_cst: Any = None
    warm_start: bool = False
    early_stopping: bool | str = "auto"
    scoring: Any = "loss"
    n_iter_no_change: int = 10
    tol: float = 1e-7

    _parameter_constraints = {
        **Booster._parameter_constraints,
        "learning_rate": [above_zero()],
        "max_iter": [at_least(Integral, 1)],
        "max_leaf_nodes": [at_least(Integral, 2), None],
        "max_depth": [at_least(Integral, 1), None],
        "min_samples_leaf": [at_least(Integral, 1)],
        "grow_policy": [StrOptions({"best_first", "depthwise"})],
        "l2_regularization": [at_least(Real, 0)],
        "l1_regularization": [at_least(Real, 0)],
        "min_split_gain": [at_least(Real, 0)],
        "min_hessian": [at_least(Real, 0), None],
        "max_leaf_value": [above_zero(), None],
        "subsample": [share()],
        "sampling": [StrOptions({"uniform", "gradient"})],
        "max_features": [Interval(RealNotInt, 0, 1, closed="right")],
        "max_features_per_tree": [share()],
        "monotonic_cst": ["array-like", dict, None],
        "interaction_cst": [list, tuple, StrOptions({"pairwise", "no_interactions"}), None],
        "warm_start": ["boolean"],
        "early_stopping": [StrOptions({"auto"}), "boolean"],
        "scoring": [str, callable, None],
        "validation_fraction": [
            Interval(RealNotInt, 0, 1, closed="neither"),
            at_least(Integral, 1),
            None,
        ],
        "n_iter_no_change": [at_least(Integral, 1)],
    }
    _stage_limit, _stage_count = "max_iter", "n_iter_"
    _plateau = staticmethod(none_improved)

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
        offset: Any = None,
        offset_val: Any = None,
        eval_set: Any = None,
        callbacks: Any = None,
    ) -> Self:
        """Fit the ensemble.

        Parameters
        ----------
        {fit}
        offset, offset_val : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
            Added to each row's raw score: for example, the logarithm of its exposure. Give the
            prediction methods one too. An `eval_set` entry takes it as a fourth item.
        """
        validation = X_val, y_val, sample_weight_val, offset_val
        return self._fit(
            X, y, sample_weight,
            offset=offset, validation=validation, eval_set=eval_set, callbacks=callbacks,
        )  # fmt: skip

    def get_metadata_routing(self) -> Any:
        """As scikit-learn's, which asks for the validation set where automatic requests are on."""
        requests = super().get_metadata_routing()
        if hasattr(requests.fit, "add_auto_request"):
            requests.fit.add_auto_request("X_val", "y_val", "sample_weight_val")
        return requests

    def _make_loss(self, y: np.ndarray) -> losses.BaseLoss:
        raise NotImplementedError

    def _needs_one_machine(self) -> str | None:
        return None if self.scoring == "loss" else f"scoring={self.scoring!r}"

    def _stops_early(self, n_rows: int, has_validation: bool) -> bool:
        if has_validation and not self.early_stopping:
            raise ValueError(
                "X_val and y_val are passed to fit while at the same time early_stopping is False."
            )
        auto = n_rows > 10_000 or has_validation
        self.do_early_stopping_ = (
            auto if self.early_stopping == "auto" else bool(self.early_stopping)
        )
        return self.do_early_stopping_

    def _make_rule(self, training: Training) -> Rule:
        targets = training.train.targets
        self._loss = self._make_loss(targets.y)
        if (
            training.earlier is not None
            and self._loss.n_outputs != training.earlier.trees_per_stage
        ):
            raise ValueError("With warm_start, the number of outputs cannot change.")
        self._loss.prepare(targets, training.train.offset)
        self._monotone = monotone_directions(self)
        if self._monotone is not None and targets.n_classes > 2:
            raise ValueError(
                "monotonic constraints are not supported for multiclass classification."
            )
        scored = bool(self.verbose) or (training.stops_early and self.scoring == "loss")
        uniform_share = self.subsample if self.sampling == "uniform" else 1.0
        rule = NewtonRule(targets, self.learning_rate, self._loss, uniform_share, scored)
        rule.regularisation = Regularisation(
            self.l1_regularization,
            self.l2_regularization,
            self.max_leaf_value or self._loss.max_leaf_value,
            self._monotone,
        )
        return rule

    def _tree_settings(self, training: Training) -> TreeSettings:
        targets = training.train.targets
        lightest = targets.lightest * targets.weight_unit
        default_hessian = 1e-3 * lightest * self._loss.hessian_unit(targets)
        return TreeSettings(
            self.max_bins,
            max_leaf_nodes=self.max_leaf_nodes,
            max_depth=self.max_depth,
            level_by_level=self.grow_policy == "depthwise",
            min_samples_leaf=self.min_samples_leaf,
            min_hessian=default_hessian if self.min_hessian is None else self.min_hessian,
            min_gain=self.min_split_gain,
            l1=self.l1_regularization,
            l2=self.l2_regularization,
            gradient_share=self.subsample if self.sampling == "gradient" else 1.0,
            node_column_share=self.max_features,
            tree_column_share=self.max_features_per_tree,
            split_without_gain=False,
            narrowing=self._loss.narrowing,
            monotone=self._monotone,
            interactions=interaction_groups(self),
        )

    def _mean_loss(self, watched: Watched) -> float:
        return self._loss.mean(watched.targets, watched.raw)

    def _stopping_gauge(self, training: Training) -> Callable[[], Reading]:
        rule: Any = training.rule
        validation = training.validation and training.watch(training.validation)
        scores = self._train_scores = list(getattr(self, "train_score_", ()))
        if self.scoring == "loss":
            rows, watched = training.validation or training.train, validation or rule
            gauge = None
            if is_regressor(self) or getattr(self, "_multilabel", False):
                start = training.first_raw(rows)
                gauge = LossGauge(self._loss, rows.targets, start, is_regressor(self))

            def read() -> Reading:
                loss = rule.scores[-1] if rule.scores else self._loss.mean(rule.targets, rule.raw)
                scores[training.n_stages :] = [-loss]
                if gauge is not None:
                    return gauge(watched.raw)
                return Reading.of(-self._mean_loss(validation) if validation else -loss, False)

            return read
        scorer, sampled = check_scoring(self, self.scoring), training.watch(_few_rows(training))
        is_error = is_regressor(self) and str(self.scoring).startswith("neg_")

        def call_scorer() -> Reading:
            scores[training.n_stages :] = [from_scorer(scorer, training, sampled)]
            score = from_scorer(scorer, training, validation) if validation else scores[-1]
            return Reading.of(score, is_error)

        return call_scorer

    def _record(self, training: Training) -> None:
        model = self._trees()
        self.n_iter_, self.n_trees_per_iteration_ = model.n_stages, model.trees_per_stage
        categorical = np.isin(np.arange(self.n_features_in_), list(model.schema.categories))
        self.is_categorical_ = categorical if categorical.any() else None
        n = model.n_stages + 1 if training.stops_early else 0
        self.train_score_ = np.array(getattr(self, "_train_scores", [])[:n])
        self.validation_score_ = np.array(self._stopping.scores[: n if training.validation else 0])


def _few_rows(training: Training) -> Rows:
    rows, targets = training.train, training.train.targets
    if targets.n_rows <= SCORED_ROWS:
        return rows
    picks = spread_picks(targets.n_rows, SCORED_ROWS, np.random.default_rng(training.seed))
    weights = None if targets.weights is None else targets.weights[picks]
    return Rows(
        rows.table,
        picks if rows.chosen is None else rows.chosen[picks],
        replace(targets, y=targets.y.take(picks, axis=-1), weights=weights),
        None if rows.offset is None else rows.offset.take(picks, axis=1),
    )


@shared_docs
@dataclass(eq=False, repr=False)
class HistGradientBoostingRegressor(HistGradientBoosting, Regressor):
    """Gradient boosting with Newton steps, for one target or several.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", \
"tweedie"} or fastboost.Loss, default="squared_error"
        The last three predict through a logarithmic link.
    quantile : float, list of float or None, default=None
        For "quantile". A list predicts a column for each, and they never cross.
    huber_delta : float or None, default=None
        For "huber". None is the 0.9 quantile of the absolute residuals at each stage.
    tweedie_power : float, default=1.5
        For "tweedie": from 1 (Poisson) to 2 (gamma).
    {hist}
    {common}

    Attributes
    ----------
    n_iter_ : int
    do_early_stopping_ : bool
    train_score_, validation_score_ : ndarray of shape (n_iter_ + 1,)
        With early stopping: the score before the first stage and after each. Losses are negated.
    is_categorical_ : ndarray or None
    evals_result_ : dict
    """

    loss: Any = "squared_error"
    _: KW_ONLY
    quantile: Any = None
    huber_delta: float | None = None
    tweedie_power: float = 1.5

    _parameter_constraints = {
        **HistGradientBoosting._parameter_constraints,
        "loss": [
            StrOptions({"squared_error", "absolute_error", "huber", "quantile"}),
            StrOptions({"poisson", "gamma", "tweedie"}),
            USER_LOSS,
        ],
        "quantile": [Interval(Real, 0, 1, closed="neither"), "array-like", None],
        "huber_delta": [above_zero(), None],
        "tweedie_power": [Interval(Real, 1, 2, closed="both")],
    }

    def _read_targets(self, y: Any, name: str, n_rows: int) -> np.ndarray:
        return read_numbers(y, name, n_rows, several=True)

    def _make_loss(self, y: np.ndarray) -> losses.BaseLoss:
        n = len(y) if y.ndim == 2 else 1
        if not isinstance(self.loss, str):
            return CustomLoss(self.loss, n, classifies=False)
        if self.loss == "quantile":
            quantiles = np.asarray(np.nan if self.quantile is None else self.quantile, float)
            if quantiles.ndim > 1 or not (
                quantiles.size and ((quantiles > 0) & (quantiles < 1)).all()
            ):
                raise ValueError(f"quantile must be between 0 and 1, got {self.quantile!r}.")
            if quantiles.size > 1 and n > 1:
                raise ValueError("Several quantiles need a y with one column.")
            return losses.Quantile(max(n, quantiles.size), quantiles)
        if self.loss == "huber":
            return losses.Huber(n, self.huber_delta or 1, None if self.huber_delta else 0.9)
        if self.loss in ("squared_error", "absolute_error"):
            return (losses.SquaredError if self.loss == "squared_error" else losses.AbsoluteError)(
                n
            )
        loss = losses.Tweedie(n, {"poisson": 1, "gamma": 2}.get(self.loss, self.tweedie_power))
        loss.check(y)
        return loss

    def _training_error(self, rule: Any) -> float:
        return self._loss.reported_scale * self._loss.mean(rule.targets, rule.raw)

    def _response(self, raw: np.ndarray, n_stages: int | None = None) -> np.ndarray:
        return by_row(self._loss.inverse_link(raw))

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """Each row's predicted value, or a row of them for several targets or quantiles."""
        return self._predict(self._response, X, offset)

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[np.ndarray]:
        """`predict` after each stage."""
        return (self._response(raw) for raw in self._staged_raw(X, offset))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@shared_docs
@dataclass(eq=False, repr=False)
class HistGradientBoostingClassifier(HistGradientBoosting, Classifier):
    """Gradient boosting with Newton steps, for classes or for a 0/1 column for each of some labels.

    Parameters
    ----------
    loss : "log_loss" or fastboost.Loss, default="log_loss"
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weights of each class's rows.
    {hist}
    {common}

    Attributes
    ----------
    classes_ : ndarray
    n_iter_ : int
    n_trees_per_iteration_ : int
    do_early_stopping_ : bool
    train_score_, validation_score_ : ndarray of shape (n_iter_ + 1,)
        With early stopping: the score before the first stage and after each. Losses are negated.
    is_categorical_ : ndarray or None
    evals_result_ : dict
    """

    loss: Any = "log_loss"
    _: KW_ONLY
    class_weight: Any = None

    _parameter_constraints = {
        **HistGradientBoosting._parameter_constraints,
        "loss": [StrOptions({"log_loss"}), USER_LOSS],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    def _learn_targets(
        self, y: Any, n_rows: int, weights: np.ndarray | None, shards: Shards
    ) -> np.ndarray:
        shape = y.shape if hasattr(y, "shape") else as_values(y, "y").shape
        self._multilabel = len(shape) == 2 and shape[1] > 1
        if not self._multilabel:
            return super()._learn_targets(y, n_rows, weights, shards)
        self.classes_, self._label_dtype = np.arange(shape[1]), label_dtype(y)
        return self._read_targets(y, "y", n_rows)

    def _read_targets(self, y: Any, name: str, n_rows: int) -> np.ndarray:
        if not self._multilabel:
            return super()._read_targets(y, name, n_rows)
        labels = read_numbers(y, name, n_rows, several=True)
        if not ((labels == 0) | (labels == 1)).all():
            raise ValueError(f"A {name} with several columns must hold only 0 and 1.")
        return labels

    @property
    def _n_classes(self) -> int:
        return 0 if self._multilabel else super()._n_classes

    def _weigh(
        self, weights: np.ndarray | None, y: np.ndarray, shards: Shards
    ) -> np.ndarray | None:
        if self.class_weight is None:
            return weights
        if self._multilabel:
            raise ValueError("class_weight is not supported for multilabel targets.")
        if self.class_weight == "balanced":
            ones = np.ones(len(y))
            totals = kernels.group_sums(ones, weights, y, None, len(self.classes_), shards, 1)
            factors = totals.mean() / np.where(totals > 0, totals, 1)
        else:
            factors = compute_class_weight(
                self.class_weight, classes=self.classes_, y=self.classes_
            )
        self._class_factors = factors
        weights = factors[y] * (1 if weights is None else weights)
        if not (np.isfinite(factors).all() and factors.min() >= 0 and shards.count(weights.any())):
            raise ValueError("class_weight must be finite, not negative and not all zero.")
        return weights

    def _weigh_validation(self, weights: np.ndarray | None, y: np.ndarray) -> np.ndarray | None:
        if self.class_weight is None:
            return weights
        return self._class_factors[y] * (1 if weights is None else weights)

    def _make_loss(self, y: np.ndarray) -> losses.BaseLoss:
        built_in = losses.Binomial(len(y)) if self._multilabel else losses.log_loss(self._n_classes)
        if isinstance(self.loss, str):
            return built_in
        return CustomLoss(self.loss, built_in.n_outputs, classifies=True)

    def _user_targets(self, rows: Rows) -> np.ndarray:
        return rows.targets.y.T.astype(int) if self._multilabel else super()._user_targets(rows)

    def _response(self, raw: np.ndarray, n_stages: int | None = None) -> np.ndarray:
        if not self._multilabel:
            return super()._response(raw)
        return kernels.probabilities(raw.reshape(1, -1), 1)[:, 1].reshape(raw.shape).T

    def _labels(self, raw: np.ndarray, n_stages: int | None = None) -> np.ndarray:
        return (raw.T > 0).astype(self._label_dtype) if self._multilabel else super()._labels(raw)

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The likeliest class of each row, or 0 or 1 for each label."""
        return self._predict(self._labels, X, offset)

    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """Each row's probability of each class or label, in the order of `classes_`."""
        return self._predict(self._response, X, offset)

    def decision_function(self, X: Any, offset: Any = None) -> np.ndarray:
        """Each row's log-odds of the second of two classes, or its score for each of more."""
        return self._predict(self._scores, X, offset)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
