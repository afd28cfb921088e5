"""Newton boosting, with scikit-learn's parameter names and defaults."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._data.rows import Inputs, RowSet
from .._data.table import UserTable, is_dask
from .._model.model import Model
from .._parallel.shards import Shards
from .._sklearn import (
    Interval,
    RealNotInt,
    StrOptions,
    above_zero,
    at_least,
    check_parameters,
    share,
)
from .._training.dropout import NORMALIZATIONS, Dropout
from .._training.history import History
from .._training.plan import Plan
from .._training.refit import refit_leaves
from .._training.stopping import none_improved
from .._trees.settings import TreeSettings
from .base import Booster, Callbacks
from .constraints import check_offset_column, interaction_groups, monotone_directions
from .docs import SECTIONS, shared_docs
from .inputs import FitInputs
from .losses import USER_LOSS, class_factors, objective_of, registered_losses
from .observers import StoppingSettings
from .tasks import Classifier, ClassifiesWithOffsets, RegressesWithOffsets, Regressor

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
path_smoothing : float, default=0.0
    Pulls each node's value toward its parent's, which counts as so many of its rows.
random_thresholds : bool, default=False
    Each node tries one random threshold of each column, as in extremely randomised trees.
min_samples_bin : int, default=1
    The fewest training rows in each bin of a numeric column, apart from its highest.
min_split_gain : float, default=0.0
    A split must gain more than this.
min_hessian : float or None, default=None
    The least sum of Hessians in a leaf. None is 0.001 times the least weight.
max_leaf_value : float or None, default=None
    The largest size of a leaf's value, before the learning rate. None is 10 under log loss, whose
    Newton step for a rare class is about 1 / its share, and otherwise no limit.
min_samples_category : int or None, default=None
    In a node, levels with fewer rows stay together, and the others' means are smoothed by about as
    many rows. None is 3, or `min_samples_leaf` if that is less.
min_samples_category_group : int, default=1
    The least rows on each side of a split on levels, and between two cuts that are tried.
category_l2 : float, default=0.0
    Is added to `l2_regularization` in the gain of a split on levels.
subsample : float, default=1.0
    The share of the rows that each tree is grown on.
sampling : {"uniform", "gradient"}, default="uniform"
    How `subsample` draws them. "gradient" favours rows with large gradients, and then sets the
    leaves from all rows. On large tables it is much faster, at almost the same loss.
split_search : {"auto", "exact"}, default="auto"
    From 50,000 rows, "auto" looks for splits in a sample of the rows, or among the columns that
    have been of use, wherever the latest trees show that to be harmless. Leaves are still set from
    all rows. "exact" always searches every row and column.
max_features, max_features_per_tree : float, default=1.0
    The share of the columns that each node, and each tree, may split on.
parallel_trees : int, default=1
    Each stage grows so many trees for each output, each on its own samples, and adds their mean.
forest : bool, default=False
    Grow a random forest: each stage starts from the first score, and the model is their mean. It
    needs some sampling or random thresholds, and has no learning rate.
drop_rate : float, default=0.0
    Above 0, this is DART: each stage is grown without this share of the earlier ones, and then
    shares their place with them.
skip_drop : float, default=0.5
max_drop : int or None, default=50
    Under DART, the chance that a stage drops nothing, and the most stages that it drops.
drop_normalization : {"equal", "tree", "forest"}, default="equal"
    With k stages dropped and a learning rate r, those and the new one are multiplied by k/(k+1)
    and 1/(k+1), by k/(k+r) and 1/(k+r), or both by 1/(1+r).
monotonic_cst : array-like, dict or None, default=None
    1, -1 or 0 for each column, or by name: whether predictions must rise or fall with it. With
    more than two classes, that holds for each class's `decision_function`, not its probability.
interaction_cst : {"pairwise", "no_interactions"}, sequence of sets or None, default=None
    The sets of columns, by position or name, that may share a path from a tree's root.
offset_column : str, int or None, default=None
    The name or position of a column of X that is added to the raw score, and not split on: for
    example, the logarithm of each row's exposure. Every method, and ONNX, reads it from X.
warm_start : bool, default=False
    Add stages to the fitted model instead of starting again.
early_stopping : "auto" or bool, default="auto"
    "auto" stops early when `fit` is given `X_val`, or above 10,000 rows except in a forest or under
    DART, whose scores rise too unevenly.
scoring : str, callable or None, default="loss"
    What early stopping goes by: "loss", a scikit-learn scorer, or None for `score`.
validation_fraction : float, int or None, default=0.1
    The share or number of rows set aside for early stopping. None uses the training rows.
n_iter_no_change : int, default=10
    Stop when so many stages have not improved the score.
tol : float, default=1e-7
    The least improvement that counts. For a regression loss it is a share of the loss that is
    left, or of its fall so far if that is less."""
SECTIONS["vectors"] = """\
vector_leaves : bool, default=False
    Grow one tree a stage, whose leaves hold a value for each output, instead of a tree for each.
    A split's gain is then the sum over the outputs, and `min_hessian` limits their mean."""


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
    path_smoothing: float = 0.0
    random_thresholds: bool = False
    min_samples_bin: int = 1
    min_split_gain: float = 0.0
    min_hessian: float | None = None
    max_leaf_value: float | None = None
    min_samples_category: int | None = None
    min_samples_category_group: int = 1
    category_l2: float = 0.0
    subsample: float = 1.0
    sampling: str = "uniform"
    split_search: str = "auto"
    max_features: float = 1.0
    max_features_per_tree: float = 1.0
    parallel_trees: int = 1
    forest: bool = False
    drop_rate: float = 0.0
    skip_drop: float = 0.5
    max_drop: int | None = 50
    drop_normalization: str = "equal"
    monotonic_cst: Any = None
    interaction_cst: Any = None
    offset_column: int | str | None = None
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
        "path_smoothing": [at_least(Real, 0)],
        "random_thresholds": ["boolean"],
        "min_samples_bin": [at_least(Integral, 1)],
        "min_split_gain": [at_least(Real, 0)],
        "min_hessian": [at_least(Real, 0), None],
        "max_leaf_value": [above_zero(), None],
        "min_samples_category": [at_least(Integral, 1), None],
        "min_samples_category_group": [at_least(Integral, 1)],
        "category_l2": [at_least(Real, 0)],
        "subsample": [share()],
        "sampling": [StrOptions({"uniform", "gradient"})],
        "split_search": [StrOptions({"auto", "exact"})],
        "max_features": [Interval(RealNotInt, 0, 1, closed="right")],
        "max_features_per_tree": [share()],
        "parallel_trees": [at_least(Integral, 1)],
        "forest": ["boolean"],
        "drop_rate": [Interval(Real, 0, 1, closed="both")],
        "skip_drop": [Interval(Real, 0, 1, closed="both")],
        "max_drop": [at_least(Integral, 1), None],
        "drop_normalization": [StrOptions(set(NORMALIZATIONS))],
        "monotonic_cst": ["array-like", dict, None],
        "interaction_cst": [list, tuple, StrOptions({"pairwise", "no_interactions"}), None],
        "offset_column": [at_least(Integral, 0), str, None],
        "early_stopping": [StrOptions({"auto"}), "boolean"],
        "scoring": [str, callable, None],
        "validation_fraction": [
            Interval(RealNotInt, 0, 1, closed="neither"),
            at_least(Integral, 1),
            None,
        ],
        "n_iter_no_change": [at_least(Integral, 1)],
    }
    _stage_limit = "max_iter"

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
        offset: ArrayLike | None = None,
        offset_val: ArrayLike | None = None,
        eval_set: Any = None,
        callbacks: Callbacks = None,
    ) -> Self:
        """Fit the ensemble.

        Parameters
        ----------
        {fit}
        offset, offset_val : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
            Added to each row's raw score. The prediction methods then need one too, and an
            `eval_set` entry takes it as a fourth item. `offset_column` needs none of that.
        """
        validation = Inputs(X_val, y_val, sample_weight_val, offset_val)
        return self._fit(Inputs(X, y, sample_weight, offset), validation, eval_set, callbacks)

    def refit_leaves(
        self,
        X: UserTable,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        decay: float = 0.9,
        offset: ArrayLike | None = None,
        qid: ArrayLike | None = None,
    ) -> Self:
        """A copy of the fitted model, with the same splits and with leaves moved toward these rows.

        Parameters
        ----------
        X, y, sample_weight, offset
            As for `fit`.
        decay : float, default=0.9
            The share of its old value that each leaf keeps.
        qid : array-like of shape (n_samples,), optional
            Each row's query, for a ranker.
        """
        model = self._fitted()
        check_parameters(self)
        if not (isinstance(decay, Real) and 0 <= decay <= 1):
            raise ValueError(f"decay must be a number from 0 to 1, got {decay!r}.")
        if is_dask(X):
            raise ValueError("refit_leaves cannot be used with Dask.")
        if qid is not None and self._task != "ranking":
            raise ValueError("qid is only for HistGradientBoostingRanker.")
        train = Inputs(X, y, sample_weight, offset, qid)
        inputs = FitInputs.of(train, Inputs(None), None, self._task == "ranking")
        rows = self._read_sets(inputs, model, Shards())[0]
        model = refit_leaves(self._plan(rows, model, stops_early=False), rows, model, decay)
        return self._copy()._adopt(model, History(self._history.seed))

    def get_metadata_routing(self) -> Any:
        """As scikit-learn's, which asks for the validation set where automatic requests are on."""
        requests = super().get_metadata_routing()
        if hasattr(requests.fit, "add_auto_request"):
            requests.fit.add_auto_request("X_val", "y_val", "sample_weight_val")
        return requests

    def _needs_one_machine(self) -> str | None:
        return None if self.scoring == "loss" else f"scoring={self.scoring!r}"

    def _stopping(self, n_rows: int, has_validation: bool) -> StoppingSettings | None:
        if has_validation and not self.early_stopping:
            raise ValueError(
                "X_val and y_val are passed to fit while at the same time early_stopping is False."
            )
        auto = has_validation or (n_rows > 10_000 and not (self.forest or self.drop_rate))
        if not (auto if self.early_stopping == "auto" else self.early_stopping):
            return None
        patience = self.n_iter_no_change
        return StoppingSettings(none_improved, patience, self.tol, self.scoring, keeps_scores=True)

    def _plan(self, rows: RowSet, earlier: Model | None, stops_early: bool) -> Plan:
        monotone = monotone_directions(self.monotonic_cst, rows.header)
        check_offset_column(rows)
        if self.forest:
            self._check_forest()
        by_gradient = self.sampling == "gradient"
        trees = TreeSettings(
            self.max_bins,
            max_leaf_nodes=self.max_leaf_nodes,
            max_depth=self.max_depth,
            level_by_level=self.grow_policy == "depthwise",
            min_samples_leaf=self.min_samples_leaf,
            min_hessian=self.min_hessian,
            min_gain=self.min_split_gain,
            l1=self.l1_regularization,
            l2=self.l2_regularization,
            path_smoothing=self.path_smoothing,
            random_thresholds=bool(self.random_thresholds),
            min_bin_rows=self.min_samples_bin,
            min_level_rows=self.min_samples_category,
            min_group_rows=self.min_samples_category_group,
            level_l2=self.category_l2,
            gradient_share=self.subsample if by_gradient else 1.0,
            searches_less=self.split_search == "auto",
            node_column_share=self.max_features,
            tree_column_share=self.max_features_per_tree,
            vector_leaves=getattr(self, "vector_leaves", False),
            split_without_gain=False,
            monotone=monotone,
            interactions=interaction_groups(self.interaction_cst, rows.header),
        )
        return Plan(
            "newton",
            1.0 if self.forest else self.learning_rate,
            objective_of(self.loss, self.__dict__, rows),
            tracks_loss=bool(self.verbose) or (stops_early and self.scoring == "loss"),
            trees=trees,
            categorical_features=self.categorical_features,
            max_leaf_value=self.max_leaf_value,
            subsample=1.0 if by_gradient else self.subsample,
            parallel_trees=int(self.parallel_trees),
            averages=bool(self.forest),
            dropout=self._dropout(),
        )

    def _dropout(self) -> Dropout | None:
        if not self.drop_rate:
            return None
        return Dropout(self.drop_rate, self.skip_drop, self.max_drop, self.drop_normalization)

    def _check_forest(self) -> None:
        if self.drop_rate:
            raise ValueError("forest=True cannot be combined with drop_rate.")
        shares = self.subsample, self.max_features, self.max_features_per_tree
        if min(shares) == 1 and not self.random_thresholds:
            raise ValueError(
                "forest=True needs subsample, max_features or max_features_per_tree below 1, or "
                "random_thresholds. Otherwise all its trees would be the same."
            )

    def _attributes(self, model: Model, history: History) -> dict[str, Any]:
        categorical = np.zeros(model.header.n_columns, bool)
        categorical[list(model.trees.schema.categories)] = True
        return super()._attributes(model, history) | {
            "n_iter_": model.n_stages,
            "n_trees_per_iteration_": model.trees.trees_per_stage,
            "is_categorical_": categorical if categorical.any() else None,
            "do_early_stopping_": bool(history.train_scores),
            "validation_score_": np.array(history.validation_scores),
        }


@shared_docs
@dataclass(eq=False, repr=False)
class HistGradientBoostingRegressor(HistGradientBoosting, RegressesWithOffsets, Regressor):
    """Gradient boosting with Newton steps, for one target or several.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", \
"tweedie"} or fastboost.Loss, default="squared_error"
        The last three predict through a logarithmic link. [More losses](losses.md) have names.
    quantile : float, list of float or None, default=None
        For "quantile". A list predicts a column for each, and they never cross.
    huber_delta : float or None, default=None
        For "huber". None is the 0.9 quantile of the absolute residuals at each stage.
    tweedie_power : float, default=1.5
        For "tweedie": from 1 (Poisson) to 2 (gamma).
    {vectors}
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
    vector_leaves: bool = False

    _parameter_constraints = {
        **HistGradientBoosting._parameter_constraints,
        "loss": [registered_losses("regression"), USER_LOSS],
        "quantile": [Interval(Real, 0, 1, closed="neither"), "array-like", None],
        "huber_delta": [above_zero(), None],
        "tweedie_power": [Interval(Real, 1, 2, closed="both")],
        "vector_leaves": ["boolean"],
    }
    _several_targets = True

    def staged_predict(self, X: UserTable, offset: ArrayLike | None = None) -> Iterator[np.ndarray]:
        """`predict` after each stage."""
        return self._staged(Model.values, X, offset)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@shared_docs
@dataclass(eq=False, repr=False)
class HistGradientBoostingClassifier(HistGradientBoosting, ClassifiesWithOffsets, Classifier):
    """Gradient boosting with Newton steps, for classes or for a 0/1 column for each of some labels.

    Parameters
    ----------
    loss : {"log_loss", "one_against_all", "hinge"} or fastboost.Loss, default="log_loss"
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weights of each class's rows.
    {vectors}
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
    vector_leaves: bool = False

    _parameter_constraints = {
        **HistGradientBoosting._parameter_constraints,
        "loss": [registered_losses("classification", "exponential"), USER_LOSS],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "vector_leaves": ["boolean"],
    }
    _several_targets = True

    def _class_weights(self, rows: RowSet) -> np.ndarray | None:
        return class_factors(self.class_weight, rows)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
