"""Any scikit-learn estimator as the base learner.

Its predictions are presented to the rules as leaves: one for each class that it can predict, or
one for each row.
"""

from dataclasses import dataclass, field

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from .._data.rows import RowSet
from .._data.table import Table, UserTable
from .._data.targets import Targets
from .._model.ensemble import Ensemble
from .._model.foreign import ForeignEnsemble, Member, positive_share, predict_numbers, user_rows
from .._model.forest import Forest
from .._model.stage import Stage
from .._sklearn import take_rows
from .plan import Plan
from .rules.adaboost import MedianRule, ReweightingRule
from .rules.base import Rule


@dataclass
class ForeignStage(Stage):
    members: list[Member] = field(default_factory=list)

    def class_shares(self) -> np.ndarray:
        return self.totals[:, 1:]


class ForeignLearner:
    fingerprint = ""  # what its columns mean is for the base learner to say

    def __init__(self, plan: Plan, rows: RowSet, earlier: Ensemble | None) -> None:
        self.X, self.estimator = rows.X, plan.base_learner
        self.training_rows = self.X, None
        self.reading = "mean" if plan.rule in ("logit", "median") else plan.rule
        self.classes = None if rows.labels is None else rows.labels.classes
        self.stages = list(earlier.members) if isinstance(earlier, ForeignEnsemble) else []

    def _fit_member(self, rule: Rule, k: int, mask: np.ndarray | None, seed: int) -> Member:
        rng = np.random.default_rng([seed, k])
        estimator = clone(self.estimator)
        seeds = [name for name in sorted(estimator.get_params()) if name.endswith("random_state")]
        estimator.set_params(**{name: int(rng.integers(2**31 - 1)) for name in seeds})
        y, rows = rule.targets.y, None if mask is None else np.flatnonzero(mask)
        if isinstance(rule, MedianRule):
            rows = rng.choice(len(y), len(y), p=rule.weights / rule.weights.sum())
            estimator.fit(take_rows(self.X, rows), y[rows])
            return Member(estimator, self.reading, k)
        if not has_fit_parameter(estimator, "sample_weight"):
            raise ValueError(f"{type(estimator).__name__} doesn't support sample_weight.")
        first, weights = rule.stats[k].T.astype(float)
        if not isinstance(rule, ReweightingRule):
            targets = -first / np.maximum(weights, 1e-300)
        else:
            weights = rule.weights[k] / rule.weights[k].sum()
            targets = first.astype(int) if is_classifier(estimator) else 2 * first - 1
            if self.reading in ("discrete", "samme.r") and self.classes is not None:
                targets = self.classes[y]
        chosen = slice(None) if rows is None else rows
        X = self.X if rows is None else take_rows(self.X, rows)
        estimator.fit(X, targets[chosen], sample_weight=weights[chosen])
        return Member(estimator, self.reading, k, classes=self.classes)

    def _as_leaves(self, member: Member, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's leaf, and totals that give each leaf the member's prediction."""
        if self.reading == "discrete":
            return member.predict_classes(self.X), np.c_[np.ones(n_classes), np.eye(n_classes)]
        if self.reading == "samme.r":
            sums = member.predict_shares(self.X).T
        elif self.reading == "mean":
            predictions = predict_numbers(member.estimator, self.X)
            sums = np.c_[np.ones(len(predictions)), -predictions]
        else:
            positive = positive_share(member.estimator, self.X)
            sums = np.c_[1 - positive, positive]
        return np.arange(len(sums), dtype=np.int32), np.c_[np.ones(len(sums)), sums]

    def fit(self, rule: Rule, number: int, mask: np.ndarray | None, seed: int) -> Stage:
        members = [self._fit_member(rule, k, mask, seed) for k in range(rule.n_trees)]
        leaves, totals = zip(*(self._as_leaves(m, rule.n_classes) for m in members), strict=True)
        joined = np.concatenate(totals)
        sizes, unknown = [len(part) for part in totals], np.full(len(joined), np.nan)
        forest = Forest.of_leaves(sizes, joined[:, 0], unknown)
        return ForeignStage(number, forest, joined, np.stack(leaves), mask, members=members)

    def keep(self, stage: Stage) -> None:
        assert isinstance(stage, ForeignStage)
        for member in stage.members:
            member.scale = stage.scale
        self.stages.append(stage.members)

    def ensemble(
        self, baseline: np.ndarray, scales: np.ndarray, median_votes: np.ndarray | None
    ) -> ForeignEnsemble:
        return ForeignEnsemble(baseline, scales, median_votes, list(self.stages))

    def prepare(self, table: Table, rows: np.ndarray | None) -> UserTable:
        return user_rows(table, rows)

    def fingerprint_of(self, rows: UserTable, targets: Targets) -> str:
        return self.fingerprint

    def add_stage(self, stage: Stage, rows: UserTable, raw: np.ndarray) -> None:
        for member in self.stages[-1]:
            member.add(rows, raw)
