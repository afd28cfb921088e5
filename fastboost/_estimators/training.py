"""One call of `fit`: from the user's arguments to the stage loop, and back to fitted attributes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_random_state
from tqdm.auto import tqdm

from .. import _kernels as kernels
from .._data.binning import Bins
from .._data.dataset import Dataset
from .._data.table import Table
from .._data.targets import Targets, read_weights
from .._model.ensemble import TreeEnsemble, check_offset, starting_raw
from .._parallel.shards import Shards
from .._parallel.threads import Team, thread_count
from .._training.loop import Observer, Stage, boost
from .._training.stopping import EarlyStopping, StoppingHistory
from .._training.validation import Rows, Watched
from .metrics import choose_metrics
from .progress import Progress

if TYPE_CHECKING:
    from .base import Booster


class Training:
    def __init__(
        self,
        booster: "Booster",
        X: Any,
        y: Any,
        sample_weight: Any,
        offset: Any = None,
        validation: Sequence[Any] = (None, None),
        eval_set: Any = None,
        callbacks: Sequence[Callable[[Progress], Any]] | None = None,
        shards: Shards | None = None,
    ) -> None:
        self.booster, self.callbacks = booster, list(callbacks or ())
        self.max_stages: int = getattr(booster, booster._stage_limit)
        self.earlier = self._resume_or_clear()
        shards = shards or Shards()
        table = booster._read(X, reset=self.earlier is None, may_be_empty=not shards.alone)
        self.team = Team(thread_count(booster.n_jobs or shards.n_threads, table.n_cells), shards)
        self.seed = booster._seed = int(shards.each(booster._seed)[0])
        y, sample_weight = own_targets(X, y, sample_weight)

        weights = read_weights(sample_weight, "sample_weight", table.n_rows)
        self._refuse_zero(weights, "sample_weight")
        y = booster._learn_targets(y, table.n_rows, weights, shards)
        weights = booster._weigh(weights, y, shards)
        chosen = _positive(weights)
        held = None
        n_rows = shards.count(table.n_rows if chosen is None else len(chosen))
        has_validation = validation[0] is not None or validation[1] is not None
        self.stops_early = booster._stops_early(n_rows, has_validation)
        if self.stops_early and not has_validation and booster.validation_fraction is not None:
            chosen, held = booster._split(y, chosen, self.seed, shards)

        self.held = held
        self.train = self._rows(table, chosen, y, weights)
        booster._before_offsets(self)
        offset = booster._offset(table, offset)
        self.train.offset = _take(offset, chosen)
        self.validation = None if held is None else self._rows(table, held, y, weights, offset)
        if has_validation:
            self.validation = self._other_rows(validation, "", "_val")
        self.eval_sets = {
            name: self._other_rows(parts, f"eval_set[{name!r}]'s ", "")
            for name, parts in named_sets(eval_set).items()
        }

    def _resume_or_clear(self) -> TreeEnsemble | None:
        booster = self.booster
        if getattr(booster, "warm_start", False) and booster.__sklearn_is_fitted__():
            earlier = booster._trees()
            if self.max_stages < earlier.n_stages:
                raise ValueError(
                    f"{booster._stage_limit}={self.max_stages} must be larger than or equal to "
                    f"{booster._stage_count}={earlier.n_stages} when warm_start==True"
                )
            return earlier
        for name in [name for name in vars(booster) if name.endswith("_") or name == "_model"]:
            delattr(booster, name)
        booster._seed = int(check_random_state(booster.random_state).randint(2**31 - 1))
        booster._stage_scales, booster._stopping = [], StoppingHistory()
        return None

    def _refuse_zero(self, weights: np.ndarray | None, name: str) -> None:
        if weights is not None and not self.team.shards.count(np.count_nonzero(weights)):
            raise ValueError(f"{name} must contain at least one non-zero number: all are zero.")

    def _rows(
        self,
        table: Table,
        chosen: np.ndarray | None,
        y: np.ndarray,
        weights: np.ndarray | None,
        offset: np.ndarray | None = None,
    ) -> Rows:
        targets = Targets.of(y, self.booster._n_classes, weights, chosen, self.team)
        return Rows(table, chosen, targets, _take(offset, chosen))

    def _other_rows(self, parts: Sequence[Any], prefix: str, suffix: str) -> Rows:
        """From (X, y), optionally followed by weights and offsets."""

        def name(argument: str) -> str:
            return prefix + argument + suffix

        X, y, weights, offset = (*parts, None, None)[:4]
        y, weights = own_targets(X, y, weights)
        if X is None or y is None:
            given, absent = ("y", "X") if X is None else ("X", "y")
            raise ValueError(f"{name(given)} is provided, but {name(absent)} was not provided.")
        table = self.booster._read(X, may_be_empty=not self.team.shards.alone)
        y = self.booster._read_targets(y, name("y"), table.n_rows)
        if y.shape[:-1] != self.train.targets.y.shape[:-1]:
            raise ValueError(f"{name('y')} has another number of columns than y.")
        weights = read_weights(weights, name("sample_weight"), table.n_rows)
        if suffix:
            weights = self.booster._weigh_validation(weights, y)
        self._refuse_zero(weights, name("sample_weight"))
        offset = self.booster._offset(table, offset, name("offset"))
        if offset is None and self.train.offset is not None:
            raise ValueError(f"offset is provided, but {name('offset')} was not provided.")
        if suffix and offset is not None and self.train.offset is None:
            raise ValueError("offset_val is provided, but offset was not provided.")
        return self._rows(table, _positive(weights), y, weights, offset)

    def run(self) -> None:
        try:
            self._train()
        finally:
            # Observers refer back to this object, so the bins would wait for the cycle collector.
            self.__dict__.clear()

    def _train(self) -> None:
        booster = self.booster
        self.rule = booster._make_rule(self)
        self.learner = booster._make_learner(self)
        check_offset(self.train.offset, self.rule.n_outputs)
        self.baseline = booster._baseline(self) if self.earlier is None else self.earlier.baseline
        self.n_stages = first = 0 if self.earlier is None else self.earlier.n_stages
        booster._start(self)
        self.observers: list[Observer] = [self._count]
        booster._stage_scales = list(booster._stage_scales)
        self.progress = Progress(self)
        self._follow_eval_sets()
        if self.stops_early:
            self._stop_on_plateau()
        elif booster.keep_best:
            raise ValueError("keep_best=True needs early stopping, whose score it goes by.")
        if (target := booster.target_error) is not None:
            self.observers.append(lambda _: booster._training_error(self.rule) <= target)
        if self.callbacks:
            self.observers.append(self._call_back)
        with ExitStack() as stack:
            if booster.verbose and self.team.shards.rank == 0:
                self._show(
                    stack.enter_context(tqdm(total=self.max_stages, initial=first, unit="stage"))
                )
            boost(self.rule, self.learner, range(first, self.max_stages), self.observers, self.seed)
        if booster.keep_best:
            self.progress.keep_stages = max(1, self.n_stages - booster._stopping.stages_past_best())
        self.publish(self.progress.keep_stages)

    def publish(self, n_stages: int | None = None) -> None:
        """Make the estimator the model so far, or its first stages."""
        booster = self.booster
        booster._model = self.learner.ensemble(self.baseline, self.rule.median_votes())
        if n_stages is not None and n_stages < booster._model.n_stages:
            booster._stopping = booster._stopping.without_last(booster._model.n_stages - n_stages)
            booster._model = booster._model.first_stages(n_stages)
            booster._stage_scales = booster._stage_scales[:n_stages]
        booster._record(self)

    def _earlier_bins(self, rows: Rows, training: bool) -> Bins:
        assert self.earlier is not None
        targets = rows.targets if training else None
        return self.earlier.prepare(rows.table, self.team.n_threads, rows.chosen, targets)

    def first_raw(self, rows: Rows) -> np.ndarray:
        return starting_raw(self.baseline, rows.targets.n_rows, rows.offset)

    def start_from_scores(self) -> None:
        """For a rule whose whole state is the raw scores."""
        raw = self.first_raw(self.train)
        if self.earlier is not None:
            bins = self._earlier_bins(self.train, training=True)
            self.earlier.add_stages(bins, range(self.n_stages), raw, self.team.n_threads)
        self.rule.start(raw)

    def start_by_replay(self, votes: Sequence[float]) -> None:
        """For a rule that must go through the earlier stages again, as for its row weights."""
        self.rule.start(self.first_raw(self.train))
        if self.earlier is not None:
            bins = self._earlier_bins(self.train, training=True)
            for number, scale in enumerate(self.booster._stage_scales):
                forest = self.earlier.binned_stages(range(number, number + 1))
                leaves = kernels.apply_trees(bins, forest, self.team.n_threads)
                stage = Stage(number, forest, np.empty(0), leaves, None, scale)
                self.rule.replay(stage, float(votes[number]))

    def _count(self, stage: Stage) -> None:
        self.n_stages += 1
        self.booster._stage_scales.append(stage.scale)

    def _call_back(self, stage: Stage) -> bool:
        """On the first shard alone, which decides for all."""
        shards = self.team.shards
        verdicts = [callback(self.progress) for callback in self.callbacks if shards.rank == 0]
        return shards.count(any(verdicts)) > 0

    def watch(self, rows: Rows) -> Watched:
        watched = Watched(rows, self.first_raw(rows), self.rule, self.learner)
        if (earlier := self.earlier) is not None:
            bins, n_threads = self._earlier_bins(rows, training=False), self.team.n_threads
            for n in range(earlier.n_stages):
                watched.add(
                    n, partial(earlier.add_stages, bins, range(n, n + 1), n_threads=n_threads)
                )
        self.observers.append(watched)
        return watched

    @contextmanager
    def predicting(self, watched: Watched) -> Iterator["Booster"]:
        """The estimator so far, for which the watched rows' predictions cost nothing."""
        booster = self.booster
        booster._model = _Unfinished(self)  # type: ignore[assignment]
        booster._known_raw = watched.rows.X, watched.raw.copy()
        try:
            yield booster
        finally:
            del booster._known_raw

    def _follow_eval_sets(self) -> None:
        booster = self.booster
        metrics = choose_metrics(booster)
        if booster.eval_metric is not None and not self.eval_sets:
            raise ValueError("eval_metric needs an eval_set in fit().")
        previous = getattr(booster, "evals_result_", {})
        history = {
            name: {metric: list(previous.get(name, {}).get(metric, ())) for metric in metrics}
            for name in self.eval_sets
        }
        watched = {name: self.watch(rows) for name, rows in self.eval_sets.items()}

        def record(stage: Stage) -> None:
            for name, rows in watched.items():
                for metric, measure in metrics.items():
                    history[name][metric].append(measure(self, rows))

        self.observers.append(record)
        booster.evals_result_ = history

    def _stop_on_plateau(self) -> None:
        booster = self.booster
        assert booster.n_iter_no_change is not None
        stopping = EarlyStopping(
            booster._stopping_gauge(self), booster._plateau, booster.n_iter_no_change, booster.tol,
            booster._stopping,
        )  # fmt: skip
        booster._stopping = stopping.history
        self.rule.resting = stopping.history.resting

        def stop(stage: Stage) -> bool:
            return stopping.update()

        self.observers.append(stop)

    def _show(self, bar: tqdm) -> None:
        def update(stage: Stage) -> None:
            latest = {"train": self.rule.scores, "score": self.booster._stopping.scores}
            for name, history in self.booster.evals_result_.items():
                latest.update({f"{name} {metric}": values for metric, values in history.items()})
            bar.set_postfix({name: values[-1] for name, values in latest.items() if values}, False)
            bar.update()

        self.observers.append(update)


class _Unfinished:
    """Stands in for the model during training, and assembles it only if it is used."""

    def __init__(self, training: Training) -> None:
        self._training = training

    def __getattr__(self, name: str) -> Any:
        self._training.publish()
        return getattr(self._training.booster._model, name)


def named_sets(eval_set: Any) -> dict[str, tuple[Any, ...]]:
    """Each set as (X, y, weights, offset)."""
    if not isinstance(eval_set, dict):
        is_pair = isinstance(eval_set, tuple) and not isinstance(
            next(iter(eval_set), ()), tuple | Dataset
        )
        listed = [eval_set] if is_pair or isinstance(eval_set, Dataset) else eval_set or ()
        eval_set = {f"validation_{i}": parts for i, parts in enumerate(listed)}
    sets = {}
    for name, parts in eval_set.items():
        parts = (parts, None) if isinstance(parts, Dataset) else parts
        if not isinstance(parts, tuple | list) or not 2 <= len(parts) <= 4:
            raise ValueError(
                "Each entry of eval_set must be a Dataset, (X, y), (X, y, weight) or "
                "(X, y, weight, offset)."
            )
        sets[name] = (*parts, None, None)[:4]
    return sets


def own_targets(X: Any, y: Any, weights: Any) -> tuple[Any, Any]:
    """A Dataset's targets and weights, unless others are given."""
    if not isinstance(X, Dataset):
        return y, weights
    return X.y if y is None else y, X.sample_weight if weights is None else weights


def _positive(weights: np.ndarray | None) -> np.ndarray | None:
    """Rows of zero weight take no part, not even in the bins or the counts."""
    return None if weights is None or weights.all() else np.flatnonzero(weights)


def _take(offset: np.ndarray | None, chosen: np.ndarray | None) -> np.ndarray | None:
    return offset if offset is None or chosen is None else offset.take(chosen, axis=1)
