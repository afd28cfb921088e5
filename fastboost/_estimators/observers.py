"""What follows a fit from stage to stage. An observer that returns True ends it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from .._data.rows import RowSet
from .._metrics import METRICS
from .._training.stopping import EarlyStopping, LossGauge, Plateau, Reading
from .._training.trainer import EvaluationSet, Trainer
from .evaluation import Evaluator, Measure, named_metrics, rows_to_score
from .progress import Progress

Observer = Callable[[], bool | None]


def record_metrics(evaluator: Evaluator, eval_metric: Any, sets: dict[str, RowSet]) -> Observer:
    trainer, earlier = evaluator.trainer, evaluator.trainer.history.evaluations
    measures = {name: evaluator.metric(each) for name, each in named_metrics(eval_metric).items()}
    if eval_metric is not None and not sets:
        raise ValueError("eval_metric needs an eval_set in fit().")
    watched = {name: trainer.watch(rows) for name, rows in sets.items()}
    results = trainer.history.evaluations = {
        name: {metric: earlier.get(name, {}).get(metric, []) for metric in measures}
        for name in sets
    }

    def record() -> None:
        for name, rows in watched.items():
            for metric, measure in measures.items():
                results[name][metric].append(measure(rows))

    return record


def reach_error(trainer: Trainer, target: float) -> Observer:
    """Ends training once the error rate, or otherwise the loss, is low enough."""
    metric, scale, objective = trainer.rule.metric, 1.0, trainer.plan.objective
    if trainer.train.rows.labels is not None:
        metric = METRICS["error"]
    elif objective is not None and trainer.plan.rule == "newton":
        scale = objective.reported_scale  # which the other rules' metrics include
    return lambda: scale * trainer.evaluate(metric, trainer.train) <= target


@dataclass(frozen=True)
class StoppingSettings:
    plateau: Plateau
    patience: int
    tol: float
    scoring: Any = "loss"
    keeps_scores: bool = False  # whether the history gets the training and validation scores


class StopEarly:
    """Goes by the validation rows, or by the training rows if there are none."""

    def __init__(
        self, evaluator: Evaluator, settings: StoppingSettings, validation: RowSet | None
    ) -> None:
        trainer = self._trainer = evaluator.trainer
        self._settings, self._validates = settings, validation is not None
        watched = trainer.train if validation is None else trainer.watch(validation)
        if settings.scoring == "loss":
            read, self._train_score = _loss_reader(trainer, watched), lambda: -_train_loss(trainer)
        else:
            measure, train = _scorer(evaluator, settings.scoring)
            watched = watched if self._validates else train
            is_error = evaluator.task == "regression" and str(settings.scoring).startswith("neg_")
            read = lambda: Reading.of(measure(watched), is_error)  # noqa: E731
            self._train_score = lambda: measure(train)
        fingerprint = trainer.fingerprint(watched) if self._validates else ""
        self.rule = EarlyStopping(
            read, settings.plateau, settings.patience, settings.tol, trainer.history, fingerprint
        )
        self._record(replaces_last=True)  # a warm start has scored this stage already

    def __call__(self) -> bool:
        stops = self.rule.update()
        self._record(replaces_last=False)
        return stops

    def _record(self, replaces_last: bool) -> None:
        if not self._settings.keeps_scores:
            return
        history, score = self._trainer.history, self.rule.latest.score
        if replaces_last:
            del history.train_scores[-1:], history.validation_scores[-1:]
        history.train_scores.append(self._train_score() if self._validates else score)
        if self._validates:
            history.validation_scores.append(score)
        else:
            history.validation_scores.clear()


def _train_loss(trainer: Trainer) -> float:
    summed = trainer.rule.latest_loss
    return trainer.evaluate(trainer.rule.metric, trainer.train) if summed is None else summed


def _scorer(evaluator: Evaluator, scoring: Any) -> tuple[Measure, EvaluationSet]:
    """With the training rows that it is to score."""
    trainer = evaluator.trainer
    if evaluator.task == "ranking" and not callable(scoring):
        cutoff = evaluator.settings["ndcg_at"]
        return evaluator.metric(scoring or (f"ndcg@{cutoff}" if cutoff else "ndcg")), trainer.train
    rows = rows_to_score(trainer.train.rows, trainer.history.seed)
    return evaluator.scorer(scoring), trainer.watch(rows)


def _loss_reader(trainer: Trainer, watched: EvaluationSet) -> Callable[[], Reading]:
    rule, targets = trainer.rule, watched.targets
    by_row = targets.qid is None and targets.bounds is None  # whether each row has a fixed loss
    regresses = by_row and watched.rows.labels is None
    objective = getattr(rule, "loss", None) if trainer.plan.objective else None
    if objective is not None and not targets.n_classes and by_row:
        gauge = LossGauge(objective, targets, trainer.first_raw(watched.rows), regresses)
        return lambda: gauge(watched.raw)

    def read() -> Reading:
        if rule.median_votes() is not None and not trainer.n_stages:
            # There is no median yet, so the starting loss is that of a constant.
            return Reading.of(-targets.mean(np.square(targets.y - targets.mean(targets.y))), True)
        return Reading.of(-trainer.evaluate(rule.metric, watched), regresses)

    return read


def call_back(callbacks: Sequence[Callable[[Progress], Any]], progress: Progress) -> Observer:
    """On the first shard alone, which decides for all."""
    shards = progress._trainer.team.shards

    def call() -> bool:
        verdicts = [callback(progress) for callback in callbacks if shards.rank == 0]
        return shards.count(any(verdicts)) > 0

    return call


@contextmanager
def progress_bar(trainer: Trainer, max_stages: int, stop: StopEarly | None) -> Iterator[Observer]:
    def update() -> None:
        latest = {"train": trainer.rule.latest_loss, "score": stop and stop.rule.latest.score}
        for name, results in trainer.history.evaluations.items():
            latest |= {f"{name} {metric}": values[-1] for metric, values in results.items()}
        bar.set_postfix({name: value for name, value in latest.items() if value is not None}, False)
        bar.update()

    with tqdm(total=max_stages, initial=trainer.n_stages, unit="stage") as bar:
        yield update
