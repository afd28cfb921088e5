"""The few calls of the other libraries' `Booster`s that scripts make on a fitted estimator."""

from typing import Any


class StandIn:
    """It holds a copy of the estimator, so that a later fit does not change it."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"fastboost's stand-in for a Booster has no {name!r}. The model's estimator_ is a "
            "fastboost estimator, with save, shap_values, trees_to_table and so on."
        )


class LightGBMBooster:
    """In the first release's pickles. It held an estimator, whose Booster it turns into."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        booster = state["_model"].booster_
        self.__class__, self.__dict__ = type(booster), vars(booster)


class XGBoostBooster:
    """In the first release's pickles. It held an estimator, whose Booster it turns into."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        booster = state["_model"].get_booster()
        self.__class__, self.__dict__ = type(booster), vars(booster)
