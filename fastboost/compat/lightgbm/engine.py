"""`train` and `cv`, which step Boosters between calls of the callbacks."""

import json
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.model_selection import GroupKFold

from .._files import FilePath
from .._folds import Fold, folds_of_parts, listed_folds, shuffled, stratified_folds, summarise
from ._booster import Booster, as_fitted
from ._dataset import Dataset
from ._log import LightGBMError, warn
from ._names import Params, options_of, report_unused, spellings, updated, verbosity_of, without
from ._objectives import RANKING, objective_name
from ._training import Objective
from .callback import CallbackEnv, EvalResult, early_stopping, reset_parameter

__all__ = ["CVBooster", "cv", "train"]

Callback = Callable[[CallbackEnv], None]

_IMMUTABLE = str, int, float, type(None)


class CVBooster:
    """The Booster of each fold. Any method of theirs is called on all, and gives a list."""

    def __init__(self, model_file: FilePath | None = None) -> None:
        self.boosters: list[Booster] = []
        self.best_iteration = -1
        if model_file is not None:
            self.model_from_string(Path(model_file).read_text(encoding="utf-8"))

    def __getattr__(self, name: str) -> Callable[..., list[Any]]:
        if name.startswith("_") or not callable(getattr(Booster, name, None)):
            raise AttributeError(f"A Booster has no method {name!r}.")
        return lambda *args, **kwargs: [getattr(b, name)(*args, **kwargs) for b in self.boosters]

    def model_from_string(self, model_str: str) -> Self:
        stored = json.loads(model_str)
        self.boosters = [Booster(model_str=text) for text in stored["boosters"]]
        self.best_iteration = stored["best_iteration"]
        return self

    def model_to_string(
        self,
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
    ) -> str:
        """JSON that holds each Booster's text."""
        arguments = num_iteration, start_iteration, importance_type
        texts = [booster.model_to_string(*arguments) for booster in self.boosters]
        return json.dumps({"boosters": texts, "best_iteration": self.best_iteration})

    def save_model(self, filename: FilePath, *args: Any, **kwargs: Any) -> Self:
        """Write `model_to_string`, whose arguments it takes."""
        Path(filename).write_text(self.model_to_string(*args, **kwargs), encoding="utf-8")
        return self


def _settled(
    caller: str, params: Params, train_set: Dataset, n_rounds: int
) -> tuple[Params, Objective | None]:
    """A copy of the parameters, with the loop's own under their main names, and any function."""
    if not isinstance(train_set, Dataset):
        kind = type(train_set).__name__
        raise TypeError(f"{caller}() only accepts Dataset object, train_set has type {kind!r}.")
    options = options_of(params)
    objective, patience = options.get("objective"), options.get("early_stopping_round")
    n_rounds = options.integer("num_iterations", n_rounds, -np.inf)
    if n_rounds <= 0:
        raise ValueError(f"Number of boosting rounds must be greater than 0. Got {n_rounds}.")
    if len({params[name] for name in spellings(params, "num_iterations")}) > 1:
        warn(
            f"params has several values for num_iterations: {spellings(params, 'num_iterations')}. "
            f"LightGBM will perform up to {n_rounds} boosting rounds."
        )
    params = without(params, "objective", "num_iterations", "early_stopping_round")
    params |= {name: deepcopy(x) for name, x in params.items() if not isinstance(x, _IMMUTABLE)}
    own = {"objective": "none" if callable(objective) else objective, "num_iterations": n_rounds}
    own["early_stopping_round"] = patience
    params |= {name: value for name, value in own.items() if value is not None}
    report_unused(params)
    return params, objective if callable(objective) else None


def _ours(callback: Any) -> Callback:
    """Two of the real library's callbacks need its Booster, so ours take over their settings."""
    match type(callback).__name__:
        case "_EarlyStoppingCallback":
            settings = "stopping_rounds", "first_metric_only", "verbose", "min_delta"
            return early_stopping(*(getattr(callback, name) for name in settings))
        case "_ResetParameterCallback":
            return reset_parameter(**callback.kwargs)
    return callback


def _boost(
    model: Booster | CVBooster,
    params: Params,
    first: int,
    callbacks: list[Callback] | None,
    step: Callable[[], list[EvalResult]],
) -> tuple[int, list[EvalResult]]:
    """Returns the best number of rounds and their results, or 0 and the last results."""
    options, end = options_of(params), first + params["num_iterations"]
    stopping = early_stopping(
        params.get("early_stopping_round", 0),
        options.flag("first_metric_only", False),
        verbosity_of(params) > 0,
        options.get("early_stopping_min_delta", 0.0),
    )
    given: list[Callback] = [*map(_ours, callbacks or ()), stopping]
    given.sort(key=lambda callback: getattr(callback, "order", -1))
    before = [callback for callback in given if getattr(callback, "before_iteration", False)]
    after = [callback for callback in given if not getattr(callback, "before_iteration", False)]
    for iteration in range(first, end):
        for callback in before:
            callback(CallbackEnv(model, params, iteration, first, end, None))
        results = step()
        try:
            for callback in after:
                callback(CallbackEnv(model, params, iteration, first, end, results))
        except Exception as error:
            if not any(kind.__name__ == "EarlyStopException" for kind in type(error).__mro__):
                raise  # it is neither ours nor the real library's
            stop: Any = error
            return stop.best_iteration + 1, stop.best_score
    return 0, results


def train(
    params: Params,
    train_set: Dataset,
    num_boost_round: int = 100,
    valid_sets: list[Dataset] | Dataset | None = None,
    valid_names: list[str] | str | None = None,
    feval: Any = None,
    init_model: Any = None,
    keep_training_booster: bool = False,
    callbacks: list[Callback] | None = None,
) -> Booster:
    """In place of `lightgbm.train`. `params["objective"]` may be a function."""
    params, fobj = _settled("train", params, train_set, num_boost_round)
    sets = [valid_sets] if isinstance(valid_sets, Dataset) else list(valid_sets or ())
    for i, item in enumerate(sets):
        if not isinstance(item, Dataset):
            raise TypeError(
                "Every item in valid_sets must be a Dataset object. "
                f"Item {i} has type {type(item).__name__!r}."
            )
    booster = Booster._of(None if init_model is None else as_fitted(init_model), params)
    if train_set._for_one_fit:  # a scikit-learn estimator's objective depends on the scores alone
        booster._begin(dict(params), train_set, fobj)
        fobj = None
    else:
        booster._begin(dict(params), train_set)
    names = [valid_names] if isinstance(valid_names, str) else list(valid_names or ())
    for i, data in enumerate(sets):
        if data is train_set:
            booster.set_train_data_name(names[i] if i < len(names) else "training")
            booster._live.watch(data, booster._train_data_name)
        else:
            name = names[i] if i < len(names) else f"valid_{i}"
            booster.add_valid(data.set_reference(train_set), name)

    def step() -> list[EvalResult]:
        booster.update(fobj=fobj)
        return (booster.eval_train(feval) if train_set in sets else []) + booster.eval_valid(feval)

    booster.best_iteration = 0
    best, results = _boost(booster, params, booster.current_iteration(), callbacks, step)
    booster.best_iteration = best
    for data_name, metric, value, *_ in results:
        booster.best_score.setdefault(data_name, {})[metric] = value
    return booster if keep_training_booster else booster._end(best or None)


def _folds(
    data: Dataset,
    params: Params,
    given: Any,
    count: int,
    stratified: bool,
    shuffle: bool,
    seed: int,
) -> list[Fold]:
    y, sizes = data._values["label"], data.get_group()
    queries = np.zeros(len(y), int) if sizes is None else np.repeat(np.arange(len(sizes)), sizes)
    if given is None and objective_name(options_of(params)) in RANKING:
        if sizes is None:
            raise LightGBMError("The objective is for ranking, so the data needs a group.")
        given = GroupKFold(count)
    if hasattr(given, "split"):
        return listed_folds(given.split(X=np.empty(len(y)), y=y, groups=queries))
    if given is not None:
        return listed_folds(given)
    if stratified:
        return stratified_folds(y, count, shuffle, seed)
    return folds_of_parts(np.array_split(shuffled(len(y), shuffle, seed), count))


def cv(
    params: Params,
    train_set: Dataset,
    num_boost_round: int = 100,
    folds: Any = None,
    nfold: int = 5,
    stratified: bool = True,
    shuffle: bool = True,
    metrics: Any = None,
    feval: Any = None,
    init_model: Any = None,
    fpreproc: Callable[[Dataset, Dataset, Params], tuple[Dataset, Dataset, Params]] | None = None,
    seed: int = 0,
    callbacks: list[Callback] | None = None,
    eval_train_metric: bool = False,
    return_cvbooster: bool = False,
) -> dict[str, Any]:
    """In place of `lightgbm.cv`. The rows are binned once, for all folds."""
    params, fobj = _settled("cv", params, train_set, num_boost_round)
    params = params if metrics is None else updated(params, {"metric": metrics})
    earlier = None if init_model is None else as_fitted(init_model)
    train_set._take_params(params)
    train_set._read()
    together = CVBooster()
    for fold in _folds(train_set, params, folds, nfold, stratified, shuffle, seed):
        parts = train_set.subset(fold.train), train_set.subset(fold.test), dict(params)
        train_part, test_part, own_params = parts if fpreproc is None else fpreproc(*parts)
        booster = Booster._of(earlier, own_params)
        booster._begin(own_params, train_part)
        if eval_train_metric:
            booster.add_valid(train_part, "train")
        together.boosters.append(booster.add_valid(test_part, "valid").set_train_data_name("train"))
    history: dict[str, Any] = {}

    def step() -> list[EvalResult]:
        together.update(fobj=fobj)
        by_fold = [
            {(x.dataset_name, x.metric_name, x.maximize): x.metric_value for x in results}
            for results in together.eval_valid(feval)
        ]
        results = []
        for (data, metric, maximize), (mean, deviation) in summarise(by_fold).items():
            history.setdefault(f"{data} {metric}-mean", []).append(mean)
            history.setdefault(f"{data} {metric}-stdv", []).append(deviation)
            results.append(EvalResult(data, metric, mean, maximize, deviation))
        return results

    if best := _boost(together, params, 0, callbacks, step)[0]:
        history = {key: values[:best] for key, values in history.items()}
        together.best_iteration = best
        for booster in together.boosters:
            booster.best_iteration = best + (0 if earlier is None else earlier.model.n_stages)
    return {**history, "cvbooster": together} if return_cvbooster else history
