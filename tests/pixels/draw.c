/* The kernel without Python, for another CPU under an emulator. It draws each case on stdin, and writes it to stdout.
   With an argument, the task has a step that inverts the uint8 tile. */
#include <stdio.h>
#include <stdlib.h>

#include "task.h"

static void invert(uint8_t *tile, const Canvas *canvas, size_t sample, const void *settings) {
    (void)sample, (void)settings;
    for (size_t at = 0; at < (size_t)canvas->height * canvas->width * canvas->channels; at++) tile[at] = 255 - tile[at];
}

int main(int argument_count, char **arguments) {
    int32_t settings[9];
    Placement placement;
    float scaling[6];
    Scratch scratch = {{0}, {0}};
    Fault fault;
    (void)arguments;
    while (fread(settings, sizeof settings, 1, stdin) && fread(&placement, sizeof placement, 1, stdin)) {
        Canvas format = {.source_type = settings[0], .type = settings[1], .channels = settings[2], .planar = settings[5],
                         .bicubic = settings[6], .clip = settings[7], .stream = settings[8]};
        int64_t in_bytes = placement.height * placement.width * format.channels * type_bytes(format.source_type);
        int64_t out_bytes = (int64_t)settings[3] * settings[4] * format.channels * type_bytes(format.type);
        uint8_t *image = malloc(in_bytes), *out = malloc(out_bytes);
        if (!fread(scaling, 2 * format.channels * sizeof(float), 1, stdin) || !fread(image, in_bytes, 1, stdin)) return 1;
        set_scaling(&format, scaling, scaling + format.channels);
        Buffer buffer = {{image, in_bytes}, NULL, NULL};
        Location location = {0, 0, in_bytes};
        Memory output = {out, out_bytes};
        View view = {&placement, 1, settings[3], settings[4], &output, 1, argument_count > 1 ? invert : NULL, NULL};
        Task task = {format, &buffer, 1, &location, 1, &view, 1};
        if (run_task(&portable_path, &task, &scratch, &fault) != DONE) return 2;
        fwrite(out, out_bytes, 1, stdout);
        free(image), free(out);
    }
    return 0;
}
