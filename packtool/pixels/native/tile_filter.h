/* Ops that look at each pixel's neighbours. See tile_ops.h for how this file is compiled. */

/* Away from Pillow's SMOOTH filter, which counts the pixel five times and each of its eight neighbours once. */
LOOP void sharpen_run(const uint8_t *__restrict above, size_t width, size_t count, float factor, uint8_t *__restrict out) {
    const uint8_t *middle = above + width, *below = middle + width;
    for (size_t at = 0; at < count; at++) {
        uint16_t sum = above[at] + above[at + 1] + above[at + 2] + middle[at] + 5 * middle[at + 1] + middle[at + 2] +
                       below[at] + below[at + 1] + below[at + 2] + 6;
        out[at] = enhanced((uint16_t)(sum / 13), middle[at + 1], factor);
    }
}

/* The outermost pixels stay as they are. */
LOOP void sharpen(const Tile *from, float factor, const Tile *to) {
    size_t width = from->width, count = pixel_count(from);
    for (int channel = 0; channel < from->channels; channel++) {
        const uint8_t *plane = tile_row(from, channel, 0);
        uint8_t *out = tile_row(to, channel, 0);
        if (width > 2 && from->height > 2) sharpen_run(plane, width, count - 2 * width - 2, factor, out + width + 1);
        memcpy(out, plane, width);
        memcpy(out + count - width, plane + count - width, width);
        for (size_t at = 0; at < count; at += width) out[at] = plane[at], out[at + width - 1] = plane[at + width - 1];
    }
}

/* weights[d] is for each of the two pixels at a distance of d, in 65,536ths. The centre is a pair too, with itself. */
typedef struct {
    int radius;
    uint16_t weights[MOST_BLUR_RADIUS + 1];
} Bell;

/* `spread` is a Gaussian's sigma, or a box's radius, which may end partway through a pixel. */
INLINE double exact_weight(int shape, double spread, int distance) {
    if (shape == GAUSSIAN) return exp(-0.5 * (distance / spread) * (distance / spread));
    return fmin(fmax(spread + 1.0 - distance, 0.0), 1.0);
}

/* Weights are rounded from the outside in, so that they add up to one and a Gaussian's far ones vanish. */
LOOP Bell bell_of(int shape, double spread, int radius) {
    Bell bell = {0, {0}};
    double exact[MOST_BLUR_RADIUS + 1], total = 1.0, outside = 0.0;
    for (int distance = 1; distance <= radius; distance++) total += 2.0 * (exact[distance] = exact_weight(shape, spread, distance));
    int before = 0, unit = shape == GAUSSIAN ? 16 : 1;
    for (int distance = radius; distance > 0; distance--) {
        int now = (int)((outside += exact[distance]) / total * (65536 / unit) + 0.5);
        bell.weights[distance] = (uint16_t)(unit * (now - before));
        if (now && !before) bell.radius = distance;
        before = now;
    }
    bell.weights[0] = (uint16_t)(32768 - unit * before);
    return bell;
}

enum { BLUR_RUN = 32, BLUR_BITS = 7 }; /* between the two passes, levels have this many fraction bits */

INLINE uint16_t weighed(uint16_t pair, uint16_t weight) { return (uint16_t)((uint32_t)pair * weight >> 16); }

/* Each product is rounded down, so a sum starts from what they lose on average. */
LOOP void blur_down(const uint8_t *const *centre, const Bell *bell, size_t width, uint16_t *__restrict out) {
    for (size_t at = 0; at < width; at += BLUR_RUN) {
        uint16_t sums[BLUR_RUN];
        for (size_t i = 0; i < BLUR_RUN; i++) sums[i] = (uint16_t)(bell->radius / 2);
        for (ptrdiff_t distance = 0; distance <= bell->radius; distance++) {
            const uint8_t *above = centre[-distance] + at, *below = centre[distance] + at;
            uint16_t weight = bell->weights[distance];
            for (size_t i = 0; i < BLUR_RUN; i++) sums[i] += weighed((uint16_t)((above[i] + below[i]) << BLUR_BITS), weight);
        }
        for (size_t i = 0; i < BLUR_RUN; i++) out[at + i] = sums[i];
    }
}

LOOP void blur_across(const uint16_t *line, const Bell *bell, size_t width, uint8_t *__restrict out) {
    for (size_t at = 0; at < width; at += BLUR_RUN) {
        uint16_t sums[BLUR_RUN];
        for (size_t i = 0; i < BLUR_RUN; i++) sums[i] = (uint16_t)(bell->radius / 2 + (1 << (BLUR_BITS - 1)));
        for (ptrdiff_t distance = 0; distance <= bell->radius; distance++) {
            const uint16_t *left = line + at - distance, *right = line + at + distance;
            uint16_t weight = bell->weights[distance];
            for (size_t i = 0; i < BLUR_RUN; i++) sums[i] += weighed((uint16_t)(left[i] + right[i]), weight);
        }
        for (size_t i = 0; i < BLUR_RUN; i++) out[at + i] = (uint8_t)smaller((int16_t)(sums[i] >> BLUR_BITS), 255);
    }
}

/* torchvision's Gaussian blur reflects the image at its edges, and Pillow's box blur repeats the edge.
   A row's last run spills into the next row, which is written after it. */
LOOP int blur(const Tile *from, const Op *op, Scratch *scratch, const Tile *to) {
    Bell across = bell_of(op->mode, op->values[0], (int)op->values[1]), down = bell_of(op->mode, op->values[0], (int)op->values[2]);
    int height = from->height, width = from->width, padding = op->mode == GAUSSIAN ? REFLECT : EDGE;
    const uint8_t **rows = scratch_get(scratch, RING_ROWS, ((size_t)height + 2 * down.radius) * sizeof *rows);
    uint16_t *line = scratch_get(scratch, RING, (padded(width) + 2 * (MOST_BLUR_RADIUS + 1)) * sizeof *line);
    if (!rows || !line) return 0;
    rows += down.radius, line += MOST_BLUR_RADIUS + 1;
    for (int channel = 0; channel < from->channels; channel++) {
        for (int row = -down.radius; row < height + down.radius; row++)
            rows[row] = tile_row(from, channel, padded_index(row, height, padding));
        for (int row = 0; row < height; row++) {
            blur_down(rows + row, &down, width, line);
            for (int distance = 1; distance <= across.radius; distance++) {
                int inside = padded_index(-distance, width, padding);
                line[-distance] = line[inside], line[width - 1 + distance] = line[width - 1 - inside];
            }
            blur_across(line, &across, width, tile_row(to, channel, row));
        }
    }
    return 1;
}
