from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session", autouse=True)
def no_stray_files():
    """A test writes only under its `tmp_path`. Tools keep their caches in hidden folders."""
    before = set(Path.cwd().glob("[!._]*"))
    yield
    assert set(Path.cwd().glob("[!._]*")) <= before


@pytest.fixture(scope="session")
def messy():
    """A frame with gaps, times, large integers and categories, a continuous target and weights."""
    rng, n = np.random.default_rng(0), 12_000
    shop = rng.integers(600, size=n)
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            "count": rng.integers(6, size=n),
            "id": 2**60 + rng.integers(50, size=n),
            "when": pd.to_datetime(rng.integers(10**9, size=n), unit="s"),
            "colour": rng.choice(["red", "green", "blue", None], n),
            "shop": [f"shop {i}" for i in shop],
        }
    )
    X.loc[:2999, "colour"] = None  # so that early batches cannot tell its type
    y = X["size"].fillna(2) + np.sin(shop) + (X["colour"] == "red") + X["id"] % 2
    return X, y.to_numpy() + rng.normal(size=n) / 4, rng.integers(3, size=n).astype(float)
