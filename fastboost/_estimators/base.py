"""What every estimator shares: reading input, and reading the fitted model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import validate_data

from .._dask.collections import predict_lazily
from .._data.dataset import Dataset
from .._data.names import check_order, column_labels
from .._data.schema import Schema
from .._data.table import Table, is_dask
from .._data.targets import hold_out, read_numbers
from .._model.ensemble import Ensemble, TreeEnsemble
from .._model.forest import Forest
from .._parallel.shards import Shards
from .._parallel.threads import thread_count
from .._training.loop import Learner, Rule
from .._training.stopping import Reading, last_did_not_improve
from .._training.validation import Rows, Watched
from .._trees.learner import TreeLearner
from .._trees.settings import TreeSettings
from .explaining import Explaining
from .given import KnowsGivenBins
from .ranges import at_least
from .saving import Saving
from .tree_view import TreeView

if TYPE_CHECKING:
    from .training import Training


@dataclass(kw_only=True, eq=False, repr=False)
class Booster(Explaining, Saving, KnowsGivenBins):
    """Subclasses choose a rule and a learner. `training.Training` runs them."""

    max_bins: int = 255
    categorical_features: Any = "from_dtype"
    validation_fraction: float | None = 0.1
    n_iter_no_change: int | None = None
    tol: float = 1e-4
    keep_best: bool = False
    eval_metric: Any = None
    target_error: float | None = None
    verbose: int = 0
    n_jobs: int | None = None
    random_state: Any = None

    _parameter_constraints = {
        "max_bins": [Interval(Integral, 2, 65535, closed="both")],
        "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "n_iter_no_change": [at_least(Integral, 1), None],
        "tol": [at_least(Real, 0)],
        "keep_best": ["boolean"],
        "eval_metric": [str, callable, list, tuple, dict, None],
        "target_error": [Interval(Real, None, None, closed="neither"), None],
        "verbose": ["verbose"],
        "n_jobs": [at_least(Integral, 1), Interval(Integral, None, -1, closed="right"), None],
        "random_state": ["random_state"],
    }
    # The names of the parameter that limits the stages, and of the attribute that counts them.
    _stage_limit, _stage_count = "n_estimators", "n_estimators_"
    _column_labels = None  # the fit's column names, as text, unless they were strings
    _init_is_model = False  # whether another estimator gives the first predictions
    _plateau = staticmethod(last_did_not_improve)

    # What a family of estimators decides.

    def _read_targets(self, y: Any, name: str, n_rows: int) -> np.ndarray:
        """As the rules take them, with the rows along the last axis."""
        raise NotImplementedError

    def _learn_targets(
        self, y: Any, n_rows: int, weights: np.ndarray | None, shards: Shards
    ) -> np.ndarray:
        return self._read_targets(y, "y", n_rows)

    @property
    def _n_classes(self) -> int:
        """That the targets number, or 0."""
        return 0

    def _weigh(
        self, weights: np.ndarray | None, y: np.ndarray, shards: Shards
    ) -> np.ndarray | None:
        return weights

    def _weigh_validation(self, weights: np.ndarray | None, y: np.ndarray) -> np.ndarray | None:
        return weights

    def _split(
        self, y: np.ndarray, chosen: np.ndarray | None, seed: int, shards: Shards
    ) -> tuple[np.ndarray, np.ndarray]:
        """The chosen rows, as those to train on and those to stop early on."""
        assert self.validation_fraction is not None
        targets = y if chosen is None else y.take(chosen, axis=-1)
        held = hold_out(targets, self.validation_fraction, self._n_classes, seed, shards)
        train, validation = np.flatnonzero(~held), np.flatnonzero(held)
        return (train, validation) if chosen is None else (chosen[train], chosen[validation])

    def _before_offsets(self, training: "Training") -> None:
        """Fit whatever `_offset` needs, on the training rows."""

    def _baseline(self, training: "Training") -> np.ndarray:
        return training.rule.baseline(training.train.offset)

    def _start(self, training: "Training") -> None:
        training.start_from_scores()

    def _make_rule(self, training: "Training") -> Rule:
        raise NotImplementedError

    def _tree_settings(self, training: "Training") -> TreeSettings:
        raise NotImplementedError

    def _make_learner(self, training: "Training") -> Learner:
        train, earlier = training.train, training.earlier
        if earlier is None:
            schema = Schema.fit(train.table, self.categorical_features, train.chosen, train.targets)
        else:
            schema = earlier.schema
        settings = self._tree_settings(training)
        forest = None if earlier is None else earlier.forest
        return TreeLearner(
            train.table, train.chosen, schema, training.rule, settings, forest, training.held
        )

    def _stops_early(self, n_rows: int, has_validation: bool) -> bool:
        if has_validation and self.n_iter_no_change is None:
            raise ValueError("X_val is for early stopping, which needs n_iter_no_change.")
        return self.n_iter_no_change is not None

    def _stopping_gauge(self, training: "Training") -> Callable[[], Reading]:
        """A function that reads the model so far for early stopping."""
        assert training.validation is not None
        watched = training.watch(training.validation)
        return lambda: Reading.of(-self._mean_loss(watched), is_regressor(self))

    def _mean_loss(self, watched: Watched) -> float:
        raise NotImplementedError

    def _training_error(self, rule: Any) -> float:
        """What `target_error` is compared with."""
        return rule.scores[-1]

    def _own_metric(self, metric: Any) -> Callable[["Training", Watched], float] | None:
        """How to measure an `eval_metric`, if not as for regressors and classifiers."""
        return None

    def _record(self, training: "Training") -> None:
        """Set the fitted attributes that describe the model so far."""

    def _leaf_predictions(self, tree: Forest, stage: int) -> np.ndarray:
        return tree.values / (self._stage_scales[stage] or 1)

    # What they share.

    def _fit(self, X: Any, y: Any, sample_weight: Any, **inputs: Any) -> Self:
        from .on_cluster import train_on_cluster
        from .training import Training

        before = dict(vars(self))
        try:
            self._validate_params()
            if isinstance(X, Dataset):
                X._check_max_bins(self._given_max_bins())
            if is_dask(X):
                train_on_cluster(self, X, y, sample_weight, **inputs)
            else:
                Training(self, X, y, sample_weight, **inputs).run()
        except BaseException:  # never leave a half-fitted model
            self.__dict__.clear()
            self.__dict__.update(before)
            raise
        return self

    def _snapshot(self) -> Self:
        """A copy that later fits of either leave alone."""
        twin = type(self).__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def _needs_one_machine(self) -> str | None:
        """The setting, if any, that cannot work on shards of the rows."""
        return None

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _fitted(self) -> Ensemble:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with "
                "appropriate arguments before using this estimator."
            )
        return self._model

    def _trees(self) -> TreeEnsemble:
        model = self._fitted()
        if not isinstance(model, TreeEnsemble):
            raise AttributeError(f"This {type(self).__name__} is not made of fastboost's trees.")
        return model

    def _read(self, X: Any, reset: bool = False, may_be_empty: bool = False) -> Table:
        table = X._as_table() if isinstance(X, Dataset) else Table(X)
        if table.n_rows == 0 and not may_be_empty:
            raise ValueError(
                f"X has 0 sample(s) (shape=(0, {table.n_columns})) while a minimum of 1 is "
                "required."
            )
        unnamed = table.names is None and not hasattr(self, "feature_names_in_")
        if reset or not (unnamed and table.n_columns == self.n_features_in_):
            validate_data(self, table.header, reset=reset, skip_check_array=True)
        if reset:
            checked = hasattr(self, "feature_names_in_")
            self._column_labels = None if checked else column_labels(table.names)
        else:
            check_order(self._column_labels, table.names)
        return table

    def _threads(self, n_rows: int) -> int:
        return thread_count(self.n_jobs, n_rows * (self._model.n_stages + self.n_features_in_))

    def _offset(self, table: Table, offset: Any, name: str = "offset") -> np.ndarray | None:
        """What is added to each row's raw score, with a row for each output or one for all."""
        if offset is None:
            return None
        return np.atleast_2d(read_numbers(offset, name, table.n_rows, several=True))

    def _raw(self, X: Any, offset: Any = None) -> np.ndarray:
        state = self.__dict__
        if "_known_raw" in state and state["_known_raw"][0] is X:
            return state["_known_raw"][1]
        plain = type(X) is np.ndarray and offset is None and "feature_names_in_" not in state
        if plain and "_model" in state and not self._init_is_model:
            raw = state["_model"].raw_of_array(X, self._threads)
            if raw is not None:
                return raw
        model, table = self._fitted(), self._read(X)
        return model.raw(table, self._threads(table.n_rows), self._offset(table, offset))

    def _predict(self, finish: Callable[[np.ndarray], Any], X: Any, offset: Any = None) -> Any:
        """Apply one of the estimator's methods to the raw scores; lazily for a Dask collection."""
        if type(X) is not np.ndarray and is_dask(X):
            return predict_lazily(self, finish.__name__, X, offset)
        return finish(self._raw(X, offset))

    def _staged_raw(self, X: Any, offset: Any = None) -> Iterator[np.ndarray]:
        model, table = self._fitted(), self._read(X)
        return model.staged_raw(table, self._threads(table.n_rows), self._offset(table, offset))

    def _user_targets(self, rows: Rows) -> np.ndarray:
        return rows.targets.y.T

    def _response(self, raw: np.ndarray, n_stages: int | None = None) -> np.ndarray:
        """Predicted values or probabilities, from the raw scores after so many stages."""
        raise NotImplementedError

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the gain of all splits."""
        return self._fitted().importances(None)

    def _tree_views(self) -> np.ndarray:
        """With shape (stages, trees in a stage)."""
        model = self._trees()
        views = np.empty(len(model.forest), object)
        fitted = self._snapshot()  # so that fitting again leaves the views as they are
        views[:] = [TreeView(fitted, model, tree) for tree in range(len(views))]
        return views.reshape(-1, model.trees_per_stage)

    @property
    def estimators_(self) -> Any:
        """A view of each tree, in an array of shape (stages, trees in a stage)."""
        return self._tree_views()

    def apply(self, X: Any) -> np.ndarray:
        """Each row's leaf in each tree: (rows, stages), or (rows, stages, trees in a stage)."""
        model, table = self._trees(), self._read(X)
        leaves = model.apply(table, self._threads(table.n_rows)).T
        if model.trees_per_stage == 1:
            return leaves
        return leaves.reshape(table.n_rows, -1, model.trees_per_stage)
