"""Telling `max_bins=255` from the default, which leaves the number of bins to a Dataset."""

from numbers import Integral
from typing import Any, Self

from sklearn.base import BaseEstimator

DEFAULT_BINS = 255


class KnowsGivenBins(BaseEstimator):
    """Notes when the default is passed, since scikit-learn allows no marker as a default."""

    max_bins: int
    _default_bins_given = False

    def __new__(cls, *args: Any, **params: Any) -> Self:
        estimator = super().__new__(cls)
        estimator._note_bins(params.get("max_bins"))
        return estimator

    def set_params(self, **params: Any) -> Self:
        self._note_bins(params.get("max_bins"))
        return super().set_params(**params)

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()  # which passes every parameter
        if not self._default_bins_given:
            twin.__dict__.pop("_default_bins_given", None)
        return twin

    def _note_bins(self, max_bins: object) -> None:
        if isinstance(max_bins, Integral) and max_bins == DEFAULT_BINS:
            self._default_bins_given = True

    def _given_max_bins(self) -> int | None:
        return self.max_bins if self._default_bins_given or self.max_bins != DEFAULT_BINS else None
