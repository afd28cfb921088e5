"""What a Booster holds only while it can train: its Datasets, and the run over them."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._data.table import UserTable
from ..._data.targets import read_numbers, read_weights
from ..._estimators.hist_gradient_boosting import HistGradientBoosting
from ..._model.model import by_row
from .._fitting import Recipe
from .._measures import Result
from .._options import Options
from .._reading import Data
from .._run import Function, Run
from ._dataset import Dataset
from ._log import LightGBMError, lightgbm_errors, remark
from ._losses import debiased
from ._names import Params, main_name, options_of, verbosity_of
from ._objectives import (
    RANKING,
    make_measures,
    make_objective,
    metric_names,
    objective_name,
    takes_roots,
    targets_for,
)
from ._params import make_recipe

# Both take the scores of a Dataset's rows, and that Dataset.
Objective = Callable[[np.ndarray, Dataset], Any]
Metric = Callable[[np.ndarray, Dataset], Any]


class Training:
    """`objective` is for all rounds, which lets steps be checked."""

    @lightgbm_errors()
    def __init__(
        self,
        params: Params,
        train_set: Dataset,
        earlier: HistGradientBoosting | None = None,
        objective: Objective | None = None,
    ) -> None:
        self.train_set, self._earlier, self.objective = train_set, earlier, objective
        self.columns, self.reader = train_set._columns(), train_set._reader()
        self._whole, self._categorical = train_set._declared()
        if not train_set._for_one_fit:
            self._whole = train_set._binned(earlier)
        self._X = self._rows_of(train_set)
        self._sets: dict[tuple[Dataset, bool], tuple[int, Data]] = {}
        self._read(params)

    def _rows_of(self, dataset: Dataset) -> UserTable:
        """A part of the training table is taken from its bins."""
        if dataset._whole is not self.train_set._whole:
            return self.columns.read(dataset._table())
        return self._whole if dataset._rows is None else self._whole[dataset._rows]

    def _read(self, params: Params) -> None:
        options, train_set = options_of(params), self.train_set
        data = self._data(options, train_set, self._X)
        if takes_roots(options):
            data.y = np.sign(data.y) * np.sqrt(np.abs(data.y))
        function = self.objective and self._as_function(self.objective)
        goal = make_objective(options, data, self.reader.labels is not None, function)
        if "position" in train_set._values and objective_name(options) in RANKING:
            goal.objective = debiased(goal.objective, train_set._values["position"], data, options)
        recipe = make_recipe(options, goal, train_set.num_feature(), self._categorical)
        recipe.needs_splits &= function is None  # whose rounds without one are grown again
        recipe.measures = make_measures(options, goal)
        if data.group is None and {"ndcg", "map"}.intersection(metric_names(options)):
            raise options.error("metric", "is for ranking, so the data needs a group.")
        self.params, self.options, self.data = params, options, data
        self.recipe: Recipe = recipe
        self._version = train_set.version

    @staticmethod
    def _data(options: Options, dataset: Dataset, X: UserTable) -> Data:
        values, n_rows = dataset._values, dataset.num_data()
        y = targets_for(options, read_numbers(values.get("label"), "label", n_rows))
        weights = read_weights(values.get("weight"), "weight", n_rows)
        offset = values["init_score"].reshape(n_rows, -1) if "init_score" in values else None
        # Queries mean nothing to the objectives and metrics of several outputs.
        group = values.get("group") if options.integer("num_class", 1, 1) == 1 else None
        return Data(X, y, weights, offset, group)

    @cached_property
    def run(self) -> Run:
        with lightgbm_errors():
            return Run(self.recipe, self.reader, self.data, self._earlier)

    @lightgbm_errors()
    def change(self, params: Params, changed: Iterable[str] = ()) -> None:
        """Go on under other parameters, or with the training set's fields as they are now."""
        if {*map(main_name, changed)} == {"learning_rate"}:
            self.recipe.change(options_of({name: params[name] for name in changed}))
            self.params, self.options = params, options_of(params)
            return
        self._read(params)
        if "run" in vars(self):
            self.run.change(self.recipe, self.data)

    def _as_function(self, objective: Objective) -> Function:
        def derivatives(raw: np.ndarray) -> list[np.ndarray]:
            pair = [np.asarray(x, float) for x in objective(raw, self.train_set)]
            if len(pair) != 2 or any(x.size != raw.size for x in pair):
                raise ValueError(
                    f"The objective returned shapes {[x.shape for x in pair]}. Its gradient and "
                    f"Hessian need the number of rows ({len(raw)}) times the number of models per "
                    f"one iteration ({raw.size // len(raw)})."
                )
            # LightGBM reads a flat result class by class.
            return [x.reshape(raw.shape, order="F") for x in pair]

        return derivatives

    def step(self, objective: Objective | None) -> bool:
        """Returns whether any tree has a split."""
        if self._version != self.train_set.version:
            self.change(self.params)
        if objective is None:
            if self.recipe.goal.is_written and self.objective is None:
                raise LightGBMError("Cannot update due to null objective function.")
            return self.run.step()
        function = self._as_function(objective)
        if self.recipe.dropout is not None:  # the scores are known only once trees are dropped
            return self.run.step(function, checked=False)
        # As in LightGBM, it is called once for each round. It may keep state, or draw at random.
        pair = function(by_row(self.run.raw).copy())
        return self.run.step(lambda _: pair, checked=False)

    @lightgbm_errors()
    def watch(self, dataset: Dataset, name: str, every_row: bool = False) -> Data:
        """Follow a Dataset's scores. Rows without weight are left out, unless `every_row`."""
        dataset._read()
        weights = dataset._values.get("weight")
        key = dataset, every_row and weights is not None and not weights.all()
        if self._sets.get(key, [None])[0] != dataset.version:
            X = self._X if dataset is self.train_set else self._rows_of(dataset)
            data = self._data(self.options, dataset, X)
            # An estimator refuses this, since the scores then say little about the model.
            if self.data.offset is not None and data.offset is None and not dataset._for_one_fit:
                remark(f"{name} has no init_score, so it starts at 0.", verbosity_of(self.params))
                data.offset = np.zeros((len(data.y), self.data.offset.shape[1]))
            if self.data.group is not None and data.group is None:
                if {"ndcg", "map"}.intersection(metric_names(self.options)):
                    raise ValueError(f"{name} needs a group, as the training data has.")
                data.group = np.array([len(data.y)])
            self._sets[key] = dataset.version, replace(data, weights=None) if key[1] else data
        self.run.watch(data := self._sets[key][1], name)
        return data

    def evaluate(self, dataset: Dataset, name: str, feval: Any) -> list[Result]:
        results = self.run.evaluate(self.watch(dataset, name))
        for function in filter(None, feval if isinstance(feval, list | tuple) else [feval]):
            scores = self.run.scores(self.watch(dataset, name, every_row=True))
            found = function(by_row(scores.predictions).copy(), dataset)
            for result in found if isinstance(found, list) else [found]:
                if not (isinstance(result, tuple | list) and len(result) == 3):
                    raise TypeError(
                        "A metric must return (name, value, is_higher_better), or a list of them."
                    )
                results.append((result[0], float(result[1]), bool(result[2])))
        return results
