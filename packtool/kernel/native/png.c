/* Plain PNG files of 8-bit gray or RGB, for a conversion. Any other is DAMAGED here, and so goes to Pillow, which also
   says what is wrong with one. zlib is not linked: images/png.py hands over its functions. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "task.h"

typedef struct {
    int (*uncompress)(uint8_t *out, unsigned long *out_bytes, const uint8_t *data, unsigned long bytes);
    unsigned long (*crc32)(unsigned long crc, const uint8_t *data, unsigned bytes);
} Zlib;

enum { SIGNATURE_BYTES = 8, HEADER_BYTES = 13, FRAME_BYTES = 12, GRAY_PNG = 0, RGB_PNG = 2 };
enum { AS_IT_IS, LEFT, ABOVE, AVERAGE, PAETH };

static inline uint32_t big_endian(const uint8_t *at) { return (uint32_t)at[0] << 24 | at[1] << 16 | at[2] << 8 | at[3]; }
static inline int is_named(const uint8_t *chunk, const char *name) { return !memcmp(chunk + 4, name, 4); }

/* Whether Pillow's pixels and its EXIF orientation are the same without this chunk. */
static int changes_nothing(const uint8_t *chunk, size_t bytes) {
    static const char *const names[] = {"gAMA", "cHRM", "sRGB", "iCCP", "pHYs", "tIME", "bKGD", "sBIT"};
    static const char *const keywords[] = {"Software", "Comment", "date:"};
    for (size_t at = 0; at < sizeof names / sizeof *names; at++)
        if (is_named(chunk, names[at])) return 1;
    for (size_t at = 0; is_named(chunk, "tEXt") && at < sizeof keywords / sizeof *keywords; at++)
        if (bytes > strlen(keywords[at]) && !memcmp(chunk + 8, keywords[at], strlen(keywords[at]))) return 1;
    return 0;
}

/* Joins the IDAT chunks, and gives their bytes, or 0. zlib's own checksum covers those. */
static size_t join_data(const Zlib *zlib, const Encoded *png, uint8_t *out) {
    size_t joined = 0, data_end = 0;
    for (size_t at = SIGNATURE_BYTES, bytes; png->bytes - at >= FRAME_BYTES; at += bytes + FRAME_BYTES) {
        const uint8_t *chunk = png->data + at;
        if ((bytes = big_endian(chunk)) > png->bytes - at - FRAME_BYTES) return 0;
        if (is_named(chunk, "IEND")) return joined;
        if (is_named(chunk, "IDAT")) {
            if (data_end && at != data_end) return 0;
            memcpy(out + joined, chunk + 8, bytes);
            joined += bytes, data_end = at + bytes + FRAME_BYTES;
        } else if ((at > SIGNATURE_BYTES && !changes_nothing(chunk, bytes)) ||
                   zlib->crc32(0, chunk + 4, (unsigned)bytes + 4) != big_endian(chunk + 8 + bytes)) {
            return 0;
        }
    }
    return 0;
}

/* The channels of the file, or 0. */
static int channels_of(const Encoded *png) {
    const uint8_t *chunk = png->data + SIGNATURE_BYTES, *header = chunk + 8;
    if (png->bytes < SIGNATURE_BYTES + FRAME_BYTES + HEADER_BYTES || big_endian(chunk) != HEADER_BYTES || !is_named(chunk, "IHDR") ||
        big_endian(header) != (uint32_t)png->width || big_endian(header + 4) != (uint32_t)png->height || header[8] != 8 ||
        header[10] || header[11] || header[12])
        return 0;
    return header[9] == GRAY_PNG ? 1 : header[9] == RGB_PNG && png->channels == 3 ? 3 : 0;
}

static inline int paeth(int left, int above, int corner) {
    int to_left = abs(above - corner), to_above = abs(left - corner), to_corner = abs(left + above - 2 * corner);
    int nearer = corner ^ ((above ^ corner) & -(to_above <= to_corner)); /* with no branch, which would often be missed */
    return nearer ^ ((left ^ nearer) & -((to_left <= to_above) & (to_left <= to_corner)));
}

/* Each pixel waits for the one to its left, so that one stays in registers. */
static inline void unfilter_by(int filter, const uint8_t *given, const uint8_t *above, size_t count, int channels, uint8_t *row) {
    int left[3] = {0, 0, 0}, corner[3] = {0, 0, 0};
    for (size_t at = 0; at < count; at += channels) {
        for (int i = 0; i < channels; i++) {
            int up = above[at + i];
            int guess = filter == LEFT ? left[i] : filter == AVERAGE ? (left[i] + up) / 2 : paeth(left[i], up, corner[i]);
            row[at + i] = (uint8_t)(left[i] = (given[at + i] + guess) & 255), corner[i] = up;
        }
    }
}

static inline int unfilter(int filter, const uint8_t *given, const uint8_t *above, size_t count, int channels, uint8_t *row) {
    if (filter == AS_IT_IS) memcpy(row, given, count);
    for (size_t at = 0; filter == ABOVE && at < count; at++) row[at] = (uint8_t)(given[at] + above[at]);
    if (filter == LEFT) unfilter_by(LEFT, given, above, count, channels, row);
    if (filter == AVERAGE) unfilter_by(AVERAGE, given, above, count, channels, row);
    if (filter == PAETH) unfilter_by(PAETH, given, above, count, channels, row);
    return filter <= PAETH;
}

static Status decode(const Path *path, const void *library, const Encoded *png, Region wanted, Scratch *scratch,
                     Image *image, char *message) {
    (void)wanted;
    snprintf(message, MESSAGE_BYTES, "it is no plain PNG");
    int channels = channels_of(png), brightest = 0;
    size_t count = (size_t)png->width * channels, stride = (size_t)png->width * png->channels;
    if (!channels || png->bytes > INT32_MAX || (count + 1) * png->height > INT32_MAX) return DAMAGED;
    unsigned long expected = (unsigned long)((count + 1) * png->height), found = expected;
    uint8_t *data = scratch_get(scratch, ENCODED, png->bytes), *filtered = scratch_get(scratch, HALFWAY, expected);
    uint8_t *rows = scratch_get(scratch, RING, 2 * count), *pixels = scratch_get(scratch, DECODED, stride * png->height);
    if (!data || !filtered || !rows || !pixels) return NO_MEMORY;
    size_t bytes = join_data(library, png, data);
    if (!bytes || ((const Zlib *)library)->uncompress(filtered, &found, data, (unsigned long)bytes) || found != expected) return DAMAGED;
    memset(rows, 0, 2 * count);
    for (int y = 0; y < png->height; y++, filtered += count + 1) {
        uint8_t *row = rows + y % 2 * count, *above = rows + (y + 1) % 2 * count;
        if (channels == 3 ? !unfilter(filtered[0], filtered + 1, above, count, 3, row)
                          : !unfilter(filtered[0], filtered + 1, above, count, 1, row))
            return DAMAGED;
        for (size_t at = 0; brightest <= 1 && at < count; at++) brightest |= row[at];
        if (channels == png->channels) memcpy(pixels + y * stride, row, count);
        else path->merge(row, 0, png->width, pixels + y * stride);
    }
    *image = (Image){pixels, stride, 0, 0, 0};
    return brightest == 1 ? DAMAGED : DONE; /* one of 0 and 1 alone may be a mask, which a conversion counts */
}

const Decoder png_file_decoder = {"png file", sizeof(Zlib), decode};
