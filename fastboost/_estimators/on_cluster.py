"""`fit` on Dask collections: what it refuses, and how its arguments reach each worker."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from .._dask.cluster import fit_on_cluster
from .._parallel.shards import Shards
from .base import Booster
from .metrics import SUMMED_METRICS, named_metrics
from .training import Training, named_sets


def train_on_cluster(
    booster: Booster,
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any = None,
    validation: Sequence[Any] = (None, None),
    eval_set: Any = None,
    callbacks: Any = None,
) -> None:
    unsummed = [name for name, m in named_metrics(booster).items() if m not in SUMMED_METRICS]
    if setting := booster._needs_one_machine() or (unsummed and f"eval_metric {unsummed[0]!r}"):
        raise ValueError(f"{setting} cannot be used with Dask: it needs all rows in one place.")
    others: dict[str | None, tuple[Any, ...]] = dict(named_sets(eval_set).items())
    if validation[0] is not None or validation[1] is not None:
        others[None] = (*validation, None)[:4]
    sets = [(X, y, sample_weight, offset), *others.values()]
    if any(rows[0] is None or rows[1] is None for rows in sets):
        raise ValueError("Each X needs its y, but one of them is None.")
    fitted = fit_on_cluster(booster, sets, partial(_train_shard, list(others), callbacks))
    given = booster.get_params(deep=False)
    booster.__dict__.clear()
    booster.__dict__.update({**vars(fitted), **given})


def _train_shard(
    names: list[str | None], callbacks: Any, booster: Booster, sets: list[Any], shards: Shards
) -> None:
    others = dict(zip(names, sets[1:], strict=True))
    validation = others.pop(None, (None, None))
    X, y, weights, offset = sets[0]
    Training(booster, X, y, weights, offset, validation, others, callbacks, shards).run()
