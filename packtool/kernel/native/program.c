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

static int partner_fits(const Op *op) {
    for (int at = 0; at < OP_VALUES - 1; at++)
        if (!between(op->values[at], -MAX_SIDE, MAX_SIDE)) return 0;
    Placement placement = placement_of_partner(op);
    return placement_fits(&placement);
}

static int join_fits(const Op *op, const Op *lower) {
    return values_fit(op) && between(op->values[2], 0, 1) && op->height == lower->height && op->width == lower->width;
}

/* For the ops of one sample, after its START. */
static int ops_fit(const Op *first, const Op *last, const Program *program, const Canvas *format) {
    const Op *lower[MOST_UPPER_TILES];
    int depth = 0;
    for (const Op *op = first + 1; op <= last; op++) {
        if (op->code == PARTNER) {
            if (depth == MOST_UPPER_TILES || op[-1].code == ERASE || !partner_fits(op)) return 0;
            lower[depth++] = op - 1;
        } else if (op->code == JOIN ? !depth || op[-1].code == ERASE || !join_fits(op, lower[--depth])
                                    : !op_fits(op, op - 1, program, format)) {
            return 0;
        }
    }
    return !depth;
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
        for (const Op *op = first; op <= last; op++)
            if (!between(op->height, 1, most_side) || !between(op->width, 1, most_side)) return 0;
        if (first->code != START || !ops_fit(first, last, program, format)) return 0;
        if ((height || width) && (last->height != height || last->width != width)) return 0;
        if (program->mixes && !mix_fits(program->mixes, sample, count, height, width)) return 0;
    }
    return 1;
}

/* For a window that reaches past the tile's edges, and there shows the tile again. run_window takes the others. */
static void crop(const Tile *from, const Op *op, const Tile *to) {
    int top = (int)op->values[0], left = (int)op->values[1];
    int begin = clamped(-left, 0, to->width), end = clamped(from->width - left, begin, to->width);
    for (int channel = 0; channel < to->channels; channel++) {
        for (int row = 0; row < to->height; row++) {
            const uint8_t *source = tile_row(from, channel, padded_index(top + row, from->height, op->mode));
            uint8_t *out = tile_row(to, channel, row);
            if (begin < end) memcpy(out + begin, source + (left + begin), end - begin);
            for (int at = 0; at < begin; at++) out[at] = source[padded_index(left + at, from->width, op->mode)];
            for (int at = end; at < to->width; at++) out[at] = source[padded_index(left + at, from->width, op->mode)];
        }
    }
}

static int change_byte_tile(const Path *path, const Program *program, const Op *op, Tile *tile, Scratch *scratch) {
    if (op->code == ADD_NOISE) return add_noise(tile, op, program->noise), 1;
    if (op->code == HOLE) return fill_hole(tile, op), 1;
    if (op->code == ADD_BRANCH) return add_branch(tile, op, scratch);
    if (op->code != CROP && op->code != TURN) return path->change_tile(op, tile, scratch);
    Tile from = *tile;
    *tile = next_tile(&from, op, scratch);
    if (!tile->planes) return 0;
    if (op->code == TURN) turn_tile(path, &from, op, tile);
    else crop(&from, op, tile);
    return 1;
}

static Status run_op(const Path *path, const Program *program, const Canvas *format, const Op *op, Tile *tile,
                     Scratch *scratch) {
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

static Canvas canvas_of_tile(const Canvas *format, const Op *size, int interpolation) {
    Canvas canvas = *format;
    canvas.height = size->height, canvas.width = size->width, canvas.stream = 0, canvas.interpolation = interpolation;
    canvas.type = has_float_tiles(&canvas) ? FLOAT32 : UINT8, canvas.planar = 1;
    return canvas;
}

/* Whether the image that `start` places can be drawn straight onto this part of the next op's uint8 tile. */
static int is_part_of_next(const Canvas *format, const Op *start, const Placement *placement, int top, int left,
                           Region *part) {
    *part = (Region){top, left, top + start->height, left + start->width};
    return !has_float_tiles(format) && top >= 0 && left >= 0 && part->bottom <= start[1].height &&
           part->right <= start[1].width && covers(placement, start->height, start->width);
}

/* Draws a stored image onto a tile in `slot`, as `op` says, with any padding that comes next. Gives the last op that it
   has run, or NULL when memory runs out. */
static const Op *start_tile(const Path *path, const Canvas *format, const Op *op, const Op *end,
                            const Placement *placement, const Image *image, Scratch *scratch, Slot slot, Tile *tile) {
    Region part;
    int pads = op + 1 < end && op[1].code == CROP && op[1].mode == CONSTANT &&
               is_part_of_next(format, op, placement, -(int)op[1].values[0], -(int)op[1].values[1], &part);
    const Op *later = op + 1 + pads;
    while (later < end && (is_mark(later) || later->code == TURN)) later++;
    if (later < end && (later->code == CROP || later->code == PLACE)) pads = 0; /* a window then makes no padding */
    Canvas canvas = canvas_of_tile(format, op + pads, op->mode);
    *tile = (Tile){NULL, canvas.channels, canvas.height, canvas.width, slot};
    tile->planes = scratch_get(scratch, slot, canvas.channels * pixel_count(tile) * type_bytes(canvas.type) + CACHE_LINE);
    if (!tile->planes) return NULL;
    if (!pads) return draw_image(path, &canvas, placement, image, scratch, tile->planes) ? op : NULL;
    fill_around(tile, part, op[1].values + FILL);
    return draw_image_in(path, &canvas, part, placement, image, scratch, tile->planes) ? op + 1 : NULL;
}

/* The tiles of one sample. Ops change the one at `depth`. */
typedef struct {
    Tile each[1 + MOST_UPPER_TILES];
    int depth;
} Tiles;

/* It moves `at` to the last op that it has run. A partner that is joined at once needs no tile of its own. */
static Status run_partner(const Path *path, const Canvas *format, const Op **at, const Op *end, Partners *partners,
                          Tiles *tiles, Scratch *scratch) {
    const Op *op = *at, *join = op + 1;
    Placement placement = placement_of_partner(op);
    Image image;
    Region part;
    Status status = open_partner(path, partners, &placement, region_read(&placement, op->height, op->width), scratch, &image);
    if (status != DONE) return status;
    if (join->code == JOIN && join->mode != CUT_OUT && join->values[2] == 1 &&
        is_part_of_next(format, op, &placement, (int)join->values[0], (int)join->values[1], &part)) {
        Canvas canvas = canvas_of_tile(format, *at = join, op->mode);
        return draw_image_in(path, &canvas, part, &placement, &image, scratch, tiles->each[tiles->depth].planes) ? DONE : NO_MEMORY;
    }
    Slot slot = (Slot)(UPPER_TILES + 2 * tiles->depth++);
    *at = start_tile(path, format, op, end, &placement, &image, scratch, slot, &tiles->each[tiles->depth]);
    return *at ? DONE : NO_MEMORY;
}

static Status run_join(const Path *path, const Canvas *format, const Op *op, Partners *partners, Tiles *tiles) {
    const Tile *upper = &tiles->each[tiles->depth--];
    const uint8_t *stencil = op->mode == CUT_OUT ? take_stencil(partners, pixel_count(upper)) : NULL;
    if (op->mode == CUT_OUT && !stencil) return REFUSED;
    join_tiles(path, upper - 1, upper, op, has_float_tiles(format) ? sizeof(float) : 1, stencil);
    return DONE;
}

/* Writes whichever of two neighbours has become possible now that both tiles are ready. */
static int write_mixed(const Path *path, const Program *program, size_t sample, const Canvas *canvas,
                       const Picture *picture, const Picture *previous, Scratch *scratch) {
    const Mix *mix = &program->mixes[sample];
    if (previous->out && mix[-1].partner == 1 &&
        !write_picture(path, canvas, program->noise, previous, mix - 1, picture, scratch))
        return 0;
    if (mix->partner == 1 || !picture->out) return 1;
    return write_picture(path, canvas, program->noise, picture, mix->partner ? mix : NULL,
                         mix->partner ? previous : NULL, scratch);
}

Status run_program(const Path *path, const Program *program, size_t sample, const Placement *placement,
                   const Image *image, Partners *partners, const Canvas *format, Scratch *scratch, Picture *previous,
                   uint8_t *out) {
    const Op *op = first_op(program, sample), *end = last_op(program, sample) + 1;
    Tiles tiles = {.depth = 0};
    Slot slot = program->mixes && sample % 2 ? NEIGHBOUR_TILE : TILE;
    if (!(op = start_tile(path, format, op, end, placement, image, scratch, slot, tiles.each))) return NO_MEMORY;
    int has_bytes = !has_float_tiles(format), has_short_cut = path->write_jittered && !program->mixes && has_bytes;
    for (op++; op < end && op->code != ERASE; op++) {
        Tile *tile = &tiles.each[tiles.depth];
        if (is_mark(op)) continue;
        if (has_short_cut && path->write_jittered(op, end, tile, format, out)) return DONE;
        const Op *first = op, *next = has_bytes ? run_window(path, op, end, tile, scratch) : op;
        Status status = DONE;
        if (!next) status = NO_MEMORY;
        else if (next > op) op = next - 1;
        else if (has_table(op)) path->change_by_tables(first, (op = last_with_table(op, end)) + 1, tile);
        else if (op->code == PARTNER) status = run_partner(path, format, &op, end, partners, &tiles, scratch);
        else if (op->code == JOIN) status = run_join(path, format, op, partners, &tiles);
        else status = run_op(path, program, format, op, tile, scratch);
        if (status != DONE) return status;
    }
    Picture picture = {tiles.each[0], op, end, out};
    int is_written = program->mixes ? write_mixed(path, program, sample, format, &picture, previous, scratch)
                                    : write_picture(path, format, program->noise, &picture, NULL, NULL, scratch);
    *previous = picture;
    return is_written ? DONE : NO_MEMORY;
}
