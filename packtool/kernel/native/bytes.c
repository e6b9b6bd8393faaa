/* Draws a uint8 image row by row, so that everything between the source and the canvas stays in the first cache. */
#include <string.h>

#include "kernel.h"

enum { ROWS_AHEAD = 4 };

typedef struct {
    const Path *path;
    const Canvas *canvas;
    uint8_t *out, *spare;
} Pen;

typedef struct {
    const uint8_t *levels;
    size_t pitch;
} Planes;

static inline const uint8_t *pixel_at(const Pen *pen, const Patch *patch, int row, int column) {
    row -= patch->skipped_rows, column -= patch->skipped_columns;
    return patch->box + row * patch->stride + (size_t)column * (patch->plane_pitch ? 1 : pen->canvas->channels);
}

/* A row of the source as planes. Unless it is so already, they are made in `room`. */
static inline Planes planes_of(const Pen *pen, const Patch *patch, const uint8_t *pixels, int count, uint8_t *room,
                               size_t pitch) {
    if (patch->plane_pitch) return (Planes){pixels, patch->plane_pitch};
    if (pen->canvas->channels == 3) pen->path->split(pixels, count, room, pitch);
    else memcpy(room, pixels, count);
    return (Planes){room, pitch};
}

static inline void write_pixels(const Pen *pen, const uint8_t *pixels, int count, int row, int column) {
    const Canvas *canvas = pen->canvas;
    pen->path->normalize(pixels, (size_t)count * canvas->channels, &canvas->interleaved, canvas->type, canvas->stream,
                         canvas_at(canvas, pen->out, 0, row, column));
}

static inline void write_planes(const Pen *pen, const uint8_t *planes, size_t pitch, int count, int row, int column) {
    const Canvas *canvas = pen->canvas;
    if (canvas->planar || canvas->channels == 1) {
        for (int channel = 0; channel < canvas->channels; channel++)
            pen->path->normalize(planes + channel * pitch, count, &canvas->planes[channel], canvas->type,
                                 canvas->stream, canvas_at(canvas, pen->out, channel, row, column));
    } else {
        pen->path->merge(planes, pitch, count, pen->spare);
        write_pixels(pen, pen->spare, count, row, column);
    }
}

/* A small image's rows are too short for vectors. So they are split and mirrored as one, with the gaps between them. */
static int copy_small(Pen *pen, const Patch *patch, Scratch *scratch) {
    const Canvas *canvas = pen->canvas;
    size_t apart = patch->stride / canvas->channels, columns = patch->columns;
    int count = (int)((patch->rows - 1) * apart + columns);
    size_t pitch = padded(count);
    uint8_t *planes = scratch_get(scratch, PLANES, 4 * pitch), *mirrored;
    if (!planes) return 0;
    mirrored = planes + 3 * pitch;
    planes_of(pen, patch, pixel_at(pen, patch, patch->first_row, patch->first_column), count, planes, pitch);
    for (int channel = 0; channel < canvas->channels; channel++) {
        if (patch->flip) pen->path->reverse(planes + channel * pitch, count, mirrored);
        uint8_t *out = canvas_at(canvas, pen->out, channel, patch->top, patch->left);
        for (int row = 0; row < patch->rows; row++, out += canvas->width) {
            const uint8_t *levels = patch->flip ? mirrored + (patch->rows - 1 - row) * apart : planes + channel * pitch + row * apart;
            if (columns < 16 || columns > 32) memcpy(out, levels, columns);
            else memcpy(out, levels, 16), memcpy(out + columns - 16, levels + columns - 16, 16); /* with no call */
        }
    }
    return 1;
}

static int copy(Pen *pen, const Patch *patch, Scratch *scratch) {
    int channels = pen->canvas->channels, rows = patch->rows, count = patch->columns;
    size_t row_bytes = (size_t)count * channels;
    const uint8_t *pixels = pixel_at(pen, patch, patch->first_row, patch->first_column);
    int has_no_gaps = !patch->plane_pitch && row_bytes == patch->stride && count == pen->canvas->width;
    if (!patch->flip && has_no_gaps && rows * row_bytes <= SMALL_IMAGE_BYTES) {
        count *= rows; /* a small whole image is one long row */
        rows = 1;
    }
    int as_stored = !patch->flip && !patch->plane_pitch && (channels == 1 || !pen->canvas->planar);
    size_t pitch = padded(count);
    uint8_t *planes = NULL, *mirrored = NULL;
    if (!as_stored) {
        if (!(planes = scratch_get(scratch, PLANES, 9 * pitch))) return 0;
        mirrored = planes + 3 * pitch;
        pen->spare = planes + 6 * pitch;
    }
    for (int row = 0; row < rows; row++, pixels += patch->stride) {
        if (row + ROWS_AHEAD < rows) prefetch_bytes(pixels + ROWS_AHEAD * patch->stride, row_bytes);
        if (as_stored) {
            write_pixels(pen, pixels, count, patch->top + row, patch->left);
            continue;
        }
        Planes own = planes_of(pen, patch, pixels, count, planes, pitch);
        for (int channel = 0; patch->flip && channel < channels; channel++)
            pen->path->reverse(own.levels + channel * own.pitch, count, mirrored + channel * pitch);
        if (patch->flip) own = (Planes){mirrored, pitch};
        write_planes(pen, own.levels, own.pitch, count, patch->top + row, patch->left);
    }
    return 1;
}

/* Along each row first, rounded to whole levels, and then down the columns.
   Each source row is filtered once, into a ring that holds as many rows as one output row needs. */
static int resize(Pen *pen, const Patch *patch, Scratch *scratch) {
    const Path *path = pen->path;
    int channels = pen->canvas->channels;
    Filter columns, rows;
    for (int row = 0; !patch->plane_pitch && row < ROWS_AHEAD && row < patch->box_height; row++)
        prefetch_bytes(patch->box + row * patch->stride, (size_t)patch->box_width * channels);
    if (!make_filters(patch, pen->canvas->interpolation, scratch, &columns, &rows) || !path->tabulate(&columns, scratch))
        return 0;
    int inputs = columns.end - columns.begin, source_rows = rows.end - rows.begin, ring_size = 2;
    while (ring_size < rows.taps) ring_size *= 2;
    size_t input_pitch = padded((size_t)inputs + columns.taps + 64), pitch = padded(columns.count);
    size_t ring_pitch = channels * pitch;
    uint8_t *planes = scratch_get(scratch, PLANES, channels * input_pitch);
    int16_t *ring = scratch_get(scratch, RING, ring_size * ring_pitch * sizeof(int16_t));
    const int16_t **window = scratch_get(scratch, RING_ROWS, rows.taps * sizeof(int16_t *));
    uint8_t *result = scratch_get(scratch, RESULT, ring_pitch);
    pen->spare = scratch_get(scratch, SPARE, ring_pitch);
    if (!planes || !ring || !window || !result || !pen->spare) return 0;

    const uint8_t *source = pixel_at(pen, patch, rows.begin, columns.begin);
    int has_short_cut = path->normalize_rows && (pen->canvas->planar || channels == 1);
    for (int row = 0, filtered = 0; row < rows.count; row++) {
        int first = rows.first[row], taps = rows.length[row] + (rows.length[row] & 1);
        for (filtered = filtered < first ? first : filtered; filtered < first + rows.length[row]; filtered++) {
            const uint8_t *pixels = source + filtered * patch->stride;
            if (!patch->plane_pitch && filtered + ROWS_AHEAD < source_rows)
                prefetch_bytes(pixels + ROWS_AHEAD * patch->stride, (size_t)inputs * channels);
            Planes own = planes_of(pen, patch, pixels, inputs, planes, input_pitch);
            path->filter_columns(&columns, own.levels, own.pitch, channels,
                                 ring + (filtered & (ring_size - 1)) * ring_pitch);
        }
        for (int tap = 0; tap < taps; tap++) window[tap] = ring + ((first + tap) & (ring_size - 1)) * ring_pitch;
        const int16_t *weights = rows.weights + (size_t)row * rows.taps;
        if (has_short_cut && path->normalize_rows(window, weights, taps, rows.shift, columns.count, pen->canvas,
                                                  canvas_at(pen->canvas, pen->out, 0, patch->top + row, patch->left)))
            continue;
        path->filter_rows(window, weights, taps, rows.shift, ring_pitch, result);
        write_planes(pen, result, pitch, columns.count, patch->top + row, patch->left);
    }
    return 1;
}

int draw_bytes(const Path *path, const Canvas *canvas, const Patch *patch, Scratch *scratch, uint8_t *out) {
    Pen pen = {path, canvas, out, NULL};
    int same_size = patch->box_height == patch->placed_height && patch->box_width == patch->placed_width;
    int is_small = !patch->plane_pitch && patch->rows * patch->stride <= SMALL_IMAGE_BYTES;
    if (same_size && is_small && canvas->type == UINT8 && canvas->planar) return copy_small(&pen, patch, scratch);
    return same_size ? copy(&pen, patch, scratch) : resize(&pen, patch, scratch);
}
