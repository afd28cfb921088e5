"""Early stopping: how far each output has improved, and when that has ended."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._data.targets import Targets
from .._objectives import Objective
from .history import History


@dataclass
class Reading:
    """How good the model is at one stage. Higher is better."""

    score: float  # the number that users see
    merits: list[float]  # what stopping goes by: one for all outputs, or one for each
    # For each merit, the most that it could still rise, if the tolerance is relative.
    headroom: list[float] | None = None

    @classmethod
    def of(cls, score: float, is_error: bool) -> "Reading":
        """From a score alone. A negated error has a unit, so its tolerance is relative."""
        return cls(score, [score], [abs(score)] if is_error else None)


class LossGauge:
    """Reads a loss as each output's gain over the starting scores.

    Gains are taken row by row. So a constant term of the loss cancels, and a wild target that no
    stage can fit does not round away what the other rows gain.
    """

    def __init__(
        self, loss: Objective, targets: Targets, start: np.ndarray, relative: bool
    ) -> None:
        self._parts = [(loss, targets, slice(None))]
        if loss.separable and len(start) > 1:
            self._parts = [
                (loss.of_output(k), targets.of_output(k), slice(k, k + 1))
                for k in range(len(start))
            ]
        self._targets = targets
        self._first = [row_losses for _, row_losses in self._losses(start)]
        self._least = None
        if relative:  # each output's least loss, as its part of the whole mean
            self._least = [
                part.least(rows) * (rows.known_weight / targets.known_weight)
                if rows.known_weight
                else 0.0
                for part, rows, _ in self._parts
            ]

    def _losses(self, raw: np.ndarray) -> list[tuple[float, np.ndarray]]:
        found = []
        for loss, targets, outputs in self._parts:
            rows = np.empty(targets.n_rows)
            total = loss.row_pass(targets, raw[outputs], with_loss=True, row_losses=rows)[0]
            found.append((total / self._targets.known_weight, rows))
        return found

    def __call__(self, raw: np.ndarray) -> Reading:
        means, rows = zip(*self._losses(raw), strict=True)
        targets, pairs = self._targets, zip(self._first, rows, strict=True)
        gains = [targets.sum(first - now) / targets.known_weight for first, now in pairs]
        headroom = self._least and [abs(a - b) for a, b in zip(means, self._least, strict=True)]
        return Reading(-sum(means), self._shared(gains), headroom and self._shared(headroom))

    def _shared(self, values: list[float]) -> list[float]:
        """An output of which these rows hold no target goes by all the others together."""
        pairs = zip(values, self._parts, strict=True)
        return [value if rows.known_weight else sum(values) for value, (_, rows, _) in pairs]


def none_improved(merits: list[float], patience: int, tolerance: float) -> bool:
    """None of the last few beat the one before them."""
    return (
        len(merits) > patience and not max(merits[-patience:]) > merits[-patience - 1] + tolerance
    )


def last_did_not_improve(merits: list[float], patience: int, tolerance: float) -> bool:
    """The last beat none of the few before it, the one from before any stage aside."""
    return (
        len(merits) > patience + 1 and not merits[-1] > min(merits[-patience - 1 : -1]) + tolerance
    )


class BestSoFar:
    """LightGBM's and XGBoost's rule, under which every new best score restarts the wait."""

    def __init__(self, stage: int, score: float, maximise: bool, tolerance: float) -> None:
        self.stage, self.score = stage, score
        self._sign, self._tolerance = 1 if maximise else -1, tolerance

    def update(self, stage: int, score: float) -> bool:
        """True if this score is the new best."""
        if improved := (score - self.score) * self._sign > self._tolerance:
            self.stage, self.score = stage, score
        return improved


Plateau = Callable[[list[float], int, float], bool]


class EarlyStopping:
    """Ends training once every series of merits has reached a plateau.

    It takes up the history's series, unless the rows that it reads have another `fingerprint`.
    """

    def __init__(
        self,
        read: Callable[[], Reading],
        plateau: Plateau,
        patience: int,
        tol: float,
        history: History,
        fingerprint: str,
    ) -> None:
        self._read, self._plateau, self._patience, self._tol = read, plateau, patience, tol
        self._history, self.latest = history, self._checked_reading()
        same_rows = history.fingerprints.get("validation") == fingerprint
        history.fingerprints["validation"] = fingerprint
        # The same model has another merit on the same rows if the loss or the scoring has changed.
        if not same_rows or [series[-1] for series in history.merits] != self.latest.merits:
            history.merits, history.resting = [[merit] for merit in self.latest.merits], []
        if len(history.resting) == len(history.merits):
            history.resting = []

    def _checked_reading(self) -> Reading:
        reading = self._read()
        if any(merit != merit for merit in reading.merits):
            raise ValueError(
                "The score for early stopping is NaN. The validation rows may lack a class that "
                "the score needs."
            )
        return reading

    def update(self) -> bool:
        """Read the latest stage. True if training should end."""
        self.latest = reading = self._checked_reading()
        history = self._history
        for k, series in enumerate(history.merits):
            series.append(reading.merits[k])
            tolerance = self._tol
            if reading.headroom is not None:
                # Wild targets inflate the loss that is left, and one huge effect the gain so far.
                tolerance *= min(reading.headroom[k], max(series) - series[0])
            if k not in history.resting and self._plateau(series, self._patience, tolerance):
                history.resting.append(k)
        return len(history.resting) == len(history.merits)

    def stages_past_best(self) -> int:
        return min(len(series) - 1 - int(np.argmax(series)) for series in self._history.merits)
