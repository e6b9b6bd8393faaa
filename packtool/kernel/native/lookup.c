/* Takes a lookup through placements and ops. geometry.py moves a mask in the same way. */
#include "lookup.h"

#include <math.h>
#include <string.h>

#include "map.h"

static int32_t *make_room(Lookup *next, const Lookup *before, int height, int width, size_t count, Scratch *scratch) {
    *next = (Lookup){height, width, before->source_width, NULL, NULL, NULL, (Slot)(before->slot ^ 1)};
    return scratch_get(scratch, next->slot, count * sizeof(int32_t));
}

int lookup_start(Lookup *lookup, int height, int width, Scratch *scratch) {
    Lookup none = {.source_width = width, .slot = NEXT_LOOKUP};
    int32_t *rows = make_room(lookup, &none, height, width, (size_t)height + width, scratch);
    if (!rows) return 0;
    lookup->rows = rows, lookup->columns = rows + height;
    for (int at = 0; at < height; at++) lookup->rows[at] = at;
    for (int at = 0; at < width; at++) lookup->columns[at] = at;
    return 1;
}

/* `picks` has, for each of the result's rows and then for each of its columns, one of the picture's so far or -1. */
static int pick(Lookup *lookup, const int32_t *picks, int height, int width, Scratch *scratch) {
    const Lookup before = *lookup;
    const int32_t *rows = picks, *columns = picks + height;
    size_t count = before.offsets ? (size_t)height * width : (size_t)height + width;
    int32_t *out = make_room(lookup, &before, height, width, count, scratch);
    if (!out) return 0;
    if (before.offsets) {
        lookup->offsets = out;
        for (int y = 0; y < height; y++)
            for (int x = 0; x < width; x++) *out++ = lookup_at(&before, rows[y], columns[x]);
        return 1;
    }
    lookup->rows = out, lookup->columns = out + height;
    for (int y = 0; y < height; y++) lookup->rows[y] = rows[y] < 0 ? -1 : before.rows[rows[y]];
    for (int x = 0; x < width; x++) lookup->columns[x] = columns[x] < 0 ? -1 : before.columns[columns[x]];
    return 1;
}

int lookup_spell_out(Lookup *lookup, Scratch *scratch) {
    const Lookup before = *lookup;
    if (before.offsets) return 1;
    int32_t *out = make_room(lookup, &before, before.height, before.width, (size_t)before.height * before.width, scratch);
    lookup->offsets = out;
    for (int y = 0; out && y < before.height; y++, out += before.width) {
        int32_t start = before.rows[y] * before.source_width;
        for (int x = 0; x < before.width; x++) out[x] = (start | before.columns[x]) < 0 ? -1 : start + before.columns[x];
    }
    return out != NULL;
}

static int32_t *room_for_picks(int height, int width, Scratch *scratch) {
    return scratch_get(scratch, RING_ROWS, ((size_t)height + width) * sizeof(int32_t));
}

/* One axis of a placement. */
typedef struct {
    int64_t box_start, box_side, placed_side, offset;
} Axis;

/* Positions are added up as Pillow does, so that ties fall the same way. */
static void pick_placed(Axis axis, int is_mirrored_first, int is_mirrored, int count, int32_t *picks) {
    double step = (double)axis.box_side / axis.placed_side, position = step * 0.5;
    for (int at = 0; at < count; at++) picks[at] = -1;
    for (int64_t at = 0; at < axis.placed_side; at++, position += step) {
        int64_t input = position < axis.box_side ? (int64_t)position : axis.box_side - 1;
        int64_t output = axis.offset + (is_mirrored_first ? axis.placed_side - 1 - at : at);
        if (is_mirrored_first) input = axis.box_side - 1 - input;
        if (output >= 0 && output < count)
            picks[is_mirrored ? count - 1 - output : output] = (int32_t)(axis.box_start + input);
    }
}

int lookup_place(Lookup *lookup, const Placement *p, int is_mirrored_first, int height, int width, Scratch *scratch) {
    int32_t *picks = room_for_picks(height, width, scratch);
    if (!picks) return 0;
    pick_placed((Axis){p->box_top, p->box_height, p->placed_height, p->top}, 0, 0, height, picks);
    pick_placed((Axis){p->box_left, p->box_width, p->placed_width, p->left}, is_mirrored_first, p->flip != 0, width,
                picks + height);
    return pick(lookup, picks, height, width, scratch);
}

static int crop(Lookup *lookup, const Op *op, Scratch *scratch) {
    int32_t *picks = room_for_picks(op->height, op->width, scratch);
    if (!picks) return 0;
    for (int y = 0; y < op->height; y++) picks[y] = padded_index((int)op->values[0] + y, lookup->height, op->mode);
    for (int x = 0; x < op->width; x++)
        picks[op->height + x] = padded_index((int)op->values[1] + x, lookup->width, op->mode);
    return pick(lookup, picks, op->height, op->width, scratch);
}

static void pick_scaled(double scale, double offset, int inputs, int count, int32_t *picks) {
    double position = offset + scale * 0.5;
    for (int at = 0; at < count; at++, position += scale)
        picks[at] = position < 0 || position >= inputs ? -1 : (int32_t)position;
}

static int scale(Lookup *lookup, const Op *op, Scratch *scratch) {
    int32_t *picks = room_for_picks(op->height, op->width, scratch);
    if (!picks) return 0;
    pick_scaled(op->values[4], op->values[5], lookup->height, op->height, picks);
    pick_scaled(op->values[0], op->values[2], lookup->width, op->width, picks + op->height);
    return pick(lookup, picks, op->height, op->width, scratch);
}

static inline int64_t in_65536ths(double value) { return (int64_t)floor(value * 65536.0 + 0.5); }

/* Pillow finds the nearest pixel with 16 fraction bits, starting from the centre of the first. */
static int warp(Lookup *lookup, const Op *op, Scratch *scratch) {
    const Lookup before = *lookup;
    const double *m = op->values;
    int32_t *out = make_room(lookup, &before, op->height, op->width, (size_t)op->height * op->width, scratch);
    if (!(lookup->offsets = out)) return 0;
    int64_t x_step = in_65536ths(m[0]), y_step = in_65536ths(m[3]);
    uint64_t x_end = (uint64_t)before.width << 16, y_end = (uint64_t)before.height << 16;
    for (int row = 0; row < op->height; row++) {
        int64_t x = in_65536ths(m[2] + m[0] * 0.5 + m[1] * 0.5) + row * in_65536ths(m[1]);
        int64_t y = in_65536ths(m[5] + m[3] * 0.5 + m[4] * 0.5) + row * in_65536ths(m[4]);
        for (int column = 0; column < op->width; column++, x += x_step, y += y_step)
            *out++ = (uint64_t)x < x_end && (uint64_t)y < y_end ? lookup_at(&before, (int)(y >> 16), (int)(x >> 16)) : -1;
    }
    return 1;
}

/* Each pixel has an offset into the picture so far, which becomes one into the source. */
static int remap(const Path *path, Lookup *lookup, const Op *op, Scratch *scratch) {
    Map map;
    if (!lookup_spell_out(lookup, scratch)) return 0;
    const Lookup before = *lookup;
    int32_t *out = make_room(lookup, &before, op->height, op->width, (size_t)op->height * op->width, scratch);
    if (!(lookup->offsets = out) || !make_map(&map, op, before.height, before.width, scratch)) return 0;
    for (int row = 0, width = op->width; row < op->height; row++, out += width) {
        path->map_nearest(&map, row, out);
        for (int x = 0; x < width; x++) out[x] = out[x] < 0 ? -1 : before.offsets[out[x]];
    }
    return 1;
}

static int cut_hole(Lookup *lookup, const double *box, Scratch *scratch) {
    if (!lookup_spell_out(lookup, scratch)) return 0;
    for (size_t row = (size_t)box[0]; row < (size_t)box[0] + (size_t)box[2]; row++)
        memset(lookup->offsets + row * lookup->width + (int)box[1], -1, (size_t)box[3] * sizeof *lookup->offsets);
    return 1;
}

int lookup_op(const Path *path, Lookup *lookup, const Op *op, Scratch *scratch) {
    if (op->code == PLACE) {
        Placement placement = placement_of_op(op, lookup->height, lookup->width);
        return lookup_place(lookup, &placement, 0, op->height, op->width, scratch);
    }
    if (op->code == CROP) return crop(lookup, op, scratch);
    if (has_map(op)) return remap(path, lookup, op, scratch);
    if (op->code == HOLE && op->mode == IN_MASKS) return cut_hole(lookup, op->values, scratch);
    if (op->code != WARP && op->code != TURN) return 1;
    return (op->values[1] == 0 && op->values[3] == 0 ? scale : warp)(lookup, op, scratch);
}
