"""What new rows must be binned by, if a fitted model is to read them or go on training."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from .schema import Schema
from .table import Table


@dataclass(frozen=True)
class ModelReference:
    schema: Schema
    thresholds: Mapping[int, np.ndarray]  # as edges, of the features that its trees split
    offset_column: int | None
    check_columns: Callable[[Table], object]


@runtime_checkable
class FittedEstimator(Protocol):
    def _as_reference(self) -> ModelReference: ...
