"""The fits of the quality race. Each takes a loss and a table, and predicts the test rows.

Some also take the name of an option. One that lacks the loss or the option raises
`NotImplementedError`. Libraries are imported only when they run, since each has its own process.
"""

from functools import partial
from importlib import import_module

import numpy as np
from awkward_tables import MORE_CLASSES, ROBUST, SURVIVAL, TWO_CLASSES
from benchmarks.tables import level_codes
from quality_options import OPTIONS
from sklearn.model_selection import train_test_split

CLASS_LOSSES = TWO_CLASSES + MORE_CLASSES
QUANTILES = {"quantile_low": 0.1, "quantile_high": 0.9}
EXPECTILE = 0.9
TWEEDIE_POWER = 1.5  # the default of every library that has this loss

# HistGradientBoosting's defaults, which LightGBM and XGBoost are set to.
TREES, LEAVES, RATE, LEAF_ROWS = 100, 31, 0.1, 20
STOPS_ABOVE_ROWS, VALIDATION_SHARE, PATIENCE = 10_000, 0.1, 10

# Each loss as these libraries name it. scikit-learn's names are fastboost's.
NAMING = "fastboost", "lightgbm", "xgboost"
USUAL_LOSSES = {
    "squared": ("squared_error", "regression", "reg:squarederror"),
    "absolute": ("absolute_error", "regression_l1", "reg:absoluteerror"),
    "huber": ("huber", "huber", "reg:pseudohubererror"),
    "quantile_low": ("quantile", "quantile", "reg:quantileerror"),
    "quantile_high": ("quantile", "quantile", "reg:quantileerror"),
    "poisson": ("poisson", "poisson", "count:poisson"),
    "gamma": ("gamma", "gamma", "reg:gamma"),
    "tweedie": ("tweedie", "tweedie", "reg:tweedie"),
    "log_loss": ("log_loss", "binary", "binary:logistic"),
    "multiclass": ("log_loss", "multiclass", "multi:softprob"),
}
NAMES = USUAL_LOSSES | {
    "pseudo_huber": ("pseudo_huber", None, "reg:pseudohubererror"),
    "fair": ("fair", "fair", None),
    "expectile": ("expectile", None, "reg:expectileerror"),
    "squared_log": ("squared_log_error", None, "reg:squaredlogerror"),
    "percentage": (None, "mape", None),
    "cross_entropy": ("cross_entropy", "cross_entropy", "reg:logistic"),
    "hinge": ("hinge", None, "binary:hinge"),
    "one_against_all": ("one_against_all", "multiclassova", None),
    "cox": ("cox", None, "survival:cox"),
    "aft": ("aft", None, "survival:aft"),
}


def losses_of(library):
    return [loss for loss, names in NAMES.items() if names[NAMING.index(library)]]


def loss_name(library, loss):
    if loss not in losses_of(library):
        raise NotImplementedError(loss)
    return NAMES[loss][NAMING.index(library)]


def option_settings(library, option):
    if library not in OPTIONS[option]:
        raise NotImplementedError(option)
    return OPTIONS[option][library]


def huber_delta(y):
    """A typical distance from the median: for the score, and for libraries with a fixed delta."""
    distances = np.abs(y - np.median(y))
    return float(np.median(distances[distances > 0]))


def estimator(module, prefix, loss, **settings):
    task = "Classifier" if loss in CLASS_LOSSES else "Survival" if loss in SURVIVAL else "Regressor"
    model = getattr(import_module(module), prefix + task)(random_state=0, **settings)
    return model.set_params(n_jobs=1) if "n_jobs" in model.get_params() else model


def fit_and_predict(model, table):
    model.fit(table.X, table.y, sample_weight=table.weights)
    return getattr(model, "predict_proba", model.predict)(table.X_test)


def with_level_codes(table):
    """For estimators that take only numbers."""
    return table._replace(X=level_codes(table.X), X_test=level_codes(table.X_test))


def loss_settings(loss, table):
    levels = QUANTILES | {"expectile": EXPECTILE}
    settings = {"loss": loss_name("fastboost", loss)}
    settings |= {"quantile": levels[loss]} if loss in levels else {}
    has_delta = loss in ("pseudo_huber", "fair")
    return settings | ({"huber_delta": huber_delta(table.y)} if has_delta else {})


def hist(module, loss, table, option="defaults"):
    model = estimator(module, "HistGradientBoosting", loss)
    if loss in SURVIVAL:
        table = table._replace(y=np.rec.fromarrays([table.y > 0, np.abs(table.y)]))
        option = "defaults" if option == "vector_leaves" else option  # there is one output
    model.set_params(**loss_settings(loss, table), **option_settings("fastboost", option))
    return fit_and_predict(model, table)


def auto(loss, table, effort):
    model = estimator("fastboost", "AutoBoost", loss, effort=effort, progress=False)
    return fit_and_predict(model.set_params(**loss_settings(loss, table)), table)


def gradient(module, loss, table):
    settings = {"alpha": QUANTILES[loss]} if loss in QUANTILES else {}
    model = estimator(module, "GradientBoosting", loss, **settings)
    return fit_and_predict(model.set_params(loss=loss_name("fastboost", loss)), table)


def adaboost(module, loss, table):
    return fit_and_predict(estimator(module, "AdaBoost", loss), table)


def constant(loss, table, option=None):
    if loss in CLASS_LOSSES:
        return np.tile(np.bincount(table.y) / len(table.y), (len(table.y_test), 1))
    y = np.abs(table.y) if loss in SURVIVAL else table.y
    value = np.quantile(y, QUANTILES.get(loss, 0.5)) if loss in ROBUST else y.mean()
    return np.full(len(table.y_test), value)


def lightgbm_objective(loss, table):
    alphas = QUANTILES | {"huber": huber_delta(table.y)}
    settings = {"objective": loss_name("lightgbm", loss), "verbose": -1}
    settings |= {"fair_c": huber_delta(table.y)} if loss == "fair" else {}
    return settings | ({"alpha": alphas[loss]} if loss in alphas else {})


def xgboost_objective(loss, table):
    settings = {"objective": loss_name("xgboost", loss)}
    settings |= {"expectile_alpha": EXPECTILE} if loss == "expectile" else {}
    settings |= {"quantile_alpha": QUANTILES[loss]} if loss in QUANTILES else {}
    return settings | ({"huber_slope": huber_delta(table.y)} if "huber" in loss else {})


def lightgbm_defaults(module, loss, table):
    model = estimator(module, "LGBM", loss, **lightgbm_objective(loss, table))
    return fit_and_predict(model, table)


def xgboost_defaults(module, loss, table):
    model = estimator(module, "XGB", loss, **xgboost_objective(loss, table))
    return fit_and_predict(model, table)


def training_and_validation(loss, table):
    """One triple of X, y and weights, or two where early stopping is the default.

    Weights get a mean of 1, because fastboost's least Hessian is relative to their mean.
    """
    weights = np.ones(len(table.y)) if table.weights is None else table.weights
    rows = table.X, table.y, weights / weights.mean()
    if len(table.y) <= STOPS_ABOVE_ROWS:
        return [rows]
    classes = table.y if loss in CLASS_LOSSES else None
    parts = train_test_split(*rows, test_size=VALIDATION_SHARE, stratify=classes, random_state=0)
    return [parts[::2], parts[1::2]]


def number_of_classes(loss, table):
    return {"num_class": int(table.y.max()) + 1} if loss in MORE_CLASSES else {}


def lightgbm_settings(loss, table, option):
    settings = lightgbm_objective(loss, table) | number_of_classes(loss, table)
    return settings | option_settings("lightgbm", option) | {"num_threads": 1}


def xgboost_settings(loss, table, option):
    settings = xgboost_objective(loss, table) | number_of_classes(loss, table)
    return settings | option_settings("xgboost", option) | {"nthread": 1}


def xgboost_matrix(xgboost, loss, X, y=None, weights=None):
    labels = {"label": y}
    if loss == "aft" and y is not None:
        labels = {"label_lower_bound": np.abs(y), "label_upper_bound": np.where(y > 0, y, np.inf)}
    return xgboost.DMatrix(X, weight=weights, enable_categorical=True, nthread=1, **labels)


def lightgbm_native(module, loss, table, option):
    lightgbm = import_module(module)
    training = lightgbm.Dataset(table.X, table.y, weight=table.weights)
    model = lightgbm.train(lightgbm_settings(loss, table, option), training, TREES)
    return model.predict(table.X_test, num_threads=1)


def xgboost_native(module, loss, table, option):
    xgboost = import_module(module)
    training = xgboost_matrix(xgboost, loss, table.X, table.y, table.weights)
    model = xgboost.train(xgboost_settings(loss, table, option), training, TREES)
    return model.predict(xgboost_matrix(xgboost, loss, table.X_test))


def lightgbm_as_hist(loss, table, option="defaults"):
    import lightgbm

    settings = lightgbm_settings(loss, table, option)
    # LightGBM multiplies the Hessians of a softmax by K / (K - 1), and XGBoost by 2.
    rate = RATE * (1 + 1 / table.y.max() if loss == "multiclass" else 1)
    settings |= {"num_leaves": LEAVES, "learning_rate": rate, "min_data_in_leaf": LEAF_ROWS}
    training, *validation = (
        lightgbm.Dataset(X, y, weight=weights)
        for X, y, weights in training_and_validation(loss, table)
    )
    model = lightgbm.train(
        settings,
        training,
        TREES,
        valid_sets=validation,
        callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)] if validation else [],
        keep_training_booster=True,  # so that it keeps the stages after the best, as the others do
    )
    return model.predict(table.X_test, num_iteration=model.current_iteration(), num_threads=1)


def xgboost_as_hist(loss, table, option="defaults"):
    import xgboost

    settings = xgboost_settings(loss, table, option)
    settings |= {"max_leaves": LEAVES, "max_depth": 0, "grow_policy": "lossguide"}
    settings |= {"eta": RATE * (2 if loss == "multiclass" else 1)}
    # XGBoost limits only a leaf's Hessian, which counts rows where a row's is about 1.
    counts_rows = loss in ("squared", "gamma", *ROBUST)
    settings |= {"min_child_weight": LEAF_ROWS if counts_rows else 1e-3, "lambda": 0}
    matrix = partial(xgboost_matrix, xgboost, loss)
    training, *validation = (matrix(*rows) for rows in training_and_validation(loss, table))
    model = xgboost.train(
        settings | {"max_bin": 255},
        training,
        TREES,
        evals=[(rows, "validation") for rows in validation],
        early_stopping_rounds=PATIENCE if validation else None,
        verbose_eval=False,
    )
    return model.predict(matrix(table.X_test))


def classic(fit):
    return {
        "fastboost": partial(fit, "fastboost"),
        "scikit-learn": lambda loss, table: fit("sklearn.ensemble", loss, with_level_codes(table)),
    }


def wrapper(fit, original):
    return {"fastboost": partial(fit, "fastboost.compat"), original: partial(fit, original)}


def native(fit, original):
    return {
        "fastboost": partial(fit, f"fastboost.compat.{original}"),
        original: partial(fit, original),
    }


def at_defaults(fit):
    return lambda loss, table, option: fit(loss, table)


# For each family of estimators, each library's fit.
FITS = {
    "hist": {
        "fastboost": partial(hist, "fastboost"),
        "scikit-learn": partial(hist, "sklearn.ensemble"),
        "lightgbm": lightgbm_as_hist,
        "xgboost": xgboost_as_hist,
    },
    "gradient": classic(gradient),
    "adaboost": classic(adaboost),
    "lgbm": wrapper(lightgbm_defaults, "lightgbm"),
    "xgb": wrapper(xgboost_defaults, "xgboost"),
    "options": {
        "fastboost": partial(hist, "fastboost"),
        "lightgbm": lightgbm_as_hist,
        "xgboost": xgboost_as_hist,
    },
    "auto": {
        "fastboost": auto,
        "lightgbm": at_defaults(lightgbm_as_hist),
        "xgboost": at_defaults(xgboost_as_hist),
    },
    "lgbm_train": native(lightgbm_native, "lightgbm"),
    "xgb_train": native(xgboost_native, "xgboost"),
}
FITS = {family: fits | {"constant": constant} for family, fits in FITS.items()}
