"""split_search="auto": the rows and columns that a stage's search may skip."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .. import _kernels as kernels
from .._data.binning import Bins
from .._data.targets import Targets
from .._model.forest import Forest
from .layout import FeatureInfo
from .sampling import SampleSizer
from .screening import ColumnScreen, Repacker
from .settings import TreeSettings


@dataclass
class Search:
    """Where a stage looks for splits. Arrays have a row for each tree, and None skips nothing."""

    grower: kernels.Grower
    odds: np.ndarray | None  # with which rows are drawn, as in sampling.pxi
    columns: np.ndarray | None


class Shortcuts:
    """Follows a fit's trees, and shortens the next search as far as they show to be harmless."""

    def __init__(
        self, settings: TreeSettings, limits: dict[str, float], info: FeatureInfo, bins: Bins,
        targets: Targets, gradient_unit: float, make_grower: Callable[[np.ndarray], kernels.Grower],
    ) -> None:  # fmt: skip
        """`make_grower` takes a mask of the features."""
        self.sizer: SampleSizer | None = None
        self.screen: ColumnScreen | None = None
        self._given_share = settings.gradient_share
        if settings.sizes_samples(targets):
            self.sizer = SampleSizer(limits, targets, info, gradient_unit, settings.curvature)
        if settings.screens_columns(targets):
            self.screen = ColumnScreen(info.columns, info.n_bins)
            self._repacker = Repacker(bins, info.columns, info.n_bins, targets, make_grower)

    def note(self, trees: Forest) -> None:
        """Take in a stage that has joined the model."""
        self._latest = trees
        for follower in self.sizer, self.screen:
            if follower is not None:
                follower.note(trees)

    def continue_from(self, earlier: Forest, n_trees: int) -> None:
        """Come to the state in which an unbroken fit would be."""
        starts = range(0, len(earlier), n_trees)
        if self.screen is not None:
            for start in starts[:-1]:
                self.screen.note(earlier[start : start + n_trees])
        for start in starts[-1:]:
            self.note(earlier[start : start + n_trees])

    def shorten(self, full: Search, stats: np.ndarray) -> Search:
        odds, share = self.sizer.odds(stats) if self.sizer else (full.odds, self._given_share)
        if self.screen is None or (useful := self.screen.columns) is None:
            return Search(full.grower, odds, full.columns)
        if grower := self._repacker.grower(self.screen, share, self._latest):
            return Search(grower, odds, full.columns)
        columns = np.tile(useful, (len(self._latest), 1))
        return Search(
            full.grower, odds, columns if full.columns is None else columns & full.columns
        )

    def repeat(self, search: Search, full: Search, trees: Forest) -> Search | None:
        """A longer search, if the trees show that a shortened one was misled."""
        if self.screen is not None and self.screen.left_in_run and not len(trees.splits):
            return full  # since a stage without a split may end the fit
        if self.sizer is None or search.odds is None:
            return None
        if not (misled := self.sizer.misled(trees, search.odds)).any():
            return None
        return replace(search, odds=search.odds * ~misled[:, None])
