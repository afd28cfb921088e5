"""Our estimators, with the few hooks that make them train as another library would."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .._estimators.hist_gradient_boosting import (
    HistGradientBoosting,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from .._estimators.progress import Progress
from .._estimators.ranker import HistGradientBoostingRanker
from .._estimators.training import Training
from .._model.ensemble import TreeEnsemble
from .._objectives.losses import BaseLoss
from .._training.loop import Stage
from .._training.rules.gradient import NewtonRule
from .._trees.settings import TreeSettings
from ._data import Data
from ._metrics import Measure, Scored
from ._objectives import Objective
from ._options import Options

Results = dict[str, list[tuple[str, float, bool]]]  # each set's metrics: name, value, maximise


@dataclass
class Recipe:
    """One fit, in the other library's units."""

    objective: Objective
    n_rounds: int
    learning_rate: float  # callbacks may change it
    params: dict[str, Any]  # of our estimator
    settings: dict[str, Any]  # of TreeSettings, where our estimator has no parameter
    bag_rounds: int = 1  # for which a uniform sample of rows is kept
    measures: list[Measure] = field(default_factory=list)
    offset_replaces_start: bool = False

    def change(self, options: Options) -> None:
        """What a callback may change during training."""
        self.learning_rate = options.number("learning_rate", self.learning_rate)
        options.refuse_rest((), {})

    def our_params(self) -> dict[str, Any]:
        """Multiplying every Hessian by a constant is the same as rescaling these parameters."""
        params, scale = {**self.params, **self.objective.params}, self.objective.curvature
        params["learning_rate"] = self.learning_rate / scale
        for name in ("l2_regularization", "min_hessian"):
            params[name] /= scale
        for name in ("min_split_gain", "max_leaf_value"):
            params[name] = params[name] and params[name] * scale
        return params


@dataclass
class Fit:
    """A fitted estimator of ours, and what the other library would also know of its trees."""

    booster: Any
    gains: np.ndarray  # of each split
    hessians: np.ndarray  # of each leaf

    @classmethod
    def of(cls, booster: Any) -> "Fit":
        """From an estimator that was not fitted here, and so has kept no Hessians."""
        forest = booster._trees().forest
        return cls(booster, forest.splits["gain"], np.full(len(forest.values), np.nan))

    def __getstate__(self) -> dict[str, Any]:
        return {"booster": self.booster, "gains": self.gains, "hessians": self.hessians}

    def part(self, rounds: range, with_baseline: bool = True) -> TreeEnsemble:
        """The model of some rounds. The last is kept, since preparing to predict takes time."""
        model = self.booster._trees()
        if len(rounds) == model.n_stages and with_baseline:
            return model
        key, part = vars(self).get("_part", (None, None))
        if key != (rounds, with_baseline):
            size = model.trees_per_stage
            forest = model.forest[rounds.start * size : rounds.stop * size]
            part = replace(model, forest=forest, baseline=model.baseline * with_baseline)
            self._part = (rounds, with_baseline), part
        return part

    def covers(self) -> np.ndarray:
        """The sum of the Hessians at each split."""
        if np.isnan(self.hessians).any():
            raise ValueError("A model from a file has no Hessians, which the cover is the sum of.")
        forest = self.booster._trees().forest
        covers, cut = np.empty(len(self.gains)), forest.splits["leaf"].tolist()
        for tree, first in enumerate(forest.split_offsets[:-1].tolist()):
            sums = self.hessians[forest.leaves_of(tree)].tolist()
            for split in reversed(range(len(sums) - 1)):  # undo the splits, last first
                sums[cut[first + split]] += sums[split + 1]
                covers[first + split] = sums[cut[first + split]]
        return covers

    def by_column(self, values: np.ndarray | None = None) -> np.ndarray:
        """Each column's number of splits, or its sum of a value for each split."""
        model = self.booster._trees()
        columns = model.schema.columns[model.forest.splits["feature"]]
        return np.bincount(columns, values, model.schema.n_columns)


class _Rule(NewtonRule):
    def __init__(self, ours: Any, recipe: Recipe) -> None:
        super().__init__(ours.targets, ours.learning_rate, ours.loss, ours.subsample)
        self.regularisation, self.recipe = ours.regularisation, recipe
        self.gains: list[np.ndarray] = []
        self.hessians: list[np.ndarray] = []

    def choose_rows(self, seed: int) -> np.ndarray | None:
        keeps_bag = len(self.gains) % self.recipe.bag_rounds
        return self.mask if keeps_bag else super().choose_rows(seed)

    def set_leaves(self, stage: Stage) -> bool:
        self.learning_rate = self.recipe.learning_rate / self.recipe.objective.curvature
        return super().set_leaves(stage)

    def advance(self, stage: Stage) -> None:
        unit, scale = self.targets.weight_unit, self.recipe.objective.curvature
        self.gains.append(stage.forest.splits["gain"] / scale)
        self.hessians.append(stage.totals[:, 1] * (unit * scale))
        super().advance(stage)


class _Hooks(HistGradientBoosting):
    _recipe: Recipe

    def _learn_targets(self, *args: Any) -> np.ndarray:  # type: ignore[override]
        if n_classes := self._recipe.objective.n_classes:  # even those without weight
            self.classes_ = np.arange(n_classes)
        return super()._learn_targets(*args)

    def _make_loss(self, y: np.ndarray) -> Any:
        loss: BaseLoss | None = self._recipe.objective.loss
        return loss or super()._make_loss(y)

    def _make_rule(self, training: Training) -> _Rule:
        recipe = self._recipe
        self._rule = rule = _Rule(super()._make_rule(training), recipe)
        start = recipe.objective.start if training.earlier is None else training.earlier.baseline
        start = rule.baseline(None) if start is None else np.ravel(start)
        if len(start) not in (1, rule.n_outputs):
            raise ValueError(f"base_score must have one value, or {rule.n_outputs}.")
        self._first_score = np.zeros(rule.n_outputs) + start
        for rows in (training.train, *training.eval_sets.values()):
            if rows.offset is not None and len(rows.offset) != rule.n_outputs:
                raise ValueError(f"init_score or base_margin must have {rule.n_outputs} column(s).")
            if rows.offset is not None and recipe.offset_replaces_start:
                rows.offset = rows.offset - self._first_score[:, None]
        return rule

    def _baseline(self, training: Training) -> np.ndarray:
        return self._first_score

    def _tree_settings(self, training: Training) -> TreeSettings:
        return replace(super()._tree_settings(training), **self._recipe.settings)

    def _own_metric(self, metric: Any) -> Any:
        """All metrics as one, since a user's function names its results only when it is called."""

        def measure_all(training: Training, watched: Any) -> list[tuple[str, float, bool]]:
            scored = Scored(watched.targets, watched.raw, self._recipe.objective.link)
            return [result for measure in self._recipe.measures for result in measure(scored)]

        return measure_all


class _Classifier(_Hooks, HistGradientBoostingClassifier): ...


class _Regressor(_Hooks, HistGradientBoostingRegressor): ...


class _Ranker(_Hooks, HistGradientBoostingRanker): ...


# Each task's estimator with the hooks, and without.
_KINDS: dict[str, tuple[Any, Any]] = {
    "classify": (_Classifier, HistGradientBoostingClassifier),
    "regress": (_Regressor, HistGradientBoostingRegressor),
    "rank": (_Ranker, HistGradientBoostingRanker),
}


def _fitted_state(booster: Any) -> dict[str, Any]:
    skipped = {*booster.get_params(deep=False), "_recipe", "_rule", "_first_score"}
    state = {name: value for name, value in vars(booster).items() if name not in skipped}
    return {**state, "evals_result_": {}}


def train(
    recipe: Recipe,
    data: Data,
    eval_sets: dict[str, Data],
    after_round: Callable[[Progress, Results], bool],
    earlier: Fit | None,
) -> Fit:
    """`after_round` ends training by returning True."""
    objective, ranks = recipe.objective, data.group is not None
    kind, plain = _KINDS["rank" if ranks else "classify" if objective.n_classes else "regress"]
    n_earlier = 0 if earlier is None else earlier.booster.n_iter_
    params = {**recipe.our_params(), "max_iter": n_earlier + recipe.n_rounds}
    engine = kind(**params, early_stopping=False, warm_start=earlier is not None)
    if earlier is not None:
        vars(engine).update(_fitted_state(earlier.booster))
    engine._recipe = recipe

    def report(progress: Progress) -> bool:
        latest: Any = {name: only["loss"].pop() for name, only in progress.evals_result.items()}
        return after_round(progress, latest)

    weights = None if objective.applies_weights else data.weights
    if objective.row_factors is not None:
        weights = objective.row_factors * (1 if weights is None else weights)
    engine.fit(
        data.X, data.y.T, weights, offset=data.offset, callbacks=[report],
        eval_set={
            name: (rows.X, rows.y.T, *([rows.qid] if ranks else []), rows.weights, rows.offset)
            for name, rows in eval_sets.items()
        },
        **({"qid": data.qid} if ranks else {}),
    )  # fmt: skip

    # What is kept is a plain estimator, with no hooks and none of the user's functions. Under a
    # loss that fastboost lacks, that is a regressor of the raw scores.
    state = _fitted_state(engine)
    if objective.loss is not None:
        plain = plain if ranks else HistGradientBoostingRegressor
        state["_loss"] = plain()._make_loss(np.empty((engine._rule.n_outputs, 0)))
    booster = plain(**params, early_stopping=False)
    for name in () if is_classifier(booster) else ("classes_", "n_classes_", "_multilabel"):
        state.pop(name, None)
    vars(booster).update(state)
    forest, rule = booster._trees().forest, engine._rule
    gains = np.concatenate([*([earlier.gains] if earlier else []), *rule.gains])
    hessians = np.concatenate([*([earlier.hessians] if earlier else []), *rule.hessians])
    return Fit(booster, gains[: len(forest.splits)], hessians[: len(forest.values)])
