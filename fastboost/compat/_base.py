"""What the six estimators share: extra keywords, targets, and reading the fitted model."""

import inspect
import os
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data.labels import Labels
from .._data.reference import ModelReference
from .._data.table import Table, UserTable
from .._estimators.hist_gradient_boosting import HistGradientBoosting
from .._estimators.saving import load
from .._formats.files import check_version
from .._formats.migrations import wrapper_from_1
from .._formats.model_fields import (
    FORMAT,
    VERSION,
    read_labels,
    read_link,
    store_labels,
    store_link,
)
from .._model.links import Arithmetic, Link
from .._model.model import Model
from ._boosters import StandIn
from ._reading import Reader

PICKLED = "fastboost wrapper"  # the key of the versioned fields in a pickle's state


class _LibraryArithmetic(Arithmetic):
    """With the C library's logistic function, as LightGBM and XGBoost have."""

    def sigmoid(self, x: np.ndarray) -> np.ndarray:
        return expit(x)


class Facade(BaseEstimator):
    """Another library's estimator, in front of one of ours."""

    n_jobs: int | None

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
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def _fitted(self) -> Model:
        check_is_fitted(self)
        return self._model

    def _as_reference(self) -> ModelReference:
        return self._fitted().as_reference()

    def _earlier(self, model: object, name: str, reader: Reader) -> HistGradientBoosting | None:
        """The estimator to continue from. The reader takes on its classes, which y may lack."""
        if model is None:
            return None
        model = load(model) if isinstance(model, str | os.PathLike) else model
        model = model._model if isinstance(model, StandIn) else model
        if not isinstance(model, Facade | HistGradientBoosting):
            raise TypeError(
                f"{name} must be a fitted fastboost.compat or HistGradientBoosting estimator, its "
                f"booster, or the path of a saved one, got {type(model).__name__}."
            )
        if (fitted := model._fitted()).labels and reader.labels:
            reader.labels = _continued_labels(fitted, reader.labels, name)
        return model._estimator if isinstance(model, Facade) else model

    def _keep(
        self,
        estimator: HistGradientBoosting,
        link: Link,
        labels: Labels | None,
        names: list[Any] | None,
    ) -> None:
        """The wrapper's model is the estimator's, but for the link and the labels."""
        self._estimator, self._names = estimator, names
        self._model = replace(estimator._model, link=link, labels=labels)
        self._last_part: tuple[object, Model] = None, self._model
        self.n_features_in_ = self._model.header.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if names is not None and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)
        if labels is not None:
            self.classes_ = labels.classes
            self.n_classes_ = 2 if labels.multilabel else len(labels.classes)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        if self.__sklearn_is_fitted__():
            model, _ = state.pop("_model"), state.pop("_last_part")
            state[PICKLED] = {
                "format": FORMAT,
                "version": VERSION,
                "estimator": state.pop("_estimator"),
                "column_names": state.pop("_names"),
                "link": store_link(model.link),
                **store_labels(model.labels),
            }
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if PICKLED in state:
            fields = check_version(state.pop(PICKLED))
            link, labels = read_link(fields.part("link")), read_labels(fields)
            self._keep(fields.get("estimator"), link, labels, fields.get("column_names"))
        elif "_fit" in state:
            self._keep(*wrapper_from_1(state))
        self.__dict__.update(state)

    def _table(self, X: UserTable, check_names: bool) -> Table:
        check_is_fitted(self)
        table, names = Table(X), self._names
        if table.n_columns != self.n_features_in_:
            raise ValueError(
                f"X has {table.n_columns} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        differ = names is not None and table.names not in (None, names)
        # The same names in another order are a mistake even where names are not checked.
        if differ and (check_names or set(names or ()) == set(table.names or ())):
            raise ValueError(f"feature_names mismatch: expected {names}, got {table.names}.")
        return table

    @property
    def _n_jobs(self) -> int | None:
        return self.n_jobs or self._estimator.n_jobs

    def _part(self, rounds: range, with_baseline: bool = True) -> Model:
        """The model of some rounds. The last is kept, since preparing to predict takes time."""
        if len(rounds) == self._model.n_stages and with_baseline:
            return self._model
        key, part = self._last_part
        if key != (rounds, with_baseline):
            part = self._model.stages(rounds.stop, rounds.start, with_baseline)
            self._last_part = (rounds, with_baseline), part
        return part

    def _by_column(self, values: np.ndarray | None = None) -> np.ndarray:
        """Each column's number of splits, or its sum of a value for each split."""
        trees = self._fitted().trees
        columns = trees.schema.columns[trees.forest.splits["feature"]]
        return np.bincount(columns, values, trees.schema.n_columns)

    def _respond(self, raw: np.ndarray) -> np.ndarray:
        return self._model.link.response(raw, _LibraryArithmetic())

    def _labels(self, predictions: np.ndarray) -> np.ndarray:
        assert self._model.labels is not None
        return self._model.labels.likeliest(predictions, threshold=0.5)


def _continued_labels(model: Model, found: Labels, name: str) -> Labels:
    """The model's classes, followed by any new ones for which `num_class` left an output."""
    assert model.labels is not None
    known = model.labels.classes.tolist()
    new = [label for label in found.classes.tolist() if label not in known]
    if not new:
        return model.labels
    is_same_type = all(isinstance(label, str) == isinstance(known[0], str) for label in new)
    if not (len(known + new) <= model.n_outputs and is_same_type and new[0] > known[-1]):
        raise ValueError(f"{name} was fitted to other classes than y has: it lacks {new}.")
    return replace(found, classes=np.append(model.labels.classes, new))


def class_columns(predictions: np.ndarray) -> np.ndarray:
    """Probabilities with a column for each class or label."""
    return (
        np.concatenate([1 - predictions, predictions]) if len(predictions) == 1 else predictions
    ).T
