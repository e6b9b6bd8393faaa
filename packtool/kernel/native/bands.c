/* Draws an image of 16 bits, or of other than 1 or 3 channels. Each row is normalised first and then resampled as
   floats, so no level is lost. The pass along the row also takes the bands apart. */
#include <string.h>

#include "kernel.h"

enum { ROWS_AHEAD = 2 };

/* As many whole groups of 8 pixels as fit. */
static void make_scaling(const Canvas *canvas, BandScaling *scaling) {
    size_t group = 8 * (size_t)canvas->channels;
    scaling->count = BAND_PATTERN / group * group, scaling->nodata = canvas->nodata;
    for (size_t at = 0; at < scaling->count; at += canvas->channels) {
        memcpy(scaling->scale + at, canvas->scale, canvas->channels * sizeof(float));
        memcpy(scaling->bias + at, canvas->bias, canvas->channels * sizeof(float));
    }
}

/* Where a side keeps its length, each output's second tap has no weight. */
static void keep_first_taps(Filter *filter) {
    filter->longest = 1;
    for (int at = 0; at < filter->count; at++) filter->length[at] = 1;
}

/* The weights as floats: a padded row of outputs for each tap. */
static int tabulate(Filter *filter, Scratch *scratch) {
    size_t pitch = padded(filter->count);
    float *table = filter->table = scratch_get(scratch, FILTER_TABLE, filter->longest * pitch * sizeof *table);
    float unit = 1.0f / (float)(1 << filter->shift);
    for (int tap = 0; table && tap < filter->longest; tap++)
        for (size_t x = 0; x < pitch; x++) table[tap * pitch + x] = filter->weights[x * filter->taps + tap] * unit;
    return table != NULL;
}

static void read_row(const Path *path, const Canvas *canvas, const BandScaling *scaling, const uint8_t *row,
                     size_t count, float *out) {
    if (canvas->source_type == FLOAT32) memcpy(out, row, count * sizeof *out);
    else if (canvas->source_type == FLOAT16) path->widen(row, count, out);
    else path->widen_bands(row, count, canvas->source_type, scaling, out);
}

void write_floats(const Path *path, const Canvas *canvas, const float *values, size_t count, uint8_t *out) {
    if (canvas->type != UINT8) path->narrow(values, count, canvas->type, canvas->stream, out);
    for (size_t at = 0; canvas->type == UINT8 && at < count; at++)
        out[at] = values[at] >= 255 ? 255 : values[at] > 0 ? (uint8_t)(values[at] + 0.5f) : 0;
}

/* One row of the output, from the filtered rows that it needs. `room` holds one band and then all of them. */
static void write_row(const Path *path, const Canvas *canvas, const Patch *patch, const float *const *window,
                      const float *weights, int taps, int row, float *room, uint8_t *out) {
    size_t count = patch->columns, pitch = padded(count), channels = canvas->channels;
    int is_planar = canvas->planar || channels == 1, has_short_cut = is_planar && canvas->stream && path->stream_rows;
    for (size_t band = 0; band < channels; band++) {
        uint8_t *line = canvas_at(canvas, out, (int)band, row, patch->left);
        if (has_short_cut && path->stream_rows(window, weights, taps, band * pitch, count, canvas->type, line)) continue;
        path->add_rows(window, weights, taps, band * pitch, pitch, room);
        if (is_planar) write_floats(path, canvas, room, count, line);
        for (size_t x = 0; !is_planar && x < count; x++) room[pitch + x * channels + band] = room[x];
    }
    if (!is_planar) write_floats(path, canvas, room + pitch, count * channels, canvas_at(canvas, out, 0, row, patch->left));
}

int draw_bands(const Path *path, const Canvas *canvas, const Patch *patch, Scratch *scratch, uint8_t *out) {
    Filter columns, rows;
    BandScaling scaling;
    if (!make_filters(patch, canvas->interpolation, scratch, &columns, &rows)) return 0;
    if (patch->box_width == patch->placed_width) keep_first_taps(&columns);
    if (patch->box_height == patch->placed_height) keep_first_taps(&rows);
    if (!tabulate(&columns, scratch)) return 0;
    make_scaling(canvas, &scaling);
    size_t channels = canvas->channels, pitch = padded(columns.count), ring_pitch = channels * pitch;
    size_t inputs = (size_t)(columns.end - columns.begin) * channels, spare = columns.longest * channels + 8;
    size_t value_bytes = type_bytes(canvas->source_type);
    float *wide = scratch_get(scratch, PLANES, (inputs + spare) * sizeof *wide);
    float *ring = scratch_get(scratch, RING, rows.longest * ring_pitch * sizeof *ring);
    const float **window = scratch_get(scratch, RING_ROWS, rows.longest * (sizeof *window + sizeof(float)));
    float *room = scratch_get(scratch, RESULT, (pitch + ring_pitch) * sizeof *room);
    if (!wide || !ring || !window || !room) return 0;
    float *weights = (float *)(window + rows.longest);
    memset(wide + inputs, 0, spare * sizeof *wide); /* taps with a weight of 0 reach here */

    const uint8_t *source = patch->box + rows.begin * patch->stride + columns.begin * channels * value_bytes;
    for (int row = 0, filtered = 0; row < rows.count; row++) {
        for (; filtered < rows.first[row] + rows.length[row]; filtered++) {
            const uint8_t *pixels = source + filtered * patch->stride;
            if (filtered + ROWS_AHEAD < rows.end - rows.begin)
                prefetch_bytes(pixels + ROWS_AHEAD * patch->stride, inputs * value_bytes);
            read_row(path, canvas, &scaling, pixels, inputs, wide);
            path->filter_bands(&columns, wide, canvas->channels, ring + filtered % rows.longest * ring_pitch);
        }
        for (int tap = 0; tap < rows.length[row]; tap++) {
            window[tap] = ring + (rows.first[row] + tap) % rows.longest * ring_pitch;
            weights[tap] = rows.weights[(size_t)row * rows.taps + tap] / (float)(1 << rows.shift);
        }
        write_row(path, canvas, patch, window, weights, rows.length[row], patch->top + row, room, out);
    }
    return 1;
}
