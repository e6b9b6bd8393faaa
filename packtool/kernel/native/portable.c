/* The row steps in plain C, for every CPU. The vector paths give the same bytes, and call these for short ends. */
#include <string.h>

#include "tile.h"

static void split(const uint8_t *pixels, int count, uint8_t *planes, size_t pitch) {
    for (size_t x = 0; x < (size_t)count; x++)
        for (int channel = 0; channel < 3; channel++) planes[channel * pitch + x] = pixels[3 * x + channel];
}

static void merge(const uint8_t *planes, size_t pitch, int count, uint8_t *pixels) {
    for (size_t x = 0; x < (size_t)count; x++)
        for (int channel = 0; channel < 3; channel++) pixels[3 * x + channel] = planes[channel * pitch + x];
}

static void reverse(const uint8_t *plane, int count, uint8_t *out) {
    for (int x = 0; x < count; x++) out[x] = plane[count - 1 - x];
}

static int tabulate(Filter *filter, Scratch *scratch) {
    (void)filter, (void)scratch;
    return 1;
}

static inline uint8_t to_level(int32_t sum, int shift) {
    int32_t level = (sum < 0 ? 0 : sum) >> shift;
    return (uint8_t)(level > 255 ? 255 : level);
}

static inline void filter_planes(const Filter *filter, int taps, const uint8_t *planes, size_t pitch, int channels,
                                 int16_t *out) {
    size_t count = filter->count, out_pitch = padded(count);
    int shift = filter->shift;
    for (size_t x = 0; x < count; x++) {
        const int16_t *weights = filter->weights + x * taps;
        const uint8_t *inputs = planes + filter->first[x];
        for (int channel = 0; channel < channels; channel++, inputs += pitch) {
            int32_t sum = 1 << (shift - 1);
            for (int tap = 0; tap < taps; tap++) sum += weights[tap] * inputs[tap];
            out[channel * out_pitch + x] = to_level(sum, shift);
        }
    }
}

static void filter_columns(const Filter *filter, const uint8_t *planes, size_t pitch, int channels, int16_t *out) {
    /* Constants let the compiler unroll the cases that a random crop meets. */
    if (channels == 3 && filter->taps == 2) filter_planes(filter, 2, planes, pitch, 3, out);
    else if (channels == 3 && filter->taps == 4) filter_planes(filter, 4, planes, pitch, 3, out);
    else filter_planes(filter, filter->taps, planes, pitch, channels, out);
}

static void filter_rows(const int16_t *const *rows, const int16_t *weights, int taps, int shift, size_t count,
                        uint8_t *out) {
    for (size_t at = 0; at < count; at += 32) {
        uint32_t sums[32]; /* a row's padding holds whatever an earlier image left, so its sums may wrap */
        for (int i = 0; i < 32; i++) sums[i] = 1 << (shift - 1);
        for (int tap = 0; tap < taps; tap++)
            for (int i = 0; i < 32; i++) sums[i] += (uint32_t)(weights[tap] * rows[tap][at + i]);
        for (int i = 0; i < 32; i++) out[at + i] = to_level((int32_t)sums[i], shift);
    }
}

static inline uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Drops `dropped` low bits, rounding half to even. */
static inline uint32_t round_off(uint32_t bits, int dropped) {
    return (bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

static inline uint16_t to_half(float value) {
    uint32_t sign = bits_of(value) >> 16 & 0x8000, size = bits_of(value) & 0x7fffffff;
    if (size >= bits_of(65536.0f)) return (uint16_t)(sign | (size > 0x7f800000 ? 0x7e00 : 0x7c00));
    /* Below 2 ** -14 halves are multiples of 2 ** -24, which is also the spacing of floats above one half. */
    if (size < 0x38800000) return (uint16_t)(sign | (bits_of(float_of(size) + 0.5f) - bits_of(0.5f)));
    return (uint16_t)(sign | round_off(size - (112u << 23), 13));
}

static inline float from_half(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, size = half & 0x7fff;
    if (size < 0x400) return float_of(sign | bits_of((float)size / 16777216.0f));
    return float_of(sign | ((size << 13) + ((size >= 0x7c00 ? 224u : 112u) << 23)));
}

static void widen(const void *halves, size_t count, float *out) {
    for (size_t at = 0; at < count; at++) out[at] = from_half(((const uint16_t *)halves)[at]);
}

static void narrow(const float *values, size_t count, Type type, int stream, void *out) {
    uint16_t *halves = out;
    (void)stream;
    if (type == FLOAT32) memcpy(out, values, count * sizeof(float));
    else if (type == FLOAT16)
        for (size_t at = 0; at < count; at++) halves[at] = to_half(values[at]);
    else
        for (size_t at = 0; at < count; at++) halves[at] = (uint16_t)round_off(bits_of(values[at]), 16);
}

static void normalize(const uint8_t *levels, size_t count, const Scaling *scaling, Type type, int stream, void *out) {
    (void)stream;
    if (type == UINT8) {
        memcpy(out, levels, count);
        return;
    }
    for (size_t at = 0; at < count; at += PATTERN) {
        size_t run = count - at < PATTERN ? count - at : PATTERN;
        float spare[PATTERN], *values = type == FLOAT32 ? (float *)out + at : spare;
        for (size_t i = 0; i < run; i++) values[i] = levels[at + i] * scaling->scale[i] + scaling->bias[i];
        if (type != FLOAT32) narrow(values, run, type, 0, (uint16_t *)out + at);
    }
}

static void enhance(const uint8_t *__restrict bases, uint8_t *__restrict levels, size_t count, float factor) {
    for (size_t at = 0; at < count; at++) levels[at] = enhanced(bases[at], levels[at], factor);
}

static void look_up(uint8_t *levels, size_t count, const uint8_t *table) {
    for (size_t at = 0; at < count; at++) levels[at] = table[levels[at]];
}

#if defined(__GNUC__)
#define INLINE __attribute__((always_inline)) static inline
#define LOOP __attribute__((noinline)) static
#else
#define INLINE static inline
#define LOOP static
#endif
#define VECTOR_BYTES 16
#include "compact_expand.h"
#include "compact_compress.h"
#include "tile_ops.h"
#include "band_rows.h"

static void filter_bands(const Filter *filter, const float *pixels, int channels, float *out) {
    size_t pitch = padded(filter->count);
    const float *weights = filter->table;
    for (size_t x = 0; x < (size_t)filter->count; x++) {
        for (int band = 0; band < channels; band += 4) {
            const float *inputs = pixels + (size_t)filter->first[x] * channels + band;
            float sums[4] = {0.0f, 0.0f, 0.0f, 0.0f};
            for (int tap = 0; tap < filter->length[x]; tap++, inputs += channels)
                for (int i = 0; i < 4; i++) sums[i] += weights[tap * pitch + x] * inputs[i];
            for (int i = 0; i < 4 && band + i < channels; i++) out[(band + i) * pitch + x] = sums[i];
        }
    }
}

static void stream_bytes(const uint8_t *bytes, size_t count, uint8_t *out) { memcpy(out, bytes, count); }

static void finish(void) {}

const Path portable_path = {"portable", split, merge, reverse, tabulate, filter_columns,
                            filter_rows, NULL, normalize, widen, narrow, change_tile,
                            change_by_tables, map_row, map_nearest, NULL, blend, NULL,
                            expand_compact, compress_compact, widen_bands, filter_bands, add_rows, NULL,
                            fill_ids, stream_bytes, finish, NULL};
