"""One fit: another library's settings as a plan, and the loop over its rounds."""

from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from .._data.header import Header, as_table
from .._data.labels import Labels
from .._data.rows import Inputs, RowReader, RowSet
from .._data.times import as_records
from .._estimators.hist_gradient_boosting import (
    HistGradientBoosting,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from .._estimators.ranker import HistGradientBoostingRanker
from .._estimators.survival import HistGradientBoostingSurvival
from .._metrics import Scores
from .._model.links import Identity
from .._model.model import Model
from .._parallel.threads import Team, thread_count
from .._sklearn import check_parameters
from .._training.dropout import Dropout
from .._training.history import History
from .._training.plan import Plan
from .._training.trainer import Trainer
from ._goals import Goal
from ._measures import Measure, Result
from ._options import Options
from ._reading import Data, Reader

Results = dict[str, list[Result]]  # for each evaluation set
ESTIMATORS: dict[str, type[HistGradientBoosting]] = {
    "regression": HistGradientBoostingRegressor,
    "classification": HistGradientBoostingClassifier,
    "ranking": HistGradientBoostingRanker,
    "survival": HistGradientBoostingSurvival,
}


class Session(Protocol):
    """Runs a library's callbacks."""

    rounds_to_keep: int | None

    def after_round(self, n_rounds: int, latest: Results) -> bool:
        """True ends training."""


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
        params["learning_rate"] = self.learning_rate / scale
        for name in params.keys() & {"l2_regularization", "category_l2", "min_hessian"}:
            params[name] /= scale
        for name in ("min_split_gain", "max_leaf_value"):
            params[name] = params[name] and params[name] * scale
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
            trees=replace(plan.trees, **self.settings),
            stages_per_sample=self.bag_rounds,
            baseline=None if start is None else np.ravel(start),
            offset_replaces_baseline=self.offset_replaces_start,
            curvature=goal.curvature,
        )


def train(
    recipe: Recipe,
    reader: Reader,
    data: Data,
    eval_sets: dict[str, Data],
    session: Session,
    earlier: HistGradientBoosting | None,
) -> HistGradientBoosting:
    """Return a fitted estimator of ours."""
    goal, model = recipe.goal, None if earlier is None else earlier._fitted()
    last = recipe.n_rounds + (0 if model is None else model.n_stages)
    estimator = recipe.estimator(data.group is not None, last)
    rows, others = _read_sets(goal, reader, data, eval_sets, model, estimator.n_jobs)
    plan = recipe.plan(estimator, rows)
    assert plan.objective is not None
    n_outputs = plan.objective.n_outputs(rows.targets)
    for each in (rows, *others.values()):
        if each.targets.offset is not None and len(each.targets.offset) != n_outputs:
            raise ValueError(f"init_score or base_margin must have {n_outputs} column(s).")
    if earlier is None:
        history = estimator._starting_point()[1]
    else:
        history = History(earlier._history.seed, fingerprints=dict(earlier._history.fingerprints))

    trainer = Trainer(plan, rows, history, model and replace(model, link=plan.objective.link))
    watched = {name: trainer.watch(each) for name, each in others.items()}
    while trainer.n_stages < last:
        trainer.rule.learning_rate = recipe.learning_rate / goal.curvature
        trainer.step()
        latest: Results = {}
        for name, rows_so_far in watched.items():
            scores = Scores(rows_so_far.targets, rows_so_far.raw, goal.link)
            latest[name] = [result for measure in recipe.measures for result in measure(scores)]
        if session.after_round(trainer.n_stages, latest):
            break

    model, history = trainer.result(session.rounds_to_keep)
    # The libraries predict from some of DART's rounds with the weights that those have at the end.
    model = replace(model, ensemble=model.trees.without_drops())
    labels = reader.labels if goal.task == "classification" else None
    if goal.is_written:
        model = replace(model, link=Identity(), labels=None)
    elif labels and (labels.multilabel or len(labels.classes) == goal.n_classes):
        model = replace(model, labels=labels)
    return estimator._adopt(model, history)


def _read_sets(
    goal: Goal,
    reader: Reader,
    data: Data,
    eval_sets: dict[str, Data],
    earlier: Model | None,
    n_jobs: int | None,
) -> tuple[RowSet, dict[str, RowSet]]:
    table = as_table(data.X)
    row_reader = RowReader(
        replace(Header.of(table) if earlier is None else earlier.header, missing=reader.missing),
        Team(thread_count(n_jobs, table.n_cells)),
        classifies=goal.n_classes > 0,
        several=not goal.n_classes,
        ranks=data.group is not None,
        labels=Labels(np.arange(goal.n_classes)) if goal.n_classes else None,
        reads_times=data.bounds is not None,
    )

    def read(rows: Data, X: object, weights: np.ndarray | None, prefix: str = "") -> RowSet:
        if data.offset is not None and rows.offset is None:
            raise ValueError(f"X has an init_score or base_margin, but {prefix}was not provided.")
        qid = None if rows.group is None else rows.qid
        y = rows.y.T if rows.bounds is None else as_records(rows.bounds)
        return row_reader.read(Inputs(X, y, weights, rows.offset, qid, prefix), as_table)

    weights = None if goal.applies_weights else data.weights
    if goal.row_factors is not None:
        weights = goal.row_factors * (1 if weights is None else weights)
    rows = read(data, table, weights)
    return rows, {name: read(s, s.X, s.weights, f"{name}'s ") for name, s in eval_sets.items()}
