/* A map says which point of a tile each pixel of the next one shows, after a PROJECT, LENS, GRID or ELASTIC op.
   Its points count from the centre of the first pixel, as OpenCV's do. Images and masks are drawn through the same map. */
#ifndef PACKTOOL_MAP_H
#define PACKTOOL_MAP_H

#include "tile.h"

enum { OUTSIDE = -3 }; /* a coordinate around which there is only the fill */

struct Map {
    const Op *op;
    int height, width;       /* of the tile before the op */
    float *xs, *ys;          /* of one row, as a Path's map_row leaves them. Each has room for whole vectors */
    float *columns, *rows;   /* GRID: the x of each column, and the y of each row */
    float *shifts[2];        /* ELASTIC: how far the points of every `cell`th row move, across and down */
    int cell;
};

static inline int border_of(const Op *op) { return (int)op->values[BORDER_MODE]; }

/* It lasts until the next is made. Gives 0 when memory runs out. */
int make_map(Map *map, const Op *op, int height, int width, Scratch *scratch);

#endif
