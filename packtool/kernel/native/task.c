/* The task loop. It runs without the GIL. */
#include "task.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES_AHEAD = 10, SMALL_SAMPLE_BYTES = 4096 };

static const Decoder *const decoders[] = {&compact_decoder, &jpeg_decoder, &jpeg_file_decoder, &png_file_decoder};

const Decoder *find_decoder(const char *name) {
    for (size_t at = 0; at < sizeof decoders / sizeof *decoders; at++)
        if (!strcmp(decoders[at]->name, name)) return decoders[at];
    return NULL;
}

static inline int within(int64_t value, int64_t low, int64_t high) { return low <= value && value <= high; }

static inline const Placement *placement_of(const View *view, size_t sample) {
    return &view->placements[view->is_shared ? 0 : sample];
}

static inline int canvas_height(const View *view, size_t sample) {
    return view->height ? view->height : last_op(&view->program, sample)->height;
}

static inline int canvas_width(const View *view, size_t sample) {
    return view->width ? view->width : last_op(&view->program, sample)->width;
}

static inline int64_t canvas_bytes(const Task *task, const View *view, size_t sample) {
    int64_t pixels = (int64_t)canvas_height(view, sample) * canvas_width(view, sample);
    return pixels * task->format.channels * type_bytes(task->format.type);
}

static inline const uint8_t *stored_bytes(const Task *task, const Location *location) {
    return task->buffers[location->buffer].memory.start + location->first_byte;
}

int location_fits(const Location *location, const Buffer *buffers, size_t buffer_count) {
    return within(location->buffer, 0, (int64_t)buffer_count - 1) && location->bytes >= 0 &&
           within(location->first_byte, 0, buffers[location->buffer].memory.bytes - location->bytes);
}

int placement_fits(const Placement *p) {
    return within(p->height, 1, MAX_SIDE) && within(p->width, 1, MAX_SIDE) &&
           within(p->box_height, 1, p->height) && within(p->box_top, 0, p->height - p->box_height) &&
           within(p->box_width, 1, p->width) && within(p->box_left, 0, p->width - p->box_width) &&
           within(p->placed_height, 1, MAX_SIDE) && within(p->top, -MAX_SIDE, MAX_SIDE) &&
           within(p->placed_width, 1, MAX_SIDE) && within(p->left, -MAX_SIDE, MAX_SIDE);
}

static int image_fits(const Task *task, const Location *location, const Placement *p) {
    int64_t value_bytes = (int64_t)type_bytes(task->format.source_type);
    if (!location_fits(location, task->buffers, task->buffer_count)) return 0;
    if (task->buffers[location->buffer].decoder) return !has_float_tiles(&task->format);
    return location->bytes >= p->height * p->width * task->format.channels * value_bytes &&
           !((uintptr_t)stored_bytes(task, location) & (value_bytes - 1));
}

/* The first view says how large each stored image is. */
static int samples_fit(const Task *task) {
    for (size_t sample = 0; sample < task->count; sample++)
        if (!image_fits(task, &task->locations[sample], placement_of(&task->views[0], sample))) return 0;
    return 1;
}

static int placements_fit(const Task *task, const View *view) {
    int has_one_row = view->is_shared && task->views[0].is_shared;
    for (size_t sample = 0; sample < (has_one_row ? 1 : task->count); sample++) {
        const Placement *p = placement_of(view, sample), *first = placement_of(&task->views[0], sample);
        if (!placement_fits(p) || p->height != first->height || p->width != first->width) return 0;
    }
    return 1;
}

/* The canvases must fill the outputs exactly, so that no batch holds what an earlier one left. */
static int outputs_fit(const Task *task, const View *view, size_t canvases) {
    size_t sample = 0;
    if (!within(view->height, 0, MAX_SIDE) || !within(view->width, 0, MAX_SIDE)) return 0;
    for (const Memory *output = view->outputs; output < view->outputs + view->output_count; output++) {
        int64_t left = output->bytes;
        if (view->height && view->width) { /* canvases of one size need not be counted one by one */
            sample += (size_t)(left / canvas_bytes(task, view, 0));
            left %= canvas_bytes(task, view, 0);
        }
        while (left > 0 && sample < canvases) left -= canvas_bytes(task, view, sample++);
        if (left != 0 || (uintptr_t)output->start % type_bytes(task->format.type)) return 0;
    }
    return sample == canvases;
}

/* Each canvas must be given to one sample. */
static int mixed_outputs_fit(const Task *task, const View *view) {
    const Mix *mixes = view->program.mixes, *end = mixes + task->count;
    int64_t canvases = 0;
    for (const Mix *mix = mixes; mix < end; mix++) canvases += mix->canvas >= 0;
    uint8_t *is_taken = calloc((size_t)canvases + 1, 1);
    int fits = is_taken && view->height && view->width;
    for (const Mix *mix = mixes; fits && mix < end; mix++)
        fits = mix->canvas < 0 || (mix->canvas < canvases && !is_taken[mix->canvas]++);
    free(is_taken);
    return fits && outputs_fit(task, view, (size_t)canvases);
}

static const char *refusal(const Task *task) {
    for (const View *view = task->views; view < task->views + task->view_count; view++) {
        if (!placements_fit(task, view)) return "an image or its box lies outside its source";
        if (!program_fits(&view->program, task->count, &task->format, view->height, view->width))
            return "an op does not fit its image";
        if (view->program.mixes && task->view_count > 1) return "only a lone view can be mixed";
        if (!(view->program.mixes ? mixed_outputs_fit(task, view) : outputs_fit(task, view, task->count)))
            return "the canvases don't fill the outputs";
    }
    return samples_fit(task) ? NULL : "an image or its box lies outside its source";
}

Status check_task(const Task *task, Fault *fault) {
    const char *cause = refusal(task);
    if (cause) snprintf(fault->message, MESSAGE_BYTES, "%s", cause);
    return cause ? REFUSED : DONE;
}

/* How far a thread has come in one view. */
typedef struct {
    const Memory *output;
    int64_t output_used, stencils_used; /* in bytes */
    size_t partners_used;
    Picture previous;
} Cursor;

static inline uint8_t *take_canvas(Cursor *cursor, int64_t bytes) {
    while (cursor->output_used == cursor->output->bytes) cursor->output++, cursor->output_used = 0;
    cursor->output_used += bytes;
    return (uint8_t *)cursor->output->start + (cursor->output_used - bytes);
}

/* Among canvases of one size. A number below 0 gives NULL. */
static inline uint8_t *numbered_canvas(const View *view, int64_t number, int64_t bytes) {
    if (number < 0) return NULL;
    const Memory *output = view->outputs;
    for (bytes *= number; bytes >= output->bytes; output++) bytes -= output->bytes;
    return (uint8_t *)output->start + bytes;
}

/* Where it stands once the samples before this one have had their canvases, partners and stencils. */
static Cursor cursor_at(const Task *task, const View *view, size_t first) {
    Cursor cursor = {.output = view->outputs};
    const Program *program = &view->program;
    for (size_t sample = 0; sample < first; sample++) {
        if (!program->mixes) take_canvas(&cursor, canvas_bytes(task, view, sample));
        for (const Op *op = first_op(program, sample); view->partners.bytes && op <= last_op(program, sample); op++) {
            cursor.partners_used += op->code == PARTNER;
            if (op->code == JOIN && op->mode == CUT_OUT) cursor.stencils_used += (int64_t)op[-1].height * op[-1].width;
        }
    }
    return cursor;
}

/* The rectangle around all that the views read of a sample. It may have no pixel. */
static Region region_wanted(const Task *task, size_t sample) {
    Region all = {MAX_SIDE, MAX_SIDE, 0, 0};
    for (const View *view = task->views; view < task->views + task->view_count; view++) {
        const Op *start = first_op(&view->program, sample);
        Region own = region_read(placement_of(view, sample), start->height, start->width);
        if (own.top >= own.bottom || own.left >= own.right) continue;
        all = (Region){own.top < all.top ? own.top : all.top, own.left < all.left ? own.left : all.left,
                       own.bottom > all.bottom ? own.bottom : all.bottom, own.right > all.right ? own.right : all.right};
    }
    return all;
}

static inline Status open_image(const Path *path, const Task *task, const Location *location, const Placement *p,
                                Region wanted, Scratch *scratch, Image *image, char *message) {
    const Buffer *buffer = &task->buffers[location->buffer];
    int channels = task->format.channels;
    if (!buffer->decoder) {
        *image = (Image){stored_bytes(task, location), p->width * channels * type_bytes(task->format.source_type), 0, 0, 0};
        return DONE;
    }
    Encoded encoded = {stored_bytes(task, location), (size_t)location->bytes, (int)p->height, (int)p->width, channels};
    if (wanted.top >= wanted.bottom || wanted.left >= wanted.right) wanted = (Region){0, 0, 1, 1};
    return buffer->decoder->decode(path, buffer->library, &encoded, wanted, scratch, image, message);
}

static inline Status open_sample(const Path *path, const Task *task, size_t sample, Scratch *scratch, Image *image,
                                 char *message) {
    const Location *location = &task->locations[sample];
    Region wanted = task->buffers[location->buffer].decoder ? region_wanted(task, sample) : (Region){0, 0, 0, 0};
    return open_image(path, task, location, placement_of(&task->views[0], sample), wanted, scratch, image, message);
}

struct Partners {
    const Task *task;
    const View *view;
    Cursor *cursor;
    Fault *fault;
};

static inline size_t partner_count(const View *view) { return (size_t)view->partners.bytes / sizeof(Location); }

Status open_partner(const Path *path, Partners *partners, const Placement *p, Region wanted, Scratch *scratch, Image *image) {
    const Task *task = partners->task;
    const View *view = partners->view;
    const Location *all = (const Location *)view->partners.start;
    size_t number = partners->cursor->partners_used++;
    if (number >= partner_count(view) || !image_fits(task, all + number, p)) return REFUSED;
    Status status = open_image(path, task, all + number, p, wanted, scratch, image, partners->fault->message);
    if (status != DAMAGED) return status;
    partners->fault->sample = task->count + number;
    for (const View *earlier = task->views; earlier < view; earlier++) partners->fault->sample += partner_count(earlier);
    return DAMAGED;
}

const uint8_t *take_stencil(Partners *partners, size_t bytes) {
    const Memory *all = &partners->view->stencils;
    int64_t start = partners->cursor->stencils_used;
    return (partners->cursor->stencils_used += (int64_t)bytes) <= all->bytes ? all->start + start : NULL;
}

/* What the ops of a sample say about its canvas in one view. */
typedef struct {
    Canvas canvas;
    int64_t bytes;
    int is_fused;
} Drawing;

static inline void prepare(Drawing *drawing, const Task *task, const View *view, size_t sample) {
    drawing->canvas.height = canvas_height(view, sample), drawing->canvas.width = canvas_width(view, sample);
    drawing->canvas.interpolation = first_op(&view->program, sample)->mode;
    drawing->bytes = canvas_bytes(task, view, sample);
    drawing->is_fused = is_fused(&view->program, sample);
}

static inline int is_written_as_small(const Path *path, const Program *program, size_t sample, const Canvas *canvas,
                                      const Placement *p, const Image *image, uint8_t *out) {
    const Op *first = first_op(program, sample), *last = last_op(program, sample);
    if (!path->write_small || program->mixes || last > first + 1 || (last > first && last->code != ERASE)) return 0;
    return path->write_small(canvas, p, image, last > first ? last : NULL, out);
}

/* With `is_prepared`, the drawing is already this sample's. Without `is_written`, it is only a neighbour to mix with. */
static inline Status run_sample(const Path *path, const Task *task, size_t sample, Drawing *drawing, int is_prepared,
                                int is_written, Cursor *cursor, Scratch *scratch, Fault *fault) {
    Image image;
    for (const View *view = task->views; view < task->views + task->view_count; view++, cursor++) {
        int is_open = view > task->views && !partner_count(view - 1);
        Status status = is_open ? DONE : open_sample(path, task, sample, scratch, &image, fault->message);
        if (status != DONE) return status;
        if (!is_prepared) prepare(drawing, task, view, sample);
        const Placement *p = placement_of(view, sample);
        const Mix *mixes = view->program.mixes;
        uint8_t *out = mixes ? numbered_canvas(view, is_written ? mixes[sample].canvas : -1, drawing->bytes)
                             : take_canvas(cursor, drawing->bytes);
        if (is_written_as_small(path, &view->program, sample, &drawing->canvas, p, &image, out)) continue;
        if (!drawing->is_fused)
            status = run_program(path, &view->program, sample, p, &image, &(Partners){task, view, cursor, fault},
                                 &drawing->canvas, scratch, &cursor->previous, out);
        else if (!draw_image(path, &drawing->canvas, p, &image, scratch, out))
            status = NO_MEMORY;
        if (status != DONE) return status;
    }
    return DONE;
}

/* A small image is drawn before the hardware has noticed where it lies, so it is asked for in advance. */
static inline void prefetch_if_small(const Task *task, size_t sample) {
    if (sample < task->count && within(task->locations[sample].bytes, 1, SMALL_SAMPLE_BYTES))
        prefetch_bytes(stored_bytes(task, &task->locations[sample]), (size_t)task->locations[sample].bytes);
}

Status run_task(const Path *path, const Task *task, size_t first, size_t end, Scratch *scratch, Fault *fault) {
    if (first >= end) return DONE;
    const Mix *mixes = task->views->program.mixes;
    size_t from = first - (mixes && mixes[first].partner == -1), to = end + (mixes && mixes[end - 1].partner == 1);
    Cursor *cursors = scratch_get(scratch, CURSORS, task->view_count * sizeof *cursors);
    if (!cursors) return NO_MEMORY;
    for (size_t at = 0; at < task->view_count; at++) cursors[at] = cursor_at(task, &task->views[at], from);
    Drawing drawing = {task->format, 0, 0};
    int are_alike = task->view_count == 1 && task->views->program.is_shared && !mixes;
    Status status = DONE;
    for (size_t sample = from; status == DONE && sample < to; sample++) {
        prefetch_if_small(task, sample + SAMPLES_AHEAD);
        fault->sample = sample;
        status = run_sample(path, task, sample, &drawing, are_alike && sample > from, first <= sample && sample < end,
                            cursors, scratch, fault);
    }
    if (status == REFUSED) snprintf(fault->message, MESSAGE_BYTES, "a partner or its stencil lies outside its source");
    path->finish();
    scratch_free(scratch, KEPT_SLOT_BYTES);
    return status;
}
