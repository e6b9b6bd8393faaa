/* LENS, GRID and ELASTIC ops are no moves. They are planned only where nothing but the kernel's masks follows them. */
#include "moves.h"

enum { MOST_ROWS = 64 };
static const double ROUNDING = 1e-3; /* pixels. A point on the picture's edge is still inside */

/* A matrix that takes a point of the image to one of the result, and the corners of the picture there. */
typedef struct {
    double matrix[9], picture[4];
} Move;

static inline double least(double one, double other) { return one < other ? one : other; }
static inline double most(double one, double other) { return one > other ? one : other; }

static Move placed(const Placement *p, const Op *canvas) {
    double across = (double)p->placed_width / (double)p->box_width, down = (double)p->placed_height / (double)p->box_height;
    double x = (double)p->left - across * (double)p->box_left, y = (double)p->top - down * (double)p->box_top;
    double left = most((double)p->left, 0), right = least((double)(p->left + p->placed_width), canvas->width);
    double top = most((double)p->top, 0), bottom = least((double)(p->top + p->placed_height), canvas->height);
    if (!p->flip) return (Move){{across, 0, x, 0, down, y, 0, 0, 1}, {left, top, right, bottom}};
    return (Move){{-across, 0, canvas->width - x, 0, down, y, 0, 0, 1}, {canvas->width - right, top, canvas->width - left, bottom}};
}

static inline double determinant(const double *m) {
    return m[0] * (m[4] * m[8] - m[5] * m[7]) - m[1] * (m[3] * m[8] - m[5] * m[6]) + m[2] * (m[3] * m[7] - m[4] * m[6]);
}

/* An op's matrix goes the other way. */
static Move inverted(const Op *op) {
    const double *v = op->values, m[9] = {v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], 1}, whole = determinant(m);
    Move move = {{0}, {0, 0, op->width, op->height}};
    for (int row = 0; row < 3; row++) {
        for (int column = 0; column < 3; column++) {
            const double *next = m + (column + 1) % 3 * 3, *last = m + (column + 2) % 3 * 3;
            int one = (row + 1) % 3, other = (row + 2) % 3;
            move.matrix[3 * row + column] = (next[one] * last[other] - next[other] * last[one]) / whole;
        }
    }
    return move;
}

static Move move_of(const Op *op, const Op *before, const Placement *start) {
    int64_t height = before->height, width = before->width;
    if (op->code == START) return placed(start, op);
    if (op->code != PLACE && op->code != CROP) return inverted(op);
    Placement p = op->code == PLACE ? placement_of_op(op, before->height, before->width)
                                    : (Placement){height, width, 0, 0, height, width, height, width,
                                                  -(int64_t)op->values[0], -(int64_t)op->values[1], 0};
    return placed(&p, op);
}

static inline int has_slant(const double *m) { return m[1] != 0 || m[3] != 0 || m[6] != 0 || m[7] != 0; }

static inline void move_point(const double *m, double x, double y, double *to) {
    double depth = x * m[6] + y * m[7] + m[8];
    if (has_slant(m)) to[0] = (x * m[0] + y * m[1] + m[2]) / depth, to[1] = (x * m[3] + y * m[4] + m[5]) / depth;
    else to[0] = x * m[0] + m[2], to[1] = y * m[4] + m[5];
}

static void cut_keypoint(const double *picture, double *point) {
    int is_shown = point[2] != 0;
    for (int axis = 0; axis < 2; axis++) {
        is_shown &= point[axis] >= picture[axis] - ROUNDING && point[axis] <= picture[2 + axis] + ROUNDING;
        point[axis] = least(most(point[axis], picture[axis]), picture[2 + axis]);
    }
    if (!is_shown) point[0] = point[1] = point[2] = 0;
}

/* What is known of a box on its way. `visibility` is the share of it that the moves since the last limits left. */
typedef struct {
    double visibility;
    int is_kept;
} Fate;

static inline double area_of(const double *box) { return (box[2] - box[0]) * (box[3] - box[1]); }

/* It becomes the box around its four corners, cut at the picture's edge. */
static void move_box(const Move *move, double *box, Fate *fate) {
    double uncut[4], corner[2];
    fate->is_kept &= box[2] > box[0] && box[3] > box[1]; /* one that has no area gains none */
    move_point(move->matrix, box[0], box[1], uncut), uncut[2] = uncut[0], uncut[3] = uncut[1];
    for (int at = has_slant(move->matrix) ? 1 : 3; at < 4; at++) {
        move_point(move->matrix, box[at & 2], box[1 + 2 * (at & 1)], corner);
        for (int axis = 0; axis < 2; axis++)
            uncut[axis] = least(uncut[axis], corner[axis]), uncut[2 + axis] = most(uncut[2 + axis], corner[axis]);
    }
    for (int at = 0; at < 4; at++) box[at] = least(most(uncut[at], move->picture[at % 2]), move->picture[2 + at % 2]);
    fate->visibility *= area_of(box) / most(area_of(uncut), 1e-9);
}

/* The op's values are a window, or a moves.BoxLimits. */
static void limit_box(const Op *op, const double *box, Fate *fate) {
    const double *limits = op->values;
    if (op->mode == CENTRES) {
        double x = (box[0] + box[2]) / 2, y = (box[1] + box[3]) / 2;
        fate->is_kept &= limits[0] < x && x < limits[2] && limits[1] < y && y < limits[3];
        return;
    }
    double width = box[2] - box[0] + 1e-4, height = box[3] - box[1] + 1e-4;
    fate->is_kept &= width * height >= limits[0] && fate->visibility >= limits[1] - 1e-6 && width >= limits[2] &&
                     height >= limits[3] && (limits[4] == 0 || most(width / height, height / width) <= limits[4]);
    fate->visibility = 1;
}

static void move_row(Shape shape, const Move *move, double *row, Fate *fate) {
    if (shape == BOXES) move_box(move, row, fate);
    else if (shape == MIRRORS) *row *= determinant(move->matrix) < 0 ? -1 : 1;
    else move_point(move->matrix, row[0], row[1], row);
    if (shape == CUT_POINTS) cut_keypoint(move->picture, row);
}

static void move_rows_of(const MoveTask *task, size_t image, double *rows, size_t count) {
    Fate fates[MOST_ROWS];
    for (size_t at = 0; at < count; at++) fates[at] = (Fate){1, 1};
    const Op *before = first_op(&task->program, image);
    for (const Op *op = before; op <= last_op(&task->program, image); op++) {
        for (size_t at = 0; op->code == LIMIT_BOXES && task->shape == BOXES && at < count; at++)
            limit_box(op, rows + at * task->width, fates + at);
        if (op->code > PROJECT) continue;
        Move move = move_of(op, before, task->placements + image);
        for (size_t at = 0; at < count; at++) move_row(task->shape, &move, rows + at * task->width, fates + at);
        before = op;
    }
    for (size_t at = 0; at < count; at++, rows += task->width)
        if (!fates[at].is_kept) rows[2] = rows[0], rows[3] = rows[1];
}

int move_rows(const MoveTask *task) {
    static const size_t least_widths[] = {[BOXES] = 4, [POINTS] = 2, [CUT_POINTS] = 3, [MIRRORS] = 1};
    if ((unsigned)task->shape > MIRRORS || task->width < least_widths[task->shape]) return 0;
    for (size_t first = 0, end; first < task->count; first = end) {
        size_t image = (size_t)task->images[first];
        if (image >= task->image_count) return 0;
        OpRange range = range_of(&task->program, image);
        if (range.first < 0 || range.end <= range.first || range.end > (int64_t)task->program.op_count) return 0;
        for (end = first + 1; end < task->count && end - first < MOST_ROWS && (size_t)task->images[end] == image;) end++;
        move_rows_of(task, image, task->rows + first * task->width, end - first);
    }
    return 1;
}
