/* The ops that do arithmetic on a tile. They are written once, as plain loops that a compiler turns into vectors.

   Each instruction set's file includes this one, after it has defined `enhance`, `look_up` and two kinds of function
   for its own target: INLINE, and LOOP for those that stay functions. Floats are only added, multiplied and divided,
   which every CPU rounds alike, so every instruction set gives the same bytes. */
#include <math.h>
#include <string.h>

#include "map.h"
#include "tile_color.h"
#include "tile_filter.h"
#include "tile_hsv.h"
#include "tile_opencv.h"
#include "tile_warp.h"
#include "tile_map.h"

LOOP void change_color(const Op *op, const Tile *tile) {
    size_t count = pixel_count(tile), all = tile->channels * count;
    uint8_t *planes = tile->planes;
    float factor = (float)op->values[0];
    int number = (int)op->values[0], is_rgb = tile->channels == 3;
    if (op->code == BRIGHTNESS) stretch_from(planes, all, 0, factor);
    else if (op->code == CONTRAST) stretch_from(planes, all, mean_gray(tile), factor);
    else if (op->code == SATURATION && is_rgb) saturate(planes, count, factor);
    else if (op->code == HUE && is_rgb) turn_hue(planes, planes + count, planes + 2 * count, count, number);
    else if (op->code == GRAY && is_rgb) make_gray(planes, count);
    else if (op->code == SHIFT_HSV && is_rgb) shift_hsv(planes, planes + count, planes + 2 * count, count, op->values);
    else if (op->code == SCALE_HSV && is_rgb) scale_hsv(planes, planes + count, planes + 2 * count, count, op->values);
    else if (op->code == SCALE_HSV) stretch_from(planes, all, 0, (float)fmin(fmax(op->values[2], 0), 2));
    else if (op->code == MIX_CHANNELS && is_rgb && !pick_channels(planes, count, op->values))
        mix_channels(planes, planes + count, planes + 2 * count, count, op->values);
    else if (op->code == SOLARIZE && number < 256) solarize(planes, all, (uint8_t)number);
    else if (op->code == SOLARIZE_ADD) add_to_dark(planes, all, (uint8_t)number);
    else if (op->code == POSTERIZE) keep_bits(planes, all, (uint8_t)(0xff00 >> clamped(number, 0, 8)));
    for (size_t at = 0; op->code == AUTOCONTRAST && at < all; at += count) autocontrast(planes + at, count);
    for (size_t at = 0; op->code == EQUALIZE && at < all; at += count) equalize(planes + at, count);
}

LOOP int change_tile(const Op *op, Tile *tile, Scratch *scratch) {
    if (op->code == BLUR) return blur(tile, op, scratch);
    if (op->code == SHARPNESS) return sharpen(tile, (float)op->values[0], scratch);
    if (op->code == WARP) return warp(tile, op, scratch);
    if (has_map(op)) return remap(tile, op, scratch);
    change_color(op, tile);
    return 1;
}

/* MixUp, on one line of normalised values. */
LOOP void blend(float *__restrict own, const float *__restrict other, size_t count, float own_share) {
    float other_share = 1.0f - own_share;
    for (size_t at = 0; at < count; at++) own[at] = own[at] * own_share + other[at] * other_share;
}
