/* The kernel without Python, for another CPU under an emulator. It draws each case on stdin, and writes it to stdout.
   A case with a count of ops above 0 is followed by them. */
#include <stdio.h>
#include <stdlib.h>

#include "task.h"

int main(void) {
    int32_t settings[10];
    Placement placement;
    float scaling[6];
    Scratch scratch = {{0}, {0}};
    Fault fault;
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
        View view = {&placement, 1, settings[3], settings[4], &output, 1, {0}, {{0}, NULL, NULL, NULL}};
        Op ops[16];
        OpRange range = {0, settings[9]};
        if (range.end > 16 || fread(ops, sizeof(Op), range.end, stdin) != (size_t)range.end) return 1;
        if (range.end) view.program = (Program){ops, range.end, &range, NULL, NULL, NULL, NULL};
        Task task = {format, &buffer, 1, &location, 1, &view, 1};
        if (run_task(&portable_path, &task, &scratch, &fault) != DONE) return 2;
        fwrite(out, out_bytes, 1, stdout);
        free(image), free(out);
    }
    return 0;
}
