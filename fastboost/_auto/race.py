"""Candidates run fold by fold, and only those that the blend needs go on."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np
from tqdm.auto import tqdm

from .. import _kernels as kernels
from .._data.rows import RowSet
from .._objectives import Objective
from .._parallel.threads import Team
from .._training.plan import Plan
from .blending import Blender
from .candidates import Candidate, Effort
from .folds import Fold
from .members import Deadline, Member, fit_member

CELLS_AT_ONCE = 2 * 10**7  # in the fits that run side by side; on a larger table they share threads


@dataclass(eq=False)
class Runner:
    candidate: Candidate
    plan: Plan
    rows: RowSet
    seed: int
    members: list[Member] = field(default_factory=list)  # one for each of the first folds
    refit: Member | None = None  # on all rows

    def scores(self, n_folds: int) -> np.ndarray:
        """Those of the first folds' held rows, one fold after another."""
        return np.hstack([member.held_scores for member in self.members[:n_folds]])


@dataclass
class Race:
    loss: Objective
    baseline: np.ndarray
    rows: RowSet
    folds: list[Fold]
    effort: Effort
    deadline: Deadline
    bar: tqdm

    def run(self, runners: list[Runner]) -> list[Runner]:
        """The finishers, which all have the same folds. `deadline` may leave them fewer."""
        n_done, self.bar.total = 0, self.effort.most_fits(len(self.folds))
        for most in self.effort.survivors[: len(self.folds)]:
            self._fit_folds(runners, range(n_done, n_done + 1))
            if not (on_time := [runner for runner in runners if len(runner.members) > n_done]):
                return runners
            n_done += 1
            if n_done > 1 and len(on_time) < len(runners):
                return runners
            runners = self._leaders(on_time, n_done, most)
        self._fit_folds(runners, range(n_done, len(self.folds)))
        return runners

    def blender(self, n_folds: int) -> Blender:
        targets = self.rows.targets.take(self.held(n_folds))
        return Blender(self.loss, targets, self.baseline)

    def held(self, n_folds: int) -> np.ndarray:
        return np.concatenate([fold.held for fold in self.folds[:n_folds]])

    def _leaders(self, runners: list[Runner], n_folds: int, most: int) -> list[Runner]:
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
                if k == 0:
                    rate = self.effort.later_rate(runner.plan.learning_rate, member.trees.n_stages)
                    runner.plan = replace(runner.plan, learning_rate=rate)

    def refit(self, runners: list[Runner]) -> None:
        self.bar.total = self.bar.n + len(runners)
        members = self._fit_all([(runner, None) for runner in runners])
        for runner, member in zip(runners, members, strict=True):
            runner.refit = member if member and member.is_whole else None

    def _fit_all(self, jobs: Sequence[tuple[Runner, int | None]]) -> list[Member | None]:
        """Whole fits go to different threads, which needs less waiting than sharing each."""
        n_threads = self.rows.targets.team.max_threads
        n_workers = max(1, min(n_threads, len(jobs), CELLS_AT_ONCE // self.rows.table.n_cells))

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
        seed = kernels.derive_seed(runner.seed, 0 if k is None else k + 1) % 2**31
        # A few rows may be separable, so that their loss falls without end.
        n_rows = rows.targets.n_rows
        most = min(self.effort.max_stages, 2 * n_rows + 30)
        if k is not None:
            train, held = map(rows.take, self.folds[k])
            return fit_member(runner.plan, train, held, most, seed, self.deadline)
        distances = [
            member.trees.scales.sum() * math.sqrt(n_rows / len(fold.train))
            for member, fold in zip(runner.members, self.folds, strict=False)
        ]
        most = min(most, round(np.mean(distances) / runner.plan.learning_rate))
        return fit_member(runner.plan, rows, None, most, seed, self.deadline)
