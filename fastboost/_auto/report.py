"""What a fit found out about its model, on rows that were held out."""

from dataclasses import dataclass

import numpy as np

from .._training.history import History
from .uncertainty import Calibration


@dataclass(kw_only=True)
class Report(History):
    oof_raw: np.ndarray  # for each output and row of X; NaN where the row was never held out
    oof_loss: float
    leaderboard: dict[str, np.ndarray]
    calibration: Calibration
