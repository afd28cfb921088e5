"""Boosting with nothing to tune."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state

from .._auto.candidates import EFFORTS
from .._auto.folds import Fold, given_folds, random_folds
from .._auto.members import Deadline
from .._auto.report import Report
from .._auto.search import Search
from .._auto.uncertainty import Calibration, centres_of
from .._data.dataset import Dataset
from .._data.rows import Inputs, RowSet
from .._data.table import UserTable, indexable, refuse_dask
from .._data.targets import read_queries
from .._model.links import Log, Logit, Softplus
from .._model.model import Model
from .._parallel.shards import Shards
from .._parallel.threads import Team, thread_count
from .._sklearn import StrOptions, above_zero, check_parameters
from .._training.history import History
from .._training.plan import Plan
from .._trees.settings import TreeSettings
from .base import Estimator
from .constraints import check_offset_column, monotone_directions
from .docs import SECTIONS, shared_docs
from .hist_gradient_boosting import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from .inputs import FitInputs
from .losses import class_factors, objective_of
from .tasks import ClassifiesWithOffsets, RegressesWithOffsets

FITS = 16  # about how many share the threads
_RANGES = {Log: (0, np.inf), Softplus: (0, np.inf), Logit: (0, 1)}  # of the targets under a link

SECTIONS["auto"] = """\
effort : {"quick", "standard", "thorough"}, default="standard"
    How many candidates race, and how slowly they learn.
time_limit : float or None, default=None
    Seconds after which training stops, and the fits that have ended are blended. The result then
    depends on the machine.
cv : int, splitter, iterable of (train, test) or None, default=None
    The rows that each fit holds out, as in scikit-learn. A number of folds, or None, keeps
    the classes' shares, and keeps each group and the copies of a row in one fold. None is 3, 4
    or 5 by the effort; above 100,000 rows, it holds out up to four tenths of the table in turn.
monotonic_cst : array-like, dict or None, default=None
    1, -1 or 0 for each column, or by name: whether predictions must rise or fall with it.
offset_column : str, int or None, default=None
    The name or position of a column of X that is added to the raw score, and not split on.
categorical_features : array-like of bool, int or str, "from_dtype" or None, default="from_dtype"
    The categorical columns, as a mask, positions or names. Other text is categorical too, unless it
    spells quantities or times.
progress : bool, default=True
    Whether a fit that takes more than a few seconds shows a progress bar.
n_jobs : int or None, default=None
    The number of threads, which never changes the result. None and -1 use all cores.
random_state : int, RandomState or None, default=None
    Seeds the folds and all sampling."""
SECTIONS["report"] = """\
oof_prediction_ : ndarray
    Each training row's value or probabilities, from the fits that held it out; NaN if none did.
oof_score_ : float
    The mean loss of those predictions, negated so that higher is better.
leaderboard_ : dict of ndarray
    A row for each `candidate`: its `weight` in the model, its out-of-fold `loss` unless it was
    dropped, its `first_loss` on the rows that all ran, its `folds`, and its fits' mean `stages`."""


def _constraints_of(kind: Any, *names: str) -> dict[str, Any]:
    return {name: kind._parameter_constraints[name] for name in names}


@dataclass(eq=False, repr=False)
class AutoBoost(Estimator):
    loss: Any = None
    _: KW_ONLY
    effort: str = "standard"
    time_limit: float | None = None
    cv: Any = None
    monotonic_cst: Any = None
    offset_column: int | str | None = None
    categorical_features: Any = "from_dtype"
    progress: bool = True
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None

    _parameter_constraints = {
        "effort": [StrOptions(set(EFFORTS))],
        "time_limit": [above_zero(), None],
        "cv": ["cv_object"],
        "progress": ["boolean"],
        **_constraints_of(HistGradientBoostingRegressor, "monotonic_cst", "offset_column"),
        **_constraints_of(HistGradientBoostingRegressor, "categorical_features", "n_jobs"),
        "random_state": ["random_state"],
    }
    _reports = True

    def fit(
        self,
        X: UserTable,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Race the candidates, and blend the best into one model.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            From pandas, polars, Arrow, NumPy or SciPy. It may hold missing values, text and times.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight zero is left out altogether.
        groups : array-like of shape (n_samples,), optional
            Rows with the same label are held out together. A splitter in `cv` gets them instead.
        offset : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
            Added to each row's raw score. The prediction methods then need one too.
        """
        check_parameters(self)
        deadline = Deadline(self.time_limit)
        if isinstance(X, Dataset):
            raise TypeError(
                f"{type(self).__name__} derives columns from the values of others, but a Dataset "
                "keeps only their bins. Pass the rows themselves."
            )
        refuse_dask(X)
        inputs = FitInputs(Inputs(X, y, sample_weight, offset), None, {})
        rows, factors = self._weighted_rows(inputs)
        check_offset_column(rows)
        plan = Plan(
            "newton",
            1.0,
            objective_of(self.loss, self.__dict__, rows),
            trees=TreeSettings(monotone=monotone_directions(self.monotonic_cst, rows.header)),
            categorical_features=self.categorical_features,
        )
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        search = Search(plan, rows, EFFORTS[self.effort], seed, deadline, factors)
        return self._adopt(*search.run(self._folds(rows, y, groups, seed), self.progress))

    def _weighted_rows(self, inputs: FitInputs) -> tuple[RowSet, np.ndarray | None]:
        """With the class weights, which it also returns."""
        rows = self._read_sets(inputs, None, Shards())[0]
        # Whole fits run side by side, which pays on tables too small to share one among threads.
        rows.targets.team = Team(thread_count(self.n_jobs, FITS * rows.table.n_cells))
        if (factors := class_factors(getattr(self, "class_weight", None), rows)) is not None:
            rows = rows.weighted_by(factors[rows.targets.y])
        return rows, factors

    def _folds(self, rows: RowSet, y: ArrayLike, groups: ArrayLike | None, seed: int) -> list[Fold]:
        numbers = None if groups is None else read_queries(groups, "groups", rows.table.n_rows)
        if self.cv is None:
            n_parts, n_held = EFFORTS[self.effort].fold_counts(rows.targets.n_rows)
            return random_folds(rows, numbers, n_parts, n_held, seed)
        if isinstance(self.cv, Integral):
            return random_folds(rows, numbers, int(self.cv), int(self.cv), seed)
        if groups is not None and not hasattr(self.cv, "split"):
            raise ValueError(
                "groups cannot change the splits that cv lists. Pass only one of them."
            )
        return list(given_folds(rows, check_cv(self.cv).split(indexable(rows.table), y, groups)))

    def _attributes(self, model: Model, history: History) -> dict[str, Any]:
        assert isinstance(history, Report)
        predictions = model.values(np.nan_to_num(history.oof_raw), 1).copy()
        predictions[np.isnan(history.oof_raw[0])] = np.nan
        return super()._attributes(model, history) | {
            "oof_prediction_": predictions,
            "oof_score_": -history.oof_loss,
            "leaderboard_": {name: column.copy() for name, column in history.leaderboard.items()},
        }

    def _calibration(self, coverage: float) -> Calibration:
        self._fitted()
        if not (isinstance(coverage, Real) and 0 < coverage < 1):
            raise ValueError(f"coverage must be a number between 0 and 1, got {coverage!r}.")
        assert isinstance(self._history, Report)
        return self._history.calibration


@shared_docs
@dataclass(eq=False, repr=False)
class AutoBoostRegressor(AutoBoost, RegressesWithOffsets):
    """Boosted trees that [tune themselves](autoboost.md), and predict intervals.

    Parameters
    ----------
    loss : str or fastboost.Loss, default="squared_error"
    quantile : float, list of float or None, default=None
    huber_delta : float or None, default=None
    tweedie_power : float, default=1.5
        These four are as for `HistGradientBoostingRegressor`.
    {auto}

    Attributes
    ----------
    {report}
    """

    loss: Any = "squared_error"
    _: KW_ONLY
    quantile: Any = None
    huber_delta: float | None = None
    tweedie_power: float = 1.5

    _parameter_constraints = AutoBoost._parameter_constraints | _constraints_of(
        HistGradientBoostingRegressor, "loss", "quantile", "huber_delta", "tweedie_power"
    )

    def predict_interval(
        self, X: UserTable, coverage: float = 0.9, offset: ArrayLike | None = None
    ) -> np.ndarray:
        """Each row's low and high bound, with shape (rows, 2).

        They hold the targets of about a share `coverage` of rows like those that were held out, and
        lie further apart where the errors were larger.
        """
        calibration, model = self._calibration(coverage), self._model
        table = model.header.read(self._read(X))
        centres = centres_of(model, model.raw(table, offset, self.n_jobs))
        bounds = calibration.interval(
            centres, table, coverage, thread_count(self.n_jobs, table.n_cells)
        )
        return np.clip(bounds, *_RANGES.get(type(model.link), (-np.inf, np.inf)))


@shared_docs
@dataclass(eq=False, repr=False)
class AutoBoostClassifier(AutoBoost, ClassifiesWithOffsets):
    """Boosted trees that [tune themselves](autoboost.md), and predict sets of classes.

    Parameters
    ----------
    loss : {"log_loss", "one_against_all", "hinge"} or fastboost.Loss, default="log_loss"
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weights of each class's rows, and so shifts the probabilities.
    {auto}

    Attributes
    ----------
    classes_ : ndarray
    {report}
    """

    loss: Any = "log_loss"
    _: KW_ONLY
    class_weight: Any = None

    _parameter_constraints = AutoBoost._parameter_constraints | _constraints_of(
        HistGradientBoostingClassifier, "loss", "class_weight"
    )

    def predict_set(
        self, X: UserTable, coverage: float = 0.9, offset: ArrayLike | None = None
    ) -> np.ndarray:
        """Whether each row's set holds each class, in the order of `classes_`.

        The sets hold the true classes of about a share `coverage` of rows like those that were held
        out. Each holds the likeliest class, so they cover more if that alone is right more often.
        """
        sets = self._calibration(coverage).sets(self._raw(X, offset), coverage)
        return sets if len(self.classes_) > 1 else np.ones((len(sets), 1), bool)
