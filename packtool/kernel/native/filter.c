/* Resampling weights, in fixed point. tests/reference/placing.py makes the same numbers, step for step. */
#include <math.h>
#include <string.h>

#include "kernel.h"

static inline double sinc(double x) { return x == 0.0 ? 1.0 : sin(x * 3.14159265358979323846) / (x * 3.14159265358979323846); }

static inline int antialiases(int interpolation) { return interpolation != NEAREST && interpolation != OPENCV_LINEAR; }

static inline double weigh(double distance, int interpolation) {
    double x = fabs(distance);
    if (!overshoots(interpolation)) return x < 1.0 ? 1.0 - x : 0.0;
    if (interpolation == LANCZOS) return x < 3.0 ? sinc(x) * sinc(x / 3.0) : 0.0;
    if (x < 1.0) return (1.5 * x - 2.5) * x * x + 1.0;
    return x < 2.0 ? (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5 : 0.0;
}

/* Weights shrink as the reduction grows, so they get more fraction bits and still fit 16. */
static int fraction_bits(double stretch) {
    int bits = 14;
    for (double limit = 2.0; limit <= stretch && bits < 22; limit *= 2.0) bits++;
    return bits;
}

static inline int32_t rounded(double value) {
    return (int32_t)(value + 8388608.5) - 8388608; /* the offset makes the cast a floor */
}

/* Rounds the running total, not each weight, so that they add up to exactly one and flat areas stay flat. */
static inline void quantize(const double *totals, int length, int shift, int16_t *weights) {
    double unit = (double)(1 << shift) / totals[length - 1];
    int32_t before = 0;
    for (int tap = 0; tap < length - 1; tap++) {
        int32_t now = rounded(totals[tap] * unit);
        weights[tap] = (int16_t)(now - before);
        before = now;
    }
    weights[length - 1] = (int16_t)((1 << shift) - before);
}

/* `weigh` and `quantize` for the usual random crop, without a branch, so that a compiler makes vectors of them. */
static inline void quantize_three(const Filter *filter, int taps, const double *centers, double shrink) {
    const int32_t *first = filter->first, *length = filter->length;
    int16_t *weights = filter->weights;
    int32_t whole = 1 << filter->shift;
    for (size_t i = 0, count = filter->count; i < count; i++, weights += taps) {
        double totals[3], total = 0.0;
        for (int tap = 0; tap < (taps == 2 ? 2 : 3); tap++) {
            double slope = 1.0 - fabs((first[i] + tap - centers[i] + 0.5) * shrink);
            totals[tap] = total += (slope + fabs(slope)) * 0.5 * (tap < length[i]);
        }
        double unit = (double)whole / total;
        int32_t one = rounded(totals[0] * unit), two = taps == 2 ? whole : rounded(totals[1] * unit);
        weights[0] = (int16_t)one, weights[1] = (int16_t)(two - one);
        if (taps == 4) weights[2] = (int16_t)(whole - two), weights[3] = 0;
    }
}

/* The filter for outputs start .. start + count of a resize from `inputs` to `outputs`, last first if `flip`. */
static int make_filter(int inputs, int outputs, int start, int count, int flip, int interpolation, Scratch *scratch,
                       Slot slot, Filter *filter) {
    if (inputs == outputs) interpolation = BILINEAR; /* the same weights, with fewer zeros */
    double scale = (double)inputs / outputs, stretch = scale > 1.0 && antialiases(interpolation) ? scale : 1.0;
    int is_linear = !overshoots(interpolation);
    double support = (is_linear ? 1.0 : interpolation == BICUBIC ? 2.0 : 3.0) * stretch, shrink = 1.0 / stretch;
    size_t most_taps = (size_t)(2.0 * support) + 4, slots = padded(count);
    size_t weight_bytes = (slots * most_taps + 16) * sizeof(int16_t); /* vector loads run a little past the end */
    size_t bytes = (most_taps + slots) * sizeof(double) + 2 * slots * sizeof(int32_t) + weight_bytes;
    double *centers = scratch_get(scratch, slot, bytes);
    if (!centers) return 0;
    double *totals = centers + slots;
    int32_t *first = (int32_t *)(totals + most_taps), *length = first + slots;
    int16_t *weights = (int16_t *)(length + slots);

    int longest = 0;
    for (int i = 0; i < count; i++) {
        centers[i] = (start + (flip ? count - 1 - i : i) + 0.5) * scale;
        int low = (int)(centers[i] - support + 0.5), high = (int)(centers[i] + support + 0.5);
        if (interpolation == NEAREST) low = (int)centers[i], high = low + 1;
        first[i] = low < 0 ? 0 : low;
        length[i] = (high > inputs ? inputs : high) - first[i];
        longest = length[i] > longest ? length[i] : longest;
    }
    int taps = longest + (longest & 1), lowest = flip ? count - 1 : 0, highest = count - 1 - lowest;
    *filter = (Filter){count, taps, fraction_bits(stretch), longest, is_linear, stretch >= scale || scale <= 1.25,
                       first[lowest], first[highest] + length[highest], first, length, weights, NULL, 0};

    memset(weights, 0, (slots * taps + 16) * sizeof(int16_t));
    if (is_linear && longest <= 2) {
        quantize_three(filter, 2, centers, shrink);
    } else if (is_linear && longest == 3) {
        quantize_three(filter, 4, centers, shrink);
    } else {
        for (int i = 0; i < count; i++) {
            double total = 0.0;
            for (int tap = 0; tap < length[i]; tap++)
                totals[tap] = total += weigh((first[i] + tap - centers[i] + 0.5) * shrink, interpolation);
            quantize(totals, length[i], filter->shift, weights + (size_t)i * taps);
        }
    }
    for (int i = 0; i < count; i++) first[i] -= filter->begin;
    for (size_t i = count; i < slots; i++) first[i] = first[count - 1];
    return 1;
}

int make_filters(const Patch *patch, int interpolation, Scratch *scratch, Filter *columns, Filter *rows) {
    return make_filter(patch->box_width, patch->placed_width, patch->first_column, patch->columns, patch->flip,
                       interpolation, scratch, COLUMN_FILTER, columns) &&
           make_filter(patch->box_height, patch->placed_height, patch->first_row, patch->rows, 0, interpolation, scratch,
                       ROW_FILTER, rows);
}
