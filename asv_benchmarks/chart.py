"""Draw docs/speed.svg from the fit times of large tables in docs/benchmarks.md."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parents[1] / "docs"
# Each peer's columns in the table, and its marker.
PEERS = {"LightGBM": ([1, 2], "o"), "XGBoost": ([3], "s"), "hessboost": ([4, 5], "^")}

section = (DOCS / "benchmarks.md").read_text().split("## Fitting large tables")[1].split("\n## ")[0]
rows = [line.split("|")[1:-1] for line in section.splitlines() if " s / " in line]
seconds = np.array([[float(cell.split()[0]) for cell in row[1:7]] for row in rows])
ratios = seconds / seconds[:, :1]
least = ratios[:, 1:].min(axis=1)
at = np.argsort(np.argsort(least))

plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "speed", "font.size": 8})
figure, axes = plt.subplots(figsize=(7.5, 0.19 * len(rows) + 0.8), layout="constrained")
bars = axes.barh(at, least - 1, 0.6, left=1, color="#0b6e99", label="The fastest peer")
axes.bar_label(bars, [f"{ratio:.1f}x" for ratio in least], label_type="center", color="white")
for peer, (columns, marker) in PEERS.items():
    axes.scatter(ratios[:, columns].min(axis=1), at, 14, "#6b7079", marker, label=peer)
axes.set(xscale="log", xlim=(1, 40), ylim=(-0.7, len(rows) - 0.3))
axes.set_xticks(ticks := [1, 2, 3, 5, 10, 20], [f"{tick}x" for tick in ticks])
axes.set_yticks(at, [row[0].strip() for row in rows])
axes.minorticks_off()
axes.set_title("How many times faster fastboost fits than each peer's best setting", loc="left")
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False, loc="center right")
figure.savefig(DOCS / "speed.svg", metadata={"Date": None})
