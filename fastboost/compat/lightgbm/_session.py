"""Runs LightGBM's callbacks around each round."""

from typing import Any

from .._fitting import Recipe, Results
from .._options import Options
from ._params import ALIASES
from .callback import CallbackEnv, EvalResult, early_stopping, record_evaluation, reset_parameter


def _ours(callback: Any) -> Any:
    """Two of LightGBM's callbacks need its Booster, so ours take over their settings."""
    match type(callback).__name__:
        case "_EarlyStoppingCallback":
            settings = "stopping_rounds", "first_metric_only", "verbose", "min_delta"
            return early_stopping(*(getattr(callback, name) for name in settings))
        case "_ResetParameterCallback":
            return reset_parameter(**callback.kwargs)
    return callback


class Session:
    """Callbacks see it as `env.model`."""

    def __init__(
        self,
        recipe: Recipe,
        params: dict[str, Any],
        callbacks: list[Any],
        first_round: int,
        train_data_name: str | None,
    ) -> None:
        self._recipe, self.params, self.train_data_name = recipe, params, train_data_name
        self._first = self._round = first_round
        self.drops_trees = recipe.dropout is not None
        self._end = first_round + recipe.n_rounds
        self.history: dict[str, dict[str, list[float]]] = {}
        self.best_iteration = 0
        self.rounds_to_keep: int | None = None
        self.best_score: dict[str, dict[str, float]] = {}
        given = [*map(_ours, callbacks), record_evaluation(self.history)]
        self._callbacks = sorted(given, key=lambda callback: getattr(callback, "order", -1))
        self._call(None)

    def current_iteration(self) -> int:
        return self._round

    def reset_parameter(self, params: dict[str, Any]) -> None:
        self._recipe.change(Options(params, ALIASES, params))
        self.params.update(params)

    def _call(self, results: list[EvalResult] | None) -> None:
        """Before a round, or with its results, after it."""
        iteration = self._round - (results is not None)
        env = CallbackEnv(self, self.params, iteration, self._first, self._end, results)
        for callback in self._callbacks:
            if getattr(callback, "before_iteration", False) == (results is None):
                callback(env)

    def after_round(self, n_rounds: int, latest: Results) -> bool:
        self._round = n_rounds
        results = [EvalResult(name, *result) for name in latest for result in latest[name]]
        try:
            self._call(results)
        except Exception as error:
            if type(error).__name__ != "EarlyStopException":  # ours or LightGBM's
                raise
            stop: Any = error
            self.rounds_to_keep = self.best_iteration = stop.best_iteration + 1
            results = stop.best_score
        else:
            if self._round < self._end:
                self._call(None)
                return False
        for data, metric, value, *_ in results:
            self.best_score.setdefault(data, {})[metric] = value
        return True
