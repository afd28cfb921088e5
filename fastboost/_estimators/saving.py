"""Saving, loading and pickling an estimator.

`state` imports every estimator, and they import this module, so it is imported where it is used.
"""

import json
import os
import zipfile
import zlib
from importlib.metadata import version
from typing import IO, Any

from sklearn.utils._param_validation import validate_parameter_constraints

from .._formats import archive
from .._model.ensemble import TreeEnsemble

# Parameters that may be code which prediction does not need.
_TRAINING_ONLY = ("eval_metric", "loss", "random_state", "scoring")
_PICKLED = "fastboost model"  # no attribute has this name
# What zipfile, json and NumPy raise for input that is not what it should be.
_MALFORMED = (
    ArithmeticError, EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError,
    zipfile.BadZipFile, zlib.error,
)  # fmt: skip


class Saving:
    """The methods of every estimator that store it."""

    def save(self: Any, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file that `fastboost.load` reads without running code.

        An earlier file at the path stays whole until the new one is. A `loss`, `scoring` or
        `eval_metric` that is code is left out, and must be set again before another `fit`.

        Raises
        ------
        ValueError
            If prediction needs code: an `init` estimator, or a base learner that is not ours.
        """
        from . import state

        _refuse_code(self)
        fields = {**state.store(self), "written_by": version("fastboost-trees")}
        parameters = fields["parameters"]
        for name in parameters.keys() & _TRAINING_ONLY:
            try:
                archive.encode(value := parameters[name], {}, name)
            except archive.NeedsCode:
                parameters[name] = archive.NotSaved(
                    getattr(value, "__name__", type(value).__name__)
                )
        _check_parameters(self, parameters)
        archive.write_atomically(path, archive.pack(fields))

    def __getstate__(self: Any) -> dict[str, Any]:
        from . import state

        attributes = dict(vars(self))
        if not (
            self.__sklearn_is_fitted__() and isinstance(self, tuple(state.ESTIMATORS.values()))
        ):
            return attributes
        covered = {*state.STORED, *state.SCRATCH, *state.parameter_names(self)}
        others = {name: value for name, value in attributes.items() if name not in covered}
        return {_PICKLED: state.store(self), **others}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        from . import state

        if _PICKLED in attributes:
            try:
                state.restore(self, state.open_fields(attributes[_PICKLED]), trusted=True)
            except ValueError as error:
                raise ValueError(f"Cannot unpickle this {type(self).__name__}: {error}.") from error
        vars(self).update((name, value) for name, value in attributes.items() if name != _PICKLED)


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `save` wrote. Nothing in the file is run as code.

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, or has a newer format than this release reads.
    """
    with open(path, "rb") as file:
        try:
            return _read(file)
        except _MALFORMED as error:
            problem = str(error).rstrip(".") or "it ends too soon"
            raise ValueError(
                f"Cannot load {os.fspath(path)!r} as a fastboost model: {problem}."
            ) from error


def _read(file: IO[bytes]) -> Any:
    from . import state

    members = archive.unzip(file)
    # A newer file may hold kinds of values that are unknown here, so its version comes first.
    state.open_fields(json.loads(members[archive.DOCUMENT]))
    fields = state.open_fields(archive.unpack(members))
    booster = state.ESTIMATORS[fields.get("estimator")]()
    state.restore(booster, fields, trusted=False)
    _refuse_code(booster)
    _check_parameters(booster, fields.get("parameters"))
    return booster


def _refuse_code(booster: Any) -> None:
    from .state import ESTIMATORS

    if not isinstance(booster._fitted(), TreeEnsemble):
        needed = f"its base learner, estimator={booster.estimator_!r}"
    elif booster._init_is_model:
        needed = f"its first predictions, from init={booster.init_!r}"
    elif type(booster) not in ESTIMATORS.values():
        needed = f"the subclass {type(booster).__name__}"
    else:
        return
    raise ValueError(
        f"A model file holds no code, which this model needs for {needed}. Use pickle for it."
    )


def _check_parameters(booster: Any, parameters: dict[str, Any]) -> None:
    """`set_params` checks nothing, and prediction reads some parameters."""
    kept = {
        name: value
        for name, value in parameters.items()
        if not (name in _TRAINING_ONLY and isinstance(value, archive.NotSaved))
    }
    validate_parameter_constraints(booster._parameter_constraints, kept, type(booster).__name__)
