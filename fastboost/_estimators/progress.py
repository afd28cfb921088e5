"""Callbacks, and what they see."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from .._model.model import Model
from .._training.trainer import Trainer


class Progress:
    """Passed to each of `fit`'s callbacks after every stage. A true result ends training.

    Attributes
    ----------
    keep_stages : int or None
        Set it to keep only so many stages in the fitted model.
    """

    def __init__(self, trainer: Trainer, as_estimator: Callable[[Model], Any]) -> None:
        self._trainer, self._as_estimator = trainer, as_estimator
        self.keep_stages: int | None = None

    @property
    def n_stages(self) -> int:
        """The stages fitted so far."""
        return self._trainer.n_stages

    @property
    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        """For each `eval_set` and `eval_metric`, the value after each stage."""
        return self._trainer.history.evaluations

    @property
    def estimator(self) -> Any:
        """A copy of the estimator with the stages so far, which later stages leave alone."""
        return self._as_estimator(self._trainer.model())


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
