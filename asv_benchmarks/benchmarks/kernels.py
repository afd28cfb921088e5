"""The steps of a fit, each alone. These use private interfaces, and change with them."""

import numpy as np

from fastboost import _kernels as kernels
from fastboost._data.schema import Schema
from fastboost._data.table import Table
from fastboost._data.targets import Targets
from fastboost._objectives.classification import LogLoss
from fastboost._parallel.threads import Team
from fastboost._training.history import History
from fastboost._training.plan import Plan
from fastboost._training.rules.gradient import NewtonRule
from fastboost._trees.learner import TreeLearner
from fastboost._trees.settings import TreeSettings

from .common import SIZES, Benchmark, dense


class Kernels(Benchmark):
    param_names = ["rows"]
    params = [SIZES]

    def setup(self, n_rows):
        X, y = (array[:n_rows] for array in dense(n_rows))
        self.table = Table(X)
        self.targets = Targets.of(y.astype(np.int32), 2, None, None, Team(1))
        self.schema = Schema.fit(self.table, None, None, self.targets)
        self.rule = NewtonRule(Plan("newton", 0.1, LogLoss()), self.targets, History(0))
        self.rule.start(np.zeros((1, n_rows)))
        self.learner = self.make_learner()
        self.stage = self.learner.fit(self.rule, 0, None, 0)
        self.rule.set_leaves(self.stage)
        self.bins = self.learner.prepare(self.table, None)
        self.values = X[:, 0].astype(np.float64)

    def make_learner(self):
        settings = TreeSettings(max_leaf_nodes=31, min_samples_leaf=20)
        return TreeLearner(self.table, None, self.schema, self.rule, settings)

    def time_find_edges_bin_and_lay_out(self, _):
        self.make_learner()

    def time_bin(self, _):
        self.learner.prepare(self.table, None)

    def time_gradients(self, _):
        self.rule.row_pass(None, with_loss=True)

    def time_grow_tree(self, _):
        self.learner.fit(self.rule, 0, None, 0)

    def time_add_tree(self, _):
        self.learner.add_stage(self.stage, self.bins, self.rule.raw)

    def time_leaf_quantiles(self, _):
        self.targets.quantiles(self.values, 0.5, self.stage.leaves[0], 31)

    def time_exact_sum(self, _):
        self.targets.sum(self.values)

    def time_probabilities(self, _):
        kernels.probabilities(self.rule.raw, 1)
