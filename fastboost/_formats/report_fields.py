"""The report of a fit that tuned itself, as the field `report` of a stored model."""

from typing import Any

import numpy as np

from .._auto.report import Report
from .._auto.uncertainty import Calibration
from .._model.ensemble import TreeEnsemble
from .._model.model import Model
from .stored import Fields, read_ensemble, require, store_ensemble


def store_report(report: Report) -> dict[str, Any]:
    calibration = report.calibration
    return {
        "oof_raw": report.oof_raw,
        "oof_loss": report.oof_loss,
        "leaderboard": dict(report.leaderboard),
        "errors": calibration.errors,
        "ranks": calibration.ranks,
        "spread": None if calibration.spread is None else store_ensemble(calibration.spread),
    }


def read_report(stored: Fields, model: Model, seed: int) -> Report:
    errors = stored.array("errors", float)
    ranks = stored.array("ranks", float, len(errors))
    require(len(errors), "errors is empty")
    require((np.diff(errors) >= 0) & (np.diff(ranks) >= 0), "errors or ranks is not in order")
    spread = None if stored.get("spread") is None else _read_spread(stored.part("spread"), model)
    board = stored.part("leaderboard")
    return Report(
        seed,
        oof_raw=stored.array("oof_raw", float, model.n_outputs, None),
        oof_loss=stored.get("oof_loss", float),
        leaderboard={name: board.array(name, None) for name in board.values},
        calibration=Calibration(errors, ranks, spread),
    )


def _read_spread(stored: Fields, model: Model) -> TreeEnsemble:
    spread = read_ensemble(stored, votes_for_classes=False, trusted=False)
    assert isinstance(spread, TreeEnsemble)
    fits = spread.schema.n_columns in (1, model.header.n_columns + 1)
    require(fits and not spread.schema.derived, "spread has other columns than the model")
    require(len(spread.baseline) == 1, "spread has several outputs")
    return spread
