# Prediction from raw values. Each span of rows is binned and predicted while it is in cache.
#
# A few rows walk the trees instead, with no parallel region and no scratch arrays. Both paths add
# the same values in the same order.
#
# Uses base/common, binning/keys, binning/bins, binning/binning, forest/predict, forest/walk.

cdef enum:
    WALK_SLOTS = 8192  # of the rows that walk together, which lie on the stack
    REPLAY_STEPS = 24  # replaying a split on up to 64 rows takes about as long as so many steps
    SPAN_BYTES = 1 << 19
    SPREAD_CELLS = 1 << 16  # so many of a sparse table's are written out sooner than it is transposed


cdef int64_t column_type(const Py_buffer* view) noexcept:
    """The position of a buffer's items in COLUMN_TYPES, or -1."""
    cdef char letter = view.format[0] if view.format[1] == 0 else 0
    cdef int64_t size = (view.itemsize > 1) + (view.itemsize > 2) + (view.itemsize > 4)
    if letter in b"fd":
        return letter == b"d"
    if letter in b"bhilq":
        return 2 + size
    return 6 + size if letter in b"BHILQ?" else -1


@cython.final
cdef class Predictor:
    """A forest on bins, with the edges of its features. Any number of threads may call it at once.

    If every feature is a plain column of numbers, `columns` and `kinds` give each one's position
    among n_columns, in rising order, and its KeyKind.
    """

    cdef object owners
    cdef Trees trees
    cdef Nodes nodes
    cdef Binner binner
    cdef const double* baseline
    cdef const int64_t* columns
    cdef const int64_t* kinds
    cdef int64_t n_features, n_columns, n_outputs
    cdef public int64_t most_walkers  # the most rows that walk the trees

    def __init__(self, forest, edges, baseline, columns, kinds, int64_t n_columns):
        self.n_features, self.n_columns, self.n_outputs = len(edges.n_bins), n_columns, len(baseline)
        features = np.arange(self.n_features)
        self.trees = trees_of(forest)
        self.owners = [forest, edges, baseline, columns, kinds, features]
        if slots_for(self.n_features) <= WALK_SLOTS and 2 * len(forest.values) <= INT32_MAX:
            self.owners.append(lay_out_nodes(&self.nodes, &self.trees))
            replay = REPLAY_STEPS * (len(forest.splits) + 4 * self.n_features) + 150 * self.trees.count
            self.most_walkers = min(replay // (self.nodes.steps + 10 * self.n_features + 1), BLOCK)
        self.binner = binner_for(edges, features, 1 + (edges.n_bins.max(initial=0) > 256))
        self.baseline = doubles(baseline, self.n_outputs)
        self.columns, self.kinds = int64s(columns, self.n_features), int64s(kinds, self.n_features)

    cdef inline Column column_of(self, const Py_buffer* view, int64_t type, int64_t j) noexcept nogil:
        return Column(<const char*> view.buf + self.columns[j] * view.strides[1], view.strides[0],
                      type, self.kinds[j], NULL, NULL)

    cdef inline int64_t code_size_of(self, int64_t j) noexcept:
        return 1 + (self.binner.offsets[j + 1] - self.binner.offsets[j] > 255)

    cdef void walk(
        self, const Column* columns, const Py_buffer* view, int64_t type, int64_t n, double* raw
    ) noexcept nogil:
        """Add the forest to a few rows, which lie in the columns, or else in the buffer."""
        cdef uint32_t[WALK_SLOTS] slots
        cdef int64_t[BLOCK] keys
        cdef uint16_t[BLOCK] bins
        cdef const int64_t* offsets = self.binner.offsets
        cdef const int64_t* edges = self.binner.edges
        cdef Column column
        cdef int64_t i, j, size, start = 0, n_slots = slots_for(self.n_features)
        while start < n:
            size = min(n - start, WALK_SLOTS // n_slots)
            for i in range(size):
                slots[i * n_slots] = 0
            for j in range(self.n_features):
                column = self.column_of(view, type, j) if columns == NULL else columns[j]
                if size == 1:
                    set_slots(slots, j, bin_of(edges + offsets[j], offsets[j + 1] - offsets[j],
                                               load_key(&column, start)))
                    continue
                load_keys(&column, NULL, start, size, keys)
                find_bins(edges + offsets[j], offsets[j + 1] - offsets[j], keys, size, &bins[0])
                for i in range(size):
                    set_slots(slots + i * n_slots, j, bins[i])
            walk_rows(&self.nodes, &self.trees, slots, n_slots, size, raw + start, n)
            start += size

    cdef void add_by_walking(
        self, const Column* columns, const Py_buffer* view, int64_t type, int64_t n, double* raw
    ) noexcept:
        if n * self.nodes.steps < 20_000:  # taking the GIL back could take longer than the work
            self.walk(columns, view, type, n, raw)
            return
        with nogil:
            self.walk(columns, view, type, n, raw)

    cdef object baselines(self, int64_t n, double** raw):
        """New scores for n rows, and their address."""
        cdef int64_t i, k
        result = empty((self.n_outputs, n))
        raw[0] = doubles(result, self.n_outputs * n)
        for k in range(self.n_outputs):
            for i in range(n):
                raw[0][k * n + i] = self.baseline[k]
        return result

    def predict_array(self, X, thread_count, n_jobs):
        """The raw scores of a plain array of the right shape; None for any other array.

        `thread_count` is only called, with the number of rows and n_jobs, if there are many.
        """
        cdef Py_buffer view
        cdef int64_t j, n, type
        cdef double* raw
        cdef Column* columns
        if self.columns == NULL:
            return None
        try:
            PyObject_GetBuffer(X, &view, PyBUF_RECORDS_RO)
        except (ValueError, BufferError):
            return None
        try:
            type = column_type(&view)
            if view.ndim != 2 or view.shape[0] == 0 or view.shape[1] != self.n_columns or type < 0:
                return None
            n = view.shape[0]
            result = self.baselines(n, &raw)
            if n <= self.most_walkers:
                self.add_by_walking(NULL, &view, type, n, raw)
                return result
            records = empty(self.n_features, COLUMN)
            columns = <Column*> data_of(records, sizeof(Column), self.n_features)
            for j in range(self.n_features):
                columns[j] = self.column_of(&view, type, j)
            self.add(records, result, thread_count(n, n_jobs))
            return result
        finally:
            PyBuffer_Release(&view)

    def predict_sparse(self, X, double absent):
        """The raw scores of a few rows in CSR form; None if they are many, or in any way irregular."""
        cdef int64_t i, j, at, n = X.shape[0], width = self.n_features, size = len(X.data)
        if (self.columns == NULL or X.shape != (n, self.n_columns) or X.dtype.kind not in "biuf"
                or not 0 < n * width <= SPREAD_CELLS or size > SPREAD_CELLS or n > SPAN
                or len(X.indptr) != n + 1 or len(X.indices) != size):
            return None
        arrays = (np.ascontiguousarray(X.indptr, np.int64), np.ascontiguousarray(X.indices, np.int64),
                  np.ascontiguousarray(X.data, float), empty(n * width), empty(width, np.int64))
        cdef const int64_t* starts = int64s(arrays[0], n + 1)
        cdef const int64_t* indices = int64s(arrays[1], size)
        cdef const double* stored = doubles(arrays[2], size)
        cdef double* cells = doubles(arrays[3], n * width)
        cdef int64_t* last_rows = int64s(arrays[4], width)  # that stored each feature
        records = empty(width, COLUMN)
        cdef Column* columns = <Column*> data_of(records, sizeof(Column), width)
        for j in range(width):
            if self.kinds[j] != FLOAT_KEY:
                return None
            columns[j], last_rows[j] = Column(<char*> (cells + j * n), 8, 1, FLOAT_KEY, NULL, NULL), -1
        for i in range(n * width):
            cells[i] = absent
        for i in range(n):
            if starts[0] or not starts[i] <= starts[i + 1] <= size:
                return None
            for at in range(starts[i], starts[i + 1]):
                if not 0 <= indices[at] < self.n_columns:
                    return None
                j = bin_of(self.columns, width, indices[at])
                if j < width and self.columns[j] == indices[at]:
                    if last_rows[j] == i:
                        return None
                    cells[j * n + i], last_rows[j] = stored[at], i
        result = self.baselines(n, &cells)
        self.add(records, result, 1)
        return result

    cpdef add(self, records, raw, int n_threads):
        """Add the forest to `raw`, given a COLUMN record for each feature."""
        cdef int64_t j, part, n = raw.shape[1], width = self.n_features
        cdef const Column* columns = <const Column*> data_of(records, sizeof(Column), width)
        cdef double* scores = doubles(raw, self.n_outputs * n)
        if n <= self.most_walkers:
            self.add_by_walking(columns, NULL, 0, n, scores)
            return
        cdef int team = team_for(n * (self.trees.count + width), n_threads)
        cdef int64_t span = min(span_for(n, team), max(SPAN_BYTES // max(width, 1) // BLOCK, 1) * BLOCK)
        cdef int64_t stride = span * self.binner.code_size | 64  # an odd number of cache lines
        codes, table = np.zeros(team * width * stride + 64, np.uint8), empty(team * width, BIN_COLUMN)
        cdef char* memory = <char*> bytes_of(codes, len(codes))
        cdef BinColumn* binned = <BinColumn*> data_of(table, sizeof(BinColumn), team * width)
        for j in range(team * width):
            binned[j] = BinColumn(memory + (-<int64_t> memory & 63) + j * stride, NULL, span, 0,
                                  self.code_size_of(j % width))
        for part in prange(blocks_in(n, span), nogil=True, num_threads=team, schedule="dynamic"):
            self.predict_rows(columns, binned + threadid() * width, part * span,
                              min(span, n - part * span), scores, n)

    cdef void predict_rows(
        self, const Column* columns, const BinColumn* binned, int64_t start, int64_t n, double* raw,
        int64_t stride,
    ) noexcept nogil:
        cdef Bins bins = Bins(binned, self.n_features, 64 * blocks_in(n, 64))
        cdef Binner binner = self.binner
        cdef int64_t j, at = 0
        while at < n:
            for j in range(self.n_features):
                binner.code_size = binned[j].code_size
                bin_block(&binner, columns + j, j, NULL, start + at, min(BLOCK, n - at),
                          <char*> binned[j].codes + at * binner.code_size)
            at += BLOCK
        predict_span(&bins, &self.trees, 0, n, raw + start, stride)
