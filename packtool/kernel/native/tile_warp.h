/* The affine warp, as Pillow's Image.transform samples it. See tile_ops.h for how this file is compiled.

   The matrix takes the centre of an output pixel to a point of the source. If that lies outside, the pixel gets the
   fill colour. Otherwise it is made of the 1, 2 x 2 or 4 x 4 pixels around the point, with the source's edge repeated.
 */

enum { BORDER = 3, SPARE_ROWS = 8 }; /* below the border, which may be read but are never used */

INLINE double coordinate(const double *matrix_row, int column, int row) {
    return matrix_row[0] * (column + 0.5) + matrix_row[1] * (row + 0.5) + matrix_row[2];
}

/* The first column of a row at which a coordinate has passed `limit`. It lies near that of the row before. */
INLINE int crossing(const double *matrix_row, int row, int limit, int width, int before) {
    int rises = matrix_row[0] >= 0, column = before;
    while (column > 0 && (coordinate(matrix_row, column - 1, row) >= limit) == rises) column--;
    while (column < width && (coordinate(matrix_row, column, row) >= limit) != rises) column++;
    return column;
}

typedef struct {
    int begin, end;
    int crossings[2][2]; /* of x and y, with the source's near and far edge */
} Inside;

/* Finds the columns of the next row whose points lie in the source. */
INLINE void find_inside(Inside *inside, const double *matrix, int row, const Tile *from, int width) {
    inside->begin = 0, inside->end = width;
    for (int axis = 0; axis < 2; axis++) {
        int *edges = inside->crossings[axis], rises = matrix[3 * axis] >= 0;
        edges[0] = crossing(matrix + 3 * axis, row, 0, width, edges[0]);
        edges[1] = crossing(matrix + 3 * axis, row, axis ? from->height : from->width, width, edges[1]);
        if (edges[!rises] > inside->begin) inside->begin = edges[!rises];
        if (edges[rises] < inside->end) inside->end = edges[rises];
    }
    if (inside->end < inside->begin) inside->end = inside->begin;
}

/* A position in the bordered source, with 32 fraction bits. Its whole part is the first pixel that is looked at. */
typedef struct {
    uint64_t x, y;
} Point;

/* How many pixels across and down make one of the result. */
typedef struct {
    int across, down;
} Taps;

INLINE uint64_t fixed_point(double value) { return (uint64_t)(int64_t)floor(value * 4294967296.0 + 0.5); }

INLINE uint64_t first_tap(double position, int taps) {
    return fixed_point(position + (BORDER - (taps - 1) / 2.0 + (taps > 1 ? 0.5 / WHOLE : 0.0)));
}

INLINE int32_t fraction_of(uint64_t position) { return (int32_t)((uint32_t)position >> (32 - WEIGHT_BITS)); }

/* They add up to WHOLE. Pillow's warp has a sharper cubic than its resize. */
INLINE void weights_of(int32_t fraction, int taps, int32_t *weights) {
    int32_t rest = WHOLE - fraction, half = 1 << (2 * WEIGHT_BITS - 1);
    weights[0] = taps == 1 ? WHOLE : rest, weights[1] = fraction;
    if (taps == 4) {
        weights[0] = -((fraction * rest * rest + half) >> 2 * WEIGHT_BITS);
        weights[3] = -((fraction * fraction * rest + half) >> 2 * WEIGHT_BITS);
        weights[1] = rest - weights[0], weights[2] = fraction - weights[3];
    }
}

/* Since the weights add up to WHOLE, one of them needs no multiplying. */
INLINE int32_t weighed_sum(const int32_t *values, const int32_t *weights, int taps) {
    int32_t sum = values[0] * WHOLE;
    if (taps == 2) return sum + (values[1] - values[0]) * weights[1];
    for (int tap = 0; taps == 4 && tap < 4; tap++) sum = (tap ? sum : 0) + values[tap] * weights[tap];
    return sum;
}

/* Pillow rounds down here. */
INLINE uint8_t warped_level(int32_t sum, int bits, int taps) {
    return (uint8_t)(taps == 4 ? clamped(sum >> bits, 0, 255) : sum >> bits);
}

/* A shift or a shear along the rows, with no fraction down: one set of weights serves the row, and nothing is gathered.
 */
INLINE void shift_across(const uint8_t *__restrict line, int32_t fraction, int taps, size_t count,
                         uint8_t *__restrict out) {
#ifdef HAS_FILTER_INTRINSICS
    if (taps == 2) return shift_between(line, line + 1, fraction, count, out);
#endif
    int32_t weights[4], values[4];
    weights_of(fraction, taps, weights);
    for (size_t at = 0; at < count; at++) {
        for (int tap = 0; tap < taps; tap++) values[tap] = line[at + tap];
        out[at] = warped_level(weighed_sum(values, weights, taps), WEIGHT_BITS, taps);
    }
}

/* The same for a shift down by a fraction, with none across. */
INLINE void shift_down(const uint8_t *const *rows, int32_t fraction, int taps, size_t count, uint8_t *__restrict out) {
#ifdef HAS_FILTER_INTRINSICS
    if (taps == 2) return shift_between(rows[0], rows[1], fraction, count, out);
#endif
    int32_t weights[4], values[4];
    weights_of(fraction, taps, weights);
    for (size_t at = 0; at < count; at++) {
        for (int tap = 0; tap < taps; tap++) values[tap] = rows[tap][at];
        out[at] = warped_level(weighed_sum(values, weights, taps), WEIGHT_BITS, taps);
    }
}

/* Gives `out`, or the source itself where that needs no arithmetic. */
INLINE const uint8_t *shifted_row(const Tile *from, int channel, Point point, Taps taps, size_t count, uint8_t *line,
                                  uint8_t *out) {
    int left = (int)(point.x >> 32), top = (int)(point.y >> 32) - BORDER, width = from->width;
    const uint8_t *rows[4];
    for (int tap = 0; tap < taps.down; tap++)
        rows[tap] = tile_row(from, channel, clamped(top + tap, 0, from->height - 1));
    if (taps.across > 1) {
        memcpy(line + BORDER, rows[0], width);
        memset(line, rows[0][0], BORDER), memset(line + BORDER + width, rows[0][width - 1], BORDER);
        shift_across(line + left, fraction_of(point.x), taps.across, padded(count), out);
        return out;
    }
    for (int tap = 0; tap < taps.down; tap++) rows[tap] += clamped(left - BORDER, 0, width - (int)count);
    if (taps.down > 1) shift_down(rows, fraction_of(point.y), taps.down, padded(count), out);
    return taps.down > 1 ? out : rows[0];
}

#ifdef HAS_WARP_BY_PERMUTES
#include "avx512_warp.h"
#endif

/* The source with a border, and each pixel's channels in one word, so that one load gathers them all. */
LOOP void pack_words(const Tile *from, uint32_t *__restrict words) {
    size_t width = from->width, apart = from->channels == 3 ? pixel_count(from) : 0;
    for (int row = -BORDER; row < from->height + BORDER; row++, words += width + 2 * BORDER) {
        const uint8_t *red = tile_row(from, 0, clamped(row, 0, from->height - 1));
        const uint8_t *green = red + apart, *blue = green + apart;
        size_t at = 0;
#ifdef HAS_WARP_BY_PERMUTES
        for (; at + 16 <= width; at += 16) store(words + BORDER + at, sixteen_words(red + at, green + at, blue + at));
#endif
        for (; at < width; at++)
            words[BORDER + at] = (uint32_t)(red[at] | green[at] << 8 | blue[at] << 16);
        for (at = 0; at < BORDER; at++) words[at] = words[BORDER], words[BORDER + width + at] = words[BORDER + width - 1];
    }
}

/* Where each point of a line lies among the words. Over 32 pixels, 16 fraction bits are enough. */
LOOP void locate(Point point, Point step, uint32_t pitch, size_t count, uint32_t *__restrict offsets,
                 int32_t *__restrict rights, int32_t *__restrict downs) {
    uint32_t x_step = (uint32_t)((step.x + 32768) >> 16), y_step = (uint32_t)((step.y + 32768) >> 16);
    for (size_t first = 0; first < count; first += 32, point.x += 32 * step.x, point.y += 32 * step.y) {
        for (uint32_t at = 0; at < 32; at++) {
            uint32_t x = (uint32_t)(point.x >> 16) + at * x_step, y = (uint32_t)(point.y >> 16) + at * y_step;
            offsets[first + at] = (y >> 16) * pitch + (x >> 16);
            rights[first + at] = (x & 65535) >> (16 - WEIGHT_BITS),
                           downs[first + at] = (y & 65535) >> (16 - WEIGHT_BITS);
        }
    }
}

/* Copies the words that start at some offsets, 16 bytes to a store. A store for each is much slower. */
INLINE void gather_16_bytes(const uint32_t *words, const uint32_t *offsets, int across, uint32_t *out) {
    if (across == 1) {
        uint32_t four[4] = {words[offsets[0]], words[offsets[1]], words[offsets[2]], words[offsets[3]]};
        memcpy(out, four, sizeof four);
    } else if (across == 2) {
        uint64_t first, second;
        memcpy(&first, words + offsets[0], 8), memcpy(&second, words + offsets[1], 8);
        uint64_t two[2] = {first, second};
        memcpy(out, two, sizeof two);
    } else {
        memcpy(out, words + offsets[0], 16);
    }
}

/* Copies the words around each point. Those of one row of taps lie together. */
INLINE void gather(const uint32_t *words, size_t pitch, Taps taps, size_t count, const WarpedRow *row) {
    const uint32_t *offsets = row->offsets;
    for (int tap = 0; tap < taps.down; tap++, words += pitch) {
        uint32_t *gathered = row->gathered + tap * row->pitch * taps.across;
        for (size_t at = 0; at < count; at += 4)
            for (int i = 0; i < 4; i += 4 / taps.across)
                gather_16_bytes(words, offsets + at + i, taps.across, gathered + (at + i) * taps.across);
    }
}

INLINE uint8_t interpolated(const uint32_t *around, size_t apart, Taps taps, const int32_t *across, const int32_t *down,
                            int32_t half, int channel) {
    int32_t values[4], of_rows[4];
    for (int row = 0; row < taps.down; row++) {
        for (int tap = 0; tap < taps.across; tap++) values[tap] = around[row * apart + tap] >> 8 * channel & 255;
        of_rows[row] = taps.across == 1 ? values[0] : weighed_sum(values, across, taps.across);
    }
    if (taps.down == 1) return (uint8_t)of_rows[0];
    return warped_level(weighed_sum(of_rows, down, taps.down) + half, taps.across == 1 ? WEIGHT_BITS : 2 * WEIGHT_BITS,
                        taps.down);
}

INLINE void interpolate(const WarpedRow *row, Taps taps, int channels, size_t count, uint8_t *__restrict red,
                        uint8_t *__restrict green, uint8_t *__restrict blue) {
    const uint32_t *gathered = row->gathered;
    const int32_t *rights = row->rights, *downs = row->downs, half = row->half;
    for (size_t at = 0, apart = row->pitch * taps.across; at < count; at++) {
        int32_t across[4], down[4];
        weights_of(rights[at], taps.across, across), weights_of(downs[at], taps.down, down);
        red[at] = interpolated(gathered + at * taps.across, apart, taps, across, down, half, 0);
        if (channels == 1) continue;
        green[at] = interpolated(gathered + at * taps.across, apart, taps, across, down, half, 1);
        blue[at] = interpolated(gathered + at * taps.across, apart, taps, across, down, half, 2);
    }
}

/* From the row's offsets and fractions to its levels. */
INLINE void sample_row(const uint32_t *words, size_t pitch, Taps taps, int channels, size_t count, const WarpedRow *row) {
    for (size_t at = count; at % 8; at++) row->offsets[at] = 0;
#ifdef HAS_INTERPOLATE_SQUARES
    if (taps.across > 1) return interpolate_squares(words, pitch, taps.across, count, row);
#endif
    gather(words, pitch, taps, count, row);
    if (channels == 1) interpolate(row, taps, 1, padded(count), row->levels, NULL, NULL);
    else interpolate(row, taps, 3, padded(count), row->levels, row->levels + row->pitch, row->levels + 2 * row->pitch);
}

INLINE int make_warped_row(WarpedRow *row, const Op *op, Taps taps, Scratch *scratch) {
    size_t pitch = padded(op->width);
    uint32_t *memory = scratch_get(scratch, RING, pitch * (4 + taps.across * taps.down) * sizeof *memory);
    if (!memory) return 0;
    *row = (WarpedRow){.pitch = pitch, .offsets = memory, .gathered = memory + 4 * pitch};
    row->rights = (int32_t *)memory + pitch, row->downs = row->rights + pitch, row->levels = (uint8_t *)(row->downs + pitch);
    return 1;
}

INLINE int warp_with(Tile *tile, const Op *op, const double *matrix, Taps taps, Scratch *scratch) {
    Tile from = *tile;
    int is_shift = matrix[0] == 1 && matrix[3] == 0 && (taps.across == 1 || taps.down == 1);
    size_t word_pitch = (size_t)from.width + 2 * BORDER, word_rows = is_shift ? 1 : from.height + 2 * BORDER;
    size_t pitch = padded(op->width);
    uint32_t *words = scratch_get(scratch, HALFWAY, (word_pitch * (word_rows + SPARE_ROWS) + 32) * sizeof *words);
    WarpedRow row;
    if (!words || !make_warped_row(&row, op, taps, scratch)) return 0;
    if (!is_shift) {
        pack_words(&from, words);
        from.slot ^= 1; /* the words are a copy, so the result can take the place of the tile, which is in the cache */
    }
    *tile = next_tile(&from, op, scratch);
    if (!tile->planes) return 0;
    Point step = {fixed_point(matrix[0]), fixed_point(matrix[3])};
    Inside inside = {0, 0, {{0, 0}, {0, 0}}};
    for (int channel = 0; channel < from.channels; channel++)
        memset(tile_row(tile, channel, 0), (int)op->values[FILL + channel], pixel_count(tile));
    for (int y = 0; y < op->height; y++) {
        find_inside(&inside, matrix, y, &from, op->width);
        size_t begin = inside.begin, count = inside.end - inside.begin;
        if (is_shift && count > (size_t)from.width) count = from.width; /* as the rounding of a huge shear might */
        if (!count) continue;
        Point point = {first_tap(coordinate(matrix, inside.begin, y), taps.across),
                       first_tap(coordinate(matrix + 3, inside.begin, y), taps.down)};
#ifdef HAS_WARP_BY_PERMUTES
        if (!is_shift && warp_by_permutes(words, word_pitch, point, step, taps, count, tile, tile_row(tile, 0, y) + begin))
            continue;
#endif
        if (!is_shift) {
            locate(point, step, (uint32_t)word_pitch, count, row.offsets, row.rights, row.downs);
            sample_row(words, word_pitch, taps, from.channels, count, &row);
        }
        for (int channel = 0; channel < from.channels; channel++) {
            const uint8_t *levels = row.levels + channel * pitch;
            if (is_shift) levels = shifted_row(&from, channel, point, taps, count, (uint8_t *)words, row.levels);
            memcpy(tile_row(tile, channel, y) + begin, levels, count);
        }
    }
    return 1;
}

/* Whether this coordinate falls on the centres of pixels throughout, so that one tap is enough for it. */
INLINE int stays_whole(const double *matrix_row, int axis) {
    return matrix_row[axis] == 1 && matrix_row[1 - axis] == 0 && matrix_row[2] == floor(matrix_row[2]);
}

INLINE int warp_smoothly(Tile *tile, const Op *op, int taps, Scratch *scratch) {
    const double *matrix = op->values;
    if (stays_whole(matrix, 0)) return warp_with(tile, op, matrix, (Taps){1, taps}, scratch);
    if (stays_whole(matrix + 3, 1) && matrix[0] == 1) return warp_with(tile, op, matrix, (Taps){taps, 1}, scratch);
    return warp_with(tile, op, matrix, (Taps){taps, taps}, scratch);
}

/* For each output along one axis, the nearest input or -1. They are added up as Pillow does, so ties fall the same way.
 */
LOOP void nearest_inputs(double scale, double offset, int inputs, int outputs, int32_t *nearest) {
    double position = offset + scale * 0.5;
    for (int at = 0; at < outputs; at++, position += scale)
        nearest[at] = position < 0 || position >= inputs ? -1 : (int)position;
}

LOOP int scale_nearest(Tile *to, const Op *op, Scratch *scratch) {
    const double *matrix = op->values, *fill = op->values + FILL;
    const Tile before = *to, *from = &before;
    *to = next_tile(from, op, scratch);
    int32_t *columns = scratch_get(scratch, RING, ((size_t)to->width + to->height) * sizeof *columns);
    if (!to->planes || !columns) return 0;
    int32_t *rows = columns + to->width;
    nearest_inputs(matrix[0], matrix[2], from->width, to->width, columns);
    nearest_inputs(matrix[4], matrix[5], from->height, to->height, rows);
    for (int channel = 0, width = to->width; channel < to->channels; channel++) {
        for (int row = 0; row < to->height; row++) {
            uint8_t *out = memset(tile_row(to, channel, row), (int)fill[channel], width);
            const uint8_t *source = tile_row(from, channel, rows[row] < 0 ? 0 : rows[row]);
            for (int at = 0; rows[row] >= 0 && at < width; at++)
                if (columns[at] >= 0) out[at] = source[columns[at]];
        }
    }
    return 1;
}

INLINE double in_65536ths(double value) { return floor(value * 65536.0 + 0.5) / 65536.0; }

LOOP int warp(Tile *tile, const Op *op, Scratch *scratch) {
    const double *matrix = op->values;
    int mode = stays_whole(matrix, 0) && stays_whole(matrix + 3, 1) ? NEAREST : op->mode;
    if (mode == BILINEAR) return warp_smoothly(tile, op, 2, scratch);
    if (mode == BICUBIC) return warp_smoothly(tile, op, 4, scratch);
    int is_upright = matrix[1] == 0 && matrix[3] == 0;
    if (is_upright && (matrix[0] != 1 || fabs(matrix[4]) != 1)) return scale_nearest(tile, op, scratch);
    /* Pillow finds the nearest pixel with 16 fraction bits, starting from the centre of the first. */
    double rounded[6];
    for (int at = 0; at < 6; at += 3) {
        rounded[at] = in_65536ths(matrix[at]), rounded[at + 1] = in_65536ths(matrix[at + 1]);
        rounded[at + 2] =
            in_65536ths(matrix[at + 2] + matrix[at] * 0.5 + matrix[at + 1] * 0.5) - (rounded[at] + rounded[at + 1]) / 2;
    }
    return warp_with(tile, op, is_upright ? matrix : rounded, (Taps){1, 1}, scratch);
}
