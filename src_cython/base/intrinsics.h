/* The few operations that Cython cannot say. Each has a portable branch.
 * Functions that return how many items they handled leave the rest to a Cython loop. */
#ifndef FASTBOOST_INTRINSICS_H
#define FASTBOOST_INTRINSICS_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#if defined(__x86_64__) || defined(_M_X64)
#include <immintrin.h>
#define FB_X86
#elif defined(__aarch64__)
#include <arm_neon.h>
#define FB_NEON
#endif

#ifdef FASTBOOST_CHECKED
#define fb_check_index(index, size) \
    ((uint64_t)(index) < (uint64_t)(size) ? (void)0 \
     : (fprintf(stderr, "fastboost: index out of bounds at line %d\n", __LINE__), abort()))
#else
#define fb_check_index(index, size) ((void)0)
#endif

#if defined(__GNUC__)
#define fb_prefetch(address) __builtin_prefetch(address)
#elif defined(FB_X86)
#define fb_prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#else
#define fb_prefetch(address) ((void)0)
#endif

/* Two int64 that one instruction adds. */
#if defined(FB_X86)
typedef __m128i fb_pair;
#define fb_pair_add _mm_add_epi64
#define fb_pair_subtract _mm_sub_epi64
#elif defined(FB_NEON)
typedef int64x2_t fb_pair;
#define fb_pair_add vaddq_s64
#define fb_pair_subtract vsubq_s64
#else
typedef struct { int64_t a, b; } fb_pair;
static inline fb_pair fb_pair_add(fb_pair x, fb_pair y) { x.a += y.a; x.b += y.b; return x; }
static inline fb_pair fb_pair_subtract(fb_pair x, fb_pair y) { x.a -= y.a; x.b -= y.b; return x; }
#endif

/* Running sums of n cells, of one word or two each. The cells that it handles are left zero. */
static inline int64_t fb_running_sums(int64_t *cells, int words, int64_t n, int64_t *sums) {
    int64_t i = 0;
#if defined(__AVX512BW__)
    const __m512i zero = _mm512_setzero_si512();
    const __m512i last = words == 1 ? _mm512_set1_epi64(7) : _mm512_setr_epi64(6, 7, 6, 7, 6, 7, 6, 7);
    for (__m512i before = zero; i + 8 <= n * words; i += 8) {
        __m512i x = _mm512_loadu_si512(cells + i);
        _mm512_storeu_si512(cells + i, zero);
        if (words == 1) x = _mm512_add_epi64(x, _mm512_alignr_epi64(x, zero, 7));
        x = _mm512_add_epi64(x, _mm512_alignr_epi64(x, zero, 6));
        x = _mm512_add_epi64(x, _mm512_alignr_epi64(x, zero, 4));
        _mm512_storeu_si512(sums + i, _mm512_add_epi64(x, before));
        before = _mm512_add_epi64(before, _mm512_permutexvar_epi64(last, x));
    }
#elif defined(__AVX2__)
    const __m256i zero = _mm256_setzero_si256();
    for (__m256i before = zero; i + 4 <= n * words; i += 4) {
        __m256i x = _mm256_loadu_si256((const __m256i *)(cells + i));
        _mm256_storeu_si256((__m256i *)(cells + i), zero);
        if (words == 1) x = _mm256_add_epi64(x, _mm256_slli_si256(x, 8));
        __m256i halves = words == 1 ? _mm256_unpackhi_epi64(x, x) : x; /* the total of each */
        __m256i swapped = _mm256_permute2x128_si256(halves, halves, 1);
        x = _mm256_add_epi64(x, _mm256_blend_epi32(zero, swapped, 0xf0));
        _mm256_storeu_si256((__m256i *)(sums + i), _mm256_add_epi64(x, before));
        before = _mm256_add_epi64(before, _mm256_add_epi64(halves, swapped));
    }
#endif
    return i / words;
}

/* How many of 16 ascending edges lie below the key, given that the last does not. */
static inline int fb_count_below(const int64_t *edges, int64_t key) {
#if defined(__AVX512BW__)
    __m512i keys = _mm512_set1_epi64(key);
    return _mm_popcnt_u32(_mm512_kunpackb(
        _mm512_cmpgt_epi64_mask(keys, _mm512_loadu_si512(edges + 8)),
        _mm512_cmpgt_epi64_mask(keys, _mm512_loadu_si512(edges))));
#elif defined(__AVX2__)
    __m256i keys = _mm256_set1_epi64x(key);
#define FB_BELOW(i) _mm256_cmpgt_epi64(keys, _mm256_loadu_si256((const __m256i *)edges + i))
    return _mm_popcnt_u32(_mm256_movemask_epi8(_mm256_packs_epi16(
        _mm256_packs_epi32(FB_BELOW(0), FB_BELOW(1)),
        _mm256_packs_epi32(FB_BELOW(2), FB_BELOW(3))))) >> 1;
#elif defined(FB_NEON)
    /* A comparison that holds gives -1. */
    int64x2_t keys = vdupq_n_s64(key);
#define FB_BELOW(i) vreinterpretq_s64_u64(vcltq_s64(vld1q_s64(edges + 2 * (i)), keys))
#define FB_FOUR_BELOW(i) vaddq_s64(vaddq_s64(FB_BELOW(i), FB_BELOW(i + 1)), \
                                   vaddq_s64(FB_BELOW(i + 2), FB_BELOW(i + 3)))
    return (int)-vaddvq_s64(vaddq_s64(FB_FOUR_BELOW(0), FB_FOUR_BELOW(4)));
#else
    int at = 4 * ((edges[3] < key) + (edges[7] < key) + (edges[11] < key));
    return at + (edges[at] < key) + (edges[at + 1] < key) + (edges[at + 2] < key);
#endif
}

#if defined(__AVX2__) && !defined(__AVX512BW__)
static uint64_t fb_set_lanes[256]; /* for each 8-bit mask, the numbers of its set bits */
static void fb_init(void) {
    for (int mask = 0; mask < 256; mask++) {
        fb_set_lanes[mask] = 0;
        for (int lane = 7; lane >= 0; lane--)
            if (mask >> lane & 1) fb_set_lanes[mask] = fb_set_lanes[mask] << 8 | lane;
    }
}
#elif defined(FB_NEON)
static uint8_t fb_set_bytes[16][16]; /* for each 4-bit mask, the bytes of its set lanes */
static void fb_init(void) {
    for (int mask = 0; mask < 16; mask++)
        for (int byte = 0, n = 0; byte < 16; byte++)
            if (mask >> byte / 4 & 1) fb_set_bytes[mask][n++] = (uint8_t)byte;
}
#else
static void fb_init(void) {}
#endif

/* Append each row to *right if its flag is non-zero, else to *left. Whole vectors are stored,
 * so each side needs room for all n rows. *left may trail rows in the same array. */
static inline int64_t fb_compress(const uint32_t *rows, const uint8_t *flags, int64_t n,
                                  uint32_t **left, uint32_t **right) {
    int64_t i = 0;
    uint32_t *l = *left, *r = *right;
#if defined(__AVX512BW__)
    for (; i + 16 <= n; i += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)(flags + i));
        __mmask16 mask = _mm_test_epi8_mask(bytes, bytes);
        __m512i values = _mm512_loadu_si512(rows + i);
        _mm512_storeu_si512(l, _mm512_mask_compress_epi32(values, (__mmask16)~mask, values));
        _mm512_storeu_si512(r, _mm512_mask_compress_epi32(values, mask, values));
        r += _mm_popcnt_u32(mask);
        l += 16 - _mm_popcnt_u32(mask);
    }
#elif defined(__AVX2__)
#define FB_COMPRESS(to, mask) _mm256_storeu_si256((__m256i *)to, _mm256_permutevar8x32_epi32( \
        values, _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(fb_set_lanes + (mask))))))
    for (; i + 8 <= n; i += 8) {
        __m128i bytes = _mm_loadl_epi64((const __m128i *)(flags + i));
        int stay = _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128())) & 255;
        __m256i values = _mm256_loadu_si256((const __m256i *)(rows + i));
        FB_COMPRESS(l, stay);
        FB_COMPRESS(r, stay ^ 255);
        l += _mm_popcnt_u32(stay);
        r += 8 - _mm_popcnt_u32(stay);
    }
#elif defined(FB_NEON)
#define FB_COMPRESS(to, mask) \
    vst1q_u32(to, vreinterpretq_u32_u8(vqtbl1q_u8(values, vld1q_u8(fb_set_bytes[mask]))))
    for (; i + 8 <= n; i += 8) {
        uint8x8_t bytes = vld1_u8(flags + i);
        unsigned masks = vaddv_u8(vand_u8(vtst_u8(bytes, bytes), vcreate_u8(0x8040201008040201)));
        for (int half = 0; half < 2; half++) {
            unsigned mask = masks >> 4 * half & 15;
            unsigned n_right = 0x4332322132212110 >> 4 * mask & 15; /* a table of bit counts */
            uint8x16_t values = vreinterpretq_u8_u32(vld1q_u32(rows + i + 4 * half));
            FB_COMPRESS(l, mask ^ 15);
            FB_COMPRESS(r, mask);
            l += 4 - n_right;
            r += n_right;
        }
    }
#endif
    *left = l;
    *right = r;
    return i;
}

#if defined(__AVX512BW__)
/* Eight entries of a table of n_pairs times 16. A permutation replaces the positions that lie in
 * its own pair of vectors, and leaves the others. Up to 8 pairs, that beats a gather. */
static inline __m512i fb_look_up(const __m512i *table, int n_pairs, __m512i at) {
    if (n_pairs == 1) return _mm512_permutex2var_epi64(table[0], at, table[1]);
    __m512i pairs = _mm512_srli_epi64(at, 4);
    for (int pair = 0; pair < n_pairs; pair++)
        at = _mm512_mask2_permutex2var_epi64(
            table[2 * pair], at, _mm512_cmpeq_epi64_mask(pairs, _mm512_set1_epi64(pair)),
            table[2 * pair + 1]);
    return at;
}

/* Fill n_vectors with n items of 64 bits, and then with the padding. */
static inline void fb_fill(__m512i *table, int n_vectors, const void *items, int64_t n,
                           int64_t padding) {
    for (int part = 0; part < n_vectors; part++) {
        int64_t left = n - 8 * part;
        table[part] = _mm512_mask_loadu_epi64(
            _mm512_set1_epi64(padding), left > 7 ? 255 : left > 0 ? (1 << left) - 1 : 0,
            (const int64_t *)items + (left > 0 ? 8 * part : 0));
    }
}

/* Each call has a constant n_pairs, so that its table stays in registers. */
static inline void fb_add_pairs(const uint8_t *leaves, const double *values, int64_t n_values,
                                int n_pairs, int64_t n, double *sums) {
    __m512i table[16];
    fb_fill(table, 2 * n_pairs, values, n_values, 0);
    for (int64_t i = 0; i < n; i += 8) {
        __m512i at = _mm512_cvtepu8_epi64(_mm_loadl_epi64((const __m128i *)(leaves + i)));
        __m512d value = _mm512_castsi512_pd(fb_look_up(table, n_pairs, at));
        _mm512_storeu_pd(sums + i, _mm512_add_pd(_mm512_loadu_pd(sums + i), value));
    }
}

/* One level of a binary search: at[i] moves to its left or its right child. */
static inline void fb_descend(const __m512i *level, int n_pairs, const int64_t *keys, int64_t n,
                              __m512i *at) {
    for (int64_t i = 0; i < n / 8; i++) {
        __mmask8 above = _mm512_cmpgt_epi64_mask(_mm512_loadu_si512(keys + 8 * i),
                                                 fb_look_up(level, n_pairs, at[i]));
        __m512i left = _mm512_add_epi64(at[i], at[i]);
        at[i] = _mm512_mask_add_epi64(left, above, left, _mm512_set1_epi64(1));
    }
}
#endif

/* sums[i] += values[leaves[i]]. AVX-512 takes up to 128 values. */
static inline int64_t fb_add_values(const uint8_t *leaves, const double *values, int64_t n_values,
                                    int64_t n, double *sums) {
#if defined(__AVX512BW__)
    n = n / 8 * 8;
    if (n_values <= 16) fb_add_pairs(leaves, values, n_values, 1, n, sums);
    else if (n_values <= 32) fb_add_pairs(leaves, values, n_values, 2, n, sums);
    else if (n_values <= 64) fb_add_pairs(leaves, values, n_values, 4, n, sums);
    else if (n_values <= 128) fb_add_pairs(leaves, values, n_values, 8, n, sums);
    else return 0;
    return n;
#elif defined(FB_NEON)
    /* Loading each value into its lane takes fewer instructions than a table of 256 bytes. */
    for (int64_t i = 0; i + 2 <= n; i += 2) {
        float64x2_t pair = vcombine_f64(vld1_f64(values + leaves[i]), vld1_f64(values + leaves[i + 1]));
        vst1q_f64(sums + i, vaddq_f64(vld1q_f64(sums + i), pair));
    }
    return n / 2 * 2;
#else
    return 0;
#endif
}

/* bins[i] is how many of up to 255 ascending edges lie below keys[i], for up to 256 keys. */
static inline int64_t fb_search_edges(const int64_t *edges, int64_t n_edges, const int64_t *keys,
                                      int64_t n, uint8_t *bins) {
#if defined(__AVX512BW__)
    const __m512i evens = _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14), one = _mm512_set1_epi64(1);
    __m512i top[32], levels[32], at[32];
    int n_vectors = 2;
    while (8 * n_vectors <= n_edges) n_vectors *= 2;
    n = n / 8 * 8;
    fb_fill(top, n_vectors, edges, n_edges, INT64_MAX);
    /* Every other edge belongs to the lowest level of the search. A level of k vectors starts at
     * levels[k], and the last 16 edges are left in `top`. */
    for (int half = n_vectors / 2; half >= 2; half /= 2)
        for (int j = 0; j < half; j++) {
            __m512i first = top[2 * j], second = top[2 * j + 1];
            levels[half + j] = _mm512_permutex2var_epi64(first, evens, second);
            top[j] = _mm512_permutex2var_epi64(first, _mm512_add_epi64(evens, one), second);
        }
    for (int64_t i = 0; i < n / 8; i++) {
        __m512i key = _mm512_loadu_si512(keys + 8 * i), below = _mm512_setzero_si512();
        for (int step = 8; step; step /= 2) {
            __m512i last = _mm512_add_epi64(below, _mm512_set1_epi64(step - 1));
            below = _mm512_mask_add_epi64(
                below, _mm512_cmpgt_epi64_mask(key, fb_look_up(top, 1, last)), last, one);
        }
        at[i] = below;
    }
    if (n_vectors > 2) fb_descend(levels + 2, 1, keys, n, at);
    if (n_vectors > 4) fb_descend(levels + 4, 2, keys, n, at);
    if (n_vectors > 8) fb_descend(levels + 8, 4, keys, n, at);
    if (n_vectors > 16) fb_descend(levels + 16, 8, keys, n, at);
    for (int64_t i = 0; i < n / 8; i++)
        _mm_storel_epi64((__m128i *)(bins + 8 * i), _mm512_cvtepi64_epi8(at[i]));
    return n;
#else
    return 0;
#endif
}

/* A split by a threshold on codes of one byte. Each of its numbers is a byte, four times over. */
typedef struct {
    const uint8_t *codes;
    uint32_t shift, limit, leaf, new_leaf;
} fb_cut;

/* For each cut in turn, the rows of its leaf whose code, less the shift, exceeds the limit move to
 * its new leaf. The leaves of FB_CUT_ROWS rows stay in registers, and n is a multiple of that. */
#if defined(__AVX512BW__)
#define FB_CUT_ROWS 512
#else
#define FB_CUT_ROWS 0 /* which tells the caller to use its own loop */
#endif
static inline void fb_apply_cuts(const fb_cut *cuts, int64_t n_cuts, int64_t n, uint8_t *leaves) {
#if defined(__AVX512BW__)
    for (int64_t i = 0; i < n && n_cuts; i += FB_CUT_ROWS) {
        __m512i now[8];
        for (int k = 0; k < 8; k++) now[k] = _mm512_loadu_si512(leaves + i + 64 * k);
        for (const fb_cut *cut = cuts; cut < cuts + n_cuts; cut++) {
            __m512i shift = _mm512_set1_epi32(cut->shift), limit = _mm512_set1_epi32(cut->limit);
            __m512i leaf = _mm512_set1_epi32(cut->leaf), next = _mm512_set1_epi32(cut->new_leaf);
            for (int k = 0; k < 8; k++) {
                fb_prefetch(cut->codes + i + 64 * k + 2 * FB_CUT_ROWS);
                __m512i code = _mm512_sub_epi8(_mm512_loadu_si512(cut->codes + i + 64 * k), shift);
                __mmask64 right = _mm512_cmpgt_epu8_mask(code, limit);
                now[k] = _mm512_mask_mov_epi8(
                    now[k], _mm512_mask_cmpeq_epi8_mask(right, now[k], leaf), next);
            }
        }
        for (int k = 0; k < 8; k++) _mm512_storeu_si512(leaves + i + 64 * k, now[k]);
    }
#endif
}

/* flags[i] is non-zero if bit codes[i] of the 256-bit set is. */
static inline int64_t fb_in_set(const uint8_t *codes, const uint8_t *set, int64_t n,
                                uint8_t *flags) {
    int64_t i = 0;
#if defined(__AVX2__)
    __m256i low = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)set));
    __m256i high = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)set + 1));
    __m256i bits = _mm256_set1_epi64x((int64_t)0x8040201008040201);
    for (; i + 32 <= n; i += 32) {
        __m256i code = _mm256_loadu_si256((const __m256i *)(codes + i));
        __m256i at = _mm256_and_si256(_mm256_srli_epi16(code, 3), _mm256_set1_epi8(15));
        __m256i byte = _mm256_blendv_epi8(
            _mm256_shuffle_epi8(low, at), _mm256_shuffle_epi8(high, at), code);
        __m256i bit = _mm256_shuffle_epi8(bits, _mm256_and_si256(code, _mm256_set1_epi8(7)));
        _mm256_storeu_si256((__m256i *)(flags + i), _mm256_and_si256(byte, bit));
    }
#elif defined(FB_NEON)
    uint8x16x2_t table = {{vld1q_u8(set), vld1q_u8(set + 16)}};
    for (; i + 16 <= n; i += 16) {
        uint8x16_t code = vld1q_u8(codes + i);
        int8x16_t shift = vreinterpretq_s8_u8(vandq_u8(code, vdupq_n_u8(7)));
        vst1q_u8(flags + i, vandq_u8(vqtbl2q_u8(table, vshrq_n_u8(code, 3)),
                                     vshlq_u8(vdupq_n_u8(1), shift)));
    }
#endif
    return i;
}

/* The same for codes of 16 bits, and a set of n_blocks times 256 bits. */
static inline int64_t fb_in_large_set(const uint16_t *codes, const uint8_t *set, int64_t n_blocks,
                                      int64_t n, uint8_t *flags) {
    int64_t i = 0;
#if defined(__AVX512BW__)
    /* One permutation looks up 32 codes among 1,024 bits, so a few of them beat a gather. */
    if (n_blocks <= 64) {
        __m512i table[32];
        int64_t n_pairs = (n_blocks + 3) / 4;
        for (int64_t part = 0; part < 2 * n_pairs; part++) {
            int64_t left = n_blocks - 2 * part;
            table[part] = _mm512_maskz_loadu_epi64(left > 1 ? 255 : left > 0 ? 15 : 0,
                                                   set + (left > 0 ? 64 * part : 0));
        }
        for (; i + 32 <= n; i += 32) {
            __m512i code = _mm512_loadu_si512(codes + i), at = _mm512_srli_epi16(code, 4);
            __m512i words = _mm512_permutex2var_epi16(table[0], at, table[1]);
            for (int64_t pair = 1; pair < n_pairs; pair++)
                words = _mm512_mask_mov_epi16(
                    words, _mm512_cmpge_epu16_mask(at, _mm512_set1_epi16((short)(64 * pair))),
                    _mm512_permutex2var_epi16(table[2 * pair], at, table[2 * pair + 1]));
            words = _mm512_srlv_epi16(words, _mm512_and_si512(code, _mm512_set1_epi16(15)));
            _mm256_storeu_si256((__m256i *)(flags + i),
                                _mm512_cvtepi16_epi8(_mm512_and_si512(words, _mm512_set1_epi16(1))));
        }
    }
#endif
#if defined(__AVX2__)
    for (; i + 8 <= n; i += 8) {
        __m256i code = _mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)(codes + i)));
        __m256i words = _mm256_i32gather_epi32((const int *)set, _mm256_srli_epi32(code, 5), 4);
        words = _mm256_srlv_epi32(words, _mm256_and_si256(code, _mm256_set1_epi32(31)));
        words = _mm256_and_si256(words, _mm256_set1_epi32(1));
        __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128(words),
                                         _mm256_extracti128_si256(words, 1));
        _mm_storel_epi64((__m128i *)(flags + i), _mm_packs_epi16(halves, halves));
    }
#endif
    return i;
}

#endif
