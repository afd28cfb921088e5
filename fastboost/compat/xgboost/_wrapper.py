"""`XGBModel`, which all of XGBoost's scikit-learn estimators are. Its model is a `Booster`."""

import math
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from ..._data.table import Table, UserTable
from ..._data.targets import read_weights
from ..._data.times import as_records
from .._base import Facade, continued_labels
from .._options import Options, as_seed
from .._reading import Reader, read_times
from ._booster import Booster
from ._conventions import keywords_by_position
from ._explaining import IMPORTANCES
from ._learner import Metric
from ._matrix import DMatrix, QuantileDMatrix
from ._objectives import SETTINGS, SURVIVAL
from ._serving import FittedModel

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


class XGBModel(FittedModel):
    """XGBoost's parameters, defaults and attributes, trained by `HistGradientBoosting*`.

    Extra keywords are XGBoost's other parameters and their aliases. `fit` raises a ValueError for
    one that fastboost lacks. `estimator_` is the fitted fastboost estimator.
    """

    n_estimators: int | None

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
                reader.labels = continued_labels(fitted, reader.labels, "xgb_model")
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
    if "random_state" in kept:
        kept["random_state"] = as_seed(kept["random_state"])
    return kept


def _weight_keyword(matrix: DMatrix) -> dict[str, np.ndarray]:
    weights = matrix._fields.get("weight")
    return {} if weights is None else {"sample_weight": weights.copy()}


def _gradients(function: Callable[..., Any], raw: np.ndarray, matrix: DMatrix) -> Any:
    return function(matrix._fields["label"], raw, **_weight_keyword(matrix))
