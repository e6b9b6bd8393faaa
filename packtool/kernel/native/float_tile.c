/* The ops that move pixels, on a tile of normalised floats. Warps take Pillow's taps and weights. */
#include <math.h>
#include <string.h>

#include "lookup.h"
#include "map.h"
#include "program.h"

static inline float *plane_of(const Tile *tile, int channel) { return (float *)tile->planes + channel * pixel_count(tile); }

/* An op's fill is in stored levels. With more than three channels, they all have the same. */
static inline float fill_of(const Canvas *canvas, const Op *op, int channel) {
    return (float)op->values[FILL + channel % 3] * canvas->scale[channel] + canvas->bias[channel];
}

static int resize(const Path *path, const Canvas *format, const Tile *from, const Op *op, Scratch *scratch,
                  const Tile *to) {
    Canvas plane = {.source_type = FLOAT32, .type = FLOAT32, .channels = 1, .height = to->height, .width = to->width,
                    .interpolation = op->mode, .clip = format->clip, .is_of_bands = is_of_bands(format)};
    Placement placement = placement_of_op(op, from->height, from->width);
    for (int channel = 0; channel < to->channels; channel++) {
        Image image = {(const uint8_t *)plane_of(from, channel), from->width * sizeof(float), 0, 0, 0};
        set_scaling(&plane, format->scale + channel, format->bias + channel);
        if (!draw_image(path, &plane, &placement, &image, scratch, (uint8_t *)plane_of(to, channel))) return 0;
    }
    return 1;
}

/* `picks` has a place in `values` for each output, or -1 for the fill. */
static inline void pick_row(const float *values, const int32_t *picks, int count, float fill, float *out) {
    for (int x = 0; x < count; x++) out[x] = picks[x] < 0 ? fill : values[picks[x]];
}

static int is_in_order(const Lookup *lookup) {
    for (int x = 0; lookup->columns && x < lookup->width; x++)
        if (lookup->columns[x] != x) return 0;
    return lookup->columns != NULL;
}

static int pick_nearest(const Path *path, const Canvas *format, const Tile *from, const Op *op, Scratch *scratch,
                        const Tile *to) {
    Lookup lookup;
    if (!lookup_start(&lookup, from->height, from->width, scratch) || !lookup_op(path, &lookup, op, scratch)) return 0;
    int moves_whole_rows = is_in_order(&lookup), width = to->width;
    for (int channel = 0; channel < to->channels; channel++) {
        const float *source = plane_of(from, channel);
        float *out = plane_of(to, channel), fill = fill_of(format, op, channel);
        for (size_t y = 0; y < (size_t)to->height; y++, out += width) {
            if (lookup.offsets) pick_row(source, lookup.offsets + y * width, width, fill, out);
            else if (lookup.rows[y] < 0)
                for (int x = 0; x < width; x++) out[x] = fill;
            else if (moves_whole_rows) memcpy(out, source + (size_t)lookup.rows[y] * from->width, width * sizeof *out);
            else pick_row(source + (size_t)lookup.rows[y] * from->width, lookup.columns, width, fill, out);
        }
    }
    return 1;
}

/* Along one axis: the pixels around a position, which the edge repeats, and their weights. */
static inline void find_taps(double position, int taps, int side, int *pixels, float *weights) {
    double first = floor(position - 0.5);
    float d = (float)(position - 0.5 - first);
    for (int tap = 0; tap < taps; tap++) pixels[tap] = clamped((int)first + tap - (taps == 4), 0, side - 1);
    if (taps == 2) {
        weights[0] = 1 - d, weights[1] = d;
        return;
    }
    weights[0] = -d * (1 - d) * (1 - d), weights[1] = 1 - d * d * (2 - d);
    weights[2] = d * (1 + d * (1 - d)), weights[3] = -d * d * (1 - d);
}

static inline void warp_smoothly(const Canvas *format, const Tile *from, const Op *op, int taps, const Tile *to) {
    const double *m = op->values;
    for (int row = 0; row < to->height; row++) {
        for (int column = 0; column < to->width; column++) {
            double x = m[0] * (column + 0.5) + m[1] * (row + 0.5) + m[2];
            double y = m[3] * (column + 0.5) + m[4] * (row + 0.5) + m[5];
            size_t at = (size_t)row * to->width + column;
            if (!(x >= 0 && x < from->width && y >= 0 && y < from->height)) {
                for (int channel = 0; channel < to->channels; channel++)
                    plane_of(to, channel)[at] = fill_of(format, op, channel);
                continue;
            }
            int columns[4], rows[4];
            float across[4], down[4];
            find_taps(x, taps, from->width, columns, across), find_taps(y, taps, from->height, rows, down);
            for (int channel = 0; channel < to->channels; channel++) {
                float sum = 0;
                for (int i = 0; i < taps; i++) {
                    const float *source = plane_of(from, channel) + (size_t)rows[i] * from->width;
                    float of_row = 0;
                    for (int j = 0; j < taps; j++) of_row += across[j] * source[columns[j]];
                    sum += down[i] * of_row;
                }
                plane_of(to, channel)[at] = sum;
            }
        }
    }
}

/* Bilinear. With CUT the fill begins at the tile's edge, and otherwise it is blended with that. */
static int remap(const Path *path, const Canvas *format, const Tile *from, const Op *op, Scratch *scratch, const Tile *to) {
    Map map;
    if (!make_map(&map, op, from->height, from->width, scratch)) return 0;
    int padding = border_of(op) == CONSTANT ? CONSTANT : EDGE;
    for (size_t row = 0, at = 0; row < (size_t)to->height; row++) {
        path->map_row(&map, (int)row);
        for (int column = 0; column < to->width; column++, at++) {
            float x = map.xs[column], y = map.ys[column], right = x - floorf(x), down = y - floorf(y), weights[4];
            ptrdiff_t taps[4];
            for (int tap = 0; tap < 4; tap++) {
                int own_x = padded_index((int)floorf(x) + tap % 2, from->width, padding);
                int own_y = padded_index((int)floorf(y) + tap / 2, from->height, padding);
                int is_fill = own_x < 0 || own_y < 0 || x == OUTSIDE || y == OUTSIDE;
                taps[tap] = is_fill ? -1 : (ptrdiff_t)own_y * from->width + own_x;
                weights[tap] = (tap % 2 ? right : 1 - right) * (tap / 2 ? down : 1 - down);
            }
            for (int channel = 0; channel < to->channels; channel++) {
                float sum = 0;
                for (int tap = 0; tap < 4; tap++)
                    sum += weights[tap] * (taps[tap] < 0 ? fill_of(format, op, channel) : plane_of(from, channel)[taps[tap]]);
                plane_of(to, channel)[at] = sum;
            }
        }
    }
    return 1;
}

static void fill_float_hole(const Canvas *format, const Tile *tile, const Op *op) {
    const double *box = op->values;
    for (int channel = 0; channel < tile->channels; channel++) {
        float fill = fill_of(format, op, channel), *corner = plane_of(tile, channel) + (size_t)box[0] * tile->width + (int)box[1];
        for (size_t row = 0; row < (size_t)box[2]; row++)
            for (size_t x = 0; x < (size_t)box[3]; x++) corner[row * tile->width + x] = fill;
    }
}

int change_float_tile(const Path *path, const Canvas *format, const Op *op, Tile *tile, Scratch *scratch) {
    if (op->code == HOLE) return fill_float_hole(format, tile, op), 1;
    if (!moves_pixels(op)) return recolor_floats(format, op, tile, scratch);
    const Tile from = *tile;
    *tile = next_tile_of(&from, op, sizeof(float), scratch);
    if (!tile->planes) return 0;
    if (op->code == PLACE && (op->values[2] != op->height || op->values[3] != op->width))
        return resize(path, format, &from, op, scratch, tile);
    if (op->mode == NEAREST || (op->code != WARP && !has_map(op))) return pick_nearest(path, format, &from, op, scratch, tile);
    if (has_map(op)) return remap(path, format, &from, op, scratch, tile);
    if (op->mode == BILINEAR) warp_smoothly(format, &from, op, 2, tile);
    else warp_smoothly(format, &from, op, 4, tile);
    return 1;
}
