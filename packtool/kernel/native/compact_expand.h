/* Expands a part of a compact image into planes of R, G and B. Each instruction set includes this, as it does
   tile_ops.h, and states its VECTOR_BYTES. The loops keep several pixels in one little-endian word, so that their
   vectors need no shuffling. */
#include <string.h>

#include "compact.h"

enum { BANDS_AHEAD = 2 };

/* The working memory for a part of an image. Every row has room for whole vectors. */
typedef struct {
    Region region;        /* its sides are multiples of 8 */
    size_t pitch;         /* of a row of luma. A row of chroma has half of it */
    uint8_t *planes[3];   /* LUMA, ORANGE and GREEN */
    uint32_t *ends;       /* one strip's */
    int16_t *tints[2][3]; /* for an even row and an odd one: 4 times what chroma adds to R, G and B, by pixel pairs */
} Window;

INLINE uint32_t word_at(const uint8_t *bytes, size_t number) {
    uint32_t word;
    memcpy(&word, bytes + 4 * number, sizeof word);
    return word;
}

/* Loops run on to the end of a vector, which costs less than doing their last values one by one. */
INLINE size_t whole_vectors(size_t count, size_t value_bytes) {
    size_t lanes = VECTOR_BYTES / value_bytes;
    return (count + lanes - 1) / lanes * lanes;
}

INLINE size_t window_pitch(int columns) { return 2 * whole_vectors(columns / 2, 1); }
INLINE int window_rows(const Window *window) { return window->region.bottom - window->region.top; }
INLINE int window_columns(const Window *window) { return window->region.right - window->region.left; }

INLINE uint8_t *window_row(const Window *window, int plane, int row) {
    return window->planes[plane] + row * (window->pitch / reduction_of(plane));
}

LOOP int open_window(Region region, Scratch *scratch, Window *window) {
    size_t pitch = window_pitch(region.right - region.left), area = pitch * (region.bottom - region.top);
    size_t tint_bytes = pitch + 2 * CACHE_LINE; /* with a value before the row, and one after it */
    uint8_t *memory = scratch_get(scratch, ENCODED, pitch + 6 * tint_bytes + area + area / 2);
    if (!memory) return 0;
    uint8_t *planes = memory + pitch + 6 * tint_bytes;
    *window = (Window){region, pitch, {planes, planes + area, planes + area + area / 4}, (uint32_t *)memory, {{0}}};
    for (int number = 0; number < 6; number++)
        window->tints[number / 3][number % 3] = (int16_t *)(memory + pitch + number * tint_bytes + CACHE_LINE);
    return 1;
}

/* Four levels, from the steps in the low half of each byte. `base` and `stride` are in 256ths of a level. */
INLINE uint32_t levels_of(uint32_t steps, uint32_t base, uint32_t stride) {
    uint32_t even = (steps & 0x000f000f) * stride + base, odd = (steps >> 8 & 0x000f000f) * stride + base;
    return (even >> 8 & 0x00ff00ff) | (odd & 0xff00ff00);
}

LOOP void expand_two_rows(const uint32_t *__restrict ends, const uint8_t *__restrict steps, size_t blocks,
                          uint32_t *__restrict upper, uint32_t *__restrict lower) {
    for (size_t block = 0; block < blocks; block++) {
        uint32_t low = ends[block] & 255, high = ends[block] >> 8, span = high > low ? high - low : 0;
        uint32_t base = low << 8 | low << 24 | 0x00800080, stride = 17 * span + (span >> 4);
        upper[block] = levels_of(word_at(steps, block), base, stride);
        lower[block] = levels_of(word_at(steps, block) >> 4, base, stride);
    }
}

LOOP void widen_ends(const uint8_t *__restrict ends, size_t blocks, uint32_t *__restrict wide) {
    for (size_t block = 0; block < blocks; block++) {
        uint16_t both;
        memcpy(&both, ends + 2 * block, sizeof both);
        wide[block] = both;
    }
}

/* A strip has 2 bytes of ends for each block, then 4 bytes of steps for its upper rows, then 4 for its lower. */
LOOP void expand_strip(const uint8_t *data, const Layout *layout, const Window *window, int plane, int strip) {
    int side = BLOCK_SIDE * reduction_of(plane);
    size_t across = blocks_across(layout, plane), first = window->region.left / side;
    size_t blocks = window_columns(window) / side;
    const uint8_t *start = data + strip_start(layout, plane, window->region.top / side + strip);
    if (window->region.top / BAND_ROWS + strip * side / BAND_ROWS + BANDS_AHEAD < window->region.bottom / BAND_ROWS) {
        const uint8_t *later = start + BANDS_AHEAD * band_bytes(layout);
        prefetch_bytes(later + 2 * first, 2 * blocks);
        prefetch_bytes(later + 2 * across + 4 * first, 4 * blocks);
        prefetch_bytes(later + 6 * across + 4 * first, 4 * blocks);
    }
    size_t ends = blocks;
    if (start + BLOCK_BYTES * across + VECTOR_BYTES <= data + compact_bytes(layout)) /* more may be read */
        ends = whole_vectors(blocks, 2), blocks = whole_vectors(blocks, 4);
    widen_ends(start + 2 * first, ends, window->ends);
    for (int row = 0; row < BLOCK_SIDE; row += 2)
        expand_two_rows(window->ends, start + (2 + 2 * row) * across + 4 * first, blocks,
                        (uint32_t *)window_row(window, plane, BLOCK_SIDE * strip + row),
                        (uint32_t *)window_row(window, plane, BLOCK_SIDE * strip + row + 1));
}

LOOP void mix_chroma_rows(const uint8_t *__restrict orange_near, const uint8_t *__restrict orange_far,
                          const uint8_t *__restrict green_near, const uint8_t *__restrict green_far, size_t count,
                          int16_t *__restrict to_red, int16_t *__restrict to_green, int16_t *__restrict to_blue) {
    for (size_t at = 0; at < count; at++) {
        int16_t orange = (int16_t)(3 * orange_near[at] + orange_far[at] - 4 * 128);
        int16_t green = (int16_t)(3 * green_near[at] + green_far[at] - 4 * 128);
        to_red[at] = (int16_t)(2 + orange - green); /* the 2 becomes a half, which rounds the result */
        to_green[at] = (int16_t)(2 + green);
        to_blue[at] = (int16_t)(2 - orange - green);
    }
}

/* The first half of the bilinear enlargement of chroma, for one row of the window. */
INLINE void make_tints(const Window *window, int row) {
    int near = row / 2, far = clamped(row % 2 ? near + 1 : near - 1, 0, window_rows(window) / 2 - 1);
    int pairs = window_columns(window) / 2;
    int16_t *const *tints = window->tints[row % 2];
    mix_chroma_rows(window_row(window, ORANGE, near), window_row(window, ORANGE, far), window_row(window, GREEN, near),
                    window_row(window, GREEN, far), window->pitch / 2, tints[0], tints[1], tints[2]);
    for (int channel = 0; channel < 3; channel++)
        tints[channel][-1] = tints[channel][0], tints[channel][pairs] = tints[channel][pairs - 1];
}

/* The second half: what chroma adds to the left pixel of a pair, with a `side` of -1, or to the right one, with 1. */
INLINE int16_t tint_of(const int16_t *pair, int side) { return (int16_t)((int16_t)(3 * pair[0] + pair[side]) >> 4); }

INLINE uint16_t as_level(int16_t value) {
    value = value < 0 ? 0 : value;
    return (uint16_t)(value > 255 ? 255 : value);
}

LOOP void add_tints(const uint16_t *__restrict lumas, const int16_t *__restrict tints, size_t pairs,
                    uint16_t *__restrict out) {
    for (size_t at = 0; at < pairs; at++) {
        uint16_t left = as_level((int16_t)((lumas[at] & 255) + tint_of(tints + at, -1)));
        uint16_t right = as_level((int16_t)((lumas[at] >> 8) + tint_of(tints + at, 1)));
        out[at] = (uint16_t)(left | right << 8);
    }
}

/* A pixel's chroma depends on its neighbours' blocks, so the window has a margin, whose own pixels may be wrong. */
LOOP int expand_compact(const Encoded *encoded, Region wanted, Scratch *scratch, Image *image) {
    Layout layout = layout_of(encoded->height, encoded->width, encoded->channels);
    Window window;
    if (!open_window(region_around(wanted, BAND_ROWS, BAND_ROWS, layout.height, layout.width), scratch, &window))
        return 0;
    for (int band = 0; band < window_rows(&window) / BAND_ROWS; band++) {
        expand_strip(encoded->data, &layout, &window, LUMA, 2 * band);
        expand_strip(encoded->data, &layout, &window, LUMA, 2 * band + 1);
        for (int plane = ORANGE; plane < layout.channels; plane++)
            expand_strip(encoded->data, &layout, &window, plane, band);
    }
    *image = (Image){window.planes[LUMA], window.pitch, 0, window.region.top, window.region.left};
    if (layout.channels == 1) return 1;

    size_t rows = wanted.bottom - wanted.top, pairs = whole_vectors(window_columns(&window) / 2, 2);
    uint8_t *out = scratch_get(scratch, DECODED, (3 * rows + 1) * window.pitch + CACHE_LINE);
    if (!out) return 0;
    *image = (Image){out, 3 * window.pitch, window.pitch, wanted.top, window.region.left};
    int row = wanted.top - window.region.top, end = wanted.bottom - window.region.top;
    for (make_tints(&window, row); row < end; row++) {
        if (row + 1 < end) make_tints(&window, row + 1); /* a row ahead: values just stored are slow to load askew */
        for (int channel = 0; channel < 3; channel++, out += window.pitch)
            add_tints((const uint16_t *)window_row(&window, LUMA, row), window.tints[row % 2][channel], pairs,
                      (uint16_t *)out);
    }
    return 1;
}
