"""Fitted models: trees as flat arrays, and prediction from them."""
