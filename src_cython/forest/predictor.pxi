# Prediction from raw values. Each span of rows is binned and predicted while it is in cache.
#
# A few rows take a shorter path with no parallel region and no scratch arrays: one row descends
# all trees together. Both paths add the same values in the same order.
#
# Uses base/common, binning/keys, binning/bins, binning/binning, forest/tree, forest/predict.

cdef enum:
    FEW_ROWS = 8
    FEW_ROWS_FEATURES = 2048  # whose bins fit on the stack
    SPAN_BYTES = 1 << 19


cdef void descend_trees(
    const Trees* trees, int64_t first, int64_t n, const uint16_t* codes, double* raw, int64_t stride
) noexcept nogil:
    """Add up to BLOCK trees to one row's scores, a level at a time so that the loads overlap."""
    cdef int32_t[BLOCK] nodes, active
    cdef const int64_t* offsets = trees.split_offsets + first
    cdef const Split* split
    cdef int64_t i, k, t, leaf, kept = 0, n_active
    for t in range(n):
        nodes[t], active[kept] = 0 if offsets[t + 1] > offsets[t] else ~0, t
        kept += nodes[t] >= 0
    while kept:
        n_active, kept = kept, 0
        for i in range(n_active):
            t = active[i]
            check_index(nodes[t], offsets[t + 1] - offsets[t])
            split = trees.splits + offsets[t] + nodes[t]
            nodes[t] = split.children[goes_right(split, trees.sets, codes[split.feature])]
            active[kept] = t
            kept += nodes[t] >= 0
    for t in range(n):
        leaf = trees.leaf_offsets[first + t] + ~nodes[t]
        for k in range(trees.width):
            raw[(trees.outputs[leaf] + k) * stride] += trees.values[leaf * trees.width + k]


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
    among n_columns, and its KeyKind.
    """

    cdef object owners
    cdef Trees trees
    cdef Binner binner
    cdef const double* baseline
    cdef const int64_t* columns
    cdef const int64_t* kinds
    cdef int64_t n_features, n_columns, n_outputs

    def __init__(self, forest, edges, baseline, columns, kinds, int64_t n_columns):
        self.n_features, self.n_columns, self.n_outputs = len(edges.n_bins), n_columns, len(baseline)
        features = np.arange(self.n_features)
        self.owners = forest, edges, baseline, columns, kinds, features
        self.trees = trees_of(forest)
        self.binner = binner_for(edges, features, 1 + (edges.n_bins.max(initial=0) > 256))
        self.baseline = doubles(baseline, self.n_outputs)
        self.columns, self.kinds = int64s(columns, self.n_features), int64s(kinds, self.n_features)

    cdef inline Column column_of(self, const Py_buffer* view, int64_t type, int64_t j) noexcept:
        return Column(<const char*> view.buf + self.columns[j] * view.strides[1], view.strides[0],
                      type, self.kinds[j], NULL, NULL)

    cdef inline int64_t code_size_of(self, int64_t j) noexcept:
        return 1 + (self.binner.offsets[j + 1] - self.binner.offsets[j] > 255)

    cdef void predict_row(self, const Py_buffer* view, int64_t type, int64_t row, double* raw) noexcept:
        cdef uint16_t[FEW_ROWS_FEATURES] codes
        cdef const int64_t* offsets = self.binner.offsets
        cdef Column column
        cdef int64_t j, key
        for j in range(self.n_features):
            column = self.column_of(view, type, j)
            key = load_key(&column, row)
            codes[j] = bin_of(self.binner.edges + offsets[j], offsets[j + 1] - offsets[j], key)
        for j in range(blocks_in(self.trees.count, BLOCK)):
            descend_trees(&self.trees, j * BLOCK, min(BLOCK, self.trees.count - j * BLOCK), codes,
                          raw + row, view.shape[0])

    def predict_array(self, X, thread_count):
        """The raw scores of a plain array of the right shape; None for any other array.

        `thread_count` is only called, with the number of rows, if there are enough of them.
        """
        cdef Py_buffer view
        cdef int64_t i, j, n, type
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
            result = empty((self.n_outputs, n))
            raw = doubles(result, self.n_outputs * n)
            for j in range(self.n_outputs):
                for i in range(n):
                    raw[j * n + i] = self.baseline[j]
            if n <= FEW_ROWS and self.n_features <= FEW_ROWS_FEATURES:
                for i in range(n):
                    self.predict_row(&view, type, i, raw)
                return result
            records = empty(self.n_features, COLUMN)
            columns = <Column*> data_of(records, sizeof(Column), self.n_features)
            for j in range(self.n_features):
                columns[j] = self.column_of(&view, type, j)
            self.add(records, result, thread_count(n))
            return result
        finally:
            PyBuffer_Release(&view)

    cpdef add(self, records, raw, int n_threads):
        """Add the forest to `raw`, given a COLUMN record for each feature."""
        cdef int64_t j, part, n = raw.shape[1], width = self.n_features
        cdef const Column* columns = <const Column*> data_of(records, sizeof(Column), width)
        cdef double* scores = doubles(raw, self.n_outputs * n)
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
                bin_block(&binner, columns, j, NULL, start + at, min(BLOCK, n - at),
                          <char*> binned[j].codes + at * binner.code_size)
            at += BLOCK
        predict_span(&bins, &self.trees, 0, n, raw + start, stride)
