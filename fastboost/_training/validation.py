"""Rows that are scored after every stage."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from .. import _kernels as kernels
from .._data.table import Table
from .._data.targets import Targets
from .._model.ensemble import whole_votes
from .._model.foreign import indexable
from .loop import Learner, Rule, Stage


@dataclass
class Rows:
    """Some rows of a table, with their targets."""

    table: Table
    chosen: np.ndarray | None
    targets: Targets
    offset: np.ndarray | None

    @cached_property
    def X(self) -> Any:
        """In the user's container."""
        X = indexable(self.table)
        return X if self.chosen is None else _safe_indexing(X, self.chosen)


class Watched:
    """Rows whose raw scores follow the training, one stage at a time."""

    def __init__(self, rows: Rows, raw: np.ndarray, rule: Rule, learner: Learner) -> None:
        self.rows, self.targets, self.raw = rows, rows.targets, raw
        self._rule, self._learner = rule, learner
        self._prepared = learner.prepare(rows.table, rows.chosen)
        self._medians = None
        if rule.median_votes() is not None:
            self._medians = kernels.RunningMedians(self.targets.n_rows)

    def __call__(self, stage: Stage) -> None:
        self.add(stage.number, partial(self._learner.add_stage, stage, self._prepared))

    def add(self, number: int, add_stage: Callable[[np.ndarray], None]) -> None:
        if self._medians is not None:
            self.raw[:] = 0
        add_stage(self.raw)
        if self._medians is not None and (votes := self._rule.median_votes()) is not None:
            whole = whole_votes(votes[[0, number]])[1]
            self.raw[0] = self._medians.add(self.raw[0], whole, self.targets.team.n_threads)
