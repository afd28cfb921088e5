"""Newton boosting for the time until an event, which some rows have not reached."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .. import _kernels as kernels
from .._data.table import UserTable, is_dask
from .._data.targets import read_numbers, read_weights
from .._data.times import read_bounds
from .._metrics import concordance_index
from .._model.model import Model
from .._model.survival import NOISE_HAZARDS, FailureTime, SurvivalLink
from .._sklearn import StrOptions, above_zero
from .._training.history import History
from .docs import shared_docs
from .hist_gradient_boosting import HistGradientBoosting
from .losses import registered_losses


def _link(model: Model) -> SurvivalLink:
    assert isinstance(model.link, SurvivalLink)
    return model.link


def _risks(model: Model, raw: np.ndarray, n_jobs: int | None) -> np.ndarray:
    return _link(model).risks(raw[0])


@shared_docs
@dataclass(eq=False, repr=False)
class HistGradientBoostingSurvival(HistGradientBoosting):
    """Gradient boosting of Cox's model, or of accelerated failure time.

    `y` is a structured array or a data frame with two columns. As in scikit-survival, they say
    whether each row's event was seen, and the time of the event or of the censoring. Or they are
    named "lower" and "upper", and bound the time of the event. `eval_metric` takes "loss",
    "concordance" or a function, which gets `y` as such bounds.

    Parameters
    ----------
    loss : {"cox", "aft"}, default="cox"
        "cox" learns a factor on a hazard that all rows share. "aft" learns the logarithm of the
        time, and also takes events that are only known to lie in an interval.
    aft_distribution : {"normal", "logistic", "extreme"}, default="normal"
        For "aft": that of the noise on the logarithm. "extreme" makes the times Weibull.
    aft_scale : float or None, default=None
        For "aft": the scale of the noise. None fits it to the training rows at each stage.
    {hist}
    {common}

    Attributes
    ----------
    event_times_ : ndarray
        For "cox": the distinct times of the training rows' events, at which the curves step.
    aft_scale_ : float
        For "aft": the scale of the curves.
    n_iter_ : int
    do_early_stopping_ : bool
    train_score_, validation_score_ : ndarray of shape (n_iter_ + 1,)
        With early stopping: the score before the first stage and after each. Losses are negated.
    is_categorical_ : ndarray or None
    evals_result_ : dict
    """

    loss: Any = "cox"
    _: KW_ONLY
    aft_distribution: str = "normal"
    aft_scale: float | None = None

    _parameter_constraints = {
        **HistGradientBoosting._parameter_constraints,
        "loss": [registered_losses("survival")],
        "aft_distribution": [StrOptions(set(NOISE_HAZARDS))],
        "aft_scale": [above_zero(), None],
    }
    _task = "survival"

    def _needs_one_machine(self) -> str | None:
        return "loss='cox'" if self.loss == "cox" else super()._needs_one_machine()

    def _attributes(self, model: Model, history: History) -> dict[str, Any]:
        link, found = _link(model), super()._attributes(model, history)
        if isinstance(link, FailureTime):
            return found | {"aft_scale_": link.scale}
        return found | {"event_times_": link.times.copy()}

    def predict(self, X: UserTable, offset: ArrayLike | None = None) -> np.ndarray:
        """Each row's hazard ratio under "cox", or its typical time under "aft"."""
        return self._predict(Model.values, X, offset)

    def staged_predict(self, X: UserTable, offset: ArrayLike | None = None) -> Iterator[np.ndarray]:
        """`predict` after each stage."""
        return self._staged(Model.values, X, offset)

    def predict_risk(self, X: UserTable, offset: ArrayLike | None = None) -> np.ndarray:
        """Higher for an earlier event: the logarithm of `predict`, negated under "aft"."""
        return self._predict(_risks, X, offset)

    def predict_cumulative_hazard(
        self, X: UserTable, times: ArrayLike, offset: ArrayLike | None = None
    ) -> np.ndarray:
        """The negated logarithm of `predict_survival`."""
        return self._curves(X, times, offset, as_survival=False)

    def predict_survival(
        self, X: UserTable, times: ArrayLike, offset: ArrayLike | None = None
    ) -> np.ndarray:
        """Each row's probability of no event up to each time, with shape (rows, times)."""
        return self._curves(X, times, offset, as_survival=True)

    def _curves(
        self, X: UserTable, times: ArrayLike, offset: ArrayLike | None, as_survival: bool
    ) -> np.ndarray:
        points = read_numbers(np.atleast_1d(times), "times", np.size(times))
        if points.min(initial=0) < 0:
            raise ValueError(f"times must be 0 or more, got {points.min():g}.")

        def finish(model: Model, raw: np.ndarray, n_jobs: int | None) -> np.ndarray:
            hazards = _link(model).cumulative_hazards(raw[0], points)
            return kernels.exp_of(-hazards) if as_survival else hazards

        return self._predict(finish, X, offset)

    def score(
        self,
        X: UserTable,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """Harrell's concordance index of `predict_risk`. A pair has the product of its weights."""
        if is_dask(X):
            raise ValueError("score cannot be used with Dask: it needs all rows in one place.")
        risks = self.predict_risk(X, offset)
        weights = read_weights(sample_weight, "sample_weight", len(risks))
        index = concordance_index(read_bounds(y, "y", len(risks)), risks, weights)
        if np.isnan(index):
            raise ValueError("y has no pair of rows whose events are known to come in some order.")
        return index

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
