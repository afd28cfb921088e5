"""XGBoost's regressors, classifiers and ranker."""

from collections.abc import Callable
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin

from ..._data.header import as_table
from ..._data.labels import Labels
from ..._data.table import Table, UserTable
from ..._data.targets import read_vector
from ..._model.links import Softmax
from .._base import class_columns
from .._reading import Reader, names_of
from ._booster import Booster
from ._conventions import keywords_by_position
from ._matrix import DMatrix
from ._objectives import MULTICLASS, SURVIVAL
from ._wrapper import XGBModel


class XGBRegressor(RegressorMixin, XGBModel):
    """In place of `xgboost.XGBRegressor`. See `XGBModel`."""

    _kind = "regressor"

    @keywords_by_position
    def __init__(self, *, objective: Any = "reg:squarederror", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class XGBClassifier(ClassifierMixin, XGBModel):
    """In place of `xgboost.XGBClassifier`. See `XGBModel`."""

    _kind = "classifier"

    @keywords_by_position
    def __init__(self, *, objective: Any = "binary:logistic", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def _task_params(self, reader: Reader) -> dict[str, Any]:
        params = self.get_xgb_params()
        objective = params.get("objective") or "binary:logistic"
        if objective in SURVIVAL:
            raise ValueError(f"objective={objective!r} is not for a classifier.")
        if reader.n_classes > 2:
            params["num_class"] = reader.n_classes
        if reader.n_classes > 2 or (callable(self.objective) and params.get("num_class", 0) > 1):
            objective = objective if objective in MULTICLASS else "multi:softprob"
        return params | {"objective": objective}

    @property
    def _class_labels(self) -> Labels:
        """A Booster from `train` numbers its classes."""
        model = self._Booster._fitted.model
        if model.labels is not None:
            return model.labels
        is_multilabel = model.n_outputs > 1 and not isinstance(model.link, Softmax)
        return Labels(np.arange(max(2, model.n_outputs)), "<i8" if is_multilabel else None)

    @property
    def classes_(self) -> np.ndarray:
        self.get_booster()
        return self._class_labels.classes

    def _adopt(self, booster: Booster) -> None:
        super()._adopt(booster)
        self.n_classes_ = 2 if self._class_labels.multilabel else len(self.classes_)

    def _decide(self, raw: np.ndarray) -> np.ndarray:
        return self._class_labels.likeliest(self._Booster._response(raw), threshold=0.5)

    def predict_proba(
        self,
        X: UserTable,
        validate_features: bool = True,
        base_margin: ArrayLike | None = None,
        iteration_range: Any = None,
    ) -> np.ndarray:
        """Each row's probability of each class or label."""
        raw = self._margins(X, validate_features, base_margin, iteration_range)
        return class_columns(self._Booster._response(raw))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class _RandomForest(XGBModel):
    """One round of `n_estimators` parallel trees."""

    @keywords_by_position
    def __init__(
        self,
        *,
        learning_rate: float = 1.0,
        subsample: float = 0.8,
        colsample_bynode: float = 0.8,
        reg_lambda: float = 1e-5,
        **kwargs: Any,
    ) -> None:
        sampling: dict[str, Any] = {"subsample": subsample, "colsample_bynode": colsample_bynode}
        super().__init__(learning_rate=learning_rate, reg_lambda=reg_lambda, **sampling, **kwargs)

    def _train(self, given: dict[str, Any]) -> Self:
        params = self._all_params()
        if params["early_stopping_rounds"] is not None or params["callbacks"] is not None:
            raise NotImplementedError(
                "early_stopping_rounds and callbacks do not apply to a random forest's one round."
            )
        return super()._train(given)

    def get_xgb_params(self) -> dict[str, Any]:
        return super().get_xgb_params() | {"num_parallel_tree": super().get_num_boosting_rounds()}

    def get_num_boosting_rounds(self) -> int:
        return 1


class XGBRFRegressor(_RandomForest, XGBRegressor):
    """In place of `xgboost.XGBRFRegressor`: `n_estimators` parallel trees. See `XGBModel`."""


class XGBRFClassifier(_RandomForest, XGBClassifier):
    """In place of `xgboost.XGBRFClassifier`: `n_estimators` parallel trees. See `XGBModel`."""


class XGBRanker(XGBModel):
    """In place of `xgboost.XGBRanker`. See `XGBModel`. A frame may hold a column named "qid"."""

    _kind = "ranker"

    @keywords_by_position
    def __init__(self, *, objective: Any = "rank:ndcg", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    @keywords_by_position
    def fit(
        self,
        X: UserTable,
        y: ArrayLike,
        *,
        group: ArrayLike | None = None,
        qid: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        base_margin: ArrayLike | None = None,
        eval_set: Any = None,
        eval_group: Any = None,
        eval_qid: Any = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
        feature_weights: Any = None,
    ) -> Self:
        """Fit the model. The arguments are XGBoost's: there is a weight for each query."""
        return self._train(locals())

    def _features(self, X: UserTable) -> Table:
        has_qid = "qid" in (names_of(X) or ())
        return super()._features(nw.from_native(X).drop("qid").to_native() if has_qid else X)

    def _task_params(self, reader: Reader) -> dict[str, Any]:
        objective = "rank:ndcg" if self.objective is None else self.objective
        if not str(objective).startswith("rank:"):
            raise ValueError(
                f"objective={objective!r} is not one of XGBRanker's, such as rank:ndcg."
            )
        return self.get_xgb_params() | {"objective": objective}

    def _row_info(self, reader: Reader, given: dict[str, Any], n_rows: int) -> dict[str, Any]:
        sizes, qid = given.get("group"), given.get("qid")
        if "qid" in (names_of(given["X"]) or ()):
            if qid is not None:
                raise ValueError("qid is given both as a column of X and as an argument.")
            qid = given["X"]["qid"]
        if qid is None and sizes is None:
            raise ValueError("Either `group` or `qid` is required for ranking.")
        queries = {"group": sizes} if qid is None else {"qid": read_vector(qid, "qid", n_rows)}
        info = super()._row_info(reader, {**given, "sample_weight": None}, n_rows)
        return info | queries | {"weight": given.get("sample_weight")}

    def _score_by(
        self, function: Callable[..., float], predictions: np.ndarray, matrix: DMatrix
    ) -> float:
        """XGBoost calls it for each query, and weighs the results by the queries' sizes."""
        sizes = matrix._fields["group"]
        cuts = np.cumsum(sizes)[:-1]
        pairs = zip(
            np.split(matrix._fields["label"], cuts), np.split(predictions, cuts), strict=True
        )
        return float(
            np.average([function(a, b) if len(a) > 1 else 1 for a, b in pairs], None, sizes)
        )

    def score(self, X: UserTable, y: ArrayLike) -> float:
        """The last `eval_metric`, or NDCG. X must have a "qid" column."""
        table, booster = self._checked(X, check_names=True), self._Booster.copy()
        if (rounds := booster._rounds(self._iteration_range(None))) is not None:
            booster = booster[: rounds.stop]
        reader, booster._params = Reader(self.n_features_in_, None, self._marker), {}
        booster.set_param(self._task_params(reader))
        matrix = self._matrix(reader, as_table(table), {"X": X, "y": y})
        return [*booster._evaluate([(matrix, "")], self._custom_metric(), False).values()][-1]
