"""Draw docs/speed.svg from the fit times of large tables in docs/benchmarks.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parents[1] / "docs"
LIBRARIES = {"fastboost": "#0b6e99", "LightGBM": "#8a8f98", "XGBoost": "#c4c8ce"}

section = (DOCS / "benchmarks.md").read_text().split("## Fitting large tables")[1].split("\n## ")[0]
rows = [line.split("|")[1:-1] for line in section.splitlines() if " s / " in line]
names = [row[0].strip() for row in rows]
seconds = np.array([[float(re.match(r" *([\d.]+)", cell)[1]) for cell in row[1:4]] for row in rows])

plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "speed"})
figure, axes = plt.subplots(figsize=(7.5, 0.5 * len(rows) + 0.9), layout="constrained")
for i, (library, colour) in enumerate(LIBRARIES.items()):
    at = np.arange(len(rows)) + 0.28 * (i - 1)
    bars = axes.barh(at, seconds[:, i], 0.28, color=colour, label=library)
    axes.bar_label(bars, fmt="%.2g s", padding=2, fontsize=7)
axes.set_yticks(range(len(rows)), names)
axes.set(xticks=[], ylim=(len(rows) - 0.5, -0.5))
axes.set_title("Time to fit 100 trees of 31 leaves on 2 cores", loc="left")
axes.spines[["top", "right", "bottom"]].set_visible(False)
axes.legend(frameon=False, loc="upper right")
figure.savefig(DOCS / "speed.svg", metadata={"Date": None})
