"""Docstring sections that several estimators share."""

from collections.abc import Callable
from textwrap import indent
from typing import TypeVar

SECTIONS = {
    "early_stopping": """\
n_iter_no_change : int or None, default=None
    If set, stop when the validation loss has not improved for so many stages.
validation_fraction : float, default=0.1
    The share of rows set aside for early stopping, unless `fit` is given `X_val`.
tol : float, default=1e-4
    The least improvement that counts. In regression it is a share of the loss that is left, or
    of its fall so far if that is less.""",
    "common": """\
max_bins : int, default=255
    The most bins for a column's values, up to 65,535. Missing values have one more.
categorical_features : array-like of bool, int or str, "from_dtype" or None, default="from_dtype"
    The categorical columns, as a mask, positions or names. Other text is categorical too, unless it
    spells quantities or times.
keep_best : bool, default=False
    With early stopping, drop the stages after the one with the best score.
eval_metric : str, callable, list, dict or None, default=None
    What to record for each `eval_set`, in `evals_result_`: "loss" (the default), "mse", "rmse",
    "mae", "log_loss", "error", "auc", the name of a loss or of a scikit-learn scorer, or a function
    of the targets and the predicted values or probabilities.
target_error : float or None, default=None
    Stop once the training error rate, or the training loss in regression, is this low. Squared
    error counts as the mean squared error.
verbose : int, default=0
    If not 0, show a progress bar with the current scores.
n_jobs : int or None, default=None
    The number of threads, which never changes the result. None and -1 use the cores that this
    process may use, and fewer for small tables. -2 leaves one core free, and so on.
random_state : int, RandomState or None, default=None
    Seeds the sampling of rows and columns, and the validation split.""",
    "base_learner": """\
estimator : estimator or None, default=None
    The base learner. None, and a scikit-learn decision tree whose options we have, run on
    fastboost's trees. Any other estimator is cloned and fitted as it is.
n_estimators : int, default=50
    The most stages.
learning_rate : float, default=1.0
    Multiplies each stage's contribution.
max_depth : int, "auto" or None, default="auto"
    "auto" is 1 for classifiers and 3 for the regressor, or no limit if `max_leaf_nodes` is set.
max_leaf_nodes : int or None, default=None
    If set, trees grow best first to so many leaves.
min_samples_leaf : int or float, default=1
    The fewest rows in a leaf, as a count or a share.
warm_start : bool, default=False
    Add stages to the fitted model instead of starting again.""",
    "trimming": """\
weight_trimming : float, default=0.0
    Grow each stage without the lightest rows, which hold up to this share of the weight.""",
    "fit": """\
X : data frame, array, sparse matrix or fastboost.Dataset of shape (n_samples, n_features)
    From pandas, polars, Arrow, NumPy, SciPy or Dask. It may hold missing values, text and times.
y : array-like of shape (n_samples,)
    The targets, unless `X` is a Dataset that has them.
sample_weight : array-like of shape (n_samples,), optional
    A row of weight zero is left out altogether.
X_val, y_val, sample_weight_val : optional
    The rows to stop early on, instead of a share of `X`.
eval_set : list or dict of (X, y), (X, y, sample_weight) or Dataset, optional
    Rows on which to record each `eval_metric` after every stage.
callbacks : list of callable, optional
    Each gets a `fastboost.Progress` after every stage, and ends training by returning True.""",
}

Documented = TypeVar("Documented", bound=Callable[..., object])


def shared_docs(target: Documented) -> Documented:
    """Replace each line `{name}` of a docstring by that section."""
    lines = (target.__doc__ or "").splitlines()
    for i, line in enumerate(lines):
        if line.strip()[:1] == "{" and (section := SECTIONS.get(line.strip()[1:-1])):
            lines[i] = indent(section, line[: line.index("{")])
    target.__doc__ = "\n".join(lines)
    return target
