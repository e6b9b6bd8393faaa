#ifndef PACKTOOL_JPEG_PART_H
#define PACKTOOL_JPEG_PART_H

#include "kernel.h"

/* Writes to `out` a JPEG of `part` of the image, in which the `wanted` pixels decode just as they do in the whole.
   Gives its bytes, which are at most the whole's, or 0 for a JPEG that has no such markers or is damaged. */
size_t cut_jpeg(const Encoded *jpeg, Region wanted, uint8_t *out, Region *part);

#endif
