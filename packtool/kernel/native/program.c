/* Checks a program, and takes one sample through it. */
#include "program.h"

#include <string.h>

static inline int between(double value, double low, double high) { return low <= value && value <= high; }

static int box_fits(const double *box, const Op *tile) {
    return between(box[2], 1, tile->height) && between(box[0], 0, tile->height - box[2]) &&
           between(box[3], 1, tile->width) && between(box[1], 0, tile->width - box[3]);
}

static int values_fit(const Op *op) {
    int has_key = op->code == GRID || op->code == ELASTIC || op->code == ADD_NOISE;
    for (int at = 0; at < OP_VALUES; at++)
        if (!(has_key && at == KEY ? between(op->values[at], 0, 0x1p53) : between(op->values[at], -(1 << 22), 1 << 22)))
            return 0;
    return 1;
}

int move_fits(const Op *op, const Op *before) {
    const double *values = op->values;
    int keeps_size = op->height == before->height && op->width == before->width;
    if (!moves_pixels(op) && op->code != HOLE) return keeps_size;
    if (!values_fit(op)) return 0;
    if (op->code == TURN && is_transposing(op)) return op->height == before->width && op->width == before->height;
    if (op->code == GRID) return keeps_size && between(values[0], 1, MOST_GRID_CELLS);
    if (op->code == ELASTIC) return keeps_size && values[0] > 0 && between(values[1], 0, MOST_TILE_SIDE);
    if ((op->code == PLACE || op->code == HOLE) && !box_fits(values, before)) return 0;
    return keeps_size || (op->code != TURN && op->code != HOLE);
}

static int op_fits(const Op *op, const Op *before, const Program *program, const Canvas *format) {
    if (!move_fits(op, before) || !between(op->code, PLACE, ERASE)) return 0;
    if (op->code == ERASE) return box_fits(op->values, before) && between(op->values[KEY], 0, 0x1p53);
    if (before->code == ERASE || !values_fit(op) || (is_called(op) && !program->call)) return 0;
    if (has_float_tiles(format) && (is_called(op) || op->code > EQUALIZE) && op->code != HOLE && !is_mark(op)) return 0;
    return op->code != BLUR || (op->values[0] > 0 && between(op->values[1], 0, MOST_BLUR_RADIUS) &&
                                between(op->values[2], 0, MOST_BLUR_RADIUS));
}

static int mix_fits(const Mix *mixes, size_t sample, size_t count, int height, int width) {
    const Mix *mix = &mixes[sample];
    if (!height || !between(mix->partner, sample ? -1 : 0, sample + 1 < count ? 1 : 0)) return 0;
    return between(mix->top, 0, mix->bottom) && mix->bottom <= height && between(mix->left, 0, mix->right) &&
           mix->right <= width;
}

int program_fits(const Program *program, size_t count, const Canvas *format, int height, int width) {
    for (size_t sample = 0; sample < count && (!sample || !program->is_shared || program->mixes); sample++) {
        OpRange range = range_of(program, sample);
        if (range.first < 0 || range.end <= range.first || range.end > (int64_t)program->op_count) return 0;
        const Op *first = program->ops + range.first, *last = last_op(program, sample);
        int most_side = is_fused(program, sample) ? MAX_SIDE : MOST_TILE_SIDE;
        if (!is_fused(program, sample) && !program->noise) return 0;
        for (const Op *op = first; op <= last; op++) {
            if (!between(op->height, 1, most_side) || !between(op->width, 1, most_side)) return 0;
            if (op == first ? op->code != START : !op_fits(op, op - 1, program, format)) return 0;
        }
        if ((height || width) && (last->height != height || last->width != width)) return 0;
        if (program->mixes && !mix_fits(program->mixes, sample, count, height, width)) return 0;
    }
    return 1;
}

/* Resizes a box of each plane. */
static int place(const Path *path, const Tile *from, const Op *op, Scratch *scratch, const Tile *to) {
    Canvas plane = {.channels = 1, .height = to->height, .width = to->width, .interpolation = op->mode};
    Placement placement = placement_of_op(op, from->height, from->width);
    for (int channel = 0; channel < to->channels; channel++) {
        Image image = {tile_row(from, channel, 0), (size_t)from->width, 0, 0, 0};
        if (!draw_image(path, &plane, &placement, &image, scratch, tile_row(to, channel, 0))) return 0;
    }
    return 1;
}

/* The window may reach past the tile's edges, and there the op's mode says what it shows. */
static void crop(const Tile *from, const Op *op, const Tile *to) {
    int top = (int)op->values[0], left = (int)op->values[1];
    int begin = clamped(-left, 0, to->width), end = clamped(from->width - left, begin, to->width);
    for (int channel = 0; channel < to->channels; channel++) {
        if (op->mode == CONSTANT) memset(tile_row(to, channel, 0), (int)op->values[FILL + channel], pixel_count(to));
        for (int row = 0; row < to->height; row++) {
            int source_row = padded_index(top + row, from->height, op->mode);
            if (source_row < 0) continue;
            const uint8_t *source = tile_row(from, channel, source_row);
            uint8_t *out = tile_row(to, channel, row);
            if (begin < end) memcpy(out + begin, source + (left + begin), end - begin);
            if (op->mode == CONSTANT) continue;
            for (int at = 0; at < begin; at++) out[at] = source[padded_index(left + at, from->width, op->mode)];
            for (int at = end; at < to->width; at++) out[at] = source[padded_index(left + at, from->width, op->mode)];
        }
    }
}

static int change_byte_tile(const Path *path, const Program *program, const Op *op, Tile *tile, Scratch *scratch) {
    if (op->code == ADD_NOISE) return add_noise(tile, op, program->noise), 1;
    if (op->code == HOLE) return fill_hole(tile, op), 1;
    if (op->code == ADD_BRANCH) return add_branch(tile, op, scratch);
    if (op->code != PLACE && op->code != CROP && op->code != TURN) return path->change_tile(op, tile, scratch);
    Tile from = *tile;
    *tile = next_tile(&from, op, scratch);
    if (!tile->planes) return 0;
    if (op->code == PLACE) return place(path, &from, op, scratch, tile);
    if (op->code == TURN) turn_tile(path, &from, op, tile);
    else crop(&from, op, tile);
    return 1;
}

static Status run_op(const Path *path, const Program *program, const Canvas *format, const Op *op, Tile *tile,
                     Scratch *scratch) {
    if (is_mark(op)) return DONE;
    if (is_called(op)) {
        Tile from = *tile;
        *tile = next_tile(&from, op, scratch);
        if (!tile->planes) return NO_MEMORY;
        return program->call(program->context, op, &from, tile) ? DONE : RAISED;
    }
    int is_done = has_float_tiles(format) ? change_float_tile(path, format, op, tile, scratch)
                                          : change_byte_tile(path, program, op, tile, scratch);
    return is_done ? DONE : NO_MEMORY;
}

/* The last of the ops from `op` on that one table can stand for. */
static const Op *last_with_table(const Op *op, const Op *end) {
    while (op + 1 < end && has_table(op + 1) && op[1].mode == NO_MEAN) op++;
    return op;
}

/* Draws the stored image onto a tile in `slot`, as `start` says. */
static int start_tile(const Path *path, Canvas canvas, const Op *start, const Placement *placement,
                      const Image *image, Scratch *scratch, Slot slot, Tile *tile) {
    canvas.height = start->height, canvas.width = start->width, canvas.stream = 0;
    canvas.type = has_float_tiles(&canvas) ? FLOAT32 : UINT8, canvas.planar = 1;
    *tile = (Tile){NULL, canvas.channels, canvas.height, canvas.width, slot};
    tile->planes =
        scratch_get(scratch, slot, canvas.channels * pixel_count(tile) * type_bytes(canvas.type) + CACHE_LINE);
    return tile->planes && draw_image(path, &canvas, placement, image, scratch, tile->planes);
}

/* Writes whichever of two neighbours has become possible now that both tiles are ready. */
static int write_mixed(const Path *path, const Program *program, size_t sample, const Canvas *canvas,
                       const Picture *picture, const Picture *previous, Scratch *scratch) {
    const Mix *mix = &program->mixes[sample];
    if (sample && mix[-1].partner == 1 && mix[-1].is_written &&
        !write_picture(path, canvas, program->noise, previous, mix - 1, picture, scratch))
        return 0;
    if (mix->partner == 1 || !mix->is_written) return 1;
    return write_picture(path, canvas, program->noise, picture, mix->partner ? mix : NULL,
                         mix->partner ? previous : NULL, scratch);
}

Status run_program(const Path *path, const Program *program, size_t sample, const Placement *placement,
                   const Image *image, const Canvas *format, Scratch *scratch, Picture *previous, uint8_t *out) {
    const Op *op = first_op(program, sample), *end = last_op(program, sample) + 1;
    Canvas canvas = *format;
    Picture picture = {.end = end, .out = out};
    Slot slot = program->mixes && sample % 2 ? PARTNER_TILE : TILE;
    if (!start_tile(path, canvas, op, placement, image, scratch, slot, &picture.tile)) return NO_MEMORY;
    int has_short_cut = path->write_jittered && !program->mixes && !has_float_tiles(format);
    for (op++; op < end && op->code != ERASE; op++) {
        if (has_short_cut && path->write_jittered(op, end, &picture.tile, &canvas, out)) return DONE;
        if (has_table(op)) {
            const Op *first = op;
            path->change_by_tables(first, (op = last_with_table(op, end)) + 1, &picture.tile);
            continue;
        }
        Status status = run_op(path, program, format, op, &picture.tile, scratch);
        if (status != DONE) return status;
    }
    picture.erasures = op;
    int is_written = program->mixes ? write_mixed(path, program, sample, &canvas, &picture, previous, scratch)
                                    : write_picture(path, &canvas, program->noise, &picture, NULL, NULL, scratch);
    *previous = picture;
    return is_written ? DONE : NO_MEMORY;
}
