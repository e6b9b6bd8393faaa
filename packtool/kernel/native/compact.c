/* The compact store's decoder. Any bytes of the right length are an image. */
#include "compact.h"

#include <stdio.h>

#include "task.h"

static Status decode(const Path *path, const void *library, const Encoded *encoded, Region wanted, Scratch *scratch,
                     Image *image, char *message) {
    Layout layout = layout_of(encoded->height, encoded->width, encoded->channels);
    (void)library;
    if (encoded->bytes != compact_bytes(&layout)) {
        snprintf(message, MESSAGE_BYTES, "it has %zu bytes, and its size calls for %zu", encoded->bytes,
                 compact_bytes(&layout));
        return DAMAGED;
    }
    return path->expand_compact(encoded, wanted, scratch, image) ? DONE : NO_MEMORY;
}

const Decoder compact_decoder = {"compact", 0, decode};
