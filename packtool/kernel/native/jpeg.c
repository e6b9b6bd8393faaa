/* JPEG, from the store or a source. libturbojpeg is optional, so it is not linked: images/jpeg.py hands over its functions. */
#include <stdio.h>

#include "jpeg_part.h"
#include "task.h"

typedef struct {
    void *(*init_decompress)(void);
    int (*decompress_header)(void *handle, const uint8_t *data, unsigned long bytes, int *width, int *height,
                             int *subsampling, int *colour_space);
    int (*decompress)(void *handle, const uint8_t *data, unsigned long bytes, uint8_t *pixels, int width, int pitch,
                      int height, int pixel_format, int flags);
    char *(*error_text)(void *handle);
    int (*destroy)(void *handle);
} Turbo;

enum { PIXELS_RGB = 0, PIXELS_GRAY = 6, SPACE_GRAY = 2 };

static Status damaged(const Turbo *turbo, void *handle, char *message) {
    snprintf(message, MESSAGE_BYTES, "the stored JPEG is damaged (%s)", turbo->error_text(handle));
    return DAMAGED;
}

static Status decode_with(const Turbo *turbo, void *handle, const Encoded *jpeg, int may_be_gray, uint8_t *pixels, char *message) {
    int height = 0, width = 0, subsampling = 0, colour_space = 0;
    unsigned long bytes = (unsigned long)jpeg->bytes;
    if (turbo->decompress_header(handle, jpeg->data, bytes, &width, &height, &subsampling, &colour_space))
        return damaged(turbo, handle, message);
    int channels = colour_space == SPACE_GRAY ? (may_be_gray ? jpeg->channels : 1) : 3;
    if (height != jpeg->height || width != jpeg->width || channels != jpeg->channels) {
        snprintf(message, MESSAGE_BYTES, "the stored JPEG has the shape (%d, %d, %d), and the pack says (%d, %d, %d)",
                 height, width, channels, jpeg->height, jpeg->width, jpeg->channels);
        return DAMAGED;
    }
    if (turbo->decompress(handle, jpeg->data, bytes, pixels, width, 0, height, channels == 3 ? PIXELS_RGB : PIXELS_GRAY, 0))
        return damaged(turbo, handle, message);
    return DONE;
}

/* `part` is where in the whole picture this JPEG lies. */
static Status decode_part(const Turbo *turbo, const Encoded *jpeg, Region part, int may_be_gray, Scratch *scratch, Image *image,
                          char *message) {
    size_t stride = (size_t)jpeg->width * jpeg->channels;
    uint8_t *pixels = scratch_get(scratch, DECODED, stride * jpeg->height);
    if (!pixels) return NO_MEMORY;
    *image = (Image){pixels, stride, 0, part.top, part.left};
    void *handle = turbo->init_decompress(); /* a used one would lend its tables to a file with none */
    if (!handle) return damaged(turbo, NULL, message);
    Status status = decode_with(turbo, handle, jpeg, may_be_gray, pixels, message);
    turbo->destroy(handle);
    return status;
}

static Status decode_stored(const Path *path, const void *library, const Encoded *encoded, Region wanted, Scratch *scratch,
                            Image *image, char *message) {
    (void)path;
    uint8_t *cut = scratch_get(scratch, ENCODED, encoded->bytes);
    if (!cut) return NO_MEMORY;
    Encoded jpeg = *encoded;
    Region part;
    size_t cut_bytes = cut_jpeg(encoded, wanted, cut, &part);
    if (cut_bytes) jpeg = (Encoded){cut, cut_bytes, part.bottom - part.top, part.right - part.left, jpeg.channels};
    else part = (Region){0, 0, jpeg.height, jpeg.width};
    return decode_part(library, &jpeg, part, 0, scratch, image, message);
}

/* All of it, so that damage anywhere shows. */
static Status decode_file(const Path *path, const void *library, const Encoded *encoded, Region wanted, Scratch *scratch,
                          Image *image, char *message) {
    (void)path, (void)wanted;
    return decode_part(library, encoded, (Region){0, 0, encoded->height, encoded->width}, 1, scratch, image, message);
}

const Decoder jpeg_decoder = {"jpeg", sizeof(Turbo), decode_stored}, jpeg_file_decoder = {"jpeg file", sizeof(Turbo), decode_file};
