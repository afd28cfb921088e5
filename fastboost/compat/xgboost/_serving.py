"""What a fitted estimator does: it reads its Booster, predicts, and saves."""

import json
import math
import os
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ..._data.labels import Labels
from ..._data.table import Table, UserTable, holds_records
from ..._estimators.hist_gradient_boosting import HistGradientBoosting
from ..._model.links import Link
from ..._model.model import Model, by_row
from .._base import Facade
from .._codes import decoded
from ._booster import Booster
from ._conventions import XGBoostError, keywords_by_position
from ._explaining import importances
from ._fitted import Fitted
from ._saving import Contents
from ._tables import as_frame, refuse_categories, spelled_names

KINDS = {"classification": "classifier", "ranking": "ranker"}


class FittedModel(Facade):
    objective: Any
    missing: float | None
    importance_type: str | None
    enable_categorical: bool
    _kind: str | None = None  # which a model file records
    evals_result_: dict[str, dict[str, list[float]]]

    def _adopt(self, booster: Booster) -> None:
        self._Booster = booster
        self.__dict__.pop("evals_result_", None)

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

    def _features(self, X: UserTable) -> Table:
        if X is None:
            raise TypeError("X must be a table, and not of NoneType.")
        table = Table(as_frame(X))
        if not self.enable_categorical:
            refuse_categories(table)
        return table

    def _iteration_range(self, given: Any) -> Any:
        if given is not None and given[1] != 0:
            return given
        return 0 if given is None else given[0], int(self._Booster.attr("best_iteration") or -1) + 1

    def _checked(self, X: UserTable, check_names: bool) -> UserTable:
        booster = self._Booster if self.__sklearn_is_fitted__() else self.get_booster()
        n_columns, names = booster.num_features(), booster._feature_names
        if type(X) is np.ndarray and X.shape[1:] == (n_columns,):
            levels = booster._fitted.levels
            # Levels that are all numbers are matched by value, as everywhere in fastboost.
            has_text = any(isinstance(x, str) for each in levels.values() for x in each)
            return decoded(X, levels) if has_text else X
        table = booster._fitted.model.header.table(X) if holds_records(X) else self._features(X)
        self._check_width(table.n_columns, n_columns)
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
        return booster._margins(X, rounds, self._marker, False, base_margin, self.n_jobs)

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
        return booster._fitted.part(rounds, self._marker).leaves(X, self.n_jobs or booster._n_jobs)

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
