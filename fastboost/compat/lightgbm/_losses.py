"""The losses that only LightGBM's options call for."""

from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from ..._data.targets import Targets
from ..._model.links import Logit
from ..._model.stage import Stage
from ..._objectives.base import SAFE_STEP, Objective, RowOutputs
from ..._objectives.ranking import RankingLoss
from ..._objectives.searched import SearchedLoss
from .. import _goals as goals
from .._goals import Goal
from .._options import Options
from .._reading import Data


@dataclass(eq=False)
class _SteepLogLoss(SearchedLoss):
    """Each output's log-odds are a multiple of its raw score."""

    scale: float
    outputs: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self.max_step = SAFE_STEP / self.scale

    @property
    def link(self) -> Logit:
        return Logit(self.scale)

    def n_outputs(self, targets: Targets) -> int:
        return self.outputs

    def derivatives(self, targets: Targets, raw: np.ndarray) -> goals.Pair:
        chances = self.link.response(raw)
        errors = chances - _indicators(targets.y, self.outputs)
        return self.scale * errors, self.scale**2 * chances * (1 - chances)

    def gradients(self, targets: Targets, raw: np.ndarray) -> np.ndarray:
        return self.derivatives(targets, raw)[0]


def _indicators(y: np.ndarray, n_outputs: int) -> np.ndarray:
    """For each output, whether each row is of its class."""
    return y == (np.arange(n_outputs)[:, None] if n_outputs > 1 else [[1]])


def steeper(goal: Goal, data: Data, scale: float) -> Goal:
    n_outputs = 1 if goal.objective is None else goal.n_classes
    loss = _SteepLogLoss(scale, n_outputs)
    shares = np.average(_indicators(data.y, n_outputs), -1, data.weights)
    return replace(goal, objective=loss, link=loss.link, start=goals.log_odds(shares) / scale)


@dataclass(eq=False, kw_only=True)
class _Debiased(RankingLoss):
    """A ranking loss of the scores plus a bias for each position, which is learned beside them."""

    loss: RankingLoss
    positions: np.ndarray  # at which each row was shown
    biases: np.ndarray
    rate: float
    penalty: float  # on a bias, for each of its rows
    steps: np.ndarray | float = 0.0  # which the biases take with the next stage

    def row_pass(
        self,
        targets: Targets,
        raw: np.ndarray,
        stage: Stage | None = None,
        **outputs: Unpack[RowOutputs],
    ) -> list[float]:
        if stage is not None:
            Objective.row_pass(self, targets, raw, stage)
            self.biases -= self.rate * self.steps
        sums = self.loss.row_pass(targets, raw + self.biases[self.positions], **outputs)
        if (stats := outputs.get("stats")) is not None:
            size, unit = len(self.biases), targets.weight_unit
            slopes, curvatures = (unit * np.bincount(self.positions, x, size) for x in stats[0].T)
            penalties = self.penalty * np.bincount(self.positions, minlength=size)
            self.steps = (slopes + penalties * self.biases) / (curvatures + penalties + 0.001)
        return sums


def debiased(loss: Any, positions: np.ndarray, data: Data, options: Options) -> Objective:
    return _Debiased(
        loss=loss,
        label_gain=loss.label_gain,
        positions=positions if data.weights is None else positions[data.weights > 0],
        biases=np.zeros(positions.max() + 1),
        rate=options.positive("learning_rate", 0.1),
        penalty=options.number("lambdarank_position_bias_regularization", 0),
    )
