/* A tile is one image while it is augmented: planes that stay in the cache. An op is one change to it.
   The planes are uint8 for gray or RGB bytes, and normalised float32 for any other image. */
#ifndef PACKTOOL_TILE_H
#define PACKTOOL_TILE_H

#include <math.h>

#include "kernel.h"

/* program.py has the same list, and says what `mode` and `values` mean for each. */
typedef enum {
    START, PLACE, CROP, WARP, TURN, PROJECT, LENS, GRID, ELASTIC,
    BRIGHTNESS, CONTRAST, SATURATION, HUE, GRAY, SHARPNESS, BLUR, SOLARIZE, SOLARIZE_ADD, POSTERIZE, AUTOCONTRAST, EQUALIZE,
    SCALE, GAMMA, CURVE, SHIFT_HSV, SCALE_HSV, MIX_CHANNELS, ADD_NOISE, ADD_BRANCH, HOLE,
    MOTION_BLUR, FILTER, MEDIAN, CLAHE, EQUALIZE_HISTOGRAM, COMPRESS, DOWNSCALE,
    LIMIT_BOXES, FOREIGN, PARTNER, JOIN, ERASE
} OpCode;

enum { CONSTANT, EDGE, REFLECT, SYMMETRIC, CUT };
enum { GAUSSIAN, BOX, REFLECTED_BOX };
enum { APART, STACKED, SAME };
enum { NO_MEAN, WHOLE_MEAN, GRAY_MEAN };
enum { TRUNK, BRANCH, LAST_BRANCH };
enum { SHARED = 1, ROUNDED = 2 };
enum { IN_MASKS = 1 };
enum { CUT_OUT = 1 };
enum { CENTRES = 1 };
enum { NOISE = 1, BEFORE_NORMALIZE = 2 };
enum { KEY = 7, FILL = 8, BORDER_MODE = 11, OP_VALUES = 12 }; /* places among an op's values */
enum { WEIGHT_BITS = 11, WHOLE = 1 << WEIGHT_BITS };
enum { MOST_TILE_SIDE = 1 << 15, MOST_BLUR_RADIUS = 127, MOST_GRID_CELLS = 255, NOISE_VALUES = 4096 };

struct Op {
    int32_t code, mode;
    int32_t height, width; /* of the tile after it */
    double values[OP_VALUES];
};

struct Tile {
    uint8_t *planes;
    int channels, height, width;
    Slot slot;
};

/* The working memory for one row of a warp. Loops over it run to whole vectors. */
typedef struct {
    size_t pitch;
    uint32_t *offsets, *gathered; /* of each pixel's first tap among the source's words; and the taps */
    int32_t *rights, *downs;      /* each pixel's fractions, of WHOLE */
    uint8_t *levels;              /* the result: a row of `pitch` for each channel */
    int32_t half;                 /* of a level, where sums are rounded. Pillow cuts them */
} WarpedRow;

static inline size_t pixel_count(const Tile *tile) { return (size_t)tile->height * tile->width; }

static inline uint8_t *tile_row(const Tile *tile, int channel, int row) {
    return tile->planes + channel * pixel_count(tile) + (size_t)row * tile->width;
}

/* Room for the result of an op that can't work in place. A vector may run past its end. `planes` may be NULL. */
static inline Tile next_tile_of(const Tile *tile, const Op *op, size_t value_bytes, Scratch *scratch) {
    Tile next = {NULL, tile->channels, op->height, op->width, (Slot)(tile->slot ^ 1)};
    next.planes = scratch_get(scratch, next.slot, next.channels * pixel_count(&next) * value_bytes + CACHE_LINE);
    return next;
}

static inline Tile next_tile(const Tile *tile, const Op *op, Scratch *scratch) { return next_tile_of(tile, op, 1, scratch); }

static inline int moves_pixels(const Op *op) { return op->code >= PLACE && op->code <= ELASTIC; }
static inline int has_map(const Op *op) { return op->code >= PROJECT && op->code <= ELASTIC; }
static inline int has_table(const Op *op) { return op->code >= SCALE && op->code <= CURVE; }
static inline int is_mark(const Op *op) { return op->code == LIMIT_BOXES || op->code == FOREIGN; }
static inline int is_transposing(const Op *turn) { return turn->values[0] == 0; }

/* Whether called.py makes its pixels, with one call of OpenCV's or Pillow's. */
static inline int is_called(const Op *op) {
    if (op->code == PLACE || op->code == PROJECT) return op->mode >= OPENCV_CUBIC;
    return op->code >= MOTION_BLUR && op->code <= DOWNSCALE;
}

/* What an ERASE without NOISE leaves on a canvas. */
static inline float erased_value(const Canvas *canvas, const Op *erasure, int channel) {
    float value = (float)erasure->values[4 + channel % 3];
    return erasure->mode & BEFORE_NORMALIZE ? value * (255.0f * canvas->scale[channel]) + canvas->bias[channel] : value + 0.0f;
}

/* A BLUR's first value is a Gaussian's sigma, or a box's radius, which may end partway through a pixel. */
static inline double blur_weight(const Op *blur, int distance) {
    double spread = blur->values[0];
    if (blur->mode == GAUSSIAN) return exp(-0.5 * (distance / spread) * (distance / spread));
    return fmin(fmax(spread + 1.0 - distance, 0.0), 1.0);
}

/* torchvision and OpenCV reflect the image at its edges, and Pillow's box blur repeats the edge. */
static inline int blur_padding(const Op *blur) { return blur->mode == BOX ? EDGE : REFLECT; }

/* Of a PLACE op on a tile of this size. */
static inline Placement placement_of_op(const Op *op, int height, int width) {
    const double *box = op->values;
    return (Placement){height, width, (int64_t)box[0], (int64_t)box[1], (int64_t)box[2], (int64_t)box[3],
                       op->height, op->width, 0, 0, 0};
}

/* Of a PARTNER op, whose values have been checked. */
static inline Placement placement_of_partner(const Op *op) {
    int64_t v[11];
    for (int at = 0; at < 11; at++) v[at] = (int64_t)op->values[at];
    return (Placement){v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], v[8], v[9], v[10] & 1};
}

static inline uint16_t high_half(uint16_t one, uint16_t other) { return (uint16_t)((uint32_t)one * other >> 16); }

static inline int gray_of(uint32_t red, uint32_t green, uint32_t blue) {
    return (int)((red * 19595 + green * 38470 + blue * 7471 + 32768) >> 16);
}

/* Pillow's ImageEnhance: from `base` at a factor of 0, through `level` at 1, and beyond. */
static inline uint8_t enhanced(int base, int level, float factor) {
    return (uint8_t)clamped((int)((float)base + factor * (float)(level - base)), 0, 255);
}

/* Which of `count` pixels a padding mode shows at `at`. CONSTANT gives -1 outside them. */
static inline int padded_index(int at, int count, int mode) {
    if (at >= 0 && at < count) return at;
    if (mode == CONSTANT) return -1;
    if (mode == EDGE || count == 1) return clamped(at, 0, count - 1);
    int period = mode == REFLECT ? 2 * count - 2 : 2 * count;
    at = (at % period + period) % period;
    return at < count ? at : mode == REFLECT ? period - at : period - 1 - at;
}

#endif
