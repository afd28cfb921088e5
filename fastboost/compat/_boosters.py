"""The few calls of the other libraries' `Booster`s that scripts make on a fitted estimator."""

from copy import copy
from typing import Any

import numpy as np


class StandIn:
    """It holds a copy of the estimator, so that a later fit does not change it."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"fastboost's stand-in for a Booster has no {name!r}. The model's estimator_ is a "
            "fastboost estimator, with save, shap_values, trees_to_table and so on."
        )


class LightGBMBooster(StandIn):
    def __init__(self, model: Any) -> None:
        self._model, self.best_iteration = copy(model), model.best_iteration_

    def predict(
        self, data: Any, start_iteration: int = 0, num_iteration: int | None = None, **kwargs: Any
    ) -> Any:
        """For a classifier too, numbers and not labels."""
        kwargs |= {"start_iteration": start_iteration, "num_iteration": num_iteration}
        return self._model._predict_numbers(data, **kwargs)

    def feature_importance(self, importance_type: str = "split") -> np.ndarray:
        return self._model._importances(importance_type)

    def feature_name(self) -> list[str]:
        return self._model.feature_name_

    def num_feature(self) -> int:
        return self._model.n_features_in_

    def current_iteration(self) -> int:
        return self._model.n_iter_

    def num_trees(self) -> int:
        return len(self._model._fitted().trees.forest)


class XGBoostBooster:
    """In the first release's pickles. It held an estimator, whose Booster it turns into."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        booster = state["_model"].get_booster()
        self.__class__, self.__dict__ = type(booster), vars(booster)
