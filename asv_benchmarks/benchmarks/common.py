"""What the benchmarks share. Models use one thread, whose time varies least on shared machines."""

from abc import ABC, abstractmethod
from functools import cache

from sklearn.base import is_classifier
from sklearn.metrics import log_loss, mean_squared_error

import fastboost

from . import tables

SIZES = [2_000, 200_000]
COLUMNS = 20
STAGES = 20
HELD_OUT = 10_000


class Benchmark:
    """Two rounds of five samples, enough for asv's rank test to tell two commits apart."""

    rounds = 2
    repeat = 5
    timeout = 300


class Fitting(Benchmark, ABC):
    """The time, the peak memory and the held-out loss of one fit."""

    @abstractmethod
    def setup(self, *_):
        """Call `prepare`."""

    def prepare(self, model, X, y):
        self.model = model
        self.X, self.y = X[:-HELD_OUT], y[:-HELD_OUT]
        self.X_test, self.y_test = X[-HELD_OUT:], y[-HELD_OUT:]
        self.fit_arguments = {}

    def fit(self):
        self.model.fit(self.X, self.y, **self.fit_arguments)

    def loss(self):
        if is_classifier(self.model):
            return log_loss(self.y_test, self.model.predict_proba(self.X_test))
        return mean_squared_error(self.y_test, self.model.predict(self.X_test))

    def time_fit(self, *_):
        self.fit()

    def peakmem_fit(self, *_):
        self.fit()

    def track_held_out_loss(self, *_):
        """A loss rather than a score, because asv takes any rise as a regression."""
        self.fit()
        return float(self.loss())

    track_held_out_loss.unit = "loss"


@cache
def dense(n_rows, classes=2):
    """So many rows to train on, followed by the held-out rows."""
    return tables.dense(n_rows + HELD_OUT, COLUMNS, classes)


def estimator(name, stages=STAGES, **parameters):
    if name.startswith("Hist"):
        defaults = {"max_iter": stages, "early_stopping": False}
    else:
        defaults = {"n_estimators": stages}
    return getattr(fastboost, name)(**defaults | {"n_jobs": 1, "random_state": 0} | parameters)
