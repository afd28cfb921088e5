"""The error of a model that another library's format has no way to express."""

from collections.abc import Iterator
from contextlib import contextmanager


class CannotExport(ValueError):
    """The message names the part of the model that the format cannot hold."""


@contextmanager
def exporting(library: str) -> Iterator[None]:
    """Complete a refusal's message with the name of the library."""
    try:
        yield
    except CannotExport as error:
        raise CannotExport(f"This model cannot be exported to {library}: {error}.") from None
