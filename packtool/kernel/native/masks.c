/* A run of the source becomes a run of the output, so the work is hardly more than writing the output. */
#include "masks.h"

#include <stdio.h>
#include <string.h>

#include "lookup.h"

enum { PIECE = 64 }; /* outputs */

/* The places of a plane from `first` up to `end`. */
typedef struct {
    int64_t first, end;
} Stretch;

/* A run, and the place among a sample's values at which it starts. */
typedef struct {
    int64_t run, start;
} Cursor;

/* What drawing one sample needs. A file that is cut short turns to zeros, so no loop relies on the runs' lengths. */
typedef struct {
    const Path *path;
    const MaskTask *task;
    int64_t end_run;
    int height, width; /* of the source */
    Lookup lookup;
    size_t line_bytes;
    uint8_t *line;
    /* If the columns only rise or only fall: the outputs from `first` up to `end` are not padding, and `edges[c]` of
       them show a source column below c. Otherwise `edges` is NULL. */
    int32_t *edges;
    int first, end, is_falling;
    Stretch *pieces; /* where there are no edges */
} Drawing;

static inline int64_t run_member(const MaskTask *task, int64_t run, int member) {
    size_t at = 2 * (size_t)run + member;
    return task->are_runs_wide ? ((const int32_t *)task->runs.start)[at] : ((const uint16_t *)task->runs.start)[at];
}

static inline int64_t length_of(const MaskTask *task, int64_t run) {
    int64_t length = run_member(task, run, 0);
    return length < 0 ? 0 : length;
}

/* Moves on to the run that holds this place. */
static inline void seek(const Drawing *drawing, Cursor *cursor, int64_t place) {
    while (cursor->run < drawing->end_run && cursor->start + length_of(drawing->task, cursor->run) <= place)
        cursor->start += length_of(drawing->task, cursor->run++);
}

static inline void fill_line(const Drawing *drawing, int first, int end, int64_t value) {
    if (first >= end) return;
    if (drawing->task->are_class_ids) drawing->path->fill_ids((int64_t *)drawing->line + first, end - first, value);
    else memset(drawing->line + first, (int)value, end - first);
}

static int find_edges(Drawing *drawing, Scratch *scratch) {
    const int32_t *columns = drawing->lookup.columns;
    int first = 0, end = drawing->lookup.width;
    if (!columns) return 1;
    while (first < end && columns[first] < 0) first++;
    while (first < end && columns[end - 1] < 0) end--;
    int is_falling = first < end && columns[first] > columns[end - 1];
    for (int x = first + 1; x < end; x++)
        if (columns[x] < 0 || (is_falling ? columns[x] > columns[x - 1] : columns[x] < columns[x - 1])) return 1;
    int32_t *edges = scratch_get(scratch, COLUMN_FILTER, ((size_t)drawing->width + 1) * sizeof *edges);
    if (!edges) return 0;
    memset(edges, 0, ((size_t)drawing->width + 1) * sizeof *edges);
    for (int x = first; x < end; x++) edges[columns[x] + 1]++;
    for (int column = 0; column < drawing->width; column++) edges[column + 1] += edges[column];
    drawing->edges = edges, drawing->first = first, drawing->end = end, drawing->is_falling = is_falling;
    return 1;
}

/* The source row that begins at `place`, onto the line. */
static void draw_row(const Drawing *drawing, Cursor cursor, int64_t place) {
    for (int column = 0; column < drawing->width && cursor.run < drawing->end_run; cursor.run++) {
        cursor.start += length_of(drawing->task, cursor.run);
        int64_t reach = cursor.start - place;
        int next = reach > drawing->width ? drawing->width : reach < column ? column : (int)reach;
        int from = drawing->edges[column], to = drawing->edges[next];
        int64_t value = run_member(drawing->task, cursor.run, 1);
        if (drawing->is_falling) fill_line(drawing, drawing->end - to, drawing->end - from, value);
        else fill_line(drawing, drawing->first + from, drawing->first + to, value);
        column = next;
    }
}

/* Whether the source row that begins at `place` has the fill and nothing else, as most of an object's rows do. */
static inline int is_blank(const Drawing *drawing, Cursor cursor, int64_t place) {
    return cursor.run < drawing->end_run && run_member(drawing->task, cursor.run, 1) == drawing->task->fill &&
           cursor.start + length_of(drawing->task, cursor.run) >= place + drawing->width;
}

static int draw_by_runs(const Drawing *drawing, Cursor cursor, int64_t place, Scratch *scratch, uint8_t *out) {
    Cursor *row_starts = scratch_get(scratch, ROW_FILTER, drawing->height * sizeof *row_starts);
    if (!row_starts) return 0;
    for (int row = 0; row < drawing->height; row++) {
        seek(drawing, &cursor, place + (int64_t)row * drawing->width);
        row_starts[row] = cursor;
    }
    int on_line = -1;
    fill_line(drawing, 0, drawing->lookup.width, drawing->task->fill);
    for (int y = 0; y < drawing->lookup.height; y++, out += drawing->line_bytes) {
        int row = drawing->lookup.rows[y];
        if (row >= 0 && is_blank(drawing, row_starts[row], place + (int64_t)row * drawing->width)) row = -1;
        if (row != on_line && row < 0) fill_line(drawing, drawing->first, drawing->end, drawing->task->fill);
        else if (row != on_line) draw_row(drawing, row_starts[row], place + (int64_t)row * drawing->width);
        on_line = row;
        drawing->path->stream_bytes(drawing->line, drawing->line_bytes, out);
    }
    return 1;
}

/* Gives the stretch outside which every value is the fill. */
static Stretch expand(const Drawing *drawing, Cursor cursor, int64_t place, int32_t *values) {
    int64_t count = (int64_t)drawing->height * drawing->width;
    Stretch marked = {count, 0};
    for (int64_t at = 0; at < count && cursor.run < drawing->end_run; cursor.run++) {
        cursor.start += length_of(drawing->task, cursor.run);
        int64_t end = cursor.start - place < count ? cursor.start - place : count;
        int32_t value = (int32_t)run_member(drawing->task, cursor.run, 1);
        if (value != drawing->task->fill) marked = (Stretch){at < marked.first ? at : marked.first, end};
        for (; at < end; at++) values[at] = value;
    }
    return marked;
}

/* For each piece of each line, the stretch of the source that it shows. */
static int find_pieces(Drawing *drawing, Scratch *scratch) {
    const Lookup *lookup = &drawing->lookup;
    size_t count = (size_t)lookup->height * (lookup->width / PIECE + 1);
    Stretch *piece = drawing->pieces = scratch_get(scratch, ROW_FILTER, count * sizeof *piece);
    for (size_t y = 0; piece && y < (size_t)lookup->height; y++) {
        const int32_t *offsets = lookup->offsets + y * lookup->width;
        for (int first = 0; first < lookup->width; first += PIECE) {
            uint32_t least = INT32_MAX; /* unsigned, so that padding is passed over */
            int32_t most = -1;
            for (int x = first, end = clamped(first + PIECE, 0, lookup->width); x < end; x++) {
                least = (uint32_t)offsets[x] < least ? (uint32_t)offsets[x] : least;
                most = offsets[x] > most ? offsets[x] : most;
            }
            *piece++ = (Stretch){least, most + 1};
        }
    }
    return piece != NULL;
}

/* After a turn or a reflecting pad: the plane is expanded, and each output near an object looks up its own pixel. */
static int draw_by_pixels(const Drawing *drawing, Cursor cursor, int64_t place, Scratch *scratch, uint8_t *out) {
    const MaskTask *task = drawing->task;
    int32_t *values = scratch_get(scratch, DECODED, ((size_t)drawing->height * drawing->width + 1) * sizeof *values);
    if (!values) return 0;
    *values++ = (int32_t)task->fill; /* so that an offset of -1 needs no test */
    Stretch marked = expand(drawing, cursor, place, values), *piece = drawing->pieces;
    const int32_t *offsets = drawing->lookup.offsets;
    uint8_t *line = drawing->line;
    for (int y = 0, width = drawing->lookup.width; y < drawing->lookup.height; y++, offsets += width) {
        fill_line(drawing, 0, width, task->fill);
        for (int first = 0; first < width; first += PIECE, piece++) {
            int end = clamped(first + PIECE, 0, width);
            if (piece->first >= marked.end || piece->end <= marked.first) continue;
            if (task->are_class_ids)
                for (int x = first; x < end; x++) ((int64_t *)line)[x] = values[offsets[x]];
            else
                for (int x = first; x < end; x++) line[x] = (uint8_t)values[offsets[x]];
        }
        drawing->path->stream_bytes(line, drawing->line_bytes, out + y * drawing->line_bytes);
    }
    return 1;
}

static int make_lookup(const Path *path, const MaskTask *task, size_t sample, Scratch *scratch, Lookup *lookup) {
    const Placement *p = &task->placements[sample];
    const Op *op = task->program.ops + task->program.ranges[sample].first;
    int is_made = lookup_start(lookup, (int)p->height, (int)p->width, scratch) &&
                  lookup_place(lookup, p, op->values[0] != 0, op->height, op->width, scratch);
    while (is_made && op < last_op(&task->program, sample)) is_made = lookup_op(path, lookup, ++op, scratch);
    return is_made;
}

static inline size_t value_bytes(const MaskTask *task) { return task->are_class_ids ? sizeof(int64_t) : 1; }

/* It moves `out` past what it has written. */
static int draw_sample(const Path *path, const MaskTask *task, size_t sample, const uint8_t *kept, Scratch *scratch,
                       uint8_t **out) {
    const MaskSpan *span = &task->spans[sample];
    Drawing drawing = {.path = path, .task = task, .end_run = span->end_run};
    drawing.height = (int)task->placements[sample].height, drawing.width = (int)task->placements[sample].width;
    if (!make_lookup(path, task, sample, scratch, &drawing.lookup) || !find_edges(&drawing, scratch)) return 0;
    if (!drawing.edges && !(lookup_spell_out(&drawing.lookup, scratch) && find_pieces(&drawing, scratch))) return 0;
    drawing.line_bytes = drawing.lookup.width * value_bytes(task);
    if (!(drawing.line = scratch_get(scratch, RESULT, drawing.line_bytes + CACHE_LINE))) return 0;
    Cursor cursor = {span->first_run, 0};
    for (int64_t plane = 0; plane < span->planes; plane++) {
        int64_t place = plane * drawing.height * drawing.width;
        if (!kept[plane]) continue;
        seek(&drawing, &cursor, place);
        if (!(drawing.edges ? draw_by_runs : draw_by_pixels)(&drawing, cursor, place, scratch, *out)) return 0;
        *out += drawing.line_bytes * drawing.lookup.height;
    }
    return 1;
}

static int moves_fit(const MaskTask *task, size_t sample) {
    const Placement *p = &task->placements[sample];
    OpRange range = task->program.ranges[sample];
    if (!placement_fits(p) || p->height * p->width > INT32_MAX) return 0;
    if (range.first < 0 || range.end <= range.first || range.end > (int64_t)task->program.op_count) return 0;
    const Op *first = task->program.ops + range.first, *last = last_op(&task->program, sample);
    int most_side = first == last ? MAX_SIDE : MOST_TILE_SIDE;
    for (const Op *op = first; op <= last; op++) {
        if (op->height < 1 || op->height > most_side || op->width < 1 || op->width > most_side) return 0;
        if (op == first ? op->code != START : !move_fits(op, op - 1)) return 0;
    }
    return 1;
}

static int task_fits(const MaskTask *task) {
    int64_t run_count = task->runs.bytes / (task->are_runs_wide ? 8 : 4), planes = 0, room = task->out.bytes;
    for (size_t sample = 0; sample < task->count; sample++) {
        const MaskSpan *span = &task->spans[sample];
        if (span->first_run < 0 || span->end_run < span->first_run || span->end_run > run_count) return 0;
        if (span->planes < 0 || span->planes > task->kept.bytes - planes || !moves_fit(task, sample)) return 0;
        const Op *last = last_op(&task->program, sample);
        for (int64_t plane = 0; plane < span->planes; plane++)
            if (task->kept.start[planes++] && (room -= (int64_t)last->height * last->width * value_bytes(task)) < 0)
                return 0;
    }
    return room == 0 && planes == task->kept.bytes;
}

static int runs_cover_their_planes(const MaskTask *task, size_t sample) {
    const MaskSpan *span = &task->spans[sample];
    int64_t total = 0;
    for (int64_t run = span->first_run; run < span->end_run; run++) total += length_of(task, run);
    return total == span->planes * task->placements[sample].height * task->placements[sample].width;
}

Status run_mask_task(const Path *path, const MaskTask *task, Scratch *scratch, Fault *fault) {
    if (!task_fits(task)) {
        snprintf(fault->message, MESSAGE_BYTES, "the masks, their moves and their output don't fit each other");
        return REFUSED;
    }
    Status status = DONE;
    const uint8_t *kept = task->kept.start;
    uint8_t *out = (uint8_t *)task->out.start;
    for (size_t sample = 0; status == DONE && sample < task->count; kept += task->spans[sample++].planes) {
        fault->sample = sample;
        if (!runs_cover_their_planes(task, sample)) {
            snprintf(fault->message, MESSAGE_BYTES, "its mask does not cover its image");
            status = DAMAGED;
        } else if (!draw_sample(path, task, sample, kept, scratch, &out)) {
            status = NO_MEMORY;
        }
    }
    path->finish();
    scratch_free(scratch, KEPT_SLOT_BYTES);
    return status;
}
