"""LightGBM's Booster: a model, and the means to train it a round at a time."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

from ..._estimators.hist_gradient_boosting import HistGradientBoosting
from .._base import Facade
from .._files import FilePath
from ._columns import Columns
from ._dataset import Dataset
from ._fitted_booster import FittedBooster
from ._log import LightGBMError, lightgbm_errors, warn
from ._names import Params, listed, options_of, report_unused, updated, without
from ._objectives import objective_line, objective_name, takes_roots
from ._predicting import Fitted
from ._sources import is_path, read_source
from ._training import Objective, Training
from .callback import EvalResult

PICKLED = "fastboost booster"  # the key of the model in a pickle's state


class Booster(FittedBooster):
    """In place of `lightgbm.Booster`. `estimator_` is the model as an estimator of fastboost's."""

    _training: Training | None = None
    _train_data_name = "training"

    def __init__(
        self,
        params: Params | None = None,
        train_set: Dataset | None = None,
        model_file: FilePath | None = None,
        model_str: str | None = None,
    ) -> None:
        self.best_iteration = -1
        self.best_score: dict[str, dict[str, float]] = {}
        if train_set is not None:
            report_unused(params or {})
            self._begin(deepcopy(params or {}), train_set)
            return
        if model_file is not None:
            self.params = self._load_file(model_file)
        elif model_str is not None:
            self.params = self._load_text(model_str)
        else:
            raise TypeError("A Booster needs a train_set, a model_file or a model_str.")
        if params:
            source = "file" if model_file is not None else "string"
            warn(f"Ignoring params argument, using parameters from model {source}.")

    @classmethod
    def _of(cls, fitted: Fitted | None, params: Params) -> Self:
        booster = cls.__new__(cls)
        booster.params, booster.best_iteration, booster.best_score = params, -1, {}
        booster._current = fitted
        return booster

    def _begin(
        self,
        params: Params,
        train_set: Dataset,
        objective: Objective | None = None,
    ) -> None:
        """Get ready to add rounds, to the present model if there is one."""
        if not isinstance(train_set, Dataset):
            raise TypeError(f"train_set must be a Dataset, got {type(train_set).__name__}.")
        train_set._take_params(params)
        train_set._read()
        fitted = self._fitted if self._current or self._training else None
        earlier = fitted.estimator if fitted and fitted.model.n_stages else None
        train_set._continued = fitted.columns if fitted else Columns()
        params = updated(params, train_set.get_params())
        self._training = Training(params, train_set, earlier, objective)
        self.params, self.train_set, self._current = params, train_set, None
        vars(self).setdefault("valid_sets", [])
        vars(self).setdefault("name_valid_sets", [])
        self.valid_sets: list[Dataset]
        self.name_valid_sets: list[str]

    @property
    def _live(self) -> Training:
        if self._training is None:
            raise LightGBMError(
                "This Booster has no training data. Pass keep_training_booster=True to train, or "
                "a train_set to update."
            )
        return self._training

    @property
    def _fitted(self) -> Fitted:
        if self._current is None:
            self._current = self._so_far(None)
        return self._current

    def _so_far(self, n_rounds: int | None) -> Fitted:
        training = self._live
        estimator, link = training.run.estimator(n_rounds), training.recipe.goal.link
        if takes_roots(training.options):  # of which our losses know nothing
            estimator._adopt(replace(estimator._fitted(), link=link), estimator._history)
        line = objective_line(training.options)
        return Fitted(estimator, link, training.reader.names, training.columns, line).settled()

    def _adopt(self, fitted: Fitted) -> None:
        self._current = fitted
        if (training := self._training) is not None:
            self._begin(self.params, training.train_set, training.objective)
            self._current = fitted

    def model_from_string(self, model_str: str) -> Self:
        """Replace the model with that of LightGBM's text."""
        self.free_dataset()
        return super().model_from_string(model_str)

    def current_iteration(self) -> int:
        if self._training is None:
            return super().current_iteration()
        return self._training.run.n_rounds

    def free_dataset(self) -> Self:
        """Keep only the model."""
        return self._end(None)

    def _end(self, n_rounds: int | None) -> Self:
        if self._training is not None:
            self._current, self._training = self._so_far(n_rounds), None
        for name in "train_set", "valid_sets":
            vars(self).pop(name, None)
        self.name_valid_sets = []
        return self

    # Training.

    def update(self, train_set: Dataset | None = None, fobj: Objective | None = None) -> bool:
        """Add a round, by `fobj(scores, train_set)` if it is given. True if it found no split."""
        if train_set is not None and train_set is not getattr(self, "train_set", None):
            self._begin(self.params, train_set)
        if fobj is not None and objective_name(self._live.options) != "none":
            metrics = self._live.options.get("metric", self._live.options.get("objective"))
            self.reset_parameter({"objective": "none", "metric": metrics or "l2"})
        has_split = self._live.step(fobj)
        self._current = None
        return not has_split

    def rollback_one_iter(self) -> Self:
        """Undo the last round."""
        if self._training is None:
            fitted = self._fitted
            self._current = fitted.with_model(
                fitted.model.stages(max(fitted.model.n_stages - 1, 0))
            )
        else:
            self._training.run.rollback()
            self._current = None
        return self

    def reset_parameter(self, params: Params) -> Self:
        """Change parameters for the rounds to come."""
        report_unused(updated(params, {"verbosity": options_of(self.params).get("verbosity")}))
        merged = updated(self.params, params)
        if self._training is not None and params:
            self._training.change(merged, params)
        self.params = merged
        return self

    def refit(
        self,
        data: Any,
        label: Any,
        decay_rate: float = 0.9,
        reference: Dataset | None = None,
        weight: Any = None,
        group: Any = None,
        init_score: Any = None,
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        dataset_params: Params | None = None,
        free_raw_data: bool = True,
        validate_features: bool = False,
        **kwargs: Any,
    ) -> "Booster":
        """A Booster with the same splits, whose leaves keep `decay_rate` of their values."""
        fitted, options = self._fitted, options_of(self.params)
        if objective_name(options) == "none":
            raise LightGBMError("Cannot refit due to null objective function.")
        if not 0 <= decay_rate <= 1:
            raise LightGBMError(f"decay_rate must be from 0 to 1, got {decay_rate}.")
        report_unused(kwargs)
        fitted.checked(read_source(data, options, self.num_feature()).X, False, validate_features)
        params = updated(without(self.params, "categorical_feature"), dataset_params or {})
        own = options.get("categorical_feature")
        train_set = Dataset(
            data, label, reference, weight, group, init_score, feature_name,
            own if own and str(categorical_feature) == "auto" else categorical_feature,
            params, free_raw_data,
        )  # fmt: skip
        train_set._for_one_fit = True
        refitted = Booster._of(fitted, params)
        refitted._begin(params | {"refit_decay_rate": decay_rate}, train_set)
        if own and set(listed(own)) != set(train_set._categorical() or ()):
            raise LightGBMError(
                "Using refit() to change which columns are treated as categorical is not supported."
            )
        with lightgbm_errors():
            model = refitted._live.run.refitted(decay_rate)._fitted()
        refitted._adopt(fitted.with_model(model))
        return refitted

    # Evaluating.

    def set_train_data_name(self, name: str) -> Self:
        self._train_data_name = name
        return self

    def add_valid(self, data: Dataset, name: str) -> Self:
        """Follow the scores of other rows, for `eval_valid`."""
        if not isinstance(data, Dataset):
            raise TypeError(f"Validation data must be a Dataset, got {type(data).__name__}.")
        self._live.watch(data, name)
        self.valid_sets.append(data)
        self.name_valid_sets.append(name)
        return self

    def eval(self, data: Dataset, name: str, feval: Any = None) -> list[EvalResult]:
        """The metrics, and those of `feval(predictions, data)`, which may be a list."""
        training = self._live
        if data is not self.train_set and data not in self.valid_sets:
            self.add_valid(data, name)
        return [EvalResult(name, *result) for result in training.evaluate(data, name, feval)]

    def eval_train(self, feval: Any = None) -> list[EvalResult]:
        return self.eval(self._live.train_set, self._train_data_name, feval)

    def eval_valid(self, feval: Any = None) -> list[EvalResult]:
        sets = zip(
            getattr(self, "valid_sets", ()), getattr(self, "name_valid_sets", ()), strict=False
        )
        return [result for data, name in sets for result in self.eval(data, name, feval)]

    def set_network(self, *args: Any, **kwargs: Any) -> Self:
        raise LightGBMError("set_network is not supported by fastboost, which uses Dask.")

    def free_network(self) -> Self:
        return self

    # A copy or a pickle holds the model, and no rows.

    def __getstate__(self) -> dict[str, Any]:
        dropped = "_current", "_training", "train_set", "valid_sets", "name_valid_sets"
        state = {name: value for name, value in vars(self).items() if name not in dropped}
        return {**state, "params": dict(self.params), PICKLED: self._fitted.stored()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if PICKLED in state:
            self._current = Fitted.restored(state.pop(PICKLED))
        else:  # the real library's, which names this class once it is installed
            self._load_text(state.get("_handle") or state["handle"])
            state = {name: state[name] for name in ("params", "best_iteration", "best_score")}
        vars(self).update(state)


def as_fitted(init_model: Any) -> Fitted:
    """The model that training is to continue, with all of its rounds."""
    if is_path(init_model):
        return Booster(model_file=init_model)._fitted
    if isinstance(init_model, Facade):
        init_model = getattr(init_model, "booster_", None) or init_model.estimator_  # type: ignore[attr-defined]
    if isinstance(init_model, Booster):
        return init_model._fitted
    if isinstance(init_model, HistGradientBoosting):
        return Fitted.of(init_model)
    if hasattr(real := getattr(init_model, "booster_", init_model), "model_to_string"):
        return Booster(model_str=real.model_to_string(num_iteration=-1))._fitted
    raise TypeError(
        "init_model must be a Booster, a fitted estimator or the path of a saved one, got "
        f"{type(init_model).__name__}."
    )
