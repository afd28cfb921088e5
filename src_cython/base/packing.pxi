# Integers as the short messages that shards send each other.
#
# Most are running sums or zeros, so a message holds each one's difference from the one before, with its
# sign in the lowest bit. A group of differences has as many bytes each as its largest needs. The groups'
# widths come first, and 8 spare bytes last, which lets every number be copied as a whole word.
#
# Uses base/common.

cdef enum:
    GROUP = 16


cdef inline uint64_t folded_step(const uint64_t* words, int64_t i) noexcept nogil:
    cdef uint64_t step = words[i] - words[i - 1] if i else words[0]
    return (step << 1) ^ (0 - (step >> 63))


cdef inline uint8_t group_width(const uint64_t* words, int64_t start, int64_t stop) noexcept nogil:
    cdef uint64_t bits = 0
    cdef int64_t i
    cdef uint8_t width = 0
    for i in range(start, stop):
        bits |= folded_step(words, i)
    for i in range(8):
        width += bits >> 8 * i != 0
    return width


cdef int64_t packed_size(const uint8_t* widths, int64_t n) noexcept nogil:
    cdef int64_t group, size = 8
    for group in range(blocks_in(n, GROUP)):
        size += 1 + widths[group] * min(GROUP, n - group * GROUP)
    return size


def pack_integers(values):
    """The bytes from which `add_packed` gets these int64 values."""
    cdef int64_t i, group, width, n = values.size, n_groups = blocks_in(n, GROUP)
    cdef const uint64_t* words = <const uint64_t*> int64s(values, n)
    cdef uint64_t step
    width_array = empty(n_groups, np.uint8)
    cdef uint8_t* widths = bytes_of(width_array, n_groups)
    for group in range(n_groups):
        widths[group] = group_width(words, group * GROUP, min(n, (group + 1) * GROUP))
    packed = empty(packed_size(widths, n), np.uint8)
    cdef uint8_t* out = bytes_of(packed, len(packed))
    memset(out + <int64_t> len(packed) - 8, 0, 8)
    memcpy(out, widths, n_groups)
    out += n_groups
    for group in range(n_groups):
        width = widths[group]
        for i in range(group * GROUP, min(n, (group + 1) * GROUP)):
            step = folded_step(words, i)
            memcpy(out, &step, 8)
            out += width
    return packed


def add_packed(packed, values):
    """Add to the int64 values as many that were packed."""
    cdef int64_t i, group, width, n = values.size, n_groups = blocks_in(n, GROUP), size = len(packed)
    cdef uint64_t* words = <uint64_t*> int64s(values, n)
    cdef const uint8_t* widths = bytes_of(packed, size)
    cdef const uint8_t* steps = widths + n_groups
    cdef uint64_t step, mask, value = 0
    if size < n_groups or size != packed_size(widths, n):
        raise ValueError(f"These are not {n} packed integers.")
    for group in range(n_groups):
        width = widths[group]
        mask = (<uint64_t> 1 << 8 * width) - 1 if width < 8 else <uint64_t> -1
        for i in range(group * GROUP, min(n, (group + 1) * GROUP)):
            memcpy(&step, steps, 8)
            steps, step = steps + width, step & mask
            value += (step >> 1) ^ (0 - (step & 1))
            words[i] += value
