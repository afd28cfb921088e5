"""Candidates run fold by fold, and only those that the blend needs go on."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np
from tqdm.auto import tqdm

from .. import _kernels as kernels
from .._data.picking import spread_picks
from .._data.rows import RowSet
from .._objectives import Objective
from .._parallel.threads import Team
from .._training.plan import Plan
from .blending import Blender
from .candidates import SAMPLED_ROWS, USUAL_ROWS, Candidate, Effort, size_of
from .folds import Fold
from .members import Deadline, Member, can_train, fit_member

CELLS_AT_ONCE = 2 * 10**7  # in the fits that run side by side; on a larger table they share threads
NEARLY_ALL = 0.85  # a fold that trains on this share of the rows leaves a refit little to add


@dataclass(eq=False)
class Runner:
    candidate: Candidate
    rows: RowSet
    seed: int
    pace: float  # multiplies its learning rate
    members: list[Member] = field(default_factory=list)  # one for each of the first folds
    refit: Member | None = None  # on all rows
    first_loss: float = math.nan  # in the first round, which all run on the same rows

    def scores(self, n_folds: int) -> np.ndarray:
        """Those of the first folds' held rows, one fold after another."""
        return np.hstack([member.held_scores for member in self.members[:n_folds]])


@dataclass
class Race:
    common: Plan
    loss: Objective
    rows: RowSet  # with the weights by which fits are judged. A runner's have those to train with.
    folds: list[Fold]
    n_rows: int  # that the folds are made of, to which the candidates' settings are suited
    effort: Effort
    deadline: Deadline
    bar: tqdm

    def run(self, runners: list[Runner]) -> tuple["Race", list[Runner]]:
        """The finishers, and the race whose folds they ran. The deadline may leave them fewer.

        On a large table, a heat on a sample of the first fold decides which go on.
        """
        survivors, n_folds = self.effort.survivors, len(self.folds)
        if self.n_rows <= SAMPLED_ROWS:
            self.bar.total = len(runners) + sum([*survivors, *survivors[-1:] * n_folds][:n_folds])
            return self, self._run_folds(self._first_round(runners, survivors[0]))
        self.bar.total = len(runners) + survivors[-1] * n_folds
        rng = np.random.default_rng(runners[0].seed)
        sample = (x[spread_picks(len(x), min(len(x), USUAL_ROWS), rng)] for x in self.folds[0])
        heat = replace(self, folds=[fold := Fold(*sample)], n_rows=USUAL_ROWS)
        if not can_train(self.common, self.rows, fold.train):
            heat = replace(self, folds=self.folds[:1])
        leaders = heat._first_round(runners, survivors[-1], size_of(self.n_rows))
        finalists = [replace(runner, members=[]) for runner in leaders]
        if not self.deadline.has_passed:
            self._fit_folds(finalists, range(1))
        if not (
            finalists := [each for each in finalists if each.members and each.members[0].is_whole]
        ):
            return heat, leaders
        return self, self._run_folds(finalists)

    def blender(self, n_folds: int) -> Blender:
        targets = self.rows.targets.take(self.held(n_folds))
        return Blender(self.loss, targets, np.asarray(self.common.baseline))

    def held(self, n_folds: int) -> np.ndarray:
        return np.concatenate([fold.held for fold in self.folds[:n_folds]])

    def _first_round(self, runners: list[Runner], most: int, size: float = 1.0) -> list[Runner]:
        """It sets their later pace. `size` times as many stages are expected on the whole table."""
        self._fit_folds(runners, range(1))
        runners, blender = [runner for runner in runners if runner.members], self.blender(1)
        for runner in runners:
            runner.first_loss = blender.loss(runner.scores(1))
            runner.pace *= self.effort.change_of_pace(size * runner.members[0].trees.n_stages)
        return self._leaders(runners, 1, most)

    def _run_folds(self, runners: list[Runner]) -> list[Runner]:
        """Those after the first."""
        n_done = 1
        for most in self.effort.survivors[n_done : len(self.folds)]:
            self._fit_folds(runners, range(n_done, n_done := n_done + 1))
            if any(len(runner.members) < n_done for runner in runners):
                return runners
            runners = self._leaders(runners, n_done, most)
        self._fit_folds(runners, range(n_done, len(self.folds)))
        return runners

    def _leaders(self, runners: list[Runner], n_folds: int, most: int) -> list[Runner]:
        """By their shares in the best blend, and then by their own loss."""
        if len(runners) <= most:
            return runners
        blender, scores = self.blender(n_folds), [runner.scores(n_folds) for runner in runners]
        order = np.lexsort([list(map(blender.gain, scores)), blender.shares(scores)])
        return [runners[at] for at in sorted(order[-most:])]

    def _fit_folds(self, runners: list[Runner], numbers: range) -> None:
        jobs = [(runner, k) for k in numbers for runner in runners]
        for (runner, k), member in zip(jobs, self._fit_all(jobs), strict=True):
            # A fit that was cut short counts only where there would be no model without it.
            is_needed = k == 0 and runner is runners[0]
            if member and (member.is_whole or is_needed) and len(runner.members) == k:
                runner.members.append(member)

    def refit(self, runners: list[Runner]) -> None:
        self.bar.total = self.bar.n
        if min(len(fold.train) for fold in self.folds) < NEARLY_ALL * self.rows.targets.n_rows:
            members = self._fit_all([(runner, None) for runner in runners])
            for runner, member in zip(runners, members, strict=True):
                runner.refit = member if member and member.is_whole else None

    def _fit_all(self, jobs: Sequence[tuple[Runner, int | None]]) -> list[Member | None]:
        """Whole fits go to different threads, which needs less waiting than sharing each."""
        n_threads, n_cells = self.rows.targets.team.max_threads, self.rows.table.n_cells
        n_cells = max(1, n_cells * self.n_rows // self.rows.table.n_rows)
        n_workers = max(1, min(n_threads, len(jobs), CELLS_AT_ONCE // n_cells))
        self.bar.total = max(self.bar.total, self.bar.n + len(jobs))

        def fit(job: tuple[Runner, int | None]) -> Member | None:
            if self.deadline.has_passed and (job is not jobs[0] or job[0].members):
                return None
            member = self._fit(*job, Team(n_threads // n_workers))
            self.bar.update()
            return member

        if n_workers == 1:
            return list(map(fit, jobs))
        with ThreadPoolExecutor(n_workers) as pool:
            try:
                return list(pool.map(fit, jobs))
            except BaseException:  # such as Ctrl-C, which the other fits should not outlast
                self.deadline.expire()
                raise

    def _fit(self, runner: Runner, k: int | None, team: Team) -> Member:
        """To fold k, or to all rows as far as the folds went, and further for its extra rows."""
        rows = replace(runner.rows, targets=replace(runner.rows.targets, team=team))
        plan = runner.candidate.plan(self.common, self.n_rows, rows.table.n_columns, runner.pace)
        seed = kernels.derive_seed(runner.seed, 0 if k is None else k + 1) % 2**31
        most = self.effort.stage_limit(self.n_rows)
        if k is not None:
            train, held = map(rows.take, self.folds[k])
            held = replace(
                held, targets=replace(self.rows.targets, team=team).take(self.folds[k].held)
            )
            return fit_member(plan, train, held, most, seed, self.deadline)
        distances = [
            member.trees.scales.sum() * math.sqrt(rows.targets.n_rows / len(fold.train))
            for member, fold in zip(runner.members, self.folds, strict=False)
        ]
        most = min(most, round(np.mean(distances) / plan.learning_rate))
        return fit_member(plan, rows, None, most, seed, self.deadline)
