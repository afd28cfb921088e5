"""What fastboost refuses, as the error that another library's users catch."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def raising_as(kind: type[ValueError]) -> Iterator[None]:
    """Subclasses of ValueError, such as a user's own, pass as they are."""
    try:
        yield
    except ValueError as error:
        if type(error) is not ValueError:
            raise
        raise kind(*error.args).with_traceback(error.__traceback__) from error.__cause__
