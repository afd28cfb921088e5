"""The rows that each of LightGBM's rounds sees."""

from functools import partial
from typing import Any

import numpy as np

from ... import _kernels as kernels
from ..._data.targets import Targets
from ..._training.plan import Sampler
from .._options import Options


def sampling(options: Options, is_goss: bool, bags: bool) -> tuple[dict[str, Any], Sampler | None]:
    """Our estimator's parameters, and how to draw the rows if not each with the same chance."""
    share = options.positive("bagging_fraction", 1, 1)
    if is_goss:
        if bags and share < 1:
            raise options.error("bagging_fraction", "cannot be combined with GOSS.")
        share = options.positive("top_rate", 0.2, 1) + options.positive("other_rate", 0.1, 1)
        if share > 1:
            raise ValueError("top_rate and other_rate must add up to at most 1.")
        return {"sampling": "gradient", "subsample": share}, None
    by_class = [options.positive(f"{sign}_bagging_fraction", 1, 1) for sign in ("neg", "pos")]
    if bags and min(by_class) < 1 and options.word("objective") == "binary":
        return {"subsample": min(by_class)}, partial(_by_class, by_class)
    by_query = options.flag("bagging_by_query", False)
    return {"subsample": share if bags else 1.0}, partial(_by_query, share) if by_query else None


def _drawn(n: int, share: float, seed: int) -> np.ndarray:
    kernels.sample_rows(mask := np.empty(n, bool), share, seed, 0, 1)
    return mask


def _by_class(shares: list[float], targets: Targets, seed: int) -> np.ndarray:
    negative, positive = (_drawn(targets.n_rows, share, seed) for share in shares)
    return np.where(targets.y > 0, positive, negative)


def _by_query(share: float, targets: Targets, seed: int) -> np.ndarray:
    if targets.qid is None:
        raise ValueError("bagging_by_query needs the data to have a group.")
    return _drawn(int(targets.qid.max()) + 1, share, seed)[targets.qid]
