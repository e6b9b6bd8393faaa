/* A program says how each sample of a view is augmented. program.py describes its tables. */
#ifndef PACKTOOL_PROGRAM_H
#define PACKTOOL_PROGRAM_H

#include "tile.h"

/* One sample's ops: a START, those that change the tile, and then any that ERASE. A PARTNER starts another tile above
   it, which the ops change until a JOIN makes the two one. */
typedef struct {
    int64_t first, end;
} OpRange;

/* How a sample is mixed with the one before or after it in the task. Inside the box it shows only that partner. */
typedef struct {
    int32_t partner;    /* -1, 1, or 0 for none */
    int32_t canvas;     /* its number in the outputs, or -1 for a sample that is there only as a partner */
    int32_t top, left, bottom, right;
    float own_share;
} Mix;

/* Runs an op that is_called. Gives 0 if the function raised. */
typedef int (*PythonCall)(void *context, const Op *op, const Tile *from, const Tile *to);

typedef struct {
    const Op *ops;
    size_t op_count;
    const OpRange *ranges; /* one for each sample, or one for all */
    const Mix *mixes;      /* one for each sample, or NULL */
    const float *noise;    /* NOISE_VALUES evenly spread quantiles of the normal distribution. NULL if all are fused */
    PythonCall call;
    void *context;
    int is_shared; /* ranges[0] serves every sample */
} Program;

/* A sample whose tile is ready. */
typedef struct {
    Tile tile;
    const Op *erasures, *end;
    uint8_t *out;
} Picture;

typedef enum { DONE, REFUSED, DAMAGED, NO_MEMORY, RAISED } Status;

/* Gives what a view's PARTNER and JOIN ops need, each in its turn. */
typedef struct Partners Partners;
/* This may overwrite the image that was opened before. */
Status open_partner(const Path *path, Partners *partners, const Placement *placement, Region wanted, Scratch *scratch,
                    Image *image);
const uint8_t *take_stencil(Partners *partners, size_t bytes); /* NULL if there is none */

static inline OpRange range_of(const Program *program, size_t sample) {
    return program->ranges[program->is_shared ? 0 : sample];
}

static inline const Op *first_op(const Program *program, size_t sample) {
    return &program->ops[range_of(program, sample).first];
}

static inline const Op *last_op(const Program *program, size_t sample) {
    return &program->ops[range_of(program, sample).end - 1];
}

/* A sample that is only placed needs no tile: its rows go straight from the resize to the output. */
static inline int is_fused(const Program *program, size_t sample) {
    return first_op(program, sample) == last_op(program, sample) && !program->mixes;
}

static inline int has_float_tiles(const Canvas *format) { return format->source_type != UINT8 || is_of_bands(format); }

int placement_fits(const Placement *placement);
/* Whether an op's move or hole, if it has one, can be made on the tile that the op before it left. */
int move_fits(const Op *op, const Op *before);

/* These give 0 when memory runs out. */
int change_float_tile(const Path *path, const Canvas *format, const Op *op, Tile *tile, Scratch *scratch);
int recolor_floats(const Canvas *format, const Op *op, const Tile *tile, Scratch *scratch);
int add_branch(const Tile *tile, const Op *op, Scratch *scratch);

/* Runs the crops, pads and mirrors from `first` on, and a resize after them. Gives the first op that it has not run, or
   NULL when memory runs out. */
const Op *run_window(const Path *path, const Op *first, const Op *end, Tile *tile, Scratch *scratch);
void fill_around(const Tile *tile, Region part, const double *fill);
/* `stencil` may be NULL, or has a byte for each pixel of the upper tile. */
void join_tiles(const Path *path, const Tile *lower, const Tile *upper, const Op *op, size_t value_bytes,
                const uint8_t *stencil);
void turn_tile(const Path *path, const Tile *from, const Op *op, const Tile *to);
void add_noise(const Tile *tile, const Op *op, const float *quantiles);
void fill_hole(const Tile *tile, const Op *op);

/* `height` and `width` are those of every canvas, or 0. */
int program_fits(const Program *program, size_t count, const Canvas *format, int height, int width);
/* For a sample that is not fused. `previous` is the picture of the sample before, and becomes this one's.
   With no `out`, the picture is made only to be mixed into a neighbour's. */
Status run_program(const Path *path, const Program *program, size_t sample, const Placement *placement,
                   const Image *image, Partners *partners, const Canvas *canvas, Scratch *scratch, Picture *previous,
                   uint8_t *out);
/* The one pass over a canvas: it normalises, erases and mixes. `mix` and `partner` may be NULL together. */
int write_picture(const Path *path, const Canvas *canvas, const float *noise, const Picture *picture, const Mix *mix,
                  const Picture *partner, Scratch *scratch);

#endif
