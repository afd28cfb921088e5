"""Which instruction sets both the CPU and the operating system support.

Built for the baseline level, so that it is safe to import anywhere.
"""

from libc.stdint cimport uint32_t


cdef extern from *:
    """
    #if defined(_M_X64) && !defined(__GNUC__) && !defined(__clang__)
    #include <intrin.h>
    #define fb_cpuid(leaf, out) __cpuidex((int *)(out), leaf, 0)
    static uint32_t fb_saved_registers(void) { return (uint32_t)_xgetbv(0); }
    #elif defined(__x86_64__)
    #include <cpuid.h>
    #define fb_cpuid(leaf, out) __cpuid_count(leaf, 0, (out)[0], (out)[1], (out)[2], (out)[3])
    static uint32_t fb_saved_registers(void) {
        uint32_t low, high;
        __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
        return low;
    }
    #else
    #define fb_cpuid(leaf, out) ((out)[0] = 0)
    static uint32_t fb_saved_registers(void) { return 0; }
    #endif
    """
    void cpuid "fb_cpuid"(uint32_t leaf, uint32_t* registers)
    uint32_t saved_registers "fb_saved_registers"()


cdef bint has(uint32_t leaf, int register, tuple bits):
    cdef uint32_t[4] registers
    cpuid(leaf, registers)
    for bit in bits:
        if not registers[register] >> bit & 1:
            return False
    return True


def supported_levels():
    """The levels that can run here, lowest first."""
    cdef uint32_t[4] registers
    cdef int ebx = 1, ecx = 2
    cpuid(0, registers)
    if not (
        registers[0] >= 7
        # SSE3, SSSE3, FMA, CX16, SSE4.1, SSE4.2, MOVBE, POPCNT, OSXSAVE, AVX, F16C
        and has(1, ecx, (0, 9, 12, 13, 19, 20, 22, 23, 27, 28, 29))
        and has(7, ebx, (3, 5, 8))  # BMI1, AVX2, BMI2
        and has(0x80000001U, ecx, (0, 5))  # LAHF, LZCNT
        and saved_registers() & 0x06 == 0x06
    ):
        return ["baseline"]
    # AVX-512 F, DQ, CD, BW, VL
    if has(7, ebx, (16, 17, 28, 30, 31)) and saved_registers() & 0xE0 == 0xE0:
        return ["baseline", "v3", "v4"]
    return ["baseline", "v3"]
