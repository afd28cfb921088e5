"""LightGBM's scikit-learn estimators."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._data.labels import Labels
from ..._data.table import UserTable, holds_records
from ..._estimators.hist_gradient_boosting import HistGradientBoosting
from ..._model.links import Link
from ..._model.model import Model
from .._base import Facade, class_columns, continued_labels
from .._options import as_seed
from .._reading import Reader, shape_of
from ._arguments import adapted, dataset_of, eval_sets, for_classes
from ._booster import Booster, as_fitted
from ._log import warn
from ._names import Params, listed, main_name, options_of, spellings, updated, without
from ._objectives import MULTICLASS, OBJECTIVES
from ._predicting import Fitted
from .callback import record_evaluation
from .engine import train

__all__ = ["LGBMClassifier", "LGBMModel", "LGBMRanker", "LGBMRegressor"]

_LGBMModelBase = BaseEstimator  # by which MLflow finds the estimators
# The parameters that `predict` reads too.
OF_PREDICTING = "pred_early_stop", "pred_early_stop_freq", "pred_early_stop_margin", "num_threads"
FITTED_ATTRIBUTES = """
    best_iteration_ best_score_ booster_ classes_ estimator_ evals_result_ feature_importances_
    feature_name_ feature_names_in_ n_classes_ n_estimators_ n_features_ n_features_in_ n_iter_
    objective_
""".split()  # noqa: SIM905


class LGBMModel(Facade):
    """LightGBM's parameters, defaults and attributes, trained by `HistGradientBoosting*`.

    Extra keywords are LightGBM's other parameters and their aliases. `fit` raises a LightGBMError
    for one that fastboost lacks. `estimator_` is the fitted fastboost estimator.
    """

    objective: Any
    class_weight: Any
    importance_type: str
    n_estimators: int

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

    def _preferring_keyword(self, params: Params, name: str, argument: Any) -> Any:
        """LightGBM lets an extra keyword override these arguments, and says so."""
        for alias in spellings(self._extras, name):
            warn(f"Found {alias!r} in params. Will use it instead of {name!r} argument.")
            return params[alias]
        return argument

    def _booster_params(self, given: dict[str, Any], n_classes: int) -> tuple[Params, Any]:
        """Those for `train`, and the objective as the user knows it."""
        params, default = self._all_params(), self._default_objective(n_classes)
        objective = self._preferring_keyword(params, "objective", params["objective"]) or default
        for name in "importance_type", "class_weight", "n_estimators":
            del params[name]
        params["random_state"] = as_seed(params["random_state"])
        own = {"objective": adapted(objective) if callable(objective) else objective}
        if n_classes > 2:
            own["num_class"] = n_classes
        if "eval_at" in given:
            own["eval_at"] = self._preferring_keyword(params, "eval_at", given["eval_at"])
        metrics = [x for x in listed(given["eval_metric"] or []) if isinstance(x, str)]
        if n_classes:
            name = objective if callable(objective) else OBJECTIVES.get(objective, objective)
            metrics = [for_classes(x, n_classes > 2 or name in MULTICLASS) for x in metrics]
        usual = listed(
            options_of(params).get("metric", default if callable(objective) else objective)
        )
        own["metric"] = [metric for metric in metrics if metric not in usual] + usual
        return updated(params, own), objective

    def _train(self, given: dict[str, Any]) -> Self:
        """From the arguments of `fit`."""
        if self.importance_type not in ("split", "gain"):
            raise ValueError(f"importance_type={self.importance_type!r} is not 'split' or 'gain'.")
        reader = Reader.of(given["X"], given["y"], is_classifier(self), False, math.nan)
        earlier = None
        if (init_model := given["init_model"]) is not None:
            earlier = Booster._of(as_fitted(init_model), {})
            model = (
                init_model._fitted() if isinstance(init_model, Facade) else earlier._fitted.model
            )
            # LightGBM's text has only the numbers of the classes.
            if model.labels and reader.labels and earlier._fitted.source is None:
                reader.labels = continued_labels(model, reader.labels, "init_model")
        train_set = dataset_of(reader, {**given, "class_weight": self.class_weight}, "")
        train_set.set_feature_name(given["feature_name"])
        train_set.set_categorical_feature(given["categorical_feature"])
        params, objective = self._booster_params(given, reader.n_classes)
        history: dict[str, dict[str, list[float]]] = {}
        booster = train(
            params,
            train_set,
            self.n_estimators,
            eval_sets(reader, given, train_set),
            given["eval_names"],
            [adapted(x) for x in listed(given["eval_metric"] or []) if callable(x)],
            earlier,
            callbacks=[*(given["callbacks"] or ()), record_evaluation(history)],
        )
        self._hold(booster, reader.labels and reader.labels.classes)
        self.objective_, self.evals_result_ = objective, history
        return self

    def _hold(self, booster: Booster, classes: np.ndarray | None) -> None:
        self._Booster, self.fitted_, names = booster, True, booster._fitted.names
        self.best_iteration_, self.best_score_ = booster.best_iteration, booster.best_score
        self.n_iter_ = self.n_estimators_ = booster.current_iteration()
        self.n_features_ = self.n_features_in_ = booster.num_feature()
        self.feature_name_ = booster.feature_name()
        self.__dict__.pop("feature_names_in_", None)
        if names is not None and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names)
        if classes is not None:
            self.classes_, self.n_classes_ = classes, len(classes)

    def _fitted(self) -> Model:
        classes = vars(self).get("classes_")
        labels = None if classes is None else Labels(classes)
        return replace(self.booster_._fitted.model, labels=labels)

    def __getattr__(self, name: str) -> Any:
        """Called only for what is not there."""
        if name in self._extras:
            return self._extras[name]
        if name in FITTED_ATTRIBUTES:
            check_is_fitted(self)
        problem = ". The training data did not have feature names" * (name == "feature_names_in_")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}{problem}")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.one_d_labels = True
        return tags

    def _keep(
        self,
        estimator: HistGradientBoosting,
        link: Link,
        labels: Labels | None,
        names: list[Any] | None,
    ) -> None:
        fitted = Fitted(estimator, link, names, numbers_as_text=False)
        self._hold(Booster._of(fitted, {}), labels and labels.classes)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_other_params" in state:
            return self._take_over(state)
        super().__setstate__(state)
        if self.__sklearn_is_fitted__() and "_Booster" not in state:  # an earlier release's pickle
            booster = self._Booster
            params = without(self._all_params(), "importance_type", "class_weight", "random_state")
            objective = "none" if callable(self.objective_) else self.objective_
            own = {"objective": objective, "num_class": booster.num_model_per_iteration()}
            booster.params = updated(params, own)
            booster.best_iteration, booster.best_score = self.best_iteration_, self.best_score_

    def _take_over(self, state: dict[str, Any]) -> None:
        """From a pickle of the real library's, which names our classes once they are installed."""
        named = self._get_param_names()
        extras = {name: x for name, x in state["_other_params"].items() if name not in named}
        self._store({name: state[name] for name in named if name in state}, extras)
        if state["_Booster"] is not None:
            self._hold(state["_Booster"], state["_classes"])
            self.objective_, self.evals_result_ = state["_objective"], state["_evals_result"]

    @property
    def booster_(self) -> Booster:
        check_is_fitted(self)
        return self._Booster

    @property
    def estimator_(self) -> HistGradientBoosting:
        """The fitted `HistGradientBoosting*` estimator."""
        return self.booster_.estimator_

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's number of splits, or their total gain, by `importance_type`."""
        return self.booster_.feature_importance(self.importance_type)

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
        if "_Booster" not in vars(self):
            check_is_fitted(self)
        if not holds_records(X):
            self._check_width(shape_of(X)[1], self.n_features_in_)
        own = {k: v for k, v in self._extras.items() if main_name(k) in OF_PREDICTING}
        if self.n_jobs is not None and not spellings(own, "num_threads"):
            own["num_threads"] = self.n_jobs
        return self._Booster.predict(
            X, start_iteration, num_iteration, raw_score, pred_leaf, pred_contrib,
            validate_features=validate_features, **updated(own, kwargs),
        )  # fmt: skip

    _predict_numbers = predict  # which a classifier does not override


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

    def _likeliest(self, predictions: np.ndarray) -> np.ndarray:
        return Labels(self.classes_).likeliest(predictions, threshold=0.5)

    def _predict_as(self, finish: Any, X: UserTable, options: dict[str, Any]) -> Any:
        extras = options.pop("kwargs")
        named = {name: value for name, value in options.items() if name not in ("self", "X")}
        result = self._predict_numbers(X, **named, **extras)
        if named["raw_score"] or named["pred_leaf"] or named["pred_contrib"]:
            return result
        if callable(self.objective_):
            warn("With a custom objective, the predictions are raw scores.")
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
        return self._predict_as(self._likeliest, X, dict(locals()))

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
