"""How many threads to use, and a report of what is in use."""

import math
import os
import platform
import time
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import TypeVar

import joblib

from .. import _kernels as kernels
from .quotas import cgroup_quota
from .shards import Shards

BLOCK_ROWS = 1 << 16
Result = TypeVar("Result")


class _Fork:
    """A forked child must not wait for its parent's OpenMP threads, which it does not have.

    GCC's runtime can end them first. LLVM's would start new ones in the child, but importing
    scikit-learn turns that off. So there, a child keeps to one thread.
    """

    has_released = False
    has_lost_threads = False

    @classmethod
    def before(cls) -> None:
        cls.has_released = kernels.release_threads()

    @classmethod
    def in_child(cls) -> None:
        cls.has_lost_threads = not cls.has_released


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_Fork.before, after_in_child=_Fork.in_child)


@cache
def _core_limit(affinity: int) -> int:
    # Quotas are read from files, which is too slow for every call. joblib sees only the topmost.
    return math.ceil(min(joblib.cpu_count(), cgroup_quota()))


def available_cores() -> int:
    """The cores that this process may use, by its affinity and the quotas of its cgroups."""
    return _core_limit(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0)


def thread_count(n_jobs: int | None, work: float = math.inf) -> int:
    """The threads for `n_jobs`. Unless it is a positive number, small work gets fewer."""
    if work < 1000 or _Fork.has_lost_threads:
        return 1
    cores = available_cores()
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, max(8, 2 * cores))
    threads = min(cores, kernels.max_threads()) + (n_jobs + 1 if n_jobs else 0)
    # The work per thread falls as 1 / threads, and the cost of keeping them in step rises.
    return max(1, int(min(threads, math.sqrt(work / 16_000))))


class Team:
    """The threads and shards that share one fit.

    The thread count cannot change a model. So when the threads are not getting their cores, or
    keeping them in step may cost more than they give, the team tries half as many for a moment,
    and keeps whichever count finishes stages sooner. That cost differs tenfold between machines.
    """

    WINDOW_SECONDS = 0.02
    MAX_PATIENCE = 256  # windows between trials
    MANY = 8
    SHORT_SECONDS = 1e-3  # for a stage. A whole fit of such stages may last only a window or two.
    SHORT_WINDOW = 4  # stages, of which the first moves the data between caches and is not counted

    def __init__(self, n_threads: int, shards: Shards | None = None) -> None:
        self.n_threads = self.max_threads = n_threads
        self.shards = shards or Shards()
        self._before_trial: tuple[int, float] | None = None
        self._patience, self._windows_to_wait, self._falling = 12, 0, False
        self._stages = 0  # in the present window

    def map_blocks(self, function: Callable[[slice], Result], n_rows: int) -> list[Result]:
        """Share NumPy's work on rows, in blocks whose temporaries stay in cache."""
        starts = range(0, max(n_rows, 1), BLOCK_ROWS)
        blocks = [slice(start, min(start + BLOCK_ROWS, n_rows)) for start in starts]
        return kernels.map_threads(function, blocks, self.n_threads)

    def start_stage(self) -> None:
        if self.max_threads == 1:
            return
        self._started = time.perf_counter()
        if not self._stages:
            self._wall, self._cpu, self._in_stages = self._started, time.process_time(), 0.0

    def end_stage(self) -> None:
        if self.max_threads == 1:
            return
        # What runs between its stages, such as the other folds of a cv, is not this team's time.
        now = time.perf_counter()
        self._stages += 1
        self._in_stages += now - self._started
        if self._stages == 1:
            self._in_first = self._in_stages
        if self._in_stages >= self.WINDOW_SECONDS:
            cores_used = (time.process_time() - self._cpu) / (now - self._wall)
            self.adapt(self._in_stages / self._stages, cores_used)
            self._stages = 0
        elif self._stages == self.SHORT_WINDOW:
            seconds = (self._in_stages - self._in_first) / (self._stages - 1)
            if (self._before_trial[1] if self._before_trial else seconds) < self.SHORT_SECONDS:
                self.adapt(seconds, self.n_threads)  # the process's clock is too coarse for this
                self._stages = 0

    def adapt(self, stage_seconds: float, cores_used: float) -> None:
        """Choose the thread count for the next window, from the one just measured."""
        starved = self.n_threads > 1 and cores_used < self.n_threads - 0.4
        crowded = self.n_threads > (1 if stage_seconds < self.SHORT_SECONDS else self.MANY)
        if self._before_trial is not None:
            threads, seconds = self._before_trial
            self._before_trial = None
            if stage_seconds > 0.9 * seconds:
                self.n_threads = threads
                self._patience = min(2 * self._patience, self.MAX_PATIENCE)
            self._falling = (starved or crowded) and self.n_threads < threads
            self._windows_to_wait = 0 if self._falling else self._patience
        elif self._windows_to_wait > 0:
            self._windows_to_wait -= 1
        elif starved or (crowded and self.n_threads == self.max_threads) or self._falling:
            self._before_trial = self.n_threads, stage_seconds
            self.n_threads //= 2
        elif self.n_threads < self.max_threads:
            self._before_trial = self.n_threads, stage_seconds
            self.n_threads = min(2 * self.n_threads, self.max_threads)


def show_config() -> None:
    """Print the version, the CPU level in use and the default number of threads."""
    print(f"fastboost {version('fastboost-trees')}")
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
    print(", ".join(f"{name} {version(name)}" for name in ("numpy", "scikit-learn", "narwhals")))
    print(f"CPU level: {kernels.LEVEL} (available: {', '.join(kernels.LEVELS)})")
    print(f"OpenMP threads: {thread_count(None)}")
