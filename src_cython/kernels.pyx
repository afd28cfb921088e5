"""Every kernel, as one module that is compiled once for each CPU level.

The topics are included, not imported, so that the compiler inlines across them. No result depends
on the number of threads or on the CPU level: sums are sums of integers, and floating-point
operations are never fused or reordered. All memory comes from NumPy.
"""

include "common.pxi"
include "maths.pxi"
include "sums.pxi"

include "keys.pxi"
include "edges.pxi"
include "binning.pxi"

include "tree.pxi"
include "predict.pxi"
include "predictor.pxi"
include "shap.pxi"

include "gradients.pxi"
include "weighted_error.pxi"
include "quantiles.pxi"
include "medians.pxi"
include "ranking.pxi"

include "layout.pxi"
include "tiles.pxi"
include "sampling.pxi"
include "quantiser.pxi"
include "histogram.pxi"
include "split.pxi"
include "partition.pxi"
include "growth.pxi"
include "rows.pxi"
include "search.pxi"
include "grower.pxi"
include "workspace.pxi"
