/* The random parts of maps, which are drawn from their op's key. tile_map.h works out each row's points. */
#include "map.h"

#include <math.h>
#include <string.h>

#include "draws.h"

/* One axis of Albumentations' GridDistortion: `count` equal cells and the rest, each stretched by its own factor. */
static void stretch_cells(const Op *op, int axis, int side, float *points) {
    const double *values = op->values;
    int count = (int)values[0], cell = side / count > 0 ? side / count : 1, is_normalized = values[3] != 0;
    double factors[MOST_GRID_CELLS + 1], total = 0.0, start = 0.0;
    for (int at = 0; at <= count; at++) {
        double share = (double)(random_bits((uint64_t)values[KEY], 2 * at + axis) >> 11) * 0x1p-53;
        factors[at] = 1.0 + values[1] + (values[2] - values[1]) * share;
        if (is_normalized && at == count) factors[at] *= (double)clamped(side - count * cell, 0, cell) / cell;
        total += factors[at];
    }
    memset(points, 0, padded(side) * sizeof *points);
    for (int at = 0; at <= count; at++) {
        double length = factors[at] * (is_normalized ? side / total : cell);
        int first = at * cell, pixels = clamped(side - first, 0, cell);
        for (int pixel = 0; pixel < pixels; pixel++)
            points[first + pixel] = (float)(start + (pixel ? length * pixel / (pixels - 1) : 0.0));
        start += length;
    }
}

/* An elastic shift is white noise after a Gaussian blur. That is so smooth that it is worked out only at knots, a cell
   apart, and from one number for each cell. The outermost pixels are cells of their own, since a border that repeats
   them gives them most of the weight there. */
typedef struct {
    int knots, cells, taps;
    int32_t *first; /* each knot's first cell */
    float *weights; /* `taps` for each knot */
} Smoothing;

static inline int cell_of(int pixel, int side, int cell) {
    return pixel == 0 ? 0 : pixel < side - 1 ? 1 + (pixel - 1) / cell : 1 + (side - 2 + cell - 1) / cell;
}

/* For `count` pixels from `start` on, of noise that is `side` long. */
static int make_smoothing(Smoothing *s, const Op *op, int cell, int side, int start, int count, Slot slot,
                          Scratch *scratch) {
    int reach = (int)op->values[1], mode = op->values[4] == APART ? REFLECT : EDGE;
    s->knots = (count - 1) / cell + 2, s->cells = cell_of(side - 1, side, cell) + 1;
    s->taps = clamped(2 * reach / cell + 5, 1, s->cells);
    size_t weight_count = (size_t)s->knots * s->taps, floats = weight_count + reach + 1 + s->cells;
    if (!(s->first = scratch_get(scratch, slot, (s->knots + floats) * sizeof(float)))) return 0;
    s->weights = memset(s->first + s->knots, 0, floats * sizeof(float));
    float *bell = s->weights + weight_count, *spreads = bell + reach + 1, total = 0.0f;
    for (int at = 0; at <= reach; at++)
        total += (at ? 2.0f : 1.0f) * (bell[at] = (float)exp(-0.5 * (at / op->values[0]) * (at / op->values[0])));
    for (int pixel = 0; pixel < side; pixel++) spreads[cell_of(pixel, side, cell)]++;
    for (int at = 0; at < s->cells; at++) spreads[at] = 1.0f / (sqrtf(spreads[at]) * total);
    for (int knot = 0; knot < s->knots; knot++) {
        int centre = start + knot * cell, lowest = cell_of(clamped(centre - reach, 0, side - 1), side, cell);
        int first = s->first[knot] = clamped(lowest, 0, s->cells - s->taps);
        for (int distance = -reach; distance <= reach; distance++) {
            int own = cell_of(padded_index(centre + distance, side, mode), side, cell);
            s->weights[(size_t)knot * s->taps + clamped(own - first, 0, s->taps - 1)] +=
                bell[distance < 0 ? -distance : distance] * spreads[own];
        }
    }
    return 1;
}

/* The sum of four uniform numbers, with a variance of 1. Dozens of them are added up again. */
static inline float bell_shaped(uint64_t bits) {
    int32_t sum = (int32_t)((bits & 65535) + (bits >> 16 & 65535) + (bits >> 32 & 65535) + (bits >> 48));
    return (float)(sum - 131070) * (1.7320508f / 65536.0f);
}

static int draw_shifts(const Map *map, int axis, Scratch *scratch) {
    const Op *op = map->op;
    int cell = map->cell, is_stacked = op->values[4] == STACKED;
    Smoothing down, across;
    if (!make_smoothing(&down, op, cell, map->height << is_stacked, is_stacked * axis * map->height, map->height,
                        ROW_FILTER, scratch) ||
        !make_smoothing(&across, op, cell, map->width, 0, map->width, COLUMN_FILTER, scratch))
        return 0;
    size_t cells = across.cells, rows = down.first[down.knots - 1] + down.taps - down.first[0];
    float *noise = scratch_get(scratch, PLANES, ((rows + 1) * cells + across.knots) * sizeof *noise);
    if (!noise) return 0;
    float *line = noise + rows * cells, *knots = line + cells, gain = (float)op->values[2 + axis];
    int64_t counter = (int64_t)(down.first[0] + (op->values[4] == APART ? axis * down.cells : 0)) * (int64_t)cells;
    for (size_t at = 0; at < rows * cells; at++) noise[at] = bell_shaped(random_bits((uint64_t)op->values[KEY], counter++));
    for (int row = 0; row < down.knots; row++) {
        memset(line, 0, cells * sizeof *line);
        for (int tap = 0; tap < down.taps; tap++) {
            const float *from = noise + (down.first[row] - down.first[0] + tap) * cells;
            float weight = down.weights[(size_t)row * down.taps + tap] * gain;
            for (size_t at = 0; at < cells; at++) line[at] += weight * from[at];
        }
        memset(knots, 0, across.knots * sizeof *knots);
        for (int tap = 0; tap < across.taps; tap++)
            for (size_t at = 0; at < (size_t)across.knots; at++)
                knots[at] += across.weights[at * across.taps + tap] * line[across.first[at] + tap];
        float *out = map->shifts[axis] + row * padded(map->width), step = 1.0f / (float)cell;
        for (int at = 0, x = 0; x < map->width; at++)
            for (int within = 0; within < cell && x < map->width; within++)
                out[x++] = knots[at] + (knots[at + 1] - knots[at]) * ((float)within * step);
    }
    return 1;
}

int make_map(Map *map, const Op *op, int height, int width, Scratch *scratch) {
    *map = (Map){.op = op, .height = height, .width = width, .cell = 1};
    if (op->code == ELASTIC) map->cell = clamped((int)(fmin(op->values[0], op->values[1] / 3) / 2), 1, MOST_TILE_SIDE);
    size_t pitch = padded(op->width), shifts = op->code == ELASTIC ? ((height - 1) / map->cell + 2) * pitch : 0;
    if (!(map->xs = scratch_get(scratch, MAP, (3 * pitch + padded(op->height) + 2 * shifts) * sizeof(float)))) return 0;
    map->ys = map->xs + pitch, map->columns = map->ys + pitch, map->rows = map->columns + pitch;
    map->shifts[0] = map->rows + padded(op->height), map->shifts[1] = map->shifts[0] + shifts;
    if (op->code == GRID) stretch_cells(op, 0, width, map->columns), stretch_cells(op, 1, height, map->rows);
    return op->code != ELASTIC || (draw_shifts(map, 0, scratch) && draw_shifts(map, 1, scratch));
}
