/* Intrinsics for the loops of tile_color.h that ColorJitter spends its time in. Only avx2.c includes this. */
#define HAS_COLOR_INTRINSICS

INLINE __m256i shorts(int value) { return _mm256_set1_epi16((int16_t)value); }

/* Half of the bytes of two vectors, in turn. Packing the two halves' results puts them back in order. */
INLINE __m256i byte_pairs(__m256i first, __m256i second, int half) {
    return half ? _mm256_unpackhi_epi8(first, second) : _mm256_unpacklo_epi8(first, second);
}

INLINE __m256i short_pairs(__m256i first, __m256i second, int half) {
    return half ? _mm256_unpackhi_epi16(first, second) : _mm256_unpacklo_epi16(first, second);
}

INLINE __m256i as_shorts(__m256i bytes, int half) { return byte_pairs(bytes, _mm256_setzero_si256(), half); }
INLINE __m256i differences(__m256i pairs) { return _mm256_maddubs_epi16(pairs, shorts(0xff01)); }

/* The weights add up to one, so gray is green and a share of the two differences from it. */
INLINE void find_grays(const uint8_t *red, size_t apart, size_t count, uint8_t *grays) {
    size_t at = 0;
    for (; at + 32 <= count; at += 32) {
        __m256i r = load(red + at), g = load(red + apart + at), b = load(red + 2 * apart + at), halves[2];
        for (int half = 0; half < 2; half++) {
            __m256i reds = differences(byte_pairs(r, g, half)), blues = differences(byte_pairs(b, g, half));
            __m256i sums[2];
            for (int part = 0; part < 2; part++) {
                sums[part] = _mm256_madd_epi16(short_pairs(reds, blues, part), _mm256_set1_epi32(7471 << 16 | 19595));
                sums[part] = _mm256_srai_epi32(sums[part], 15);
            }
            halves[half] = _mm256_mulhrs_epi16(_mm256_packs_epi32(sums[0], sums[1]), shorts(1 << 14)); /* rounds */
            halves[half] = _mm256_add_epi16(halves[half], as_shorts(g, half));
        }
        store(grays + at, _mm256_packus_epi16(halves[0], halves[1]));
    }
    for (; at < count; at++) grays[at] = (uint8_t)gray_of(red[at], red[apart + at], red[2 * apart + at]);
}

INLINE uint64_t sum_of(const uint8_t *levels, size_t count) {
    __m256i sums = _mm256_setzero_si256();
    uint64_t parts[4];
    size_t at = 0;
    for (; at + 32 <= count; at += 32) sums = _mm256_add_epi64(sums, _mm256_sad_epu8(load(levels + at), _mm256_setzero_si256()));
    store(parts, sums);
    for (; at < count; at++) parts[0] += levels[at];
    return parts[0] + parts[1] + parts[2] + parts[3];
}

INLINE void enhance_in_16_bits(const uint8_t *bases, uint8_t *levels, size_t count, int32_t ratio) {
    int whole = (ratio + 32768) >> 16;
    __m256i wholes = shorts(((1 - whole) & 255) << 8 | whole), fraction = shorts(ratio - whole * 65536);
    size_t at = 0;
    for (; at + 32 <= count; at += 32) {
        __m256i halves[2];
        for (int half = 0; half < 2; half++) {
            __m256i pairs = byte_pairs(load(levels + at), load(bases + at), half);
            halves[half] = _mm256_add_epi16(_mm256_maddubs_epi16(pairs, wholes),
                                            _mm256_mulhi_epi16(differences(pairs), fraction));
        }
        store(levels + at, _mm256_packus_epi16(halves[0], halves[1]));
    }
    for (; at < count; at++) levels[at] = (uint8_t)clamped(bases[at] + ((levels[at] - bases[at]) * ratio >> 16), 0, 255);
}

/* Rounded down, for unsigned shorts. */
INLINE __m256i quotients(__m256i dividends, __m256i divisors) {
    __m256i parts[2], zero = _mm256_setzero_si256();
    for (int part = 0; part < 2; part++)
        parts[part] = _mm256_cvttps_epi32(_mm256_div_ps(_mm256_cvtepi32_ps(short_pairs(dividends, zero, part)),
                                                        _mm256_cvtepi32_ps(short_pairs(divisors, zero, part))));
    return _mm256_packus_epi32(parts[0], parts[1]);
}

/* For a factor. Told its value, the compiler would multiply by several shifts and adds. */
INLINE __m256i opaque_shorts(int value) {
    __m256i vector = shorts(value);
    __asm__("" : "+x"(vector));
    return vector;
}

/* tile_color.h's `dimmed`, as the amount below the brightest. */
INLINE __m256i dimming(__m256i depth, __m256i distance) {
    __m256i below = _mm256_mulhi_epu16(depth, _mm256_mullo_epi16(distance, opaque_shorts(129)));
    return _mm256_mulhrs_epi16(below, shorts(1 << 8));
}

/* How far an angle lies outside a channel's own third of the circle, up to 255. `sixths` is the middle of that third,
   or for red, whose third wraps around, the 3 that lies opposite. */
INLINE __m256i distance_from(__m256i angle, int sixths) {
    __m256i away = _mm256_abs_epi16(_mm256_sub_epi16(angle, shorts(sixths * 255)));
    __m256i distance = sixths == 3 ? _mm256_subs_epu16(shorts(2 * 255), away) : _mm256_subs_epu16(away, shorts(255));
    return _mm256_min_epu16(distance, shorts(255));
}

enum { HUE_PIXELS = 128 };

/* What the three stages below hand on: 32 pixels in a vector of bytes, or in two of shorts. */
typedef struct {
    __m256i high, range, scaled_hue[2], angle[2], depth[2];
} Hues;

INLINE void find_hues(__m256i r, __m256i g, __m256i b, Hues *hues) {
    __m256i high = _mm256_max_epu8(r, _mm256_max_epu8(g, b)), low = _mm256_min_epu8(r, _mm256_min_epu8(g, b));
    __m256i range = _mm256_sub_epi8(high, low), is_red = _mm256_cmpeq_epi8(r, high), is_green = _mm256_cmpeq_epi8(g, high);
    /* The hue is (ahead - behind) / range + offset, in sixths of the circle. */
    __m256i ahead = _mm256_blendv_epi8(_mm256_blendv_epi8(r, b, is_green), g, is_red);
    __m256i behind = _mm256_blendv_epi8(_mm256_blendv_epi8(g, r, is_green), b, is_red);
    __m256i of_red = _mm256_andnot_si256(_mm256_cmpeq_epi8(b, low), _mm256_set1_epi8(6));
    __m256i of_others = _mm256_blendv_epi8(_mm256_set1_epi8(4), _mm256_set1_epi8(2), is_green);
    __m256i offset = _mm256_blendv_epi8(of_others, of_red, is_red);
    hues->high = high, hues->range = range;
    for (int half = 0; half < 2; half++) {
        __m256i sixths = _mm256_add_epi16(differences(byte_pairs(ahead, behind, half)),
                                          _mm256_mullo_epi16(as_shorts(range, half), as_shorts(offset, half)));
        hues->scaled_hue[half] = _mm256_add_epi16(_mm256_mullo_epi16(sixths, opaque_shorts(42)), _mm256_srli_epi16(sixths, 1));
    }
}

INLINE void turn_angles(Hues *hues, int turn) {
    __m256i divisors = _mm256_max_epu8(hues->range, _mm256_set1_epi8(1));
    for (int half = 0; half < 2; half++) {
        __m256i highs = as_shorts(hues->high, half);
        __m256i hue = quotients(hues->scaled_hue[half], as_shorts(divisors, half));
        __m256i scaled_range = _mm256_mullo_epi16(as_shorts(hues->range, half), opaque_shorts(255));
        hues->depth[half] = _mm256_mullo_epi16(highs, quotients(scaled_range, _mm256_max_epu16(highs, shorts(1))));
        hues->angle[half] = _mm256_maddubs_epi16(_mm256_add_epi16(hue, shorts(turn)), shorts(6)); /* of its low byte */
    }
}

INLINE __m256i channel_of(const Hues *hues, int sixths) {
    __m256i below[2];
    for (int half = 0; half < 2; half++) below[half] = dimming(hues->depth[half], distance_from(hues->angle[half], sixths));
    return _mm256_sub_epi8(hues->high, _mm256_packus_epi16(below[0], below[1]));
}

/* tile_color.h's turn_hue, for HUE_PIXELS. In stages, several vectors' divisions are under way at once. */
INLINE void turn_many_hues(uint8_t *red, uint8_t *green, uint8_t *blue, int turn) {
    Hues hues[HUE_PIXELS / 32];
    __m256i ranges = _mm256_setzero_si256();
    for (int at = 0; at < HUE_PIXELS; at += 32) {
        find_hues(load(red + at), load(green + at), load(blue + at), &hues[at / 32]);
        ranges = _mm256_or_si256(ranges, hues[at / 32].range);
    }
    if (_mm256_testz_si256(ranges, ranges)) return; /* gray, as padding is */
    for (int at = 0; at < HUE_PIXELS; at += 32) turn_angles(&hues[at / 32], turn);
    for (int at = 0; at < HUE_PIXELS; at += 32) {
        store(red + at, channel_of(&hues[at / 32], 3));
        store(green + at, channel_of(&hues[at / 32], 2));
        store(blue + at, channel_of(&hues[at / 32], 4));
    }
}
