"""A fit on a Dask cluster. Each worker runs the ordinary stage loop on a stretch of the rows."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import pairwise
from typing import Any

import numpy as np

from .._data.dataset import Dataset, Source
from .._data.streaming import Batch
from .._data.table import Table
from .._shards import Shards
from .collections import is_dask, partitions
from .exchange import Abandoned, WorkerShards, close_mailbox, open_mailbox

POLL_SECONDS = 1


def fit_on_cluster(booster: Any, sets: list[tuple[Any, ...]], plan: Any) -> Any:
    """Return a fitted copy of the estimator.

    Each of `sets` is (X, y, weights, offset), the training set first. On each worker,
    `plan(booster, sets, shards)` fits the estimator to that worker's share of them.
    """
    from distributed import default_client

    try:
        client = default_client()
    except ValueError:
        raise ValueError("Fitting a Dask collection needs an active distributed.Client.") from None
    pieces = [partitions(*rows) if is_dask(rows[0]) else [_computed(rows)] for rows in sets]
    addresses = sorted(client.nthreads())[: len(pieces[0])]
    if not addresses:
        raise ValueError("The Dask cluster has no workers.")
    shares = list(zip(*(_share_out(client, parts, addresses) for parts in pieces), strict=True))
    token, tasks = uuid.uuid4().hex, []
    try:
        _wait(client, [part for share in shares for parts in share for part in parts], addresses)
        client.run(open_mailbox, token, workers=addresses)
        for address, share in zip(addresses, shares, strict=True):
            arguments = _Opaque(booster, plan), token, addresses, *share
            tasks.append(client.submit(_fit_shard, *arguments, workers=[address], pure=False))
        _wait(client, tasks, addresses)
        return tasks[0].result()
    finally:
        with suppress(OSError):
            alive = [address for address in addresses if address in client.nthreads()]
            client.run(close_mailbox, token, workers=alive, on_error="ignore")
        client.cancel(tasks)


class _Opaque:
    """Keeps Dask from looking inside its contents for tasks."""

    def __init__(self, *contents: Any) -> None:
        self.contents = contents


def _computed(rows: tuple[Any, ...]) -> tuple[Any, ...]:
    import dask

    return tuple(dask.delayed(part, traverse=False) if not is_dask(part) else part for part in rows)


def _no_rows(part: tuple[Any, ...]) -> tuple[Any, ...]:
    X, *vectors = part
    return Table(X).empty_copy(), *(v if v is None else np.asarray(v)[:0].copy() for v in vectors)


def _share_out(client: Any, parts: list[Any], addresses: list[str]) -> Iterator[list[Any]]:
    """Start computing consecutive partitions on each worker. One with none gets an empty one."""
    import dask

    bounds = np.arange(len(addresses) + 1) * len(parts) // len(addresses)
    for address, (start, stop) in zip(addresses, pairwise(bounds), strict=True):
        own = [dask.delayed(part) for part in parts[start:stop]] or [
            dask.delayed(_no_rows)(parts[0])
        ]
        yield client.compute(own, workers=[address], allow_other_workers=True)


def _wait(client: Any, futures: list[Any], addresses: list[str]) -> None:
    """Until all are done. Raises the error that began a failure, or names a lost worker."""
    from distributed import wait

    patience = 10  # polls, for the cause to show once a shard has given up
    while True:
        with suppress(TimeoutError):
            pending = [future for future in futures if not future.done()]
            if pending:
                wait(pending, POLL_SECONDS, return_when="FIRST_COMPLETED")
        statuses = [future.status for future in futures]
        if set(statuses) == {"finished"}:
            return
        if gone := sorted(set(addresses) - set(client.nthreads())):
            raise RuntimeError(
                f"The Dask worker at {gone[0]} died or left during the fit. Fit again, or resume "
                "from a Checkpoint."
            )
        if "cancelled" in statuses:
            raise RuntimeError("The fit's tasks were cancelled.")
        errors = [future.exception() for future in futures if future.status == "error"]
        patience -= bool(errors)
        for error in errors:
            if not isinstance(error, Abandoned) or patience <= 0:
                raise error


def _fit_shard(job: _Opaque, token: str, addresses: list[str], *sets: list[Any]) -> Any:
    from distributed import get_worker, secede

    original, plan = job.contents
    booster = original._snapshot()
    secede()  # it mostly waits for its peers, whose tasks may need this thread's slot
    with closing(WorkerShards(get_worker(), token, addresses)) as shards:
        plan(booster, _as_datasets(booster, sets, shards), shards)
    return booster if shards.rank == 0 else None


def _as_datasets(booster: Any, sets: Sequence[list[Any]], shards: Shards) -> list[tuple[Any, ...]]:
    n_jobs = booster.n_jobs or shards.n_threads
    options = {"max_bins": booster.max_bins, "categorical_features": booster.categorical_features}
    local = []
    for parts in sets:
        source = Source.of([Batch(Table(X), y, weights) for X, y, weights, _ in parts], shards)
        dataset = Dataset(source, n_jobs=n_jobs, progress=False, **options)
        offsets = [np.asarray(offset) for *_, offset in parts if offset is not None]
        local.append((dataset, None, None, np.concatenate(offsets) if offsets else None))
        options = {"reference": local[0][0]}
    return local
