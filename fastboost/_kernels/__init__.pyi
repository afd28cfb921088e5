from collections.abc import Callable
from enum import IntEnum
from typing import Any, TypeVar

import numpy as np
from numpy import ndarray
from numpy.typing import DTypeLike

from .._parallel.shards import Shards

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

LEVEL: str
LEVELS: list[str]

# common, maths and sums
def aligned_zeros(size: int, dtype: DTypeLike) -> ndarray: ...
def max_threads() -> int: ...
def release_threads() -> bool: ...
def map_threads(
    function: Callable[[_Item], _Result], items: list[_Item], n_threads: int
) -> list[_Result]: ...
def derive_seed(seed: int, counter: int) -> int: ...
def fill_rows(values: ndarray, n: int, n_threads: int) -> ndarray: ...
def sample_rows(mask: ndarray, rate: float, seed: int, first_row: int, n_threads: int) -> None: ...
def assign_folds(n: int, n_folds: int, first_row: int) -> ndarray: ...
def exp_of(values: Any) -> ndarray: ...
def log_of(values: Any) -> ndarray: ...
def pack_integers(values: ndarray) -> ndarray: ...
def add_packed(packed: ndarray | bytes | memoryview, values: ndarray) -> None: ...
def exact_sum(
    values: ndarray, weights: ndarray | None, shards: Shards, n_threads: int
) -> float: ...
def group_sums(
    values: ndarray,
    weights: ndarray | None,
    groups: ndarray,
    mask: ndarray | None,
    n_groups: int,
    shards: Shards,
    n_threads: int,
) -> ndarray: ...

# keys, edges, binning and tiles
MISSING_KEY: int
COLUMN: np.dtype
REGION: np.dtype
FOUND: np.dtype
COLUMN_TYPES: list[np.dtype]

class KeyKind(IntEnum):
    FLOAT_KEY = ...
    INTEGER_KEY = ...
    UNSIGNED_KEY = ...

class Finding(IntEnum):
    UNSEEN_VALUE = ...
    INFINITE_VALUE = ...
    MISSING_VALUE = ...

def transpose_rows(
    values: ndarray, indices: ndarray, starts: ndarray, n_columns: int, n_threads: int
) -> tuple[tuple[ndarray, ndarray, ndarray], bool]: ...
def take_sparse_rows(
    values: ndarray, indices: ndarray, starts: ndarray, n_rows: int, rows: ndarray, n_threads: int
) -> tuple[ndarray, ndarray, ndarray]: ...
def segment_keys(values: ndarray, starts: ndarray, absent_key: int) -> tuple[ndarray, ndarray]: ...
def column_keys(columns: ndarray, rows: ndarray | None, n_rows: int, n_threads: int) -> ndarray: ...
def find_edges(
    sorted_keys: ndarray,
    offsets: ndarray,
    kinds: ndarray,
    max_bins: int,
    sampled_share: float,
    zeros: ndarray | None = None,
    repeats: ndarray | None = None,
) -> tuple[ndarray, ndarray, ndarray, ndarray]: ...
def find_region_edges(
    sorted_keys: ndarray, repeats: ndarray, offsets: ndarray, regions: ndarray, kinds: ndarray
) -> tuple[ndarray, ndarray]: ...
def collect_regions(
    binned: Any, columns: ndarray, rows: ndarray | None, regions: ndarray, n_threads: int
) -> tuple[ndarray, ndarray, ndarray]: ...
def revise_bins(
    binned: Any, edges: Any, regions: ndarray, firsts: ndarray, found: ndarray, n_threads: int
) -> None: ...
def hash_numbers(values: ndarray, first_row: int, n_threads: int) -> int: ...
def hash_bins(table: Any, rows: ndarray | None, first_row: int, n_threads: int) -> ndarray: ...
def bin_columns(
    columns: ndarray,
    features: ndarray,
    rows: ndarray | None,
    n_rows: int,
    edges: Any,
    out: ndarray,
    n_threads: int,
) -> ndarray: ...
def bin_segments(
    values: ndarray,
    starts: ndarray,
    absent_key: int,
    features: ndarray,
    edges: Any,
    out: ndarray,
    n_threads: int,
) -> tuple[ndarray, ndarray]: ...
def count_bins(
    table: Any, mask: ndarray | None, starts: ndarray, enough: int, n_threads: int
) -> ndarray: ...
def merged_numbers(bin_counts: ndarray, starts: ndarray, least_rows: ndarray) -> ndarray: ...
def renumber_bins(
    source_table: Any,
    target_table: Any,
    features: ndarray,
    starts: ndarray,
    new_numbers: ndarray,
    n_threads: int,
) -> None: ...
def observed_pairs(first: ndarray, second: ndarray, n_threads: int) -> ndarray: ...
def join_codes(first: ndarray, second: ndarray, table: ndarray, n_threads: int) -> ndarray: ...
def pack_sparse_tile(
    binned: Any, features: ndarray, n_cells: int, block_rows: int, n_threads: int
) -> tuple[ndarray, ndarray]: ...
def pack_tile(lanes: list[ndarray], row_size: int, n_threads: int) -> ndarray: ...

# tree, predict, predictor, shap, background and dependence
SPLIT: np.dtype
SET_BLOCK_BYTES: int
BIN_COLUMN: np.dtype
SHAP_NODE: np.dtype
SHAP_WALK: np.dtype
POINTS_PER_WALK: int

def segment_owners(offsets: ndarray) -> ndarray: ...
def newton_steps(totals: ndarray, l1: float, l2: float) -> ndarray: ...
def scale_within(values: ndarray, factor: float, bound: float, out: ndarray) -> None: ...
def order_nodes(left: ndarray, right: ndarray, ranks: ndarray) -> tuple[ndarray, ...]: ...
def sum_below_splits(cut_leaves: ndarray, of_leaves: ndarray) -> ndarray: ...
def add_trees(binned: Any, forest: Any, raw: ndarray, first_row: int, n_threads: int) -> None: ...
def apply_trees(binned: Any, forest: Any, n_threads: int) -> ndarray: ...

class CellLevels:
    def __init__(
        self, slots: dict[Any, int], slot_of: Callable[[str | None], int | None], lookup: ndarray
    ) -> None: ...

def read_cells(
    rows: list[Any], sources: list[Any], wanted: ndarray
) -> tuple[ndarray, ndarray, list[int]]: ...

class Predictor:
    most_walkers: int
    def __init__(
        self,
        forest: Any,
        edges: Any,
        baseline: ndarray,
        columns: ndarray | None,
        kinds: ndarray,
        n_columns: int,
    ) -> None: ...
    def predict_array(
        self, X: ndarray, thread_count: Callable[[int, int | None], int], n_jobs: int | None
    ) -> ndarray | None: ...
    def predict_sparse(self, X: Any, absent: float) -> ndarray | None: ...
    def add(self, records: ndarray, raw: ndarray, n_threads: int) -> None: ...

def shap_nodes(forest: Any, counts: ndarray, players: ndarray) -> ndarray: ...
def tree_shap(
    binned: Any,
    forest: Any,
    nodes: ndarray,
    walks: ndarray,
    points: ndarray,
    weights: ndarray,
    columns: ndarray,
    values: ndarray,
    n_threads: int,
    pairs: ndarray | None = None,
) -> None: ...
def background_shap(
    binned: Any,
    background: Any,
    forest: Any,
    nodes: ndarray,
    columns: ndarray,
    values: ndarray,
    n_threads: int,
) -> None: ...
def count_reaching(binned: Any, forest: Any, features: ndarray, n_threads: int) -> ndarray: ...
def add_reached(
    binned: Any, forest: Any, features: ndarray, raw: ndarray, n_threads: int
) -> None: ...

# gradients, weighted_error, quantiles, medians, ranking and survival
class LossKind(IntEnum):
    SQUARED = ...
    ABSOLUTE = ...
    QUANTILE = ...
    HUBER = ...
    POISSON = ...
    GAMMA = ...
    TWEEDIE = ...
    BINOMIAL = ...
    EXPONENTIAL = ...
    MULTINOMIAL = ...
    ONE_AGAINST_ALL = ...
    HINGE = ...
    CROSS_ENTROPY = ...
    EXPOSED_CROSS_ENTROPY = ...
    CLIPPED_HUBER = ...
    PSEUDO_HUBER = ...
    FAIR = ...
    SQUARED_LOG = ...
    EXPECTILE = ...
    SMOOTH_ABSOLUTE = ...
    SMOOTH_QUANTILE = ...
    NORMAL_TIME = ...
    LOGISTIC_TIME = ...
    EXTREME_TIME = ...
    ROOT_ERROR = ...
    ERROR_RATE = ...

class RankLoss(IntEnum):
    NDCG_SWAPS = ...
    PRECISION_SWAPS = ...
    EQUAL_PAIRS = ...
    XE_NDCG = ...

class RelativeLoss(IntEnum):
    LINEAR_LOSS = ...
    SQUARE_LOSS = ...
    EXPONENTIAL_LOSS = ...

def row_pass(
    kind: LossKind,
    parameters: ndarray,
    y: ndarray,
    weights: ndarray | None,
    raw: ndarray,
    shards: Shards,
    n_threads: int,
    *,
    forest: Any = None,
    leaves: ndarray | None = None,
    stats: ndarray | None = None,
    details: ndarray | None = None,
    newton: bool = True,
    gradient_unit: float = 1,
    max_response: float = ...,
    with_loss: bool = False,
    mask: ndarray | None = None,
    row_losses: ndarray | None = None,
    corners: ndarray | None = None,
    has_gaps: bool = False,
    extras: ndarray | None = None,
    gradients: ndarray | None = None,
) -> list[float] | None: ...
def probabilities(raw: ndarray, n_threads: int) -> ndarray: ...
def store_derivatives(
    gradients: ndarray,
    hessians: ndarray,
    weights: ndarray | None,
    gradient_unit: float,
    stats: ndarray,
    n_threads: int,
) -> bool: ...
def count_lower(values: ndarray, limits: ndarray) -> ndarray: ...
def weighted_error(
    weights: ndarray,
    labels: ndarray,
    leaves: ndarray,
    leaf_classes: ndarray,
    shards: Shards,
    n_threads: int,
) -> list[float]: ...
def reweight(
    weights: ndarray,
    labels: ndarray,
    leaves: ndarray,
    leaf_classes: ndarray,
    factors: ndarray,
    floor: float,
    positive: int,
    stats: ndarray,
    n_threads: int,
    class_units: ndarray | None = None,
) -> None: ...
def regression_error(
    weights: ndarray,
    targets: ndarray,
    centre: float,
    leaves: ndarray,
    leaf_values: ndarray,
    loss: RelativeLoss,
    losses: ndarray,
    shards: Shards,
    n_threads: int,
) -> list[float]: ...
def reweight_regression(
    weights: ndarray,
    losses: ndarray,
    targets: ndarray,
    rate: float,
    shift: float,
    centre: float,
    unit: float,
    stats: ndarray,
    n_threads: int,
) -> None: ...
def group_quantiles(
    values: ndarray,
    weights: ndarray | None,
    groups: ndarray | None,
    mask: ndarray | None,
    n_groups: int,
    quantile: float,
    shards: Shards,
    n_threads: int,
    magnitudes: bool = False,
) -> ndarray: ...
def clip_deviations(
    values: ndarray, groups: ndarray, centres: ndarray, limit: float, n_threads: int
) -> None: ...
def weighted_medians(predictions: ndarray, votes: ndarray, n_threads: int) -> ndarray: ...

class RunningMedians:
    def __init__(self, n_rows: int) -> None: ...
    def add(self, predictions: ndarray, votes: int, n_threads: int) -> ndarray: ...

def rank_pass(
    starts: ndarray,
    rows: ndarray | None,
    gains: ndarray,
    discounts: ndarray,
    raw: ndarray,
    n_threads: int,
    *,
    stats: ndarray | None = None,
    weights: ndarray | None = None,
    scales: ndarray | None = None,
    truncation: int = 0,
    loss: RankLoss = ...,
    seed: int = 0,
    cutoff: int = 0,
    precision: bool = False,
    normalises: bool = True,
) -> ndarray: ...
def cox_pass(
    periods: ndarray,
    events: ndarray,
    deaths: ndarray,
    weights: ndarray | None,
    raw: ndarray,
    n_threads: int,
    *,
    stats: ndarray | None = None,
    row_losses: ndarray | None = None,
) -> ndarray: ...
def weigh_lower_ranks(
    ranks: ndarray, weights: ndarray, counts: ndarray, own_ranks: ndarray
) -> ndarray: ...

# the grower
BYTE_LANE_CELLS: int
SPARSE_CHUNK: int
GRADIENT_CHANNEL: int
FIRST_CLASS_CHANNEL: int
FEATURE: np.dtype
RUN: np.dtype
TILE: np.dtype

class Criterion(IntEnum):
    LEAST_SQUARES = ...
    GINI = ...
    ENTROPY = ...
    GAIN_RATIO = ...
    ERROR = ...

class Narrowing(IntEnum):
    NEVER = ...
    IF_ALIKE = ...
    ALWAYS = ...

class Order(IntEnum):
    BEST_FIRST = ...
    DEPTH_FIRST = ...
    LEVEL_BY_LEVEL = ...

HESSIAN_WEIGHT: float

def outlooks_of(
    forest: Any, gain_unit: float, min_gain: float, min_cover: float, min_rows: float, room: float
) -> tuple[ndarray, int, float]: ...
def harmless_odds(
    stats: ndarray,
    n_rows: int,
    outlooks: ndarray,
    n_levels: int,
    least_share: float,
    most_share: float,
) -> tuple[ndarray, float]: ...
def deal_chores(costs: ndarray, leasts: ndarray, n_workers: int, max_cuts: int) -> ndarray: ...

class Grower:
    row_leaves: ndarray
    def __init__(
        self,
        table: Any,
        limits: dict[str, float],
        n_classes: int,
        n_trees: int,
        n_apart: int,
        shards: Shards,
        max_threads: int,
        pool_bytes: int,
        column_weights: ndarray | None = None,
        leaf_width: int = 1,
    ) -> None: ...
    def grow(
        self,
        stats: ndarray,
        row_mask: ndarray | None,
        odds: ndarray | None,
        odds_seed: int,
        column_mask: ndarray | None,
        seed: int,
        n_threads: int,
        class_units: ndarray | None = None,
    ) -> tuple[ndarray, ndarray, ndarray, ndarray]: ...
