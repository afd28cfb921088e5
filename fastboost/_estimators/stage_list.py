"""An estimator as the list of its stages, as scikit-learn's ensembles are."""

from collections.abc import Iterator
from typing import Any

from .base import Booster


class ListsStages(Booster):
    def __len__(self) -> int:
        return self._fitted().n_stages

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        """Python would otherwise ask for the length, which needs a fit."""
        return True
