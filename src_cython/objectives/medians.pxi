# Each row's weighted median over the stages of AdaBoost.R2: the least prediction with at least
# half of the votes at or below it. Votes are integers, so both routines here agree exactly.
#
# Uses base/common.

cdef enum:
    MEDIAN_ROWS = 32


cdef void median_block(
    const double* values, int64_t stride, const int64_t* votes, int64_t n_stages, int64_t n,
    double* out,
) noexcept nogil:
    """Bisect all rows' ranges together, snapping the bounds to predictions."""
    cdef double[MEDIAN_ROWS] low, high, middle, below, above
    cdef int64_t[MEDIAN_ROWS] weight
    cdef int64_t i, stage, vote, total = 0, open_rows = 1
    cdef double x
    for i in range(n):
        low[i], high[i] = INFINITY, -INFINITY
    for stage in range(n_stages):
        total += votes[stage]
        for i in range(n):
            x = values[stage * stride + i]
            low[i], high[i] = min(low[i], x), max(high[i], x)
    while open_rows:
        for i in range(n):
            x = low[i] / 2 + high[i] / 2
            middle[i] = x if (x < high[i]) & (x > low[i]) else low[i]
            below[i], above[i], weight[i] = low[i], high[i], 0
        for stage in range(n_stages):
            vote = votes[stage]
            for i in range(n):
                x = values[stage * stride + i]
                weight[i] += vote if x <= middle[i] else 0
                below[i] = max(below[i], x if x <= middle[i] else -INFINITY)
                above[i] = min(above[i], INFINITY if x <= middle[i] else x)
        open_rows = 0
        for i in range(n):
            if 2 * weight[i] >= total:
                high[i] = below[i]
            else:
                low[i] = above[i]
            open_rows += low[i] < high[i]
    memcpy(out, high, 8 * n)


def weighted_medians(predictions, votes, int n_threads):
    """Each row's median. Predictions are finite, with shape (stages, rows), and votes are positive."""
    cdef int64_t start, n_stages = predictions.shape[0], n = predictions.shape[1]
    cdef const double* values = doubles(predictions, n_stages * n)
    cdef const int64_t* vote = int64s(votes, n_stages)
    result = np.empty(n)
    cdef double* out = doubles(result, n)
    for start in prange(0, n, MEDIAN_ROWS, nogil=True, schedule="static",
                        num_threads=team_for(n * n_stages, n_threads)):
        median_block(values + start, n, vote, n_stages, min(MEDIAN_ROWS, n - start), out + start)
    return result


cdef struct Ballot:
    double value
    int64_t votes

# A max-heap. Each row has two. One holds the values up to its median, and one the others, negated.
cdef struct Heap:
    Ballot* items
    int64_t step  # 1 or -1, since a row's two heaps grow toward each other
    int64_t size
    int64_t votes


cdef inline void heap_push(Heap* heap, Ballot ballot) noexcept nogil:
    cdef int64_t at = heap.size
    while at and heap.items[(at - 1) // 2 * heap.step].value < ballot.value:
        heap.items[at * heap.step] = heap.items[(at - 1) // 2 * heap.step]
        at = (at - 1) // 2
    heap.items[at * heap.step] = ballot
    heap.size += 1
    heap.votes += ballot.votes


cdef inline void move_top(Heap* heap, Heap* other) noexcept nogil:
    heap.size -= 1
    cdef Ballot top = heap.items[0], last = heap.items[heap.size * heap.step]
    cdef int64_t at = 0, child = 1
    while child < heap.size:
        child += child + 1 < heap.size and (
            heap.items[(child + 1) * heap.step].value > heap.items[child * heap.step].value)
        if heap.items[child * heap.step].value <= last.value:
            break
        heap.items[at * heap.step] = heap.items[child * heap.step]
        at, child = child, 2 * child + 1
    heap.items[at * heap.step] = last
    heap.votes -= top.votes
    heap_push(other, Ballot(-top.value, top.votes))


cdef inline double add_ballot(Heap* lower, Heap* upper, double value, int64_t votes) noexcept nogil:
    if lower.size == 0 or value <= lower.items[0].value:
        heap_push(lower, Ballot(value, votes))
    else:
        heap_push(upper, Ballot(-value, votes))
    while lower.votes < upper.votes:
        move_top(upper, lower)
    while lower.votes - lower.items[0].votes >= upper.votes + lower.items[0].votes:
        move_top(lower, upper)
    return lower.items[0].value


cdef class RunningMedians:
    """The medians after each stage, in O(log stages) a row and stage."""

    cdef object ballots, heap_memory
    cdef Heap* heaps
    cdef int64_t n_rows, n_stages, capacity

    def __cinit__(self, int64_t n_rows):
        self.n_rows = n_rows
        self.heap_memory = np.zeros(8 * n_rows, np.int64)
        self.heaps = <Heap*> int64s(self.heap_memory, 8 * n_rows)

    cdef grow(self, int64_t capacity):
        """Move every row's two heaps to the two ends of a longer stretch of ballots."""
        memory = np.empty(2 * self.n_rows * capacity, np.int64)
        cdef Ballot* ballots = <Ballot*> int64s(memory, 2 * self.n_rows * capacity)
        cdef Heap* heap
        cdef Ballot* items
        cdef int64_t i, j, upper
        for i in range(2 * self.n_rows):
            heap, upper = self.heaps + i, i & 1
            items, heap.step = ballots + i // 2 * capacity + upper * (capacity - 1), 1 - 2 * upper
            for j in range(heap.size):
                items[j * heap.step] = heap.items[j * heap.step]
            heap.items = items
        self.ballots, self.capacity = memory, capacity

    def add(self, predictions, int64_t votes, int n_threads):
        """Add a stage, and return the new medians."""
        if votes <= 0:
            raise ValueError("A stage needs positive votes.")
        if self.n_stages == self.capacity:
            self.grow(max(8, self.capacity * 3 // 2))
        self.n_stages += 1
        cdef int64_t i, n = self.n_rows
        cdef const double* values = doubles(predictions, n)
        result = np.empty(n)
        cdef double* out = doubles(result, n)
        for i in prange(n, nogil=True, num_threads=team_for(8 * n, n_threads), schedule="static"):
            out[i] = add_ballot(self.heaps + 2 * i, self.heaps + 2 * i + 1, values[i], votes)
        return result
