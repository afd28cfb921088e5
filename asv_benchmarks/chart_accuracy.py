"""Draw docs/accuracy.svg from accuracy.csv, which race_accuracy.py writes as its --summary."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

HERE = Path(__file__).parent
OURS = ["quick", "standard", "thorough"]
PEERS = {
    "catboost": "CatBoost",
    "catboost_bag": "CatBoost, 5 folds",
    "chimeraboost": "ChimeraBoost",
    "lightgbm_tuned": "LightGBM, 30 trials",
    "hist": "HistGradientBoosting",
}

ratios = pd.read_csv(HERE / "accuracy.csv").query("model in @OURS or model in @PEERS")
tables = ratios.groupby("model")["table"].agg(frozenset)
# The costliest peers ran on fewer tables. Each panel compares all that ran on the same ones.
panels = sorted(set(tables), key=len, reverse=True)

plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "accuracy", "font.size": 8})
figure, grid = plt.subplots(1, len(panels), figsize=(8, 3.3), layout="constrained", squeeze=False)
for axes, shared in zip(grid[0], panels, strict=True):
    rows = ratios[
        ratios["table"].isin(shared) & ratios["model"].map(lambda m, s=shared: s <= tables[m])
    ]
    means = np.exp(np.log(rows.set_index("model")[["seconds", "loss"]]).groupby("model").mean())
    means["loss"] = 100 * (means["loss"] - 1)
    axes.axhline(0, color="0.85", linewidth=0.8, zorder=0)
    axes.plot(*means.loc[OURS].T.to_numpy(), "o-", color="#0b6e99", label="AutoBoost")
    axes.scatter(*means.drop(OURS).T.to_numpy(), color="#6b7079")
    for model, point in means.iterrows():
        rise = -11 if model in [*OURS, "catboost_bag", "lightgbm_tuned"] else 6
        axes.annotate(
            PEERS.get(model, model), point, (0, rise), textcoords="offset points", ha="center"
        )
    axes.set(xscale="log", xlabel="Time, as a multiple of CatBoost's")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_formatter("{x:+g}%")
    axes.margins(0.3, 0.12)
    axes.set_title(
        f"Held-out loss against CatBoost's defaults, {len(shared)} tables", loc="left", size=9
    )
    axes.spines[["top", "right"]].set_visible(False)
grid[0, 0].legend(frameon=False)
figure.savefig(HERE.parent / "docs" / "accuracy.svg", metadata={"Date": None})
