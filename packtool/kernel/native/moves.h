/* Boxes and points follow the programs that draw their images. */
#ifndef PACKTOOL_MOVES_H
#define PACKTOOL_MOVES_H

#include "program.h"

/* moves.py has the same list, and says what a row of each holds. */
typedef enum { BOXES, POINTS, CUT_POINTS, MIRRORS } Shape;

typedef struct {
    Program program;
    const Placement *placements;
    size_t image_count;
    Shape shape;
    double *rows; /* which are changed in place */
    const int64_t *images; /* whose each row is */
    size_t count, width;
} MoveTask;

/* Gives 0 if a row names no image, or an image's ops lie outside the program. */
int move_rows(const MoveTask *task);

#endif
