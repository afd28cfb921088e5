"""What every objective provides, and the registry of those with a name."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, fields
from typing import ClassVar, Literal, Self, TypedDict, Unpack

import numpy as np

from .. import _kernels as kernels
from .._data.targets import Targets
from .._model.links import Identity, Link
from .._model.stage import Stage

Task = Literal["regression", "classification", "ranking", "survival"]

# Where the Hessian changes by at most a factor e for each unit of raw score, as under a log or
# logit link, a step this long toward the Newton step cannot raise the loss.
SAFE_STEP = 1.79

OBJECTIVES: dict[str, type["Objective"]] = {}


class RowOutputs(TypedDict, total=False):
    """What one pass over the rows should write or return. `kernels.row_pass` describes them."""

    stats: np.ndarray | None
    details: np.ndarray | None
    gradients: np.ndarray | None
    newton: bool
    gradient_unit: float
    max_response: float
    with_loss: bool
    mask: np.ndarray | None
    row_losses: np.ndarray | None


@dataclass(eq=False)
class Objective:
    """A loss of the raw scores, which have a row for each output.

    A subclass that sets `name` is registered: estimators take that name as `loss` and as a metric,
    and fill its fields from their parameters of the same names.
    """

    name: ClassVar[str]
    task: ClassVar[Task] = "regression"
    has_curvature = True  # otherwise its leaves are set by `line_search`
    needs_details = False  # whether `line_search` reads the rows' residuals or Hessians
    separable = True  # whether it is a sum of one loss for each output
    follows_y = True  # whether a greater y always calls for a greater raw score
    max_step = np.inf  # that one tree may add to a raw score
    max_leaf_value = np.inf  # the default bound on a Newton step, before the learning rate
    checks_steps = False  # whether its line search is one Newton step, which may overshoot
    reported_scale = 1.0  # GradientBoosting's scores are this multiple of the mean loss

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            OBJECTIVES[cls.name] = cls

    @property
    def kind(self) -> kernels.LossKind:
        """Its branch in `src_cython/objectives/gradients.pxi`."""
        raise NotImplementedError

    @property
    def parameter(self) -> float | np.ndarray:
        """What that branch needs: a number, or one for each output."""
        return 0.0

    @property
    def corners(self) -> np.ndarray | None:
        """As in `kernels.row_pass`."""
        return None

    @property
    def link(self) -> Link:
        return Identity()

    def n_outputs(self, targets: Targets) -> int:
        return len(targets.y) if targets.y.ndim == 2 else 1

    def bind(self, targets: Targets) -> Self:
        """Check the training targets, and return the objective to train them with."""
        return self

    def baseline(self, targets: Targets) -> np.ndarray:
        """The constant that minimises the loss when it is added to the rows' offsets."""
        raise NotImplementedError

    def least(self, targets: Targets) -> float:
        """The mean loss of perfect predictions."""
        return 0.0

    def gradient_unit(self, targets: Targets) -> float:
        """About the size of the gradients, which are stored in single precision."""
        return 1.0

    def hessian_unit(self, targets: Targets) -> float:
        """About the size of the smallest Hessians that matter."""
        return 1.0

    def narrowing(self, targets: Targets) -> kernels.Narrowing:
        """When a large table's statistics may be rounded to fit narrow cells."""
        return kernels.Narrowing.NEVER

    def least_leaf_rows(self, targets: Targets) -> int:
        """The rows that a leaf of Friedman's trees needs, however few the user allows."""
        return 1

    def for_stage(self, targets: Targets, details: np.ndarray) -> "Objective":
        """The loss that the next stage descends. Scores always come from the loss itself."""
        return self

    def adapted_to(self, targets: Targets, raw: np.ndarray) -> Self:
        """The loss with any parameters that it fits, such as a scale, fitted at these scores."""
        return self

    def of_output(self, k: int) -> Self:
        """One output's part of a separable loss."""
        return copy(self)

    def lowest_steps(self, targets: Targets, stage: Stage) -> np.ndarray | None:
        """The least that each leaf may add to its raw scores, if there is such a limit."""
        return None

    def confirms_step(self, targets: Targets, stage: Stage, raw: np.ndarray) -> bool:
        """Whether a stage's Newton steps do what the Hessians promised."""
        return True

    def line_search(
        self, targets: Targets, stage: Stage, k: int, raw: np.ndarray, details: np.ndarray
    ) -> np.ndarray:
        """The best value for each leaf of tree k. `details` is from `row_pass`."""
        raise NotImplementedError

    def fitted_link(
        self, targets: Targets, raw: Callable[[], np.ndarray], n_stages: int
    ) -> Link | None:
        """The model's link, if it depends on the training rows' scores after so many stages."""
        return None

    def row_inputs(self, targets: Targets) -> tuple[np.ndarray, np.ndarray | None]:
        """What the kernel takes as `y` and as `extras`."""
        return targets.y, None

    def row_pass(
        self,
        targets: Targets,
        raw: np.ndarray,
        stage: Stage | None = None,
        **outputs: Unpack[RowOutputs],
    ) -> list[float]:
        """Add a stage to `raw` if one is given, then evaluate the loss there."""
        team, (y, extras) = targets.team, self.row_inputs(targets)
        (parameters := np.empty(len(raw)))[:] = self.parameter
        return kernels.row_pass(
            self.kind, parameters, y, targets.weights, raw,
            team.shards, team.n_threads, forest=stage and stage.forest,
            leaves=stage and stage.leaves, corners=self.corners, has_gaps=targets.has_gaps,
            extras=extras, **outputs,
        ) or []  # fmt: skip

    def mean(self, targets: Targets, raw: np.ndarray, stage: Stage | None = None) -> float:
        """The mean loss, after adding a stage to `raw` if one is given."""
        return self.row_pass(targets, raw, stage, with_loss=True)[0] / targets.known_weight


def make_objective(name: str, settings: dict[str, object]) -> Objective:
    """With those of the settings that it has fields for."""
    kind = OBJECTIVES[name]
    return kind(**{f.name: settings[f.name] for f in fields(kind) if f.name in settings})
