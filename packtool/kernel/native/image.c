/* One image onto one canvas: which part of it shows, what is padding, and which drawing routine runs. */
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

void scratch_free(Scratch *scratch, size_t kept_bytes) {
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        if (scratch->memory[slot] && scratch->bytes[slot] >= kept_bytes) {
            free(scratch->memory[slot]);
            scratch->memory[slot] = NULL;
        }
    }
}

void set_scaling(Canvas *canvas, const float *scale, const float *bias) {
    canvas->scale = scale, canvas->bias = bias;
    for (int i = 0; !is_of_bands(canvas) && i < PATTERN; i++) {
        canvas->interleaved.scale[i] = scale[i % canvas->channels];
        canvas->interleaved.bias[i] = bias[i % canvas->channels];
        for (int channel = 0; channel < canvas->channels; channel++) {
            canvas->planes[channel].scale[i] = scale[channel];
            canvas->planes[channel].bias[i] = bias[channel];
        }
    }
}

static inline int clamp(int64_t value, int high) { return value < 0 ? 0 : value > high ? high : (int)value; }

/* What a canvas of this size shows of a placed image, counted from the placed image's corner. */
static inline Region region_shown(const Placement *p, int canvas_height, int canvas_width) {
    int height = (int)p->placed_height, width = (int)p->placed_width;
    return (Region){clamp(-p->top, height), clamp(-p->left, width), clamp(canvas_height - p->top, height),
                    clamp(canvas_width - p->left, width)};
}

static inline int is_resized(const Placement *p) {
    return p->box_height != p->placed_height || p->box_width != p->placed_width;
}

static inline Region in_image(const Placement *p, Region in_box) {
    int top = (int)p->box_top, left = (int)p->box_left;
    return (Region){top + in_box.top, left + in_box.left, top + in_box.bottom, left + in_box.right};
}

static inline int loses_far_more_rows(int64_t rows_lost, int64_t columns_lost) {
    return rows_lost > 0 && rows_lost > 2 * columns_lost;
}

/* Along one axis: from some outputs of a resize to the inputs that the widest filter takes for them. */
static void widen_to_inputs(int *first, int *end, int inputs, int64_t outputs) {
    double scale = (double)inputs / outputs, reach = 3 * (scale > 1 ? scale : 1) + 1;
    *first = clamp((int64_t)(*first * scale - reach), inputs), *end = clamp((int64_t)(*end * scale + reach), inputs);
}

Region region_read(const Placement *p, int canvas_height, int canvas_width) {
    Region in_box = region_shown(p, canvas_height, canvas_width);
    if (is_resized(p) && in_box.top < in_box.bottom && in_box.left < in_box.right) {
        widen_to_inputs(&in_box.top, &in_box.bottom, (int)p->box_height, p->placed_height);
        widen_to_inputs(&in_box.left, &in_box.right, (int)p->box_width, p->placed_width);
        if (loses_far_more_rows(p->box_height - p->placed_height, p->box_width - p->placed_width))
            in_box.left = 0, in_box.right = (int)p->box_width; /* draw_height_first takes whole rows */
    }
    return in_image(p, in_box);
}

/* A box that is not resized shrinks to the part that shows, since the image may hold no more than that. */
static inline Patch patch_of(const Placement *p, Region shown, const Canvas *canvas, Region part, const Image *image) {
    Region box = in_image(p, is_resized(p) ? (Region){0, 0, (int)p->box_height, (int)p->box_width} : shown);
    size_t pixel_bytes = image->plane_pitch ? 1 : canvas->channels * type_bytes(canvas->source_type);
    int rows = shown.bottom - shown.top, columns = shown.right - shown.left, left = (int)p->left + shown.left;
    int down = box.top - image->top, across = box.left - image->left;
    Patch patch = {image->pixels + clamp(down, MAX_SIDE) * image->stride + clamp(across, MAX_SIDE) * pixel_bytes,
                   image->stride, image->plane_pitch, box.bottom - box.top, box.right - box.left, rows, columns,
                   0, 0, rows, columns, part.top + (int)p->top + shown.top,
                   p->flip ? part.right - left - columns : part.left + left, p->flip != 0,
                   clamp(-down, MAX_SIDE), clamp(-across, MAX_SIDE)};
    if (is_resized(p)) {
        patch.placed_height = (int)p->placed_height, patch.placed_width = (int)p->placed_width;
        patch.first_row = shown.top, patch.first_column = shown.left;
    }
    return patch;
}

/* `black` is a line of floats for bands, and otherwise one of levels. */
static inline void paint_line(const Path *path, const Canvas *canvas, const void *black, int are_floats, int channel,
                              int row, int first, int end, uint8_t *out) {
    size_t count = (size_t)(end - first) * (canvas->planar ? 1 : canvas->channels);
    if (first >= end) return;
    out = canvas_at(canvas, out, channel, row, first);
    if (are_floats) write_floats(path, canvas, black, count, out);
    else path->normalize(black, count, canvas->planar ? &canvas->planes[channel] : &canvas->interleaved, canvas->type,
                         canvas->stream, out);
}

/* All of the canvas but the region that the image covers. Of a small tile, that too. */
static int paint_black(const Path *path, const Canvas *canvas, Region covered, Scratch *scratch, uint8_t *out) {
    size_t channels = canvas->planar ? 1 : canvas->channels, count = canvas->width * channels;
    int are_floats = is_of_bands(canvas), width = canvas->width;
    size_t all = (size_t)canvas->channels * canvas->height * width;
    if (canvas->type == UINT8 && !are_floats && !canvas->stream && all <= SMALL_IMAGE_BYTES) return memset(out, 0, all), 1;
    float *black = scratch_get(scratch, SPARE, count * sizeof *black);
    if (!black) return 0;
    memset(black, 0, count);
    for (int channel = 0; channel < (canvas->planar ? canvas->channels : 1); channel++) {
        for (size_t at = 0; are_floats && at < count; at++) black[at] = canvas->bias[channel + at % channels];
        for (int row = 0; row < canvas->height; row++) {
            int is_covered = row >= covered.top && row < covered.bottom;
            paint_line(path, canvas, black, are_floats, channel, row, 0, is_covered ? covered.left : width, out);
            if (is_covered) paint_line(path, canvas, black, are_floats, channel, row, covered.right, width, out);
        }
    }
    return 1;
}

static int draw(const Path *path, const Canvas *canvas, const Patch *patch, Scratch *scratch, uint8_t *out) {
    if (is_of_bands(canvas)) return draw_bands(path, canvas, patch, scratch, out);
    return (canvas->source_type == UINT8 ? draw_bytes : draw_floats)(path, canvas, patch, scratch, out);
}

/* Pillow 13 resizes the height first when that removes far more rows than columns. Bicubic overshoot is cut between
   the passes, so there the order shows. With bilinear it moves a value by one level at most. */
static inline int height_goes_first(const Canvas *canvas, const Patch *patch) {
    int rows_lost = patch->box_height - patch->placed_height, columns_lost = patch->box_width - patch->placed_width;
    return overshoots(canvas->interpolation) && !is_of_bands(canvas) && loses_far_more_rows(rows_lost, columns_lost);
}

static int draw_height_first(const Path *path, const Canvas *canvas, const Patch *patch, Scratch *scratch, uint8_t *out) {
    Canvas halfway = *canvas, final = *canvas;
    final.source_type = halfway.type = canvas->source_type == UINT8 ? UINT8 : FLOAT32;
    halfway.height = patch->rows, halfway.width = patch->box_width, halfway.planar = halfway.stream = 0;
    size_t stride = (size_t)halfway.width * halfway.channels * type_bytes(halfway.type);
    uint8_t *pixels = scratch_get(scratch, HALFWAY, stride * halfway.height);
    Patch down = *patch, across = *patch;
    down.placed_width = down.columns = patch->box_width;
    down.first_column = down.top = down.left = down.flip = 0;
    across.box = pixels, across.stride = stride, across.plane_pitch = 0;
    across.first_row = across.skipped_rows = 0;
    across.box_height = across.placed_height = patch->rows;
    return pixels && draw(path, &halfway, &down, scratch, pixels) && draw(path, &final, &across, scratch, out);
}

int draw_image(const Path *path, const Canvas *canvas, const Placement *placement, const Image *image, Scratch *scratch,
               uint8_t *out) {
    Region shown = region_shown(placement, canvas->height, canvas->width);
    int rows = shown.bottom - shown.top, columns = shown.right - shown.left;
    if (rows <= 0 || columns <= 0) return paint_black(path, canvas, (Region){0, 0, 0, 0}, scratch, out);
    Patch patch = patch_of(placement, shown, canvas, (Region){0, 0, canvas->height, canvas->width}, image);
    Region covered = {patch.top, patch.left, patch.top + rows, patch.left + columns};
    if ((rows < canvas->height || columns < canvas->width) && !paint_black(path, canvas, covered, scratch, out)) return 0;
    return (height_goes_first(canvas, &patch) ? draw_height_first : draw)(path, canvas, &patch, scratch, out);
}

int covers(const Placement *placement, int canvas_height, int canvas_width) {
    Region shown = region_shown(placement, canvas_height, canvas_width);
    return shown.bottom - shown.top == canvas_height && shown.right - shown.left == canvas_width;
}

int draw_image_in(const Path *path, const Canvas *canvas, Region part, const Placement *placement, const Image *image,
                  Scratch *scratch, uint8_t *out) {
    Region shown = region_shown(placement, part.bottom - part.top, part.right - part.left);
    Patch patch = patch_of(placement, shown, canvas, part, image);
    return (height_goes_first(canvas, &patch) ? draw_height_first : draw)(path, canvas, &patch, scratch, out);
}
