"""How far the random tests search. `./dev search` has them try more cases, from new seeds."""

import os
import random

from hypothesis import HealthCheck, settings

SEARCHES = "FASTBOOST_SEARCH" in os.environ
TIMES = int(os.environ.get("FASTBOOST_SEARCH", 1))


def examples(count):
    """The settings of a Hypothesis test. An ordinary run tries the same `count` every time."""
    return settings(
        max_examples=count * TIMES,
        derandomize=not SEARCHES,
        database=None,
        deadline=None,
        print_blob=True,
        suppress_health_check=[HealthCheck.too_slow],
    )


def fuzz_arguments(count):
    """The seed and the number of cases for fuzz_loader.py."""
    return [str(random.randrange(10**9) if SEARCHES else 0), str(count * TIMES)]
