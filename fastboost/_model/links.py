"""Links: from raw scores to predictions. Both have a row for each output.

Each link is written once, in the few operations of `Arithmetic`. Those compute arrays here, and
add the same steps to a graph when a model is exported.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .. import _kernels as kernels

Tensor: TypeAlias = Any  # an array, or a graph's value with the same operators and length


class Arithmetic:
    def __init__(self, n_threads: int = 1) -> None:
        self.n_threads = n_threads

    def exp(self, x: Tensor) -> Tensor:
        return kernels.exp_of(x)

    def log(self, x: Tensor) -> Tensor:
        return kernels.log_of(x)

    def negative_part(self, x: Tensor) -> Tensor:
        return np.minimum(x, 0)

    def is_positive(self, x: Tensor) -> Tensor:
        return (x > 0).astype(float)

    def round(self, x: Tensor) -> Tensor:
        return np.rint(x)

    def mean(self, x: Tensor) -> Tensor:
        """Over the outputs."""
        return sum(x) / len(x)

    def sort(self, x: Tensor, ranks: list[int]) -> Tensor:
        """Give output k the value of rank `ranks[k]`."""
        return np.sort(x, axis=0)[ranks]

    def running_sums(self, x: Tensor) -> Tensor:
        """Over the outputs."""
        return np.cumsum(x, axis=0)

    def first(self, x: Tensor) -> Tensor:
        """The first output."""
        return x[:1]

    def sigmoid(self, x: Tensor) -> Tensor:
        return kernels.probabilities(x.reshape(1, -1), self.n_threads)[:, 1].reshape(x.shape)

    def probabilities(self, logits: Tensor) -> Tensor:
        """One for each class: from the log-odds of two, or as the softmax of more."""
        return kernels.probabilities(logits, self.n_threads).T


NUMPY = Arithmetic()
CERTAIN = 37.0  # the log-odds at which a probability rounds to 1
LINKS: dict[str, type["Link"]] = {}


@dataclass(frozen=True)
class Link:
    """Subclasses with a name are registered. Their fields are what a model file stores."""

    name: ClassVar[str]
    gives_odds: ClassVar[bool] = True  # whether its responses are probabilities, made from logits

    def __init_subclass__(cls) -> None:
        LINKS[cls.name] = cls

    def decision(self, raw: Tensor, ops: Arithmetic = NUMPY) -> Tensor:
        """The scores that users see, which are an affine map of the raw ones."""
        return raw

    def logits(self, raw: Tensor, ops: Arithmetic = NUMPY) -> Tensor:
        """A classifier's log-odds, or for more classes, the logarithms of its odds."""
        return self.decision(raw, ops)

    def response(self, raw: Tensor, ops: Arithmetic = NUMPY) -> Tensor:
        """Each output's predicted value or probability."""
        logits = self.logits(raw, ops)
        return ops.sigmoid(logits) if len(raw) == 1 else ops.probabilities(logits)

    def to_raw(self, predictions: np.ndarray) -> np.ndarray:
        """From predicted values, or from a row of probabilities for each class."""
        return predictions

    def after(self, scales: ArrayLike) -> "Link":
        """The link of a model whose stages have these votes or learning rates."""
        return self


@dataclass(frozen=True)
class Identity(Link):
    name = "identity"
    gives_odds = False

    def response(self, raw: Tensor, ops: Arithmetic = NUMPY) -> Tensor:
        return raw


@dataclass(frozen=True)
class SortedQuantiles(Link):
    """Sorting keeps several quantiles from crossing, and never raises their loss."""

    name = "sorted"
    gives_odds = False
    ranks: list[int]

    @staticmethod
    def of(quantiles: np.ndarray) -> Link:
        if len(set(quantiles.tolist())) == 1:
            return Identity()
        return SortedQuantiles(np.argsort(np.argsort(quantiles)).tolist())

    def response(self, raw: Tensor, ops: Arithmetic = NUMPY) -> Tensor:
        return ops.sort(raw, self.ranks)


@dataclass(frozen=True)
class Log(Link):
    name = "log"
    gives_odds = False

    def response(self, raw: Tensor, ops: Arithmetic = NUMPY) -> Tensor:
        return ops.exp(raw)

    def to_raw(self, predictions: np.ndarray) -> np.ndarray:
        return kernels.log_of(predictions)


@dataclass(frozen=True)
class Log1p(Link):
    name = "log1p"
    gives_odds = False

    def response(self, raw: Tensor, ops: Arithmetic = NUMPY) -> Tensor:
        return ops.exp(raw) - 1

    def to_raw(self, predictions: np.ndarray) -> np.ndarray:
        return kernels.log_of(predictions + 1)


@dataclass(frozen=True)
class Softplus(Link):
    name = "softplus"
    gives_odds = False

    def response(self, raw: Tensor, ops: Arithmetic = NUMPY) -> Tensor:
        return ops.log(ops.exp(-abs(raw)) + 1) - ops.negative_part(-raw)

    def to_raw(self, predictions: np.ndarray) -> np.ndarray:
        return predictions + _log_shares(1 - kernels.exp_of(-predictions))


@dataclass(frozen=True)
class RisingSteps(Link):
    """The first output is its raw score. Each other one exceeds the one before by a softplus."""

    name = "rising_steps"
    gives_odds = False
    least_step: float = 0.0

    def response(self, raw: Tensor, ops: Arithmetic = NUMPY) -> Tensor:
        steps = Softplus().response(raw, ops) + self.least_step
        return ops.running_sums(steps) + ops.first(raw - steps)


@dataclass(frozen=True)
class SignedSquare(Link):
    """For trees that were fitted to the target's square root."""

    name = "signed_square"
    gives_odds = False

    def response(self, raw: Tensor, ops: Arithmetic = NUMPY) -> Tensor:
        return raw * abs(raw)


@dataclass(frozen=True)
class Step(Link):
    """A decision without a degree: 0 or 1."""

    name = "step"

    def logits(self, raw: Tensor, ops: Arithmetic = NUMPY) -> Tensor:
        return (ops.is_positive(raw) * 2 - 1) * CERTAIN

    def response(self, raw: Tensor, ops: Arithmetic = NUMPY) -> Tensor:
        return ops.is_positive(raw)


def _log_shares(probabilities: np.ndarray) -> np.ndarray:
    return kernels.log_of(np.maximum(probabilities, 10 * np.finfo(float).eps))


@dataclass(frozen=True)
class Logit(Link):
    """Each output has a probability of its own."""

    name = "logit"
    scale: float = 1.0  # the log-odds for each unit of raw score

    def logits(self, raw: Tensor, ops: Arithmetic = NUMPY) -> Tensor:
        return raw if self.scale == 1 else raw * self.scale

    def response(self, raw: Tensor, ops: Arithmetic = NUMPY) -> Tensor:
        return ops.sigmoid(self.logits(raw, ops))

    def to_raw(self, predictions: np.ndarray) -> np.ndarray:
        logs = _log_shares(predictions)
        return (logs[1:] - logs[:1]) / self.scale


@dataclass(frozen=True)
class Softmax(Link):
    name = "softmax"
    centred: bool = False  # whether the scores that users see sum to zero

    def decision(self, raw: Tensor, ops: Arithmetic = NUMPY) -> Tensor:
        return raw - ops.mean(raw) if self.centred else raw

    def to_raw(self, predictions: np.ndarray) -> np.ndarray:
        logs = _log_shares(predictions)
        return logs - logs.mean(axis=0)


@dataclass(frozen=True)
class OneAgainstRest(Link):
    """Each output is a class's log-odds against the rest. Their probabilities are normalised."""

    name = "one_against_rest"

    def logits(self, raw: Tensor, ops: Arithmetic = NUMPY) -> Tensor:
        return ops.negative_part(raw) - ops.log(ops.exp(-abs(raw)) + 1) if len(raw) > 1 else raw


@dataclass(frozen=True)
class MeanScores(Link):
    """The stages' weighted mean, as in SAMME.R. Its logits are scaled as in scikit-learn."""

    name = "mean_scores"
    total: float = 1.0  # the sum of the sizes of the stages' votes or learning rates

    def decision(self, raw: Tensor, ops: Arithmetic = NUMPY) -> Tensor:
        return raw / self.total

    def logits(self, raw: Tensor, ops: Arithmetic = NUMPY) -> Tensor:
        return self.decision(raw, ops) / max(len(raw) - 1, 1)

    def after(self, scales: ArrayLike) -> Link:
        return type(self)(float(np.abs(scales).sum()) or 1.0)


@dataclass(frozen=True)
class Votes(MeanScores):
    """Discrete AdaBoost's mean of votes, scaled as scikit-learn scales it."""

    name = "votes"

    def decision(self, raw: Tensor, ops: Arithmetic = NUMPY) -> Tensor:
        share, n = raw / self.total, len(raw)
        scores = share * 2 if n == 1 else (share * n - 1) / (n - 1)
        return ops.round(scores * 1e14) / 1e14  # so that votes which tie do so exactly
