/* A task is what one call from Python does: it decodes each of its samples once, and draws it for each view. */
#ifndef PACKTOOL_TASK_H
#define PACKTOOL_TASK_H

#include "program.h"

enum { MESSAGE_BYTES = 256 };

/* How a store's bytes, or a source's file, become uint8 pixels. `library` is what the store's Python file has looked up for it. `decode`
   makes at least the `wanted` pixels, in scratch memory. For a damaged sample, it writes the cause to `message`. */
typedef struct {
    const char *name;
    size_t library_bytes;
    Status (*decode)(const Path *path, const void *library, const Encoded *encoded, Region wanted, Scratch *scratch,
                     Image *image, char *message);
} Decoder;

extern const Decoder compact_decoder, jpeg_decoder, jpeg_file_decoder, png_file_decoder;

typedef struct {
    const uint8_t *start;
    int64_t bytes;
} Memory;

/* A file's bytes, in which samples lie. Without a decoder, they are plain pixels. */
typedef struct {
    Memory memory;
    const Decoder *decoder;
    const void *library;
} Buffer;

/* Which buffer a sample is in, and where. */
typedef struct {
    int64_t buffer, first_byte, bytes;
} Location;

/* One picture of each sample. The canvases fill the outputs one after another, unless mixes number them. */
typedef struct {
    const Placement *placements;
    int is_shared;     /* placements[0] serves every sample */
    int height, width; /* of each canvas, or 0 for the size of its last op */
    const Memory *outputs;
    size_t output_count;
    Program program;
    Memory partners, stencils; /* a Location for each PARTNER op, and the bytes of each JOIN that is CUT_OUT */
} View;

typedef struct {
    Canvas format; /* all but its size */
    const Buffer *buffers;
    size_t buffer_count;
    const Location *locations;
    size_t count;
    const View *views;
    size_t view_count;
} Task;

typedef struct {
    size_t sample; /* the views' partners count on from the last sample */
    char message[MESSAGE_BYTES];
} Fault;

const Decoder *find_decoder(const char *name); /* NULL if there is none */
int location_fits(const Location *location, const Buffer *buffers, size_t buffer_count);
/* Whether every location, placement and output may be read or written. */
Status check_task(const Task *task, Fault *fault);
/* Writes the canvases of some samples of a task that has been checked. Other threads may do the rest meanwhile. */
Status run_task(const Path *path, const Task *task, size_t first, size_t end, Scratch *scratch, Fault *fault);

#endif
