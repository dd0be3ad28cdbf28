/* One vector type and the few operations on it that a compiler will not find by itself. */
#pragma once
#include <stdint.h>
#include <string.h>

#define TM_INLINE static inline __attribute__((always_inline))

#if defined(__x86_64__)
#include <immintrin.h>

#if defined(__AVX2__)
typedef __m256i tm_vector;
#define TM_INTRINSIC(name) _mm256_##name
#define TM_WHOLE(name) _mm256_##name##_si256
#else
typedef __m128i tm_vector;
#define TM_INTRINSIC(name) _mm_##name
#define TM_WHOLE(name) _mm_##name##_si128
#endif

TM_INLINE tm_vector tm_load(const char *from) { return TM_WHOLE(loadu)((const void *)from); }
TM_INLINE void tm_store(char *to, tm_vector v) { TM_WHOLE(storeu)((void *)to, v); }

/* Stores that bypass the cache. Each needs `to` aligned to its size. */
TM_INLINE void tm_stream(char *to, tm_vector v) { TM_WHOLE(stream)((void *)to, v); }
TM_INLINE void tm_stream16(char *to, const char *from) {
    _mm_stream_si128((void *)to, _mm_loadu_si128((const void *)from));
}
TM_INLINE void tm_stream4(char *to, const char *from) {
    int word;
    memcpy(&word, from, 4);
    _mm_stream_si32((int *)to, word);
}
TM_INLINE void tm_finish_streaming(void) { _mm_sfence(); }

/* Interleaves the low or the high items of each 16-byte lane. */
#define TM_ZIP(half, a, b, size)                             \
    ((size) == 1   ? TM_INTRINSIC(unpack##half##_epi8)(a, b)  \
     : (size) == 2 ? TM_INTRINSIC(unpack##half##_epi16)(a, b) \
     : (size) == 4 ? TM_INTRINSIC(unpack##half##_epi32)(a, b) \
                   : TM_INTRINSIC(unpack##half##_epi64)(a, b))
#define TM_ZIP_LOW(a, b, size) TM_ZIP(lo, a, b, size)
#define TM_ZIP_HIGH(a, b, size) TM_ZIP(hi, a, b, size)

/* The control register, and its bits for the rounding mode and for flushing subnormals. */
TM_INLINE uint64_t tm_float_mode(void) { return _mm_getcsr(); }
TM_INLINE void tm_set_float_mode(uint64_t mode) { _mm_setcsr(mode); }
#define TM_NON_IEEE_MODES 0xE040

#elif defined(__aarch64__)
#include <arm_neon.h>

typedef uint8x16_t tm_vector;

TM_INLINE tm_vector tm_load(const char *from) { return vld1q_u8((const uint8_t *)from); }
TM_INLINE void tm_store(char *to, tm_vector v) { vst1q_u8((uint8_t *)to, v); }

/* Arm cores notice whole-line writes themselves, so these are plain stores. */
TM_INLINE void tm_stream(char *to, tm_vector v) { tm_store(to, v); }
TM_INLINE void tm_stream16(char *to, const char *from) { memcpy(to, from, 16); }
TM_INLINE void tm_stream4(char *to, const char *from) { memcpy(to, from, 4); }
TM_INLINE void tm_finish_streaming(void) {}

#define TM_ZIP(half, a, b, size)                                                     \
    ((size) == 1   ? vzip##half##q_u8(a, b)                                           \
     : (size) == 2 ? (tm_vector)vzip##half##q_u16((uint16x8_t)(a), (uint16x8_t)(b)) \
     : (size) == 4 ? (tm_vector)vzip##half##q_u32((uint32x4_t)(a), (uint32x4_t)(b)) \
                   : (tm_vector)vzip##half##q_u64((uint64x2_t)(a), (uint64x2_t)(b)))
#define TM_ZIP_LOW(a, b, size) TM_ZIP(1, a, b, size)
#define TM_ZIP_HIGH(a, b, size) TM_ZIP(2, a, b, size)

TM_INLINE uint64_t tm_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
TM_INLINE void tm_set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#define TM_NON_IEEE_MODES 0x3C80000

#else
#error "tensormove supports x86-64 and 64-bit Arm"
#endif

#define TM_VECTOR ((int64_t)sizeof(tm_vector))

/* Copies 64 bytes by the widest moves that there are. */
TM_INLINE void tm_copy_line(char *to, const char *from) {
#if defined(__AVX512F__)
    _mm512_storeu_si512(to, _mm512_loadu_si512(from));
#else
    for (int at = 0; at < 64; at += TM_VECTOR) tm_store(to + at, tm_load(from + at));
#endif
}

TM_INLINE void tm_prefetch(const char *address) { __builtin_prefetch(address, 0, 3); }

/* Transposes TM_VECTOR / size rows of 16 bytes, starting `offset` bytes into each, to
 * 16 / size vectors `pitch` bytes apart. `size` must be a constant. */
TM_INLINE void tm_transpose(char *to, int64_t pitch, char *const *rows, int64_t offset, int size) {
    const int count = 16 / size;
    tm_vector v[16], zipped[16];
#pragma GCC unroll 16
    for (int i = 0; i < count; i++)
#if defined(__AVX2__)
        v[i] = _mm256_loadu2_m128i((void *)(rows[i + count] + offset), (void *)(rows[i] + offset));
#else
        v[i] = tm_load(rows[i] + offset);
#endif
#pragma GCC unroll 4
    for (int round = 1; round < count; round *= 2) {
#pragma GCC unroll 8
        for (int i = 0; i < count / 2; i++) {
            zipped[2 * i] = TM_ZIP_LOW(v[i], v[i + count / 2], size);
            zipped[2 * i + 1] = TM_ZIP_HIGH(v[i], v[i + count / 2], size);
        }
#pragma GCC unroll 16
        for (int i = 0; i < count; i++) v[i] = zipped[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < count; i++) tm_store(to + i * pitch, v[i]);
}

/* Hardware float16 conversion of as many whole vectors as there are. Returns the count done. */
TM_INLINE int64_t tm_widen_halves(float *to, const uint16_t *from, int64_t count) {
    int64_t i = 0;
#if defined(__F16C__)
    for (; i + 8 <= count; i += 8)
        _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(from + i))));
#elif defined(__aarch64__)
    for (; i + 4 <= count; i += 4)
        vst1q_f32(to + i, vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from + i))));
#endif
    return i;
}

TM_INLINE int64_t tm_narrow_halves(uint16_t *to, const float *from, int64_t count) {
    int64_t i = 0;
#if defined(__F16C__)
    for (; i + 8 <= count; i += 8)
        _mm_storeu_si128((void *)(to + i),
                         _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
    for (; i + 4 <= count; i += 4)
        vst1_u16(to + i, vreinterpret_u16_f16(vcvt_f16_f32(vld1q_f32(from + i))));
#endif
    return i;
}
