"""How training scales with threads, up to the cores that the machine has."""

import joblib

from . import common, tables

# Each one's table, and its parameters.
CASES = {
    "31 leaves": (lambda: tables.dense(800_000, 28), {}),
    "255 leaves": (lambda: tables.dense(800_000, 28), {"max_leaf_nodes": 255}),
    "7 classes": (lambda: tables.dense(100_000, 28, classes=7), {}),
    "word counts": (lambda: tables.word_counts(200_000, 20_000), {}),
    "small": (lambda: tables.dense(20_000, 20), {"max_iter": 200}),
}


class Threads(common.Benchmark):
    param_names = ["case", "threads"]
    params = [list(CASES), [1, 2, 4, 8, 16, 32, 64]]

    def setup(self, case, n_threads):
        if n_threads > joblib.cpu_count():
            raise NotImplementedError  # which asv takes as a skip
        make_table, parameters = CASES[case]
        self.X, self.y = make_table()
        name = "HistGradientBoostingClassifier"
        self.model = common.estimator(name, n_jobs=n_threads, **parameters)

    def time_fit(self, *_):
        self.model.fit(self.X, self.y)
