"""The algorithms, by the names that plans give them."""

from .adaboost import ConfidenceRule, DiscreteRule, MedianRule
from .base import Rule
from .gradient import GradientRule, LogitRule, NewtonRule

RULES: dict[str, type[Rule]] = {
    "newton": NewtonRule,
    "gradient": GradientRule,
    "logit": LogitRule,
    "discrete": DiscreteRule,
    "real": ConfidenceRule,
    "gentle": ConfidenceRule,
    "median": MedianRule,
}
