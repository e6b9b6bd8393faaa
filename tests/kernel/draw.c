/* The kernel without Python, for another CPU under an emulator: `draw portable` or `draw neon`. It draws each case on
   stdin, and writes it to stdout. A case with a count of ops above 0 is followed by them. A compact case is
   compressed first, and its bytes and its error come before its picture. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compact.h"
#include "task.h"

static Buffer compressed(const Path *path, const uint8_t *image, const Placement *p, int channels, Scratch *scratch) {
    Layout layout = layout_of(p->height, p->width, channels);
    uint8_t *data = malloc(compact_bytes(&layout));
    int64_t error = path->compress_compact(image, p->height, p->width, channels, scratch, data);
    fwrite(data, compact_bytes(&layout), 1, stdout), fwrite(&error, sizeof error, 1, stdout);
    return (Buffer){{data, compact_bytes(&layout)}, &compact_decoder, NULL};
}

int main(int count, char **arguments) {
    const Path *path = count == 2 && !strcmp(arguments[1], "portable") ? &portable_path : neon_path();
    int32_t settings[12];
    Placement placement;
    float scaling[2 * MAX_CHANNELS];
    Scratch scratch = {{0}, {0}};
    Fault fault;
    while (fread(settings, sizeof settings, 1, stdin) && fread(&placement, sizeof placement, 1, stdin)) {
        Canvas format = {.source_type = settings[0], .type = settings[1], .channels = settings[2], .planar = settings[5],
                         .interpolation = BILINEAR + settings[6], .clip = settings[7], .stream = settings[8], .nodata = settings[11]};
        int64_t in_bytes = placement.height * placement.width * format.channels * type_bytes(format.source_type);
        int64_t out_bytes = (int64_t)settings[3] * settings[4] * format.channels * type_bytes(format.type);
        uint8_t *image = malloc(in_bytes), *out = malloc(out_bytes);
        if (!fread(scaling, 2 * format.channels * sizeof(float), 1, stdin) || !fread(image, in_bytes, 1, stdin)) return 1;
        set_scaling(&format, scaling, scaling + format.channels);
        Buffer buffer = {{image, in_bytes}, NULL, NULL};
        if (settings[10]) buffer = compressed(path, image, &placement, format.channels, &scratch);
        Location location = {0, 0, buffer.memory.bytes};
        Memory output = {out, out_bytes};
        View view = {.placements = &placement, .is_shared = 1, .height = settings[3], .width = settings[4],
                     .outputs = &output, .output_count = 1};
        Op ops[16] = {{START, format.interpolation, settings[3], settings[4], {0}}};
        static const float noise[NOISE_VALUES];
        OpRange range = {0, settings[9]};
        if (range.end > 16 || fread(ops, sizeof(Op), range.end, stdin) != (size_t)range.end) return 1;
        if (!range.end) range.end = 1;
        view.program = (Program){ops, range.end, &range, NULL, noise, NULL, NULL, 1};
        Task task = {format, &buffer, 1, &location, 1, &view, 1};
        if (check_task(&task, &fault) != DONE || run_task(path, &task, 0, 1, &scratch, &fault) != DONE) return 2;
        fwrite(out, out_bytes, 1, stdout);
        free(image), free(out);
    }
    return 0;
}
