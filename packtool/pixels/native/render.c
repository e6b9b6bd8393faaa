/* From placements to views: what is checked, what is padding, and which drawing routine runs. */
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

void *scratch_get(Scratch *scratch, Slot slot, size_t bytes) {
    if (!scratch->memory[slot] || bytes > scratch->bytes[slot]) {
        free(scratch->memory[slot]);
        scratch->bytes[slot] = bytes + bytes / 4;
        scratch->memory[slot] = calloc(scratch->bytes[slot] + CACHE_LINE, 1);
    }
    uint8_t *memory = scratch->memory[slot];
    return memory ? memory + (0 - (uintptr_t)memory) % CACHE_LINE : NULL;
}

void scratch_free(Scratch *scratch) {
    for (int slot = 0; slot < SLOT_COUNT; slot++) free(scratch->memory[slot]);
}

void set_levels(Canvas *canvas, const float *scale, const float *bias) {
    for (int i = 0; i < PATTERN; i++) {
        canvas->interleaved.scale[i] = scale[i % canvas->channels];
        canvas->interleaved.bias[i] = bias[i % canvas->channels];
        for (int channel = 0; channel < canvas->channels; channel++) {
            canvas->planes[channel].scale[i] = scale[channel];
            canvas->planes[channel].bias[i] = bias[channel];
        }
    }
}

static inline int within(int64_t value, int64_t low, int64_t high) { return low <= value && value <= high; }

int placement_fits(const Placement *p, const Canvas *canvas, int64_t offset, int64_t source_values) {
    return within(p->height, 1, MAX_SIDE) && within(p->width, 1, MAX_SIDE) &&
           within(p->box_height, 1, p->height) && within(p->box_top, 0, p->height - p->box_height) &&
           within(p->box_width, 1, p->width) && within(p->box_left, 0, p->width - p->box_width) &&
           within(p->placed_height, 1, MAX_SIDE) && within(p->top, -MAX_SIDE, MAX_SIDE) &&
           within(p->placed_width, 1, MAX_SIDE) && within(p->left, -MAX_SIDE, MAX_SIDE) &&
           within(offset, 0, source_values - p->height * p->width * canvas->channels);
}

static inline int clamp(int64_t value, int high) { return value < 0 ? 0 : value > high ? high : (int)value; }

static inline View view_of(const Placement *p, const Canvas *canvas, const uint8_t *image) {
    size_t pixel_bytes = canvas->channels * type_bytes(canvas->source_type), stride = p->width * pixel_bytes;
    int top = clamp(p->top, canvas->height), bottom = clamp(p->top + p->placed_height, canvas->height);
    int left = clamp(p->left, canvas->width), right = clamp(p->left + p->placed_width, canvas->width);
    return (View){image + p->box_top * stride + p->box_left * pixel_bytes, stride,
                  (int)p->box_height, (int)p->box_width, (int)p->placed_height, (int)p->placed_width,
                  (int)(top - p->top), (int)(left - p->left), bottom - top, right - left,
                  top, p->flip ? canvas->width - right : left, p->flip != 0};
}

static int paint_black(const Path *path, const Canvas *canvas, Scratch *scratch, uint8_t *out) {
    size_t count = (size_t)canvas->width * (canvas->planar ? 1 : canvas->channels);
    uint8_t *black = scratch_get(scratch, SPARE, count);
    if (!black) return 0;
    memset(black, 0, count);
    for (int channel = 0; channel < (canvas->planar ? canvas->channels : 1); channel++)
        for (int row = 0; row < canvas->height; row++)
            path->normalize(black, count, canvas->planar ? &canvas->planes[channel] : &canvas->interleaved,
                            canvas->type, 0, canvas_at(canvas, out, channel, row, 0));
    return 1;
}

static int draw(const Path *path, const Canvas *canvas, const View *view, Scratch *scratch, uint8_t *out) {
    return (canvas->source_type == UINT8 ? draw_bytes : draw_floats)(path, canvas, view, scratch, out);
}

/* Pillow 13 resizes the height first when that removes far more rows than columns. Bicubic overshoot is cut between
   the passes, so there the order shows. With bilinear it moves a value by one level at most. */
static inline int height_goes_first(const Canvas *canvas, const View *view) {
    int rows_lost = view->box_height - view->placed_height, columns_lost = view->box_width - view->placed_width;
    return canvas->bicubic && rows_lost > 0 && rows_lost > 2 * columns_lost;
}

static int draw_height_first(const Path *path, const Canvas *canvas, const View *view, Scratch *scratch, uint8_t *out) {
    Canvas halfway = *canvas, final = *canvas;
    final.source_type = halfway.type = canvas->source_type == UINT8 ? UINT8 : FLOAT32;
    halfway.height = view->rows, halfway.width = view->box_width, halfway.planar = halfway.stream = 0;
    size_t stride = (size_t)halfway.width * halfway.channels * type_bytes(halfway.type);
    uint8_t *pixels = scratch_get(scratch, HALFWAY, stride * halfway.height);
    View down = *view, across = *view;
    down.placed_width = down.columns = view->box_width;
    down.first_column = down.top = down.left = down.flip = 0;
    across.box = pixels, across.stride = stride, across.first_row = 0;
    across.box_height = across.placed_height = view->rows;
    return pixels && draw(path, &halfway, &down, scratch, pixels) && draw(path, &final, &across, scratch, out);
}

/* A small image is drawn before the hardware has noticed where it lies, so it is asked for in advance. */
static inline void prefetch_small(const Placement *p, const Canvas *canvas, const uint8_t *image) {
    size_t bytes = p->height * p->width * canvas->channels * type_bytes(canvas->source_type);
    if (bytes <= 4096) prefetch_bytes(image, bytes);
}

int render(const Path *path, const Canvas *canvas, const uint8_t *const *images, const Placement *placements,
           int shared, size_t count, uint8_t *out) {
    size_t canvas_bytes = (size_t)canvas->height * canvas->width * canvas->channels * type_bytes(canvas->type);
    Scratch scratch = {{0}, {0}};
    int ok = 1;
    for (size_t i = 0; ok && i < count; i++, out += canvas_bytes) {
        if (i + 6 < count) prefetch_small(&placements[shared ? 0 : i + 6], canvas, images[i + 6]);
        View view = view_of(&placements[shared ? 0 : i], canvas, images[i]);
        if (view.rows < canvas->height || view.columns < canvas->width) ok = paint_black(path, canvas, &scratch, out);
        if (ok && view.rows > 0 && view.columns > 0)
            ok = (height_goes_first(canvas, &view) ? draw_height_first : draw)(path, canvas, &view, &scratch, out);
    }
    path->finish();
    scratch_free(&scratch);
    return ok;
}
