"""A whole fit: bin, derive columns, race, blend, and measure the errors."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from tqdm.auto import tqdm

from .. import _kernels as kernels
from .._data.dataset import Dataset, Source
from .._data.features import rows_within
from .._data.picking import spread_picks
from .._data.rows import RowSet
from .._data.schema import Schema
from .._data.streaming import QUIET_SECONDS, Batch
from .._data.table import Table
from .._data.targets import Targets
from .._model.ensemble import TreeEnsemble, starting_raw
from .._model.links import Log
from .._model.model import Model
from .._objectives import Objective
from .._training.plan import Plan
from . import uncertainty
from .blending import Blender, capped, weighted_sum
from .candidates import Effort
from .deriving import Derivation, categorical_columns, derive
from .folds import Fold
from .members import Deadline, can_train, first_gradients
from .merging import merged
from .race import Race, Runner
from .report import Report

REFIT_SHARE = 0.55  # of a candidate's weight, for its fit to all rows; its folds share the rest


@dataclass
class Search:
    """`plan` has the loss, the constraints and the categorical columns."""

    plan: Plan
    rows: RowSet
    effort: Effort
    seed: int
    deadline: Deadline
    class_weights: np.ndarray | None = None  # that the rows' weights include

    def run(self, folds: list[Fold], shows_progress: bool) -> tuple[Model, Report]:
        rows, effort = self.rows, self.effort
        assert self.plan.objective is not None
        loss = self.plan.objective.bind(rows.targets)
        given_weights = rows.targets.user_weights
        judged = rows if given_weights is None else rows.take(None, capped(given_weights))
        common = self._common_plan(loss.baseline(judged.targets), judged.targets)
        if not (folds := [fold for fold in folds if can_train(common, rows, fold.train)]):
            raise ValueError(
                "No split has rows to hold out, and others that the loss can train on."
            )
        with tqdm(unit=" fits", delay=QUIET_SECONDS, disable=not shows_progress) as bar:
            plain = self._binned(rows.table, self.plan.categorical_features)
            given = Schema.fit(plain.table, "from_dtype", rows.chosen, rows.targets)
            runners, derivation = self._runners(common, plain, given, folds)
            race = Race(
                common, loss, judged, folds, rows.targets.n_rows, effort, self.deadline, bar
            )
            race, finishers = race.run(runners)
            n_folds = min(len(runner.members) for runner in finishers)
            blender, scores = race.blender(n_folds), [each.scores(n_folds) for each in finishers]
            weights = blender.shares(scores)
            weights *= blender.scale(weighted_sum(scores, weights))
            chosen = {r: weight for r, weight in zip(finishers, weights, strict=True) if weight}
            race.refit(list(chosen))

        members, shares = zip(*_weighted_members(chosen), strict=True)
        trees = merged(members, shares, given, derivation.formulas)
        if isinstance(loss.link, Log):
            trees = _balanced(trees, loss, rows)
        model = Model(rows.header, trees, loss.link, rows.labels)
        blended, held = weighted_sum(scores, weights), race.held(n_folds)
        blender = Blender(loss, rows.targets.take(held), np.asarray(common.baseline))
        oof_raw = _mean_by_row(blender.start + blended, held, rows)
        return model, Report(
            self.seed,
            oof_raw=oof_raw,
            oof_loss=blender.loss(blended),
            leaderboard=_leaderboard(runners, finishers, weights, map(blender.loss, scores)),
            calibration=self._calibration(model, given, oof_raw, np.unique(held)),
        )

    def _common_plan(self, baseline: np.ndarray, targets: Targets) -> Plan:
        """All fits start from one baseline, so a class that a fold lacks is not ruled out."""
        plan = replace(self.plan, baseline=baseline, categorical_features="from_dtype")
        if targets.n_classes:
            row_size = targets.total_weight
        else:
            hessians = first_gradients(plan, targets)[..., 1].mean(axis=0)
            row_size = targets.sum(hessians, weighted=False)
        row_size *= targets.weight_unit / targets.n_rows
        trees = replace(plan.trees, l2=row_size, vector_leaves=len(baseline) > 1)
        return replace(plan, trees=replace(trees, min_hessian=None, split_without_gain=False))

    def _binned(self, table: Table, categorical: object) -> RowSet:
        """The rows, on bins that all of their fits share."""
        rows, has_say = self.rows, None
        if rows.chosen is not None:
            has_say = np.bincount(rows.chosen, minlength=table.n_rows)
        dataset = Dataset(
            Source.of([Batch(table, None, has_say)]),
            categorical_features=categorical,
            n_jobs=rows.targets.team.max_threads,
            progress=False,
        )
        return replace(rows, table=dataset._as_table())

    def _runners(
        self, common: Plan, plain: RowSet, given: Schema, folds: list[Fold]
    ) -> tuple[list[Runner], Derivation]:
        candidates, derivation, wide = self.effort.candidates, Derivation([], {}), plain
        if any(candidate.derives for candidate in candidates) and not self.deadline.has_passed:
            derivation = derive(common, self.rows, given, folds, self.seed, self.deadline)
        if derivation.formulas:
            table = derivation.table(self.rows, given, folds)
            wide = self._binned(table, categorical_columns(given, derivation.formulas))
        runners = []
        for number, candidate in enumerate(candidates):
            rows = wide if candidate.derives else plain
            seed = kernels.derive_seed(self.seed, number)
            runners.append(Runner(candidate, rows, seed, self.effort.pace))
        return runners, derivation

    def _calibration(
        self, model: Model, given: Schema, oof_raw: np.ndarray, held: np.ndarray
    ) -> uncertainty.Calibration:
        count, rng = min(len(held), uncertainty.MAX_ROWS), np.random.default_rng(self.seed)
        rows = self.rows.take(held[spread_picks(len(held), count, rng)])
        targets, raw = rows.targets, oof_raw.take(rows.chosen, axis=1)
        weights = np.ones(count) if targets.weights is None else targets.weights
        if self.class_weights is not None:  # coverage is that of the rows as they come
            weights = weights / self.class_weights[targets.y]
        weights = capped(weights)
        if targets.n_classes:
            return uncertainty.calibrate_sets(raw, targets.y, weights)
        centres = uncertainty.centres_of(model, raw)
        return uncertainty.calibrate_intervals(rows, centres, weights, given, self.seed)


def _weighted_members(chosen: dict[Runner, float]) -> Iterator[tuple[TreeEnsemble, float]]:
    for runner, weight in chosen.items():
        if runner.refit is not None:
            yield runner.refit.trees, weight * REFIT_SHARE
            weight *= 1 - REFIT_SHARE
        yield from ((member.trees, weight / len(runner.members)) for member in runner.members)


def _balanced(trees: TreeEnsemble, loss: Objective, rows: RowSet) -> TreeEnsemble:
    """With the best baseline for its trees. A mean of logarithms would leave the total too low."""
    targets, n_threads = rows.targets, rows.targets.team.n_threads
    raw = starting_raw(trees.baseline, targets.n_rows, targets.offset)
    bins = trees.prepare(rows.table, n_threads, rows.chosen)
    trees.add_stages(bins, range(trees.n_stages), raw, n_threads)
    return replace(trees, baseline=trees.baseline + loss.baseline(replace(targets, offset=raw)))


def _mean_by_row(raw: np.ndarray, held: np.ndarray, rows: RowSet) -> np.ndarray:
    """For each row of the table, over the times that it was held out."""
    held, n_rows = rows_within(rows.chosen, held), rows.table.n_rows
    counts = np.bincount(held, minlength=n_rows)
    return np.array([np.bincount(held, x, n_rows) for x in raw]) / np.where(counts, counts, np.nan)


def _leaderboard(
    runners: list[Runner], finishers: list[Runner], weights: np.ndarray, losses: Iterable[float]
) -> dict[str, np.ndarray]:
    """The finishers come first, by their loss, and then the others, by their first."""
    finished = {runner.candidate for runner in finishers}
    dropped = [each for each in runners if each.members and each.candidate not in finished]
    runners = finishers + dropped
    table = {
        "candidate": np.array([runner.candidate.name for runner in runners]),
        "weight": np.pad(weights, (0, len(dropped))),
        "loss": np.array([*losses, *[np.nan] * len(dropped)]),
        "first_loss": np.array([runner.first_loss for runner in runners]),
        "folds": np.array([len(runner.members) for runner in runners]),
        "stages": np.array([np.mean([m.trees.n_stages for m in x.members]) for x in runners]),
    }
    order = np.lexsort([table["first_loss"], table["loss"]])
    return {name: column[order] for name, column in table.items()}
