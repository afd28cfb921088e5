"""Runs XGBoost's callbacks around each round."""

from typing import Any, Self

from .._fitting import Recipe, Results
from .._options import Options
from ._params import ALIASES
from .callback import EarlyStopping, EvalsLog


def _ours(callback: Any) -> Any:
    """XGBoost's early stopping needs its Booster, so ours takes over its settings."""
    if not hasattr(callback, "after_iteration"):
        raise TypeError(f"A callback must be a TrainingCallback, got {callback!r}.")
    match type(callback).__module__, type(callback).__name__:
        case "xgboost.callback", "EarlyStopping":
            settings = "rounds", "metric_name", "maximize", "save_best"
            same = {name: getattr(callback, name) for name in settings}
            return EarlyStopping(**same, data_name=callback.data, min_delta=callback._min_delta)
        case "xgboost.callback", "TrainingCheckPoint":
            raise ValueError("The callback TrainingCheckPoint is not supported by fastboost.")
    return callback


class Session:
    """Callbacks see it as `model`."""

    def __init__(self, recipe: Recipe, callbacks: list[Any], first_round: int) -> None:
        self._recipe, self._callbacks = recipe, [*map(_ours, callbacks)]
        self._first = self._rounds = first_round
        self._attributes: dict[str, Any] = {}
        self.history: EvalsLog = {}
        self.rounds_to_keep: int | None = None
        for callback in self._callbacks:
            callback.before_training(self)
        if self._any("before_iteration", 0):
            raise ValueError("A callback ended training before the first round.")

    def num_boosted_rounds(self) -> int:
        return self._rounds

    def set_attr(self, **attributes: Any) -> None:
        self._attributes.update(attributes)

    def attr(self, key: str) -> Any:
        return self._attributes.get(key)

    def set_param(self, params: Any, value: Any = None) -> None:
        params = {params: value} if isinstance(params, str) else dict(params)
        self._recipe.change(Options(params, ALIASES, params))

    def __getitem__(self, rounds: slice) -> Self:
        """Keep only the first rounds."""
        if rounds.start or rounds.step:
            raise ValueError("A callback can keep only the first rounds of a model.")
        self.rounds_to_keep = rounds.stop
        return self

    def _any(self, method: str, epoch: int) -> bool:
        return any(getattr(each, method)(self, epoch, self.history) for each in self._callbacks)

    def after_round(self, n_rounds: int, latest: Results) -> bool:
        self._rounds = n_rounds
        for name, results in latest.items():
            for metric, value, _ in results:
                self.history.setdefault(name, {}).setdefault(metric, []).append(value)
        done = self._rounds - self._first
        ended = self._any("after_iteration", done - 1) or done == self._recipe.n_rounds
        if not (ended or self._any("before_iteration", done)):
            return False
        for callback in self._callbacks:
            callback.after_training(self)
        return True
