"""What another library's objective means to one of our estimators."""

from dataclasses import dataclass, field

import numpy as np

from ..._data.labels import MAX_CLASSES, Labels
from ..._model.links import Identity, Link
from ..._objectives.base import Task
from ..archive import NotSaved
from ..stored import require


@dataclass(frozen=True)
class Purpose:
    loss: str | NotSaved  # ours, or a placeholder if we have no such loss
    link: Link = Identity()  # noqa: RUF009
    task: Task = "regression"
    settings: dict[str, object] = field(default_factory=dict)  # the estimator's, for that loss
    multilabel: bool = False

    def labels(self, n_outputs: int) -> Labels | None:
        """The files number their classes from 0."""
        if self.task != "classification":
            return None
        require(n_outputs <= MAX_CLASSES, f"it has over {MAX_CLASSES} classes")
        dtype = np.dtype(np.int64).str if self.multilabel and n_outputs > 1 else None
        return Labels(np.arange(max(n_outputs, 2)), dtype)
