"""From a plan and some rows to a model, one stage at a time."""
