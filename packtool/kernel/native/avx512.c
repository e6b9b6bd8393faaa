/* The steps that gain from AVX-512 with VBMI: those of a resize, a tile's ops and the compact store's. The others are
   AVX2's, and so is any case that these don't take. Between the passes of a resize, levels lie in AVX2's order. */
#include "tile.h"

#if defined(__x86_64__) && defined(__GNUC__) && (defined(__clang__) || __GNUC__ >= 8)
#include <immintrin.h>
#include <stdlib.h>
#include <string.h>

#include "cpu_features.h"

#define AVX512 __attribute__((target("avx512f,avx512bw,avx512vl,avx512vbmi,avx512vnni,f16c")))
#define INLINE AVX512 __attribute__((always_inline)) static inline
#define LOOP AVX512 __attribute__((noinline)) static

enum { OF_AVX2, OF_GROUPS, OF_QUADS }; /* a filter's table */
static const Path *avx2;
static const __mmask64 FIRST_OF_TWO_BYTES = 0x5555555555555555, FIRST_OF_FOUR_BYTES = 0x1111111111111111;

/* Orders for shuffles. 64 RGB pixels to one channel; and the 32 levels in a vector to a byte each, or 16 to a word each. */
static uint8_t channel_order[3][64], byte_order[64];
static uint32_t level_order[2][16];

static void make_orders(void) {
    for (int at = 0; at < 192; at++) channel_order[at % 3][at / 3] = (uint8_t)at;
    for (int at = 0; at < 32; at++) level_order[at / 16][at % 16] = 2 * ((at & ~12) | (at & 4) << 1 | (at & 8) >> 1);
    for (int at = 0; at < 32; at++) byte_order[at] = (uint8_t)level_order[at / 16][at % 16];
}

INLINE __m512i load(const void *at) { return _mm512_loadu_si512(at); }
INLINE void store(void *at, __m512i value) { _mm512_storeu_si512(at, value); }
INLINE __m512i counting(void) { return _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15); }

INLINE int fills_cache_lines(const void *out, size_t count, Type type) {
    return ((uintptr_t)out | count * type_bytes(type)) % CACHE_LINE == 0;
}

/* Sixteen values, which are streamed or else stay in the cache. */
INLINE void put(void *out, size_t at, __m512 values, Type type, int stream) {
    if (type == FLOAT32) return stream ? _mm512_stream_ps((float *)out + at, values) : _mm512_storeu_ps((float *)out + at, values);
    __m512i bits = _mm512_castps_si512(values), odd = _mm512_and_si512(_mm512_srli_epi32(bits, 16), _mm512_set1_epi32(1));
    bits = _mm512_srli_epi32(_mm512_add_epi32(_mm512_add_epi32(bits, _mm512_set1_epi32(0x7fff)), odd), 16);
    __m256i halves = type == FLOAT16 ? _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT) : _mm512_cvtepi32_epi16(bits);
    __m256i *to = (__m256i *)((uint16_t *)out + at);
    stream ? _mm256_stream_si256(to, halves) : _mm256_storeu_si256(to, halves);
}

INLINE __m512 scaled_words(__m512i levels, __m512 scale, __m512 bias) {
    return _mm512_add_ps(_mm512_mul_ps(_mm512_cvtepi32_ps(levels), scale), bias);
}

INLINE __m512 scaled(const uint8_t *levels, __m512 scale, __m512 bias) {
    return scaled_words(_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)levels)), scale, bias);
}

AVX512 static void split(const uint8_t *pixels, int count, uint8_t *planes, size_t pitch) {
    if (count < 64) return avx2->split(pixels, count, planes, pitch);
    for (int x = 0; x < count; x += 64) {
        size_t at = x + 64 > count ? count - 64 : x; /* the last step overlaps the one before it */
        __m512i front = load(pixels + 3 * at), middle = load(pixels + 3 * at + 64), back = load(pixels + 3 * at + 128);
        for (int channel = 0; channel < 3; channel++) {
            __m512i order = load(channel_order[channel]), most = _mm512_permutex2var_epi8(front, order, middle);
            store(planes + channel * pitch + at,
                  _mm512_mask_permutexvar_epi8(most, _mm512_movepi8_mask(order), order, back));
        }
    }
}

/* Sixteen outputs of a column filter, which find each pair of their taps within one 64-byte load. */
typedef struct {
    int32_t start[16];      /* one is used; the rest keep the vectors aligned */
    uint16_t offsets[32];   /* of each output's first two taps */
    uint32_t weights[][16]; /* one vector for each pair of taps */
} Group;

/* Thirty-two outputs of a filter of two positive taps, in the order that they have between the passes. */
typedef struct {
    int32_t start[16];
    uint16_t offsets[2][32]; /* of each tap */
    int16_t shares[32];      /* as `between` takes them */
} Pairs;

INLINE size_t group_bytes(int taps) { return sizeof(Group) + taps / 2 * sizeof(__m512i); }

static inline int has_two_taps(const Filter *filter) {
    return filter->is_tent && filter->taps == 2 && filter->shift == 14;
}

/* The least of `count` firsts, which only rise or only fall. */
static inline int32_t least_of(const int32_t *first, int count) {
    return first[0] < first[count - 1] ? first[0] : first[count - 1];
}

/* Two vectors of words as one of 32 levels, which are not cut at 255. */
INLINE __m512i packed(__m512i front, __m512i back) {
    return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 4, 2, 6, 1, 5, 3, 7), _mm512_packus_epi32(front, back));
}

INLINE void tabulate_pairs(const Filter *filter, size_t x, Pairs *pairs) {
    const int32_t *first = filter->first + x;
    const int16_t *weights = filter->weights + 2 * x;
    pairs->start[0] = least_of(first, 32);
    __m512i start = _mm512_set1_epi32(pairs->start[0]);
    __m512i offsets = packed(_mm512_sub_epi32(load(first), start), _mm512_sub_epi32(load(first + 16), start));
    __m512i seconds = packed(_mm512_srli_epi32(load(weights), 16), _mm512_srli_epi32(load(weights + 32), 16));
    store(pairs->offsets[0], offsets);
    store(pairs->offsets[1], _mm512_add_epi16(offsets, _mm512_set1_epi16(1)));
    store(pairs->shares, _mm512_mullo_epi16(seconds, _mm512_set1_epi16(-2)));
}

INLINE void tabulate_group(const Filter *filter, size_t x, Group *group) {
    group->start[0] = least_of(filter->first + x, 16);
    for (int i = 0; i < 16; i++)
        for (int tap = 0; tap < 2; tap++)
            group->offsets[2 * i + tap] = (uint16_t)(filter->first[x + i] - group->start[0] + tap);
    __m512i places = _mm512_mullo_epi32(counting(), _mm512_set1_epi32(filter->taps / 2));
    for (int tap = 0; tap < filter->taps; tap += 2)
        store(group->weights[tap / 2], _mm512_i32gather_epi32(places, filter->weights + x * filter->taps + tap, 4));
}

/* Four outputs of a strong reduction, one in each lane. A 64-byte load has the next eight taps of them all. */
typedef struct {
    int32_t start[16];
    uint16_t offsets[32];
    int16_t weights[][32]; /* one vector for each eight taps */
} Quad;

static inline size_t quad_bytes(int taps) { return sizeof(Quad) + (taps + 7) / 8 * sizeof(__m512i); }

AVX512 static int tabulate_quads(Filter *filter, Scratch *scratch) {
    size_t count = padded(filter->count), bytes = quad_bytes(filter->taps);
    for (size_t x = 0; x < count; x += 4)
        if (abs(filter->first[x + 3] - filter->first[x]) > 56 || filter->taps < 10) return avx2->tabulate(filter, scratch);
    uint8_t *table = filter->table = scratch_get(scratch, FILTER_TABLE, count / 4 * bytes);
    if (!table) return 0;
    memset(table, 0, count / 4 * bytes);
    for (size_t x = 0; x < count; x++) {
        Quad *quad = (Quad *)(table + x / 4 * bytes);
        quad->start[0] = least_of(filter->first + x / 4 * 4, 4);
        for (int tap = 0; tap < 8; tap++) quad->offsets[x % 4 * 8 + tap] = (uint16_t)(filter->first[x] - quad->start[0] + tap);
        for (int tap = 0; tap < filter->taps; tap++) quad->weights[tap / 8][x % 4 * 8 + tap % 8] = filter->weights[x * filter->taps + tap];
    }
    filter->table_kind = OF_QUADS;
    return 1;
}

AVX512 static int tabulate(Filter *filter, Scratch *scratch) {
    size_t count = padded(filter->count), step = has_two_taps(filter) ? 32 : 16;
    size_t bytes = has_two_taps(filter) ? sizeof(Pairs) : group_bytes(filter->taps);
    for (size_t x = 0; x < count; x += step)
        if (abs(filter->first[x + step - 1] - filter->first[x]) > 62) return tabulate_quads(filter, scratch);
    uint8_t *table = filter->table = scratch_get(scratch, FILTER_TABLE, count / step * bytes);
    for (size_t x = 0; table && x < count; x += step, table += bytes) {
        if (has_two_taps(filter)) tabulate_pairs(filter, x, (Pairs *)table);
        else tabulate_group(filter, x, (Group *)table);
    }
    filter->table_kind = OF_GROUPS;
    return table != NULL;
}

/* As in avx2_resize.h: `share` is the second of two weights, times -2. */
INLINE __m512i between(__m512i first, __m512i second, __m512i share) {
    return _mm512_add_epi16(first, _mm512_mulhrs_epi16(_mm512_sub_epi16(first, second), share));
}

INLINE __m512i bytes_at(const uint16_t *offsets, __m512i inputs) {
    return _mm512_maskz_permutexvar_epi8(FIRST_OF_TWO_BYTES, load(offsets), inputs);
}

INLINE __m512i sum_group(const Group *group, int taps, const uint8_t *plane, int shift) {
    __m512i sum = _mm512_set1_epi32(1 << (shift - 1));
    for (int tap = 0; tap < taps; tap += 2)
        sum = _mm512_dpwssd_epi32(sum, bytes_at(group->offsets, load(plane + group->start[0] + tap)),
                                  load(group->weights[tap / 2]));
    return _mm512_srav_epi32(sum, _mm512_set1_epi32(shift));
}

/* Thirty-two outputs, from the table that has them. A `taps` of 0 stands for Pairs. */
INLINE __m512i sum_columns(const uint8_t *table, int taps, const uint8_t *plane, int shift) {
    if (!taps) {
        const Pairs *pairs = (const Pairs *)table;
        __m512i inputs = load(plane + pairs->start[0]);
        return between(bytes_at(pairs->offsets[0], inputs), bytes_at(pairs->offsets[1], inputs), load(pairs->shares));
    }
    __m512i front = sum_group((const Group *)table, taps, plane, shift);
    __m512i back = sum_group((const Group *)(table + group_bytes(taps)), taps, plane, shift);
    return _mm512_min_epu16(packed(front, back), _mm512_set1_epi16(255));
}

INLINE void filter_by_table(const Filter *filter, int taps, const uint8_t *planes, size_t pitch, int channels,
                            int16_t *out) {
    const uint8_t *table = filter->table;
    size_t count = padded(filter->count), bytes = taps ? 2 * group_bytes(taps) : sizeof(Pairs);
    int shift = filter->shift;
    for (size_t x = 0; x < count; x += 32, table += bytes) {
        __m512i levels[3];
        for (int channel = 0; channel < channels; channel++)
            levels[channel] = sum_columns(table, taps, planes + channel * pitch, shift);
        for (int channel = 0; channel < channels; channel++) store(out + channel * count + x, levels[channel]);
    }
}

/* From four vectors with four partial sums in each lane, to their sixteen sums in order. */
INLINE __m512i lane_sums(const __m512i parts[4]) {
    __m512i front = _mm512_add_epi32(_mm512_unpacklo_epi32(parts[0], parts[1]), _mm512_unpackhi_epi32(parts[0], parts[1]));
    __m512i back = _mm512_add_epi32(_mm512_unpacklo_epi32(parts[2], parts[3]), _mm512_unpackhi_epi32(parts[2], parts[3]));
    __m512i sums = _mm512_add_epi32(_mm512_unpacklo_epi64(front, back), _mm512_unpackhi_epi64(front, back));
    return _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), sums);
}

INLINE void filter_by_quads(const Filter *filter, const uint8_t *planes, size_t pitch, int channels, int16_t *out) {
    const uint8_t *table = filter->table;
    size_t count = padded(filter->count), bytes = quad_bytes(filter->taps);
    __m512i half = _mm512_set1_epi32(1 << (filter->shift - 1)), shift = _mm512_set1_epi32(filter->shift);
    for (size_t x = 0; x < count; x += 32) {
        __m512i levels[3][2];
        for (int sixteen = 0; sixteen < 2; sixteen++) {
            __m512i parts[3][4];
            for (int at = 0; at < 4; at++, table += bytes) {
                const Quad *quad = (const Quad *)table;
                for (int channel = 0; channel < channels; channel++) parts[channel][at] = _mm512_setzero_si512();
                for (int tap = 0; tap < filter->taps; tap += 8)
                    for (int channel = 0; channel < channels; channel++)
                        parts[channel][at] = _mm512_dpwssd_epi32(parts[channel][at], load(quad->weights[tap / 8]),
                                                                 bytes_at(quad->offsets, load(planes + channel * pitch + quad->start[0] + tap)));
            }
            for (int channel = 0; channel < channels; channel++)
                levels[channel][sixteen] = _mm512_srav_epi32(_mm512_add_epi32(lane_sums(parts[channel]), half), shift);
        }
        for (int channel = 0; channel < channels; channel++)
            store(out + channel * count + x, _mm512_min_epu16(packed(levels[channel][0], levels[channel][1]), _mm512_set1_epi16(255)));
    }
}

AVX512 static void filter_columns(const Filter *filter, const uint8_t *planes, size_t pitch, int channels,
                                  int16_t *out) {
    int taps = has_two_taps(filter) ? 0 : filter->taps;
    if (filter->table_kind == OF_AVX2) avx2->filter_columns(filter, planes, pitch, channels, out);
    else if (filter->table_kind == OF_QUADS && channels == 1) filter_by_quads(filter, planes, pitch, 1, out);
    else if (filter->table_kind == OF_QUADS) filter_by_quads(filter, planes, pitch, 3, out);
    else if (channels == 1) filter_by_table(filter, taps, planes, pitch, 1, out);
    else if (taps == 0) filter_by_table(filter, 0, planes, pitch, 3, out);
    else if (taps == 4) filter_by_table(filter, 4, planes, pitch, 3, out);
    else if (taps == 6) filter_by_table(filter, 6, planes, pitch, 3, out); /* this and the next are Lanczos's */
    else if (taps == 8) filter_by_table(filter, 8, planes, pitch, 3, out);
    else filter_by_table(filter, taps, planes, pitch, 3, out);
}

/* Thirty-two levels of the second pass, from 2 positive weights or from any 4, 6 or 8. */
INLINE __m512i sum_rows(const int16_t *const *rows, const int16_t *weights, int taps, size_t at) {
    if (taps == 2) return between(load(rows[0] + at), load(rows[1] + at), _mm512_set1_epi16((int16_t)(-2 * weights[1])));
    __m512i low = _mm512_set1_epi32(1 << 13), high = low;
    for (int tap = 0; tap < taps; tap += 2) {
        __m512i pair = _mm512_set1_epi32((int)((uint16_t)weights[tap] | (uint32_t)(uint16_t)weights[tap + 1] << 16));
        __m512i upper = load(rows[tap] + at), lower = load(rows[tap + 1] + at);
        low = _mm512_dpwssd_epi32(low, _mm512_unpacklo_epi16(upper, lower), pair);
        high = _mm512_dpwssd_epi32(high, _mm512_unpackhi_epi16(upper, lower), pair);
    }
    __m512i levels = _mm512_packus_epi32(_mm512_srai_epi32(low, 14), _mm512_srai_epi32(high, 14));
    return _mm512_min_epu16(levels, _mm512_set1_epi16(255));
}

INLINE void normalize_rows_as(const int16_t *const *given_rows, const int16_t *given_weights, int taps, size_t count,
                              const Canvas *canvas, Type type, uint8_t *out) {
    const int16_t *rows[8]; /* copies, which no store can change, stay in registers */
    int16_t weights[8];
    for (int tap = 0; tap < taps; tap++) rows[tap] = given_rows[tap], weights[tap] = given_weights[tap];
    size_t plane_values = (size_t)canvas->height * canvas->width;
    __m512i orders[2] = {load(level_order[0]), load(level_order[1])};
    for (int channel = 0, channels = canvas->channels; channel < channels; channel++) {
        const Scaling *scaling = &canvas->planes[channel];
        __m512 scale = _mm512_set1_ps(scaling->scale[0]), bias = _mm512_set1_ps(scaling->bias[0]);
        for (size_t x = 0; x < count; x += 32) {
            __m512i levels = sum_rows(rows, weights, taps, channel * padded(count) + x);
            if (type == UINT8) {
                __m256i bytes = _mm512_castsi512_si256(_mm512_permutexvar_epi8(load(byte_order), levels));
                _mm256_mask_storeu_epi8(out + channel * plane_values + x, count - x < 32 ? (1u << (count - x)) - 1 : ~0u, bytes);
            }
            for (int half = 0; type != UINT8 && half < 2; half++) {
                __m512i words = _mm512_maskz_permutexvar_epi8(FIRST_OF_FOUR_BYTES, orders[half], levels);
                put(out, channel * plane_values + x + 16 * half, scaled_words(words, scale, bias), type, 1);
            }
        }
    }
}

INLINE void normalize_rows_by_taps(const int16_t *const *rows, const int16_t *weights, int taps, size_t count,
                                   const Canvas *canvas, Type type, uint8_t *out) {
    if (taps == 2) normalize_rows_as(rows, weights, 2, count, canvas, type, out);
    else if (taps == 4) normalize_rows_as(rows, weights, 4, count, canvas, type, out);
    else if (taps == 6) normalize_rows_as(rows, weights, 6, count, canvas, type, out);
    else normalize_rows_as(rows, weights, 8, count, canvas, type, out);
}

AVX512 static int normalize_rows(const int16_t *const *rows, const int16_t *weights, int taps, int shift, size_t count,
                                 const Canvas *canvas, uint8_t *out) {
    Type type = canvas->type;
    int fills_vectors = (count | canvas->width) % 32 == 0 && (uintptr_t)out % CACHE_LINE == 0;
    int has_two = taps == 2 && weights[0] >= 0 && weights[1] >= 0;
    if ((type == UINT8 ? canvas->stream : !canvas->stream || !fills_vectors) || shift != 14 ||
        !(has_two || taps == 4 || taps == 6 || taps == 8))
        return avx2->normalize_rows(rows, weights, taps, shift, count, canvas, out);
    if (type == FLOAT32) normalize_rows_by_taps(rows, weights, taps, count, canvas, FLOAT32, out);
    else if (type == FLOAT16) normalize_rows_by_taps(rows, weights, taps, count, canvas, FLOAT16, out);
    else if (type == UINT8) normalize_rows_by_taps(rows, weights, taps, count, canvas, UINT8, out);
    else normalize_rows_by_taps(rows, weights, taps, count, canvas, BFLOAT16, out);
    return 1;
}

INLINE void normalize_as(const uint8_t *levels, size_t count, const Scaling *scaling, Type type, void *out) {
    __m512 scale[3], bias[3]; /* the pattern repeats every three values, so each vector begins one further on in it */
    for (int i = 0; i < 3; i++) scale[i] = _mm512_loadu_ps(scaling->scale + i), bias[i] = _mm512_loadu_ps(scaling->bias + i);
    for (size_t at = 0; at < count;)
        for (int i = 0; i < 3 && at < count; i++, at += 16) put(out, at, scaled(levels + at, scale[i], bias[i]), type, 1);
}

AVX512 static void normalize(const uint8_t *levels, size_t count, const Scaling *scaling, Type type, int stream, void *out) {
    if (type == UINT8 || !stream || !fills_cache_lines(out, count, type)) avx2->normalize(levels, count, scaling, type, stream, out);
    else if (type == FLOAT32) normalize_as(levels, count, scaling, FLOAT32, out);
    else normalize_as(levels, count, scaling, type, out);
}

#define HAS_QUICK_LOOK_UP
AVX512 static void look_up(uint8_t *levels, size_t count, const uint8_t *table) {
    __m512i parts[4] = {load(table), load(table + 64), load(table + 128), load(table + 192)};
    size_t at = 0;
    for (; at + 64 <= count; at += 64) {
        __m512i given = load(levels + at), dark = _mm512_permutex2var_epi8(parts[0], given, parts[1]);
        store(levels + at, _mm512_mask_blend_epi8(_mm512_movepi8_mask(given), dark, _mm512_permutex2var_epi8(parts[2], given, parts[3])));
    }
    for (; at < count; at++) levels[at] = table[levels[at]];
}

#define VECTOR_BYTES 64
#define HAS_WARP_BY_PERMUTES
#include "avx2_warp.h"
#include "x86_lanes.h"
#include "x86_color.h"
#include "x86_filter.h"
#include "x86_hsv.h"
#include "tile_ops.h"
#include "x86_jitter.h"
#include "avx512_small.h"
#include "compact_expand.h"
#include "compact_compress.h"

const Path *avx512_path(void) {
    static Path path;
    if (!(avx2 = avx2_path()) || !cpu_has(ZMM_STATE, bit_AVX512F | bit_AVX512BW | bit_AVX512VL, bit_AVX512VBMI | bit_AVX512VNNI))
        return NULL;
    make_orders();
    path = *avx2;
    path.name = "avx512";
    path.split = split, path.tabulate = tabulate, path.filter_columns = filter_columns;
    path.normalize_rows = normalize_rows, path.change_tile = change_tile, path.change_by_tables = change_by_tables;
    path.map_row = map_row, path.map_nearest = map_nearest, path.write_jittered = write_jittered, path.blend = blend;
    path.normalize = normalize, path.write_small = write_small;
    path.expand_compact = expand_compact, path.compress_compact = compress_compact;
    return &path;
}
#else
const Path *avx512_path(void) { return NULL; }
#endif
