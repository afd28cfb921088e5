# Hashes of a fit's rows. Each is a sum over the rows, so threads and shards can share the work.
#
# Uses base/common, binning/keys, binning/bins.

cdef enum:
    HASH_ROWS = 1 << 15  # the factors of this many rows stay in the second-level cache


def hash_numbers(values, int64_t first_row, int n_threads):
    """A hash of values, as float64, and of their rows' numbers among all shards."""
    cdef int64_t i, n = len(values)
    cdef bint in_bytes = values.dtype == np.int8
    values = np.ascontiguousarray(values, None if in_bytes else np.float64)
    cdef const void* data = data_of(values, values.itemsize, n)
    cdef uint64_t total = 0
    cdef double number
    for i in prange(n, nogil=True, num_threads=team_for(n, n_threads), schedule="static"):
        number = (<const int8_t*> data)[i] if in_bytes else (<const double*> data)[i]
        total += mix(<uint64_t> key_of(number), first_row + i)
    return <int64_t> total


cdef uint32_t weighted_codes(
    BinColumn column, const uint32_t* factors, int64_t start, int64_t stop
) noexcept nogil:
    """The sum over some stored codes of each one's factor times its distance from the default."""
    cdef int64_t i
    cdef uint32_t total = 0
    if column.rows == NULL:
        for i in range(start, stop):
            total += factors[i] * <uint32_t> stored_code(&column, i)
    else:
        for i in range(start, stop):
            total += factors[column.rows[i]] * <uint32_t> (
                stored_code(&column, i) - column.default_bin
            )
    return total


def hash_bins(table, rows, int64_t first_row, int n_threads):
    """For each feature, the sum of some rows' bins times a random factor for each, modulo 2^32.

    The sum is the same whether a feature is dense or sparse. None stands for all rows.
    """
    cdef Bins bins = bins_of(table)
    cdef int64_t i, j, start, n = bins.n_rows if rows is None else len(rows)
    cdef const int64_t* chosen = int64s(rows, n)
    factor_array, result = np.zeros(bins.n_rows, np.uint32), np.zeros(bins.n_columns, np.uint32)
    cdef uint32_t* factors = <uint32_t*> int32s(factor_array, bins.n_rows)
    cdef uint32_t* sums = <uint32_t*> int32s(result, bins.n_columns)
    cdef uint32_t factor, total = 0
    for i in prange(n, nogil=True, num_threads=team_for(n, n_threads), schedule="static"):
        factor = <uint32_t> mix(0, first_row + i) | 1
        factors[i if chosen == NULL else chosen[i]] = factor
        total += factor
    for j in range(bins.n_columns):
        if bins.columns[j].rows != NULL:
            sums[j] = total * <uint32_t> bins.columns[j].default_bin
    cdef int team = team_for(n * bins.n_columns, n_threads)
    cdef int64_t turn = bins.n_columns // (64 * team) + 1  # since long columns often lie together
    for start in range(0, bins.n_rows, HASH_ROWS):
        for j in prange(bins.n_columns, nogil=True, num_threads=team, schedule="static", chunksize=turn):
            sums[j] += weighted_codes(
                bins.columns[j], factors, start, min(start + HASH_ROWS, bins.columns[j].length)
            )
    return result
