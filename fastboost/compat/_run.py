"""A fit that goes on a round at a time, as the other libraries' `Booster`s do."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.dataset import Dataset, Source
from .._data.header import Header, as_table
from .._data.labels import Labels
from .._data.rows import Inputs, RowReader, RowSet
from .._data.streaming import Batch
from .._data.table import Table
from .._data.times import as_records
from .._estimators.hist_gradient_boosting import HistGradientBoosting
from .._metrics import Scores
from .._model.links import Identity
from .._model.model import Model
from .._parallel.threads import Team, thread_count
from .._training.history import History
from .._training.refit import refit_leaves
from .._training.trainer import EvaluationSet, Trainer
from ._fitting import Recipe
from ._goals import Derivatives, Goal, from_user
from ._measures import Result
from ._reading import Data, Reader

# From raw scores with a column for each output, to the gradients and the Hessians.
Function = Callable[[np.ndarray], Any]


class Run:
    """Adds rounds to an `earlier` estimator, or to none.

    A trainer only goes forward, under one plan. For anything else, a new one takes over the model,
    which gives the same trees as if it had grown them all.
    """

    def __init__(
        self,
        recipe: Recipe,
        reader: Reader,
        data: Data,
        earlier: HistGradientBoosting | None = None,
    ) -> None:
        self.recipe, self.reader, self.data = recipe, reader, data
        self._watched: dict[Data, EvaluationSet] = {}
        self._supplied: _Supplied | None = None
        if earlier is None:
            self._start(None, self._estimator()._starting_point()[1])
        else:
            self._start(earlier._fitted(), earlier._history)

    @property
    def n_rounds(self) -> int:
        """With those of the earlier estimator."""
        return self._trainer.n_stages

    @property
    def raw(self) -> np.ndarray:
        """The training rows' scores as the objective sees them, with a row for each output."""
        return self._trainer.train.raw

    def _estimator(self, n_rounds: int = 0) -> HistGradientBoosting:
        return self.recipe.estimator(self.data.group is not None, max(n_rounds, 1))

    def _start(self, earlier: Model | None, history: History) -> None:
        estimator, data = self._estimator(), self.data
        goal = self.recipe.goal if self._supplied is None else self._supplied.goal
        table = as_table(data.X, n_jobs=estimator.n_jobs)
        self._row_reader = RowReader(
            _header(table, self.reader, earlier),
            Team(thread_count(estimator.n_jobs, table.n_cells)),
            classifies=goal.n_classes > 0,
            several=not goal.n_classes,
            ranks=data.group is not None,
            labels=Labels(np.arange(goal.n_classes)) if goal.n_classes else None,
            reads_times=data.bounds is not None,
        )
        weights = None if goal.applies_weights else data.weights
        if goal.row_factors is not None:
            weights = goal.row_factors * (1 if weights is None else weights)
        rows = self._read(replace(data, X=table, weights=weights), "")
        plan = replace(self.recipe, goal=goal).plan(estimator, rows)
        assert plan.objective is not None
        _check_offset(rows, plan.objective.n_outputs(rows.targets))
        history = history.for_more_stages()
        earlier = earlier and replace(earlier, link=plan.objective.link)
        self._trainer, self._has_stepped = Trainer(plan, rows, history, earlier), False
        self._watched = {
            each: self._trainer.watch(watched.rows) for each, watched in self._watched.items()
        }

    def _restart(self, n_rounds: int) -> None:
        model, history = self._trainer.result(n_rounds)
        self._start(model if n_rounds else None, history)

    def _read(self, data: Data, prefix: str) -> RowSet:
        if self.data.offset is not None and data.offset is None:
            raise ValueError(f"X has an init_score or base_margin, but {prefix}was not provided.")
        qid = None if data.group is None else data.qid
        y = data.y.T if data.bounds is None else as_records(data.bounds)
        inputs = Inputs(data.X, y, data.weights, data.offset, qid, prefix)
        return self._row_reader.read(inputs, as_table)

    def _read_other(self, data: Data, name: str) -> RowSet:
        rows = self._read(data, f"{name}'s ")
        _check_offset(rows, len(self.raw))
        return rows

    def watch(self, data: Data, name: str) -> None:
        """Keep the scores of some rows up to date. Errors call them by the name."""
        if data not in self._watched:
            if self._has_stepped:
                self._restart(self.n_rounds)
            self._watched[data] = self._trainer.watch(self._read_other(data, name))

    def scores(self, data: Data, name: str = "the data") -> Scores:
        """Those of rows that are not watched are predicted from all rounds."""
        link = self.recipe.goal.link
        if (watched := self._watched.get(data)) is not None:
            return Scores(watched.targets, watched.raw, link)
        rows = self._read_other(data, name)
        return Scores(rows.targets, self._trainer.predict(rows), link)

    def evaluate(self, data: Data, name: str = "the data") -> list[Result]:
        scores = self.scores(data, name)
        return [result for measure in self.recipe.measures for result in measure(scores)]

    def step(self, function: Function | None = None, checked: bool = True) -> bool:
        """Add a round, from a function in place of the objective if one is given.

        Unless `checked`, the function holds for the present scores alone, so it is not asked
        whether the step went too far. Returns whether any tree has a split.
        """
        if function is not None or self._supplied is not None:
            self._supply(function, checked)
        self._trainer.rule.learning_rate = self.recipe.learning_rate / self._trainer.plan.curvature
        self._has_stepped = True
        return self._trainer.step() and self._trainer.has_split

    def _supply(self, function: Function | None, checked: bool) -> None:
        supplied, trainer = self._supplied, self._trainer
        if function is None:
            self._supplied = None
        elif supplied is None or supplied.checked != checked:
            baseline = trainer.model().ensemble.baseline
            self._supplied = _Supplied(function, checked, self.recipe.goal, baseline)
        else:
            if function != supplied.function:
                supplied.function = function
                trainer.rule.start(trainer.train.raw)
            return
        self._restart(self.n_rounds)

    def rollback(self) -> None:
        """Undo the last round."""
        self._restart(max(self.n_rounds - 1, 0))

    def change(self, recipe: Recipe, data: Data | None = None) -> None:
        """Go on under other settings, or on other rows. A new learning rate alone needs no call."""
        self.recipe, self.data = recipe, data or self.data
        self._restart(self.n_rounds)

    def refitted(self, decay: float = 0.0) -> HistGradientBoosting:
        """The estimator so far, whose leaves keep that share and take the rest from these rows."""
        trainer, estimator = self._trainer, self.estimator()
        model = replace(estimator._fitted(), link=trainer.rule.link)
        trees = refit_leaves(trainer.plan, trainer.train.rows, model, decay).ensemble
        model = replace(estimator._fitted(), ensemble=trees)
        return estimator._adopt(model, History(estimator._history.seed))

    def estimator(self, n_rounds: int | None = None) -> HistGradientBoosting:
        """A fitted estimator of ours, with all rounds so far or with the first."""
        goal, labels = self.recipe.goal, self.reader.labels
        model, history = self._trainer.result(n_rounds)
        # The libraries predict from some of DART's rounds with the weights that those have now.
        model = replace(model, ensemble=model.trees.without_drops())
        if goal.is_written:
            model = replace(model, link=Identity(), labels=None)
        elif self._supplied is not None:
            model = replace(model, link=goal.link)
        has_all_classes = labels and (labels.multilabel or len(labels.classes) == goal.n_classes)
        if has_all_classes and goal.task == "classification":
            model = replace(model, labels=labels)
        return self._estimator(model.n_stages)._adopt(model, history)


class _Supplied:
    """A function that stands in for a run's objective, and may be another in each round."""

    def __init__(
        self, function: Function, checked: bool, usual: Goal, baseline: np.ndarray
    ) -> None:
        self.function, self.checked = function, checked
        self.goal = from_user(
            lambda raw: self.function(raw), len(baseline), n_classes=usual.n_classes, start=baseline
        )
        if not checked:
            loss = self.goal.objective
            assert isinstance(loss, Derivatives)
            self.goal.objective = _Unchecked(loss.function, loss.outputs)


@dataclass(eq=False)
class _Unchecked(Derivatives):
    def confirms_step(self, *_: Any) -> bool:
        return True


def _header(table: Table, reader: Reader, earlier: Model | None) -> Header:
    if earlier is None:
        header = Header.of(table, reader.missing)
        return replace(header, sparse_gaps=reader.sparse_gaps, unmarked=reader.unmarked)
    # The earlier trees keep their meaning, so they decide what an absent entry is.
    would_change = table.sparse is not None and reader.missing == 0
    return earlier.header if would_change else replace(earlier.header, missing=reader.missing)


def _check_offset(rows: RowSet, n_outputs: int) -> None:
    if rows.targets.offset is not None and len(rows.targets.offset) != n_outputs:
        raise ValueError(f"init_score or base_margin must have {n_outputs} column(s).")


def binned(
    data: Data, recipe: Recipe, reader: Reader, earlier: HistGradientBoosting | None = None
) -> Data:
    """The same rows as bins, which runs on any parts of them can share."""
    table, params = as_table(data.X, n_jobs=recipe.params["n_jobs"]), recipe.params
    table = _header(table, reader, earlier and earlier._fitted()).read(table)
    batch = Batch(table, None, data.weights)
    X = Dataset(
        Source(lambda: [batch], sample_rows=recipe.settings.get("bin_sample_rows")),
        reference=earlier,
        max_bins=params["max_bins"],
        categorical_features="from_dtype" if earlier else params["categorical_features"],
        n_jobs=params["n_jobs"],
        progress=False,
    )
    X.sample_weight = None  # they have shaped the edges, and each run decides how to apply them
    return replace(data, X=X)
