/* Draws an image that is stored as normalised floats. Its values are moved and resampled, never scaled. */
#include <string.h>

#include "kernel.h"

static const float *read_row(const Path *path, const Canvas *canvas, const uint8_t *row, size_t count, float *wide) {
    if (canvas->source_type == FLOAT32) return (const float *)row;
    path->widen(row, count, wide);
    return wide;
}

static void split(const float *pixels, size_t count, float *red, float *green, float *blue) {
    for (size_t x = 0; x < count; x++) {
        red[x] = pixels[3 * x];
        green[x] = pixels[3 * x + 1];
        blue[x] = pixels[3 * x + 2];
    }
}

static void write_row(const Path *path, const Canvas *canvas, const Patch *patch, const float *pixels, int row,
                      float *spare, uint8_t *out) {
    size_t count = patch->columns;
    if (!canvas->planar || canvas->channels == 1) {
        path->narrow(pixels, count * canvas->channels, canvas->type, 0,
                     canvas_at(canvas, out, 0, patch->top + row, patch->left));
        return;
    }
    split(pixels, count, spare, spare + count, spare + 2 * count);
    for (int channel = 0; channel < 3; channel++)
        path->narrow(spare + channel * count, count, canvas->type, 0,
                     canvas_at(canvas, out, channel, patch->top + row, patch->left));
}

static void mirror(const float *pixels, size_t count, int channels, float *out) {
    for (size_t x = 0; x < count; x++)
        for (int channel = 0; channel < channels; channel++)
            out[x * channels + channel] = pixels[(count - 1 - x) * channels + channel];
}

static int copy(const Path *path, const Canvas *canvas, const Patch *patch, Scratch *scratch, uint8_t *out) {
    size_t count = (size_t)patch->columns * canvas->channels, value_bytes = type_bytes(canvas->source_type);
    float *wide = scratch_get(scratch, PLANES, 3 * count * sizeof(float));
    if (!wide) return 0;
    const uint8_t *source =
        patch->box + patch->first_row * patch->stride + (size_t)patch->first_column * canvas->channels * value_bytes;
    for (int row = 0; row < patch->rows; row++, source += patch->stride) {
        if (row + 2 < patch->rows) prefetch_bytes(source + 2 * patch->stride, count * value_bytes);
        const float *pixels = read_row(path, canvas, source, count, wide);
        if (patch->flip) mirror(pixels, patch->columns, canvas->channels, wide + count);
        write_row(path, canvas, patch, patch->flip ? wide + count : pixels, row, wide + 2 * count, out);
    }
    return 1;
}

/* Bicubic overshoots. Pillow cuts that at black and white after each pass, and so does this. */
static void clip(const Canvas *canvas, float *pixels, size_t count) {
    for (int channel = 0; canvas->clip && overshoots(canvas->interpolation) && channel < canvas->channels; channel++) {
        float black = canvas->planes[channel].bias[0], white = 255.0f * canvas->planes[channel].scale[0] + black;
        for (size_t at = channel; at < count; at += canvas->channels)
            pixels[at] = pixels[at] < black ? black : pixels[at] > white ? white : pixels[at];
    }
}

static inline void filter_columns(const Filter *filter, const float *pixels, int channels, float *out) {
    float unit = 1.0f / (float)(1 << filter->shift);
    for (size_t x = 0; x < (size_t)filter->count; x++) {
        const float *inputs = pixels + (size_t)filter->first[x] * channels;
        float sums[3] = {0.0f, 0.0f, 0.0f};
        for (int tap = 0; tap < filter->length[x]; tap++) {
            float weight = filter->weights[x * filter->taps + tap] * unit;
            for (int channel = 0; channel < channels; channel++) sums[channel] += weight * inputs[tap * channels + channel];
        }
        memcpy(out + x * channels, sums, channels * sizeof(float));
    }
}

static int resize(const Path *path, const Canvas *canvas, const Patch *patch, Scratch *scratch, uint8_t *out) {
    Filter columns, rows;
    if (!make_filters(patch, canvas->interpolation, scratch, &columns, &rows)) return 0;
    size_t count = (size_t)columns.count * canvas->channels;
    size_t inputs = (size_t)(columns.end - columns.begin) * canvas->channels;
    float *wide = scratch_get(scratch, PLANES, inputs * sizeof(float));
    float *ring = scratch_get(scratch, RING, rows.taps * count * sizeof(float));
    float *result = scratch_get(scratch, RESULT, 2 * count * sizeof(float));
    if (!wide || !ring || !result) return 0;

    const uint8_t *source = patch->box + rows.begin * patch->stride +
                            (size_t)columns.begin * canvas->channels * type_bytes(canvas->source_type);
    for (int row = 0, filtered = 0; row < rows.count; row++) {
        for (; filtered < rows.first[row] + rows.length[row]; filtered++) {
            const float *pixels = read_row(path, canvas, source + filtered * patch->stride, inputs, wide);
            float *slot = ring + filtered % rows.taps * count;
            if (canvas->channels == 3) filter_columns(&columns, pixels, 3, slot);
            else filter_columns(&columns, pixels, 1, slot);
            clip(canvas, slot, count);
        }
        memset(result, 0, count * sizeof(float));
        for (int tap = 0; tap < rows.length[row]; tap++) {
            const float *slot = ring + (rows.first[row] + tap) % rows.taps * count;
            float weight = rows.weights[(size_t)row * rows.taps + tap] / (float)(1 << rows.shift);
            for (size_t at = 0; at < count; at++) result[at] += weight * slot[at];
        }
        clip(canvas, result, count);
        write_row(path, canvas, patch, result, row, result + count, out);
    }
    return 1;
}

int draw_floats(const Path *path, const Canvas *canvas, const Patch *patch, Scratch *scratch, uint8_t *out) {
    int same_size = patch->box_height == patch->placed_height && patch->box_width == patch->placed_width;
    return (same_size ? copy : resize)(path, canvas, patch, scratch, out);
}
