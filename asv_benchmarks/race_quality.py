"""Race held-out loss on awkward data, and print the cells where fastboost is over 10% behind.

    python asv_benchmarks/race_quality.py --cache peers.jsonl
    python asv_benchmarks/race_quality.py --cache peers.jsonl --only '^hist/.*/poisson/' --all

A cell is named FAMILY/TARGET/LOSS/COLUMNS/WEIGHTS/ROWS, and /OPTION where the family has options.
Each family's cells cover every pair of the other factors' values that makes sense. A peer with over
twice a constant's loss has failed, and is left out of the peers' median. A cell that is behind that
median is drawn 5 times in all, and then 25 if it is still behind. The middle result counts. The
exit status is 1 if any is behind.
"""

import argparse
import itertools
import json
import re
import sys
import warnings
import zlib
from collections import Counter
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
from awkward_tables import COLUMNS, SURVIVAL, TARGETS, WEIGHTS, generate
from quality_metrics import metric
from quality_models import FITS, QUANTILES, USUAL_LOSSES, losses_of
from quality_options import options_of
from race import in_own_process
from threadpoolctl import threadpool_limits

OURS, PEERS = "fastboost", ["scikit-learn", "lightgbm", "xgboost"]
LIBRARIES = [OURS, *PEERS, "constant"]
MARGIN = 0.1
DRAWS = 5, 25  # small tables vary so much that the middle of five is often 10% off
FAILED = 2  # times the loss of a constant
BLOCKS = 5  # of test rows, whose median loss is the score, so that a few wild rows decide nothing
PLAIN_LOSSES = "squared", "log_loss", "multiclass"

# Each family's losses and sizes. Early stopping starts above 10,000 rows, and the other nine
# tenths of the largest size are enough for narrow cells, which start at 50,000.
FAMILIES = {
    "hist": (USUAL_LOSSES, (1000, 9000, 12_000, 48_000, 60_000)),
    "gradient": (("absolute", "huber", *QUANTILES, *PLAIN_LOSSES), (1000, 4000)),
    "adaboost": (PLAIN_LOSSES, (1000, 9000)),
    "lgbm": (USUAL_LOSSES, (1000, 9000, 52_000)),
    "xgb": (USUAL_LOSSES, (1000, 9000, 52_000)),
    "options": (losses_of("fastboost"), (1000, 5000)),
    "auto": (set(losses_of("fastboost")) - set(SURVIVAL), (1000, 5000)),
    "lgbm_train": (losses_of("lightgbm"), (1000, 5000)),
    "xgb_train": (losses_of("xgboost"), (1000, 5000)),
}
FAMILY_OPTIONS = {
    "options": options_of("fastboost"),
    "auto": ["quick", "standard"],
    "lgbm_train": options_of("lightgbm"),
    "xgb_train": options_of("xgboost"),
}


class Cell(NamedTuple):
    family: str
    target: str
    loss: str
    columns: str
    weights: str
    rows: int
    option: str | None = None

    @property
    def factors(self):
        return [factor for factor in self[1:] if factor is not None]

    def __str__(self):
        return "/".join(map(str, [self.family, *self.factors]))


def covering_design(family):
    """Cells picked one at a time, each for the most pairs of values that no earlier cell has."""
    losses, sizes = FAMILIES[family]
    # The default penalties of compat outweigh tiny weights, so both sides would fit a constant.
    is_compat = family.startswith(("lgbm", "xgb"))
    weightings = [kind for kind in WEIGHTS if kind != "tiny" or not is_compat]
    options = FAMILY_OPTIONS.get(family, [None])
    cells = [
        Cell(family, target, loss, *others)
        for target, (_, suitable) in TARGETS.items()
        for loss, *others in itertools.product(suitable, COLUMNS, weightings, sizes, options)
        if loss in losses
    ]
    cells = [cells[i] for i in np.random.default_rng(0).permutation(len(cells))]
    numbers = {}
    pairs = np.array(
        [
            [numbers.setdefault(pair, len(numbers)) for pair in itertools.combinations(factors, 2)]
            for factors in (enumerate(cell.factors) for cell in cells)
        ]
    )
    uncovered, chosen = np.ones(len(numbers), bool), []
    while uncovered.any():
        best = uncovered[pairs].sum(axis=1).argmax()
        uncovered[pairs[best]] = False
        chosen.append(cells[best])
    return chosen


def plain_cells():
    """Cells with one awkward factor, whose fault the noise of the others could hide.

    The classic estimators need a larger table here, for a tail to be much narrower than a bin.
    """
    cells = [
        Cell("hist", target, loss, "plain", "none", 60_000)
        for target, (_, suitable) in TARGETS.items()
        for loss in suitable
        if loss in USUAL_LOSSES
    ]
    return cells + [
        Cell(family, target, loss, "tail_rules", "none", 30_000)
        for family in ("gradient", "adaboost")
        for target, loss in [("amounts", "squared"), ("rare_positives", "log_loss")]
    ]


def all_cells():
    cells = {*plain_cells(), *itertools.chain(*map(covering_design, FAMILIES))}
    return sorted(cells, key=lambda cell: (list(FAMILIES).index(cell.family), cell))


def refusals(library):
    own = [import_module(library).basic.LightGBMError] if library == "lightgbm" else []
    return NotImplementedError, ValueError, *own


def held_out_loss(library, cell, draw):
    """NaN if a peer lacks the cell, refuses the table or diverges. Infinite if fastboost does."""
    seed = [zlib.crc32(str(cell).encode()), draw]
    table = generate(cell.target, cell.columns, cell.weights, cell.rows, seed)
    try:
        option = [cell.option] if cell.option else []
        predicted = FITS[cell.family][library](cell.loss, table, *option).astype(float)
        blocks = zip(np.split(table.y_test, BLOCKS), np.split(predicted, BLOCKS), strict=True)
        loss = np.median(list(itertools.starmap(metric(cell.family, cell.loss, table), blocks)))
        return float(np.asarray_chkfinite(loss))
    except refusals(library) as error:
        if library != OURS:
            return np.nan
        print(f"{cell}: {error!r}", file=sys.stderr)
        return np.inf


def run_library(library, jobs, cache):
    """Each job's loss. A peer's is cached at once, so an interrupted race loses nothing."""
    if library != OURS:
        warnings.simplefilter("ignore")
    losses = {}
    with threadpool_limits(1):
        for cell, draw in jobs:
            key = library, str(cell), draw
            losses[key] = held_out_loss(library, cell, draw)
            if cache and library != OURS:
                with cache.open("a") as file:
                    print(json.dumps([*key, losses[key]]), file=file)
    return losses


class Results:
    """The held-out losses so far, by library, cell and draw."""

    def __init__(self, cache):
        lines = cache.read_text().splitlines() if cache and cache.exists() else []
        self.cache = cache
        self.losses = {tuple(key): loss for *key, loss in map(json.loads, lines)}

    def run(self, cells, draws):
        for library in LIBRARIES:
            jobs = [
                (cell, draw)
                for cell, draw in itertools.product(cells, draws)
                if library in FITS[cell.family] and (library, str(cell), draw) not in self.losses
            ]
            if jobs:
                self.losses |= in_own_process(run_library, library, jobs, self.cache)

    def row(self, cell, draw):
        return np.array([self.losses.get((x, str(cell), draw), np.nan) for x in LIBRARIES])

    def gap(self, cell, draw):
        """How far fastboost is behind the median of the peers, or NaN if all of them failed."""
        ours, *peers, constant = self.row(cell, draw)
        peers = [loss for loss in peers if loss <= FAILED * constant]
        if ours == np.inf:
            return np.inf
        return ours / np.median(peers) - 1 if peers else np.nan

    def middle_draw(self, cell, n_draws):
        judged = [draw for draw in range(n_draws) if not np.isnan(self.gap(cell, draw))]
        return sorted(judged, key=partial(self.gap, cell))[len(judged) // 2]


def race(cells, results):
    """For each cell, the draw that counts."""
    results.run(cells, [0])
    counted = dict.fromkeys(cells, 0)
    for n_draws in DRAWS:
        suspects = [cell for cell, draw in counted.items() if results.gap(cell, draw) > MARGIN]
        results.run(suspects, range(n_draws))
        counted |= {cell: results.middle_draw(cell, n_draws) for cell in suspects}
    return counted


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print()


def verdict(gap):
    if np.isnan(gap):
        return "No peer"
    return "Behind" if gap > MARGIN else "Ahead" if gap < -MARGIN else "Level"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="a regular expression that cells must match")
    parser.add_argument("--skip", default="^$", help="one that they must not match")
    parser.add_argument("--cache", type=Path, help="a file that keeps the peers' results")
    parser.add_argument("--all", action="store_true", help="also print cells that are not behind")
    options = parser.parse_args()
    cells = [
        cell
        for cell in all_cells()
        if re.search(options.only, str(cell)) and not re.search(options.skip, str(cell))
    ]
    if not cells:
        parser.error("no cell matches")

    results = Results(options.cache)
    draws = race(cells, results)
    gaps = {cell: results.gap(cell, draw) for cell, draw in draws.items()}
    behind = [cell for cell in cells if gaps[cell] > MARGIN]

    def describe(cell):
        losses = ("" if np.isnan(x) else f"{x:.4g}" for x in results.row(cell, draws[cell]))
        return [cell, *losses, "" if np.isnan(gaps[cell]) else f"{gaps[cell]:+.0%}"]

    print_table(["Cell", *LIBRARIES, "Gap"], map(describe, cells if options.all else behind))
    counts = Counter((cell.family, verdict(gap)) for cell, gap in gaps.items())
    verdicts = ["Behind", "Level", "Ahead", "No peer"]
    families = dict.fromkeys(cell.family for cell in cells)
    summary = [[family, *(counts[family, x] for x in verdicts)] for family in families]
    print_table(["Family", *verdicts], summary)
    print(f"{len(behind)} of {len(cells)} cells are over {MARGIN:.0%} behind the peers' median.")
    return 1 if behind else 0


if __name__ == "__main__":
    sys.exit(main())
