"""The half of LightGBM's Booster that needs no training rows: predicting, saving and describing."""

import json
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from ..._data.table import holds_records
from ..._estimators.hist_gradient_boosting import HistGradientBoosting
from ..._estimators.saving import load
from ..._formats import lightgbm as text_format
from ..._formats.exchange.errors import CannotExport
from ..._model.forest import Forest
from ..._parallel.threads import thread_count
from .._files import FilePath
from . import _dumps as dumps
from . import _params as parameters
from ._columns import positions
from ._dataset import Dataset
from ._log import LightGBMError, lightgbm_errors, warn
from ._names import Params, as_lines, from_lines, options_of, report_unused, updated
from ._objectives import metric_names
from ._predicting import Fitted
from ._sources import is_path, read_source


class FittedBooster:
    """`estimator_` is the model as an estimator of fastboost's."""

    params: Params
    best_iteration = -1
    _current: Fitted | None = None

    @property
    def _fitted(self) -> Fitted:
        assert self._current is not None
        return self._current

    def _adopt(self, fitted: Fitted) -> None:
        self._current = fitted

    @property
    def estimator_(self) -> HistGradientBoosting:
        """With the rounds that `predict` uses."""
        fitted = self._fitted
        model = fitted.part(self._rounds(0, None))
        return (fitted if model is fitted.model else fitted.with_model(model)).estimator

    @property
    def pandas_categorical(self) -> list[list[Any]] | None:
        """The categories of each categorical column of the training frame."""
        fitted = self._fitted
        lists = list(fitted.columns.levels.values()) or fitted.columns.unplaced
        return lists or (None if fitted.names is None else [])

    def _rounds(self, start: int, count: int | None) -> range:
        return self._fitted.rounds(start, self.best_iteration if count is None else count)

    def current_iteration(self) -> int:
        return self._fitted.model.n_stages

    def num_model_per_iteration(self) -> int:
        return self._fitted.model.n_outputs

    def num_trees(self) -> int:
        return self.current_iteration() * self.num_model_per_iteration()

    def num_feature(self) -> int:
        return len(self._fitted.feature_names)

    def feature_name(self) -> list[str]:
        return list(self._fitted.feature_names)

    def feature_importance(
        self, importance_type: str = "split", iteration: int | None = None
    ) -> np.ndarray:
        """Each column's number of splits, or their total gain."""
        return self._fitted.importances(importance_type, self._rounds(0, iteration))

    def predict(
        self,
        data: Any,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        raw_score: bool = False,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        data_has_header: bool = False,
        validate_features: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Each row's prediction, raw score, leaves or SHAP values, from some of the rounds."""
        if isinstance(data, Dataset):
            raise TypeError("Cannot use Dataset instance for prediction: pass the rows themselves.")
        fitted, options = self._fitted, options_of(kwargs)
        if num_iteration is None and start_iteration > 0:
            num_iteration = -1
        rounds = self._rounds(start_iteration, num_iteration)
        if kwargs:
            report_unused(kwargs)
        if is_path(data) or (isinstance(data, list | tuple) and not holds_records(data)):
            header = options_of(updated(kwargs, {"header": data_has_header}))
            data = read_source(data, header, len(fitted.feature_names)).X
        elif nw.dependencies.is_pandas_series(data):  # one row of a frame
            data = data.to_numpy()[None]
        any_width = options.flag("predict_disable_shape_check", False)
        X = fitted.checked(data, any_width, validate_features)
        n_jobs = parameters.n_jobs(options) or fitted.estimator.n_jobs
        if pred_contrib:
            return fitted.contributions(X, rounds, n_jobs)
        if pred_leaf:
            return fitted.leaves(X, rounds, n_jobs)
        if options.flag("pred_early_stop", False) and fitted.can_stop_early(rounds):
            return fitted.early_scores(X, rounds, n_jobs, raw_score, options)
        return fitted.scores(X, rounds, n_jobs, raw_score)

    # The model's text.

    def _document(self, rounds: range, lenient: bool = True) -> text_format.Document:
        fitted, options = self._fitted, options_of(self.params)
        if fitted.source is not None:
            return replace(fitted.source, trees=fitted.source_trees(rounds))
        lines = as_lines(updated(self.params, {"metric": metric_names(options)}))
        if (n_jobs := parameters.n_jobs(options)) and n_jobs < 0:
            lines["num_threads"] = str(thread_count(n_jobs))
        if fitted.objective is not None:
            lines["objective"] = fitted.objective.split()[0]
        document = text_format.to_document(
            fitted.for_text(rounds),
            objective=fitted.objective,
            feature_names=fitted.feature_names,
            parameters=lines,
            lenient=lenient,
        )
        document.pandas_categorical = fitted.columns.unplaced or document.pandas_categorical
        document.monotone_constraints = from_lines(lines).get("monotone_constraints", [])
        return document

    def model_to_string(
        self,
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
    ) -> str:
        """LightGBM's text, which the real library loads."""
        try:
            document = self._document(self._rounds(start_iteration, num_iteration), lenient=False)
        except CannotExport as error:
            raise LightGBMError(f"{error} Use save_model or pickle.") from error
        return text_format.render(document, importance_type)

    def save_model(
        self,
        filename: FilePath,
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
    ) -> Self:
        """Write LightGBM's text, or with a warning fastboost's format if only that holds it."""
        rounds = self._rounds(start_iteration, num_iteration)
        try:
            text = text_format.render(self._document(rounds, lenient=False), importance_type)
        except CannotExport as error:
            warn(f"{error} So {filename} has fastboost's format, which LightGBM cannot read.")
            self._fitted.with_model(self._fitted.part(rounds)).estimator.save(filename)
        else:
            Path(filename).write_bytes(text.encode())
        return self

    @lightgbm_errors()
    def _load_text(self, text: str | bytes) -> Params:
        """Returns the parameters that it was trained with."""
        self._adopt(fitted := Fitted.from_text(text))
        assert fitted.source is not None
        return from_lines(fitted.source.parameters)

    @lightgbm_errors()
    def _load_file(self, path: FilePath) -> Params:
        if not Path(path).is_file():
            raise LightGBMError(f"Could not open {path}.")
        if not (data := Path(path).read_bytes()).startswith(b"PK"):
            return self._load_text(data)
        self._adopt(Fitted.of(load(path)))
        return {}

    def model_from_string(self, model_str: str) -> Self:
        """Replace the model with that of LightGBM's text."""
        self._load_text(model_str)
        return self

    def dump_model(
        self,
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
        object_hook: Callable[[dict[str, Any]], dict[str, Any]] | None = None,
    ) -> dict[str, Any]:
        """The model as nested dicts. `object_hook` is as for `json.loads`."""
        rounds = self._rounds(start_iteration, num_iteration)
        found = dumps.dump(
            self._document(rounds), self._fitted.importances(importance_type, rounds)
        )
        if object_hook is None:
            return found
        levels = {"pandas_categorical": found.pop("pandas_categorical")}
        return json.loads(json.dumps(found), object_hook=object_hook) | levels

    def trees_to_dataframe(self) -> Any:
        """A pandas frame with a row for each node."""
        import pandas as pd  # which is optional

        if not self.num_trees():
            raise LightGBMError("There are no trees in this Booster.")
        rows = list(dumps.node_rows(self._document(self._rounds(0, None))))
        return pd.DataFrame(rows, columns=dumps.NODE_COLUMNS)

    def get_split_value_histogram(
        self, feature: int | str, bins: Any = None, xgboost_style: bool = False
    ) -> Any:
        """As `numpy.histogram` of a column's thresholds, or with `xgboost_style` as a frame."""
        (j,) = positions([feature], self.feature_name(), "feature")
        values = [
            node["threshold"]
            for tree in self._document(self._rounds(0, None)).trees
            for node, *_ in dumps.walk(dumps.root_of(tree))
            if node.get("split_feature") == j
        ]
        if any(isinstance(value, str) for value in values):
            raise LightGBMError("Cannot compute split value histogram for the categorical feature.")
        if bins is None or (xgboost_style and isinstance(bins, int)):
            bins = max(1, min(len(set(values)), len(values) if bins is None else bins))
        counts, edges = np.histogram(values, bins)
        if not xgboost_style:
            return counts, edges
        import pandas as pd  # which is optional

        return pd.DataFrame(
            {"SplitValue": edges[1:][counts > 0], "Count": 1.0 * counts[counts > 0]}
        )

    # Single leaves and trees.

    def _leaf_values(self) -> list[np.ndarray]:
        return [tree.leaf_value for tree in self._document(self._rounds(0, -1)).trees]

    def lower_bound(self) -> float:
        """The sum of each tree's least value."""
        return float(sum(values.min() for values in self._leaf_values()))

    def upper_bound(self) -> float:
        """The sum of each tree's greatest value."""
        return float(sum(values.max() for values in self._leaf_values()))

    def get_leaf_output(self, tree_id: int, leaf_id: int) -> float:
        number, output = divmod(tree_id, self.num_model_per_iteration())
        if 0 <= number < self.current_iteration():
            values = self._document(range(number, number + 1)).trees[output].leaf_value
            if 0 <= leaf_id < len(values):
                return float(values[leaf_id])
        raise LightGBMError(f"There is no leaf {leaf_id} in tree {tree_id}.")

    def set_leaf_output(self, tree_id: int, leaf_id: int, value: float) -> Self:
        change, model = value - self.get_leaf_output(tree_id, leaf_id), self._fitted.model
        if (source := self._fitted.source) is not None:
            edited = deepcopy(source)
            edited.trees[tree_id].leaf_value[leaf_id] = value
            self._load_text(text_format.render(edited))
            return self
        trees, leaves = model.trees, model.trees.forest.leaves_of(tree_id)
        # The text of a forest has each tree at its full size, and divides their sum.
        weight = trees.forest.weights[tree_id] * (
            model.n_stages if trees.reweighting.averages else 1
        )
        values = trees.grown.values.copy()
        values[leaves][text_format.leaf_ids(model)[leaves] == leaf_id] += change / weight
        ensemble = replace(trees, source=replace(trees.grown, values=values))
        self._adopt(self._fitted.with_model(replace(model, ensemble=ensemble)))
        return self

    def shuffle_models(self, start_iteration: int = 0, end_iteration: int = -1) -> Self:
        """Put some of the rounds in a random order, which leaves their sum as it is."""
        model = self._fitted.model
        trees, order, size = model.trees.without_drops(), np.arange(model.n_stages), model.n_outputs
        end = end_iteration if end_iteration > 0 else None
        np.random.default_rng(0).shuffle(order[max(start_iteration, 0) : end])
        forest = Forest.join([trees.forest[n * size : (n + 1) * size] for n in order.tolist()])
        shrinking = trees.reweighting.factors(model.n_stages, size)  # which goes by position
        forest = replace(forest, weights=forest.weights / shrinking)
        ensemble = replace(trees, source=forest, scales=trees.scales[order])
        self._adopt(self._fitted.with_model(replace(model, ensemble=ensemble)))
        return self
