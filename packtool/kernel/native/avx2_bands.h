/* AVX2's steps for bands and masks. avx2.c includes this. */

/* Each lane's four pixels of four bands become four bands of four pixels. Only the first `bands` are stored. */
INLINE void store_transposed(const __m256 *pixels, int bands, float *out, size_t pitch) {
    __m256 front = _mm256_unpacklo_ps(pixels[0], pixels[1]), back = _mm256_unpacklo_ps(pixels[2], pixels[3]);
    _mm256_storeu_ps(out, _mm256_shuffle_ps(front, back, 0x44));
    if (bands > 1) _mm256_storeu_ps(out + pitch, _mm256_shuffle_ps(front, back, 0xee));
    front = _mm256_unpackhi_ps(pixels[0], pixels[1]), back = _mm256_unpackhi_ps(pixels[2], pixels[3]);
    if (bands > 2) _mm256_storeu_ps(out + 2 * pitch, _mm256_shuffle_ps(front, back, 0x44));
    if (bands > 3) _mm256_storeu_ps(out + 3 * pitch, _mm256_shuffle_ps(front, back, 0xee));
}

/* Eight outputs at a time, and four bands of them. Output i is in the low lane, and i + 4 in the high one. */
INLINE void filter_several_bands(const Filter *filter, int taps, const float *pixels, size_t channels, float *out) {
    size_t pitch = padded(filter->count);
    const int32_t *first = filter->first;
    const float *weights = filter->table;
    for (size_t x = 0, count = filter->count; x < count; x += 8) {
        const float *inputs[8];
        for (int i = 0; i < 8; i++) inputs[i] = pixels + first[x + i] * channels;
        for (size_t band = 0; band < channels; band += 4) {
            __m256 sums[4];
            for (int tap = 0; tap == 0 || tap < taps; tap++) {
                __m256 shares = _mm256_loadu_ps(weights + tap * pitch + x);
                for (int i = 0; i < 4; i++) {
                    size_t at = tap * channels + band;
                    __m256 values = _mm256_castsi256_ps(load_lanes(inputs[i] + at, inputs[i + 4] + at));
                    if (taps > 1) values = _mm256_mul_ps(values, _mm256_permutevar_ps(shares, _mm256_set1_epi32(i)));
                    sums[i] = tap ? _mm256_add_ps(sums[i], values) : values;
                }
            }
            store_transposed(sums, (int)(channels - band), out + band * pitch + x, pitch);
        }
    }
}

INLINE void filter_one_band(const Filter *filter, const float *pixels, float *out) {
    size_t pitch = padded(filter->count);
    const float *weights = filter->table;
    for (size_t x = 0, count = filter->count; x < count; x += 8) {
        __m256i first = _mm256_loadu_si256((const __m256i *)(filter->first + x));
        __m256 sum = _mm256_setzero_ps();
        for (int tap = 0; tap < filter->longest; tap++)
            sum = _mm256_add_ps(sum, _mm256_mul_ps(_mm256_loadu_ps(weights + tap * pitch + x),
                                                   _mm256_i32gather_ps(pixels + tap, first, 4)));
        _mm256_storeu_ps(out + x, sum);
    }
}

AVX2 static void filter_bands(const Filter *filter, const float *pixels, int channels, float *out) {
    if (channels == 1) filter_one_band(filter, pixels, out);
    else if (filter->longest == 1) filter_several_bands(filter, 1, pixels, channels, out);
    else if (filter->longest == 2) filter_several_bands(filter, 2, pixels, channels, out);
    else if (filter->longest == 3) filter_several_bands(filter, 3, pixels, channels, out);
    else filter_several_bands(filter, filter->longest, pixels, channels, out);
}

INLINE void stream_rows_as(const float *const *rows, const float *weights, int taps, size_t first, size_t count,
                           Type type, void *out) {
    const float *sources[4];
    __m256 shares[4];
    for (int tap = 0; tap < taps; tap++) sources[tap] = rows[tap] + first, shares[tap] = _mm256_set1_ps(weights[tap]);
    for (size_t at = 0; at < count; at += 8) {
        __m256 sum = _mm256_setzero_ps();
        for (int tap = 0; tap < taps; tap++)
            sum = _mm256_add_ps(sum, _mm256_mul_ps(shares[tap], _mm256_loadu_ps(sources[tap] + at)));
        put(out, at, sum, type, 1);
    }
}

/* add_rows and narrow in one loop, so that the arithmetic runs while the stores wait for the memory. */
AVX2 static int stream_rows(const float *const *rows, const float *weights, int taps, size_t first, size_t count,
                            Type type, void *out) {
    if (taps > 4 || type == UINT8 || !fills_cache_lines(out, count, type)) return 0;
    if (taps == 1) stream_rows_as(rows, weights, 1, first, count, type, out);
    else if (taps == 2) stream_rows_as(rows, weights, 2, first, count, type, out);
    else if (taps == 3) stream_rows_as(rows, weights, 3, first, count, type, out);
    else stream_rows_as(rows, weights, 4, first, count, type, out);
    return 1;
}

/* Only whole cache lines are streamed. */
AVX2 static void stream_bytes(const uint8_t *bytes, size_t count, uint8_t *out) {
    size_t at = (0 - (uintptr_t)out) % CACHE_LINE;
    if (at) memcpy(out, bytes, at = at < count ? at : count);
    for (; at + CACHE_LINE <= count; at += CACHE_LINE)
        for (size_t half = at; half < at + CACHE_LINE; half += 32)
            _mm256_stream_si256((__m256i *)(out + half), _mm256_loadu_si256((const __m256i *)(bytes + half)));
    if (at < count) memcpy(out + at, bytes + at, count - at);
}
