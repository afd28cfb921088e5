"""The algorithms, by the names that plans give them."""

from collections.abc import Callable

from ..._data.targets import Targets
from ..history import History
from ..plan import Plan
from .adaboost import ConfidenceRule, DiscreteRule, MedianRule
from .base import Rule
from .ensembles import newton_rule
from .gradient import GradientRule, LogitRule
from .samme_r import SammeRRule

RULES: dict[str, Callable[[Plan, Targets, History], Rule]] = {
    "newton": newton_rule,
    "gradient": GradientRule,
    "logit": LogitRule,
    "discrete": DiscreteRule,
    "real": ConfidenceRule,
    "gentle": ConfidenceRule,
    "samme.r": SammeRRule,
    "median": MedianRule,
}
