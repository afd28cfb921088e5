"""What every estimator shares: its parameters make a plan, and a model makes its attributes."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields
from functools import lru_cache, partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import validate_data

from .._dask.cluster import fit_on_cluster
from .._dask.collections import predict_lazily
from .._data.dataset import Dataset
from .._data.header import Header, as_table
from .._data.picking import rows_in
from .._data.reference import ModelReference
from .._data.rows import Inputs, RowReader, RowSet
from .._data.table import Table, UserTable, is_dask
from .._model.model import Model
from .._objectives.base import Task
from .._parallel.shards import Shards
from .._parallel.threads import Team, thread_count
from .._sklearn import Interval, StrOptions, at_least, check_parameters
from .._training.history import History
from .._training.plan import Plan
from .._training.stopping import last_did_not_improve
from .._training.trainer import Trainer
from . import observers, storing
from .evaluation import Evaluator, built_in_metric, named_metrics, with_every_class
from .explaining import Explains
from .given import KnowsGivenBins
from .inputs import FitInputs
from .observers import StoppingSettings
from .progress import Progress

Callbacks = Sequence[Callable[[Progress], Any]] | None
Finish = Callable[[Model, np.ndarray, int | None], np.ndarray]  # a method of Model, for raw scores


class Estimator(Explains, BaseEstimator):
    """A fitted one holds a `Model` and a `History`. Neither is ever changed, only replaced."""

    _task: ClassVar[Task]
    _several_targets: ClassVar[bool] = False
    _reports: ClassVar[bool] = False  # whether its history is a Report

    def _class_weights(self, rows: RowSet) -> np.ndarray | None:
        return None

    def _attributes(self, model: Model, history: History) -> dict[str, Any]:
        """The public attributes that describe a model."""
        header, labels = model.header, model.labels
        found: dict[str, Any] = {"n_features_in_": header.n_columns}
        if header.names is not None:
            found["feature_names_in_"] = np.array(header.names, object)
        if labels is not None:
            found["classes_"] = labels.classes
            if not labels.multilabel:
                found["n_classes_"] = len(labels.classes)
        return found

    # Fitting.

    def _read_sets(
        self, inputs: FitInputs, earlier: Model | None, shards: Shards
    ) -> tuple[RowSet, RowSet | None, dict[str, RowSet]]:
        checker = self._copy()  # scikit-learn notes the columns on the estimator that it is given
        if earlier is None:
            checker.__dict__.pop("_model", None)  # whose columns are those of another fit
        table = checker._read(inputs.train.X, reset=earlier is None, may_be_empty=not shards.alone)
        offset_column = getattr(self, "offset_column", None)
        header = Header.of(table, offset_column=offset_column)
        if earlier is not None and header.offset_column not in (None, earlier.header.offset_column):
            raise ValueError("With warm_start, offset_column cannot change.")
        reader = RowReader(
            header if earlier is None else earlier.header,
            Team(thread_count(self.n_jobs or shards.n_threads, table.n_cells), shards),
            self._task == "classification",
            self._several_targets,
            self._task == "ranking",
            None if earlier is None else earlier.labels,
            reads_times=self._task == "survival",
        )
        check = partial(checker._read, may_be_empty=not shards.alone)
        rows = reader.read(inputs.train, lambda _: table)
        validation = None if inputs.validation is None else reader.read(inputs.validation, check)
        eval_sets = {name: reader.read(each, check) for name, each in inputs.evaluation.items()}
        for each in filter(None, [rows, validation, *eval_sets.values()]):
            if each.targets.offset is not None and not hasattr(self, "offset_column"):
                raise ValueError("An offset is only supported by HistGradientBoosting*.")
        if (factors := self._class_weights(rows)) is not None:
            rows = rows.weighted_by(factors[rows.targets.y])
            validation = validation and validation.weighted_by(factors[validation.targets.y])
        return rows, validation, eval_sets

    def _adopt(self, model: Model, history: History) -> Self:
        state, attributes = self.__dict__, self._attributes(model, history)
        for name in ("estimators_", *state.get("_described_by", ())):
            state.pop(name, None)
        state.update(attributes, _model=model, _history=history, _described_by=tuple(attributes))
        self._model: Model
        self._history: History
        self._described_by: tuple[str, ...]
        return self

    def _copy(self) -> Self:
        """A copy that later fits of either leave alone."""
        twin = type(self).__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    # Predicting.

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with "
                "appropriate arguments before using this estimator."
            )
        return self._model

    def _as_reference(self) -> ModelReference:
        return self._fitted().as_reference()

    def _read(self, X: UserTable, reset: bool = False, may_be_empty: bool = False) -> Table:
        """With scikit-learn's checks of the columns."""
        header = None if reset or "_model" not in vars(self) else self._model.header
        table = (as_table if header is None else header.table)(X, may_be_empty, self.n_jobs)
        if header is None or not header.has_columns_of(table):
            validate_data(self, table.header, reset=reset, skip_check_array=True)
        return table

    def _raw(self, X: UserTable, offset: object = None) -> np.ndarray:
        return self._fitted().raw(self._read(X), offset, self.n_jobs)

    def _predict(self, finish: Finish, X: UserTable, offset: object = None) -> np.ndarray:
        """For a Dask collection, the result is a lazy array."""
        model = self.__dict__.get("_model") or self._fitted()
        if offset is None and (raw := model.quick_raw(X, self.n_jobs)) is not None:
            return finish(model, raw, self.n_jobs)
        if is_dask(X):
            empty = finish(model, model.ensemble.start(1), 1)[:0]
            predict = partial(self._copy()._predict, finish)
            return predict_lazily(predict, self._check_columns, empty, X, offset)
        return finish(model, self._raw(X, offset), self.n_jobs)

    def _check_columns(self, X: UserTable) -> None:
        self._fitted().header.read(self._read(X, may_be_empty=True))

    def _staged(self, finish: Finish, X: UserTable, offset: object = None) -> Iterator[np.ndarray]:
        stages = self._fitted().staged_raw(self._read(X), offset, self.n_jobs)
        return (finish(model, raw, self.n_jobs) for model, raw in stages)

    def apply(self, X: UserTable) -> np.ndarray:
        """Each row's leaf in each tree: (rows, stages), or (rows, stages, trees in a stage)."""
        model = self._fitted()
        leaves, per_stage = model.leaves(self._read(X), self.n_jobs), model.trees.trees_per_stage
        return leaves if per_stage == 1 else leaves.reshape(len(leaves), -1, per_stage)

    # Saving.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file that `fastboost.load` reads without running code.

        An earlier file at the path stays whole until the new one is. A `loss`, `scoring` or
        `eval_metric` that is code is left out, and must be set again before another `fit`.

        Raises
        ------
        ValueError
            If prediction needs code: an `init` estimator, or a base learner that is not ours.
        """
        storing.save(self, self._fitted(), self._history, path)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        if not self.__sklearn_is_fitted__():
            return state
        stored = storing.store(self, self._model, self._history)
        covered = {*self._described_by, *stored["parameters"], "estimators_"}
        covered |= {"_model", "_history", "_described_by"}
        return {storing.PICKLED: stored, **{k: v for k, v in state.items() if k not in covered}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if storing.PICKLED in state:
            parameters, model, history = storing.unpickle(type(self), state[storing.PICKLED])
            defaults = {field.name: field.default for field in fields(storing.own_class(self))}
            self.__dict__.update(defaults | parameters)
            self._adopt(model, history)
        self.__dict__.update(
            (name, value) for name, value in state.items() if name != storing.PICKLED
        )


@dataclass(kw_only=True, eq=False, repr=False)
class Booster(Estimator, KnowsGivenBins):
    """An estimator whose fit is one run of stages."""

    max_bins: int = 255
    categorical_features: Any = "from_dtype"
    validation_fraction: float | None = 0.1
    n_iter_no_change: int | None = None
    tol: float = 1e-4
    keep_best: bool = False
    eval_metric: Any = None
    target_error: float | None = None
    warm_start: bool = False
    verbose: int = 0
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None

    _parameter_constraints = {
        "max_bins": [Interval(Integral, 2, 65535, closed="both")],
        "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "n_iter_no_change": [at_least(Integral, 1), None],
        "tol": [at_least(Real, 0)],
        "keep_best": ["boolean"],
        "eval_metric": [str, callable, list, tuple, dict, None],
        "target_error": [Interval(Real, None, None, closed="neither"), None],
        "warm_start": ["boolean"],
        "verbose": ["verbose"],
        "n_jobs": [at_least(Integral, 1), Interval(Integral, None, -1, closed="right"), None],
        "random_state": ["random_state"],
    }
    _stage_limit: ClassVar[str] = "n_estimators"  # the parameter that limits the stages

    # What a family of estimators decides. None of these changes the estimator.

    def _plan(self, rows: RowSet, earlier: Model | None, stops_early: bool) -> Plan:
        raise NotImplementedError

    def _stopping(self, n_rows: int, has_validation: bool) -> StoppingSettings | None:
        if self.n_iter_no_change is not None:
            return StoppingSettings(last_did_not_improve, self.n_iter_no_change, self.tol)
        if has_validation:
            raise ValueError("X_val is for early stopping, which needs n_iter_no_change.")
        return None

    def _needs_one_machine(self) -> str | None:
        """The setting, if any, that cannot work on shards of the rows."""
        return None

    def _attributes(self, model: Model, history: History) -> dict[str, Any]:
        return super()._attributes(model, history) | {
            "evals_result_": history.evaluations,
            "train_score_": np.array(history.train_scores),
        }

    # Fitting.

    def _fit(self, train: Inputs, validation: Inputs, eval_set: Any, callbacks: Callbacks) -> Self:
        check_parameters(self)
        inputs = FitInputs.of(train, validation, eval_set, self._task == "ranking")
        if isinstance(train.X, Dataset):
            train.X._check_max_bins(self._given_max_bins())
        earlier, history = self._starting_point()
        fit = partial(self._train, earlier, history, list(callbacks or ()))
        if not is_dask(train.X):
            return self._adopt(*fit(inputs, Shards()))
        self._check_distributable()
        names = "max_bins", "categorical_features", "offset_column"
        options = {name: getattr(self, name, None) for name in names}
        if earlier is not None:
            options |= {"reference": self._copy(), "categorical_features": "from_dtype"}
        roles = inputs.like([Inputs(None)] * len(inputs.listed()))  # without the collections
        on_shard = lambda listed, shards: fit(roles.like(listed), shards)  # noqa: E731
        return self._adopt(*fit_on_cluster(on_shard, inputs.listed(), options, self.n_jobs))

    def _starting_point(self) -> tuple[Model | None, History]:
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None, History(_draw_seed(self.random_state))
        if (limit := getattr(self, self._stage_limit)) < self._model.n_stages:
            count = "n_iter_" if self._stage_limit == "max_iter" else "n_estimators_"
            raise ValueError(
                f"{self._stage_limit}={limit} must be larger than or equal to "
                f"{count}={self._model.n_stages} when warm_start==True"
            )
        return self._model, self._history

    def _check_distributable(self) -> None:
        setting = self._needs_one_machine()
        for name, given in named_metrics(self.eval_metric).items():
            metric = built_in_metric(given, self._task, self.__dict__)
            if given != "loss" and not (metric and metric.summable):
                setting = setting or f"eval_metric {name!r}"
        if setting:
            raise ValueError(f"{setting} cannot be used with Dask: it needs all rows in one place.")

    def _train(
        self,
        earlier: Model | None,
        history: History,
        callbacks: list[Callable[[Progress], Any]],
        inputs: FitInputs,
        shards: Shards,
    ) -> tuple[Model, History]:
        """One whole fit, or one shard's part in it."""
        history, max_stages = history.copy(), getattr(self, self._stage_limit)
        rows, validation, eval_sets = self._read_sets(inputs, earlier, shards)
        stopping = self._stopping(rows.targets.total_rows, validation is not None)
        held = None
        if stopping is None:
            history.restart_stopping()
            if self.keep_best:
                raise ValueError("keep_best=True needs early stopping, whose score it goes by.")
        elif validation is None and self.validation_fraction is not None:
            rows, validation, held = _split(rows, self.validation_fraction, history.seed, stopping)
        plan = self._plan(rows, earlier, stopping is not None)
        if plan.rule == "newton" and stopping is None:
            history.train_scores, history.validation_scores = [], []

        trainer = Trainer(plan, rows, history, earlier, held)
        del held
        as_estimator = lambda model: self._copy()._adopt(model, history.copy())  # noqa: E731
        evaluator = Evaluator(trainer, self._task, self.__dict__, as_estimator)
        progress = Progress(trainer, as_estimator)
        following = [observers.record_metrics(evaluator, self.eval_metric, eval_sets)]
        stop = None if stopping is None else observers.StopEarly(evaluator, stopping, validation)
        following += [stop] if stop else []
        if self.target_error is not None:
            following.append(observers.reach_error(trainer, self.target_error))
        if callbacks:
            following.append(observers.call_back(callbacks, progress))
        with ExitStack() as stack:
            if self.verbose and shards.rank == 0:
                bar = observers.progress_bar(trainer, max_stages, stop)
                following.append(stack.enter_context(bar))
            while trainer.n_stages < max_stages and trainer.step():
                if any([observe() for observe in following]):
                    break

        n_kept = progress.keep_stages
        if self.keep_best and stop:
            n_kept = max(1, trainer.n_stages - stop.rule.stages_past_best())
        return trainer.result(n_kept)


def _draw_seed(state: int | np.random.RandomState | None) -> int:
    draw = _draw if state is None or isinstance(state, np.random.RandomState) else _draw_once
    return draw(state)


def _draw(state: int | np.random.RandomState | None) -> int:
    return int(check_random_state(state).randint(2**31 - 1))


_draw_once = lru_cache(_draw)  # seeding a RandomState takes as long as several small stages


def _split(
    rows: RowSet, size: float, seed: int, stopping: StoppingSettings
) -> tuple[RowSet, RowSet, np.ndarray | None]:
    """The rows to train on, those to stop early on, and the table's rows that were held out."""
    is_held = np.packbits(rows.hold_out(size, seed))
    n_rows, team = rows.targets.n_rows, rows.targets.team
    positions = rows_in(is_held, n_rows, team)
    held = validation = rows.take(positions)
    if stopping.scoring != "loss":
        validation = with_every_class(rows, positions)
    return rows.take(rows_in(~is_held, n_rows, team)), validation, held.chosen
