"""The sum across shards, through the connections that Dask's workers already have."""

import asyncio
import queue
from typing import Any

import numpy as np

from .._parallel.shards import Shards

HANDLER = "fastboost_deliver"


def open_mailbox(token: str, dask_worker: Any) -> None:
    """Run on every worker of a fit before any of them sends."""
    boxes = dask_worker.extensions.setdefault("fastboost", {})

    def deliver(token: str, step: int, sender: int, data: np.ndarray) -> None:
        if token in boxes:
            boxes[token].put(((step, sender), data))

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
        self._early: dict[tuple[int, int], np.ndarray] = {}
        self._loop = worker.loop.asyncio_loop
        self._outboxes: dict[int, asyncio.Queue[dict[str, Any] | None]] = {}
        self._step = 0
        self.n_threads = worker.state.nthreads

    async def _stream(self, address: str, outbox: asyncio.Queue[dict[str, Any] | None]) -> None:
        """Keep one connection to a peer, and write to it without waiting for replies."""
        try:
            comm = await self._worker.rpc.connect(address)
            while message := await outbox.get():
                await comm.write(message)
            self._worker.rpc.reuse(address, comm)
        except Exception as error:
            self._box.put(Abandoned(f"Lost the worker at {address}: {error}"))

    def _send(self, peer: int, values: np.ndarray) -> None:
        from distributed.protocol import to_serialize

        if peer not in self._outboxes:
            self._outboxes[peer] = asyncio.Queue()
            stream = self._stream(self._addresses[peer], self._outboxes[peer])
            asyncio.run_coroutine_threadsafe(stream, self._loop)
        # One copy is needed, since Dask may write it after the caller has changed the values.
        data = to_serialize(values.flatten().view(np.uint8))
        message = {"op": HANDLER, "reply": False, "token": self._token, "data": data}
        message.update(step=self._step, sender=self.rank)
        self._loop.call_soon_threadsafe(self._outboxes[peer].put_nowait, message)

    def close(self) -> None:
        """Give the connections back, once what was sent has gone."""
        for outbox in self._outboxes.values():
            self._loop.call_soon_threadsafe(outbox.put_nowait, None)

    def _receive(self, peer: int, like: np.ndarray) -> np.ndarray:
        """An array that is the caller's own."""
        while (self._step, peer) not in self._early:
            if isinstance(message := self._box.get(), Exception):
                raise message
            self._early[message[0]] = message[1]
        data = self._early.pop((self._step, peer))
        if len(data) != like.nbytes:
            raise ValueError("The partitions differ in their columns or in the shape of y.")
        return np.require(data.view(like.dtype), requirements="AW").reshape(like.shape)

    def _add_from(self, peer: int, values: np.ndarray) -> np.ndarray:
        # New memory costs more than the sum, since Dask has its workers return what they free.
        received = self._receive(peer, values)
        return np.add(values, received, out=received)

    def sum(self, values: np.ndarray) -> np.ndarray:
        self._step += 1
        rank, paired = self.rank, 1 << (self.size.bit_length() - 1)
        if rank >= paired:  # those beyond a power of two go through a partner
            self._send(rank - paired, values)
            return self._receive(rank - paired, values)
        if rank + paired < self.size:
            values = self._add_from(rank + paired, values)
        for bit in range(paired.bit_length() - 1):
            self._send(rank ^ 1 << bit, values)
            values = self._add_from(rank ^ 1 << bit, values)
        if rank + paired < self.size:
            self._send(rank + paired, values)
        return values
