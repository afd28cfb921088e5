"""`XGBModel`, which all of XGBoost's scikit-learn estimators are. Its model is a `Booster`."""

import json
import math
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from ..._data.labels import Labels
from ..._data.table import Table, UserTable, holds_records
from ..._data.targets import read_weights
from ..._data.times import as_records
from ..._estimators.hist_gradient_boosting import HistGradientBoosting
from ..._model.links import Link
from ..._model.model import Model, by_row
from .._base import Facade, _continued_labels
from .._options import Options
from .._reading import Reader, read_times
from ._booster import Booster
from ._conventions import XGBoostError, keywords_by_position
from ._explaining import IMPORTANCES, importances
from ._fitted import Fitted
from ._learner import Metric
from ._matrix import DMatrix, QuantileDMatrix
from ._objectives import SETTINGS, SURVIVAL
from ._saving import Contents
from ._tables import as_frame, refuse_categories, spelled_names

# The parameters that a Booster does not take.
OWN_PARAMETERS = """
    callbacks early_stopping_rounds enable_categorical feature_types feature_weights
    importance_type missing n_estimators
""".split()  # noqa: SIM905
# The arguments of `fit` that describe the training rows, and their lists for the evaluation sets.
EVAL_ARGUMENTS = {
    "sample_weight": "sample_weight_eval_set",
    "base_margin": "base_margin_eval_set",
    "group": "eval_group",
    "qid": "eval_qid",
}


class XGBModel(Facade):
    """XGBoost's parameters, defaults and attributes, trained by `HistGradientBoosting*`.

    Extra keywords are XGBoost's other parameters and their aliases. `fit` raises a ValueError for
    one that fastboost lacks. `estimator_` is the fitted fastboost estimator.
    """

    objective: Any
    missing: float | None
    n_estimators: int | None
    importance_type: str | None
    enable_categorical: bool
    _kind: str | None = None  # which a model file records

    @keywords_by_position
    def __init__(
        self,
        *,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        max_bin: int | None = None,
        grow_policy: str | None = None,
        learning_rate: float | None = None,
        n_estimators: int | None = None,
        verbosity: int | None = None,
        objective: Any = None,
        booster: str | None = None,
        tree_method: str | None = None,
        n_jobs: int | None = None,
        gamma: float | None = None,
        min_child_weight: float | None = None,
        max_delta_step: float | None = None,
        subsample: float | None = None,
        sampling_method: str | None = None,
        colsample_bytree: float | None = None,
        colsample_bylevel: float | None = None,
        colsample_bynode: float | None = None,
        reg_alpha: float | None = None,
        reg_lambda: float | None = None,
        scale_pos_weight: float | None = None,
        base_score: Any = None,
        random_state: Any = None,
        missing: float | None = np.nan,
        num_parallel_tree: int | None = None,
        monotone_constraints: Any = None,
        interaction_constraints: Any = None,
        importance_type: str | None = None,
        device: str | None = None,
        validate_parameters: bool | None = None,
        enable_categorical: bool = True,
        feature_types: Any = None,
        feature_weights: Any = None,
        max_cat_to_onehot: int | None = None,
        max_cat_threshold: int | None = None,
        multi_strategy: str | None = None,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = None,
        callbacks: Any = None,
        **kwargs: Any,
    ) -> None:
        self._store(locals(), kwargs)

    @keywords_by_position
    def fit(
        self,
        X: UserTable,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        base_margin: ArrayLike | None = None,
        eval_set: Any = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
        feature_weights: Any = None,
    ) -> Self:
        """Fit the model. The arguments are XGBoost's."""
        return self._train(locals())

    # Parameters.

    def set_params(self, **params: Any) -> Self:
        """A fitted model's Booster takes them too, apart from its objective."""
        super().set_params(**params)
        if self.__sklearn_is_fitted__():
            changes = {name: value for name, value in params.items() if name not in SETTINGS}
            self._Booster.set_param(_for_booster(changes))
        return self

    def get_num_boosting_rounds(self) -> int:
        """The most rounds that `fit` adds."""
        return 100 if self.n_estimators is None else self.n_estimators

    def get_xgb_params(self) -> dict[str, Any]:
        """The parameters that `train` takes."""
        return _for_booster(self._all_params())

    # Fitting.

    def _features(self, X: UserTable) -> Table:
        if X is None:
            raise TypeError("X must be a table, and not of NoneType.")
        table = Table(as_frame(X))
        if not self.enable_categorical:
            refuse_categories(table)
        return table

    def _row_info(self, reader: Reader, given: dict[str, Any], n_rows: int) -> dict[str, Any]:
        """The arguments of a DMatrix for one set of rows."""
        weights = read_weights(given.get("sample_weight"), "sample_weight", n_rows)
        info = {"weight": weights, "base_margin": given.get("base_margin")}
        if not reader.reads_times:
            return info | {"label": reader.targets(given["y"], "y", n_rows).T}
        lower, upper = read_times(given["y"], "y", n_rows)
        signed = np.where(upper < np.inf, lower, -lower)
        return info | {"label": signed, "label_lower_bound": lower, "label_upper_bound": upper}

    def _matrix(self, reader: Reader, table: Table, given: dict[str, Any], **more: Any) -> DMatrix:
        info = self._row_info(reader, given, table.n_rows)
        matrix = QuantileDMatrix(data=table, missing=reader.missing, **info, **more)
        matrix._labels = reader.labels
        return matrix

    def _evals(
        self, reader: Reader, given: dict[str, Any], dtrain: DMatrix
    ) -> list[tuple[DMatrix, str]]:
        sets = [{"X": X, "y": y} for X, y in given["eval_set"] or ()]
        for name, plural in EVAL_ARGUMENTS.items():
            if (items := given.get(plural)) is not None:
                if len(items) != len(sets):
                    raise ValueError(f"{plural} must have an item for each pair in eval_set.")
                for parts, item in zip(sets, items, strict=True):
                    parts[name] = item

        def matrix(parts: dict[str, Any]) -> DMatrix:
            if all(parts.get(name) is given.get(name) for name in ("X", "y", *EVAL_ARGUMENTS)):
                return dtrain
            other = self._matrix(reader, self._features(parts["X"]), parts)
            other.feature_names = None  # the model itself checks the order of the columns
            return other

        return [(matrix(parts), f"validation_{i}") for i, parts in enumerate(sets)]

    def _task_params(self, reader: Reader) -> dict[str, Any]:
        return self.get_xgb_params()

    def _train(self, given: dict[str, Any]) -> Self:
        """From the arguments of `fit`."""
        own, table = Options(self._all_params(), {}, ()), self._features(given["X"])
        own.choice("importance_type", *IMPORTANCES)
        column_weights = own.get("feature_weights", given["feature_weights"])
        if column_weights is not given["feature_weights"] is not None:
            raise ValueError("feature_weights is given twice. Use the one in the constructor.")
        missing, several = own.get("missing", math.nan), "qid" not in given
        reader = Reader.of(table.source, given["y"], is_classifier(self), several, missing)
        earlier = given["xgb_model"]
        if earlier is not None:
            earlier = earlier.get_booster() if hasattr(earlier, "get_booster") else earlier
            earlier = Booster(
                model_file=earlier.estimator_ if isinstance(earlier, Facade) else earlier
            )
            if (fitted := earlier._fitted.model).labels and reader.labels:
                reader.labels = _continued_labels(fitted, reader.labels, "xgb_model")
        params = self._task_params(reader)
        reader.reads_times = reader.labels is None and params.get("objective") in SURVIVAL
        types = own.get("feature_types")
        dtrain = self._matrix(
            reader, table, given, feature_types=types, feature_weights=column_weights
        )
        history: dict[str, Any] = {}
        # MLflow logs a fit by replacing `xgboost.sklearn.train`.
        booster = import_module(".sklearn", __package__).train(
            params,
            dtrain,
            Options({"n_estimators": self.get_num_boosting_rounds()}, {}, ()).integer(
                "n_estimators", 0
            ),
            evals=self._evals(reader, given, dtrain),
            obj=partial(_gradients, self.objective) if callable(self.objective) else None,
            early_stopping_rounds=own.integer("early_stopping_rounds", 0),
            evals_result=history,
            verbose_eval=given["verbose"],
            xgb_model=earlier,
            callbacks=own.get("callbacks"),
            custom_metric=self._custom_metric(),
        )
        self._adopt(booster)
        if history:
            self.evals_result_ = history
        return self

    def _custom_metric(self) -> Metric | None:
        functions = [item for item in _listed(self._all_params()["eval_metric"]) if callable(item)]

        def metric(predictions: np.ndarray, matrix: DMatrix) -> list[tuple[str, float]]:
            return [
                (
                    getattr(each, "__name__", "metric"),
                    self._score_by(each, predictions.copy(), matrix),
                )
                for each in functions
            ]

        return metric if functions else None

    def _score_by(
        self, function: Callable[..., float], predictions: np.ndarray, matrix: DMatrix
    ) -> float:
        fields, y = matrix._fields, matrix._fields["label"].copy()
        if self.objective == "survival:aft":
            y = as_records(np.array([fields["label_lower_bound"], fields["label_upper_bound"]]))
        return function(y, predictions, **_weight_keyword(matrix))

    # The fitted model.

    def _adopt(self, booster: Booster) -> None:
        self._Booster = booster
        self.__dict__.pop("evals_result_", None)

    def __sklearn_is_fitted__(self) -> bool:
        return "_Booster" in vars(self)

    def get_booster(self) -> Booster:
        """The fitted `Booster`, which has all rounds."""
        check_is_fitted(self)
        return self._Booster

    def _fitted(self) -> Model:
        return self.get_booster()._fitted.model

    @property
    def estimator_(self) -> HistGradientBoosting:
        """The fitted `HistGradientBoosting*` estimator, with the rounds that `predict` uses."""
        booster = self.get_booster()
        rounds = booster._rounds(self._iteration_range(None))
        return booster.estimator_ if rounds is None else booster._fitted.sliced(rounds).estimator

    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        """Each evaluation set's metrics after every round."""
        check_is_fitted(self)
        if not hasattr(self, "evals_result_"):
            raise XGBoostError("No evaluation result: fit was given no eval_set.")
        return self.evals_result_

    @property
    def best_iteration(self) -> int:
        """The best round under early stopping, counted from 0."""
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float:
        """The metric at `best_iteration`."""
        return self.get_booster().best_score

    @property
    def n_features_in_(self) -> int:  # type: ignore[override]
        return self.get_booster().num_features()

    @property
    def feature_names_in_(self) -> np.ndarray:
        names = self.get_booster().feature_names
        if names is None or self._fitted().header.labels:
            raise AttributeError("`feature_names_in_` needs an X whose names are all strings.")
        return np.array(names, object)

    @property
    def intercept_(self) -> np.ndarray:
        """The `base_score` in use."""
        return self.get_booster()._base_score()

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the total, by `importance_type`."""
        scores = importances(self._fitted().trees, self.importance_type or "gain")
        return scores / (scores.sum() or 1)

    # Predicting.

    def _iteration_range(self, given: Any) -> Any:
        if given is not None and given[1] != 0:
            return given
        return 0 if given is None else given[0], int(self._Booster.attr("best_iteration") or -1) + 1

    def _checked(self, X: UserTable, check_names: bool) -> UserTable:
        booster = self._Booster if self.__sklearn_is_fitted__() else self.get_booster()
        n_columns, names = booster.num_features(), booster._feature_names
        if type(X) is np.ndarray and X.shape[1:] == (n_columns,):
            return X
        table = booster._fitted.model.header.table(X) if holds_records(X) else self._features(X)
        if table.n_columns != n_columns:
            raise ValueError(
                f"X has {table.n_columns} features, but {type(self).__name__} is expecting "
                f"{n_columns} features as input."
            )
        # The same names in another order are a mistake even where names are not checked.
        differ = names is not None and table.names not in (None, names)
        if differ and (check_names or set(names or ()) == set(spelled_names(table) or ())):
            booster._check_names(spelled_names(table))
        return table

    def _margins(
        self, X: UserTable, validate_features: bool, base_margin: Any, iteration_range: Any
    ) -> np.ndarray:
        X, booster = self._checked(X, validate_features), self._Booster
        rounds = self._iteration_range(iteration_range)
        return booster._margins(X, rounds, self._marker, False, base_margin)

    @property
    def _marker(self) -> float:
        """The model's own, unless it came from XGBoost, whose models have none."""
        header = self._Booster._fitted.model.header
        is_ours = not (header.sparse_gaps and math.isnan(header.missing))
        return header.missing if is_ours or self.missing is None else self.missing

    def _decide(self, raw: np.ndarray) -> np.ndarray:
        return self._Booster._predictions(raw, output_margin=False)

    @keywords_by_position
    def predict(
        self,
        X: UserTable,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: ArrayLike | None = None,
        iteration_range: Any = None,
    ) -> np.ndarray:
        """Each row's prediction or raw score, by default from the rounds up to the best."""
        raw = self._margins(X, validate_features, base_margin, iteration_range)
        return by_row(raw) if output_margin else self._decide(raw)

    def apply(self, X: UserTable, iteration_range: Any = None) -> np.ndarray:
        """Each row's leaf in each tree."""
        X, booster = self._checked(X, check_names=True), self._Booster
        rounds = booster._rounds(self._iteration_range(iteration_range))
        return booster._fitted.part(rounds, self._marker).leaves(X, booster._n_jobs)

    # Files and pickles.

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """As `Booster.save_model`."""
        booster = self.get_booster().copy()
        booster.set_attr(scikit_learn=json.dumps({"_estimator_type": self._kind}))
        booster.save_model(fname)

    def load_model(self, fname: str | os.PathLike[str] | bytes | bytearray) -> None:
        """As `Booster.load_model`. It also sets the objective that the file names."""
        booster = Booster({"n_jobs": self.n_jobs}, model_file=fname)
        fitted, named = booster._fitted, booster._params.get("objective")
        if (recorded := booster.attr("scikit_learn")) is not None:
            kind = json.loads(recorded).get("_estimator_type") or self._kind
        elif named is None:  # one of fastboost's estimators
            kind = KINDS.get(fitted.estimator._task, self._kind and "regressor")
        else:
            kind = self._kind
        if kind != self._kind and (self._kind or kind != "regressor"):
            raise TypeError(f"{type(self).__name__} cannot load the model of a {kind}.")
        booster.set_attr(scikit_learn=None)
        model = fitted.estimator._model
        if math.isnan(model.header.missing) and self.missing is not None:
            header = replace(model.header, missing=float(self.missing))
            booster._known = fitted.with_model(replace(model, header=header))
        if recorded is not None or named is not None:
            self._store({"feature_types": booster.feature_types}, {})
        if named is not None:
            self.objective = named
        self._adopt(booster)

    def __getstate__(self) -> dict[str, Any]:
        return dict(vars(self))

    def _keep(
        self,
        estimator: HistGradientBoosting,
        link: Link,
        labels: Labels | None,
        names: list[Any] | None,
    ) -> None:
        """From a pickle that has no Booster."""
        self._Booster = Booster()
        fitted = Fitted(estimator, link, labels)
        self._Booster._take(Contents(fitted, feature_names=names and [*map(str, names)]))

    def __setstate__(self, state: dict[str, Any]) -> None:
        XGBModel.__init__(self)  # for the parameters that an older XGBoost's pickle lacks
        super().__setstate__(state)
        if (best := self.__dict__.pop("_best", None)) is not None:
            self._Booster.set_attr(**best)
            self._Booster.set_param("n_jobs", self.n_jobs or self._Booster._fitted.estimator.n_jobs)
        if self.__dict__.pop("_predicts_class", False):
            self._Booster.set_param(
                {"objective": "multi:softmax", "num_class": self._fitted().n_outputs}
            )


KINDS = {"classification": "classifier", "ranking": "ranker"}


def _listed(metrics: Any) -> list[Any]:
    items = (
        [] if metrics is None else list(metrics) if isinstance(metrics, list | tuple) else [metrics]
    )
    if not all(isinstance(item, str) or callable(item) for item in items):
        raise TypeError("Invalid type for the `eval_metric`: it takes names and functions.")
    return items


def _for_booster(params: dict[str, Any]) -> dict[str, Any]:
    kept = {k: v for k, v in params.items() if k not in OWN_PARAMETERS and not callable(v)}
    if isinstance(kept.get("eval_metric"), list | tuple):
        kept["eval_metric"] = [x for x in _listed(kept["eval_metric"]) if not callable(x)]
    if isinstance(state := kept.get("random_state"), np.random.RandomState | np.random.Generator):
        kept["random_state"] = int.from_bytes(state.bytes(4))
    return kept


def _weight_keyword(matrix: DMatrix) -> dict[str, np.ndarray]:
    weights = matrix._fields.get("weight")
    return {} if weights is None else {"sample_weight": weights.copy()}


def _gradients(function: Callable[..., Any], raw: np.ndarray, matrix: DMatrix) -> Any:
    return function(matrix._fields["label"], raw, **_weight_keyword(matrix))
