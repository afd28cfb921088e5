"""Everything that decides a fit, apart from its rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._data.targets import Targets
from .._model.model import InitialModel
from .._objectives import Objective
from .._trees.settings import TreeSettings
from .dropout import Dropout

Sampler = Callable[[Targets, int], np.ndarray]  # from a seed, a mask of the rows


@dataclass(frozen=True, eq=False)
class Plan:
    rule: str  # a key of `rules.RULES`
    learning_rate: float
    objective: Objective | None = None  # for the rules that follow a gradient
    tracks_loss: bool = False  # whether to sum the training loss, where that is extra work

    # The base learner: our trees, or else any scikit-learn estimator.
    trees: TreeSettings = field(default_factory=TreeSettings)
    categorical_features: Any = "from_dtype"
    base_learner: Any = None
    max_leaf_value: float | None = None  # before the learning rate; None is the objective's own

    # The rows that a stage sees.
    subsample: float = 1.0
    stages_per_sample: int = 1
    sampler: Sampler | None = None  # in place of a uniform sample, where `subsample` is below 1
    trimming: float = 0.0  # the share of the weight that the lightest rows, left out, may hold

    # How Newton boosting's trees combine.
    parallel_trees: int = 1  # for each output in a stage, each with its own samples
    averages: bool = False  # whether the model is the mean of stages that all start afresh
    dropout: Dropout | None = None

    # The first scores.
    initial: InitialModel | None = None
    baseline: np.ndarray | float | None = None  # None is the rule's best constant
    offset_replaces_baseline: bool = False

    needs_splits: bool = False  # whether a stage without any is refused, or if the first, left at 0
    negates: bool = False  # whether Discrete AdaBoost keeps a learner that is worse than chance
    relative_loss: str = "linear"  # AdaBoost.R2's
    curvature: float = 1.0  # gains and covers are reported as for Hessians so many times ours
