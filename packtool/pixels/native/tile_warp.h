/* The affine warp, as Pillow's Image.transform samples it. See tile_ops.h for how this file is compiled.

   The matrix takes the centre of an output pixel to a point of the source. If that lies outside, the pixel gets the fill
   colour. Otherwise it is made of the 1, 2 x 2 or 4 x 4 pixels around the point, with the source's edge repeated. */

enum { BORDER = 3, WEIGHT_BITS = 11, WHOLE = 1 << WEIGHT_BITS };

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

INLINE uint64_t fixed_point(double value) { return (uint64_t)(int64_t)floor(value * 4294967296.0 + 0.5); }

INLINE Point first_point(const double *matrix, int column, int row, int taps) {
    double offset = BORDER - (taps - 1) / 2.0 + (taps > 1 ? 0.5 / WHOLE : 0.0);
    return (Point){fixed_point(coordinate(matrix, column, row) + offset), fixed_point(coordinate(matrix + 3, column, row) + offset)};
}

INLINE int32_t fraction_of(uint32_t position) { return (int32_t)(position >> (32 - WEIGHT_BITS)); }

/* They add up to WHOLE. Pillow's warp has a sharper cubic than its resize. */
INLINE void weights_of(int32_t fraction, int taps, int32_t *weights) {
    int32_t rest = WHOLE - fraction, half = 1 << (2 * WEIGHT_BITS - 1);
    if (taps == 2) {
        weights[0] = rest, weights[1] = fraction;
    } else {
        weights[0] = -((fraction * rest * rest + half) >> 2 * WEIGHT_BITS);
        weights[3] = -((fraction * fraction * rest + half) >> 2 * WEIGHT_BITS);
        weights[1] = rest - weights[0], weights[2] = fraction - weights[3];
    }
}

/* Pillow rounds down here. */
INLINE uint8_t warped_level(int32_t sum, int taps) {
    return (uint8_t)(taps == 2 ? sum >> 2 * WEIGHT_BITS : clamped(sum >> 2 * WEIGHT_BITS, 0, 255));
}

/* A translation, or a shear along the rows: one set of weights serves a whole row, and nothing has to be gathered. */
INLINE void shift_row(const Tile *from, int channel, Point point, int taps, size_t count, int32_t *__restrict line,
                      uint8_t *__restrict out) {
    int left = (int)(point.x >> 32), top = (int)(point.y >> 32) - BORDER, centre = (taps - 1) / 2;
    int32_t right_by = fraction_of((uint32_t)point.x), down_by = fraction_of((uint32_t)point.y), across[4], down[4];
    size_t width = from->width;
    const uint8_t *rows[4];
    if (count > width) count = width; /* which only the rounding of a huge shear could bring about */
    for (int tap = 0; tap < taps; tap++) rows[tap] = tile_row(from, channel, clamped(top + tap, 0, from->height - 1));
    if (taps == 1 || (!right_by && !down_by)) {
        memcpy(out, rows[centre] + clamped(left - BORDER + centre, 0, (int)(width - count)), count);
        return;
    }
    weights_of(right_by, taps, across), weights_of(down_by, taps, down);
    if (!down_by) {
        for (size_t at = 0; at < width; at++) line[BORDER + at] = rows[centre][at] * WHOLE;
    } else {
        for (size_t at = 0; at < width; at++) {
            int32_t sum = 0;
            for (int tap = 0; tap < taps; tap++) sum += (int16_t)down[tap] * rows[tap][at];
            line[BORDER + at] = sum;
        }
    }
    for (size_t at = 0; at < BORDER; at++) line[at] = line[BORDER], line[BORDER + width + at] = line[BORDER + width - 1];
    for (size_t at = 0; at < count; at++) {
        int32_t sum = 0;
        for (int tap = 0; tap < taps; tap++) sum += across[tap] * line[left + at + tap];
        out[at] = warped_level(sum, taps);
    }
}

/* The source with a border, and each pixel's channels in one word, so that one load gathers them all. */
LOOP void pack_words(const Tile *from, uint32_t *__restrict words) {
    size_t width = from->width, apart = from->channels == 3 ? pixel_count(from) : 0;
    for (int row = -BORDER; row < from->height + BORDER; row++, words += width + 2 * BORDER) {
        const uint8_t *red = tile_row(from, 0, clamped(row, 0, from->height - 1)), *green = red + apart, *blue = green + apart;
        for (size_t at = 0; at < width; at++) words[BORDER + at] = (uint32_t)(red[at] | green[at] << 8 | blue[at] << 16);
        for (size_t at = 0; at < BORDER; at++) words[at] = words[BORDER], words[BORDER + width + at] = words[BORDER + width - 1];
    }
}

/* Copies the words around each point of a line. Those of one row of taps lie together, `count * taps` apart. */
INLINE void gather(const uint32_t *words, size_t pitch, Point point, Point step, int taps, size_t count,
                   uint32_t *__restrict gathered) {
    for (size_t at = 0; at < count; at++, point.x += step.x, point.y += step.y) {
        const uint32_t *corner = words + (point.y >> 32) * pitch + (point.x >> 32);
        for (int tap = 0; tap < taps; tap++) memcpy(gathered + (tap * count + at) * taps, corner + tap * pitch, taps * sizeof *words);
    }
}

INLINE uint8_t interpolated(const uint32_t *around, size_t apart, int taps, const int32_t *across, const int32_t *down, int channel) {
    if (taps == 1) return (uint8_t)(*around >> 8 * channel);
    int32_t sum = 0;
    for (int row = 0; row < taps; row++) {
        int32_t of_row = 0;
        for (int tap = 0; tap < taps; tap++) of_row += across[tap] * (int32_t)(around[row * apart + tap] >> 8 * channel & 255);
        sum += down[row] * of_row;
    }
    return warped_level(sum, taps);
}

INLINE void interpolate(const uint32_t *__restrict gathered, Point point, Point step, int taps, int channels, size_t count,
                        uint8_t *__restrict red, uint8_t *__restrict green, uint8_t *__restrict blue) {
    uint32_t x = (uint32_t)point.x, y = (uint32_t)point.y;
    for (size_t at = 0; at < count; at++, x += (uint32_t)step.x, y += (uint32_t)step.y) {
        int32_t across[4], down[4];
        weights_of(fraction_of(x), taps, across), weights_of(fraction_of(y), taps, down);
        red[at] = interpolated(gathered + at * taps, count * taps, taps, across, down, 0);
        if (channels == 1) continue;
        green[at] = interpolated(gathered + at * taps, count * taps, taps, across, down, 1);
        blue[at] = interpolated(gathered + at * taps, count * taps, taps, across, down, 2);
    }
}

INLINE int warp_with(const Tile *from, const double *matrix, const double *fill, int taps, Scratch *scratch, const Tile *to) {
    int is_shift = matrix[0] == 1 && matrix[3] == 0;
    size_t pitch = (size_t)from->width + 2 * BORDER, apart = pixel_count(to);
    uint32_t *words = scratch_get(scratch, HALFWAY, pitch * (is_shift ? 1 : from->height + 2 * BORDER) * sizeof *words);
    uint32_t *gathered = scratch_get(scratch, RING, (size_t)to->width * taps * taps * sizeof *gathered);
    if (!words || !gathered) return 0;
    if (!is_shift) pack_words(from, words);
    Point step = {fixed_point(matrix[0]), fixed_point(matrix[3])};
    Inside inside = {0, 0, {{0, 0}, {0, 0}}};
    for (int channel = 0; channel < to->channels; channel++) memset(tile_row(to, channel, 0), (int)fill[channel], apart);
    for (int row = 0; row < to->height; row++) {
        find_inside(&inside, matrix, row, from, to->width);
        size_t count = inside.end - inside.begin;
        if (!count) continue;
        Point point = first_point(matrix, inside.begin, row, taps);
        uint8_t *out = tile_row(to, 0, row) + inside.begin;
        if (is_shift) {
            for (int channel = 0; channel < to->channels; channel++)
                shift_row(from, channel, point, taps, count, (int32_t *)words, out + channel * apart);
            continue;
        }
        gather(words, pitch, point, step, taps, count, gathered);
        if (to->channels == 1) interpolate(gathered, point, step, taps, 1, count, out, NULL, NULL);
        else interpolate(gathered, point, step, taps, 3, count, out, out + apart, out + 2 * apart);
    }
    return 1;
}

/* For each output along one axis, the nearest input or -1. They are added up as Pillow does, so ties fall the same way. */
LOOP void nearest_inputs(double scale, double offset, int inputs, int outputs, int32_t *nearest) {
    double position = offset + scale * 0.5;
    for (int at = 0; at < outputs; at++, position += scale) nearest[at] = position < 0 || position >= inputs ? -1 : (int)position;
}

LOOP int scale_nearest(const Tile *from, const double *matrix, const double *fill, Scratch *scratch, const Tile *to) {
    int32_t *columns = scratch_get(scratch, RING, ((size_t)to->width + to->height) * sizeof *columns);
    if (!columns) return 0;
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

LOOP int warp(const Tile *from, const Op *op, Scratch *scratch, const Tile *to) {
    const double *matrix = op->values, *fill = op->values + FILL;
    if (op->mode == BILINEAR) return warp_with(from, matrix, fill, 2, scratch, to);
    if (op->mode == BICUBIC) return warp_with(from, matrix, fill, 4, scratch, to);
    int is_upright = matrix[1] == 0 && matrix[3] == 0;
    if (is_upright && (matrix[0] != 1 || fabs(matrix[4]) != 1)) return scale_nearest(from, matrix, fill, scratch, to);
    /* Pillow finds the nearest pixel with 16 fraction bits, starting from the centre of the first. */
    double rounded[6];
    for (int at = 0; at < 6; at += 3) {
        rounded[at] = in_65536ths(matrix[at]), rounded[at + 1] = in_65536ths(matrix[at + 1]);
        rounded[at + 2] = in_65536ths(matrix[at + 2] + matrix[at] * 0.5 + matrix[at + 1] * 0.5) - (rounded[at] + rounded[at + 1]) / 2;
    }
    return warp_with(from, is_upright ? matrix : rounded, fill, 1, scratch, to);
}
