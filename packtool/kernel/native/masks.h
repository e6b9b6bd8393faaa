/* Draws masks that are stored as runs, where the same placements and ops put their images. masks.py calls this. */
#ifndef PACKTOOL_MASKS_H
#define PACKTOOL_MASKS_H

#include "task.h"

/* A sample's runs cover this many planes of its image's size, row by row. */
typedef struct {
    int64_t first_run, end_run, planes;
} MaskSpan;

typedef struct {
    Memory runs; /* a length and a value for each */
    int are_runs_wide; /* int32, and not uint16 */
    const MaskSpan *spans;
    const Placement *placements;
    Program program;
    size_t count;
    Memory kept; /* a byte for each plane of each sample: whether it is drawn */
    int are_class_ids; /* then the output is int64, and otherwise uint8 */
    int64_t fill;
    Memory out; /* the planes that are drawn, one after another */
} MaskTask;

Status run_mask_task(const Path *path, const MaskTask *task, Scratch *scratch, Fault *fault);

#endif
