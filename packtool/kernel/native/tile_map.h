/* Draws a tile through a map, as OpenCV's remap does. See tile_ops.h for how this file is compiled. */

INLINE void project_row(const double *m, int row, int count, float *__restrict xs, float *__restrict ys) {
    double y = row + 0.5, first_x = m[0] / 2 + m[1] * y + m[2], first_y = m[3] / 2 + m[4] * y + m[5];
    float x0 = (float)first_x, y0 = (float)first_y, w0 = (float)(m[6] / 2 + m[7] * y + 1);
    float dx = (float)m[0], dy = (float)m[3], dw = (float)m[6];
    if (m[6] == 0 && m[7] == 0) {
        for (int at = 0; at < count; at++) xs[at] = x0 + dx * (float)at - 0.5f, ys[at] = y0 + dy * (float)at - 0.5f;
        return;
    }
    for (int at = 0; at < count; at++) {
        float shrink = 1.0f / (w0 + dw * (float)at);
        xs[at] = (x0 + dx * (float)at) * shrink - 0.5f, ys[at] = (y0 + dy * (float)at) * shrink - 0.5f;
    }
}

INLINE void bend_row(const Map *map, int row, int count, float *__restrict xs, float *__restrict ys) {
    const double *values = map->op->values;
    float second = (float)values[0], fourth = (float)values[1], per_x = (float)(1 / values[2]), shift = (float)values[4];
    float middle_x = (float)map->width / 2, middle_y = (float)map->height / 2, y = (float)row + shift - middle_y;
    float down = y / (float)values[3];
    for (int at = 0; at < count; at++) {
        float x = (float)at + (shift - middle_x), square = (x * per_x) * (x * per_x) + down * down;
        float factor = 1.0f + square * (second + square * fourth);
        xs[at] = x * factor + middle_x, ys[at] = y * factor + middle_y;
    }
}

INLINE void shift_points(const Map *map, int axis, int row, int count, float *__restrict points) {
    const float *above = map->shifts[axis] + (size_t)(row / map->cell) * count, *below = above + count;
    float share = (float)(row % map->cell) / (float)map->cell, first = (float)(axis * row), step = (float)(1 - axis);
    for (int at = 0; at < count; at++) points[at] = first + step * (float)at + (above[at] + (below[at] - above[at]) * share);
}

/* It takes what is not a number to `low`. */
INLINE float within_bounds(float value, float low, float high) {
    value = value > low ? value : low;
    return value < high ? value : high;
}

/* Brings the points along one axis to where a border has the same pixels, at most 3 from the tile. */
INLINE void fold(float *points, int count, int side, int border) {
    float last = (float)(side - 1), half = border == SYMMETRIC ? 0.5f : 0.0f, period = 2.0f * last + 4.0f * half;
    if (border == CUT) {
        for (int at = 0; at < count; at++) points[at] = ((points[at] >= -0.5f) & (points[at] < last + 0.5f)) ? points[at] : OUTSIDE;
        return;
    }
    if ((border == REFLECT || border == SYMMETRIC) && side > 1) {
        for (int at = 0; at < count; at++) {
            float far = within_bounds(fabsf(points[at] + half), 0.0f, 0x1p22f);
            far -= period * (float)(int32_t)(far * (1.0f / period));
            points[at] = (far < period - far ? far : period - far) - half;
        }
    }
    float beyond = border == CONSTANT ? 1.0f : 0.0f, low = -beyond, high = last + beyond;
    for (int at = 0; at < count; at++) points[at] = within_bounds(points[at], low, high);
}

LOOP void map_row(const Map *map, int row) {
    const Op *op = map->op;
    int count = (int)padded(op->width);
    float *xs = map->xs, *ys = map->ys;
    if (op->code == PROJECT) project_row(op->values, row, count, xs, ys);
    if (op->code == LENS) bend_row(map, row, count, xs, ys);
    if (op->code == ELASTIC) shift_points(map, 0, row, count, xs), shift_points(map, 1, row, count, ys);
    if (op->code == GRID) {
        float y = map->rows[row];
        memcpy(xs, map->columns, count * sizeof *xs);
        for (int at = 0; at < count; at++) ys[at] = y;
    }
    fold(xs, count, map->width, border_of(op)), fold(ys, count, map->height, border_of(op));
}

/* `locate`, for a map's row. */
LOOP void locate_points(const float *xs, const float *ys, float origin, uint32_t pitch, size_t count,
                        uint32_t *__restrict offsets, int32_t *__restrict rights, int32_t *__restrict downs) {
    for (size_t at = 0; at < count; at++) {
        int32_t x = (int32_t)(xs[at] * WHOLE + origin), y = (int32_t)(ys[at] * WHOLE + origin);
        offsets[at] = (uint32_t)(y >> WEIGHT_BITS) * pitch + (uint32_t)(x >> WEIGHT_BITS);
        rights[at] = x & (WHOLE - 1), downs[at] = y & (WHOLE - 1);
    }
}

/* The outer `rings` of the words' border get the op's fill. */
LOOP void fill_border(uint32_t *words, const Tile *from, const Op *op, int rings) {
    size_t pitch = (size_t)from->width + 2 * BORDER;
    uint32_t fill = 0;
    for (int channel = 0; channel < 3; channel++) fill |= (uint32_t)(uint8_t)(int)op->values[FILL + channel] << 8 * channel;
    for (int row = 0, rows = from->height + 2 * BORDER; row < rows; row++, words += pitch) {
        size_t count = row < rings || row >= rows - rings ? pitch : (size_t)rings;
        for (size_t at = 0; at < count; at++) words[at] = words[pitch - 1 - at] = fill;
    }
}

INLINE int remap_with(Tile *tile, const Op *op, Taps taps, Scratch *scratch) {
    Tile from = *tile;
    Map map;
    WarpedRow row;
    size_t word_pitch = (size_t)from.width + 2 * BORDER, width = op->width;
    uint32_t *words = scratch_get(scratch, HALFWAY, (word_pitch * (from.height + 2 * BORDER) + 32) * sizeof *words);
    if (!words || !make_map(&map, op, from.height, from.width, scratch) || !make_warped_row(&row, op, taps, scratch))
        return 0;
    pack_words(&from, words);
    fill_border(words, &from, op, border_of(op) == CONSTANT ? BORDER : border_of(op) == CUT ? BORDER - 1 : 0);
    from.slot ^= 1; /* as in warp_with */
    *tile = next_tile(&from, op, scratch);
    if (!tile->planes) return 0;
    row.half = border_of(op) == CUT ? 0 : 1 << (2 * WEIGHT_BITS - 1);
    float origin = BORDER * WHOLE + (taps.across == 1 ? WHOLE / 2 : 0.5f);
    for (int y = 0; y < op->height; y++) {
        map_row(&map, y);
        locate_points(map.xs, map.ys, origin, (uint32_t)word_pitch, row.pitch, row.offsets, row.rights, row.downs);
        sample_row(words, word_pitch, taps, from.channels, width, &row);
        for (int channel = 0; channel < from.channels; channel++)
            memcpy(tile_row(tile, channel, y), row.levels + channel * row.pitch, width);
    }
    return 1;
}

LOOP int remap(Tile *tile, const Op *op, Scratch *scratch) {
    return op->mode != NEAREST ? remap_with(tile, op, (Taps){2, 2}, scratch) : remap_with(tile, op, (Taps){1, 1}, scratch);
}

/* For each pixel of a map's row, its nearest among the tile's as row * width + column, or -1 for the fill. */
LOOP void map_nearest(const Map *map, int row, int32_t *__restrict out) {
    const float *xs = map->xs, *ys = map->ys;
    int32_t height = map->height, width = map->width;
    map_row(map, row);
    for (int at = 0, count = map->op->width; at < count; at++) {
        int32_t x = (int32_t)(xs[at] + (BORDER + 0.5f)) - BORDER, y = (int32_t)(ys[at] + (BORDER + 0.5f)) - BORDER;
        out[at] = ((x >= 0) & (x < width) & (y >= 0) & (y < height)) ? y * width + x : -1;
    }
}
