"""Explaining a fitted estimator."""


class Explaining:
    """The methods of every estimator that explain its model."""
