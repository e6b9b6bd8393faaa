/* Ops that look at each pixel's neighbours. See tile_ops.h for how this file is compiled. */

/* Pillow's SMOOTH filter, which counts a pixel five times and each of its eight neighbours once. */
LOOP void smooth_run(const uint8_t *__restrict middle, size_t width, size_t count, uint8_t *__restrict out) {
#ifdef HAS_FILTER_INTRINSICS
    for (; count >= VECTOR_BYTES; count -= VECTOR_BYTES, middle += VECTOR_BYTES, out += VECTOR_BYTES)
        smooth_vector(middle, width, out);
#endif
    uint16_t columns[RUN + 2];
    const uint8_t *above = middle - width - 1, *left = middle - 1, *below = middle + width - 1;
    for (size_t at = 0; at < count + 2; at++) columns[at] = (uint16_t)(above[at] + left[at] + below[at]);
    for (size_t at = 0; at < count; at++) { /* 5,042 / 65,536 is near enough to 1 / 13 */
        uint16_t sum = (uint16_t)(columns[at] + columns[at + 1] + columns[at + 2] + 4 * middle[at] + 6);
        out[at] = (uint8_t)high_half(sum, 5042);
    }
}

/* Away from the smoothed image. The outermost pixels stay as they are. */
LOOP int sharpen(const Tile *tile, float factor, Scratch *scratch) {
    if (tile->width < 3 || tile->height < 3) return 1;
    size_t width = tile->width, count = pixel_count(tile) - 2 * width - 2;
    uint8_t *smooth = scratch_get(scratch, HALFWAY, count);
    int32_t ratio = exact_ratio(factor, count);
    for (int channel = 0; smooth && channel < tile->channels; channel++) {
        uint8_t *inner = tile_row(tile, channel, 1) + 1;
        for (size_t first = 0; first < count; first += RUN)
            smooth_run(inner + first, width, run_length(first, count), smooth + first);
        for (size_t edge = width - 2; edge < count; edge += width) memcpy(smooth + edge, inner + edge, 2);
        enhance_run(smooth, inner, count, factor, ratio);
    }
    return smooth != NULL;
}

/* weights[d] is for each of the two pixels at a distance of d, in 65,536ths. The centre is a pair too, with itself. */
typedef struct {
    int radius;
    uint16_t weights[MOST_BLUR_RADIUS + 1];
} Bell;

/* Weights are rounded from the outside in, so that they add up to one and a Gaussian's far ones vanish. */
LOOP Bell bell_of(const Op *op, int radius) {
    Bell bell = {0, {0}};
    double exact[MOST_BLUR_RADIUS + 1], total = 1.0, outside = 0.0;
    for (int distance = 1; distance <= radius; distance++)
        total += 2.0 * (exact[distance] = blur_weight(op, distance));
    int before = 0, unit = op->mode == GAUSSIAN ? 16 : 1;
    for (int distance = radius; distance > 0; distance--) {
        int now = (int)((outside += exact[distance]) / total * (65536 / unit) + 0.5);
        bell.weights[distance] = (uint16_t)(unit * (now - before));
        if (now && !before) bell.radius = distance;
        before = now;
    }
    bell.weights[0] = (uint16_t)(32768 - unit * before);
    return bell;
}

enum { BLUR_BITS = 7 }; /* while they are blurred, levels have this many fraction bits */

#ifndef HAS_FILTER_INTRINSICS
INLINE uint16_t weighed(const uint16_t *const *centre, const Bell *bell, ptrdiff_t distance, size_t at) {
    return high_half((uint16_t)(centre[-distance][at] + centre[distance][at]), bell->weights[distance]);
}

/* Inlined, GCC would join two turns of its caller's loop, and then make no vectors of them. */
LOOP void add_two_distances(const uint16_t *const *centre, const Bell *bell, ptrdiff_t distance, size_t count,
                            uint16_t *__restrict sums) {
    for (size_t at = 0; at < count; at++)
        sums[at] += weighed(centre, bell, distance, at) + weighed(centre, bell, distance + 1, at);
}
#endif

/* centre[d] is the line as it is seen from a distance of d. It reads and writes whole vectors, and so past `count`.
   Each product is rounded down, so the sums start from what that loses on average. */
LOOP void weigh_lines(const uint16_t *const *centre, const Bell *bell, size_t count, uint16_t *__restrict sums) {
    count = padded(count);
#ifdef HAS_FILTER_INTRINSICS
    weigh_many(centre, bell->weights, bell->radius, count, sums);
#else
    ptrdiff_t distance = bell->radius % 2 + 1;
    uint16_t lost = (uint16_t)(bell->radius / 2);
    if (distance == 1)
        for (size_t at = 0; at < count; at++) sums[at] = lost + weighed(centre, bell, 0, at);
    else
        for (size_t at = 0; at < count; at++)
            sums[at] = lost + weighed(centre, bell, 0, at) + weighed(centre, bell, 1, at);
    for (; distance < bell->radius; distance += 2) add_two_distances(centre, bell, distance, count, sums);
#endif
}

LOOP void add_fraction_bits(const uint8_t *__restrict levels, size_t count, uint16_t *__restrict out) {
    for (size_t at = 0; at < count; at++) out[at] = (uint16_t)(levels[at] << BLUR_BITS);
}

LOOP void round_to_levels(const uint16_t *__restrict values, size_t count, uint8_t *__restrict out) {
#ifdef HAS_FILTER_INTRINSICS
    for (size_t first = 0; count >= VECTOR_BYTES && first < count; first += VECTOR_BYTES) {
        size_t at = first + VECTOR_BYTES > count ? count - VECTOR_BYTES : first; /* the last step overlaps the one before it */
        round_vector(values + at, BLUR_BITS, out + at);
    }
    if (count >= VECTOR_BYTES) return;
#endif
    for (size_t at = 0; at < count; at++)
        out[at] = (uint8_t)smaller((uint16_t)(values[at] + (1 << (BLUR_BITS - 1))) >> BLUR_BITS, 255);
}

LOOP int blur(const Tile *tile, const Op *op, Scratch *scratch) {
    enum { MARGIN = MOST_BLUR_RADIUS + 1 };
    Bell across = bell_of(op, (int)op->values[1]);
    Bell down = bell_of(op, (int)op->values[2]);
    if (!across.radius && !down.radius) return 1;
    int height = tile->height, width = tile->width, padding = blur_padding(op);
    size_t pitch = padded(width);
    const uint16_t *columns[2 * MARGIN];
    const uint16_t **rows = scratch_get(scratch, RING_ROWS, ((size_t)height + 2 * MARGIN) * sizeof *rows);
    uint16_t *plane = scratch_get(scratch, HALFWAY, (pixel_count(tile) + pitch) * sizeof *plane);
    uint16_t *result = scratch_get(scratch, RING, 2 * (pitch + MARGIN) * sizeof *result);
    if (!rows || !plane || !result) return 0;
    uint16_t *line = result + pitch + MARGIN;
    for (int row = -down.radius; row < height + down.radius; row++)
        rows[MARGIN + row] = plane + (size_t)padded_index(row, height, padding) * width;
    for (int distance = -across.radius; distance <= across.radius; distance++)
        columns[MARGIN + distance] = line + distance;
    int inside[MARGIN]; /* how far inside the edge the pixel lies that shows at each distance outside it */
    for (int distance = 1; distance <= across.radius; distance++)
        inside[distance] = padded_index(-distance, width, padding);
    for (int channel = 0; channel < tile->channels; channel++) {
        add_fraction_bits(tile_row(tile, channel, 0), pixel_count(tile), plane);
        for (int row = 0; row < height; row++) {
            weigh_lines(rows + MARGIN + row, &down, width, line);
            for (int distance = 1; distance <= across.radius; distance++)
                line[-distance] = line[inside[distance]],
                line[width - 1 + distance] = line[width - 1 - inside[distance]];
            weigh_lines(columns + MARGIN, &across, width, result);
            round_to_levels(result, width, tile_row(tile, channel, row));
        }
    }
    return 1;
}
