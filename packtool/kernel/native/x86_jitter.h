/* The colour ops that end a program, and the normalising, in one pass.

   Each short strip of pixels goes through all of them, so that the arithmetic runs while the stores wait for the memory. */
enum { STRIP = HUE_PIXELS };

typedef struct {
    int code, turn;
    float factor;
    int32_t ratio;
    uint8_t bases[STRIP];
} StripOp;

INLINE void change_strip(StripOp *op, uint8_t *red, size_t apart) {
    if (op->code == HUE) {
        turn_many_hues(red, red + apart, red + 2 * apart, op->turn);
        return;
    }
    if (op->code == SATURATION) find_grays(red, apart, STRIP, op->bases);
    for (size_t channel = 0; channel < 3; channel++)
        enhance_run(op->bases, red + channel * apart, STRIP, op->factor, op->ratio);
}

INLINE void write_strips(StripOp *ops, int op_count, const Tile *tile, const Canvas *canvas, Type type, uint8_t *out) {
    for (size_t first = 0, count = pixel_count(tile); first < count; first += STRIP) {
        for (int at = 0; at < op_count; at++) change_strip(ops + at, tile->planes + first, count);
        for (size_t channel = 0; channel < 3; channel++) {
            Floats scale = X86(set1_ps)(canvas->scale[channel]), bias = X86(set1_ps)(canvas->bias[channel]);
            const uint8_t *levels = tile->planes + channel * count + first;
            for (size_t at = 0; at < STRIP; at += WORDS)
                put(out, channel * count + first + at, scaled(levels + at, scale, bias), type, 1);
        }
    }
}

/* Only the first op may be a CONTRAST, which needs the mean of the whole tile. */
LOOP int write_jittered(const Op *op, const Op *end, const Tile *tile, const Canvas *canvas, uint8_t *out) {
    size_t count = pixel_count(tile);
    StripOp ops[4];
    int op_count = 0;
    if (tile->channels != 3 || !canvas->planar || !canvas->stream || canvas->type == UINT8 || count % STRIP ||
        end - op > 4 || !fills_cache_lines(out, count, canvas->type))
        return 0;
    for (const Op *each = op; each < end; each++)
        if (each->code < BRIGHTNESS || each->code > HUE || (each->code == CONTRAST && each > op)) return 0;
    for (; op < end; op++) {
        StripOp *own = &ops[op_count++];
        own->code = op->code, own->turn = (int)op->values[0], own->factor = (float)op->values[0];
        own->ratio = op->code == HUE ? 0 : exact_ratio(own->factor, 3 * count);
        memset(own->bases, op->code == CONTRAST ? mean_gray(tile) : 0, STRIP);
    }
    if (canvas->type == FLOAT32) write_strips(ops, op_count, tile, canvas, FLOAT32, out);
    else write_strips(ops, op_count, tile, canvas, canvas->type, out);
    return 1;
}
