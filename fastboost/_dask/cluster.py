"""A fit on a Dask cluster. Each worker runs the ordinary stage loop on a stretch of the rows."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import closing, suppress
from functools import partial
from itertools import islice, pairwise
from typing import Any, TypeVar

import numpy as np

from .._data.dataset import Dataset, Source
from .._data.rows import Inputs
from .._data.streaming import Batch
from .._data.table import Table, is_dask
from .._data.targets import as_values
from .._parallel.shards import Shards
from .exchange import Abandoned, WorkerShards, close_mailbox, open_mailbox
from .pairing import Graph, add_task, paired_parts

POLL_SECONDS = 1


Fitted = TypeVar("Fitted")


def fit_on_cluster(
    fit: Callable[[list[Inputs], Shards], Fitted],
    sets: list[Inputs],
    options: dict[str, Any],
    n_jobs: int | None,
) -> Fitted:
    """Run `fit` on each worker's share of the sets, and return the first worker's result.

    The first set is for training, and becomes a Dataset with those options.
    """
    if any(rows.X is None or rows.y is None for rows in sets):
        raise ValueError("Each X needs its y, but one of them is None.")
    client, job = _client(), _Opaque(fit, [(s.prefix, s.suffix) for s in sets], options, n_jobs)
    pieces = _load(client, [(rows.X, rows.y, rows.weights, rows.offset) for rows in sets])
    # The workers are chosen only now, since an adaptive cluster grows once it has tasks.
    addresses = _workers(client, len(pieces[0]))
    shares = list(zip(*(_share_out(client, parts, addresses) for parts in pieces), strict=True))
    token, tasks = uuid.uuid4().hex, []
    try:
        client.run(open_mailbox, token, workers=addresses)
        for address, share in zip(addresses, shares, strict=True):
            arguments = job, token, addresses, *share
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


def _client() -> Any:
    from distributed import get_client, get_worker, secede

    try:
        client = get_client()
    except ValueError:
        raise ValueError("Fitting a Dask collection needs an active distributed.Client.") from None
    # A fit inside a task gives up its thread's slot, which the tasks that it waits for may need.
    with suppress(ValueError, KeyError):  # it is in no task, or has seceded already
        get_worker()
        secede()
    return client


def _workers(client: Any, n_parts: int) -> list[str]:
    return sorted(client.nthreads())[:n_parts]


def _stretches(parts: list[Any], n_workers: int) -> list[list[Any]]:
    bounds = np.arange(n_workers + 1) * len(parts) // max(n_workers, 1)
    return [parts[start:stop] for start, stop in pairwise(bounds)]


def _load(client: Any, sets: list[tuple[Any, ...]]) -> list[list[Any]]:
    """Compute all sets' parts at once, each if possible on the worker that will train on it."""
    import dask

    graph: Graph = {}
    keys = [_add_parts(graph, *rows) for rows in sets]
    addresses = _workers(client, len(keys[0]))
    homes = {
        key: address
        for parts in keys
        for address, stretch in zip(addresses, _stretches(parts, len(addresses)), strict=True)
        for key in stretch
    }
    anywhere = list(client.nthreads())
    places: dict[Hashable, Any] = defaultdict(anywhere.copy, _with_inputs(graph, homes))
    with dask.annotate(workers=places.__getitem__, allow_other_workers=True):
        futures = client.get(graph, [key for parts in keys for key in parts], sync=False)
    _wait(client, futures, [])
    remaining = iter(futures)
    return [list(islice(remaining, len(parts))) for parts in keys]


def _add_parts(graph: Graph, X: Any, y: Any, weights: Any, offset: Any) -> list[Hashable]:
    vectors = {"y": y, "sample_weight": weights, "offset": offset}
    if is_dask(X):
        return paired_parts(graph, X, **vectors)
    values = [
        as_values(given, name, gaps=True) if is_dask(given) else given
        for name, given in vectors.items()
    ]
    return [add_task(graph, "rows", partial(tuple, [X, *values]))]


def _with_inputs(graph: Graph, homes: dict[Hashable, str]) -> dict[Hashable, str]:
    """The worker for each of some tasks, and for the earlier tasks that only that worker needs."""
    from dask.core import get_dependencies

    latest, homes = homes, dict(homes)
    while latest:
        wanted_by = defaultdict(set)
        for key, address in latest.items():
            for earlier in get_dependencies(graph, key):
                if earlier in graph and earlier not in homes:
                    wanted_by[earlier].add(address)
        latest = {key: workers.pop() for key, workers in wanted_by.items() if len(workers) == 1}
        homes.update(latest)
    return homes


def _no_rows(part: tuple[Any, ...]) -> tuple[Any, ...]:
    X, *vectors = part
    emptied = (np.asarray(v)[:0].copy() if np.ndim(v) else v for v in vectors)
    return Table(X).empty_copy(), *emptied


def _share_out(client: Any, parts: list[Any], addresses: list[str]) -> list[list[Any]]:
    """Consecutive parts for each worker. One that is left without gets a part with no rows."""
    return [own or [client.submit(_no_rows, parts[0])] for own in _stretches(parts, len(addresses))]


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

    fit, names, options, n_jobs = job.contents
    secede()  # it mostly waits for its peers, whose tasks may need this thread's slot
    with closing(WorkerShards(get_worker(), token, addresses)) as shards:
        local: list[Inputs] = []
        for parts, (prefix, suffix) in zip(sets, names, strict=True):
            source = Source.of([Batch(Table(X), y, weights) for X, y, weights, _ in parts], shards)
            own = {"reference": local[0].X} if local else options
            dataset = Dataset(source, n_jobs=n_jobs or shards.n_threads, progress=False, **own)
            offsets = [as_values(offset, "offset") for *_, offset in parts if offset is not None]
            offset = np.concatenate(offsets) if offsets else None
            local.append(Inputs(dataset, offset=offset, prefix=prefix, suffix=suffix))
        fitted = fit(local, shards)
    return fitted if shards.rank == 0 else None
