# Merging the bins that hold too few rows. In each array here, feature j's bins start at starts[j].
#
# Uses base/common, binning/bins.


cdef void count_column(
    BinColumn column, const uint8_t* mask, int64_t n_rows, int64_t enough, int64_t* counts
) noexcept nogil:
    cdef int64_t i, code
    for i in range(column.length):
        code = stored_code(&column, i)
        if counts[code] < enough:  # soon false, which spares nearly all of the writes
            counts[code] += mask == NULL or mask[i if column.rows == NULL else column.rows[i]] != 0
    if column.rows != NULL:
        for i in range(column.length):
            n_rows -= mask == NULL or mask[column.rows[i]] != 0
        counts[column.default_bin] += n_rows


def count_bins(table, mask, starts, int64_t enough, int n_threads):
    """The rows in each bin, among those in the optional mask. Counting may end at `enough`."""
    cdef Bins bins = bins_of(table)
    cdef const int64_t* first = int64s(starts, bins.n_columns + 1)
    cdef const uint8_t* flags = bytes_of(mask, bins.n_rows)
    cdef int64_t j, n_rows = bins.n_rows if mask is None else np.count_nonzero(mask)
    result = np.zeros(first[bins.n_columns], np.int64)
    cdef int64_t* counts = int64s(result, first[bins.n_columns])
    cdef int team = team_for(bins.n_rows * bins.n_columns // 4, n_threads)
    for j in prange(bins.n_columns, nogil=True, num_threads=team, schedule="static"):
        count_column(bins.columns[j], flags, n_rows, enough, counts + first[j])
    return result


def merged_numbers(bin_counts, starts, least_rows):
    """Each bin's new number. From the lowest up, a new bin ends once it has its feature's least rows.

    The bin of missing values stays apart, and the highest bin may be left with fewer rows.
    """
    cdef int64_t j, b, rows, number, n_features = len(least_rows), n = len(bin_counts)
    cdef const int64_t* counts = int64s(bin_counts, n)
    cdef const int64_t* first = int64s(starts, n_features + 1)
    cdef const int64_t* least = int64s(least_rows, n_features)
    result = np.zeros(n, np.int64)
    cdef int64_t* numbers = int64s(result, n)
    for j in range(n_features):
        number, rows = 1, 0
        for b in range(first[j] + 1, first[j + 1]):
            numbers[b] = number
            rows += counts[b]
            if rows >= least[j]:
                number, rows = number + 1, 0
    return result


cdef void renumber_codes(
    const code_t* source, code_t* target, int64_t n, const int64_t* numbers
) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        target[i] = numbers[source[i]]


def renumber_bins(source_table, target_table, features, starts, new_numbers, int n_threads):
    """Write some features' stored codes, renumbered, over those of a table of the same shape."""
    cdef Bins source = bins_of(source_table), target = bins_of(target_table)
    cdef int64_t i, j, n = len(features)
    cdef const int64_t* chosen = int64s(features, n)
    cdef const int64_t* first = int64s(starts, source.n_columns + 1)
    cdef const int64_t* numbers = int64s(new_numbers, first[source.n_columns])
    cdef int team = team_for(source.n_rows * n // 4, n_threads)
    for i in prange(n, nogil=True, num_threads=team, schedule="static"):
        j = chosen[i]
        if source.columns[j].code_size == 1:
            renumber_codes(<const uint8_t*> source.columns[j].codes, <uint8_t*> target.columns[j].codes,
                           source.columns[j].length, numbers + first[j])
        else:
            renumber_codes(<const uint16_t*> source.columns[j].codes, <uint16_t*> target.columns[j].codes,
                           source.columns[j].length, numbers + first[j])
