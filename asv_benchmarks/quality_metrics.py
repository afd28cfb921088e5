"""The scores of the quality race. Each is 0 for a perfect prediction."""

from functools import partial

import numpy as np
from quality_models import CLASS_LOSSES, EXPECTILE, QUANTILES, TWEEDIE_POWER, huber_delta
from scipy.special import huber, pseudo_huber, rel_entr
from scipy.stats import kendalltau
from sklearn import metrics

FLOOR = 1e-7  # of a probability: the same for all, though some libraries predict in float32


def for_each_class(probabilities):
    if probabilities.ndim == 1:
        return np.column_stack([1 - probabilities, probabilities])
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def class_log_loss(y, probabilities):
    return -np.log(np.maximum(for_each_class(probabilities)[np.arange(len(y)), y], FLOOR)).mean()


def error_rate(y, probabilities):
    return np.mean(for_each_class(probabilities).argmax(axis=1) != y)


def share_deviance(y, shares):
    shares = shares.clip(FLOOR, 1 - FLOOR)
    return np.mean(rel_entr(y, shares) + rel_entr(1 - y, 1 - shares))


def fair(delta, residuals):
    sizes = np.abs(residuals) / delta
    return delta**2 * (sizes - np.log1p(sizes))


def expectile_loss(y, predicted):
    return np.mean(np.where(y > predicted, EXPECTILE, 1 - EXPECTILE) * (y - predicted) ** 2)


def squared_log_error(y, predicted):
    """Log1p is undefined from -1 down, so such predictions are raised as XGBoost raises them."""
    return np.mean((np.log1p(np.maximum(predicted, 1e-6 - 1)) - np.log1p(y)) ** 2)


def discordance(times, risks):
    """The share of the pairs that are in the wrong order."""
    return (1 + np.nan_to_num(kendalltau(times, risks).statistic)) / 2


METRICS = {
    "absolute": metrics.mean_absolute_error,
    "expectile": expectile_loss,
    "squared_log": squared_log_error,
    "percentage": lambda y, predicted: np.mean(np.abs(y - predicted) / np.maximum(np.abs(y), 1)),
    "cross_entropy": share_deviance,
    "cox": discordance,
    "aft": lambda times, predicted: np.mean(np.log(predicted / times) ** 2),
    **{loss: partial(metrics.mean_pinball_loss, alpha=level) for loss, level in QUANTILES.items()},
    **{
        loss: partial(metrics.mean_tweedie_deviance, power=power)
        for loss, power in {
            "squared": 0,
            "poisson": 1,
            "tweedie": TWEEDIE_POWER,
            "gamma": 2,
        }.items()
    },
}
WITH_DELTA = {"huber": huber, "pseudo_huber": pseudo_huber, "fair": fair}


def metric(family, loss, table):
    """The loss that is fitted, as a function of the test rows' targets and predictions."""
    if loss in CLASS_LOSSES:
        # AdaBoost's probabilities are not meant to be calibrated, and the hinge gives none.
        return error_rate if family == "adaboost" or loss == "hinge" else class_log_loss
    if loss in WITH_DELTA:
        return lambda y, predicted: WITH_DELTA[loss](huber_delta(table.y), y - predicted).mean()
    return METRICS[loss]
