# Where each feature lies, in the tiles that rows are read from and in a node's histogram.
#
# A histogram has one channel of doubles for each statistic: the count, then the Hessian and the
# gradient, or one weight for each class. Doubles hold these integers exactly. Each cell is the sum
# of its feature's bins up to its own, which is what the split scan needs; a sibling's histogram
# follows by subtraction all the same.
#
# Uses base/common.

cdef enum:
    COUNT = 0
    HESSIAN = 1
    GRADIENT = 2
    FIRST_CLASS = 1
    TILE_LANES = 32  # the most that a tile can have
    LANE_CELLS = 260  # at 256, every lane's commonest bin would compete for one cache set
    # A sparse tile's rows are padded to whole chunks, so that a loop over them is seldom mispredicted.
    # Its cell 0 takes every row, the cells up to CHUNK take the padding, and the features' follow.
    CHUNK = 8

BYTE_LANE_CELLS, SPARSE_CHUNK = LANE_CELLS, CHUNK
GRADIENT_CHANNEL, FIRST_CLASS_CHANNEL = GRADIENT, FIRST_CLASS

cdef struct Feature:
    int64_t number  # in the table of bins
    int64_t column  # the user's column that it comes from
    int64_t cell  # its first cell in a node's histogram
    int64_t n_bins
    int64_t source  # its first packed cell
    int64_t implied_bin  # a bin that no row is added to, since the total implies it; or -1
    int64_t categorical
    int64_t monotone
    int64_t mean_channel  # if it holds levels' means, the channel of their target; else 0

FEATURE = int64_record(
    "number column cell n_bins source implied_bin categorical monotone mean_channel")

# Consecutive features of one tile, handled in one loop however few bins each has.
cdef struct Run:
    int64_t first
    int64_t stop
    int64_t cell
    int64_t n_cells
    int64_t output  # the only tree of a stage that may use it, or -1
    int64_t work  # about how many cells its scan costs
    int64_t has_missing
    int64_t uniform  # whether its features' packed cells adjoin, and have one size and implied bin

RUN = int64_record("first stop cell n_cells output work has_missing uniform")

# The number of a packed cell, in a sparse tile's row.
ctypedef fused entry_t:
    uint16_t
    uint32_t

cdef struct Tile:
    const void* codes  # dense: rows of row_size codes; sparse: the packed cells of each row
    const int64_t* starts  # where each row's cells start; NULL in a dense tile
    int64_t width  # its number of lanes, apart from the wide ones
    int64_t n_wide  # lanes of two bytes that follow the others, for features of many levels
    const int64_t* wide_cells  # where the cells of each start
    int64_t row_size
    int64_t lane_cells
    int64_t n_cells
    int64_t total_cells  # this many leading cells sum to the total; 0 if no bin is implied
    const int32_t* links  # pairs of a bundle's cell and the feature's cell that it counts toward
    int64_t n_links
    int64_t first_run
    int64_t stop_run
    int64_t row_work  # about how many updates one row costs
    int64_t scan_work  # the sum of its runs' work

TILE = int64_record(
    "codes starts width n_wide wide_cells row_size lane_cells n_cells total_cells links n_links "
    "first_run stop_run row_work scan_work")

cdef struct Layout:
    const Feature* features
    const Run* runs
    const Tile* tiles
    int64_t n_runs, n_tiles, n_cells, n_channels, code_size
    int64_t n_classes  # 0 for gradients
    int64_t leaf_width  # a tree's outputs, each with a HESSIAN and a GRADIENT after those of the last
    int64_t root_feature  # every tree builds this one, and reads the root's totals from it
    int64_t run_cells  # enough for the longest run
    int64_t tile_cells  # the packed cells of the largest tile
    int64_t row_work  # that of the tiles that one tree uses


cdef inline bint has_short_entries(int64_t n_cells) noexcept nogil:
    return n_cells <= 1 << 16


cdef inline int64_t histogram_size(const Layout* layout) noexcept nogil:
    return layout.n_channels * layout.n_cells


cdef inline int64_t root_cell(const Layout* layout) noexcept nogil:
    """The cell that has a channel's total."""
    return layout.features[layout.root_feature].cell + layout.features[layout.root_feature].n_bins - 1


cdef inline bint holds(const Layout* layout, const double* totals, int64_t channel) noexcept nogil:
    """Whether a node's histogram keeps the channel. An absent class's channel holds anything."""
    return layout.n_classes == 0 or totals[channel] > 0


cdef inline bint needs(const Layout* layout, const uint8_t* column_mask, int64_t f) noexcept nogil:
    """Whether a tree needs a feature's histogram."""
    return column_mask == NULL or column_mask[layout.features[f].column] or f == layout.root_feature


cdef inline bint needs_run(const Layout* layout, const uint8_t* column_mask, const Run* run) noexcept nogil:
    cdef int64_t f
    for f in range(run.first, run.stop):
        if needs(layout, column_mask, f):
            return True
    return False
