"""Callbacks with XGBoost's names and protocol. XGBoost's own objects work too."""

import os
import pickle
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._training.stopping import BestSoFar
from ._conventions import XGBoostError

EvalsLog = dict[str, dict[str, list[Any]]]  # in cv, each score is a mean and a standard deviation


class TrainingCallback:
    """Override any of these. A true result before or after a round ends training."""

    EvalsLog = EvalsLog

    def before_training(self, model: Any) -> Any:
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        return False

    def after_training(self, model: Any) -> Any:
        return model


@dataclass(eq=False)
class EarlyStopping(TrainingCallback):
    """Stop when a metric, by default the last one of the last set, stalls for `rounds` rounds.

    `save_best` drops the rounds after the best. Without it they are kept, and only the estimators
    leave them out of predictions. `stopping_history` has the scores that it has seen.
    """

    rounds: int
    metric_name: str | None = None
    data_name: str | None = None
    maximize: bool | None = None
    save_best: bool | None = False
    min_delta: float = 0.0

    def __post_init__(self) -> None:
        if self.min_delta < 0:
            raise ValueError("min_delta must be greater or equal to 0.")

    def before_training(self, model: Any) -> Any:
        if self.save_best and hasattr(model, "cvfolds"):
            raise ValueError("`save_best` does not apply to cv, which returns no model.")
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        if not evals_log:
            raise XGBoostError("Must have at least 1 validation dataset for early stopping.")
        if (data := self.data_name or [*evals_log][-1]) not in evals_log:
            raise ValueError(f"No dataset named: {data}")
        if (metric := self.metric_name or [*evals_log[data]][-1]) not in evals_log[data]:
            raise ValueError(f"No metric named: {metric}")
        maximize = self.maximize
        if maximize is None:
            maximize = metric != "mape" and metric.startswith(_MAXIMIZED)
        self.stopping_history = {data: {metric: evals_log[data][metric]}}
        score, latest = evals_log[data][metric][-1], model.num_boosted_rounds() - 1
        score = score[0] if isinstance(score, tuple) else score
        if epoch == 0:
            self._best = BestSoFar(latest, score, maximize, self.min_delta)
        if self._best.update(latest, score) or epoch == 0:
            model.set_attr(best_score=score, best_iteration=latest)
        return latest - self._best.stage >= self.rounds

    def after_training(self, model: Any) -> Any:
        if not self.save_best or model.attr("best_iteration") is None:
            return model
        best = model[: model.best_iteration + 1]
        best.best_iteration, best.best_score = model.best_iteration, model.best_score
        return best

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_best"}


_MAXIMIZED = "auc", "pre", "map", "ndcg", "ams@", "interval-regression-accuracy"


@dataclass(eq=False)
class EvaluationMonitor(TrainingCallback):
    """Print the metrics every `period` rounds, and after the last, or pass them to `logger`."""

    rank: int = 0
    period: int = 1
    show_stdv: bool = False
    logger: Callable[[str], None] | None = None
    _pending = ""

    def _spelled(self, score: Any) -> str:
        numbers = score[: 1 + self.show_stdv] if isinstance(score, tuple) else [score]
        return "+".join(f"{number:.5f}" for number in numbers)

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        scores = [
            f"{data}-{metric}:{self._spelled(values[-1])}"
            for data, history in evals_log.items()
            for metric, values in history.items()
        ]
        self._pending = "\t".join([f"[{epoch}]", *scores]) if scores and self.rank == 0 else ""
        if epoch % self.period == 0:
            self._flush()
        return False

    def after_training(self, model: Any) -> Any:
        self._flush()
        return model

    def _flush(self) -> None:
        if self._pending and self.logger is not None:
            self.logger(self._pending + "\n")
        elif self._pending:
            print(self._pending, flush=True)
        self._pending = ""


@dataclass(eq=False)
class LearningRateScheduler(TrainingCallback):
    """After each round, set the learning rate from a list or a function of that round's number."""

    learning_rates: Sequence[float] | Callable[[int], float]

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        rates = self.learning_rates
        model.set_param("learning_rate", rates(epoch) if callable(rates) else rates[epoch])
        return False


@dataclass(eq=False)
class TrainingCheckPoint(TrainingCallback):
    """Every `interval` rounds, save the model as `name_ROUND.ubj`, or pickle it as `.pkl`."""

    directory: str | os.PathLike[str]
    name: str = "model"
    as_pickle: bool = False
    interval: int = 100
    default_format = "ubj"

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        if epoch and epoch % self.interval == 0:
            stem = Path(self.directory, f"{self.name}_{model.num_boosted_rounds() - 1}")
            if self.as_pickle:
                Path(f"{stem}.pkl").write_bytes(pickle.dumps(model))
            else:
                model.save_model(f"{stem}.{self.default_format}")
        return False


def _ours(callback: Any) -> Any:
    """XGBoost's early stopping accepts only its own Booster, so ours takes over its settings."""
    if not hasattr(callback, "after_iteration"):
        raise TypeError(f"A callback must be a TrainingCallback, got {callback!r}.")
    if (type(callback).__module__, type(callback).__name__) != (
        "xgboost.callback",
        "EarlyStopping",
    ):
        return callback
    settings = "rounds", "metric_name", "maximize", "save_best"
    same = {name: getattr(callback, name) for name in settings}
    return EarlyStopping(**same, data_name=callback.data, min_delta=callback._min_delta)


class CallbackContainer:
    """Evaluates a model after each round, keeps the `history`, and calls the callbacks."""

    def __init__(
        self,
        callbacks: Iterable[Any],
        metric: Callable[..., Any] | None = None,
        output_margin: bool = True,
        is_cv: bool = False,
    ) -> None:
        if metric is not None and not callable(metric):
            raise TypeError("A custom metric must be callable. Name others in `eval_metric`.")
        self.callbacks = [_ours(each) for each in {id(each): each for each in callbacks}.values()]
        self.metric, self._output_margin, self.is_cv = metric, output_margin, is_cv
        self.history: EvalsLog = {}

    def _passed_along(self, method: str, model: Any) -> Any:
        for callback in self.callbacks:
            if (model := getattr(callback, method)(model)) is None:
                raise TypeError(f"A callback's {method} must return the model.")
        return model

    def before_training(self, model: Any) -> Any:
        return self._passed_along("before_training", model)

    def after_training(self, model: Any) -> Any:
        return self._passed_along("after_training", model)

    def before_iteration(self, model: Any, epoch: int, dtrain: Any, evals: Any) -> bool:
        return any(each.before_iteration(model, epoch, self.history) for each in self.callbacks)

    def after_iteration(self, model: Any, epoch: int, dtrain: Any, evals: Any) -> bool:
        results = model._evaluate(evals or (), self.metric, self._output_margin)
        for (name, metric), score in results.items():
            self.history.setdefault(name, {}).setdefault(metric, []).append(score)
        return any(each.after_iteration(model, epoch, self.history) for each in self.callbacks)
