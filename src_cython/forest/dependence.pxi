# The leaves that rows reach when some splits send them both ways, for partial dependence.
#
# `features` has each split's feature in the table of bins, or -1 if it sends rows both ways.
#
# Uses base/common, binning/bins, forest/tree, forest/predict, forest/shap.

cdef struct Spreading:
    Bins bins
    Trees trees
    const int32_t* features
    int64_t* counts  # if not NULL: for each thread and leaf, the rows that reach it
    double* raw  # otherwise: the scores to which the leaves that a row reaches are added


cdef void spread_rows(
    const Spreading* job, int64_t tree, const uint16_t* codes, int64_t n, uint8_t* reached
) noexcept nogil:
    """For each of the tree's leaves, flag the rows of a block that reach it."""
    cdef uint8_t[SHAP_ROWS] right
    cdef int64_t i, s, first = job.trees.split_offsets[tree]
    cdef const Split* split
    cdef uint8_t* old
    cdef uint8_t* new = reached
    for i in range(SHAP_ROWS):
        reached[i] = i < n
    for s in range(first, job.trees.split_offsets[tree + 1]):
        split = job.trees.splits + s
        old, new = reached + <int64_t> split.leaf * SHAP_ROWS, new + SHAP_ROWS
        if job.features[s] < 0:
            memcpy(new, old, SHAP_ROWS)
            continue
        check_index(job.features[s], job.bins.n_columns)
        flag_right(split, job.trees.sets, codes + <int64_t> job.features[s] * SHAP_ROWS, SHAP_ROWS, right)
        for i in range(SHAP_ROWS):
            right[i] = old[i] & (right[i] != 0)
        memcpy(new, right, SHAP_ROWS)
        for i in range(SHAP_ROWS):
            old[i] ^= right[i]


cdef void spread_block(
    const Spreading* job, int64_t start, int64_t thread, uint16_t* codes, uint8_t* reached
) noexcept nogil:
    cdef int64_t i, k, tree, leaf, n = min(SHAP_ROWS, job.bins.n_rows - start)
    cdef const Trees* trees = &job.trees
    cdef const uint8_t* flags
    cdef uint8_t count
    cdef double value
    cdef double* raw
    load_shap_codes(&job.bins, start, n, codes)
    for tree in range(trees.count):
        spread_rows(job, tree, codes, n, reached)
        for leaf in range(trees.leaf_offsets[tree], trees.leaf_offsets[tree + 1]):
            flags, count = reached + (leaf - trees.leaf_offsets[tree]) * SHAP_ROWS, 0
            for i in range(SHAP_ROWS):
                count += flags[i]
            if job.counts != NULL:
                job.counts[thread * trees.leaf_offsets[trees.count] + leaf] += count
            elif count:
                for k in range(trees.width):
                    value = trees.values[leaf * trees.width + k]
                    raw = job.raw + (trees.outputs[leaf] + k) * job.bins.n_rows + start
                    for i in range(n):
                        raw[i] += value if flags[i] else 0


cdef spread(binned, forest, features, int64_t* counts, double* raw, int n_threads):
    cdef Spreading job = Spreading(
        bins_of(binned), trees_of(forest), int32s(features, len(forest.splits)), counts, raw)
    cdef int team = team_for(job.bins.n_rows * len(features), n_threads)
    cdef int64_t block, thread, n_codes = job.bins.n_columns * SHAP_ROWS
    cdef int64_t n_flags = forest.n_leaves.max(initial=1) * SHAP_ROWS
    code_memory = aligned_zeros(team * n_codes, np.uint16)
    flag_memory = aligned_zeros(team * n_flags, np.uint8)
    cdef uint16_t* codes = <uint16_t*> data_of(code_memory, 2, team * n_codes)
    cdef uint8_t* flags = bytes_of(flag_memory, team * n_flags)
    for block in prange(blocks_in(job.bins.n_rows, SHAP_ROWS), nogil=True, num_threads=team):
        thread = threadid()
        spread_block(&job, block * SHAP_ROWS, thread, codes + thread * n_codes, flags + thread * n_flags)


def count_reaching(binned, forest, features, int n_threads):
    """The number of rows that reach each leaf."""
    counts = np.zeros((n_threads, len(forest.outputs)), np.int64)
    spread(binned, forest, features, int64s(counts, counts.size), NULL, n_threads)
    return counts.sum(axis=0)


def add_reached(binned, forest, features, raw, int n_threads):
    """Add to `raw`, of shape (outputs, rows), the values of all the leaves that each row reaches."""
    spread(binned, forest, features, NULL, doubles(raw, len(raw) * binned.n_rows), n_threads)
