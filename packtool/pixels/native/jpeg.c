/* The JPEG store's decoder. libturbojpeg is optional, so it is not linked: stores/jpeg.py hands over its functions. */
#include <stdio.h>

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

static int damaged(const Turbo *turbo, void *handle, char *message) {
    snprintf(message, MESSAGE_BYTES, "the stored JPEG is damaged (%s)", turbo->error_text(handle));
    return 0;
}

static int decode_with(const Turbo *turbo, void *handle, const uint8_t *data, unsigned long bytes, int height, int width,
                       int channels, uint8_t *pixels, char *message) {
    int own_height = 0, own_width = 0, subsampling = 0, colour_space = 0;
    if (turbo->decompress_header(handle, data, bytes, &own_width, &own_height, &subsampling, &colour_space))
        return damaged(turbo, handle, message);
    int own_channels = colour_space == SPACE_GRAY ? 1 : 3;
    if (own_height != height || own_width != width || own_channels != channels) {
        snprintf(message, MESSAGE_BYTES, "the stored JPEG has the shape (%d, %d, %d), and the pack says (%d, %d, %d)",
                 own_height, own_width, own_channels, height, width, channels);
        return 0;
    }
    if (turbo->decompress(handle, data, bytes, pixels, width, 0, height, channels == 3 ? PIXELS_RGB : PIXELS_GRAY, 0))
        return damaged(turbo, handle, message);
    return 1;
}

static int decode(const void *library, const uint8_t *data, size_t bytes, int height, int width, int channels,
                  uint8_t *pixels, char *message) {
    const Turbo *turbo = library;
    void *handle = turbo->init_decompress(); /* a used one would lend its tables to a file with none */
    if (!handle) return damaged(turbo, NULL, message);
    int is_decoded = decode_with(turbo, handle, data, (unsigned long)bytes, height, width, channels, pixels, message);
    turbo->destroy(handle);
    return is_decoded;
}

const Decoder jpeg_decoder = {"jpeg", sizeof(Turbo), decode};
