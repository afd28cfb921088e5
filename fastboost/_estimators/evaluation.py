"""`eval_metric` and `scoring`: names, functions and scorers, as ways to measure a fit so far."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics

from .._data.picking import spread_picks
from .._data.rows import RowSet
from .._data.table import UserTable
from .._data.targets import Targets
from .._metrics import METRICS, Metric, loss_of
from .._model.model import Model
from .._objectives import OBJECTIVES, make_objective
from .._objectives.base import Task
from .._training.trainer import EvaluationSet, Trainer

Measure = Callable[[EvaluationSet], float]
SCORED_ROWS = 10_000  # of the training set, under a scorer
_RANKING_METRIC = re.compile(r"(ndcg|map|pre)(?:@([1-9][0-9]*))?")
# These scorers are defined for rows that lack a class, but only if they are told all classes.
_NEED_LABELS: dict[str, Any] = {
    "neg_log_loss": partial(metrics.make_scorer, metrics.log_loss, greater_is_better=False),
    "top_k_accuracy": partial(metrics.make_scorer, metrics.top_k_accuracy_score),
    "roc_auc_ovo": partial(metrics.make_scorer, metrics.roc_auc_score, multi_class="ovo"),
}


def named_metrics(eval_metric: Any) -> dict[str, Any]:
    chosen = "loss" if eval_metric is None else eval_metric
    if isinstance(chosen, dict):
        return chosen
    listed = chosen if isinstance(chosen, list | tuple) else [chosen]
    return {m if isinstance(m, str) else getattr(m, "__name__", repr(m)): m for m in listed}


def built_in_metric(
    name: object, task: Task, settings: dict[str, Any], train: Targets | None = None
) -> Metric | None:
    """A registered metric or objective, given the estimator's parameters and training targets."""
    if task == "ranking":
        if (match := _RANKING_METRIC.fullmatch(str(name))) is None:
            return None
        cutoff = int(match[2]) if match[2] else None
        return METRICS[match[1]].using(cutoff=cutoff, label_gain=settings["label_gain"])
    if not isinstance(name, str) or name in metrics.get_scorer_names():
        return None
    if name in METRICS and METRICS[name].task == task:
        return METRICS[name]
    # One survival loss's scores mean nothing to the other.
    if name in OBJECTIVES and OBJECTIVES[name].task == task != "survival":
        softmax = train is not None and train.n_classes > 2
        objective = make_objective(name, {**settings, "softmax": softmax})
        return loss_of(objective if train is None else objective.bind(train))
    return None


@dataclass(frozen=True, eq=False, kw_only=True)
class _ModelWithScores(Model):
    """Lets a scorer predict rows whose raw scores are known, at no cost."""

    X: UserTable
    scores: np.ndarray

    def quick_raw(self, X: UserTable, n_jobs: int | None) -> np.ndarray | None:
        return self.scores.copy() if X is self.X else super().quick_raw(X, n_jobs)


@dataclass
class Evaluator:
    """Makes measures for one fit. `as_estimator` wraps a model for scorers."""

    trainer: Trainer
    task: Task
    settings: dict[str, Any]
    as_estimator: Callable[[Model], Any]

    def metric(self, given: Any) -> Measure:
        """From an entry of `eval_metric`."""
        trainer = self.trainer
        if callable(given):
            return partial(self._call_function, given)
        if given == "loss":
            return partial(trainer.evaluate, trainer.rule.metric)
        if metric := built_in_metric(given, self.task, self.settings, trainer.train.targets):
            if given == "auc" and trainer.train.targets.n_classes != 2:
                raise ValueError("eval_metric='auc' is for two classes. Try 'roc_auc_ovr'.")
            return partial(trainer.evaluate, metric)
        if self.task == "ranking":
            raise ValueError(
                "A ranker's metric must be 'loss', 'ndcg', 'map', 'pre', one like 'ndcg@k' with k "
                f"at least 1, or a function, got {given!r}."
            )
        if given in metrics.get_scorer_names():
            return self.scorer(given)
        known = [name for name, metric in METRICS.items() if metric.task == self.task]
        raise ValueError(
            f"eval_metric {given!r} is not a function, the name of a loss or of a scikit-learn "
            f"scorer, or one of {['loss', *known]}."
        )

    def scorer(self, scoring: Any) -> Measure:
        """From a scikit-learn scorer, its name, or None for the estimator's `score`."""
        labels = self.trainer.train.rows.labels
        if labels is not None and labels.n_classes > 2 and scoring in list(_NEED_LABELS):
            scoring = _NEED_LABELS[scoring](response_method="predict_proba", labels=labels.classes)
        elif scoring is None:
            scoring = lambda estimator, *rows, **keywords: estimator.score(*rows, **keywords)  # noqa: E731
        return partial(self._call_scorer, metrics.get_scorer(scoring))

    def _call_scorer(self, scorer: Callable[..., float], watched: EvaluationSet) -> float:
        model, rows = self.trainer.model(), watched.rows
        parts = {field.name: getattr(model, field.name) for field in fields(model)}
        estimator = self.as_estimator(
            _ModelWithScores(**parts, X=rows.X, scores=watched.raw.copy())
        )
        return float(scorer(estimator, rows.X, rows.y, **_keywords(rows)))

    def _call_function(self, function: Callable[..., float], watched: EvaluationSet) -> float:
        rows, keywords = watched.rows, _keywords(watched.rows)
        values = self.trainer.model().values(watched.raw.copy())
        if "sample_weight" in keywords and not _takes(function, "sample_weight"):
            raise TypeError(f"The eval_set has weights, but {function!r} takes no sample_weight.")
        values = values[:, -1] if rows.targets.n_classes == 2 else values
        return float(function(rows.y, values, **keywords))


def _takes(function: Callable[..., float], name: str) -> bool:
    parameters = inspect.signature(function).parameters
    return name in parameters or any(p.kind == p.VAR_KEYWORD for p in parameters.values())


def _keywords(rows: RowSet) -> dict[str, np.ndarray]:
    targets = rows.targets
    given = {"qid": targets.qid, "sample_weight": None}
    if targets.weights is not None:
        given["sample_weight"] = targets.user_weights
    return {name: value for name, value in given.items() if value is not None}


def with_every_class(rows: RowSet, positions: np.ndarray) -> RowSet:
    """Those rows, and the first row of any class that they lack, as many scorers need."""
    if rows.targets.n_classes:
        y = rows.targets.y
        absent = np.setdiff1d(y, y[positions])
        positions = np.union1d(positions, [np.argmax(y == k) for k in absent]).astype(np.intp)
    return rows.take(positions)


def rows_to_score(rows: RowSet, seed: int) -> RowSet:
    """Few enough of the training rows for a scorer, unless they belong to queries."""
    n_rows = rows.targets.n_rows
    if n_rows <= SCORED_ROWS or rows.targets.qid is not None:
        return rows
    return with_every_class(rows, spread_picks(n_rows, SCORED_ROWS, np.random.default_rng(seed)))
