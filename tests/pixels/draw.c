/* The kernel without Python, for another CPU under an emulator. It draws each case on stdin, and writes it to stdout. */
#include <stdio.h>
#include <stdlib.h>

#include "kernel.h"

int main(void) {
    int32_t settings[9];
    Placement placement;
    float levels[6];
    while (fread(settings, sizeof settings, 1, stdin) && fread(&placement, sizeof placement, 1, stdin)) {
        Canvas canvas = {.source_type = settings[0], .type = settings[1], .channels = settings[2],
                         .height = settings[3], .width = settings[4], .planar = settings[5],
                         .bicubic = settings[6], .clip = settings[7], .stream = settings[8]};
        size_t values = placement.height * placement.width * canvas.channels;
        size_t in_bytes = values * type_bytes(canvas.source_type);
        size_t out_bytes = (size_t)canvas.height * canvas.width * canvas.channels * type_bytes(canvas.type);
        uint8_t *image = malloc(in_bytes), *out = malloc(out_bytes);
        const uint8_t *images[] = {image};
        if (!fread(levels, 2 * canvas.channels * sizeof(float), 1, stdin) || !fread(image, in_bytes, 1, stdin)) return 1;
        set_levels(&canvas, levels, levels + canvas.channels);
        if (!placement_fits(&placement, &canvas, 0, values)) return 2;
        if (!render(&portable_path, &canvas, images, &placement, 1, 1, out)) return 3;
        fwrite(out, out_bytes, 1, stdout);
        free(image), free(out);
    }
    return 0;
}
