"""The part of a Booster that trains: its parameters, its model so far, and its rounds."""

import math
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._data.column import Level
from ..._data.table import Table
from ..._estimators.hist_gradient_boosting import HistGradientBoosting
from ..._model.links import Link, RisingSteps
from ..._model.model import by_row
from ..._parallel.threads import Team, thread_count
from .._base import LibraryArithmetic
from .._codes import decoded
from .._fitting import Recipe
from .._options import Options
from .._reading import Data, Reader
from .._run import Run
from . import _params as params
from ._conventions import XGBoostError, as_xgboost_errors
from ._fitted import Fitted
from ._matrix import DMatrix
from ._metrics import Function, make_metrics
from ._objectives import LEVELS, SETTINGS, link_of, make_objective, objective_name
from ._rows import Truth, margins_of, read_data, table_of, without_targets
from ._tables import checked_names, checked_types
from .config import get_config

Objective = Callable[[np.ndarray, DMatrix], tuple[Any, Any]]
Metric = Callable[[np.ndarray, DMatrix], Any]
Results = dict[tuple[str, str], float]  # by the names of the matrix and of the metric


@dataclass(eq=False)
class Training:
    """A run, which lasts for as long as its matrix and its parameters stay the same."""

    run: Run
    matrix: DMatrix
    version: int
    objective: Objective | None
    watched: dict[DMatrix, tuple[int, Data]]  # with the version whose scores the run keeps
    levels: dict[int, list[Level]]  # of the model that it continues


class Learner:
    def __init__(self, cache: Iterable[DMatrix] = ()) -> None:
        self._params: dict[str, Any] = {}
        self._attributes: dict[str, str] = {}
        self._feature_names: list[str] | None = None
        self._feature_types: list[str] | None = None
        self._known: Fitted | None = None  # None while the run is ahead of it
        self._start_afresh(cache)

    def _start_afresh(self, cache: Iterable[DMatrix] = ()) -> None:
        self._cache = list(cache)  # the matrices whose scores are worth keeping up to date
        self._training: Training | None = None
        self._unrefreshed: Fitted | None = None
        self._n_planned_rounds = 0  # one round of parallel trees is a random forest
        self._forget_settings()

    def _forget_settings(self) -> None:
        self._truths: dict[DMatrix, tuple[int, Truth]] = {}
        self._metrics: dict[str, Function] | None = None
        self._meaning: tuple[Link, bool, int | None] | None = None

    # Parameters.

    @as_xgboost_errors()
    def set_param(self, params: Any, value: Any = None) -> None:
        """From a dict, a list of pairs, or a name and a value. Each `eval_metric` is added."""
        if isinstance(params, str):
            params = [(params, value)]
        changes, metrics = {}, list(self._params.get("eval_metric", ()))
        for name, given in params.items() if isinstance(params, Mapping) else params:
            if name == "eval_metric" and given is not None:
                metrics += list(given) if isinstance(given, list | tuple | set) else [given]
                changes[name] = list(dict.fromkeys(metrics))
            elif given is not None:
                changes[name] = given
        self._change(changes)

    def _change(self, changes: dict[str, Any]) -> None:
        main = {params.ALIASES.get(name, name) for name in changes}
        kept = {k: v for k, v in self._params.items() if params.ALIASES.get(k, k) not in main}
        if main == {"learning_rate"} and self._training is not None:
            rate = Options(changes, params.ALIASES, ()).number("learning_rate", 0)
            self._training.run.recipe.learning_rate = rate
        elif main:
            self._stop()
            self._forget_settings()
        self._params = kept | changes

    def _settings(self) -> dict[str, Any]:
        """The parameters, with those that the model implies."""
        return (
            self._params
            if self._known is None
            else self._known.defaults(self._params) | self._params
        )

    def _options(self, conflicts: Iterable[str] = ()) -> Options:
        return Options(self._settings(), params.ALIASES, conflicts)

    def _objective_settings(self) -> dict[str, Any]:
        given = {k: v for k, v in self._settings().items() if k in SETTINGS}
        return given | {"objective": objective_name(self._options())}

    def _how_to_predict(self) -> tuple[Link, bool, int | None]:
        """The link, whether to predict class numbers, and the number of threads."""
        if self._meaning is None:
            options, known = self._options(), self._known
            name = objective_name(options)
            # How several quantiles or expectiles are put in order depends on who trained them.
            keeps_link = "objective" not in self._params or name in LEVELS
            link = known.link if known is not None and keeps_link else link_of(options)
            self._meaning = link, name == "multi:softmax", options.integer("n_jobs", 0, -math.inf)
        return self._meaning

    @property
    def feature_names(self) -> list[str] | None:
        return copy(self._feature_names)

    @feature_names.setter
    def feature_names(self, names: Any) -> None:
        self._feature_names = checked_names(names, None)

    @property
    def feature_types(self) -> list[str] | None:
        return copy(self._feature_types)

    @feature_types.setter
    def feature_types(self, types: Any) -> None:
        self._feature_types = checked_types(types, None)

    def _check_names(self, names: list[str] | None) -> None:
        if self._feature_names not in (None, names):
            raise ValueError(
                f"feature_names mismatch: expected {self._feature_names} in the same order, "
                f"got {names}."
            )

    def _take_names(self, matrix: DMatrix) -> None:
        if not isinstance(matrix, DMatrix):
            raise TypeError(f"Expected a DMatrix, got {type(matrix).__name__}.")
        if matrix._names is not None:
            self._check_names(matrix._names)
        self._feature_names = self._feature_names or matrix.feature_names
        self._feature_types = self._feature_types or matrix.feature_types

    # The model so far.

    @property
    def _has_model(self) -> bool:
        return bool(self._known or self._training or self._cache)

    @property
    def _drops_trees(self) -> bool:
        return params.dropout(self._options()) is not None

    def _sliced(self, rounds: range) -> Fitted:
        if self._training is not None and (rounds.start, rounds.step) == (0, 1):
            return _result(self._training, rounds.stop)  # with a baseline hazard for those rounds
        return self._fitted.sliced(rounds)

    @property
    def _fitted(self) -> Fitted:
        if self._known is None:
            if not self._has_model:
                raise XGBoostError("This Booster has no model: train or load one first.")
            self._known = _result(self._training or self._start(self._cache[0], _no_gradients))
        return self._known

    def _stop(self) -> None:
        if self._training is not None:
            self._known, self._training = self._fitted, None

    def num_boosted_rounds(self) -> int:
        if self._training is not None:
            return self._training.run.n_rounds
        return 0 if self._known is None else self._known.model.n_stages

    def num_features(self) -> int:
        if self._training is not None:
            return self._training.run.reader.n_columns
        if self._known is not None:
            return self._known.model.header.n_columns
        return self._cache[0].num_col() if self._cache else 0

    # Rounds.

    def _prepare(self, matrix: DMatrix, fobj: Objective | None) -> tuple[Recipe, Reader, Data]:
        options = self._options(conflicts=self._params)
        n_columns = max(matrix.num_col(), self.num_features())
        data = read_data(matrix, options, n_columns, needs_y=fobj is None)
        data.X = decoded(data.X, self._known.levels if self._known else {})
        function = None if fobj is None else lambda raw: fobj(raw, matrix)
        goal, data = make_objective(options, data, matrix._labels is not None, function)
        names, labels = self._feature_names, matrix._labels
        reader = Reader(n_columns, names, matrix.missing, labels=labels, sparse_gaps=True)
        recipe = params.make_recipe(options, goal, reader, matrix, self._n_planned_rounds)
        self._metrics = make_metrics(options)
        params.refreshes(options)
        params.finish_reading(options)
        return recipe, reader, data

    def _earlier(self) -> HistGradientBoosting | None:
        """A model without rounds leaves the first score to the next."""
        if not self.num_boosted_rounds():
            return None
        if isinstance(self._fitted.link, RisingSteps):
            raise ValueError("A model of several expectiles that XGBoost trained cannot train on.")
        return self._fitted.estimator

    def _start(self, matrix: DMatrix, fobj: Objective | None) -> Training:
        self._stop()
        self._take_names(matrix)
        self._params = self._settings() | self._objective_settings()
        self._forget_settings()
        run = Run(*self._prepare(matrix, fobj), self._earlier())
        levels = self._known.levels if self._known else {}
        self._training = Training(run, matrix, matrix._version, fobj, {}, levels)
        self._known = None
        # Watching later would start the run again. The training rows count if listed twice.
        others = list(self._cache)
        if matrix in others:
            others.remove(matrix)
        for other in others:
            self._watch(other)
        return self._training

    @as_xgboost_errors()
    def _step(self, matrix: DMatrix, fobj: Objective | None, checked: bool = True) -> None:
        training = self._training
        if training is None and params.refreshes(self._options()):
            return self._refresh(matrix, fobj)
        goes_on = training and (training.matrix, training.version) == (matrix, matrix._version)
        if not (training and goes_on) or (training.objective is None) != (fobj is None):
            training = self._start(matrix, fobj)
        self._known = None
        if fobj is None or (checked and fobj == training.objective):
            training.run.step()
        else:
            training.run.step(lambda raw: fobj(raw, matrix), checked)

    def _refresh(self, matrix: DMatrix, fobj: Objective | None) -> None:
        """The model gains the next of the earlier model's rounds, with new values in its leaves."""
        if self._unrefreshed is None:
            if self._earlier() is None:
                raise ValueError("process_type='update' needs a model to update.")
            recipe, reader, data = self._prepare(matrix, fobj)
            model = self._fitted.estimator._model
            rate = recipe.learning_rate / recipe.goal.curvature / recipe.params["parallel_trees"]
            trees = replace(model.trees, scales=np.full(model.n_stages, rate))
            earlier = self._fitted.with_model(replace(model, ensemble=trees)).estimator
            refitted = Run(recipe, reader, data, earlier).refitted()
            self._unrefreshed, n_done = replace(self._fitted, estimator=refitted), 0
        else:
            n_done = self.num_boosted_rounds()
        if n_done == self._unrefreshed.model.n_stages:
            raise ValueError(
                f"process_type='update' has only the model's {n_done} rounds to update."
            )
        self._known = self._unrefreshed.sliced(range(n_done + 1))

    def update(self, dtrain: DMatrix, iteration: int, fobj: Objective | None = None) -> None:
        """Add one round."""
        self._take_names(dtrain)
        self._step(dtrain, fobj)

    def boost(
        self,
        dtrain: DMatrix,
        iteration: int,
        grad: Any = None,
        hess: Any = None,
        *,
        fobj: Objective | None = None,
    ) -> None:
        """Add one round, from these gradients and Hessians or else from those of `fobj`."""
        if not (grad is None) == (hess is None) != (fobj is None):
            raise ValueError("Provide either the objective, or the gradient and hessian.")
        self._take_names(dtrain)
        self._step(dtrain, fobj or (lambda *_: (grad, hess)), checked=fobj is not None)

    # Scores.

    def _watch(self, matrix: DMatrix) -> Data | None:
        """The rows whose scores the run keeps for a matrix, if it can."""
        training = self._training
        if training is None or not (matrix is training.matrix or matrix in self._cache):
            return None
        if (watched := training.watched.get(matrix)) is not None:
            return watched[1] if watched[0] == matrix._version else None
        run, margins = training.run, margins_of(matrix) if matrix.num_row() else None
        if not matrix.num_row() or str(matrix.missing) != str(run.reader.missing):
            return None
        X = table_of(matrix, run.reader.n_columns) if matrix._bins is None else matrix._bins
        X = decoded(X, training.levels)
        data = without_targets(Data(X, np.empty(matrix.num_row()), offset=margins), run.data)
        run.watch(data, "an evaluation set")
        training.watched[matrix] = matrix._version, data
        return data

    def _raw(self, matrix: DMatrix, rounds: range | None = None) -> np.ndarray:
        """With a row for each output. It may be the run's own array."""
        if rounds is None and self._training is not None and (data := self._watch(matrix)):
            return self._training.run.scores(data).raw
        table, n_jobs = self._table(matrix), self._n_jobs
        return self._fitted.raw(table, rounds, matrix.missing, margins_of(matrix), n_jobs)

    def _table(self, matrix: DMatrix) -> Table:
        return decoded(table_of(matrix, self.num_features()), self._fitted.levels)

    @property
    def _n_jobs(self) -> int | None:
        return self._how_to_predict()[2] or get_config()["nthread"] or None

    def _predictions(self, raw: np.ndarray, output_margin: bool) -> np.ndarray:
        """With a row for each row."""
        if output_margin:
            return by_row(raw)
        picks_class = self._how_to_predict()[1]
        return raw.argmax(axis=0).astype(float) if picks_class else by_row(self._response(raw))

    def _response(self, raw: np.ndarray) -> np.ndarray:
        return self._how_to_predict()[0].response(raw, LibraryArithmetic())

    def _truth(self, matrix: DMatrix, n_outputs: int) -> Truth:
        version, truth = self._truths.get(matrix, (None, None))
        if truth is None or version != matrix._version:
            data = read_data(matrix, self._options(), self.num_features())
            team = Team(thread_count(self._n_jobs, matrix.num_row()))
            truth = Truth.of(data, self._how_to_predict()[0], n_outputs, team)
            if matrix in self._cache:
                self._truths[matrix] = matrix._version, truth
        return truth

    @as_xgboost_errors()
    def _evaluate(
        self, evals: Iterable[tuple[DMatrix, str]], metric: Metric | None, output_margin: bool
    ) -> Results:
        results: Results = {}
        custom: Results = {}
        if self._metrics is None:
            self._metrics = make_metrics(self._options())
        for matrix, name in evals:
            self._take_names(matrix)
            if not isinstance(name, str):
                raise TypeError(f"A matrix's name must be a string, got {type(name).__name__}.")
            raw = self._raw(matrix)
            if self._metrics:
                scores = self._truth(matrix, len(raw)).scores(raw, self._how_to_predict()[0])
                results |= {(name, key): float(f(scores)) for key, f in self._metrics.items()}
            if metric is not None:
                found = metric(self._predictions(raw.copy(), output_margin), matrix)
                pairs = found if isinstance(found, list) else [found]
                custom |= {(name, key): float(value) for key, value in pairs}
        return results | custom


def _no_gradients(raw: np.ndarray, _: DMatrix) -> tuple[np.ndarray, np.ndarray]:
    """Until a built-in objective has estimated it, the first score is that of any function."""
    return np.zeros_like(raw), np.ones_like(raw)


def _result(training: Training, n_rounds: int | None = None) -> Fitted:
    run, matrix = training.run, training.matrix
    return Fitted(run.estimator(n_rounds), run.recipe.goal.link, matrix._labels)
