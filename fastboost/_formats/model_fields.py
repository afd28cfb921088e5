"""A model and its history as the named, versioned fields that files and pickles hold.

The names here are public and permanent: see docs/model-format.md.
"""

import math
import re
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from .._data.header import Header
from .._data.labels import Labels
from .._model.ensemble import TreeEnsemble
from .._model.links import LINKS, Link, SortedQuantiles, Votes
from .._model.model import InitialModel, Model
from .._training.history import History
from .stored import Fields, read_ensemble, require, store_ensemble

FORMAT, VERSION = "fastboost", 2
_SERIES = "train_scores", "validation_scores", "votes", "errors"


def store_model(model: Model) -> dict[str, Any]:
    header = model.header
    return {
        "format": FORMAT,
        "version": VERSION,
        "n_columns": header.n_columns,
        "column_names": header.names,
        "column_labels": header.labels,
        "missing": header.missing,
        "sparse_gaps": header.sparse_gaps,
        "unmarked_columns": list(header.unmarked),
        "coded_columns": list(header.coded),
        "offset_column": header.offset_column,
        "link": store_link(model.link),
        **store_labels(model.labels),
        "init": None if model.initial is None else model.initial.estimator,
        **store_ensemble(model.ensemble),
    }


def read_model(stored: Fields, trusted: bool) -> Model:
    """Only a `trusted` source, a pickle, may hold other libraries' estimators."""
    header, labels = _read_header(stored), read_labels(stored)
    link = read_link(stored.part("link"))
    ensemble = read_ensemble(stored, isinstance(link, Votes), trusted)
    n_outputs, initial = len(ensemble.baseline), None
    if isinstance(ensemble, TreeEnsemble):
        n_columns = ensemble.schema.n_given
        require(header.n_columns == n_columns, "n_columns is not the number of columns")
    if isinstance(link, SortedQuantiles):
        require(sorted(link.ranks) == list(range(n_outputs)), "ranks does not order the outputs")
    if labels is not None:
        fits = n_outputs in (labels.n_outputs, len(labels.classes))
        require(fits, "the outputs are not those of the classes")
        require(link.gives_odds, "the link gives no probabilities")
    if (estimator := stored.get("init")) is not None:
        require(trusted, "init is code, which a model file cannot hold")
        initial = InitialModel(estimator, link, labels is not None)
    return Model(header, ensemble, link.after(ensemble.scales), labels, initial)


def _read_header(stored: Fields) -> Header:
    n_columns = stored.get("n_columns", int)
    texts = [stored.get(name, list, type(None)) for name in ("column_names", "column_labels")]
    for names in filter(lambda names: names is not None, texts):
        require(len(names) == n_columns, "the columns' names are not n_columns in number")
        require([isinstance(name, str) for name in names], "a column's name is not text")
    offset_column = stored.get("offset_column", int, type(None))
    require(offset_column is None or 0 <= offset_column < n_columns, "offset_column is absent")
    gaps = "sparse_gaps" in stored.values and stored.get("sparse_gaps", bool)

    def columns(name: str) -> tuple[int, ...]:
        listed = stored.get(name, list) if name in stored.values else []
        require([type(j) is int and 0 <= j < n_columns for j in listed], f"{name} is not valid")
        return tuple(listed)

    unmarked, coded = columns("unmarked_columns"), columns("coded_columns")
    missing = stored.get("missing", float)
    return Header(n_columns, texts[0], texts[1], missing, offset_column, gaps, unmarked, coded)


def store_link(link: Link) -> dict[str, Any]:
    return {"name": link.name, **asdict(link)}


def read_link(stored: Fields) -> Link:
    name = stored.get("name", str)
    require(name in LINKS, f"this release does not know the link {name!r}")
    kind = LINKS[name]
    settings = {setting.name: stored.get(setting.name) for setting in fields(kind)}
    for setting in fields(kind):
        value = settings[setting.name]
        if setting.type is np.ndarray:
            settings[setting.name], valid = stored.array(setting.name, float), True
        elif setting.type == list[int]:
            valid = type(value) is list and all(type(item) is int for item in value)
        else:
            valid = type(value) is setting.type and (type(value) is str or math.isfinite(value))
        require(valid, f"the link's {setting.name} is not valid")
    return kind(**settings)


def store_labels(labels: Labels | None) -> dict[str, Any]:
    return {
        "classes": None if labels is None else labels.classes,
        "multilabel_dtype": None if labels is None else labels.multilabel_dtype,
    }


def read_labels(stored: Fields) -> Labels | None:
    if stored.get("classes") is None:
        return None
    classes, dtype = stored.array("classes", None), stored.get("multilabel_dtype", str, type(None))
    require(len(classes), "there are no classes")
    known = dtype is None or re.fullmatch(r"[<>|](O|[biufSU]\d\d?)", dtype)
    require(known, "multilabel_dtype is unknown")
    return Labels(classes, dtype and np.dtype(dtype).str)


def store_history(history: History) -> dict[str, Any]:
    return {
        "seed": history.seed,
        **{name: np.array(getattr(history, name), float) for name in _SERIES},
        "out_of_bag_losses": np.array(history.out_of_bag, float).reshape(-1, 2),
        "stopping_merits": np.array(history.merits, float).T if history.merits else None,
        "resting_outputs": list(history.resting),
        "fingerprints": dict(history.fingerprints),
        "evaluations": {
            name: {metric: np.array(values, float) for metric, values in metrics.items()}
            for name, metrics in history.evaluations.items()
        },
    }


def read_history(stored: Fields) -> History:
    history = History(stored.get("seed", int))
    require(0 <= history.seed < 2**32, "seed is out of range")
    for name in _SERIES:
        setattr(history, name, stored.array(name, float).tolist())
    require(len(history.votes) == len(history.errors), "errors is not as long as votes")
    history.out_of_bag = list(map(tuple, stored.array("out_of_bag_losses", float, None, 2)))
    if stored.get("stopping_merits") is not None:
        history.merits = stored.array("stopping_merits", float, None, None).T.tolist()
        require([len(series) > 0 for series in history.merits], "stopping_merits is empty")
    history.resting = list(stored.get("resting_outputs", list))
    known = [type(k) is int and 0 <= k < len(history.merits) for k in history.resting]
    require(known, "resting_outputs names an absent output")
    if "fingerprints" in stored.values:
        digests = stored.part("fingerprints")
        history.fingerprints = {name: digests.get(name, str) for name in digests.values}
    sets = stored.part("evaluations")
    for name in sets.values:
        metrics = sets.part(name)
        history.evaluations[name] = {m: metrics.array(m, float).tolist() for m in metrics.values}
    return history
