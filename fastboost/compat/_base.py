"""What the six estimators share: extra keywords, targets, and reading the fitted model."""

import inspect
import os
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from .._data.names import check_order, column_labels
from .._data.table import Table
from .._estimators.hist_gradient_boosting import HistGradientBoosting
from .._estimators.saving import load
from .._parallel.threads import thread_count
from ._data import Reader
from ._engine import Fit


class Facade(BaseEstimator):
    """Another library's estimator, in front of one of ours."""

    n_jobs: int | None
    _fit: Fit

    def _store(self, named: dict[str, Any], extras: dict[str, Any]) -> None:
        self.__dict__.update({k: v for k, v in named.items() if k not in ("self", "kwargs")})
        if extras:
            self.kwargs = extras

    @property
    def _extras(self) -> dict[str, Any]:
        return vars(self).get("kwargs", {})

    @classmethod
    def _get_param_names(cls) -> list[str]:
        """Also those that a constructor passes on in its **kwargs."""
        names: set[str] = set()
        for base in cls.__mro__[: cls.__mro__.index(Facade)]:
            if "__init__" in vars(base):
                given = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
                names.update(
                    p.name for p in given if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
                )
                if not any(p.kind == p.VAR_KEYWORD for p in given):
                    break
        return sorted(names)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The named parameters and the extra keywords."""
        return {**super().get_params(deep=False), **self._extras}

    def set_params(self, **params: Any) -> Self:
        """Set named parameters or extra keywords."""
        names = self._get_param_names()
        extras = {name: params.pop(name) for name in list(params) if name not in names}
        self._store(params, {**self._extras, **extras})
        return self

    def _all_params(self) -> dict[str, Any]:
        """With those of our own constructor that a user's subclass does not show."""
        ours = next(c for c in type(self).__mro__ if c.__module__.startswith(__package__))
        names = ours._get_param_names()  # type: ignore[attr-defined]
        return {**{name: getattr(self, name) for name in names}, **self._extras}

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def _fitted(self) -> Fit:
        check_is_fitted(self)
        return self._fit

    def _earlier(self, model: Any, name: str, reader: Reader) -> Fit | None:
        """The fit to continue from."""
        if model is None:
            return None
        model = load(model) if isinstance(model, str | os.PathLike) else model
        if isinstance(model, Facade):
            fit = model._fitted()
        elif isinstance(model, HistGradientBoosting):
            fit = Fit.of(model)
        else:
            raise TypeError(
                f"{name} must be a fitted fastboost.compat or HistGradientBoosting estimator, or "
                f"the path of a saved one, got {type(model).__name__}."
            )
        before = getattr(model, "classes_", None)
        known = before is not None and reader.classes is not None
        if known and not np.array_equal(before, reader.classes):  # type: ignore[arg-type]
            raise ValueError(f"{name} was fitted to other classes than y has.")
        return fit

    def _keep(self, fit: Fit, link: Callable[[np.ndarray], np.ndarray], reader: Reader) -> None:
        self._fit, self._reader, self._link = fit, reader, link
        self.n_features_in_ = reader.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if reader.names is not None and all(isinstance(name, str) for name in reader.names):
            self.feature_names_in_ = np.array(reader.names, object)
        if reader.classes is not None:
            self.classes_, self.n_classes_ = reader.classes, reader.n_classes
            if is_classifier(fit.booster) and len(fit.booster.classes_) == len(reader.classes):
                fit.booster.classes_ = reader.classes

    def _table(self, X: Any, check_names: bool) -> Table:
        check_is_fitted(self)
        table, names = Table(self._reader.features(X)), self._reader.names
        if table.n_columns != self.n_features_in_:
            raise ValueError(
                f"X has {table.n_columns} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        differ = names is not None and table.names not in (None, names)
        # The same names in another order are a mistake even where names are not checked.
        if differ and (check_names or set(names or ()) == set(table.names or ())):
            raise ValueError(f"feature_names mismatch: expected {names}, got {table.names}.")
        booster = self._fit.booster
        own = booster._column_labels or column_labels(getattr(booster, "feature_names_in_", None))
        check_order(own, table.names)
        return table

    def _threads(self, table: Table, n_jobs: int | None = None) -> int:
        booster = self._fit.booster
        work = table.n_rows * (booster.n_iter_ + table.n_columns)
        return thread_count(n_jobs or self.n_jobs or booster.n_jobs, work)

    def _labels(self, predictions: np.ndarray) -> np.ndarray:
        if self._reader.multilabel:
            return (predictions.T > 0.5).astype(self._reader.encoder._label_dtype)
        best = predictions.argmax(axis=0) if len(predictions) > 1 else predictions[0] > 0.5
        return self.classes_.take(best.astype(np.intp), mode="clip")


def class_columns(predictions: np.ndarray) -> np.ndarray:
    """Probabilities with a column for each class or label."""
    return (
        np.concatenate([1 - predictions, predictions]) if len(predictions) == 1 else predictions
    ).T
