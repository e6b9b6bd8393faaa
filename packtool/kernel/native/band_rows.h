/* The row steps of bands.c that are plain loops. See tile_ops.h for how this file is compiled. */

INLINE void widen_as(const void *levels, size_t count, Type type, const BandScaling *scaling, float *__restrict out) {
    const float *__restrict scale = scaling->scale, *__restrict bias = scaling->bias;
    uint32_t nodata = (uint32_t)scaling->nodata;
    for (size_t at = 0; at < count; at++) {
        int32_t level = type == UINT8    ? ((const uint8_t *)levels)[at]
                        : type == UINT16 ? ((const uint16_t *)levels)[at]
                                         : ((const int16_t *)levels)[at];
        float value = (float)level * scale[at] + bias[at];
        uint32_t bits; /* a choice between floats would keep the loop from becoming vectors */
        memcpy(&bits, &value, sizeof bits);
        bits &= (uint32_t)level == nodata ? 0 : UINT32_MAX;
        memcpy(out + at, &bits, sizeof bits);
    }
}

LOOP void widen_bands(const void *levels, size_t count, Type type, const BandScaling *scaling, float *out) {
    for (size_t first = 0; first < count; first += scaling->count) {
        size_t length = count - first < scaling->count ? count - first : scaling->count;
        const uint8_t *part = (const uint8_t *)levels + first * type_bytes(type);
        if (type == UINT8) widen_as(part, length, UINT8, scaling, out + first);
        else if (type == UINT16) widen_as(part, length, UINT16, scaling, out + first);
        else widen_as(part, length, INT16, scaling, out + first);
    }
}

INLINE void add_rows_as(const float *const *rows, const float *weights, int taps, size_t first, size_t count,
                        float *__restrict out) {
    const float *sources[4];
    float own[4];
    for (int tap = 0; tap < taps; tap++) sources[tap] = rows[tap] + first, own[tap] = weights[tap];
    for (size_t at = 0; at < count; at++) {
        float sum = 0.0f;
        for (int tap = 0; tap < taps; tap++) sum += own[tap] * sources[tap][at];
        out[at] = sum;
    }
}

LOOP void add_rows(const float *const *rows, const float *weights, int taps, size_t first, size_t count,
                   float *__restrict out) {
    if (taps == 1) add_rows_as(rows, weights, 1, first, count, out);
    else if (taps == 2) add_rows_as(rows, weights, 2, first, count, out);
    else if (taps == 3) add_rows_as(rows, weights, 3, first, count, out);
    else add_rows_as(rows, weights, 4, first, count, out);
    for (int tap = 4; tap < taps; tap++)
        for (size_t at = 0; at < count; at++) out[at] += weights[tap] * rows[tap][first + at];
}

LOOP void fill_ids(int64_t *ids, size_t count, int64_t value) {
    for (size_t at = 0; at < count; at++) ids[at] = value;
}
