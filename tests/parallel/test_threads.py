"""How many threads run, and what happens around them: forks, other threads and interruptions."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import pytest
from every_estimator import build, every_estimator, fit, noisy_table, scores
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

from fastboost._parallel import threads as _runtime
from fastboost._parallel.threads import Team, thread_count

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, affinity and /proc")

PRELUDE = """
import os, signal, sys
import numpy as np
from every_estimator import ESTIMATORS, build, fit, noisy_table, scores
from fastboost._parallel.threads import thread_count
X, y = noisy_table(60_000)
"""


def run(code, **environment):
    """In a new process, so that a crash or a hang is a failure like any other."""
    result = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(code)],
        cwd=Path(__file__).parents[1],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr


@pytest.fixture
def cores(monkeypatch):
    """Sets the count from joblib, which reads the container's quota, and that of a nested group."""

    def set_cores(count, quota=np.inf):
        _runtime._core_limit.cache_clear()
        monkeypatch.setattr(joblib, "cpu_count", lambda: count)
        monkeypatch.setattr(_runtime, "cgroup_quota", lambda: quota)

    with threadpool_limits(64, "openmp"):
        yield set_cores
    _runtime._core_limit.cache_clear()


def test_a_quota_limits_the_default(cores):
    cores(3)
    assert [thread_count(n_jobs) for n_jobs in (None, -1, -2, -9, 1, 5)] == [3, 3, 2, 1, 1, 5]
    assert thread_count(10**6) <= 8


def test_a_nested_quota_limits_the_default(cores):
    for count, quota, expected in (16, 2.5, 3), (16, 0.1, 1), (4, 9, 4):
        cores(count, quota)
        assert thread_count(None) == expected


def test_small_work_gets_fewer_threads(cores):
    cores(16)
    counts = [thread_count(None, 10**power) for power in range(10)]
    assert counts == sorted(counts)
    assert (counts[3], counts[-1]) == (1, 16)


def test_threadpoolctl_limits_the_default(cores):
    cores(16)
    with threadpool_limits(5):
        assert thread_count(None) == thread_count(-1) == 5


def test_joblib_workers_share_the_cores():
    limits = joblib.Parallel(n_jobs=2)(joblib.delayed(thread_count)(None) for _ in range(2))
    assert max(limits) <= int(os.environ.get("OMP_NUM_THREADS", max(joblib.cpu_count() // 2, 1)))


STARTS_NO_THREAD = """
        before = set(os.listdir("/proc/self/task"))
        for kind in ESTIMATORS:
            fit(kind, X, y, stages=2).predict(X)
        assert thread_count(None) == 1
        assert set(os.listdir("/proc/self/task")) <= before
"""


@linux_only
def test_omp_num_threads_is_respected():
    run(STARTS_NO_THREAD, OMP_NUM_THREADS="1")


@linux_only
def test_affinity_is_respected_when_set_after_import():
    run(
        """
        thread_count(None)
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"""
        + STARTS_NO_THREAD
    )


@linux_only
def test_fewer_threads_than_asked_for_give_the_same_model():
    run(
        """
        for kind in ESTIMATORS:
            one, many = (fit(kind, X, y, stages=3, n_jobs=n_jobs) for n_jobs in (1, 5))
            assert (scores(one, X) == scores(many, X)).all()
        """,
        OMP_THREAD_LIMIT="2",
    )


@linux_only
def test_threads_outlive_a_stage_with_fewer_trees_than_threads():
    run(
        """
        from fastboost import HistGradientBoostingClassifier
        from fastboost._parallel.threads import Team
        Team.adapt, seen = lambda *_: None, []
        watch = lambda _: seen.append(frozenset(os.listdir("/proc/self/task")))
        model = HistGradientBoostingClassifier(max_iter=4, max_leaf_nodes=4, n_jobs=8)
        model.fit(X, np.arange(len(X)) % 7, callbacks=[watch])
        assert len(seen) == 4 and len(set(seen)) == 1
        """,
        OMP_WAIT_POLICY="passive",
    )


@linux_only
def test_a_forked_child_fits_and_predicts():
    run("""
        from concurrent.futures import ThreadPoolExecutor

        def check_in_child(kind, generations):
            model = fit(kind, X, y, stages=2, n_jobs=2)
            expected = scores(model, X)
            if generations and (child := os.fork()) == 0:
                signal.alarm(100)
                same = (scores(model, X) == expected).all()
                same &= (check_in_child(kind, generations - 1) == expected).all()
                os._exit(0 if same else 1)
            assert not generations or os.waitpid(child, 0)[1] == 0
            return expected

        for kind in ESTIMATORS:
            check_in_child(kind, 1)
        ThreadPoolExecutor().submit(check_in_child, ESTIMATORS[-1], 2).result()
    """)


@every_estimator
def test_many_python_threads_fit_and_predict(kind):
    X, y = noisy_table(20_000)
    X = pd.DataFrame(X).rename(columns=str)
    X["3"] = pd.Categorical(X["0"] * 10 + X["3"] % 10)
    expected = scores(fit(kind, X, y, stages=3, n_jobs=1), X)
    shared = fit(kind, X, y, stages=3, n_jobs=2)  # whose first predictions are made at once

    def work(i):
        return scores(fit(kind, X, y, stages=3, n_jobs=2) if i % 3 == 2 else shared, X)

    with ThreadPoolExecutor(6) as pool:
        for result in pool.map(work, range(12)):
            assert_array_equal(result, expected)


@linux_only
def test_ctrl_c_ends_a_fit_and_leaves_no_model():
    run("""
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for kind in ESTIMATORS:
            for delay in 0.001, 0.004, 0.05:
                model = build(kind, 10**5, n_jobs=2, learning_rate=0.001)
                if hasattr(model, "early_stopping"):
                    model.early_stopping = False
                try:
                    signal.setitimer(signal.ITIMER_REAL, delay)
                    model.fit(X, y)
                    sys.exit(f"{model} was not interrupted")
                except KeyboardInterrupt:
                    assert vars(model).keys() == model.get_params(deep=False).keys()
    """)


@every_estimator
def test_an_interrupted_refit_stops_at_once_and_keeps_the_earlier_model(kind):
    X, y = noisy_table()
    model, stages = fit(kind, X, y), []
    expected = scores(model, X)

    def interrupt(progress):
        stages.append(progress.estimator.predict(X[:, :2]))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :2], 1 - y, callbacks=[interrupt])
    assert len(stages) == 1
    assert_array_equal(scores(model, X), expected)


@linux_only
def test_running_out_of_memory_raises_and_leaves_no_model():
    run(
        """
        import contextlib, resource
        ballast, (_, most) = [], resource.getrlimit(resource.RLIMIT_AS)
        for kind in ESTIMATORS:
            expected = scores(fit(kind, X, y, stages=2, n_jobs=2), X)
            model, spare = build(kind, 2, n_jobs=2), 0
            while not hasattr(model, "n_features_in_"):
                spare += 2**19 + spare // 4
                with open("/proc/self/statm") as sizes:
                    used = int(sizes.read().split()[0]) * resource.getpagesize()
                # Some builds of Python leave enough free room in the heap for a whole fit.
                resource.setrlimit(resource.RLIMIT_AS, (used, most))
                with contextlib.suppress(MemoryError):
                    while True:
                        ballast.append(bytearray(60_000))
                resource.setrlimit(resource.RLIMIT_AS, (used + spare, most))
                try:
                    model.fit(X, y)
                except MemoryError:
                    assert vars(model).keys() == model.get_params(deep=False).keys()
                finally:
                    resource.setrlimit(resource.RLIMIT_AS, (most, most))
            assert spare > 2**19, "memory never ran out"
            assert (scores(model, X) == expected).all()
        """,
        MALLOC_MMAP_THRESHOLD_="65536",
        MALLOC_ARENA_MAX="1",
    )


def test_the_time_between_a_teams_stages_does_not_count(monkeypatch):
    """Here a long serial start makes it try one thread, and other work then dwarfs its stages."""
    clock = SimpleNamespace(perf_counter=lambda: now, process_time=lambda: now)
    monkeypatch.setattr("fastboost._parallel.threads.time", clock)
    now, team, counts = 0.0, Team(2), []
    for stage in range(400):
        now += 0.05 if stage else 5
        team.start_stage()
        now += 0.01 / team.n_threads
        team.end_stage()
        counts.append(team.n_threads)
    assert np.mean(counts) > 1.9


def simulate(team, free_cores, windows=400):
    """The thread counts on a machine where threads beyond the free cores make all wait."""
    counts = []
    for _ in range(windows):
        counts.append(n := team.n_threads)
        team.adapt(1 / n if n <= free_cores else 2 * n / free_cores**2, min(n, free_cores))
    return np.array(counts)


def test_a_team_with_its_cores_keeps_them():
    assert (simulate(Team(8), free_cores=8) == 8).all()


@pytest.mark.parametrize(
    ("threads", "free_cores"), [(2, 1), (4, 3), (8, 7), (8, 4), (8, 2), (16, 1)]
)
def test_a_team_backs_off_from_taken_cores_and_returns(threads, free_cores):
    team = Team(threads)
    counts = simulate(team, free_cores)
    assert np.mean((counts <= free_cores) & (counts >= free_cores / 2)) > 0.9
    counts = simulate(team, threads, windows=1500)
    assert counts[-1] == counts.max() == threads


@pytest.mark.parametrize("best", [8, 16, 64])
def test_a_large_team_finds_the_count_beyond_which_waiting_outweighs_work(best):
    team, counts = Team(64), []
    for _ in range(400):
        counts.append(n := team.n_threads)
        team.adapt(best / n + n / best, cores_used=n)
    assert np.mean(np.array(counts) == best) > 0.95


@pytest.mark.parametrize(
    ("threads", "microseconds", "best"),
    [
        (2, {1: 270, 2: 390}, 1),
        (2, {1: 270, 2: 170}, 2),
        (2, {1: 1700, 2: 900}, 2),
        (8, {1: 400, 2: 300, 4: 400, 8: 700}, 2),
    ],
)
def test_a_short_fit_soon_finds_its_best_count(threads, microseconds, best, monkeypatch):
    team, counts = Team(threads), []
    clock = SimpleNamespace(
        perf_counter=lambda: sum(map(microseconds.get, counts)) / 1e6,
        process_time=lambda: sum(n * microseconds[n] for n in counts) / 1e6,
    )
    monkeypatch.setattr("fastboost._parallel.threads.time", clock)
    for _ in range(100):
        team.start_stage()
        counts.append(team.n_threads)
        team.end_stage()
    assert counts.count(best) >= (92 if threads == 2 else 84)


def test_idle_threads_are_kept_if_fewer_are_no_faster():
    team, counts = Team(4), []
    for _ in range(400):
        team.adapt(1 + 1 / team.n_threads, cores_used=1.5)
        counts.append(team.n_threads)
    assert np.mean(np.array(counts) == 4) > 0.95


@every_estimator
def test_changing_the_thread_count_in_a_fit_changes_nothing(kind, monkeypatch):
    X, y = noisy_table(40_000)
    expected = scores(fit(kind, X, y, stages=6, n_jobs=1), X)

    def cycle(team):
        team.n_threads = team.n_threads % team.max_threads + 1

    monkeypatch.setattr(Team, "end_stage", cycle)
    assert_array_equal(scores(build(kind, 6, n_jobs=3).fit(X, y), X), expected)
