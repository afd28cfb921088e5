"""Rows that are scored after every stage, and the rules that end training by their scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from .. import _kernels as kernels
from .._data.sample import Sample
from .._data.table import Table
from .._model.ensemble import whole_votes
from .._model.foreign import indexable
from .loop import Learner, Rule, Stage


@dataclass
class Rows:
    """Some rows of a table, with their targets."""

    table: Table
    chosen: np.ndarray | None
    sample: Sample
    offset: np.ndarray | None

    @cached_property
    def X(self) -> Any:
        """In the user's container."""
        X = indexable(self.table)
        return X if self.chosen is None else _safe_indexing(X, self.chosen)


class Watched:
    """Rows whose raw scores follow the training, one stage at a time."""

    def __init__(
        self, rows: Rows, raw: np.ndarray, rule: Rule, learner: Learner, max_stages: int
    ) -> None:
        self.rows, self.sample, self.raw = rows, rows.sample, raw
        self._rule, self._learner = rule, learner
        self._prepared = learner.prepare(rows.table, rows.chosen)
        self._medians = None
        if rule.median_votes() is not None:
            self._medians = kernels.RunningMedians(self.sample.n_rows, max_stages)

    def __call__(self, stage: Stage) -> None:
        self.add(stage.number, partial(self._learner.add_stage, stage, self._prepared))

    def add(self, number: int, add_stage: Callable[[np.ndarray], None]) -> None:
        if self._medians is not None:
            self.raw[:] = 0
        add_stage(self.raw)
        if self._medians is not None and (votes := self._rule.median_votes()) is not None:
            whole = whole_votes(votes[[0, number]])[1]
            self.raw[0] = self._medians.add(self.raw[0], whole, self.sample.team.n_threads)


def none_improved(scores: list[float], patience: int, tolerance: float) -> bool:
    """None of the last few scores beat the one before them. Higher is better."""
    return (
        len(scores) > patience and not max(scores[-patience:]) > scores[-patience - 1] + tolerance
    )


def last_did_not_improve(scores: list[float], patience: int, tolerance: float) -> bool:
    """The last score beat none of the few before it, the one from before any stage aside."""
    return (
        len(scores) > patience + 1 and not scores[-1] > min(scores[-patience - 1 : -1]) + tolerance
    )
