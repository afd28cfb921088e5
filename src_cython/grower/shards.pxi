# Sums over all shards, which are the grower's only calls into Python.
#
# Uses base/common, base/maths, grower/layout, grower/quantiser, grower/growth.


cdef class ShardLink:
    """The other shards, and the error that ended an exchange with them."""

    cdef object shards, error, buffer

    def __cinit__(self, shards):
        self.shards, self.buffer = shards, np.empty(0, np.int64)


cdef double whole_scale(const GrowingTree* tree, int64_t channel) noexcept nogil:
    """What makes a channel's sums whole numbers. Those of vector leaves have been scaled down."""
    if tree.fit.layout.leaf_width == 1 or channel == COUNT:
        return 1
    cdef const Quantiser* own = tree.memory.quantisers + (channel - HESSIAN) // 2
    if (channel - HESSIAN) % 2:
        return own.gradient_scale / tree.quantiser.gradient_scale
    return own.hessian_scale / tree.quantiser.hessian_scale


cdef void convert(const GrowingTree* tree, double* histogram, int64_t* sums, bint back) noexcept nogil:
    """Write a histogram as integers, or else read it back from them."""
    cdef int64_t channel, i, n = tree.fit.layout.n_cells
    cdef double scale
    for channel in range(tree.fit.layout.n_channels):
        scale = 1 / whole_scale(tree, channel) if back else whole_scale(tree, channel)
        if back:
            for i in range(channel * n, (channel + 1) * n):
                histogram[i] = to_double(sums[i]) * scale
        else:
            for i in range(channel * n, (channel + 1) * n):
                sums[i] = to_integer(histogram[i] * scale)


cdef int exchange(
    const GrowingTree* tree, void* words, const Search* searches, int64_t n
) noexcept with gil:
    """Sum n integer `words`, or else the histograms of n `searches`, in one message."""
    cdef ShardLink link = <ShardLink> tree.fit.shard_link
    cdef int64_t i, size = 1 if words != NULL else histogram_size(&tree.fit.layout)
    cdef int64_t* sums
    try:
        if len(link.buffer) < n * size:
            link.buffer = np.empty(n * size, np.int64)
        sums = int64s(link.buffer, len(link.buffer))
        if words != NULL:
            memcpy(sums, words, 8 * n)
            link.shards.sum_in_place(link.buffer[:n])
            memcpy(words, sums, 8 * n)
            return GROWN
        for i in range(n):
            convert(tree, searches[i].node.histogram, sums + i * size, False)
        link.shards.sum_in_place(link.buffer[:n * size].reshape(n, size))
        for i in range(n):
            convert(tree, searches[i].node.histogram, sums + i * size, True)
    except BaseException as error:
        link.error = error
        return SHARDS_FAILED
    return GROWN


cdef inline bint is_sharded(const GrowingTree* tree) noexcept nogil:
    return tree.fit.shard_link != NULL


cdef inline int sum_words(const GrowingTree* tree, void* words, int64_t n) noexcept nogil:
    """Replace n 64-bit integers by their sums over all shards. Returns an Outcome."""
    return exchange(tree, words, NULL, n) if is_sharded(tree) else <int> GROWN


cdef inline int sum_histograms(const GrowingTree* tree) noexcept nogil:
    """Replace the histogram of each search's node by its sum over all shards. Returns an Outcome."""
    return exchange(tree, NULL, tree.memory.searches, tree.n_searches) if is_sharded(tree) else <int> GROWN
