"""Boosting that tunes itself: several fits of `Trainer`, blended into one model."""
