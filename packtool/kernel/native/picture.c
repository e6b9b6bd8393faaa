/* Writes a finished tile to its canvas. Erasing and mixing happen line by line on the way, so they cost no other pass.
 */
#include <string.h>

#include "draws.h"
#include "program.h"

/* A line is one row of one plane, or one row of all the channels where they are interleaved. */
typedef struct {
    const Path *path;
    const Canvas *canvas;
    const float *noise;
    int channel, row; /* the line's first channel, and its row */
    int channels;     /* in a line */
    size_t count;     /* of its values */
    uint8_t *spare;   /* room for two */
} Line;

static inline const Scaling *scaling_of(const Line *line) {
    return line->channels == 1 ? &line->canvas->planes[line->channel] : &line->canvas->interleaved;
}

/* `room` has space for a line, in case its channels must be interleaved. */
static inline const uint8_t *levels_of(const Line *line, const Tile *tile, uint8_t *room) {
    const uint8_t *row = tile_row(tile, line->channel, line->row);
    if (line->channels == 1) return row;
    line->path->merge(row, pixel_count(tile), tile->width, room);
    return room;
}

static inline int crosses(const Op *erasure, int row) {
    return row >= (int)erasure->values[0] && row < (int)erasure->values[0] + (int)erasure->values[2];
}

static inline int is_erased(const Picture *picture, int row) {
    for (const Op *erasure = picture->erasures; erasure < picture->end; erasure++)
        if (crosses(erasure, row)) return 1;
    return 0;
}

/* One channel of the line. Each 64 random bits choose four values of noise, whatever the layout is. */
static void erase(const Line *line, const Op *erasure, int channel, float *values) {
    size_t count = (size_t)erasure->values[3], step = line->channels;
    float value = erased_value(line->canvas, erasure, channel), scale = 1.0f, bias = 0.0f;
    if (erasure->mode & BEFORE_NORMALIZE)
        scale = 255.0f * line->canvas->scale[channel], bias = line->canvas->bias[channel];
    values += (size_t)erasure->values[1] * step;
    if (!(erasure->mode & NOISE)) {
        if (step == 1) /* on its own, it becomes vectors */
            for (size_t at = 0; at < count; at++) values[at] = value;
        else
            for (size_t at = 0; at < count; at++) values[at * step] = value;
        return;
    }
    const float *noise = line->noise;
    uint64_t key = (uint64_t)erasure->values[7], bits;
    int64_t counter = ((int64_t)channel * MOST_TILE_SIDE + line->row) * MOST_TILE_SIDE;
    for (; count >= 4; count -= 4, values += 4 * step) {
        bits = random_bits(key, counter++);
        for (size_t at = 0; at < 4; at++) values[at * step] = noise[(bits >> 16 * at) % NOISE_VALUES] * scale + bias;
    }
    bits = random_bits(key, counter);
    for (size_t at = 0; at < count; at++) values[at * step] = noise[(bits >> 16 * at) % NOISE_VALUES] * scale + bias;
}

/* The line of one picture as float32, with its erasures. For a uint8 canvas, these are its levels. */
static void values_of(const Line *line, const Picture *picture, float *values) {
    const Canvas *canvas = line->canvas;
    if (has_float_tiles(canvas)) {
        size_t width = canvas->width, channels = line->channels, plane = pixel_count(&picture->tile);
        const float *row = (const float *)picture->tile.planes + line->channel * plane + line->row * width;
        if (channels == 1) memcpy(values, row, width * sizeof *values);
        for (size_t channel = 0; channels > 1 && channel < channels; channel++)
            for (size_t x = 0; x < width; x++) values[x * channels + channel] = row[channel * plane + x];
    } else if (canvas->type == UINT8) {
        const uint8_t *levels = levels_of(line, &picture->tile, line->spare);
        for (size_t at = 0; at < line->count; at++) values[at] = levels[at];
    } else {
        const uint8_t *levels = levels_of(line, &picture->tile, line->spare);
        line->path->normalize(levels, line->count, scaling_of(line), FLOAT32, 0, values);
    }
    for (const Op *erasure = picture->erasures; erasure < picture->end; erasure++)
        for (int at = 0; at < line->channels && crosses(erasure, line->row); at++)
            erase(line, erasure, line->channel + at, values + at);
}

/* A line that nothing erases needs no floats of its own. Gives whether it was written. */
static inline int write_from_levels(const Line *line, const Picture *picture, const Mix *mix, const Picture *partner,
                                    int is_blended, int is_cut, uint8_t *out) {
    const Path *path = line->path;
    const Canvas *canvas = line->canvas;
    if (has_float_tiles(canvas) || is_erased(picture, line->row)) return 0;
    if ((is_blended || is_cut) && is_erased(partner, line->row)) return 0;
    if (is_blended && (is_cut || canvas->type == UINT8 || line->channels > 1 || !path->normalize_blended)) return 0;
    const uint8_t *own = levels_of(line, &picture->tile, line->spare), *other = NULL;
    if (is_blended || is_cut) other = levels_of(line, &partner->tile, line->spare + line->count);
    if (is_blended)
        return path->normalize_blended(own, other, line->count, mix->own_share, scaling_of(line), canvas->type,
                                       canvas->stream, out);
    if (is_cut) {
        size_t first = (size_t)mix->left * line->channels, end = (size_t)mix->right * line->channels;
        own = memmove(line->spare, own, line->count);
        memcpy(line->spare + first, other + first, end - first);
    }
    path->normalize(own, line->count, scaling_of(line), canvas->type, canvas->stream, out);
    return 1;
}

static void write_line(const Line *line, const Picture *picture, const Mix *mix, const Picture *partner, float *own,
                       float *other) {
    const Canvas *canvas = line->canvas;
    uint8_t *out = canvas_at(canvas, picture->out, line->channel, line->row, 0);
    int is_blended = mix && mix->own_share != 1.0f, is_cut = mix && line->row >= mix->top && line->row < mix->bottom;
    if (write_from_levels(line, picture, mix, partner, is_blended, is_cut, out)) return;
    values_of(line, picture, own);
    if (is_blended || is_cut) values_of(line, partner, other);
    if (is_blended) line->path->blend(own, other, line->count, mix->own_share);
    if (is_cut) {
        size_t first = (size_t)mix->left * line->channels, end = (size_t)mix->right * line->channels;
        memcpy(own + first, other + first, (end - first) * sizeof *own);
    }
    write_floats(line->path, canvas, own, line->count, out);
}

/* Some rows of a plane, as one long line. Only whole cache lines can be streamed, so its two ends are written apart. */
static void write_rows(const Path *path, const Canvas *canvas, const Picture *picture, int channel, int first, int end) {
    uint8_t *out = canvas_at(canvas, picture->out, channel, first, 0);
    size_t count = (size_t)(end - first) * canvas->width, bytes = type_bytes(canvas->type);
    size_t head = count < 16 * CACHE_LINE ? count : (0 - (uintptr_t)out) % CACHE_LINE / bytes;
    size_t edges[] = {0, head, count - (count - head) % (CACHE_LINE / bytes), count};
    for (int part = 0; part < 3; part++)
        if (edges[part] < edges[part + 1])
            path->normalize(tile_row(&picture->tile, channel, first) + edges[part], edges[part + 1] - edges[part],
                            &canvas->planes[channel], canvas->type, canvas->stream, out + edges[part] * bytes);
}

int write_picture(const Path *path, const Canvas *canvas, const float *noise, const Picture *picture, const Mix *mix,
                  const Picture *partner, Scratch *scratch) {
    int channels = canvas->planar ? 1 : canvas->channels, top = 0, bottom = canvas->height; /* the rows that go line by line */
    int has_plain_rows = channels == 1 && !has_float_tiles(canvas) && !mix;
    if (has_plain_rows) top = canvas->height, bottom = 0;
    for (const Op *erasure = picture->erasures; has_plain_rows && erasure < picture->end; erasure++) {
        int first = (int)erasure->values[0], end = first + (int)erasure->values[2];
        top = first < top ? first : top, bottom = end > bottom ? end : bottom;
    }
    size_t count = (size_t)canvas->width * channels;
    Line line = {path, canvas, noise, 0, 0, channels, count, scratch_get(scratch, SPARE, 2 * count)};
    float *values = scratch_get(scratch, RESULT, 2 * padded(count) * sizeof *values);
    if (!line.spare || !values) return 0;
    for (line.channel = 0; line.channel < canvas->channels; line.channel += channels) {
        if (top) write_rows(path, canvas, picture, line.channel, 0, top);
        for (line.row = top; line.row < bottom; line.row++) write_line(&line, picture, mix, partner, values, values + padded(count));
        if (line.row < canvas->height) write_rows(path, canvas, picture, line.channel, line.row, canvas->height);
    }
    return 1;
}
