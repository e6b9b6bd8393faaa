/* AVX2's steps for bands and masks. avx2.c includes this. */

/* Eight pixels of eight bands each become eight bands of eight pixels each. Only the first `bands` are stored. */
INLINE void store_transposed(const __m256 *pixels, int bands, float *out, size_t pitch) {
    __m256 pairs[8], fours[8];
    for (int at = 0; at < 8; at += 2) {
        pairs[at] = _mm256_unpacklo_ps(pixels[at], pixels[at + 1]);
        pairs[at + 1] = _mm256_unpackhi_ps(pixels[at], pixels[at + 1]);
    }
    for (int at = 0; at < 4; at++) {
        int first = at / 2 * 4 + at % 2;
        fours[2 * at] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0x44);
        fours[2 * at + 1] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0xee);
    }
    for (int at = 0; at < 4; at++) {
        if (at < bands) _mm256_storeu_ps(out + at * pitch, _mm256_permute2f128_ps(fours[at], fours[at + 4], 0x20));
        if (at + 4 < bands)
            _mm256_storeu_ps(out + (at + 4) * pitch, _mm256_permute2f128_ps(fours[at], fours[at + 4], 0x31));
    }
}

INLINE void filter_several_bands(const Filter *filter, int taps, const float *pixels, int channels, float *out) {
    size_t pitch = padded(filter->count);
    const int32_t *first = filter->first;
    const float *weights = filter->table;
    for (size_t x = 0, count = filter->count; x < count; x += 8) {
        for (int band = 0; band < channels; band += 8) {
            __m256 sums[8];
            for (int i = 0; i < 8; i++) {
                const float *inputs = pixels + (size_t)first[x + i] * channels + band;
                sums[i] = _mm256_mul_ps(_mm256_set1_ps(weights[x + i]), _mm256_loadu_ps(inputs));
                for (int tap = 1; tap < taps; tap++)
                    sums[i] = _mm256_add_ps(sums[i], _mm256_mul_ps(_mm256_set1_ps(weights[tap * pitch + x + i]),
                                                                   _mm256_loadu_ps(inputs + (size_t)tap * channels)));
            }
            store_transposed(sums, channels - band, out + band * pitch + x, pitch);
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
    else if (filter->longest == 2) filter_several_bands(filter, 2, pixels, channels, out);
    else filter_several_bands(filter, filter->longest, pixels, channels, out);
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
