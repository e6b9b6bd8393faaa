/* The compact store's layout. docs/format.md specifies it, and tests/reference/compact.py has the same arithmetic. */
#ifndef PACKTOOL_COMPACT_H
#define PACKTOOL_COMPACT_H

#include "kernel.h"

/* A strip is one row of a plane's blocks. A band is 8 rows of the image: two strips of luma, and one of each chroma. */
enum { BLOCK_SIDE = 4, BLOCK_BYTES = 10, BAND_ROWS = 8, TOP_STEP = 15 };
enum { LUMA, ORANGE, GREEN };

/* An image's sides, padded to multiples of 8. */
typedef struct {
    int height, width, channels;
} Layout;

static inline int whole_bands(int side) { return (side + BAND_ROWS - 1) / BAND_ROWS * BAND_ROWS; }

static inline Layout layout_of(int height, int width, int channels) {
    return (Layout){whole_bands(height), whole_bands(width), channels};
}

/* How many pixels of the image one value of this plane stands for, along each side. */
static inline int reduction_of(int plane) { return plane == LUMA ? 1 : 2; }

static inline size_t blocks_across(const Layout *layout, int plane) {
    return (size_t)layout->width / BLOCK_SIDE / reduction_of(plane);
}

static inline size_t band_bytes(const Layout *layout) {
    return (layout->channels == 3 ? 3 : 2) * blocks_across(layout, LUMA) * BLOCK_BYTES;
}

static inline size_t compact_bytes(const Layout *layout) { return layout->height / BAND_ROWS * band_bytes(layout); }

/* Where a plane's strip of this number begins. */
static inline size_t strip_start(const Layout *layout, int plane, int strip) {
    size_t chroma_bytes = blocks_across(layout, ORANGE) * BLOCK_BYTES;
    if (plane == LUMA) return strip / 2 * band_bytes(layout) + strip % 2 * 2 * chroma_bytes;
    return strip * band_bytes(layout) + (plane == ORANGE ? 4 : 5) * chroma_bytes;
}

#endif
