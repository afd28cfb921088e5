"""LightGBM's scikit-learn estimators."""

import math
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight

from ..._data.table import Table, UserTable
from ..._data.targets import read_weights
from ..._estimators.hist_gradient_boosting import HistGradientBoosting
from ..._model.model import Model, by_row
from .._base import Facade, class_columns
from .._boosters import LightGBMBooster
from .._options import Options
from .._reading import Data, Reader, read_group, read_offset, shape_of
from .._run import train
from ._objectives import make_measures, make_objective
from ._params import ALIASES, HARMLESS, ONLY_DEFAULTS, listed, make_recipe
from ._session import Session
from .callback import early_stopping


class LGBMModel(Facade):
    """LightGBM's parameters, defaults and attributes, trained by `HistGradientBoosting*`.

    Extra keywords are LightGBM's other parameters and their aliases. `fit` raises a ValueError for
    one that fastboost lacks. `estimator_` is the fitted fastboost estimator.
    """

    objective: Any
    class_weight: Any
    importance_type: str

    def __init__(
        self,
        *,
        boosting_type: str = "gbdt",
        num_leaves: int = 31,
        max_depth: int = -1,
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample_for_bin: int = 200_000,
        objective: Any = None,
        class_weight: Any = None,
        min_split_gain: float = 0.0,
        min_child_weight: float = 1e-3,
        min_child_samples: int = 20,
        subsample: float = 1.0,
        subsample_freq: int = 0,
        colsample_bytree: float = 1.0,
        reg_alpha: float = 0.0,
        reg_lambda: float = 0.0,
        random_state: Any = None,
        n_jobs: int | None = None,
        importance_type: str = "split",
        **kwargs: Any,
    ) -> None:
        self._store(locals(), kwargs)

    def _default_objective(self, n_classes: int) -> str:
        return "regression"

    def fit(
        self,
        X: UserTable,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        init_score: ArrayLike | None = None,
        eval_set: Any = None,
        eval_names: Any = None,
        eval_sample_weight: Any = None,
        eval_init_score: Any = None,
        eval_metric: Any = None,
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        callbacks: Any = None,
        init_model: Any = None,
        *,
        eval_X: Any = None,
        eval_y: Any = None,
    ) -> Self:
        """Fit the model. The arguments are LightGBM's."""
        return self._train(locals())

    def _train(self, given: dict[str, Any]) -> Self:
        """From the arguments of `fit`."""
        params = self._all_params()
        options = Options(params, ALIASES, self._extras)
        options.choice("importance_type", "split", "gain")
        missing = 0 if options.flag("zero_as_missing", False) else math.nan
        reader = Reader.of(given["X"], given["y"], is_classifier(self), False, missing)
        earlier = self._earlier(given["init_model"], "init_model", reader)
        if not isinstance(given["feature_name"], str | None):
            reader.names = list(given["feature_name"])
            if len(reader.names) != reader.n_columns:
                raise ValueError(f"feature_name must have {reader.n_columns} names, as X has.")
        data = _read(reader, {**given, "class_weight": options.get("class_weight")}, "")
        eval_sets, train_name = _read_eval_sets(reader, given, data)

        default = self._default_objective(reader.n_classes)
        chosen = options.get("objective", default)
        objective = make_objective(options, chosen, data, reader.n_classes)
        recipe = make_recipe(options, objective, reader, given["categorical_feature"])
        metrics = [] if given["eval_metric"] is None else listed(given["eval_metric"])
        if is_classifier(self):
            metrics = [_for_classes(metric, objective.n_classes) for metric in metrics]
        usual = listed(options.get("metric", default if callable(chosen) else chosen))
        metrics = [metric for metric in metrics if metric not in usual] + usual
        recipe.measures = make_measures(options, objective, metrics, given.get("eval_at", ()))
        stopping = early_stopping(
            options.integer("early_stopping_round", 0, -math.inf),
            options.flag("first_metric_only", False),
            options.integer("verbosity", 1, -math.inf) > 0,
            options.get("early_stopping_min_delta", 0.0),
        )
        options.refuse_rest(HARMLESS, ONLY_DEFAULTS)

        first = 0 if earlier is None else earlier._fitted().n_stages
        callbacks = [*(given["callbacks"] or ()), stopping]
        session = Session(recipe, params, callbacks, first, train_name)
        estimator = train(recipe, reader, data, eval_sets, session, earlier)
        self._keep(estimator, objective.link, reader.labels, reader.names)
        self.objective_, self.fitted_ = chosen, True
        self.evals_result_, self.best_score_ = session.history, session.best_score
        self.best_iteration_ = session.best_iteration
        self.n_iter_ = self.n_estimators_ = self._model.n_stages
        self.n_features_ = reader.n_columns
        self.feature_name_ = [
            str(name) for name in reader.names or [f"Column_{j}" for j in range(reader.n_columns)]
        ]
        return self

    @property
    def estimator_(self) -> HistGradientBoosting:
        """The fitted `HistGradientBoosting*` estimator."""
        self._fitted()
        return self._estimator

    @property
    def booster_(self) -> LightGBMBooster:
        """A stand-in for LightGBM's `Booster`, which predicts and gives importances and names."""
        self._fitted()
        return LightGBMBooster(self)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's number of splits, or their total gain, by `importance_type`."""
        return self._importances(self.importance_type)

    def _importances(self, kind: str) -> np.ndarray:
        gains = self._fitted().trees.forest.splits["gain"]
        if kind not in ("split", "gain"):
            raise ValueError(f"importance_type={kind!r} is not 'split' or 'gain'.")
        return self._by_column(gains if kind == "gain" else None)

    def predict(
        self,
        X: UserTable,
        raw_score: bool = False,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        validate_features: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Each row's prediction, raw score, leaves or SHAP values, from some of the rounds."""
        table = self._table(X, validate_features)
        options = Options(kwargs, ALIASES, kwargs)
        n_jobs = options.integer("num_threads", 0, -math.inf) or self._n_jobs
        options.refuse_rest(["verbosity"], {"pred_early_stop": False})
        rounds = range(self.n_iter_)[max(start_iteration, 0) :]
        rounds = rounds[:num_iteration] if num_iteration and num_iteration > 0 else rounds
        # LightGBM keeps the first score in the first tree, or in each tree of a forest.
        averages = self._model.trees.reweighting.averages
        model = self._part(rounds, with_baseline=rounds.start == 0 or averages)
        if pred_leaf:
            return model.leaves(table, n_jobs)
        if pred_contrib:
            values = _contributions(model, table, n_jobs)
            if not sparse.issparse(X):
                return values.reshape(table.n_rows, -1)
            parts = [sparse.csr_matrix(part) for part in values.swapaxes(0, 1)]
            return parts[0] if len(parts) == 1 else parts
        raw = model.raw(table, None, n_jobs)
        return by_row(raw if raw_score else self._respond(raw))

    _predict_numbers = predict  # which a classifier does not override


def _contributions(model: Model, table: Table, n_jobs: int | None) -> np.ndarray:
    """With shape (rows, outputs, columns + 1). The last column is the expected raw score."""
    values = model.shap_values(table, n_jobs)
    expected = np.broadcast_to(model.expected_value(), values[:, :1].shape)
    return np.concatenate([values, expected], axis=1).swapaxes(1, 2)


def _for_classes(metric: Any, n_classes: int) -> Any:
    """A classifier takes either name of its log loss and its error."""
    for kind in ("logloss", "error"):
        if metric in (kind, f"binary_{kind}", f"multi_{kind}"):
            return f"{'multi' if n_classes > 2 else 'binary'}_{kind}"
    return metric


def _read(reader: Reader, given: dict[str, Any], prefix: str) -> Data:
    n_rows = shape_of(given["X"])[0]
    y = reader.targets(given["y"], f"{prefix}y", n_rows)
    weights = read_weights(given["sample_weight"], f"{prefix}sample_weight", n_rows)
    if given.get("class_weight") is not None:
        class_weight = given["class_weight"]
        if isinstance(class_weight, dict) and reader.labels is not None:
            classes = reader.labels.classes  # of which these rows may lack some
            factors = compute_class_weight(class_weight, classes=classes, y=classes)[y]
        else:
            factors = compute_sample_weight(class_weight, np.ravel(given["y"]))
        weights = factors if weights is None else factors * weights
    group = read_group(given["group"], f"{prefix}group", n_rows) if "group" in given else None
    offset = read_offset(given["init_score"], n_rows, "F")
    return Data(given["X"], y, weights, offset, group)


def _read_eval_sets(
    reader: Reader, given: dict[str, Any], data: Data
) -> tuple[dict[str, Data], str | None]:
    """The sets by name, and the name of the one that is the training set."""
    pairs, X, y = given["eval_set"], given["eval_X"], given["eval_y"]
    if X is not None or y is not None:
        if pairs is not None or X is None or y is None:
            raise ValueError("Specify either eval_set, or both eval_X and eval_y.")
        if isinstance(X, tuple) and not (isinstance(y, tuple) and len(X) == len(y)):
            raise ValueError("If eval_X is a tuple, eval_y must be a tuple of the same length.")
        pairs = list(zip(X, y, strict=True)) if isinstance(X, tuple) else (X, y)
    names = given["eval_names"] or []
    names = [names] if isinstance(names, str) else names
    sets: dict[str, Data] = {}
    train_name = None
    for i, (X, y) in enumerate([pairs] if isinstance(pairs, tuple) else pairs or ()):
        if X is given["X"] and y is given["y"]:
            train_name = names[i] if i < len(names) else "training"
            sets = {train_name: data, **sets}
            continue
        parts = {"X": X, "y": y}
        for name in ("sample_weight", "class_weight", "init_score", "group"):
            if f"eval_{name}" in given:
                items = given[f"eval_{name}"]
                if not isinstance(items, dict | list | tuple | None):
                    raise TypeError(f"eval_{name} should be dict or list.")
                parts[name] = (
                    items if isinstance(items, dict) else dict(enumerate(items or ()))
                ).get(i)
        sets[names[i] if i < len(names) else f"valid_{i}"] = _read(reader, parts, "eval_")
    return sets, train_name


class LGBMRegressor(RegressorMixin, LGBMModel):
    """In place of `lightgbm.LGBMRegressor`. See `LGBMModel`."""


class LGBMClassifier(ClassifierMixin, LGBMModel):
    """In place of `lightgbm.LGBMClassifier`. See `LGBMModel`."""

    def _default_objective(self, n_classes: int) -> str:
        return "multiclass" if n_classes > 2 else "binary"

    def fit(  # type: ignore[override]
        self,
        X: UserTable,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        init_score: ArrayLike | None = None,
        eval_set: Any = None,
        eval_names: Any = None,
        eval_sample_weight: Any = None,
        eval_class_weight: Any = None,
        eval_init_score: Any = None,
        eval_metric: Any = None,
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        callbacks: Any = None,
        init_model: Any = None,
        *,
        eval_X: Any = None,
        eval_y: Any = None,
    ) -> Self:
        """Fit the model. The arguments are LightGBM's."""
        return self._train(locals())

    def _predict_as(self, finish: Any, X: UserTable, options: dict[str, Any]) -> Any:
        extras = options.pop("kwargs")
        named = {name: value for name, value in options.items() if name not in ("self", "X")}
        result = self._predict_numbers(X, **named, **extras)
        if named["raw_score"] or named["pred_leaf"] or named["pred_contrib"]:
            return result
        if callable(self.objective_):
            warnings.warn("With a custom objective, the predictions are raw scores.", stacklevel=3)
            return result
        return finish(np.atleast_2d(result.T))

    def predict(
        self,
        X: UserTable,
        raw_score: bool = False,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        validate_features: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Each row's likeliest class, or its raw score, leaves or SHAP values."""
        return self._predict_as(self._labels, X, dict(locals()))

    def predict_proba(
        self,
        X: UserTable,
        raw_score: bool = False,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        validate_features: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Each row's probability of each class, or its raw score, leaves or SHAP values."""
        return self._predict_as(class_columns, X, dict(locals()))

    def decision_function(self, X: UserTable, **kwargs: Any) -> np.ndarray:
        """Each row's raw score. The keywords are those of `predict`."""
        return self.predict(X, raw_score=True, **kwargs)


class LGBMRanker(LGBMModel):
    """In place of `lightgbm.LGBMRanker`. See `LGBMModel`."""

    def _default_objective(self, n_classes: int) -> str:
        return "lambdarank"

    def fit(  # type: ignore[override]
        self,
        X: UserTable,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        init_score: ArrayLike | None = None,
        group: ArrayLike | None = None,
        eval_set: Any = None,
        eval_names: Any = None,
        eval_sample_weight: Any = None,
        eval_init_score: Any = None,
        eval_group: Any = None,
        eval_metric: Any = None,
        eval_at: Any = (1, 2, 3, 4, 5),
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        callbacks: Any = None,
        init_model: Any = None,
        *,
        eval_X: Any = None,
        eval_y: Any = None,
    ) -> Self:
        """Fit the model. The arguments are LightGBM's: `group` has each query's number of rows."""
        return self._train(locals())
