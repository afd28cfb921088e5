"""A Booster's model between rounds. It never changes, so copies and slices share it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..._data.column import Level
from ..._data.labels import Labels
from ..._data.table import UserTable
from ..._data.targets import read_offsets
from ..._estimators.hist_gradient_boosting import HistGradientBoosting
from ..._model.forest import Forest
from ..._model.links import Link
from ..._model.model import Model
from ..._model.reweighting import Reweighting
from ._objectives import closest_objective


@dataclass(frozen=True, eq=False)
class Fitted:
    estimator: HistGradientBoosting
    link: Link  # the objective's, where the estimator's loss is a function or has another
    labels: Labels | None = None  # a classifier's
    _parts: dict[object, Model] = field(default_factory=dict, init=False)

    @cached_property
    def model(self) -> Model:
        return replace(self.estimator._model, link=self.link, labels=self.labels)

    @cached_property
    def objective(self) -> dict[str, Any]:
        return closest_objective(self.estimator, self.link)

    @cached_property
    def levels(self) -> dict[int, list[Level]]:
        """What the codes stand for, in each column that had a categorical type."""
        schema = self.model.trees.schema
        return {j: schema.listed_levels(j) for j in schema.declared}

    def defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        """The parameters under which it trains on, unless others are given."""
        trees = self.model.trees
        n_parallel = trees.trees_per_stage * trees.grown.width // self.model.n_outputs
        shape: dict[str, Any] = {"num_parallel_tree": n_parallel} if n_parallel > 1 else {}
        if trees.grown.width > 1:
            shape["multi_strategy"] = "multi_output_tree"
        return shape if "objective" in given else shape | self.objective

    def with_model(self, model: Model) -> Self:
        """From a changed copy of the estimator's own."""
        return replace(
            self, estimator=self.estimator._copy()._adopt(model, self.estimator._history)
        )

    def sliced(self, rounds: range) -> Self:
        model = self.estimator._model.stages(rounds.stop, rounds.start)
        if rounds.step > 1:
            trees, size = model.trees, model.trees.trees_per_stage
            starts = range(0, len(trees.forest), size * rounds.step)
            forest = Forest.join([trees.forest[at : at + size].compacted() for at in starts])
            scales = trees.scales[:: rounds.step]
            trees = replace(trees, source=forest, scales=scales, reweighting=Reweighting())
            model = replace(model, ensemble=trees, link=model.link.after(scales))
        return self.with_model(model)

    def part(self, rounds: range | None, missing: float, with_baseline: bool = True) -> Model:
        """The model of some rounds. The last is kept, since preparing to predict takes time."""
        key = rounds, str(missing), with_baseline
        if (model := self._parts.get(key)) is None:
            model = self.model
            if rounds is not None or not with_baseline:
                rounds = range(model.n_stages) if rounds is None else rounds
                model = model.stages(rounds.stop, rounds.start, with_baseline)
            model = replace(model, header=replace(model.header, missing=float(missing)))
            self._parts.clear()
            self._parts[key] = model
        return model

    def raw(
        self,
        X: UserTable,
        rounds: range | None,
        missing: float,
        margins: np.ndarray | None,
        n_jobs: int | None,
    ) -> np.ndarray:
        """With a row for each output. The margins replace the first score."""
        model = self.part(rounds, missing, with_baseline=margins is None)
        if margins is None:
            raw = model.quick_raw(X, n_jobs)
            return model.raw(X, None, n_jobs) if raw is None else raw
        if len(read_offsets(margins, "base_margin", len(margins))) != model.n_outputs:
            raise ValueError(f"base_margin must have {model.n_outputs} column(s).")
        return model.raw(X, margins, n_jobs)
