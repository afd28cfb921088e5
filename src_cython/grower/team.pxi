# Running tasks on the team's threads, one parallel region at a time.
#
# The stage loop chooses how many threads there are. But on a busy machine each region can wait a whole
# time slice for a thread that has no core, long before a stage ends. So once the threads have cost a
# stage more time than they have saved it, the calling thread finishes that stage alone.
#
# Uses base/common, grower/growth.

cdef double FIRST_CREDIT = 3e-3  # enough for sleeping threads to wake

ctypedef void (*Task)(const GrowingTree* tree, const void* job, int worker) noexcept nogil


cdef inline int threads_at_work(const Team* team) noexcept nogil:
    return team.size if team.credit > 0 else 1


cdef void run_part(
    const GrowingTree* tree, Task task, const void* job, int part, int worker, double* seconds
) noexcept nogil:
    """The job may be the tree's schedule, which stands for each of the part's Pieces in turn."""
    cdef double start = openmp.omp_get_wtime() if seconds != NULL else 0
    cdef int64_t p
    if job == &tree.schedule:
        for p in range(tree.schedule.part_starts[part], tree.schedule.part_starts[part + 1]):
            task(tree, tree.schedule.pieces + p, worker)
    else:
        task(tree, job, worker)
    if seconds != NULL:
        seconds[0] += openmp.omp_get_wtime() - start


cdef void run_region(const GrowingTree* tree, Task task, const void* job, int n_parts) noexcept nogil:
    cdef int part, size = tree.team.size
    cdef double worked = 0, start = openmp.omp_get_wtime()
    cdef double* timer = &worked  # only of this thread, whose share stands for the others'
    if n_parts <= size:  # each worker then meets the same rows or tiles again and again
        for part in prange(n_parts, num_threads=size, schedule="static"):
            run_part(tree, task, job, part, part, timer if threadid() == 0 else NULL)
    else:
        for part in prange(n_parts, num_threads=size, schedule="dynamic"):
            run_part(tree, task, job, part, threadid(), timer if threadid() == 0 else NULL)
    tree.team.credit += worked * min(n_parts, size) - (openmp.omp_get_wtime() - start)


cdef void run_task(const GrowingTree* tree, Task task, const void* job, int64_t work) noexcept nogil:
    """Call the task once for each worker. If the work is small, this thread makes all the calls."""
    cdef int worker
    if team_for(work, threads_at_work(tree.team)) > 1:
        run_region(tree, task, job, tree.team.size)
    else:
        for worker in range(tree.team.size):
            task(tree, job, worker)


cdef void run_schedule(const GrowingTree* tree, Task task) noexcept nogil:
    """Call the task once for each Piece of the tree's schedule."""
    if tree.schedule.n_parts > 1:
        run_region(tree, task, &tree.schedule, tree.schedule.n_parts)
    elif tree.schedule.n_parts:
        run_part(tree, task, &tree.schedule, 0, 0, NULL)
