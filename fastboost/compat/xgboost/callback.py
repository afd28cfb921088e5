"""Callbacks with XGBoost's names and protocol. XGBoost's own objects work too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..._training.stopping import BestSoFar

EvalsLog = dict[str, dict[str, list[float]]]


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


@dataclass(kw_only=True, eq=False)
class EarlyStopping(TrainingCallback):
    """Stop when a metric, by default the last one of the last set, stalls for `rounds` rounds.

    `save_best` drops the rounds after the best. Without it they are kept, but not used to predict.
    """

    rounds: int
    metric_name: str | None = None
    data_name: str | None = None
    maximize: bool | None = None
    save_best: bool = False
    min_delta: float = 0.0

    def __post_init__(self) -> None:
        if self.min_delta < 0:
            raise ValueError("min_delta must be greater or equal to 0.")

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        if not evals_log:
            raise ValueError("Must have at least 1 validation dataset for early stopping.")
        if (data := self.data_name or [*evals_log][-1]) not in evals_log:
            raise ValueError(f"No dataset named: {data}")
        if (metric := self.metric_name or [*evals_log[data]][-1]) not in evals_log[data]:
            raise ValueError(f"No metric named: {metric}")
        maximize = self.maximize
        if maximize is None:
            maximize = metric != "mape" and metric.startswith(("auc", "pre", "map", "ndcg"))
        score, latest = evals_log[data][metric][-1], model.num_boosted_rounds() - 1
        if epoch == 0:
            self._best = BestSoFar(latest, score, maximize, self.min_delta)
        if self._best.update(latest, score) or epoch == 0:
            model.set_attr(best_score=score, best_iteration=latest)
        return latest - self._best.stage >= self.rounds

    def after_training(self, model: Any) -> Any:
        return model[: self._best.stage + 1] if self.save_best else model

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_best"}


@dataclass(eq=False)
class EvaluationMonitor(TrainingCallback):
    """Print the metrics every `period` rounds, and after the last."""

    rank: int = 0
    period: int = 1
    show_stdv: bool = False
    _pending = ""

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        scores = [
            f"{data}-{metric}:{values[-1]:.5f}"
            for data, history in evals_log.items()
            for metric, values in history.items()
        ]
        self._pending = "\t".join([f"[{epoch}]", *scores]) if scores and self.rank == 0 else ""
        if epoch % self.period == 0:
            self.after_training(model)
        return False

    def after_training(self, model: Any) -> Any:
        if self._pending:
            print(self._pending)
        self._pending = ""
        return model


@dataclass(eq=False)
class LearningRateScheduler(TrainingCallback):
    """After each round, set the learning rate from a list or a function of that round's number."""

    learning_rates: Sequence[float] | Callable[[int], float]

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        rates = self.learning_rates
        model.set_param("learning_rate", rates(epoch) if callable(rates) else rates[epoch])
        return False
