"""Another library's parameters, each of which must be used or refused."""

import math
import warnings
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

import numpy as np

_FLAGS = {"true": True, "1": True, "+": True, "false": False, "0": False, "-": False}


def alias_table(text: str) -> dict[str, str]:
    """Each alias's main name, from groups like "main alias alias;"."""
    groups = [group.split() for group in text.split(";")]
    return {alias: main for main, *aliases in groups for alias in aliases}


def as_number(value: Any) -> Any:
    """The number that a text spells, since both libraries pass every value on as text."""
    if isinstance(value, str):
        for kind in (int, float):
            with suppress(ValueError):
                return kind(value)
    return value


def as_seed(value: Any) -> Any:
    """A number drawn from a generator. Anything else stays as it is."""
    is_generator = isinstance(value, np.random.RandomState | np.random.Generator)
    return int.from_bytes(value.bytes(4)) if is_generator else value


def _is_same(value: Any, default: Any) -> bool:
    """Whether a value is some spelling of the default."""
    if isinstance(value, str):
        text = value.strip().lower()
        value = _FLAGS.get(text) if isinstance(default, bool) else as_number(text)
    return np.array_equal(value, default)


@lru_cache
def _mixed(*seeds: int) -> int:
    return int(np.random.SeedSequence(seeds).generate_state(1)[0])


class Options:
    """Values by their main names. None is the same as leaving a parameter out."""

    def __init__(self, params: Mapping[str, Any], aliases: Mapping[str, str], extras: Any) -> None:
        self._values: dict[str, Any] = {}
        self._spellings: dict[str, str] = {}
        names = [name for name, value in params.items() if value is not None]
        if len(set(map(aliases.get, names, names))) < len(names):
            # As in LightGBM, the main name wins, and then the shortest alias.
            names.sort(key=lambda name: (name in aliases, len(name), name))
        for name in names:
            main = aliases.get(name, name)
            if main not in self._values:
                self._values[main], self._spellings[main] = params[name], name
            elif name in extras and not np.array_equal(params[name], self._values[main]):
                message = f"{name} is ignored, because {self._spellings[main]} is also set."
                warnings.warn(message, stacklevel=2)
        self._unread = set(self._values)

    def get(self, name: str, default: Any = None) -> Any:
        self._unread.discard(name)
        return self._values.get(name, default)

    def word(self, name: str, default: Any = None) -> Any:
        """Like `get`, but text comes back in lower case."""
        value = self.get(name, default)
        return value.strip().lower() if isinstance(value, str) else value

    def error(self, name: str, problem: str) -> ValueError:
        return ValueError(f"{self._spellings.get(name, name)}={self._values.get(name)!r} {problem}")

    def number(
        self, name: str, default: Any, low: float = 0, high: float = math.inf, kind: type = Real
    ) -> Any:
        value = as_number(self.get(name, default))
        if not (isinstance(value, (int, kind)) and low <= value <= high):  # type: ignore[operator]
            noun = "an integer" if kind is Integral else "a number"
            raise self.error(name, f"must be {noun} from {low} to {high}.")
        return int(value) if kind is Integral else float(value)  # type: ignore[call-overload, arg-type]

    def integer(self, name: str, default: int, low: float = 0, high: float = math.inf) -> int:
        return self.number(name, default, low, high, Integral)

    def positive(self, name: str, default: float, high: float = math.inf) -> float:
        if not (value := self.number(name, default, 0, high)):
            raise self.error(name, "must be above 0.")
        return value

    def flag(self, name: str, default: bool) -> bool:
        if (text := str(self.word(name, default)).lower()) not in _FLAGS:
            raise self.error(name, "must be True or False.")
        return _FLAGS[text]

    def choice(self, name: str, *supported: Any) -> Any:
        """The first is the default."""
        value = self.word(name, supported[0])
        if value not in supported and (value := as_number(value)) not in supported:
            choices = " or ".join(map(repr, supported))
            raise self.error(name, f"is not supported by fastboost, which has only {choices}.")
        return value

    def seed(self, *names: str) -> int:
        """One seed from all of these. Both libraries repeat their results without any."""
        numbers = []
        for name in names:
            self._values[name] = as_seed(self.get(name, 0))
            numbers.append(self.integer(name, 0, -math.inf) % 2**32)
        return _mixed(*numbers)

    def refuse_rest(
        self,
        harmless: Collection[str],
        defaults: Mapping[str, Any],
        unsupported: Collection[str] | None = None,
    ) -> list[str]:
        """What has not been read must have no effect on the model, or be at its default.

        `unsupported` has the library's other parameters. With it, a name that is nowhere is one
        that the library does not know either. Those are returned, for `warn_unknown`.
        """
        unknown = []
        for name in sorted(self._unread.difference(harmless)):
            if name in defaults and _is_same(self._values[name], defaults[name]):
                continue
            if unsupported is None or name in unsupported or name in defaults:
                raise self.error(name, "is not supported by fastboost.")
            unknown.append(name)
        return unknown


def warn_unknown(names: Collection[str]) -> None:
    if names:
        quoted = ", ".join(f'"{name}"' for name in names)
        warnings.warn(f"Parameters: {{ {quoted} }} are not used: they are unknown.", stacklevel=3)
