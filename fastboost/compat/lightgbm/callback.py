"""Callbacks with LightGBM's names and protocol. LightGBM's own objects work too."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ..._training.stopping import BestSoFar
from ._log import inform, warn
from ._names import options_of


class _Result(NamedTuple):
    dataset_name: str
    metric_name: str
    metric_value: float
    maximize: bool
    metric_std_dev: float | None = None


class EvalResult(_Result):
    """One metric on one set. It unpacks to five values in cross-validation, and else to four."""

    __slots__ = ()

    def is_cv_result(self) -> bool:
        return self.metric_std_dev is not None

    def __len__(self) -> int:
        return 4 + self.is_cv_result()

    def __iter__(self) -> Iterator[Any]:
        return iter(self[: len(self)])


class CallbackEnv(NamedTuple):
    """What a callback is given in each round."""

    model: Any
    params: dict[str, Any]
    iteration: int
    begin_iteration: int
    end_iteration: int
    evaluation_result_list: Any


class EarlyStopException(Exception):
    """A callback raises it to end training, and to keep the rounds up to `best_iteration`."""

    def __init__(self, best_iteration: int, best_score: list[Any]) -> None:
        super().__init__(best_iteration, best_score)
        self.best_iteration = best_iteration
        self.best_score = [EvalResult(*result) for result in best_score]


def _line(iteration: int, results: list[EvalResult], show_stdv: bool = True) -> str:
    scores = [
        f"{data}'s {metric}: {value:g}" + "".join(f" + {x:g}" for x in deviation if show_stdv)
        for data, metric, value, _, *deviation in results
    ]
    return "\t".join([f"[{iteration + 1}]", *scores])


def _boosters(env: CallbackEnv) -> list[Any]:
    return getattr(env.model, "boosters", [env.model])


@dataclass(eq=False)
class early_stopping:
    """Stop once any metric on any validation set has not improved for `stopping_rounds` rounds.

    `min_delta` is the least improvement that counts, or a list with one for each metric.
    """

    stopping_rounds: int
    first_metric_only: bool = False
    verbose: bool = True
    min_delta: float | list[float] = 0.0
    order, before_iteration = 30, False

    def __post_init__(self) -> None:
        if not isinstance(self.stopping_rounds, Integral):
            kind = type(self.stopping_rounds).__name__
            raise TypeError(f"early_stopping_round should be an integer. Got {kind!r}.")
        if (np.asarray(self.min_delta) < 0).any():
            raise ValueError("Early stopping min_delta must be non-negative.")

    @property
    def enabled(self) -> bool:
        return self.stopping_rounds > 0

    def _start(self, env: CallbackEnv) -> None:
        results = env.evaluation_result_list
        if not results:
            raise ValueError(
                "For early stopping, at least one dataset and eval metric is required."
            )
        if options_of(env.params).word("boosting") == "dart":
            warn("Early stopping is not available in dart mode.")
            self._best: dict[int, BestSoFar] = {}
            return
        metrics = list(dict.fromkeys(result.metric_name for result in results))
        deltas = np.ravel(self.min_delta).tolist() or [0.0]
        if len(deltas) not in (1, len(metrics)):
            raise ValueError("Give a single value for min_delta, or one for each metric.")
        tolerances = dict(zip(metrics, deltas * len(metrics), strict=False))
        self._results = {env.iteration: results}  # of every round that has been a best one
        self._best = {
            i: BestSoFar(env.iteration, value, maximize, tolerances[metric])
            for i, (data, metric, value, maximize, *_) in enumerate(results)
            if data != _boosters(env)[0]._train_data_name
            and (metric == metrics[0] or not self.first_metric_only)
        }
        if not self._best:
            warn("Only training set found, disabling early stopping.")
        elif self.verbose:
            inform(
                f"Training until validation scores don't improve for {self.stopping_rounds} rounds"
            )

    def __call__(self, env: CallbackEnv) -> None:
        if not self.enabled:
            return
        if env.iteration == env.begin_iteration:
            self._start(env)
        for i, best in self._best.items():
            if best.update(env.iteration, env.evaluation_result_list[i].metric_value):
                self._results[env.iteration] = env.evaluation_result_list
            stalled = env.iteration - best.stage >= self.stopping_rounds
            if stalled or env.iteration == env.end_iteration - 1:
                if self.verbose:
                    news = (
                        "Early stopping, best" if stalled else "Did not meet early stopping. Best"
                    )
                    inform(f"{news} iteration is:\n{_line(best.stage, self._results[best.stage])}")
                raise EarlyStopException(best.stage, self._results[best.stage])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name[0] != "_"}


@dataclass(eq=False)
class log_evaluation:
    """Print the metrics every `period` rounds. `show_stdv` is only for cross-validation."""

    period: int = 1
    show_stdv: bool = True
    order, before_iteration = 10, False

    def __call__(self, env: CallbackEnv) -> None:
        if self.period > 0 and env.evaluation_result_list and not (env.iteration + 1) % self.period:
            inform(_line(env.iteration, env.evaluation_result_list, self.show_stdv))


@dataclass(eq=False)
class record_evaluation:
    """Fill a dict with each set's and metric's value after every round."""

    eval_result: dict[str, dict[str, list[float]]]
    order, before_iteration = 20, False

    def __post_init__(self) -> None:
        if not isinstance(self.eval_result, dict):
            raise TypeError("eval_result must be a dict.")

    def __call__(self, env: CallbackEnv) -> None:
        if env.iteration == env.begin_iteration:
            self.eval_result.clear()
        for data, metric, value, _, *deviation in env.evaluation_result_list:
            names = [f"{metric}-mean", f"{metric}-stdv"] if deviation else [metric]
            for name, number in zip(names, [value, *deviation], strict=True):
                self.eval_result.setdefault(data, {}).setdefault(name, []).append(number)


class reset_parameter:
    """Set parameters before each round, each from a list or a function of the round's number."""

    order, before_iteration = 10, True

    def __init__(self, **kwargs: list[Any] | Callable[[int], Any]) -> None:
        self.kwargs = kwargs

    def __call__(self, env: CallbackEnv) -> None:
        at, changes = env.iteration - env.begin_iteration, {}
        for name, values in self.kwargs.items():
            if not callable(values) and len(values) != env.end_iteration - env.begin_iteration:
                raise ValueError(f"The list {name!r} must have a value for each round.")
            if (value := values(at) if callable(values) else values[at]) != env.params.get(name):
                changes[name] = value
        for booster in _boosters(env) if changes else ():
            booster.reset_parameter(changes)
        env.params.update(changes)
