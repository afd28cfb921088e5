"""What the six estimators share: extra keywords, classes, and older pickles."""

import inspect
from dataclasses import replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from .._data.labels import Labels
from .._data.reference import ModelReference
from .._estimators.hist_gradient_boosting import HistGradientBoosting
from .._formats.files import check_version
from .._formats.migrations import wrapper_from_1
from .._formats.model_fields import (
    read_labels,
    read_link,
)
from .._model.links import Arithmetic, Link
from .._model.model import Model

PICKLED = "fastboost wrapper"  # the key of the versioned fields in an older pickle's state


class LibraryArithmetic(Arithmetic):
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
        return list(_parameter_names(cls))  # type: ignore[arg-type]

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
        ours = next(c for c in type(self).__mro__ if _is_ours(c))
        names = ours._get_param_names()  # type: ignore[attr-defined]
        return {**{name: getattr(self, name) for name in names}, **self._extras}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_Booster" in vars(self)

    def _check_width(self, found: int, expected: int) -> None:
        if found != expected:
            raise ValueError(
                f"X has {found} features, but {type(self).__name__} is expecting {expected} "
                "features as input."
            )

    def _fitted(self) -> Model:
        raise NotImplementedError

    def _as_reference(self) -> ModelReference:
        return self._fitted().as_reference()

    def _keep(
        self,
        estimator: HistGradientBoosting,
        link: Link,
        labels: Labels | None,
        names: list[Any] | None,
    ) -> None:
        """Make a Booster of what a pickle holds that is older than the Boosters."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return dict(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if PICKLED in state:
            fields = check_version(state.pop(PICKLED))
            link, labels = read_link(fields.part("link")), read_labels(fields)
            self._keep(fields.get("estimator"), link, labels, fields.get("column_names"))
        elif "_fit" in state:
            self._keep(*wrapper_from_1(state))
        self.__dict__.update(state)


def _is_ours(kind: type) -> bool:
    """Whether a class has one of our constructors. `install` changes the modules of classes."""
    return getattr(vars(kind).get("__init__"), "__module__", "").startswith(__package__)


@lru_cache
def _parameter_names(cls: type) -> list[str]:
    names: set[str] = set()
    for base in cls.__mro__[: cls.__mro__.index(Facade)]:
        if "__init__" in vars(base):
            given = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
            names.update(p.name for p in given if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL))
            if not any(p.kind == p.VAR_KEYWORD for p in given):
                break
    return sorted(names)


def continued_labels(model: Model, found: Labels, name: str) -> Labels:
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
