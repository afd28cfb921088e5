"""Callbacks, and what they see."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from .._model.model import Model, by_row
from .._training.history import History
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

    @property
    def error(self) -> float:
        """In AdaBoost and LogitBoost, the latest stage's entry of `estimator_errors_`."""
        return self._reweighting_history("error").errors[-1]

    @property
    def vote(self) -> float:
        """In AdaBoost and LogitBoost, the latest stage's entry of `estimator_weights_`."""
        return self._reweighting_history("vote").votes[-1]

    @property
    def row_weights(self) -> np.ndarray:
        """In AdaBoost and LogitBoost, the rows' shares of the weight for the next stage.

        It is a new array with an entry for each row of X, which is 0 for rows that are not trained
        on. If a stage has a learner for each class, each has a column. It is not for Dask.
        """
        self._reweighting_history("row_weights")
        trainer, rows = self._trainer, self._trainer.train.rows
        if not trainer.team.shards.alone:
            raise ValueError("row_weights needs all rows in one place, so it cannot use Dask.")
        own = trainer.rule.row_weights()
        weights = np.zeros((len(own), rows.table.n_rows))
        weights[:, slice(None) if rows.chosen is None else rows.chosen] = own
        return by_row(weights / weights.sum(axis=1, keepdims=True))

    def _reweighting_history(self, name: str) -> History:
        if not self._trainer.history.votes:
            raise AttributeError(f"Only AdaBoost and LogitBoost have a stage's {name}.")
        return self._trainer.history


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
