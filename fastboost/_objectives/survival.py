"""The objectives for times of events."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import wraps
from typing import Self, TypeVar, Unpack
from weakref import WeakKeyDictionary

import numpy as np
from scipy.optimize import minimize_scalar

from .. import _kernels as kernels
from .._data.picking import shard_picks
from .._data.targets import Targets, power_of_two_above
from .._model.links import Link
from .._model.stage import Stage
from .._model.survival import FailureTime, ProportionalHazards
from .._parallel.threads import Team
from .base import SAFE_STEP, Objective, RowOutputs
from .smooth import SmoothLoss

LEAST_SCALE = 1e-3  # that is fitted, as a share of the spread of the times' logarithms
PROBE_EVENTS = 1000  # about so many fit the scale at each stage

Found = TypeVar("Found")


def _once_for_each_set(find: Callable[[Targets, np.ndarray], Found]) -> Callable[[Targets], Found]:
    """Every stage asks again, so the result is kept for as long as the targets are."""
    known: WeakKeyDictionary[Targets, Found] = WeakKeyDictionary()

    @wraps(find)
    def remembered(targets: Targets) -> Found:
        if targets not in known:
            assert targets.bounds is not None
            known[targets] = find(targets, targets.bounds)
        return known[targets]

    return remembered


def event_share(targets: Targets) -> float:
    """The share of the weight whose event has come."""
    return targets.mean(targets.events)


def _require_events(targets: Targets) -> None:
    if not event_share(targets):
        raise ValueError(f"All the training rows of {targets.name} are censored.")


@dataclass
class RiskSets:
    """The distinct times of events, and what `kernels.cox_pass` needs to know of the rows."""

    times: np.ndarray
    periods: np.ndarray
    events: np.ndarray
    deaths: np.ndarray


@_once_for_each_set
def _risk_sets(targets: Targets, bounds: np.ndarray) -> RiskSets:
    events = bounds[1] < np.inf
    if (events & (bounds[0] != bounds[1])).any():
        raise ValueError(
            f"{targets.name} has an event that is only known to lie in an interval, which Cox's "
            "model cannot use. Try loss='aft'."
        )
    distinct, ranks = np.unique(bounds[0], return_inverse=True)
    has_event = np.bincount(ranks, events) > 0
    periods = np.cumsum(has_event, dtype=np.int32)[ranks]
    deaths = np.bincount(periods, events * (1.0 if targets.weights is None else targets.weights))
    return RiskSets(distinct[has_event], periods, events, deaths)


@dataclass(eq=False)
class Cox(Objective):
    """The partial likelihood, with Breslow's rule for tied times."""

    name = "cox"
    task = "survival"
    follows_y = False
    kind = kernels.LossKind.SQUARED  # only to add each stage to the raw scores
    link = ProportionalHazards()
    max_step = SAFE_STEP
    max_leaf_value = 10.0  # a leaf of the earliest events has almost no Hessian

    def bind(self, targets: Targets) -> Self:
        _require_events(targets)
        return self

    def baseline(self, targets: Targets) -> np.ndarray:
        return np.zeros(1)

    def hessian_unit(self, targets: Targets) -> float:
        return event_share(targets)

    def narrowing(self, targets: Targets) -> kernels.Narrowing:
        return kernels.Narrowing.ALWAYS  # as for two classes

    def _hazards(
        self, targets: Targets, raw: np.ndarray, **outputs: np.ndarray | None
    ) -> np.ndarray:
        sets = _risk_sets(targets)
        return kernels.cox_pass(
            sets.periods, sets.events, sets.deaths, targets.weights, raw, targets.team.n_threads,
            **outputs,
        )  # fmt: skip

    def row_pass(
        self,
        targets: Targets,
        raw: np.ndarray,
        stage: Stage | None = None,
        **outputs: Unpack[RowOutputs],
    ) -> list[float]:
        if stage is not None:
            super().row_pass(targets, raw, stage)
        losses = np.empty(targets.n_rows) if outputs.get("with_loss") else None
        self._hazards(targets, raw, stats=outputs.get("stats"), row_losses=losses)
        if losses is None:
            return []
        if targets.weights is not None:  # which then count in units of their mean
            losses -= targets.events * kernels.log_of(targets.total_weight / targets.n_rows)
        return [targets.sum(losses)]

    def fitted_link(self, targets: Targets, raw: Callable[[], np.ndarray], n_stages: int) -> Link:
        scores = raw()
        logs = kernels.log_of(self._hazards(targets, scores)[1:]) - scores.max()
        return ProportionalHazards(_risk_sets(targets).times, np.maximum.accumulate(logs), n_stages)


@_once_for_each_set
def _log_bounds(targets: Targets, bounds: np.ndarray) -> np.ndarray:
    if targets.team.shards.min(bounds[1].min(initial=np.inf)) == 0:
        raise ValueError(f"loss='aft' needs events after time 0, but {targets.name} has one at 0.")
    logs = kernels.log_of(np.clip(bounds, 1e-300, 1e300))
    logs[bounds == 0], logs[bounds == np.inf] = -np.inf, np.inf
    return logs


def _gathered(targets: Targets, values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(targets.team.shards.gather(values.view(np.int64))).view(float)


@_once_for_each_set
def _probe(targets: Targets, bounds: np.ndarray) -> tuple[np.ndarray, Targets]:
    """This shard's rows in a sample, and the whole sample's targets, which every shard holds."""
    total, n_events = targets.total_rows, targets.sum(targets.events, weighted=False)
    count = min(total, int(PROBE_EVENTS * total / n_events))
    rows = shard_picks(total, count, targets.first_row, targets.n_rows, seed=0)
    weights = np.ones(len(rows)) if targets.weights is None else targets.weights[rows]
    sample = _gathered(targets, np.array([targets.y[rows], weights, *bounds[:, rows]]))
    return rows, Targets.of(sample[0], 0, sample[1], None, Team(1), bounds=sample[2:])


@_once_for_each_set
def _log_spread(targets: Targets, bounds: np.ndarray) -> float:
    """The standard deviation of the times' logarithms, or 1 if they are all alike."""
    spread = float(np.sqrt(targets.mean((targets.y - targets.mean(targets.y)) ** 2)))
    return spread if spread > 1e-9 else 1.0


@dataclass(eq=False)
class AcceleratedFailureTime(SmoothLoss):
    """The negated log-likelihood of the bounds, where log(time) = raw + scale * noise.

    Without a fixed scale, each stage takes the likeliest. Too wide a one would let the censored
    rows pull the times too far.
    """

    aft_distribution: str = "normal"
    aft_scale: float | None = None

    name = "aft"
    task = "survival"
    follows_y = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_scale(self.aft_scale or 1)

    @property
    def kind(self) -> kernels.LossKind:  # type: ignore[override]
        return kernels.LossKind[f"{self.aft_distribution.upper()}_TIME"]

    @property
    def parameter(self) -> float:
        return self._scale

    @property
    def link(self) -> Link:
        return FailureTime(self.aft_distribution, self.parameter)

    def row_inputs(self, targets: Targets) -> tuple[np.ndarray, np.ndarray | None]:
        lower, upper = _log_bounds(targets)
        return lower, upper

    def bind(self, targets: Targets) -> Self:
        _require_events(targets)
        bound = copy(self)
        bound._set_scale(self.aft_scale or _log_spread(targets))
        return bound

    def _set_scale(self, scale: float) -> None:
        self._scale = self.first_step = float(scale)
        if self.aft_distribution != "normal":  # whose Hessians do not vanish far from an event
            self.max_step = SAFE_STEP * scale

    def _likeliest_scale(self, targets: Targets, raw: np.ndarray) -> float:
        spread = _log_spread(targets)

        def mean_loss(log_share: float) -> float:
            scale = spread * float(kernels.exp_of(log_share))
            return AcceleratedFailureTime(self.aft_distribution, scale).mean(targets, raw)

        limits = kernels.log_of([LEAST_SCALE, 1 / LEAST_SCALE])
        best = minimize_scalar(mean_loss, bounds=limits, options={"xatol": 3e-3})
        return spread * float(kernels.exp_of(best.x))

    def row_pass(
        self,
        targets: Targets,
        raw: np.ndarray,
        stage: Stage | None = None,
        **outputs: Unpack[RowOutputs],
    ) -> list[float]:
        if self.aft_scale is not None or outputs.get("stats") is None:
            return super().row_pass(targets, raw, stage, **outputs)
        if stage is not None:
            super().row_pass(targets, raw, stage)
        self._set_scale(self.adapted_to(targets, raw).parameter)
        return super().row_pass(targets, raw, **outputs)

    def adapted_to(self, targets: Targets, raw: np.ndarray) -> Self:
        if self.aft_scale is not None:
            return self
        adapted, (rows, probe) = copy(self), _probe(targets)
        adapted._set_scale(self._likeliest_scale(probe, _gathered(targets, raw.take(rows, axis=1))))
        return adapted

    def confirms_step(self, targets: Targets, stage: Stage, raw: np.ndarray) -> bool:
        return True

    def gradient_unit(self, targets: Targets) -> float:
        return power_of_two_above(1 / self.parameter)

    def hessian_unit(self, targets: Targets) -> float:
        return event_share(targets) / self.parameter**2

    def narrowing(self, targets: Targets) -> kernels.Narrowing:
        # The extreme noise's gradients grow exponentially.
        wild = self.aft_distribution == "extreme"
        return kernels.Narrowing.IF_ALIKE if wild else kernels.Narrowing.ALWAYS

    def fitted_link(self, targets: Targets, raw: Callable[[], np.ndarray], n_stages: int) -> Link:
        scale = self.aft_scale or self._likeliest_scale(targets, raw())
        return FailureTime(self.aft_distribution, float(scale))
