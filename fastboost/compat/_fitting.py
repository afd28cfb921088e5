"""Another library's settings for one fit, as a plan."""

from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._data.rows import RowSet
from .._estimators.hist_gradient_boosting import (
    HistGradientBoosting,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from .._estimators.ranker import HistGradientBoostingRanker
from .._estimators.survival import HistGradientBoostingSurvival
from .._sklearn import check_parameters
from .._training.dropout import Dropout
from .._training.plan import Plan, Sampler
from ._goals import Goal
from ._measures import Measure
from ._options import Options

ESTIMATORS: dict[str, type[HistGradientBoosting]] = {
    "regression": HistGradientBoostingRegressor,
    "classification": HistGradientBoostingClassifier,
    "ranking": HistGradientBoostingRanker,
    "survival": HistGradientBoostingSurvival,
}


@dataclass
class Recipe:
    """One fit, in the other library's units."""

    goal: Goal
    n_rounds: int
    learning_rate: float  # callbacks may change it
    params: dict[str, Any]  # of our estimator
    settings: dict[str, Any]  # of TreeSettings, where our estimator has no parameter
    bag_rounds: int = 1  # for which a uniform sample of rows is kept
    measures: list[Measure] = field(default_factory=list)
    offset_replaces_start: bool = False
    dropout: Dropout | None = None
    sampler: Sampler | None = None  # these two are as in a Plan
    needs_splits: bool = False

    @property
    def averages(self) -> bool:
        return self.params.get("forest", False)

    def change(self, options: Options) -> None:
        """What a callback may change during training."""
        rate = options.number("learning_rate", self.learning_rate)
        self.learning_rate = self.learning_rate if self.averages else rate
        options.refuse_rest((), {})

    def estimator(self, ranks: bool, n_stages: int) -> HistGradientBoosting:
        """The unfitted estimator of ours that comes closest.

        Under a user's function, that is a regressor of the raw scores.
        """
        params, scale = {**self.params, **self.goal.params}, self.goal.curvature
        # Multiplying every Hessian by a constant is the same as rescaling these parameters.
        params["learning_rate"] = self.learning_rate / scale or 1e-300  # each round sets its own
        for name in params.keys() & {"l2_regularization", "category_l2", "min_hessian"}:
            params[name] /= scale
        for name in ("min_split_gain", "max_leaf_value"):
            params[name] = params[name] and params[name] * scale
        if (steepness := self.goal.steepness) != 1:
            params["l1_regularization"] /= steepness
            params["min_split_gain"] /= steepness**2
        if (dropout := self.dropout) is not None:
            params |= {"drop_rate": dropout.rate, "skip_drop": dropout.skip}
            params |= {"max_drop": dropout.most, "drop_normalization": dropout.normalization}
        kind = ESTIMATORS["ranking" if ranks else self.goal.task]
        return kind(**params, max_iter=n_stages, early_stopping=False)

    def plan(self, estimator: HistGradientBoosting, rows: RowSet) -> Plan:
        check_parameters(estimator)
        plan, goal = estimator._plan(rows, None, stops_early=False), self.goal
        objective = goal.objective or plan.objective
        assert objective is not None
        start, n_outputs = goal.start, objective.n_outputs(rows.targets)
        start = start(objective, rows.targets) if callable(start) else start
        if np.size(start) not in (1, n_outputs):
            raise ValueError(f"base_score must have one value, or {n_outputs}.")
        if self.averages or (self.n_rounds == 1 and plan.parallel_trees > 1):
            # The libraries' random forests take one whole Newton step, on which nothing builds.
            objective = copy(objective)
            objective.max_step = objective.max_leaf_value = np.inf
        return replace(
            plan,
            objective=objective,
            dropout=self.dropout,
            sampler=self.sampler,
            needs_splits=self.needs_splits,
            trees=replace(plan.trees, **self.settings),
            stages_per_sample=self.bag_rounds,
            baseline=None if start is None else np.ravel(start),
            offset_replaces_baseline=self.offset_replaces_start,
            curvature=goal.curvature,
        )
