"""XGBoost's scikit-learn estimators."""

import math
import os
from dataclasses import replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier

from ..._data.header import as_table
from ..._data.rows import Inputs, RowReader
from ..._data.table import UserTable
from ..._data.targets import read_offsets, read_vector, read_weights
from ..._estimators.hist_gradient_boosting import HistGradientBoosting
from ..._estimators.ranker import HistGradientBoostingRanker
from ..._estimators.saving import load
from ..._metrics import Scores
from ..._model.forest import Forest
from ..._model.model import by_row
from ..._parallel.threads import Team
from .._base import Facade, class_columns
from .._boosters import XGBoostBooster
from .._options import Options
from .._reading import Data, Reader, names_of, read_group, read_offset, read_times, shape_of
from .._run import train
from ._objectives import SURVIVAL, make_measures, make_objective, to_base_score
from ._params import ALIASES, HARMLESS, IMPORTANCES, ONLY_DEFAULTS, make_recipe
from ._session import Session
from .callback import EarlyStopping, EvaluationMonitor

BEST = "best_iteration", "best_score"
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

    def _features(self, X: UserTable) -> Any:
        return X

    def _read(self, reader: Reader, given: dict[str, Any]) -> Data:
        n_rows = shape_of(given["X"])[0]
        bounds = read_times(given["y"], "y", n_rows) if reader.reads_times else None
        return Data(
            self._features(given["X"]),
            reader.targets(given["y"], "y", n_rows) if bounds is None else bounds[0],
            read_weights(given.get("sample_weight"), "sample_weight", n_rows),
            read_offset(given.get("base_margin"), n_rows, "C"),
            bounds=bounds,
        )

    def _read_eval_sets(self, reader: Reader, given: dict[str, Any]) -> dict[str, Data]:
        sets = [{"X": X, "y": y} for X, y in given["eval_set"] or ()]
        for name, plural in EVAL_ARGUMENTS.items():
            if (items := given.get(plural)) is not None:
                if len(items) != len(sets):
                    raise ValueError(f"{plural} must have an item for each pair in eval_set.")
                for parts, item in zip(sets, items, strict=True):
                    parts[name] = item
        return {f"validation_{i}": self._read(reader, parts) for i, parts in enumerate(sets)}

    def _train(self, given: dict[str, Any]) -> Self:
        """From the arguments of `fit`."""
        params = self._all_params()
        if given["feature_weights"] is not None:
            if params["feature_weights"] is not None:
                raise ValueError("feature_weights is given both to the constructor and to fit.")
            params["feature_weights"] = given["feature_weights"]
        options = Options(params, ALIASES, self._extras)
        missing = float(options.get("missing", math.nan))
        several = "qid" not in given
        reader = Reader.of(
            self._features(given["X"]), given["y"], is_classifier(self), several, missing
        )
        earlier = self._earlier(given["xgb_model"], "xgb_model", reader)
        reader.reads_times = reader.labels is None and options.get("objective") in SURVIVAL
        data, eval_sets = self._read(reader, given), self._read_eval_sets(reader, given)

        objective, default_metric = make_objective(options, data, reader.n_classes)
        recipe = make_recipe(options, objective, reader, data)
        recipe.measures = make_measures(options, objective, default_metric)
        callbacks = list(options.get("callbacks", ()))
        if given["verbose"]:
            callbacks.append(EvaluationMonitor(period=int(given["verbose"])))
        if patience := options.integer("early_stopping_rounds", 0):
            callbacks.append(EarlyStopping(rounds=patience))
        options.refuse_rest(HARMLESS, ONLY_DEFAULTS)

        session = Session(recipe, callbacks, 0 if earlier is None else earlier._fitted().n_stages)
        estimator = train(recipe, reader, data, eval_sets, session, earlier)
        self._keep(estimator, objective.link, reader.labels, reader.names)
        self._predicts_class = self.objective == "multi:softmax"
        self._best = {name: session.attr(name) for name in BEST}
        self.__dict__.pop("evals_result_", None)
        if session.history:
            self.evals_result_ = session.history
        return self

    @property
    def estimator_(self) -> HistGradientBoosting:
        """The fitted `HistGradientBoosting*` estimator, with the rounds that `predict` uses."""
        n_rounds, whole = len(self._rounds(None)), self._estimator
        return whole._copy()._adopt(whole._model.stages(n_rounds), whole._history)

    def get_booster(self) -> XGBoostBooster:
        """A stand-in for XGBoost's `Booster`, which gives importances and names."""
        self._fitted()
        return XGBoostBooster(self)

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Write `estimator_`, in fastboost's format whatever the file's name."""
        booster = self.estimator_
        same_link = type(self._model.link) is type(booster._model.link)
        if not same_link or is_classifier(self) != is_classifier(booster):
            raise ValueError("A model file cannot hold this model's objective. Use pickle.")
        booster.save(fname)

    def load_model(self, fname: str | os.PathLike[str]) -> None:
        """Read what `save_model` wrote. XGBoost's own files cannot be read."""
        booster = load(fname)
        ranks = isinstance(booster, HistGradientBoostingRanker)
        same_task = (is_classifier(booster), ranks) == (
            is_classifier(self),
            isinstance(self, XGBRanker),
        )
        if not (same_task and isinstance(booster, HistGradientBoosting)):
            raise TypeError(f"{type(self).__name__} cannot load a {type(booster).__name__}.")
        model = booster._fitted()
        if math.isnan(model.header.missing) and self.missing is not None:
            header = replace(model.header, missing=float(self.missing))
            booster._adopt(replace(model, header=header), booster._history)
        self._keep(booster, model.link, model.labels, model.header.names)
        self._best, self._predicts_class = dict.fromkeys(BEST), False
        self.__dict__.pop("evals_result_", None)

    def get_num_boosting_rounds(self) -> int:
        """The most rounds that `fit` adds."""
        return 100 if self.n_estimators is None else self.n_estimators

    def get_xgb_params(self) -> dict[str, Any]:
        """The parameters, without those that only XGBoost's estimators have."""
        wrapper = {"n_estimators", "missing", "importance_type", "enable_categorical", "callbacks"}
        wrapper |= {"early_stopping_rounds", "feature_types", "feature_weights"}
        return {k: v for k, v in self.get_params().items() if k not in wrapper and not callable(v)}

    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        """Each evaluation set's metrics after every round."""
        self._fitted()
        if not hasattr(self, "evals_result_"):
            raise ValueError("No evaluation result: fit was given no eval_set.")
        return self.evals_result_

    def _at_best(self, name: str) -> Any:
        self._fitted()
        if self._best[name] is None:
            raise AttributeError(f"`{name}` is only defined when early stopping is used.")
        return self._best[name]

    @property
    def best_iteration(self) -> int:
        """The best round under early stopping, counted from 0."""
        return int(self._at_best("best_iteration"))

    @property
    def best_score(self) -> float:
        """The metric at `best_iteration`."""
        return float(self._at_best("best_score"))

    @property
    def intercept_(self) -> np.ndarray:
        """The `base_score` in use."""
        return to_base_score(self._fitted().ensemble.baseline, self._model.link)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the total, by `importance_type`."""
        scores = self._importances(self.importance_type or "gain")
        return scores / (scores.sum() or 1)

    def _importances(self, kind: str) -> np.ndarray:
        forest = self._fitted().trees.forest
        if kind not in IMPORTANCES:
            raise ValueError(f"importance_type={kind!r} is not one of {IMPORTANCES}.")
        scores = counts = self._by_column()
        if kind != "weight":
            scores = self._by_column(forest.splits["gain"] if "gain" in kind else _covers(forest))
            scores = scores if kind.startswith("total") else scores / np.maximum(counts, 1)
        return scores

    def _rounds(self, iteration_range: Any) -> range:
        n_rounds = self._fitted().n_stages
        if iteration_range is None or iteration_range[1] == 0:
            return range(getattr(self, "best_iteration", n_rounds - 1) + 1)
        if not 0 <= iteration_range[0] <= iteration_range[1] <= n_rounds:
            raise ValueError(f"iteration_range={iteration_range} is outside the {n_rounds} rounds.")
        return range(*iteration_range)

    def _margins(
        self, X: UserTable, validate_features: bool, base_margin: Any, iteration_range: Any
    ) -> np.ndarray:
        table = self._table(self._features(X), validate_features)
        model = self._part(self._rounds(iteration_range), with_baseline=base_margin is None)
        margins = read_offset(base_margin, table.n_rows, "C")
        if margins is not None and len(read_offsets(margins, "base_margin", table.n_rows)) != (
            model.n_outputs
        ):
            raise ValueError(f"base_margin must have {model.n_outputs} column(s).")
        return model.raw(table, margins, self._n_jobs)

    def _decide(self, predictions: np.ndarray) -> np.ndarray:
        if self._predicts_class:
            return predictions.argmax(axis=0).astype(float)
        return by_row(predictions)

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
        return by_row(raw) if output_margin else self._decide(self._respond(raw))

    def apply(self, X: UserTable, iteration_range: Any = None) -> np.ndarray:
        """Each row's leaf in each tree."""
        table = self._table(self._features(X), check_names=True)
        return self._part(self._rounds(iteration_range)).leaves(table, self._n_jobs)


def _covers(forest: Forest) -> np.ndarray:
    """The sum of the Hessians at each split."""
    if np.isnan(forest.covers).any():
        raise ValueError("This model's file has no Hessians, which the cover is the sum of.")
    covers, cut = np.empty(len(forest.splits)), forest.splits["leaf"].tolist()
    for tree, first in enumerate(forest.split_offsets[:-1].tolist()):
        sums = forest.covers[forest.leaves_of(tree)].tolist()
        for split in reversed(range(len(sums) - 1)):  # undo the splits, last first
            sums[cut[first + split]] += sums[split + 1]
            covers[first + split] = sums[cut[first + split]]
    return covers


class XGBRegressor(RegressorMixin, XGBModel):
    """In place of `xgboost.XGBRegressor`. See `XGBModel`."""

    def __init__(self, *, objective: Any = "reg:squarederror", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class XGBClassifier(ClassifierMixin, XGBModel):
    """In place of `xgboost.XGBClassifier`. See `XGBModel`."""

    def __init__(self, *, objective: Any = "binary:logistic", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def _decide(self, predictions: np.ndarray) -> np.ndarray:
        return self._labels(predictions)

    def predict_proba(
        self,
        X: UserTable,
        validate_features: bool = True,
        base_margin: ArrayLike | None = None,
        iteration_range: Any = None,
    ) -> np.ndarray:
        """Each row's probability of each class or label."""
        raw = self._margins(X, validate_features, base_margin, iteration_range)
        return class_columns(self._respond(raw))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class _RandomForest(XGBModel):
    """One round of `n_estimators` parallel trees."""

    def __init__(
        self,
        *,
        learning_rate: float = 1.0,
        subsample: float = 0.8,
        colsample_bynode: float = 0.8,
        reg_lambda: float = 1e-5,
        **kwargs: Any,
    ) -> None:
        sampling: dict[str, Any] = {"subsample": subsample, "colsample_bynode": colsample_bynode}
        super().__init__(learning_rate=learning_rate, reg_lambda=reg_lambda, **sampling, **kwargs)

    def _all_params(self) -> dict[str, Any]:
        params = super()._all_params()
        if params["early_stopping_rounds"] is not None or params["callbacks"] is not None:
            raise NotImplementedError(
                "early_stopping_rounds and callbacks do not apply to a random forest's one round."
            )
        return params | {"n_estimators": 1, "num_parallel_tree": super().get_num_boosting_rounds()}

    def get_xgb_params(self) -> dict[str, Any]:
        return super().get_xgb_params() | {"num_parallel_tree": super().get_num_boosting_rounds()}

    def get_num_boosting_rounds(self) -> int:
        return 1


class XGBRFRegressor(_RandomForest, XGBRegressor):
    """In place of `xgboost.XGBRFRegressor`: `n_estimators` parallel trees. See `XGBModel`."""


class XGBRFClassifier(_RandomForest, XGBClassifier):
    """In place of `xgboost.XGBRFClassifier`: `n_estimators` parallel trees. See `XGBModel`."""


class XGBRanker(XGBModel):
    """In place of `xgboost.XGBRanker`. See `XGBModel`. A frame may hold a column named "qid"."""

    def __init__(self, *, objective: Any = "rank:ndcg", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def fit(
        self,
        X: UserTable,
        y: ArrayLike,
        *,
        group: ArrayLike | None = None,
        qid: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        base_margin: ArrayLike | None = None,
        eval_set: Any = None,
        eval_group: Any = None,
        eval_qid: Any = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
        feature_weights: Any = None,
    ) -> Self:
        """Fit the model. The arguments are XGBoost's: there is a weight for each query."""
        return self._train(locals())

    def _features(self, X: UserTable) -> Any:
        return nw.from_native(X).drop("qid").to_native() if "qid" in (names_of(X) or ()) else X

    def _read(self, reader: Reader, given: dict[str, Any]) -> Data:
        data = super()._read(reader, {**given, "sample_weight": None})
        sizes, qid, n_rows = given.get("group"), given.get("qid"), data.y.shape[-1]
        if "qid" in (names_of(given["X"]) or ()):
            if qid is not None:
                raise ValueError("qid is given both as a column of X and as an argument.")
            qid = given["X"]["qid"]
        if qid is not None:
            qid = read_vector(qid, "qid", n_rows)
            if (qid[1:] < qid[:-1]).any():
                raise ValueError("qid must be sorted in non-decreasing order.")
            sizes = np.unique(qid, return_counts=True)[1]
        data.group = read_group(sizes, "group or qid", n_rows)
        if (weights := given.get("sample_weight")) is not None:
            if np.size(weights) != len(data.group):
                raise ValueError("A ranker's sample_weight must have one weight for each query.")
            weights = read_weights(weights, "sample_weight", len(data.group))
            assert weights is not None
            data.weights = np.repeat(weights / (weights.mean() or 1), data.group)
        return data

    def score(self, X: UserTable, y: ArrayLike) -> float:
        """The last `eval_metric`, or NDCG. X must have a "qid" column."""
        raw = self._margins(X, True, None, None)
        model = self._model
        data = self._read(Reader(self.n_features_in_, self._names, math.nan), {"X": X, "y": y})
        options = Options(self._all_params(), ALIASES, ())
        objective, default_metric = make_objective(options, data, 0)
        reader = RowReader(model.header, Team(1), ranks=True)
        targets = reader.read(Inputs(data.X, data.y, qid=data.qid), as_table).targets
        measure = make_measures(options, objective, default_metric)[-1]
        return measure(Scores(targets, raw, model.link))[0][1]
