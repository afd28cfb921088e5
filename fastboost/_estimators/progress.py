"""Callbacks, and what they see."""

import os
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .training import Training


class Progress:
    """Passed to each of `fit`'s callbacks after every stage. A true result ends training.

    Attributes
    ----------
    keep_stages : int or None
        Set it to keep only so many stages in the fitted model.
    """

    def __init__(self, training: "Training") -> None:
        self._training = training
        self.keep_stages: int | None = None

    @property
    def n_stages(self) -> int:
        """The stages fitted so far."""
        return self._training.n_stages

    @property
    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        """For each `eval_set` and `eval_metric`, the value after each stage."""
        return self._training.booster.evals_result_

    @property
    def estimator(self) -> Any:
        """The estimator, fitted with the stages so far. The cost grows with their number."""
        self._training.publish()
        return self._training.booster


@dataclass
class Checkpoint:
    """A callback that saves the model so far to `path`, after every so many stages.

    To resume, `fastboost.load(path).set_params(warm_start=True).fit(...)` on the same data gives
    the model that an unbroken fit would have. On a Dask cluster, one worker writes the file.
    """

    path: str | os.PathLike[str]
    every: int = 10

    def __post_init__(self) -> None:
        if not (isinstance(self.every, Integral) and self.every >= 1):
            raise ValueError(f"every must be a positive integer, got {self.every!r}.")

    def __call__(self, progress: Progress) -> None:
        if progress.n_stages % self.every == 0:
            progress.estimator.save(self.path)
