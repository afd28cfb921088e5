"""Saving and pickling an estimator."""


class Saving:
    """The methods of every estimator that store it."""
