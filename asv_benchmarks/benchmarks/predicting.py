"""Using a fitted model: predictions and SHAP values, by the size of the batch."""

from functools import cache

from .common import Benchmark, dense, estimator
from .fitting import CONTAINERS, ESTIMATORS

MODELS = ["hist binary", "hist multiclass", "adaboost discrete"]


@cache
def fitted(case, container="float64"):
    """A model of 100 stages, and the table that it learnt the start of."""
    name, classes, parameters = ESTIMATORS[case]
    X, y = dense(100_000, classes)
    return estimator(name, 100, **parameters).fit(CONTAINERS[container](X[:5_000]), y[:5_000]), X


class Predict(Benchmark):
    param_names = ["estimator", "rows"]
    params = [[*MODELS, "adaboost regression"], [1, 100, 100_000]]

    def setup(self, case, n_rows, container="float64"):
        self.model, X = fitted(case, container)
        self.X = CONTAINERS[container](X[:n_rows])
        self.model.predict(CONTAINERS[container](X[:1]))  # the first call fills caches

    def time_predict(self, *_):
        self.model.predict(self.X)

    def peakmem_predict(self, *_):
        self.model.predict(self.X)


class PredictContainers(Predict):
    param_names = ["container", "rows"]
    params = [["pandas", "polars", "arrow", "csr"], [1, 100_000]]

    def setup(self, container, n_rows):
        super().setup("hist binary", n_rows, container)


class Shap(Benchmark):
    param_names = ["estimator", "rows"]
    params = [MODELS, [1, 100, 5_000]]

    def setup(self, case, n_rows):
        self.model, X = fitted(case)
        self.X, self.background = X[:n_rows], X[-100:]

    def time_shap_values(self, *_):
        self.model.shap_values(self.X)

    def peakmem_shap_values(self, *_):
        self.model.shap_values(self.X)

    def time_interaction_values(self, *_):
        self.model.shap_interaction_values(self.X)

    def time_against_a_background(self, *_):
        self.model.shap_values(self.X, self.background)

    def time_partial_dependence(self, *_):
        self.model.partial_dependence(self.X, [0, 1])
