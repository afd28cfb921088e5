"""A stand-in for libgomp that runs the workers of each parallel region in turn, and times them.

Chunks of a dynamic loop all run as the first worker, and each is charged to whichever worker would
have been free first. See critical_path.py.
"""

from posix.time cimport CLOCK_THREAD_CPUTIME_ID, clock_gettime, timespec

cdef enum:
    MAX_WORKERS = 1024

cdef struct Region:
    int n_workers
    int worker
    int charged  # the worker whose clock is running
    double since
    double* clocks
    bint dynamic
    long next, stop, stride

cdef Region region = Region(1, 0, 0, 0, NULL, False, 0, 0, 0)
cdef long n_regions = 0
cdef double inside = 0, slowest = 0


def totals():
    """The regions so far, the seconds spent in them, and the seconds of their slowest workers."""
    return n_regions, inside, slowest


cdef double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef void charge() noexcept nogil:
    cdef double time = now()
    region.clocks[region.charged] += time - region.since
    region.since = time


cdef public void run_region "GOMP_parallel"(
    void (*body)(void*) noexcept nogil, void* data, unsigned n_workers, unsigned _flags
) noexcept nogil:
    global region, n_regions, inside, slowest
    cdef Region outer = region
    cdef double[MAX_WORKERS] clocks
    cdef double longest = 0, start
    cdef int worker
    region = Region(1, 0, 0, 0, NULL, False, 0, 0, 0)
    if n_workers < 2 or outer.n_workers > 1:
        body(data)
        region = outer
        return
    region.n_workers, region.clocks = n_workers, clocks
    for worker in range(region.n_workers):
        clocks[worker] = 0
    start = region.since = now()
    for worker in range(region.n_workers):
        region.worker = region.charged = worker
        body(data)
        charge()
        if region.dynamic:
            break
    for worker in range(region.n_workers):
        longest = max(longest, clocks[worker])
    n_regions, inside, slowest = n_regions + 1, inside + region.since - start, slowest + longest
    region = outer


cdef public int this_worker "omp_get_thread_num"() noexcept nogil:
    return region.worker


cdef public int team_size "omp_get_num_threads"() noexcept nogil:
    return region.n_workers


cdef public double wall_clock "omp_get_wtime"() noexcept nogil:
    """It stands still, or the grower would take workers that run in turn for stalled ones."""
    return 0


cdef public char next_chunk "GOMP_loop_nonmonotonic_dynamic_next"(long* start, long* stop) noexcept nogil:
    cdef int worker
    if region.next >= region.stop:
        return False
    if region.n_workers > 1:
        charge()
        for worker in range(region.n_workers):
            if region.clocks[worker] < region.clocks[region.charged]:
                region.charged = worker
    start[0] = region.next
    stop[0] = region.next = min(region.next + region.stride, region.stop)
    return True


cdef public char first_chunk "GOMP_loop_nonmonotonic_dynamic_start"(
    long first, long last, long step, long chunk, long* start, long* stop
) noexcept nogil:
    region.dynamic, region.next, region.stop, region.stride = True, first, last, step * chunk
    return next_chunk(start, stop)


cdef public void end_loop "GOMP_loop_end_nowait"() noexcept nogil:
    pass
