# What all kernels share: imports, access to arrays, work sharing and random numbers.
#
# Uses no other file.

cimport cython
cimport openmp
from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
)
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, NAN, ceil, fabs, fabsf, frexp, ldexp, sqrt, sqrtf
from libc.stdint cimport (
    INT32_MAX, INT64_MAX, INT64_MIN, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t,
    uint64_t,
)
from libc.string cimport memcpy, memmove, memset

import numpy as np

cdef object empty = np.empty  # saves two look-ups when predicting a single row


cdef extern from "base/intrinsics.h" nogil:
    ctypedef struct Pair "fb_pair":
        pass
    Pair pair_add "fb_pair_add"(Pair, Pair)
    Pair pair_subtract "fb_pair_subtract"(Pair, Pair)
    void check_index "fb_check_index"(int64_t index, int64_t size)
    void prefetch "fb_prefetch"(const void*)
    int64_t running_vectors "fb_running_sums"(int64_t* cells, int words, int64_t n, int64_t* sums)
    int count_below "fb_count_below"(const int64_t* edges, int64_t key)
    int64_t compress "fb_compress"(const uint32_t*, const uint8_t*, int64_t, uint32_t**, uint32_t**)
    int64_t in_set "fb_in_set"(const uint8_t*, const uint8_t*, int64_t, uint8_t*)
    int64_t in_large_set "fb_in_large_set"(
        const uint16_t*, const uint8_t*, int64_t, int64_t, uint8_t*)
    int64_t search_edges "fb_search_edges" (const int64_t*, int64_t, const int64_t*, int64_t, uint8_t*)
    ctypedef struct Cut "fb_cut":
        const uint8_t* codes
        uint32_t shift, limit, leaf, new_leaf
    const int64_t CUT_ROWS "FB_CUT_ROWS"
    void apply_cuts "fb_apply_cuts" (const Cut*, int64_t, int64_t, uint8_t*)
    int64_t add_values "fb_add_values"(const uint8_t*, const double*, int64_t, int64_t, double*)
    void init_intrinsics "fb_init"()

cdef extern from *:
    """
    /* OpenMP's threads do not survive a fork, and the child would wait for them for ever. */
    #if defined(_LIBGOMP_OMP_LOCK_DEFINED) && __GNUC__ >= 9
    #define fb_release_threads() (omp_pause_resource_all(omp_pause_soft), 1)
    #else
    #define fb_release_threads() 0
    #endif
    """
    int release_pool "fb_release_threads"()

init_intrinsics()

# A bin number. It has 16 bits only where some feature has more than 256 bins.
ctypedef fused code_t:
    uint8_t
    uint16_t

cdef enum:
    BLOCK = 256  # the temporaries of this many rows stay in the first-level cache
    CACHE_LINE = 128  # in bytes, on the CPUs that have the longest, or that fetch lines in pairs
    # The cost of a parallel region, in simple operations: to start it, and for each of its threads.
    REGION_COST = 7168
    THREAD_COST = 512


cdef void* data_of(object array, int64_t item_size, int64_t size) except? NULL:
    """The memory of a C-contiguous array of `size` items, or NULL for None."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* data = view.buf
    cdef bint fits = view.itemsize == item_size and view.len == size * item_size
    PyBuffer_Release(&view)
    if not fits:
        raise ValueError(f"Expected {size} items of {item_size} bytes, got {array!r}.")
    return data


cdef inline double* doubles(object array, int64_t size) except? NULL:
    return <double*> data_of(array, 8, size)


cdef inline float* floats(object array, int64_t size) except? NULL:
    return <float*> data_of(array, 4, size)


cdef inline int64_t* int64s(object array, int64_t size) except? NULL:
    return <int64_t*> data_of(array, 8, size)


cdef inline int32_t* int32s(object array, int64_t size) except? NULL:
    return <int32_t*> data_of(array, 4, size)


cdef inline uint8_t* bytes_of(object array, int64_t size) except? NULL:
    return <uint8_t*> data_of(array, 1, size)


cdef object int64_record(str names):
    """The dtype of a struct whose members are all 64-bit integers or pointers."""
    return np.dtype([(name, np.int64) for name in names.split()])


def aligned_zeros(int64_t size, dtype):
    """A vector of zeros that starts on a cache line."""
    cdef int64_t n_bytes = size * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + 64, np.uint8)
    cdef int64_t skip = -<int64_t> bytes_of(memory, n_bytes + 64) & 63
    return memory[skip:skip + n_bytes].view(dtype)


def fill_rows(values, int64_t n, int n_threads):
    """A row of n copies of each value. A thread first touches the stretch that it will work on, which
    places those pages in its own socket's memory."""
    cdef int64_t i, k, start, n_values = len(values)
    cdef const double* value = doubles(values, n_values)
    result = empty((n_values, n))
    cdef double* out = doubles(result, n_values * n)
    for start in prange(0, n, BLOCK, nogil=True, num_threads=team_for(n, n_threads), schedule="static"):
        for k in range(n_values):
            for i in range(start, min(start + BLOCK, n)):
                out[k * n + i] = value[k]
    return result


def max_threads():
    """OpenMP's limit for this thread, which OMP_NUM_THREADS and threadpoolctl set."""
    return openmp.omp_get_max_threads()


def release_threads():
    """End this thread's OpenMP workers until the next parallel region. False if that cannot be."""
    return bool(release_pool())


def map_threads(function, list items, int n_threads):
    """Call a function that releases the GIL for most of its time on each item, on OpenMP's team."""
    cdef int64_t i, n = len(items)
    if n_threads == 1 or n < 2:
        return [function(item) for item in items]
    results = [None] * n
    for i in prange(n, nogil=True, num_threads=n_threads, schedule="dynamic"):
        with gil:
            results[i] = function(items[i])
    return results


cdef inline void prefetch_bytes(const void* start, int64_t size) noexcept nogil:
    """For a stream that is read in bursts, which the CPU does not follow. It may run past its array."""
    cdef int64_t i
    for i in range(0, size, 64):
        prefetch(<const char*> start + i)


cdef inline int64_t region_cost(int n_threads) noexcept nogil:
    return REGION_COST + THREAD_COST * n_threads


cdef inline int team_for(int64_t work, int n_threads) noexcept nogil:
    # It takes all threads or just one, because libgomp restarts threads when a team's size changes.
    return n_threads if work >= region_cost(n_threads) else 1


cdef inline int64_t share(int64_t n, int64_t part, int64_t parts) noexcept nogil:
    """Where a part starts, when n items are cut evenly into `parts`."""
    return n * part // parts


cdef inline int64_t blocks_in(int64_t n, int64_t size) noexcept nogil:
    return (n + size - 1) // size


cdef inline uint64_t mix(uint64_t seed, uint64_t counter) noexcept nogil:
    """Output number `counter` of the SplitMix64 generator."""
    cdef uint64_t x = seed + (counter + 1) * 0x9E3779B97F4A7C15ULL
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ x >> 27) * 0x94D049BB133111EBULL
    return x ^ x >> 31


def derive_seed(uint64_t seed, uint64_t counter):
    """An independent seed for each value of the counter."""
    return mix(seed, counter)


def sample_rows(mask, double rate, uint64_t seed, int64_t first_row, int n_threads):
    """Set each row's flag with probability `rate`, by a hash of its number among all shards' rows."""
    cdef int64_t i, n = len(mask)
    cdef uint8_t* flags = bytes_of(mask, n)
    cdef uint64_t limit = <uint64_t> ldexp(rate, 53)
    for i in prange(n, nogil=True, num_threads=team_for(n, n_threads), schedule="static"):
        flags[i] = (mix(seed, first_row + i) >> 11) < limit


def assign_folds(int64_t n, int n_folds, int64_t first_row):
    """A random fold for each row, by a hash of its number among all shards."""
    result = np.empty(n, np.uint8)
    cdef uint8_t* folds = bytes_of(result, n)
    cdef int64_t i
    for i in range(n):
        folds[i] = (mix(1, first_row + i) >> 32) * n_folds >> 32
    return result
