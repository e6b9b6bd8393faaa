/* Random draws, by SplitMix64. draws.py says how they are keyed, and tests/reference/draws.py makes the same numbers. */
#ifndef PACKTOOL_DRAWS_H
#define PACKTOOL_DRAWS_H

#include <stddef.h>
#include <stdint.h>

static inline uint64_t splitmix64(uint64_t state) {
    state += 0x9E3779B97F4A7C15;
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9;
    state = (state ^ state >> 27) * 0x94D049BB133111EB;
    return state ^ state >> 31;
}

static inline uint64_t random_bits(uint64_t key, int64_t counter) {
    return splitmix64(key + (uint64_t)counter * 0x9E3779B97F4A7C15);
}

typedef struct {
    double low, high;
} Span;

static inline double uniform(uint64_t key, int64_t counter) {
    return (double)(int64_t)(random_bits(key, counter) >> 11) / 9007199254740992.0;
}

static inline double uniform_in(Span span, uint64_t key, int64_t counter) {
    return span.low + (span.high - span.low) * uniform(key, counter);
}

typedef struct {
    int64_t top, left, height, width;
} Box;

/* RandomResizedCrop's box in an image, for the sample at this position of its epoch. */
Box resized_crop_box(int64_t height, int64_t width, uint64_t key, int64_t position, Span scale, Span ratio, Span log_ratio);

typedef struct {
    Span scale, ratio;
    const double *overlaps;
    int64_t overlap_count;
    int trials;
} IouCrop;

/* RandomIoUCrop's box in an image whose objects have these corners. One of no size leaves the image as it is. */
Box iou_crop_box(const IouCrop *crop, int64_t height, int64_t width, const double *objects, int64_t count, uint64_t key);

#endif
