/* Ops on a uint8 tile that need no vectors of any one instruction set: turning, noise, holes and AugMix's sum. */
#include <math.h>
#include <string.h>

#include "draws.h"
#include "program.h"

static inline void swap_bits(uint64_t *one, uint64_t *other, int shift, uint64_t mask) {
    uint64_t differing = (*one >> shift ^ *other) & mask;
    *other ^= differing, *one ^= differing << shift;
}

/* Eight rows of eight bytes. The kernel runs only where the lowest byte comes first. */
static inline void transpose_block(const uint8_t *from, ptrdiff_t from_pitch, uint8_t *to, ptrdiff_t to_pitch) {
    uint64_t rows[8];
    for (int at = 0; at < 8; at++) memcpy(rows + at, from + at * from_pitch, 8);
    for (int at = 0; at < 4; at++) swap_bits(rows + at, rows + at + 4, 32, 0x00000000FFFFFFFF);
    for (int at = 0; at < 4; at++) swap_bits(rows + at + (at & 2), rows + at + (at & 2) + 2, 16, 0x0000FFFF0000FFFF);
    for (int at = 0; at < 4; at++) swap_bits(rows + 2 * at, rows + 2 * at + 1, 8, 0x00FF00FF00FF00FF);
    for (int at = 0; at < 8; at++) memcpy(to + at * to_pitch, rows + at, 8);
}

/* `height` and `width` are the result's. The last block of a row or a column overlaps the one before it. */
static void transpose(const uint8_t *from, ptrdiff_t from_pitch, uint8_t *to, ptrdiff_t to_pitch, int height, int width) {
    if (height < 8 || width < 8) {
        for (int y = 0; y < height; y++)
            for (int x = 0; x < width; x++) to[y * to_pitch + x] = from[x * from_pitch + y];
        return;
    }
    for (int row = 0; row < height; row += 8) {
        for (int column = 0; column < width; column += 8) {
            int y = clamped(row, 0, height - 8), x = clamped(column, 0, width - 8);
            transpose_block(from + x * from_pitch + y, from_pitch, to + y * to_pitch + x, to_pitch);
        }
    }
}

void turn_tile(const Path *path, const Tile *from, const Op *op, const Tile *to) {
    const double *m = op->values;
    int reads_upwards = m[3] + m[4] < 0, reads_leftwards = m[0] + m[1] < 0;
    ptrdiff_t pitch = reads_upwards ? -from->width : from->width;
    for (int channel = 0; channel < to->channels; channel++) {
        const uint8_t *source = tile_row(from, channel, reads_upwards ? from->height - 1 : 0);
        if (is_transposing(op)) {
            transpose(source, pitch, tile_row(to, channel, reads_leftwards ? to->height - 1 : 0),
                      reads_leftwards ? -to->width : to->width, to->height, to->width);
            continue;
        }
        for (int row = 0; row < to->height; row++) {
            if (reads_leftwards) path->reverse(source + row * pitch, to->width, tile_row(to, channel, row));
            else memcpy(tile_row(to, channel, row), source + row * pitch, to->width);
        }
    }
}

enum { NOISE_RUN = 1024 };

/* Each 64 random bits choose four values. */
void add_noise(const Tile *tile, const Op *op, const float *quantiles) {
    int16_t changes[NOISE_VALUES], run[NOISE_RUN];
    float mean = (float)op->values[0], spread = (float)op->values[1], half = op->mode & ROUNDED ? 0.5f : 0.0f;
    for (int at = 0; at < NOISE_VALUES; at++) {
        float change = mean + spread * quantiles[at];
        changes[at] = (int16_t)clamped((int)(change + copysignf(half, change)), -255, 255);
    }
    size_t count = pixel_count(tile);
    for (int channel = 0; channel < tile->channels; channel++) {
        uint64_t key = random_bits((uint64_t)op->values[KEY], op->mode & SHARED ? 0 : channel);
        for (size_t first = 0; first < count; first += NOISE_RUN) {
            size_t length = count - first < NOISE_RUN ? count - first : NOISE_RUN;
            uint8_t *levels = tile_row(tile, channel, 0) + first;
            for (size_t at = 0; at < length; at += 4) {
                uint64_t bits = random_bits(key, (int64_t)((first + at) / 4));
                for (size_t part = 0; part < 4; part++) run[at + part] = changes[(bits >> 16 * part) % NOISE_VALUES];
            }
            for (size_t at = 0; at < length; at++) {
                int16_t level = (int16_t)(levels[at] + run[at]);
                levels[at] = (uint8_t)(level < 0 ? 0 : level > 255 ? 255 : level);
            }
        }
    }
}

void fill_hole(const Tile *tile, const Op *op) {
    const double *box = op->values;
    for (int channel = 0; channel < tile->channels; channel++)
        for (int row = (int)box[0]; row < (int)box[0] + (int)box[2]; row++)
            memset(tile_row(tile, channel, row) + (int)box[1], (int)box[FILL + channel], (size_t)box[3]);
}

int add_branch(const Tile *tile, const Op *op, Scratch *scratch) {
    size_t count = tile->channels * pixel_count(tile);
    float *__restrict total = scratch_get(scratch, BRANCHES, count * (sizeof *total + 1)), weight = (float)op->values[0];
    if (!total) return 0;
    uint8_t *original = (uint8_t *)(total + count), *__restrict levels = tile->planes;
    if (op->mode == TRUNK) memcpy(original, levels, count), memset(total, 0, count * sizeof *total);
    for (size_t at = 0; at < count; at++) total[at] += weight * levels[at];
    if (op->mode == BRANCH) memcpy(levels, original, count);
    if (op->mode == LAST_BRANCH)
        for (size_t at = 0; at < count; at++) levels[at] = (uint8_t)clamped((int)total[at], 0, 255);
    return 1;
}
