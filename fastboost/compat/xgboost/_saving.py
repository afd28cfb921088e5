"""A Booster's files and pickles."""

import io
import os
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

from ..._estimators import storing
from ..._estimators.hist_gradient_boosting import HistGradientBoosting
from ..._estimators.importing import xgboost_estimator
from ..._estimators.saving import build_estimator
from ..._formats import xgboost as xgb_format
from ..._formats.exchange.errors import CannotExport
from ..._formats.files import pack_fields, refusing_damage, unpack_fields
from ..._formats.model_fields import read_labels, read_link, store_labels, store_link
from ..._formats.stored import Fields, require
from ..._formats.xgboost import exact
from ..._model.links import Link, SortedQuantiles
from ._configuration import without_unset
from ._fitted import Fitted


@dataclass
class Contents:
    """What a model file holds."""

    fitted: Fitted
    objective: dict[str, Any] = field(default_factory=dict)  # its name and its settings
    attributes: dict[str, str] = field(default_factory=dict)
    feature_names: list[str] | None = None
    feature_types: list[str] | None = None

    @classmethod
    def of(cls, estimator: object) -> "Contents":
        if not isinstance(estimator, HistGradientBoosting):
            raise TypeError(f"A Booster cannot load a {type(estimator).__name__}.")
        model = estimator._fitted()
        return cls(Fitted(estimator, model.link, model.labels), feature_names=model.header.names)

    def store(self) -> dict[str, Any]:
        """All but the estimator."""
        fields = {name: value for name, value in vars(self).items() if name != "fitted"}
        return fields | {"link": store_link(self.fitted.link), **store_labels(self.fitted.labels)}

    @classmethod
    def restore(cls, estimator: object, fields: Fields) -> "Contents":
        fitted = cls.of(estimator).fitted
        fitted = replace(fitted, link=read_link(fields.part("link")), labels=read_labels(fields))
        objective, attributes = fields.get("objective", dict), fields.get("attributes", dict)
        require(
            all(isinstance(text, str) for text in attributes.values()), "an attribute is no text"
        )
        names, types = fields.get("feature_names"), fields.get("feature_types")
        return cls(fitted, objective, attributes, names, types)

    def document(self, link: Link, lenient: bool = False) -> dict[str, Any]:
        """The JSON of XGBoost's file. `link` is that of the objective."""
        if isinstance(link, SortedQuantiles) and link.ranks != sorted(link.ranks) and not lenient:
            raise CannotExport("XGBoost's files need quantile_alpha in rising order.")
        return xgb_format.to_document(
            replace(self.fitted.model, link=link, labels=None),
            objective=self.objective or self.fitted.objective,
            feature_names=self.feature_names,
            feature_types=self.feature_types,
            attributes=self.attributes,
            lenient=lenient,
        )

    def in_our_format(self) -> bytes:
        estimator = self.fitted.estimator
        fields = storing.store(estimator, estimator._model, estimator._history)
        return pack_fields(fields | {"xgboost": self.store()})


def write(contents: Contents, link: Link, raw_format: str) -> bytes:
    if raw_format not in ("json", "ubj"):
        raise ValueError(f"Unknown model format {raw_format!r}: use 'json' or 'ubj'.")
    try:
        document = contents.document(link)
    except CannotExport as error:
        warnings.warn(f"{error} So it is saved in fastboost's format.", stacklevel=4)
        return contents.in_our_format()
    exact.attach(document, contents.in_our_format())
    return xgb_format.render(document, raw_format)


def read(source: str | os.PathLike[str] | bytes | bytearray) -> Contents:
    """From either format, whatever a file is called."""
    if isinstance(source, bytes | bytearray):
        data, name = bytes(source), "the bytes"
    else:
        name = repr(path := os.path.expanduser(source))
        with refusing_damage(name), open(path, "rb") as file:
            data = file.read()
    with refusing_damage(f"{name} as a model"):
        return _from_our_format(data) if data.startswith(b"PK") else _from_xgboost(data)


def _from_our_format(data: bytes) -> Contents:
    fields = unpack_fields(io.BytesIO(data))
    estimator = build_estimator(fields)
    if "xgboost" in fields.values:
        return Contents.restore(estimator, fields.part("xgboost"))
    return Contents.of(estimator)


def _from_xgboost(data: bytes) -> Contents:
    document = xgb_format.parse(data)
    if (ours := exact.detach(document)) is not None:
        contents = _from_our_format(ours)
    else:
        model = xgb_format.to_model(document)
        estimator = xgboost_estimator(document, model)
        if estimator._model.n_outputs != model.n_outputs:  # a softmax of two keeps both scores
            estimator._adopt(model, estimator._history)
        settings = xgb_format.objective_settings(document)
        contents = Contents(Fitted(estimator, model.link), without_unset(settings))
    learner = document["learner"]
    names, types = (list(learner.get(f"feature_{x}", ())) or None for x in ("names", "types"))
    attributes = {key: str(text) for key, text in dict(learner.get("attributes", {})).items()}
    return replace(contents, attributes=attributes, feature_names=names, feature_types=types)
