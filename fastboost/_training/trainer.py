"""The trainer, which every front end steps. It never asks which algorithm it runs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from .. import _kernels as kernels
from .._data import fingerprint
from .._data.new_levels import Extension
from .._data.rows import RowSet
from .._data.schema import Schema
from .._data.table import Table
from .._data.targets import Targets
from .._metrics import Scores
from .._model.ensemble import Ensemble, TreeEnsemble, check_offset, starting_raw, whole_votes
from .._model.links import Link
from .._model.model import Model
from .._model.stage import Stage
from .._trees.learner import TreeLearner
from .foreign import ForeignLearner
from .history import History
from .plan import Plan
from .rules import RULES
from .rules.base import FollowedRows, Rule


class Learner(Protocol):
    """Fits the base learners, and keeps those that the rule accepts."""

    fingerprint: str  # of the training rows' columns

    @property
    def training_rows(self) -> tuple[Any, np.ndarray | None]:
        """Prepared rows, and the positions of the fit's own among them if they are more."""

    def fit(self, rule: Rule, number: int, mask: np.ndarray | None, seed: int) -> Stage: ...

    def keep(self, stage: Stage) -> None: ...

    def ensemble(
        self, baseline: np.ndarray, scales: np.ndarray, median_votes: np.ndarray | None
    ) -> Ensemble:
        """The stages kept so far."""

    def prepare(self, table: Table, rows: np.ndarray | None) -> Any:
        """Other rows, as `add_stage` reads them."""

    def fingerprint_of(self, rows: Any, targets: Targets) -> str:
        """That of the columns of prepared rows."""

    def add_stage(self, stage: Stage, rows: Any, raw: np.ndarray) -> None: ...


def learner_seed(seed: int, number: int) -> int:
    return kernels.derive_seed(seed, 2 * number + 1)


class EvaluationSet:
    """Rows whose raw scores follow the training."""

    def __init__(self, rows: RowSet, raw: np.ndarray, takes_medians: bool = False) -> None:
        self.rows, self.targets, self.raw = rows, rows.targets, raw
        self._medians = kernels.RunningMedians(raw.shape[1]) if takes_medians else None

    def add(self, add_stage: Callable[[np.ndarray], None], votes: np.ndarray | None) -> None:
        """`votes` has those of the stages up to this one, if their median is the score."""
        if self._medians is None or votes is None:
            return add_stage(self.raw)
        self.raw[:] = 0
        add_stage(self.raw)
        vote = whole_votes(votes[[0, -1]])[1]
        self.raw[0] = self._medians.add(self.raw[0], vote, self.targets.team.n_threads)


class Trainer:
    """Adds stages to an `earlier` model, or to none. It writes to `history` as it goes.

    `held` has the rows of the training table that were set aside for validation.
    """

    has_split = False  # whether any of the latest learners has one

    def __init__(
        self,
        plan: Plan,
        rows: RowSet,
        history: History,
        earlier: Model | None = None,
        held: np.ndarray | None = None,
    ) -> None:
        self.plan, self.history, self.team = plan, history, rows.targets.team
        self._earlier = None if earlier is None else earlier.ensemble
        rows = self._with_initial_scores(rows)
        self.rule = RULES[plan.rule](plan, rows.targets, history)
        check_offset(rows.targets.offset, self.rule.n_outputs)
        if earlier is not None:
            self._check_earlier(earlier)
        self._baseline = self._first_score(rows)
        self._lend_first_gradients(rows)
        of_targets = fingerprint.of_targets(rows.targets)
        same_targets = of_targets == history.fingerprints.get("targets")
        self._learner = self._make_learner(rows, held, same_targets)
        if isinstance(self._earlier, TreeEnsemble):
            self.rule.continue_from(self._earlier)
        self._scales = [] if self._earlier is None else self._earlier.scales.tolist()
        self._watched: list[tuple[EvaluationSet, Any]] = []
        self.train = EvaluationSet(rows, self.first_raw(rows))
        found = {"targets": of_targets, "columns": self._learner.fingerprint}
        is_new = not found.items() <= history.fingerprints.items()
        if is_new:
            history.fingerprints = found
            history.restart_stopping()
        self._start(is_new)
        rows.targets.first_gradients = None

    def step(self) -> bool:
        """Add one stage. False if the algorithm can add none."""
        rule, n_parallel = self.rule, self.plan.parallel_trees
        if rule.finished:
            return False
        rule.open_stage(self.n_stages)
        for number in range(self.n_stages * n_parallel, (self.n_stages + 1) * n_parallel):
            self.team.start_stage()
            if (stage := self._fit_learners(number)) is None:
                return False
            rule.advance(stage)
            self._learner.keep(stage)
            for watched, prepared in self._watched:
                watched.add(partial(self._learner.add_stage, stage, prepared), rule.median_votes())
            scale, self.has_split = stage.scale, len(stage.forest.splits) > 0
            self.team.end_stage()
        self._scales.append(scale)
        return True

    def _fit_learners(self, number: int) -> Stage | None:
        """One for each output, with their leaves set; or None if the rule refuses them."""
        rule, seed = self.rule, self.history.seed
        mask = rule.choose_rows(kernels.derive_seed(seed, 2 * number))
        stage = self._learner.fit(rule, number, mask, learner_seed(seed, number))
        if self.plan.needs_splits and not len(stage.forest.splits):
            return None if number else stage
        accepted = rule.set_leaves(stage)
        if not accepted and rule.fall_back(stage):
            stage = self._learner.fit(rule, number, stage.mask, learner_seed(seed, number))
            accepted = rule.set_leaves(stage)
        return stage if accepted else None

    @property
    def n_stages(self) -> int:
        return len(self._scales)

    def watch(self, rows: RowSet) -> EvaluationSet:
        """Keep the raw scores of some rows up to date. Call it before the first step."""
        rows, votes = self._with_initial_scores(rows), self.rule.median_votes()
        watched = EvaluationSet(rows, self.first_raw(rows), votes is not None)
        earlier, n_threads = self._earlier, self.team.n_threads
        before = earlier and earlier.prepare(rows.table, n_threads, rows.chosen)
        if earlier is not None and votes is None:
            earlier.add_as_trained(before, watched.raw, n_threads)
        elif earlier is not None and votes is not None:
            for n in range(earlier.n_stages):
                add = partial(earlier.add_stages, before, range(n, n + 1), n_threads=n_threads)
                watched.add(add, votes[: n + 1])
        prepared = self._learner.prepare(rows.table, rows.chosen)
        self.rule.follow(FollowedRows(watched.raw, before, prepared), partial(self.first_raw, rows))
        self._watched.append((watched, prepared))
        return watched

    def fingerprint(self, rows: EvaluationSet) -> str:
        """That of some rows that are watched."""
        columns = self._learner.fingerprint_of(dict(self._watched)[rows], rows.targets)
        return fingerprint.of_targets(rows.targets) + columns

    def predict(self, rows: RowSet) -> np.ndarray:
        """The present raw scores of rows that are not watched."""
        return self._raw_of(self._with_initial_scores(rows), self.model().ensemble, None)

    def scores(self, rows: EvaluationSet) -> Scores:
        return Scores(rows.targets, rows.raw, self.rule.link.after(self._scales))

    def evaluate(self, metric: Callable[[Scores], float], rows: EvaluationSet) -> float:
        return float(metric(self.scores(rows)))

    def model(self) -> Model:
        """The stages so far. Their trees are not joined until they are used."""
        scales, rows = np.array(self._scales, float), self.train.rows
        ensemble = self._learner.ensemble(self._baseline, scales, self.rule.median_votes())
        if isinstance(ensemble, TreeEnsemble):
            ensemble.trees_per_stage *= self.plan.parallel_trees
            ensemble.reweighting = self.rule.reweighting
        link = self._link(scales, lambda: self.train.raw)
        return Model(rows.header, ensemble, link, rows.labels, self.plan.initial)

    def result(self, n_stages: int | None = None) -> tuple[Model, History]:
        """The model and its history, cut to so many stages if it has more."""
        n_stages = self.n_stages if n_stages is None else min(n_stages, self.n_stages)
        model = self.model().stages(n_stages)
        model = replace(model, ensemble=model.ensemble.settled())
        if n_stages < self.n_stages:
            raw = partial(self._training_raw, model.ensemble)
            model = replace(model, link=self._link(model.ensemble.scales, raw))
        return model, self.history.without_last(self.n_stages - n_stages)

    def _link(self, scales: np.ndarray, raw: Callable[[], np.ndarray]) -> Link:
        """That of a model with these stages. `raw` gives its scores of the training rows."""
        objective = self.plan.objective
        fitted = objective and objective.fitted_link(self.train.targets, raw, len(scales))
        return fitted or self.rule.link.after(scales)

    def _training_raw(self, ensemble: Ensemble) -> np.ndarray:
        self._lend_first_gradients(self.train.rows)
        return self._raw_of(self.train.rows, ensemble, self.train.targets)

    def _raw_of(self, rows: RowSet, ensemble: Ensemble, training: Targets | None) -> np.ndarray:
        raw, stages, n_threads = self.first_raw(rows), range(ensemble.n_stages), self.team.n_threads
        prepared = ensemble.prepare(rows.table, n_threads, rows.chosen, training)
        ensemble.add_stages(prepared, stages, raw, n_threads)
        return raw

    def first_raw(self, rows: RowSet) -> np.ndarray:
        """The raw scores before any stage."""
        offset = rows.targets.offset
        replaced = offset is not None and self.plan.offset_replaces_baseline
        baseline = self._baseline * (not replaced)
        return starting_raw(baseline, rows.targets.n_rows, offset, self.team.n_threads)

    def _with_initial_scores(self, rows: RowSet) -> RowSet:
        if self.plan.initial is None:
            return rows
        scores = self.plan.initial.raw(Table(rows.X))
        return replace(rows, targets=replace(rows.targets, offset=np.ascontiguousarray(scores)))

    def _check_earlier(self, earlier: Model) -> None:
        if earlier.n_outputs != self.rule.n_outputs:
            raise ValueError("With warm_start, the number of outputs cannot change.")
        if type(earlier.link) is not type(self.rule.link):
            raise ValueError(
                "With warm_start, the algorithm or loss cannot change to one whose scores mean "
                "something else."
            )
        if isinstance(earlier.ensemble, TreeEnsemble) != (self.plan.base_learner is None):
            raise ValueError("With warm_start, the base learner cannot change to or from a tree.")

    def _lend_first_gradients(self, rows: RowSet) -> None:
        """To the targets, if any means of levels come from them. An earlier fit's still do."""
        earlier = self._earlier
        columns = earlier.schema.categories.values() if isinstance(earlier, TreeEnsemble) else ()
        if not self.rule.follows_y or any(column.of_gradients for column in columns):
            rows.targets.first_gradients = self.rule.gradients_at(self.first_raw(rows))

    def _make_learner(self, rows: RowSet, held: np.ndarray | None, same_targets: bool) -> Learner:
        if self.plan.base_learner is not None:
            return ForeignLearner(self.plan, rows, self._earlier)
        if not isinstance(earlier := self._earlier, TreeEnsemble):
            categorical = self.plan.categorical_features
            schema = Schema.fit(rows.table, categorical, rows.chosen, rows.targets)
            return self._tree_learner(rows, held, schema, None)
        if extension := Extension.of(earlier.schema, rows.table, rows.chosen, rows.targets):
            # Only their bins can tell whether these are the rows that the schema was made from.
            if same_targets and not extension.has_new_levels:
                learner = self._tree_learner(rows, held, earlier.schema, earlier)
                if learner.fingerprint == self.history.fingerprints.get("columns"):
                    return learner
                del learner  # before another takes as much memory
            self._earlier = earlier = earlier.extended(extension)
        return self._tree_learner(rows, held, earlier.schema, earlier)

    def _tree_learner(
        self, rows: RowSet, held: np.ndarray | None, schema: Schema, earlier: TreeEnsemble | None
    ) -> TreeLearner:
        settings = replace(self.rule.tree_settings(), unused_column=rows.header.offset_column)
        return TreeLearner(rows.table, rows.chosen, schema, self.rule, settings, earlier, held)

    def _first_score(self, rows: RowSet) -> np.ndarray:
        if self._earlier is not None:
            return self._earlier.baseline
        if self.plan.baseline is not None:
            return np.zeros(self.rule.n_outputs) + self.plan.baseline
        if self.plan.offset_replaces_baseline:
            return self.rule.baseline(replace(rows.targets, offset=None))
        return self.rule.baseline(rows.targets)

    def _start(self, on_new_rows: bool) -> None:
        """Bring the rule to where the earlier stages leave it."""
        rule, earlier, train, n_threads = self.rule, self._earlier, self.train, self.team.n_threads
        rows = earlier and earlier.prepare(
            train.rows.table, n_threads, train.rows.chosen, train.targets
        )
        first_raw = partial(self.first_raw, train.rows)
        rule.follow(FollowedRows(train.raw, rows, *self._learner.training_rows), first_raw)
        if earlier is None:
            return rule.start(train.raw)
        if not rule.replays:
            earlier.add_as_trained(rows, train.raw, n_threads)
            rule.start(train.raw)
        else:
            self._replay(earlier, rows)
        if on_new_rows:
            rule.forget_earlier_rows()

    def _replay(self, earlier: Ensemble, rows: Any) -> None:
        history, before = self.history, self.history.copy()
        for record in (history.votes, history.errors, history.train_scores):
            record.clear()
        self.rule.start(self.train.raw)
        for number, scale in enumerate(self._scales):
            forest, leaves = earlier.find_leaves(rows, number, self.team.n_threads)
            stage = Stage(number, forest, np.empty(0), leaves, None, scale)
            self.rule.replay(stage, before.votes[number])
        # A stage's record stays that of the rows that it was fitted to.
        history.votes[:], history.errors[:] = before.votes, before.errors
        if len(history.train_scores) == len(before.train_scores):
            history.train_scores[:] = before.train_scores
