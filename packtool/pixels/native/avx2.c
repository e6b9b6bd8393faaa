/* The row steps in AVX2 with F16C. Only these functions are compiled for it, and only a CPU that has it calls them. */
#include "tile.h"

#if defined(__x86_64__) && defined(__GNUC__)
#include <cpuid.h>
#include <immintrin.h>
#include <string.h>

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

/* Eight outputs of a column filter. Each lane's four outputs find a pair of taps within one 16-byte load. */
typedef struct {
    int32_t starts[8]; /* two are used; the rest keep the vectors aligned */
    uint32_t mask[8];
    uint32_t weights[][8]; /* one vector for each pair of taps */
} Octet;

INLINE size_t octet_bytes(int taps) { return sizeof(Octet) + taps / 2 * sizeof(__m256i); }

AVX2 static int tabulate(Filter *filter, Scratch *scratch) {
    size_t count = padded(filter->count), bytes = octet_bytes(filter->taps);
    uint8_t *table = scratch_get(scratch, FILTER_TABLE, count / 8 * bytes);
    if (!table) return 0;
    __m256i pairs = _mm256_mullo_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), _mm256_set1_epi32(filter->taps / 2));
    for (size_t x = 0; x < count; x += 8) {
        Octet *octet = (Octet *)(table + x / 8 * bytes);
        __m256i first = load(filter->first + x);
        __m256i start = _mm256_min_epi32(_mm256_shuffle_epi32(first, 0x00), _mm256_shuffle_epi32(first, 0xff));
        __m256i offset = _mm256_sub_epi32(first, start);
        /* A strong reduction goes without a table. */
        if (_mm256_movemask_epi8(_mm256_cmpgt_epi32(offset, _mm256_set1_epi32(14)))) return 1;
        octet->starts[0] = _mm256_extract_epi32(start, 0);
        octet->starts[1] = _mm256_extract_epi32(start, 4);
        /* The bytes of each mask: offset, zero, offset + 1, zero. */
        store(octet->mask, _mm256_add_epi32(_mm256_or_si256(offset, _mm256_slli_epi32(offset, 16)),
                                            _mm256_set1_epi32((int)0x80018000)));
        for (int pair = 0; pair < filter->taps / 2; pair++)
            store(octet->weights[pair],
                  _mm256_i32gather_epi32((const int *)(filter->weights + x * filter->taps) + pair, pairs, 4));
    }
    filter->table = table;
    return 1;
}

/* Sixteen sums as whole levels, in the order that unpacking them in filter_rows undoes. */
INLINE __m256i to_levels(__m256i low, __m256i high, __m256i shift) {
    __m256i levels = _mm256_packus_epi32(_mm256_srav_epi32(low, shift), _mm256_srav_epi32(high, shift));
    return _mm256_min_epu16(levels, _mm256_set1_epi16(255));
}

INLINE __m256i sum_octet(const Octet *octet, int taps, const uint8_t *plane, __m256i sum) {
    const uint8_t *low = plane + octet->starts[0], *high = plane + octet->starts[1];
    for (int tap = 0; tap < taps; tap += 2) {
        __m256i pairs = _mm256_shuffle_epi8(load_lanes(low + tap, high + tap), load(octet->mask));
        sum = _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, load(octet->weights[tap / 2])));
    }
    return sum;
}

INLINE void filter_by_table(const Filter *filter, int taps, const uint8_t *planes, size_t pitch, int channels,
                            int16_t *out) {
    __m256i shift = _mm256_set1_epi32(filter->shift), half = _mm256_set1_epi32(1 << (filter->shift - 1));
    size_t bytes = octet_bytes(taps), count = filter->count;
    const uint8_t *table = filter->table;
    for (size_t x = 0; x < count; x += 16, table += 2 * bytes) {
        __m256i levels[3];
        for (int channel = 0; channel < channels; channel++)
            levels[channel] = to_levels(sum_octet((const Octet *)table, taps, planes + channel * pitch, half),
                                        sum_octet((const Octet *)(table + bytes), taps, planes + channel * pitch, half),
                                        shift);
        for (int channel = 0; channel < channels; channel++) store(out + channel * padded(count) + x, levels[channel]);
    }
}

/* Output x in the low lane and x + 4 in the high one, each as four partial sums of a long filter. */
INLINE __m256i sum_long(const Filter *filter, size_t x, const uint8_t *plane) {
    static const int16_t keep[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
    const int16_t *weights = filter->weights + x * filter->taps;
    const uint8_t *low = plane + filter->first[x], *high = plane + filter->first[x + 4];
    __m256i sum = _mm256_setzero_si256();
    for (int tap = 0; tap < filter->taps; tap += 8) {
        __m256i inputs = _mm256_unpacklo_epi8(load_lanes(low + tap, high + tap), _mm256_setzero_si256());
        if (filter->taps - tap < 8) inputs = _mm256_and_si256(inputs, load_twice(keep + 8 - (filter->taps - tap)));
        sum = _mm256_add_epi32(sum, _mm256_madd_epi16(inputs, load_lanes(weights + tap, weights + 4 * filter->taps + tap)));
    }
    return sum;
}

AVX2 static void filter_long(const Filter *filter, const uint8_t *plane, int16_t *out) {
    __m256i shift = _mm256_set1_epi32(filter->shift), half = _mm256_set1_epi32(1 << (filter->shift - 1));
    for (size_t x = 0; x < (size_t)filter->count; x += 16) {
        __m256i sums[2];
        for (size_t i = 0, at = x; i < 2; i++, at += 8) {
            __m256i front = _mm256_hadd_epi32(sum_long(filter, at, plane), sum_long(filter, at + 1, plane));
            __m256i back = _mm256_hadd_epi32(sum_long(filter, at + 2, plane), sum_long(filter, at + 3, plane));
            sums[i] = _mm256_add_epi32(_mm256_hadd_epi32(front, back), half);
        }
        store(out + x, to_levels(sums[0], sums[1], shift));
    }
}

AVX2 static void filter_columns(const Filter *filter, const uint8_t *planes, size_t pitch, int channels, int16_t *out) {
    if (!filter->table) {
        for (int channel = 0; channel < channels; channel++)
            filter_long(filter, planes + channel * pitch, out + channel * padded(filter->count));
    } else if (channels == 1) filter_by_table(filter, filter->taps, planes, pitch, 1, out);
    else if (filter->taps == 2) filter_by_table(filter, 2, planes, pitch, 3, out);
    else if (filter->taps == 4) filter_by_table(filter, 4, planes, pitch, 3, out);
    else if (filter->taps == 6) filter_by_table(filter, 6, planes, pitch, 3, out);
    else if (filter->taps == 8) filter_by_table(filter, 8, planes, pitch, 3, out);
    else filter_by_table(filter, filter->taps, planes, pitch, 3, out);
}

INLINE void blend_rows(const int16_t *const *restrict rows, const int16_t *restrict weights, int taps, int bits,
                       size_t count, uint8_t *restrict out) {
    __m256i shift = _mm256_set1_epi32(bits), half = _mm256_set1_epi32(1 << (bits - 1));
    for (size_t at = 0; at < count; at += 32) {
        __m256i sums[4] = {half, half, half, half};
        for (int tap = 0; tap < taps; tap += 2) {
            __m256i pair = _mm256_broadcastd_epi32(_mm_loadu_si32(weights + tap));
            for (int i = 0; i < 2; i++) {
                __m256i upper = load(rows[tap] + at + 16 * i), lower = load(rows[tap + 1] + at + 16 * i);
                sums[2 * i] = _mm256_add_epi32(sums[2 * i], _mm256_madd_epi16(_mm256_unpacklo_epi16(upper, lower), pair));
                sums[2 * i + 1] =
                    _mm256_add_epi32(sums[2 * i + 1], _mm256_madd_epi16(_mm256_unpackhi_epi16(upper, lower), pair));
            }
        }
        for (int i = 0; i < 4; i++) sums[i] = _mm256_srav_epi32(sums[i], shift);
        __m256i levels = _mm256_packus_epi16(_mm256_packs_epi32(sums[0], sums[1]), _mm256_packs_epi32(sums[2], sums[3]));
        store(out + at, _mm256_permutevar8x32_epi32(levels, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
    }
}

AVX2 static void filter_rows(const int16_t *const *rows, const int16_t *weights, int taps, int shift, size_t count,
                             uint8_t *out) {
    if (taps == 2) blend_rows(rows, weights, 2, shift, count, out);
    else if (taps == 4) blend_rows(rows, weights, 4, shift, count, out);
    else if (taps == 6) blend_rows(rows, weights, 6, shift, count, out);
    else blend_rows(rows, weights, taps, shift, count, out);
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

#define LOOP AVX2 __attribute__((noinline)) static
#include "avx2_tile.h"
#include "tile_ops.h"

/* Streaming stores are not ordered with others until a fence. */
AVX2 static void finish(void) { _mm_sfence(); }

const Path *avx2_path(void) {
    static const Path path = {"avx2", split, merge, reverse, tabulate, filter_columns,
                              filter_rows, normalize, widen, narrow, change_tile, blend, normalize_blended, finish};
    unsigned a, b, c, d;
    if (!__builtin_cpu_supports("avx2") || !__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_F16C)) return NULL;
    make_masks();
    return &path;
}
#else
const Path *avx2_path(void) { return NULL; }
#endif
