"""Draw docs/speed.svg from the fit times of large tables in docs/speed.csv."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

DOCS = Path(__file__).parents[1] / "docs"
MARKERS = {"LightGBM": "o", "XGBoost": "s", "hessboost": "^"}

seconds = pd.read_csv(DOCS / "speed.csv").pivot(index="case", columns="library", values="seconds")
best = {peer: seconds.filter(like=peer.lower()).min(axis=1) for peer in MARKERS}
ratios = pd.DataFrame(best).div(seconds["fastboost"], axis=0)
least = ratios.min(axis=1).to_numpy()
at = np.argsort(np.argsort(least))

plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "speed", "font.size": 8})
figure, axes = plt.subplots(figsize=(7.5, 0.19 * len(ratios) + 0.8), layout="constrained")
bars = axes.barh(at, least - 1, 0.6, left=1, color="#0b6e99", label="The fastest peer")
axes.bar_label(bars, [f"{ratio:.1f}x" for ratio in least], label_type="center", color="white")
for peer, marker in MARKERS.items():
    axes.scatter(ratios[peer], at, 14, "#6b7079", marker=marker, label=peer)
axes.set(xscale="log", xlim=(1, 1.1 * ratios.max(axis=None)), ylim=(-0.7, len(ratios) - 0.3))
axes.set_xticks(ticks := [1, 2, 3, 5, 10, 20], [f"{tick}x" for tick in ticks])
axes.set_yticks(at, ratios.index)
axes.minorticks_off()
axes.set_title("How many times faster fastboost fits than each peer's best setting", loc="left")
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False, loc="center right")
figure.savefig(DOCS / "speed.svg", metadata={"Date": None})
