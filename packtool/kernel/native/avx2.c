/* The row steps in AVX2 with F16C. Only these functions are compiled for it, and only a CPU that has it calls them. */
#include "tile.h"

#if defined(__x86_64__) && defined(__GNUC__)
#include <immintrin.h>
#include <string.h>

#include "cpu_features.h"

#define AVX2 __attribute__((target("avx2,f16c")))
#define INLINE AVX2 __attribute__((always_inline)) static inline

INLINE __m256i load(const void *at) { return _mm256_loadu_si256(at); }
INLINE void store(void *at, __m256i value) { _mm256_storeu_si256(at, value); }
INLINE __m256i load_twice(const void *at) { return _mm256_broadcastsi128_si256(_mm_loadu_si128(at)); }

INLINE __m256i load_lanes(const void *low, const void *high) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128(low)), _mm_loadu_si128(high), 1);
}

/* Sixteen RGB pixels are three 16-byte parts. These byte shuffles take [channel][part] to and from a plane. */
static int8_t split_masks[3][3][16], merge_masks[3][3][16];

static void make_masks(void) {
    memset(split_masks, -1, sizeof split_masks);
    memset(merge_masks, -1, sizeof merge_masks);
    for (int at = 0; at < 48; at++) {
        split_masks[at % 3][at / 16][at / 3] = (int8_t)(at % 16);
        merge_masks[at / 16][at % 3][at % 16] = (int8_t)(at / 3);
    }
}

INLINE __m256i pick(const __m256i from[3], int8_t masks[3][16]) {
    return _mm256_or_si256(_mm256_or_si256(_mm256_shuffle_epi8(from[0], load_twice(masks[0])),
                                           _mm256_shuffle_epi8(from[1], load_twice(masks[1]))),
                           _mm256_shuffle_epi8(from[2], load_twice(masks[2])));
}

/* Steps of 32 over `count`. The last step overlaps the one before it, so nothing outside the row is touched. */
INLINE size_t step_at(int x, int count) { return x + 32 > count ? count - 32 : x; }

AVX2 static void split(const uint8_t *pixels, int count, uint8_t *planes, size_t pitch) {
    if (count < 32) return portable_path.split(pixels, count, planes, pitch);
    for (int x = 0; x < count; x += 32) {
        size_t at = step_at(x, count);
        const uint8_t *from = pixels + 3 * at;
        __m256i parts[3] = {load_lanes(from, from + 48), load_lanes(from + 16, from + 64),
                            load_lanes(from + 32, from + 80)};
        for (int channel = 0; channel < 3; channel++)
            store(planes + channel * pitch + at, pick(parts, split_masks[channel]));
    }
}

AVX2 static void merge(const uint8_t *planes, size_t pitch, int count, uint8_t *pixels) {
    if (count < 32) return portable_path.merge(planes, pitch, count, pixels);
    for (int x = 0; x < count; x += 32) {
        size_t at = step_at(x, count);
        __m256i channels[3] = {load(planes + at), load(planes + pitch + at), load(planes + 2 * pitch + at)};
        for (int part = 0; part < 3; part++) {
            __m256i both = pick(channels, merge_masks[part]);
            _mm_storeu_si128((__m128i *)(pixels + 3 * at + 16 * part), _mm256_castsi256_si128(both));
            _mm_storeu_si128((__m128i *)(pixels + 3 * at + 16 * part + 48), _mm256_extracti128_si256(both, 1));
        }
    }
}

AVX2 static void reverse(const uint8_t *plane, int count, uint8_t *out) {
    static const int8_t backwards[16] = {15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0};
    if (count < 32) return portable_path.reverse(plane, count, out);
    for (int x = 0; x < count; x += 32) {
        size_t at = step_at(x, count);
        const uint8_t *from = plane + count - 32 - at;
        store(out + at, _mm256_shuffle_epi8(load_lanes(from + 16, from), load_twice(backwards)));
    }
}

INLINE __m128i to_bfloat(__m256 values) {
    __m256i bits = _mm256_castps_si256(values);
    __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    bits = _mm256_srli_epi32(_mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7fff)), odd), 16);
    return _mm_packus_epi32(_mm256_castsi256_si128(bits), _mm256_extracti128_si256(bits, 1));
}

/* Streaming stores pay only where they do. */
INLINE int fills_cache_lines(const void *out, size_t count, Type type) {
    return ((uintptr_t)out | count * type_bytes(type)) % CACHE_LINE == 0;
}

INLINE void put(void *out, size_t at, __m256 values, Type type, int stream) {
    if (type == FLOAT32) return stream ? _mm256_stream_ps((float *)out + at, values) : _mm256_storeu_ps((float *)out + at, values);
    __m128i halves = type == FLOAT16 ? _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT) : to_bfloat(values);
    __m128i *to = (__m128i *)((uint16_t *)out + at);
    stream ? _mm_stream_si128(to, halves) : _mm_storeu_si128(to, halves);
}

INLINE __m256 scaled(const uint8_t *levels, __m256 scale, __m256 bias) {
    __m256 values = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)levels)));
    return _mm256_add_ps(_mm256_mul_ps(values, scale), bias);
}

INLINE void normalize_as(const uint8_t *levels, size_t count, const Scaling *scaling, Type type, int stream, void *out) {
    __m256 scale[3], bias[3];
    for (int i = 0; i < 3; i++) {
        scale[i] = _mm256_loadu_ps(scaling->scale + 8 * i);
        bias[i] = _mm256_loadu_ps(scaling->bias + 8 * i);
    }
    size_t at = 0;
    for (; at + PATTERN <= count; at += PATTERN)
        for (int i = 0; i < 3; i++) put(out, at + 8 * i, scaled(levels + at + 8 * i, scale[i], bias[i]), type, stream);
    for (int i = 0; i < 2 && at + 8 <= count; i++, at += 8)
        put(out, at, scaled(levels + at, scale[i], bias[i]), type, stream);
    if (at < count) {
        size_t last = count - 8, phase = last % 3; /* the pattern repeats every three values */
        put(out, last, scaled(levels + last, _mm256_loadu_ps(scaling->scale + phase), _mm256_loadu_ps(scaling->bias + phase)),
            type, 0);
    }
}

AVX2 static void normalize(const uint8_t *levels, size_t count, const Scaling *scaling, Type type, int stream, void *out) {
    if (type == UINT8 && stream && ((uintptr_t)out | count) % 32 == 0) {
        for (size_t at = 0; at < count; at += 32) _mm256_stream_si256((__m256i *)((uint8_t *)out + at), load(levels + at));
        return;
    }
    if (type == UINT8 || count < 8) return portable_path.normalize(levels, count, scaling, type, 0, out);
    if (stream && fills_cache_lines(out, count, type)) {
        if (type == FLOAT32) normalize_as(levels, count, scaling, FLOAT32, 1, out);
        else if (type == FLOAT16) normalize_as(levels, count, scaling, FLOAT16, 1, out);
        else normalize_as(levels, count, scaling, BFLOAT16, 1, out);
    } else if (type == FLOAT32) normalize_as(levels, count, scaling, FLOAT32, 0, out);
    else if (type == FLOAT16) normalize_as(levels, count, scaling, FLOAT16, 0, out);
    else normalize_as(levels, count, scaling, BFLOAT16, 0, out);
}

AVX2 static void widen(const void *halves, size_t count, float *out) {
    const uint16_t *from = halves;
    size_t at = 0;
    for (; at + 8 <= count; at += 8) _mm256_storeu_ps(out + at, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(from + at))));
    portable_path.widen(from + at, count - at, out + at);
}

AVX2 static void narrow(const float *values, size_t count, Type type, int stream, void *out) {
    size_t at = 0;
    stream = stream && fills_cache_lines(out, count, type);
    for (; at + 8 <= count; at += 8) put(out, at, _mm256_loadu_ps(values + at), type, stream);
    if (at < count) portable_path.narrow(values + at, count - at, type, 0, (uint8_t *)out + at * type_bytes(type));
}

INLINE void blend_as(const uint8_t *own, const uint8_t *other, size_t count, float own_share, const Scaling *scaling,
                     Type type, int stream, void *out) {
    __m256 share = _mm256_set1_ps(own_share), rest = _mm256_set1_ps(1.0f - own_share);
    __m256 scale = _mm256_set1_ps(scaling->scale[0]), bias = _mm256_set1_ps(scaling->bias[0]);
    for (size_t at = 0; at < count; at += 8) {
        __m256 first = scaled(own + at, scale, bias), second = scaled(other + at, scale, bias);
        put(out, at, _mm256_add_ps(_mm256_mul_ps(first, share), _mm256_mul_ps(second, rest)), type, stream);
    }
}

/* normalize, blend and narrow in one loop, which then waits only for the memory. */
AVX2 static int normalize_blended(const uint8_t *own, const uint8_t *other, size_t count, float own_share,
                                  const Scaling *scaling, Type type, int stream, void *out) {
    if (count % 8) return 0;
    stream = stream && fills_cache_lines(out, count, type);
    if (type == FLOAT32 && stream) blend_as(own, other, count, own_share, scaling, FLOAT32, 1, out);
    else blend_as(own, other, count, own_share, scaling, type, stream, out);
    return 1;
}

/* No compiler makes vectors of this. A byte shuffle looks among 16 entries, and gives 0 for a negative index. So with
   16 less each time, a level finds its entry in its own part of the table's half and in each part before that. Each
   part is stored XORed with the one before it, and the XOR of all that a level finds is its own entry. */
AVX2 static void look_up(uint8_t *levels, size_t count, const uint8_t *table) {
    __m256i parts[16];
    for (int part = 0; part < 16; part++) {
        parts[part] = load_twice(table + 16 * part);
        if (part % 8) parts[part] = _mm256_xor_si256(parts[part], load_twice(table + 16 * (part - 1)));
    }
    size_t at = 0;
    for (; at + 32 <= count; at += 32) {
        __m256i given = load(levels + at), index = _mm256_and_si256(given, _mm256_set1_epi8(127));
        __m256i dark = _mm256_setzero_si256(), bright = dark;
        for (int part = 0; part < 8; part++, index = _mm256_sub_epi8(index, _mm256_set1_epi8(16))) {
            dark = _mm256_xor_si256(dark, _mm256_shuffle_epi8(parts[part], index));
            bright = _mm256_xor_si256(bright, _mm256_shuffle_epi8(parts[8 + part], index));
        }
        store(levels + at, _mm256_blendv_epi8(dark, bright, given));
    }
    for (; at < count; at++) levels[at] = table[levels[at]];
}

#define LOOP AVX2 __attribute__((noinline)) static
#include "avx2_resize.h"
#include "avx2_warp.h"
#define VECTOR_BYTES 32
#include "x86_lanes.h"
#include "x86_color.h"
#include "x86_filter.h"
#include "compact_expand.h"
#include "compact_compress.h"
#include "x86_hsv.h"
#include "tile_ops.h"
#include "x86_jitter.h"
#include "band_rows.h"
#include "avx2_bands.h"

/* Streaming stores are not ordered with others until a fence. */
AVX2 static void finish(void) { _mm_sfence(); }

const Path *avx2_path(void) {
    static const Path path = {"avx2", split, merge, reverse, tabulate, filter_columns,
                              filter_rows, normalize_rows, normalize, widen, narrow, change_tile,
                              change_by_tables, map_row, map_nearest, write_jittered,
                              blend, normalize_blended, expand_compact, compress_compact, widen_bands, filter_bands,
                              add_rows, stream_rows, fill_ids, stream_bytes, finish, NULL};
    if (!cpu_has(YMM_STATE, bit_AVX2, 0)) return NULL;
    make_masks();
    return &path;
}
#else
const Path *avx2_path(void) { return NULL; }
#endif
