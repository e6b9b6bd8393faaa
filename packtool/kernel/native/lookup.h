/* A lookup says which source pixel each pixel of a picture shows, after any moves by nearest neighbour. Masks are drawn
   through one, and so are float tiles. Every move picks the pixels that Pillow's NEAREST does. */
#ifndef PACKTOOL_LOOKUP_H
#define PACKTOOL_LOOKUP_H

#include "tile.h"

/* Until a move mixes rows with columns, it has a source row for each row and a source column for each column. After
   that it has `offsets`: row * source_width + column, for each pixel. In all three, -1 is padding. */
typedef struct {
    int height, width, source_width;
    int32_t *rows, *columns, *offsets;
    Slot slot;
} Lookup;

/* The source must have fewer than 2 ** 31 pixels. These give 0 when memory runs out. */
int lookup_start(Lookup *lookup, int height, int width, Scratch *scratch);
/* `is_mirrored_first` says that the image was mirrored before it was resized, and not after. That decides ties. */
int lookup_place(Lookup *lookup, const Placement *placement, int is_mirrored_first, int height, int width,
                 Scratch *scratch);
/* An op that moves no pixel changes nothing, but for a HOLE that is IN_MASKS. */
int lookup_op(const Path *path, Lookup *lookup, const Op *op, Scratch *scratch);
/* After this it has `offsets`. */
int lookup_spell_out(Lookup *lookup, Scratch *scratch);

static inline int32_t lookup_at(const Lookup *lookup, int row, int column) {
    if (row < 0 || column < 0) return -1;
    if (lookup->offsets) return lookup->offsets[(size_t)row * lookup->width + column];
    int32_t source_row = lookup->rows[row], source_column = lookup->columns[column];
    return source_row < 0 || source_column < 0 ? -1 : source_row * lookup->source_width + source_column;
}

#endif
