"""Every kernel, as one module that is compiled once for each CPU level.

The topics are included, not imported, so that the compiler inlines across them. No result depends
on the number of threads or on the CPU level: sums are sums of integers, and floating-point
operations are never fused or reordered. All memory comes from NumPy.

Each file opens with its job and the files that it uses, which must come before it here.
"""

include "base/common.pxi"
include "base/maths.pxi"
include "base/sums.pxi"

include "binning/keys.pxi"
include "binning/cells.pxi"
include "binning/sparse.pxi"
include "binning/edges.pxi"
include "binning/bins.pxi"
include "binning/binning.pxi"
include "binning/hashes.pxi"
include "binning/merging.pxi"

include "forest/tree.pxi"
include "forest/predict.pxi"
include "forest/walk.pxi"
include "forest/predictor.pxi"
include "forest/shap.pxi"
include "forest/background.pxi"
include "forest/dependence.pxi"

include "objectives/failure_times.pxi"
include "objectives/gradients.pxi"
include "objectives/given.pxi"
include "objectives/weighted_error.pxi"
include "objectives/quantiles.pxi"
include "objectives/medians.pxi"
include "objectives/orders.pxi"
include "objectives/ranking.pxi"
include "objectives/survival.pxi"

include "grower/layout.pxi"
include "grower/tiles.pxi"
include "grower/sampling.pxi"
include "grower/sizing.pxi"
include "grower/quantiser.pxi"
include "grower/histogram.pxi"
include "grower/split.pxi"
include "grower/random_cuts.pxi"
include "grower/levels.pxi"
include "grower/partition.pxi"
include "grower/schedule.pxi"
include "grower/growth.pxi"
include "grower/team.pxi"
include "grower/shards.pxi"
include "grower/root.pxi"
include "grower/outputs.pxi"
include "grower/labels.pxi"
include "grower/columns.pxi"
include "grower/choices.pxi"
include "grower/queue.pxi"
include "grower/search.pxi"
include "grower/batch.pxi"
include "grower/grower.pxi"
include "grower/stage.pxi"
