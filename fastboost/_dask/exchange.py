"""The sum across shards, through the connections that Dask's workers already have."""

import asyncio
import queue
from collections import defaultdict, deque
from typing import Any

import numpy as np

from .. import _kernels as kernels
from .._parallel.shards import Shards

HANDLER = "fastboost_deliver"
INLINE_BYTES = 1 << 16  # a longer message gets a frame of its own, which Dask does not copy

Message = tuple[int, Any]  # a number of integers, and their packed bytes


def open_mailbox(token: str, dask_worker: Any) -> None:
    """Run on every worker of a fit before any of them sends."""
    boxes = dask_worker.extensions.setdefault("fastboost", {})

    async def deliver(comm: Any, token: str, sender: int) -> None:
        """Read one peer's messages until its last, which spares each of them Dask's dispatch."""
        while message := await comm.read():
            if token in boxes:
                boxes[token].put((sender, message))

    boxes[token] = queue.SimpleQueue()
    dask_worker.handlers[HANDLER] = deliver


def close_mailbox(token: str, dask_worker: Any) -> None:
    """Also ends a fit that is waiting there."""
    if box := dask_worker.extensions.get("fastboost", {}).pop(token, None):
        box.put(Abandoned("Training was ended by the client."))


class Abandoned(RuntimeError):
    """This shard stopped because another did."""


class WorkerShards(Shards):
    """Sums by recursive doubling, in about log2(size) rounds of messages."""

    def __init__(self, worker: Any, token: str, addresses: list[str]) -> None:
        self.rank, self.size = addresses.index(worker.address), len(addresses)
        self._worker, self._token, self._addresses = worker, token, addresses
        self._box = worker.extensions["fastboost"][token]
        self._arrived: dict[int, deque[Message]] = defaultdict(deque)  # from each peer, in order
        self._loop = worker.loop.asyncio_loop
        self._outboxes: dict[int, asyncio.Queue[Message | None]] = {}
        self.n_threads = worker.state.nthreads

    async def _stream(self, address: str, outbox: asyncio.Queue[Message | None]) -> None:
        """Keep one connection to a peer, and write to it without waiting for replies."""
        try:
            comm = await self._worker.rpc.connect(address)
            opening = {"op": HANDLER, "reply": False, "token": self._token, "sender": self.rank}
            await comm.write(opening)
            while message := await outbox.get():
                await comm.write(message)
            await comm.write(None)
            self._worker.rpc.reuse(address, comm)
        except Exception as error:
            self._box.put(Abandoned(f"Lost the worker at {address}: {error}"))

    def _send(self, peer: int, values: np.ndarray) -> None:
        from distributed.protocol import to_serialize

        if peer not in self._outboxes:
            self._outboxes[peer] = asyncio.Queue()
            stream = self._stream(self._addresses[peer], self._outboxes[peer])
            asyncio.run_coroutine_threadsafe(stream, self._loop)
        packed = kernels.pack_integers(values)
        data = packed.data if len(packed) < INLINE_BYTES else to_serialize(packed.data)
        self._loop.call_soon_threadsafe(self._outboxes[peer].put_nowait, (values.size, data))

    def close(self) -> None:
        """Give the connections back, once what was sent has gone."""
        for outbox in self._outboxes.values():
            self._loop.call_soon_threadsafe(outbox.put_nowait, None)

    def _add_from(self, peer: int, values: np.ndarray) -> None:
        while not self._arrived[peer]:
            if isinstance(delivery := self._box.get(), Exception):
                raise delivery
            self._arrived[delivery[0]].append(delivery[1])
        size, packed = self._arrived[peer].popleft()
        if size != values.size:
            raise ValueError("The partitions differ in their columns or in the shape of y.")
        kernels.add_packed(packed, values)

    def sum(self, values: np.ndarray) -> np.ndarray:
        sums = values.astype(np.int64, order="C")
        self.sum_in_place(sums)
        return sums.astype(values.dtype, copy=False)

    def sum_in_place(self, values: np.ndarray) -> None:
        rank, paired = self.rank, 1 << (self.size.bit_length() - 1)
        if rank >= paired:  # those beyond a power of two go through a partner
            self._send(rank - paired, values)
            values.fill(0)
            return self._add_from(rank - paired, values)
        if rank + paired < self.size:
            self._add_from(rank + paired, values)
        for bit in range(paired.bit_length() - 1):
            self._send(rank ^ 1 << bit, values)
            self._add_from(rank ^ 1 << bit, values)
        if rank + paired < self.size:
            self._send(rank + paired, values)
