/* Vectors of floats or doubles, for sums that stay in registers. */
#pragma once
#include "vectors.h"

/* The loops are specialised by inlining them with literal arguments, more often than GCC would. */
#if !defined(__SANITIZE_ADDRESS__)
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
#endif

/* How the summed items are stored. The 16-bit ones are summed as floats. */
enum { TM_DOUBLES, TM_FLOATS, TM_BFLOATS, TM_HALVES };

#if defined(__AVX512VL__)
#define TM_HAS_MASKS 1
#define TM_MASK(nbytes) ((__mmask8)(0xFF >> (8 - (nbytes) / 4)))
#else
#define TM_HAS_MASKS 0
#endif

#if defined(__x86_64__) && !defined(__F16C__)
#define TM_HAS_HALVES 0
#else
#define TM_HAS_HALVES 1
#endif

/* These fill or store `nbytes` of a vector. Without TM_HAS_MASKS, that must be all of it. */
TM_INLINE tm_vector tm_load_sum(const char *from, int nbytes, int kind) {
#if TM_HAS_MASKS
    if (kind <= TM_FLOATS) return _mm256_maskz_loadu_epi32(TM_MASK(nbytes), from);
    __m128i narrow = _mm_maskz_loadu_epi16(TM_MASK(nbytes), from);
#elif defined(__AVX2__)
    if (kind <= TM_FLOATS) return tm_load(from);
    __m128i narrow = _mm_loadu_si128((const void *)from);
#else
    if (kind <= TM_FLOATS) return tm_load(from);
#endif
#if defined(__AVX2__)
    return kind == TM_BFLOATS ? _mm256_slli_epi32(_mm256_cvtepu16_epi32(narrow), 16)
                              : (tm_vector)_mm256_cvtph_ps(narrow);
#elif defined(__x86_64__)
    return _mm_unpacklo_epi16(_mm_setzero_si128(), _mm_loadl_epi64((const void *)from));
#else
    uint16x4_t narrow = vld1_u16((const uint16_t *)from);
    return kind == TM_BFLOATS ? (tm_vector)vshll_n_u16(narrow, 16)
                              : (tm_vector)vcvt_f32_f16(vreinterpret_f16_u16(narrow));
#endif
}

TM_INLINE void tm_store_sum(char *to, int nbytes, tm_vector sum) {
#if TM_HAS_MASKS
    _mm256_mask_storeu_epi32(to, TM_MASK(nbytes), sum);
#else
    tm_store(to, sum);
#endif
}

TM_INLINE tm_vector tm_add(tm_vector a, tm_vector b, int kind) {
    typedef float floats __attribute__((vector_size(sizeof(tm_vector))));
    typedef double doubles __attribute__((vector_size(sizeof(tm_vector))));
    return kind == TM_DOUBLES ? (tm_vector)((doubles)a + (doubles)b)
                              : (tm_vector)((floats)a + (floats)b);
}
