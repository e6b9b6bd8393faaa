/* The row steps in NEON, which every aarch64 CPU has. The loops over tiles and compact blocks are the portable path's,
   since a compiler for aarch64 makes NEON of those already. */
#include "kernel.h"

#if defined(__aarch64__) && defined(__GNUC__)
#include <arm_neon.h>

#define INLINE __attribute__((always_inline)) static inline

/* Steps of 16 over `count`. The last step overlaps the one before it, so nothing outside the row is touched. */
INLINE size_t step_at(int x, int count) { return x + 16 > count ? count - 16 : x; }

static void split(const uint8_t *pixels, int count, uint8_t *planes, size_t pitch) {
    if (count < 16) return portable_path.split(pixels, count, planes, pitch);
    for (int x = 0; x < count; x += 16) {
        size_t at = step_at(x, count);
        uint8x16x3_t channels = vld3q_u8(pixels + 3 * at);
        for (int channel = 0; channel < 3; channel++) vst1q_u8(planes + channel * pitch + at, channels.val[channel]);
    }
}

static void merge(const uint8_t *planes, size_t pitch, int count, uint8_t *pixels) {
    if (count < 16) return portable_path.merge(planes, pitch, count, pixels);
    for (int x = 0; x < count; x += 16) {
        size_t at = step_at(x, count);
        uint8x16x3_t channels = {{vld1q_u8(planes + at), vld1q_u8(planes + pitch + at), vld1q_u8(planes + 2 * pitch + at)}};
        vst3q_u8(pixels + 3 * at, channels);
    }
}

static void reverse(const uint8_t *plane, int count, uint8_t *out) {
    if (count < 16) return portable_path.reverse(plane, count, out);
    for (int x = 0; x < count; x += 16) {
        size_t at = step_at(x, count);
        uint8x16_t halves = vrev64q_u8(vld1q_u8(plane + count - 16 - at));
        vst1q_u8(out + at, vextq_u8(halves, halves, 8));
    }
}

/* Eight outputs of a column filter, which find all their taps among the 32 inputs from `start` on. */
typedef struct {
    int64_t start;
    uint8_t offsets[8];
    int16_t weights[][8]; /* one vector for each tap */
} Octet;

INLINE size_t octet_bytes(int taps) { return sizeof(Octet) + taps * sizeof(int16x8_t); }

static int tabulate(Filter *filter, Scratch *scratch) {
    size_t count = padded(filter->count), bytes = octet_bytes(filter->longest);
    uint8_t *table = scratch_get(scratch, FILTER_TABLE, count / 8 * bytes);
    if (!table) return 0;
    for (size_t x = 0; x < count; x += 8) {
        Octet *octet = (Octet *)(table + x / 8 * bytes);
        const int32_t *first = filter->first + x;
        octet->start = first[0] < first[7] ? first[0] : first[7];
        for (int i = 0; i < 8; i++) {
            if (first[i] - octet->start + filter->longest > 32) return 1; /* a strong reduction goes without a table */
            octet->offsets[i] = (uint8_t)(first[i] - octet->start);
            for (int tap = 0; tap < filter->longest; tap++)
                octet->weights[tap][i] = filter->weights[(x + i) * filter->taps + tap];
        }
    }
    filter->table = table;
    return 1;
}

/* Eight sums, rounded to whole levels. */
INLINE uint8x8_t to_levels(int32x4_t low, int32x4_t high, int shift) {
    int32x4_t right = vdupq_n_s32(-shift);
    return vqmovn_u16(vcombine_u16(vqmovun_s32(vrshlq_s32(low, right)), vqmovun_s32(vrshlq_s32(high, right))));
}

INLINE int16x8_t widened(uint8x8_t levels) { return vreinterpretq_s16_u16(vmovl_u8(levels)); }

INLINE void filter_by_table(const Filter *filter, int taps, const uint8_t *plane, int16_t *out) {
    const uint8_t *table = filter->table;
    for (int x = 0, count = filter->count, shift = filter->shift; x < count; x += 8, table += octet_bytes(taps)) {
        const Octet *octet = (const Octet *)table;
        uint8x16x2_t inputs = {{vld1q_u8(plane + octet->start), vld1q_u8(plane + octet->start + 16)}};
        int32x4_t low = vdupq_n_s32(0), high = low;
        for (int tap = 0; tap < taps; tap++) {
            int16x8_t levels = widened(vqtbl2_u8(inputs, vadd_u8(vld1_u8(octet->offsets), vdup_n_u8((uint8_t)tap))));
            int16x8_t weights = vld1q_s16(octet->weights[tap]);
            low = vmlal_s16(low, vget_low_s16(levels), vget_low_s16(weights));
            high = vmlal_high_s16(high, levels, weights);
        }
        vst1q_s16(out + x, widened(to_levels(low, high, shift)));
    }
}

/* One output of a long filter, as four partial sums. */
INLINE int32x4_t sum_long(const Filter *filter, size_t x, const uint8_t *plane) {
    static const int16_t keep[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
    int32x4_t sums = vdupq_n_s32(0);
    for (int tap = 0; tap < filter->taps; tap += 8) {
        int16x8_t levels = widened(vld1_u8(plane + filter->first[x] + tap));
        int16x8_t weights = vld1q_s16(filter->weights + x * filter->taps + tap);
        if (filter->taps - tap < 8) weights = vandq_s16(weights, vld1q_s16(keep + 8 - (filter->taps - tap)));
        sums = vmlal_high_s16(vmlal_s16(sums, vget_low_s16(levels), vget_low_s16(weights)), levels, weights);
    }
    return sums;
}

INLINE int32x4_t sum_four_long(const Filter *filter, size_t x, const uint8_t *plane) {
    return vpaddq_s32(vpaddq_s32(sum_long(filter, x, plane), sum_long(filter, x + 1, plane)),
                      vpaddq_s32(sum_long(filter, x + 2, plane), sum_long(filter, x + 3, plane)));
}

static void filter_long(const Filter *filter, const uint8_t *plane, int16_t *out) {
    for (size_t x = 0; x < (size_t)filter->count; x += 8)
        vst1q_s16(out + x,
                  widened(to_levels(sum_four_long(filter, x, plane), sum_four_long(filter, x + 4, plane), filter->shift)));
}

static void filter_columns(const Filter *filter, const uint8_t *planes, size_t pitch, int channels, int16_t *out) {
    for (int channel = 0; channel < channels; channel++, planes += pitch, out += padded(filter->count)) {
        if (!filter->table) filter_long(filter, planes, out);
        else if (filter->longest == 2) filter_by_table(filter, 2, planes, out);
        else if (filter->longest == 3) filter_by_table(filter, 3, planes, out);
        else if (filter->longest == 4) filter_by_table(filter, 4, planes, out);
        else filter_by_table(filter, filter->longest, planes, out);
    }
}

INLINE void blend_rows(const int16_t *const *restrict rows, const int16_t *restrict weights, int taps, int shift,
                       size_t count, uint8_t *restrict out) {
    for (size_t at = 0; at < count; at += 8) {
        int32x4_t low = vdupq_n_s32(0), high = low;
        for (int tap = 0; tap < taps; tap++) {
            int16x8_t levels = vld1q_s16(rows[tap] + at);
            low = vmlal_n_s16(low, vget_low_s16(levels), weights[tap]);
            high = vmlal_high_n_s16(high, levels, weights[tap]);
        }
        vst1_u8(out + at, to_levels(low, high, shift));
    }
}

static void filter_rows(const int16_t *const *rows, const int16_t *weights, int taps, int shift, size_t count,
                        uint8_t *out) {
    if (taps == 2) blend_rows(rows, weights, 2, shift, count, out);
    else if (taps == 4) blend_rows(rows, weights, 4, shift, count, out);
    else blend_rows(rows, weights, taps, shift, count, out);
}

/* There is no streaming store to ask for: these CPUs notice a run of whole cache lines by themselves. */
INLINE void put(void *out, size_t at, float32x4_t values, Type type) {
    if (type == FLOAT32) return vst1q_f32((float *)out + at, values);
    if (type == FLOAT16) return vst1_u16((uint16_t *)out + at, vreinterpret_u16_f16(vcvt_f16_f32(values)));
    uint32x4_t bits = vreinterpretq_u32_f32(values), odd = vandq_u32(vshrq_n_u32(bits, 16), vdupq_n_u32(1));
    vst1_u16((uint16_t *)out + at, vaddhn_u32(bits, vaddq_u32(odd, vdupq_n_u32(0x7fff))));
}

/* Gives the count of values that it has done, which is a multiple of the pattern. */
INLINE size_t normalize_as(const uint8_t *levels, size_t count, const Scaling *scaling, Type type, void *out) {
    float32x4_t scale[3], bias[3];
    for (int i = 0; i < 3; i++) scale[i] = vld1q_f32(scaling->scale + 4 * i), bias[i] = vld1q_f32(scaling->bias + 4 * i);
    size_t at = 0;
    for (; at + PATTERN <= count; at += PATTERN)
        for (int four = 0; four < PATTERN / 4; four++) {
            uint16x8_t eight = vmovl_u8(vld1_u8(levels + at + four / 2 * 8));
            float32x4_t values = vcvtq_f32_u32(four % 2 ? vmovl_high_u16(eight) : vmovl_u16(vget_low_u16(eight)));
            put(out, at + 4 * four, vaddq_f32(vmulq_f32(values, scale[four % 3]), bias[four % 3]), type);
        }
    return at;
}

static void normalize(const uint8_t *levels, size_t count, const Scaling *scaling, Type type, int stream, void *out) {
    size_t done = 0;
    if (type == FLOAT32) done = normalize_as(levels, count, scaling, FLOAT32, out);
    else if (type == FLOAT16) done = normalize_as(levels, count, scaling, FLOAT16, out);
    else if (type == BFLOAT16) done = normalize_as(levels, count, scaling, BFLOAT16, out);
    portable_path.normalize(levels + done, count - done, scaling, type, stream, (uint8_t *)out + done * type_bytes(type));
}

static void widen(const void *halves, size_t count, float *out) {
    const uint16_t *from = halves;
    size_t at = 0;
    for (; at + 4 <= count; at += 4) vst1q_f32(out + at, vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from + at))));
    portable_path.widen(from + at, count - at, out + at);
}

static void narrow(const float *values, size_t count, Type type, int stream, void *out) {
    size_t at = 0;
    for (; at + 4 <= count; at += 4) put(out, at, vld1q_f32(values + at), type);
    portable_path.narrow(values + at, count - at, type, stream, (uint8_t *)out + at * type_bytes(type));
}

const Path *neon_path(void) {
    static Path path;
    path = portable_path;
    path.name = "neon", path.split = split, path.merge = merge, path.reverse = reverse;
    path.tabulate = tabulate, path.filter_columns = filter_columns, path.filter_rows = filter_rows;
    path.normalize = normalize, path.widen = widen, path.narrow = narrow;
    return &path;
}
#else
const Path *neon_path(void) { return NULL; }
#endif
