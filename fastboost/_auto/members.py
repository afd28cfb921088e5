"""One candidate's fit to one fold, or to all rows."""

import math
import time
from dataclasses import dataclass

import numpy as np

from .._data.rows import RowSet
from .._data.targets import Targets
from .._model.ensemble import TreeEnsemble, starting_raw
from .._training.history import History
from .._training.plan import Plan
from .._training.rules.gradient import NewtonRule
from .._training.stopping import LossGauge
from .._training.trainer import Trainer

STAGES_PER_READING = 5
PATIENCE, PATIENCE_SHARE = 15, 0.1  # in stages, and as a share of those up to the best
TOLERANCE = 3e-4  # as a share of the loss that is left, or of its fall so far if that is less


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self._end = math.inf if seconds is None else time.perf_counter() + seconds

    @property
    def has_passed(self) -> bool:
        return time.perf_counter() >= self._end

    def expire(self) -> None:
        self._end = -math.inf


@dataclass(frozen=True, eq=False)
class Member:
    trees: TreeEnsemble
    held_scores: np.ndarray | None  # what its trees add to the raw scores of the rows held out
    is_whole: bool  # or else the deadline cut it short


def can_train(plan: Plan, rows: RowSet, positions: np.ndarray) -> bool:
    """Whether the loss accepts those rows alone. Poisson's, for one, needs more than zeros."""
    assert plan.objective is not None
    try:
        return len(positions) > 0 and bool(plan.objective.bind(rows.targets.take(positions)))
    except ValueError:
        return False


def first_gradients(plan: Plan, targets: Targets) -> np.ndarray:
    """For each output and row, the gradient and the Hessian at the plan's baseline."""
    raw = starting_raw(np.asarray(plan.baseline), targets.n_rows, targets.offset)
    return NewtonRule(plan, targets, History(0)).gradients_at(raw)


def fit_member(
    plan: Plan, train: RowSet, held: RowSet | None, max_stages: int, seed: int, deadline: Deadline
) -> Member:
    """It stops when the `held` rows no longer gain.

    It keeps the stages after the best, since a mean of models overfits later than each of them.
    """
    trainer, is_whole = Trainer(plan, train, History(seed)), True
    judge = None if held is None else _Judge(trainer, held)
    while trainer.step() and trainer.n_stages < max_stages and not (judge and judge.has_stalled()):
        if deadline.has_passed:
            is_whole = False
            break
    return Member(trainer.result()[0].trees, judge.scores if judge else None, is_whole)


class _Judge:
    def __init__(self, trainer: Trainer, held: RowSet) -> None:
        assert isinstance(trainer.rule, NewtonRule)
        self._trainer, self._start = trainer, trainer.first_raw(held)
        self._raw = trainer.watch(held).raw
        self._gauge = LossGauge(trainer.rule.loss, held.targets, self._start, relative=True)
        self._best_stage, self._best_gain = 0, 0.0

    @property
    def scores(self) -> np.ndarray:
        return self._raw - self._start

    def has_stalled(self) -> bool:
        if (stage := self._trainer.n_stages) % STAGES_PER_READING:
            return False
        reading = self._gauge(self._raw)
        gain, left = sum(reading.merits), sum(reading.headroom or ())
        if gain > self._best_gain + TOLERANCE * min(left, self._best_gain):
            self._best_stage, self._best_gain = stage, gain
        return stage - self._best_stage >= max(PATIENCE, PATIENCE_SHARE * self._best_stage)
