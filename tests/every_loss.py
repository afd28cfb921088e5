"""Every pairing of an estimator and a loss, and the score that each is judged by."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from auto_table import BriefClassifier, BriefRegressor
from scipy.special import huber
from sklearn import metrics
from sklearn.base import is_classifier

import fastboost as fb
from fastboost import compat

squared, absolute = metrics.mean_squared_error, metrics.mean_absolute_error


def pinball(quantile):
    return partial(metrics.mean_pinball_loss, alpha=quantile)


def deviance(power):
    return partial(metrics.mean_tweedie_deviance, power=power)


def unit_huber(y, predicted):
    return huber(1, y - predicted).mean()


def log_loss(y, probabilities):
    return -np.log(probabilities[np.arange(len(y)), y]).mean()


def error_rate(y, probabilities):
    return np.mean(probabilities.argmax(axis=1) != y)


class OwnAbsoluteError:
    def loss(self, y, raw):
        return np.abs(raw - y)

    def gradient(self, y, raw):
        return np.sign(raw - y)


class OwnPowerLoss:
    """Smooth, symmetric and without a unit of its own."""

    def loss(self, y, raw):
        return np.abs(raw - y) ** 3 / 3

    def gradient(self, y, raw):
        return np.abs(raw - y) * (raw - y)


@dataclass
class Learner:
    make: Callable
    score: Callable
    log_link: bool = False
    needs_positive: bool = False
    fixed_delta: bool = False  # which is in the unit of y
    takes_quantiles: bool = False  # whether any step needs a median or another quantile
    # A search ends beside a corner of the loss, and rounding decides on which side.
    exact: bool = True
    mirror: str | None = None  # the learner that fits -y as this one fits y, if it is another


def regressors(family, make, losses):
    """`losses` has the parameters for each kind of loss that the family offers."""
    kinds = {
        "squared": {"score": squared},
        "absolute": {"score": absolute, "takes_quantiles": True},
        "own absolute": {"score": absolute, "takes_quantiles": True, "exact": False},
        "own power": {"score": squared},
        "huber": {"score": unit_huber, "takes_quantiles": True},
        "fixed huber": {"score": unit_huber, "takes_quantiles": True, "fixed_delta": True},
        "fair": {"score": unit_huber, "fixed_delta": True},
        "pseudo huber": {"score": unit_huber, "fixed_delta": True},
        "expectile": {"score": squared},
        "low": {"score": pinball(0.25), "takes_quantiles": True, "mirror": f"{family} high"},
        "high": {"score": pinball(0.75), "takes_quantiles": True, "mirror": f"{family} low"},
        "poisson": {"score": deviance(1), "log_link": True},
        "tweedie": {"score": deviance(1.5), "log_link": True},
        "gamma": {"score": deviance(2), "log_link": True, "needs_positive": True},
    }
    return {
        f"{family} {kind}": Learner(partial(make, **parameters), **kinds[kind])
        for kind, parameters in losses.items()
    }


# The penalties that LightGBM and XGBoost have by default are in the unit of the weights.
LIGHTGBM = {"min_child_weight": 0, "verbose": -1}
XGBOOST = {"min_child_weight": 0, "reg_lambda": 0, "max_depth": 3}
DART = {"drop_rate": 0.2, "learning_rate": 0.3}
TAMED = {"random_thresholds": True, "path_smoothing": 10, "min_samples_bin": 5}
FOREST = {"forest": True, "subsample": 0.7}

REGRESSORS = {
    **regressors(
        "hist",
        fb.HistGradientBoostingRegressor,
        {
            "squared": {},
            "absolute": {"loss": "absolute_error"},
            "own absolute": {"loss": OwnAbsoluteError()},
            "own power": {"loss": OwnPowerLoss()},
            "huber": {"loss": "huber"},
            "fixed huber": {"loss": "huber", "huber_delta": 1.0},
            "fair": {"loss": "fair"},
            "pseudo huber": {"loss": "pseudo_huber"},
            "expectile": {"loss": "expectile", "quantile": 0.5},
            "low": {"loss": "quantile", "quantile": 0.25},
            "high": {"loss": "quantile", "quantile": 0.75},
            "poisson": {"loss": "poisson"},
            "tweedie": {"loss": "tweedie"},
            "gamma": {"loss": "gamma"},
        },
    ),
    **regressors("tamed", partial(fb.HistGradientBoostingRegressor, **TAMED), {"squared": {}}),
    **regressors("auto", BriefRegressor, {"squared": {}, "poisson": {"loss": "poisson"}}),
    **regressors("dart", partial(fb.HistGradientBoostingRegressor, **DART), {"squared": {}}),
    **regressors(
        "forest",
        partial(fb.HistGradientBoostingRegressor, **FOREST),
        {"squared": {}, "poisson": {"loss": "poisson"}},
    ),
    **regressors(
        "gradient",
        fb.GradientBoostingRegressor,
        {
            "squared": {},
            "absolute": {"loss": "absolute_error"},
            "huber": {"loss": "huber"},
            "low": {"loss": "quantile", "alpha": 0.25},
            "high": {"loss": "quantile", "alpha": 0.75},
        },
    ),
    **regressors(
        "lgbm",
        partial(compat.LGBMRegressor, **LIGHTGBM),
        {
            "squared": {},
            "absolute": {"objective": "regression_l1"},
            "fixed huber": {"objective": "huber"},
            "fair": {"objective": "fair"},
            "low": {"objective": "quantile", "alpha": 0.25},
            "high": {"objective": "quantile", "alpha": 0.75},
            "poisson": {"objective": "poisson"},
            "tweedie": {"objective": "tweedie"},
            "gamma": {"objective": "gamma"},
        },
    ),
    **regressors(
        "xgb",
        partial(compat.XGBRegressor, **XGBOOST),
        {
            "squared": {},
            "absolute": {"objective": "reg:absoluteerror"},
            "low": {"objective": "reg:quantileerror", "quantile_alpha": 0.25},
            "high": {"objective": "reg:quantileerror", "quantile_alpha": 0.75},
            "poisson": {"objective": "count:poisson"},
            "tweedie": {"objective": "reg:tweedie"},
            "gamma": {"objective": "reg:gamma"},
        },
    ),
    **{
        f"adaboost {loss}": Learner(partial(fb.AdaBoostRegressor, loss=loss), squared)
        for loss in ("linear", "square", "exponential")
    },
}

CLASSIFIERS = {
    "hist log": Learner(fb.HistGradientBoostingClassifier, log_loss),
    "auto log": Learner(BriefClassifier, log_loss),
    "forest log": Learner(partial(fb.HistGradientBoostingClassifier, **FOREST), log_loss),
    "hist vectors": Learner(
        partial(fb.HistGradientBoostingClassifier, vector_leaves=True), log_loss
    ),
    "gradient log": Learner(fb.GradientBoostingClassifier, log_loss),
    "gradient exponential": Learner(
        partial(fb.GradientBoostingClassifier, loss="exponential"), log_loss
    ),
    "adaboost discrete": Learner(fb.AdaBoostClassifier, error_rate),
    "adaboost real": Learner(partial(fb.AdaBoostClassifier, algorithm="real"), log_loss),
    "adaboost gentle": Learner(partial(fb.AdaBoostClassifier, algorithm="gentle"), log_loss),
    "adaboost samme.r": Learner(partial(fb.AdaBoostClassifier, algorithm="SAMME.R"), error_rate),
    "logitboost": Learner(fb.LogitBoostClassifier, log_loss),
    "lgbm log": Learner(partial(compat.LGBMClassifier, **LIGHTGBM), log_loss),
    "xgb log": Learner(partial(compat.XGBClassifier, **XGBOOST), log_loss),
}
LEARNERS = REGRESSORS | CLASSIFIERS


def build(name, stages=None, **parameters):
    model = LEARNERS[name].make(**{"random_state": 0, "n_jobs": 1, **parameters})
    if stages is not None and not hasattr(model, "effort"):
        model.set_params(**{"max_iter" if hasattr(model, "max_iter") else "n_estimators": stages})
    return model


def predictions(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def held_out_loss(name, model, X, y):
    return LEARNERS[name].score(y, predictions(model, X))
