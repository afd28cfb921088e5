"""XGBoost's `train` and `cv`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np

from .. import _folds
from .._folds import Fold
from .._run import binned
from ._booster import Booster
from ._conventions import as_data_frame, as_xgboost_errors, keywords_by_position
from ._learner import Metric, Objective
from ._matrix import DMatrix
from .callback import CallbackContainer, EarlyStopping, EvaluationMonitor


def _with_usual(
    callbacks: Iterable[Any] | None,
    verbose_eval: bool | int | None,
    show_stdv: bool,
    patience: int | None,
    maximize: bool | None,
) -> list[Any]:
    callbacks = list(callbacks or ())
    if verbose_eval:
        callbacks.append(EvaluationMonitor(period=int(verbose_eval), show_stdv=show_stdv))
    if patience:
        callbacks.append(EarlyStopping(rounds=patience, maximize=maximize))
    return callbacks


@keywords_by_position
def train(
    params: Any,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    *,
    evals: Sequence[tuple[DMatrix, str]] | None = None,
    obj: Objective | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: dict[str, Any] | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: Any = None,
    callbacks: Sequence[Any] | None = None,
    custom_metric: Metric | None = None,
) -> Booster:
    """Train a `Booster`, or a copy of `xgb_model` further. The arguments are XGBoost's."""
    evals = list(evals or ())
    booster = Booster(params, [dtrain, *(matrix for matrix, _ in evals)], xgb_model)
    booster._n_planned_rounds = num_boost_round
    if num_boost_round > 0:  # or an earlier model's best round would hide the new ones
        booster.set_attr(best_iteration=None, best_score=None)
    callbacks = _with_usual(callbacks, verbose_eval, False, early_stopping_rounds, maximize)
    container = CallbackContainer(callbacks, custom_metric, output_margin=callable(obj))
    booster = container.before_training(booster)
    for i in range(num_boost_round):
        if container.before_iteration(booster, i, dtrain, evals):
            break
        booster.update(dtrain, i, obj)
        if container.after_iteration(booster, i, dtrain, evals):
            break
    booster = container.after_training(booster)
    if evals_result is not None:
        evals_result.update(container.history)
    return booster.reset()


class CVPack:
    """One fold. It also has the methods of its booster, `bst`."""

    def __init__(self, dtrain: DMatrix, dtest: DMatrix, param: Any) -> None:
        self.dtrain, self.dtest = dtrain, dtest
        self.watchlist = [(dtrain, "train"), (dtest, "test")]
        self.bst = Booster(param, [dtrain, dtrain, dtest])

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "bst"), name)

    def update(self, iteration: int, fobj: Objective | None) -> None:
        self.bst.update(self.dtrain, iteration, fobj)

    def eval(self, iteration: int, feval: Metric | None, output_margin: bool) -> str:
        return self.bst.eval_set(self.watchlist, iteration, feval, output_margin)


class _PackedBooster:
    """What the callbacks of `cv` get as their model."""

    def __init__(self, cvfolds: list[CVPack]) -> None:
        self.cvfolds = cvfolds
        self._latest: Mapping[Any, Any] = {}  # whose order is that of the results' columns

    def __getattr__(self, name: str) -> Any:
        if name not in ("attr", "best_iteration", "best_score", "num_boosted_rounds"):
            raise AttributeError(f"The folds of cv have no common {name!r}. See cvfolds.")
        return getattr(self.cvfolds[0], name)

    def set_attr(self, **attributes: Any) -> None:
        for fold in self.cvfolds:
            fold.set_attr(**attributes)

    def set_param(self, params: Any, value: Any = None) -> None:
        for fold in self.cvfolds:
            fold.set_param(params, value)

    def _evaluate(self, _: object, metric: Metric | None, output_margin: bool) -> Mapping[Any, Any]:
        each = (fold.bst._evaluate(fold.watchlist, metric, output_margin) for fold in self.cvfolds)
        self._latest = _folds.summarise(each)
        return self._latest


def _make_folds(
    matrix: DMatrix, nfold: int, stratified: bool, folds: Any, shuffle: bool, seed: int
) -> list[Fold]:
    labels, sizes = matrix.get_label(), matrix._fields.get("group")
    if folds is not None:
        return _folds.listed_folds(
            folds.split(labels, labels) if hasattr(folds, "split") else folds
        )
    if stratified:
        return _folds.stratified_folds(labels, nfold, shuffle, seed)
    n_units = matrix.num_row() if sizes is None else len(sizes)
    fold_of = np.empty(n_units, np.intp)
    for k, part in enumerate(np.array_split(_folds.shuffled(n_units, shuffle, seed), nfold)):
        fold_of[part] = k
    fold_of = fold_of if sizes is None else fold_of.repeat(sizes)
    return _folds.folds_of_parts([np.flatnonzero(fold_of == k) for k in range(nfold)])


@as_xgboost_errors()
def _with_bins(matrix: DMatrix, params: Any, obj: Objective | None) -> DMatrix:
    """A copy whose slices share one set of bins."""
    recipe, reader, data = Booster(params, [matrix])._prepare(matrix, obj)
    matrix = copy(matrix)
    matrix._bins = binned(data, recipe, reader).X
    return matrix


@keywords_by_position
def cv(
    params: Any,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    *,
    nfold: int = 3,
    stratified: bool = False,
    folds: Any = None,
    metrics: Iterable[str] = (),
    obj: Objective | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    fpreproc: Callable[[DMatrix, DMatrix, Any], tuple[DMatrix, DMatrix, Any]] | None = None,
    as_pandas: bool = True,
    verbose_eval: bool | int | None = None,
    show_stdv: bool = True,
    seed: int = 0,
    callbacks: Sequence[Any] | None = None,
    shuffle: bool = True,
    custom_metric: Metric | None = None,
) -> Any:
    """Each metric's mean and standard deviation over the folds, after every round.

    The arguments are XGBoost's. The table is binned once, unless there is an `fpreproc`.
    """
    params = Booster(params)._params
    if metrics:
        params["eval_metric"] = [metrics] if isinstance(metrics, str) else list(metrics)
    parts = _make_folds(dtrain, nfold, stratified, folds, shuffle, seed)
    whole = dtrain if fpreproc else _with_bins(dtrain, params, obj)
    packs = []
    for part in parts:
        # Rows in their own order are read in place.
        pair = whole._slice_with_queries(np.sort(part.train)), whole._slice_with_queries(part.test)
        packs.append(CVPack(*fpreproc(*pair, dict(params)) if fpreproc else (*pair, params)))

    callbacks = _with_usual(callbacks, verbose_eval, show_stdv, early_stopping_rounds, maximize)
    container = CallbackContainer(callbacks, custom_metric, callable(obj), is_cv=True)
    model, n_kept = _PackedBooster(packs), None
    container.before_training(model)
    for i in range(num_boost_round):
        if container.before_iteration(model, i, dtrain, None):
            break
        for pack in packs:
            pack.update(i, obj)
        if container.after_iteration(model, i, dtrain, None):
            n_kept = getattr(model, "best_iteration", i) + 1
            break
    container.after_training(model)
    results = {
        f"{name}-{metric}-{statistic}": [x[at] for x in container.history[name][metric][:n_kept]]
        for name, metric in model._latest
        for at, statistic in enumerate(["mean", "std"])
    }
    return as_data_frame(results) if as_pandas else results
