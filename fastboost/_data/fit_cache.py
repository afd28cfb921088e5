"""What one fit makes from a Dataset's numeric columns, kept for the next."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import TypeVar, cast

Item = TypeVar("Item")


class FitCache:
    """Holds only the items that the latest fit asked for, so a search does not make it grow.

    Fits on several threads share the items, and must never change them.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._items: dict[Hashable, object] = {}
        self._earlier: dict[Hashable, object] = {}

    @contextmanager
    def next_fit(self) -> Iterator[None]:
        """Call `get` within this. Other fits wait for their turn, and then find the items made."""
        with self._lock:
            self._earlier, self._items = self._items, {}
            try:
                yield
            finally:
                self._earlier = {}

    def get(self, key: Hashable, make: Callable[[], Item]) -> Item:
        if key not in self._earlier:
            # Later items are made from this one, so free the old ones before it takes memory.
            self._earlier = {}
        item = self._items[key] = self._earlier[key] if self._earlier else make()
        return cast(Item, item)
