/* Intrinsics for a warp whose taps are gathered. Wider vectors gain nothing here, so avx512.c includes this too. */

INLINE __m256i in_both_lanes(const void *at) { return _mm256_broadcastsi128_si256(_mm_loadu_si128(at)); }

INLINE __m128i two_pairs(const uint32_t *first, const uint32_t *second) {
    return _mm_castps_si128(_mm_loadh_pi(_mm_castsi128_ps(_mm_loadl_epi64((const __m128i *)first)), (const __m64 *)second));
}

/* For eight pixels and each channel: adds two neighbouring words' levels, times the two halves of `weights`. */
INLINE void add_pairs(const uint32_t *words, const uint32_t *at, __m256i weights, __m256i sums[3]) {
    static const int8_t red_and_green[16] = {0, -1, 4, -1, 8, -1, 12, -1, 1, -1, 5, -1, 9, -1, 13, -1};
    static const int8_t blue[16] = {2, -1, 6, -1, 10, -1, 14, -1, -1, -1, -1, -1, -1, -1, -1, -1};
    __m256i mixed[2], blues[2];
    for (int half = 0; half < 2; half++, at += 2) {
        __m256i pairs = _mm256_setr_m128i(two_pairs(words + at[0], words + at[1]), two_pairs(words + at[4], words + at[5]));
        mixed[half] = _mm256_shuffle_epi8(pairs, in_both_lanes(red_and_green));
        blues[half] = _mm256_shuffle_epi8(pairs, in_both_lanes(blue));
    }
    sums[0] = _mm256_add_epi32(sums[0], _mm256_madd_epi16(_mm256_unpacklo_epi64(mixed[0], mixed[1]), weights));
    sums[1] = _mm256_add_epi32(sums[1], _mm256_madd_epi16(_mm256_unpackhi_epi64(mixed[0], mixed[1]), weights));
    sums[2] = _mm256_add_epi32(sums[2], _mm256_madd_epi16(_mm256_unpacklo_epi64(blues[0], blues[1]), weights));
}

/* tile_warp.h's weights_of, for eight fractions. */
INLINE void eight_weights(__m256i fraction, int taps, __m256i weights[4]) {
    __m256i rest = _mm256_sub_epi32(_mm256_set1_epi32(WHOLE), fraction), both = _mm256_madd_epi16(fraction, rest);
    __m256i half = _mm256_set1_epi32(1 << (2 * WEIGHT_BITS - 1));
    weights[0] = rest, weights[1] = fraction;
    for (int end = 0; taps == 4 && end < 2; end++) {
        __m256i near = end ? fraction : rest;
        __m256i outer = _mm256_srai_epi32(_mm256_add_epi32(_mm256_mullo_epi32(both, near), half), 2 * WEIGHT_BITS);
        weights[3 * end] = _mm256_sub_epi32(_mm256_setzero_si256(), outer);
        weights[1 + end] = _mm256_add_epi32(near, outer);
    }
}

/* tile_warp.h's gather and interpolate for 2 x 2 or 4 x 4 taps, at twice the speed: the taps stay in registers. */
#define HAS_INTERPOLATE_SQUARES
INLINE void interpolate_squares(const uint32_t *words, size_t pitch, int taps, size_t count, const WarpedRow *row) {
    const WarpedRow own = *row;
    for (size_t at = 0; at < count; at += 8) {
        __m256i across[4], down[4], zero = _mm256_setzero_si256(), half = _mm256_set1_epi32(own.half);
        __m256i totals[3] = {half, half, half};
        eight_weights(_mm256_loadu_si256((const void *)(own.rights + at)), taps, across), eight_weights(_mm256_loadu_si256((const void *)(own.downs + at)), taps, down);
        for (int y = 0; y < taps; y++) {
            __m256i sums[3] = {zero, zero, zero};
            for (int x = 0; x < taps; x += 2)
                add_pairs(words + y * pitch + x, own.offsets + at,
                          _mm256_blend_epi16(across[x], _mm256_slli_epi32(across[x + 1], 16), 0xaa), sums);
            for (int channel = 0; channel < 3; channel++)
                totals[channel] = _mm256_add_epi32(totals[channel], _mm256_mullo_epi32(sums[channel], down[y]));
        }
        for (int channel = 0; channel < 3; channel++) totals[channel] = _mm256_srai_epi32(totals[channel], 2 * WEIGHT_BITS);
        __m256i levels = _mm256_packus_epi16(_mm256_packs_epi32(totals[0], totals[1]), _mm256_packs_epi32(totals[2], zero));
        uint64_t planes[4];
        _mm256_storeu_si256((void *)planes, _mm256_permutevar8x32_epi32(levels, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
        for (size_t channel = 0; channel < 3; channel++) memcpy(own.levels + channel * own.pitch + at, planes + channel, 8);
    }
}
