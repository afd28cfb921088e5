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


class XGBoostBooster(StandIn):
    def __init__(self, model: Any) -> None:
        names = model._names
        self._model, self.feature_names = copy(model), names and [*map(str, names)]

    @property
    def best_iteration(self) -> int:
        return self._model.best_iteration

    def get_score(self, *, importance_type: str = "weight") -> dict[str, float]:
        """For each column that is split on."""
        names = self.feature_names or [f"f{j}" for j in range(self.num_features())]
        scores, counts = self._model._importances(importance_type), self._model._by_column()
        return {names[j]: float(scores[j]) for j in np.flatnonzero(counts)}

    def get_fscore(self) -> dict[str, float]:
        return self.get_score()

    def num_features(self) -> int:
        return self._model.n_features_in_

    def num_boosted_rounds(self) -> int:
        return self._model._fitted().n_stages
