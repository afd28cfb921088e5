# Sums over all shards, which are the grower's only calls into Python.
#
# Uses base/common, grower/layout, grower/growth.


cdef class ShardLink:
    """The other shards, and the error that ended an exchange with them."""

    cdef object shards, error, buffer

    def __cinit__(self, shards):
        self.shards, self.buffer = shards, np.empty(0)


cdef int exchange(
    const GrowingTree* tree, void* words, const Search* searches, int64_t n
) noexcept with gil:
    """Sum n integer `words`, or else the histograms of n `searches`, in one message."""
    cdef ShardLink link = <ShardLink> tree.fit.shard_link
    cdef int64_t i, size = 1 if words != NULL else histogram_size(&tree.fit.layout)
    cdef double* packed
    try:
        if len(link.buffer) < n * size:
            link.buffer = np.empty(n * size)
        message = link.buffer[:n * size].view(np.int64 if words != NULL else np.float64)
        packed = doubles(message, n * size)
        for i in range(n):
            memcpy(packed + i * size,
                   <double*> words + i if words != NULL else searches[i].node.histogram, 8 * size)
        with np.errstate(all="ignore"):  # the channels of absent classes may hold anything
            message = link.shards.sum(message)
        packed = doubles(message, n * size)
        for i in range(n):
            memcpy(<double*> words + i if words != NULL else searches[i].node.histogram,
                   packed + i * size, 8 * size)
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
