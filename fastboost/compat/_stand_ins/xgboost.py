"""What `import xgboost` finds in a worker, after `fastboost.compat.install()` in its parent."""

from fastboost.compat._installing import stand_in

stand_in("xgboost")
