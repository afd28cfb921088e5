# Dealing chores out to workers, by their costs alone.
#
# The chores lie end to end, and the line is cut into parts. A part holds whole chores, and a piece of
# one at either end. The first round has a part for each worker. Costs are only estimates, and cores
# differ, so where that is cheap the round leaves some of the line over. Later rounds have ever
# shorter parts, which go to whichever workers finish first.
#
# Uses base/common.

cdef enum:
    MAX_ROUNDS = 4
    CHEAP_CUTS = 32  # a part this many times the least piece hardly feels another cut

cdef struct Chore:
    int64_t item  # the caller's number for it
    double cost
    double least  # a piece that costs less is not worth cutting off

cdef struct Piece:
    int64_t item
    int64_t part
    double start  # as shares of the chore, from 0 to 1
    double stop

cdef struct Schedule:
    Chore* chores  # best in falling order of cost
    Piece* pieces  # with room for one for each chore and each part
    int64_t* part_starts  # among the pieces
    int64_t n_chores
    int64_t n_pieces
    int64_t n_parts


cdef inline void add_chore(Schedule* schedule, int64_t item, double cost, double least) noexcept nogil:
    schedule.chores[schedule.n_chores] = Chore(item, max(cost, 1.), least)
    schedule.n_chores += 1


cdef double left_for_later(
    const Schedule* schedule, int64_t first, double rest, int n_workers, int64_t spare_cuts, bint owned
) noexcept nogil:
    """What a round leaves over, when `rest` remains to be dealt from chore `first` on."""
    cdef double small = 0, even = rest / n_workers, most = rest / (2 if schedule.n_parts else 4)
    cdef int64_t c = schedule.n_chores - 1
    if even > CHEAP_CUTS * schedule.chores[first].least and spare_cuts >= 2 * n_workers - 1:
        return most
    while not owned and c > first and small < most and 4 * schedule.chores[c].cost <= even:
        small += schedule.chores[c].cost
        c -= 1
    return small


cdef void deal(Schedule* schedule, int n_workers, int64_t spare_cuts, bint owned) noexcept nogil:
    """Turn the chores into pieces and parts. Little work makes a single part.

    If they are `owned`, each worker is much quicker at those in its own even share of the line.
    """
    cdef const Chore* chore
    cdef double rest = 0  # the cost of what is not yet dealt
    cdef double later = 0  # how much of that this round leaves
    cdef double room = 0  # in the current part
    cdef double start, stop, left, size
    cdef int64_t c, open_parts = 0, n_rounds = 0
    for c in range(schedule.n_chores):
        rest += schedule.chores[c].cost
    n_workers = team_for(<int64_t> rest, n_workers)
    schedule.n_pieces = schedule.n_parts = 0
    for c in range(schedule.n_chores):
        chore, start = schedule.chores + c, 0
        while start < 1:
            left = (1 - start) * chore.cost
            if room < min(chore.least, left / 2):
                if n_rounds == 0 or (later > 0 and (open_parts == 0 or rest <= later)):
                    open_parts, n_rounds = n_workers, n_rounds + 1
                    later = 0
                    if n_workers > 1 and n_rounds < MAX_ROUNDS:
                        later = left_for_later(schedule, c, rest, n_workers, spare_cuts, owned)
                room = (rest - later) / open_parts if open_parts > 1 or later > 0 else INFINITY
                open_parts -= 1
                schedule.part_starts[schedule.n_parts] = schedule.n_pieces
                schedule.n_parts += 1
            size, stop = max(room, chore.least), 1
            if left - size >= chore.least and spare_cuts:
                stop, spare_cuts = start + size / chore.cost, spare_cuts - 1
            else:
                size = left
            schedule.pieces[schedule.n_pieces] = Piece(chore.item, schedule.n_parts - 1, start, stop)
            schedule.n_pieces += 1
            start, room, rest = stop, room - size, rest - size
    schedule.part_starts[schedule.n_parts] = schedule.n_pieces
    schedule.n_chores = 0


def deal_chores(costs, leasts, int n_workers, int64_t max_cuts):
    """For tests: the chore, part, start and stop of each piece."""
    cdef int64_t c, n = len(costs), max_parts = MAX_ROUNDS * n_workers
    chores, part_starts = np.zeros((n, sizeof(Chore)), np.uint8), np.zeros(max_parts + 1, np.int64)
    pieces = np.zeros(n + max_parts, [("chore", "i8"), ("part", "i8"), ("start", "f8"), ("stop", "f8")])
    cdef Schedule schedule = Schedule(
        <Chore*> bytes_of(chores, chores.size), <Piece*> data_of(pieces, sizeof(Piece), len(pieces)),
        int64s(part_starts, max_parts + 1), 0, 0, 0)
    for c in range(n):
        add_chore(&schedule, c, costs[c], leasts[c])
    deal(&schedule, n_workers, max_cuts, False)
    return pieces[:schedule.n_pieces]
