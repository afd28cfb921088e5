"""Training: each estimator, loss, option and input container."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse
from sklearn import metrics

import fastboost

from . import common, tables
from .common import COLUMNS, HELD_OUT, SIZES, dense, estimator

# Each one's class, its table's number of classes, and its parameters.
ESTIMATORS = {
    "hist binary": ("HistGradientBoostingClassifier", 2, {}),
    "hist multiclass": ("HistGradientBoostingClassifier", 5, {}),
    "hist vector leaves": ("HistGradientBoostingClassifier", 5, {"vector_leaves": True}),
    "hist regression": ("HistGradientBoostingRegressor", 0, {}),
    "gradient binary": ("GradientBoostingClassifier", 2, {}),
    "gradient exponential": ("GradientBoostingClassifier", 2, {"loss": "exponential"}),
    "gradient regression": ("GradientBoostingRegressor", 0, {}),
    "adaboost discrete": ("AdaBoostClassifier", 2, {}),
    "adaboost multiclass": ("AdaBoostClassifier", 5, {}),
    "adaboost real": ("AdaBoostClassifier", 2, {"algorithm": "real"}),
    "adaboost gentle": ("AdaBoostClassifier", 2, {"algorithm": "gentle"}),
    "adaboost regression": ("AdaBoostRegressor", 0, {}),
    "logitboost": ("LogitBoostClassifier", 2, {}),
}
# Each one's parameters, and the metric that it minimises.
LOSSES = {
    "absolute_error": ({}, metrics.mean_absolute_error),
    "huber": ({}, metrics.mean_absolute_error),
    "quantile": ({"quantile": 0.9}, lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.9)),
    "pseudo_huber": ({}, metrics.mean_absolute_error),
    "smooth_absolute_error": ({}, metrics.mean_absolute_error),
    "squared_log_error": ({}, metrics.mean_squared_log_error),
    "poisson": ({}, metrics.mean_poisson_deviance),
    "gamma": ({}, metrics.mean_gamma_deviance),
    "tweedie": (
        {"tweedie_power": 1.5},
        lambda y, p: metrics.mean_tweedie_deviance(y, p, power=1.5),
    ),
}
OPTIONS = {
    "early stopping": {"early_stopping": True},
    "exact search": {"split_search": "exact"},
    "row sampling": {"subsample": 0.5},
    "gradient sampling": {"subsample": 0.2, "sampling": "gradient"},
    "columns for each tree": {"max_features_per_tree": 0.3},
    "column sampling": {"max_features": 0.5},
    "monotone": {"monotonic_cst": [1, -1] + [0] * (COLUMNS - 2)},
    "interactions": {"interaction_cst": "pairwise"},
    "class weights": {"class_weight": {0: 1, 1: 2}},
    "random thresholds": {"random_thresholds": True},
    "path smoothing": {"path_smoothing": 50},
    "rows in a bin": {"min_samples_bin": 100},
    "dart": {"drop_rate": 0.1},
    "forest": {"forest": True, "subsample": 0.63},
    "parallel trees": {"parallel_trees": 2, "subsample": 0.8},
    "255 leaves": {"max_leaf_nodes": 255},
    "1023 bins": {"max_bins": 1023},
    "2 threads": {"n_jobs": 2},
}
NAMES = [f"x{j}" for j in range(COLUMNS)]
CONTAINERS = {
    "float64": lambda X: X.astype(np.float64),
    "fortran": np.asfortranarray,
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "polars": lambda X: pl.from_numpy(X, NAMES),
    "arrow": lambda X: pa.table(list(X.T), NAMES),
    "csr": lambda X: sparse.csr_array(np.where(X > 1, X, 0)),
    "csc": lambda X: sparse.csc_array(np.where(X > 1, X, 0)),
}
TABLES = {
    "categorical": tables.categorical,
    "word counts": lambda n_rows: tables.word_counts(n_rows, 10_000, per_row=20),
    "mostly zero": lambda n_rows: tables.mostly_zero(n_rows, 100),
    "wide": lambda n_rows: tables.dense(n_rows, 200),
}


class Estimators(common.Fitting):
    param_names = ["estimator", "rows"]
    params = [list(ESTIMATORS), SIZES]

    def setup(self, case, n_rows):
        name, classes, parameters = ESTIMATORS[case]
        self.prepare(estimator(name, **parameters), *dense(n_rows, classes))


class Ranker(common.Fitting):
    param_names = ["loss", "rows"]
    params = [["lambdarank", "pairwise", "lambdamap", "xendcg"], SIZES]
    query_rows = 50

    def setup(self, loss, n_rows):
        self.prepare(estimator("HistGradientBoostingRanker", loss=loss), *dense(n_rows, 5))
        self.fit_arguments = {"qid": np.arange(n_rows) // self.query_rows}

    def loss(self):
        by_query = np.reshape(
            [self.y_test, self.model.predict(self.X_test)], (2, -1, self.query_rows)
        )
        return 1 - metrics.ndcg_score(*by_query, k=10)


class Survival(common.Fitting):
    param_names = ["loss", "rows"]
    params = [["cox", "aft"], SIZES]

    def setup(self, loss, n_rows):
        X, y = dense(n_rows, 0)
        self.prepare(estimator("HistGradientBoostingSurvival", loss=loss), X, tables.censored(y))

    def loss(self):
        return 1 - self.model.score(self.X_test, self.y_test)


class Losses(common.Fitting):
    """Those that `Estimators` leaves out."""

    param_names = ["loss", "rows"]
    params = [list(LOSSES), SIZES]

    def setup(self, loss, n_rows):
        parameters, self.metric = LOSSES[loss]
        model = estimator("HistGradientBoostingRegressor", loss=loss, **parameters)
        X, y = dense(n_rows, 0)
        self.prepare(model, X, np.exp(y / 2))

    def loss(self):
        return self.metric(self.y_test, self.model.predict(self.X_test))


class Options(common.Fitting):
    param_names = ["option", "rows"]
    params = [list(OPTIONS), SIZES]

    def setup(self, option, n_rows):
        self.prepare(estimator("HistGradientBoostingClassifier", **OPTIONS[option]), *dense(n_rows))


class Containers(common.Fitting):
    """With few stages, so that reading the table dominates."""

    param_names = ["container", "rows"]
    params = [list(CONTAINERS), SIZES]

    def setup(self, container, n_rows):
        self.prepare(estimator("HistGradientBoostingClassifier", stages=3), *dense(n_rows))
        self.X, self.X_test = map(CONTAINERS[container], (self.X, self.X_test))


class Tables(common.Fitting):
    param_names = ["table", "rows"]
    params = [list(TABLES), [2_000, 50_000]]

    def setup(self, table, n_rows):
        self.prepare(estimator("HistGradientBoostingClassifier"), *TABLES[table](n_rows + HELD_OUT))


class SelfTuning(common.Fitting):
    param_names = ["effort", "classes"]
    params = [["quick", "standard"], [0, 2, 5]]

    def setup(self, effort, classes):
        kind = getattr(fastboost, "AutoBoostClassifier" if classes else "AutoBoostRegressor", None)
        if kind is None:
            raise NotImplementedError
        model = kind(effort=effort, progress=False, n_jobs=1, random_state=0)
        self.prepare(model, *dense(SIZES[0], classes))
