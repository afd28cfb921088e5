"""How well a classifier's scores fit each row's label. `y` is as `Labels.encode` gives it."""

import numpy as np

from .links import OneAgainstRest, Votes
from .model import Model, by_row


def margins(model: Model, raw: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The lead of each row's own class over the best other. Votes count as shares of them all."""
    scores, n_classes = model.link.decision(raw), max(len(raw), 2)
    if isinstance(model.link, Votes):
        scores = scores * ((n_classes - 1) / n_classes)
    if len(scores) == 1 or y.ndim == 2:
        return by_row((2 * y - 1) * scores)
    is_own = y == np.arange(n_classes)[:, None]
    return scores[y, np.arange(len(y))] - np.where(is_own, -np.inf, scores).max(axis=0)


def adaboost_weights(
    model: Model, raw: np.ndarray, y: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    """Each row's share of the exponential loss, which is the weight that the stages leave it."""
    if len(raw) == 1:
        exponents = (0.5 - y) * raw
    elif isinstance(model.link, OneAgainstRest):
        exponents = (0.5 - (y == np.arange(len(raw))[:, None])) * raw
    else:
        unit = 1 if isinstance(model.link, Votes) else len(raw) - 1
        exponents = raw[None, y, np.arange(len(y))] / -unit
    if weights is not None:
        if not weights.any():
            raise ValueError("sample_weight must contain at least one non-zero number.")
        exponents += np.log(weights, out=np.full(len(y), -np.inf), where=weights > 0)
    losses = np.exp(exponents - exponents.max(axis=1, keepdims=True))
    return by_row(losses / losses.sum(axis=1, keepdims=True))
