/* Colour on tiles of floats, for gray or RGB of 16 bits. The formulas are those that torchvision has for float tensors,
   so no level is lost. They work on values in 0..1. tests/reference/float_color.py has them in NumPy. */
#include <math.h>
#include <string.h>

#include "program.h"

enum { BINS = 1 << 16 };

static inline float least(float one, float other) { return one < other ? one : other; }
static inline float most(float one, float other) { return one > other ? one : other; }
static inline float in_unit(float value) { return least(most(value, 0.0f), 1.0f); }

/* `apart` is 0 for one channel. */
static inline float gray_at(const float *red, size_t apart) {
    return apart ? 0.2989f * red[0] + 0.587f * red[apart] + 0.114f * red[2 * apart] : red[0];
}

static float mean_gray(const float *planes, size_t count, size_t apart) {
    double total = 0.0;
    for (size_t at = 0; at < count; at++) total += gray_at(planes + at, apart);
    return (float)(total / (double)count);
}

static void saturate(float *__restrict red, float *__restrict green, float *__restrict blue, size_t count, float factor) {
    for (size_t at = 0; at < count; at++) {
        float base = (1 - factor) * (0.2989f * red[at] + 0.587f * green[at] + 0.114f * blue[at]);
        red[at] = factor * red[at] + base, green[at] = factor * green[at] + base, blue[at] = factor * blue[at] + base;
    }
}

/* `phase` is in sixths of the circle, and above 0. */
static inline float dimmed(float brightest, float chroma, float phase) {
    phase -= 6.0f * (float)(int)(phase * (1.0f / 6));
    return brightest - chroma * in_unit(least(phase, 4.0f - phase));
}

static void turn_hue(float *__restrict red, float *__restrict green, float *__restrict blue, size_t count, float turns) {
    float shift = 6.0f * (turns - floorf(turns)) + 6.0f;
    for (size_t at = 0; at < count; at++) {
        float r = red[at], g = green[at], b = blue[at];
        float high = most(r, most(g, b)), chroma = high - least(r, least(g, b));
        float is_red = (float)(r == high), is_green = (float)((r != high) & (g == high)), is_blue = 1 - is_red - is_green;
        float apart = is_red * (g - b) + is_green * (b - r) + is_blue * (r - g);
        float phase = apart / (chroma + 1e-30f) + 2.0f * is_green + 4.0f * is_blue + shift;
        red[at] = dimmed(high, chroma, phase + 5), green[at] = dimmed(high, chroma, phase + 3);
        blue[at] = dimmed(high, chroma, phase + 1);
    }
}

/* The outermost pixels stay as they are. */
static void sharpen(float *plane, int height, int width, float factor, float *__restrict before) {
    memcpy(before, plane, (size_t)height * width * sizeof *plane);
    for (size_t row = 1; row + 1 < (size_t)height; row++) {
        const float *own = before + row * width, *above = own - width, *below = own + width;
        for (int x = 1; x < width - 1; x++) {
            float around = above[x - 1] + above[x] + above[x + 1] + own[x - 1] + own[x + 1] + below[x - 1] + below[x] +
                           below[x + 1];
            plane[row * width + x] = factor * own[x] + (1 - factor) / 13 * (around + 5 * own[x]);
        }
    }
}

static void find_weights(const Op *op, int reach, float *weights) {
    double total = 0.0;
    for (int at = -reach; at <= reach; at++) total += blur_weight(op, at < 0 ? -at : at);
    for (int at = -reach; at <= reach; at++) weights[reach + at] = (float)(blur_weight(op, at < 0 ? -at : at) / total);
}

static inline void add_line(float *__restrict sums, const float *__restrict line, float weight, int count) {
    for (int at = 0; at < count; at++) sums[at] += weight * line[at];
}

/* `room` has space for the plane, and for a row with its margins. */
static void blur(float *plane, int height, int width, const Op *op, float *room) {
    int across = (int)op->values[1], down = (int)op->values[2], padding = blur_padding(op);
    float across_weights[2 * MOST_BLUR_RADIUS + 1], down_weights[2 * MOST_BLUR_RADIUS + 1];
    float *line = room + (size_t)height * width + across;
    find_weights(op, across, across_weights), find_weights(op, down, down_weights);
    memcpy(room, plane, (size_t)height * width * sizeof *plane);
    for (int row = 0; row < height; row++) {
        float *out = memset(plane + (size_t)row * width, 0, width * sizeof *out);
        memset(line, 0, width * sizeof *line);
        for (int at = -down; at <= down; at++)
            add_line(line, room + (size_t)padded_index(row + at, height, padding) * width, down_weights[down + at], width);
        for (int at = 1; at <= across; at++)
            line[-at] = line[padded_index(-at, width, padding)],
            line[width - 1 + at] = line[padded_index(width - 1 + at, width, padding)];
        for (int at = -across; at <= across; at++) add_line(out, line + at, across_weights[across + at], width);
    }
}

/* Gives 0 for a flat plane, which stays as it is. */
static int stretch(float *plane, size_t count) {
    float low = plane[0], high = plane[0];
    for (size_t at = 0; at < count; at++) low = least(plane[at], low), high = most(plane[at], high);
    for (size_t at = 0; low < high && at < count; at++) plane[at] = (plane[at] - low) / (high - low);
    return low < high;
}

static inline int bin_of(float value) { return (int)(in_unit(value) * (BINS - 1) + 0.5f); }

/* Each value becomes the share of the pixels that are darker. */
static void equalize(float *plane, size_t count, uint32_t *darker) {
    if (!stretch(plane, count)) return;
    memset(darker, 0, (BINS + 1) * sizeof *darker);
    for (size_t at = 0; at < count; at++) darker[bin_of(plane[at]) + 1]++;
    for (int bin = 0; bin < BINS; bin++) darker[bin + 1] += darker[bin];
    for (size_t at = 0; at < count; at++) plane[at] = (float)darker[bin_of(plane[at])] / (float)darker[BINS - 1];
}

static void change_plane(float *plane, const Op *op, float base, float *room) {
    size_t count = (size_t)op->height * op->width;
    float amount = (float)op->values[0], level = amount / 255, steps = (float)(1 << clamped((int)amount, 0, 16));
    if (op->code == BRIGHTNESS || op->code == CONTRAST)
        for (size_t at = 0; at < count; at++) plane[at] = amount * plane[at] + (1 - amount) * base;
    if (op->code == SOLARIZE)
        for (size_t at = 0; at < count; at++) plane[at] = plane[at] < level && amount ? plane[at] : 1 - plane[at];
    if (op->code == SOLARIZE_ADD)
        for (size_t at = 0; at < count; at++) plane[at] += plane[at] < 0.5f ? level : 0.0f;
    if (op->code == POSTERIZE)
        for (size_t at = 0; at < count; at++) plane[at] = least((float)(int)(in_unit(plane[at]) * steps), steps - 1) / steps;
    if (op->code == SHARPNESS) sharpen(plane, op->height, op->width, amount, room);
    if (op->code == BLUR) blur(plane, op->height, op->width, op, room);
    if (op->code == AUTOCONTRAST) stretch(plane, count);
    if (op->code == EQUALIZE) equalize(plane, count, (uint32_t *)room);
}

int recolor_floats(const Canvas *format, const Op *op, const Tile *tile, Scratch *scratch) {
    size_t count = pixel_count(tile), apart = tile->channels == 3 ? count : 0;
    float *planes = (float *)tile->planes, blacks[MAX_CHANNELS], spans[MAX_CHANNELS];
    float *room = scratch_get(scratch, HALFWAY, (count + tile->width + 2 * MOST_BLUR_RADIUS + BINS + 1) * sizeof *room);
    if (!room) return 0;
    for (int channel = 0; channel < tile->channels; channel++) {
        float black = blacks[channel] = format->bias[channel] + format->black * format->scale[channel];
        float span = spans[channel] = (format->white - format->black) * format->scale[channel];
        for (float *at = planes + channel * count, *end = at + count; at < end; at++) *at = (*at - black) / span;
    }
    if (apart && (op->code == SATURATION || op->code == GRAY))
        saturate(planes, planes + apart, planes + 2 * apart, count, op->code == GRAY ? 0.0f : (float)op->values[0]);
    if (apart && op->code == HUE) turn_hue(planes, planes + apart, planes + 2 * apart, count, (float)(op->values[0] / 255));
    float base = op->code == CONTRAST ? mean_gray(planes, count, apart) : 0.0f;
    for (int channel = 0; channel < tile->channels; channel++) {
        float *plane = planes + channel * count, black = blacks[channel], span = spans[channel];
        change_plane(plane, op, base, room);
        for (size_t at = 0; at < count; at++) plane[at] = in_unit(plane[at]) * span + black;
    }
    return 1;
}
