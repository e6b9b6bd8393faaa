/* Intrinsics for the loops of tile_color.h that ColorJitter spends its time in. */
#define HAS_COLOR_INTRINSICS

INLINE Lanes short_pairs(Lanes first, Lanes second, int half) {
    return half ? X86(unpackhi_epi16)(first, second) : X86(unpacklo_epi16)(first, second);
}

INLINE Lanes as_shorts(Lanes bytes, int half) { return paired(bytes, each_short(0), half); }
INLINE Lanes differences(Lanes pairs) { return X86(maddubs_epi16)(pairs, each_short(0xff01)); }

/* The weights add up to one, so gray is green and a share of the two differences from it. */
INLINE void find_grays(const uint8_t *red, size_t apart, size_t count, uint8_t *grays) {
    size_t at = 0;
    for (; at + VECTOR_BYTES <= count; at += VECTOR_BYTES) {
        Lanes r = load(red + at), g = load(red + apart + at), b = load(red + 2 * apart + at), halves[2];
        for (int half = 0; half < 2; half++) {
            Lanes reds = differences(paired(r, g, half)), blues = differences(paired(b, g, half));
            Lanes sums[2];
            for (int part = 0; part < 2; part++) {
                sums[part] = X86(madd_epi16)(short_pairs(reds, blues, part), X86(set1_epi32)(7471 << 16 | 19595));
                sums[part] = X86(srai_epi32)(sums[part], 15);
            }
            halves[half] = X86(mulhrs_epi16)(X86(packs_epi32)(sums[0], sums[1]), each_short(1 << 14)); /* rounds */
            halves[half] = X86(add_epi16)(halves[half], as_shorts(g, half));
        }
        store(grays + at, X86(packus_epi16)(halves[0], halves[1]));
    }
    for (; at < count; at++) grays[at] = (uint8_t)gray_of(red[at], red[apart + at], red[2 * apart + at]);
}

INLINE uint64_t sum_of(const uint8_t *levels, size_t count) {
    Lanes sums = each_short(0);
    uint64_t parts[VECTOR_BYTES / 8];
    size_t at = 0;
    for (; at + VECTOR_BYTES <= count; at += VECTOR_BYTES) sums = X86(add_epi64)(sums, X86(sad_epu8)(load(levels + at), each_short(0)));
    store(parts, sums);
    for (; at < count; at++) parts[0] += levels[at];
    for (int part = 1; part < VECTOR_BYTES / 8; part++) parts[0] += parts[part];
    return parts[0];
}

INLINE void enhance_in_16_bits(const uint8_t *bases, uint8_t *levels, size_t count, int32_t ratio) {
    int whole = (ratio + 32768) >> 16;
    Lanes wholes = each_short(((1 - whole) & 255) << 8 | whole), fraction = each_short(ratio - whole * 65536);
    size_t at = 0;
    for (; at + VECTOR_BYTES <= count; at += VECTOR_BYTES) {
        Lanes halves[2];
        for (int half = 0; half < 2; half++) {
            Lanes pairs = paired(load(levels + at), load(bases + at), half);
            halves[half] = X86(add_epi16)(X86(maddubs_epi16)(pairs, wholes),
                                            X86(mulhi_epi16)(differences(pairs), fraction));
        }
        store(levels + at, X86(packus_epi16)(halves[0], halves[1]));
    }
    for (; at < count; at++) levels[at] = (uint8_t)clamped(bases[at] + ((levels[at] - bases[at]) * ratio >> 16), 0, 255);
}

/* A compiler's vectors cross their lanes to widen, and clamp before they narrow. Here narrowing does the clamping. */
LOOP void enhance(const uint8_t *bases, uint8_t *levels, size_t count, float factor) {
    size_t at = 0;
    for (; at + VECTOR_BYTES <= count; at += VECTOR_BYTES) {
        Lanes halves[2], parts[2];
        for (int half = 0; half < 2; half++) {
            Lanes from = as_shorts(load(bases + at), half), to = as_shorts(load(levels + at), half);
            for (int part = 0; part < 2; part++) {
                Floats base = X86(cvtepi32_ps)(widened(from, part)), level = X86(cvtepi32_ps)(widened(to, part));
                Floats change = X86(mul_ps)(X86(set1_ps)(factor), X86(sub_ps)(level, base));
                parts[part] = X86(cvttps_epi32)(X86(add_ps)(base, change));
            }
            halves[half] = X86(packs_epi32)(parts[0], parts[1]);
        }
        store(levels + at, X86(packus_epi16)(halves[0], halves[1]));
    }
    for (; at < count; at++) levels[at] = enhanced(bases[at], levels[at], factor);
}

/* Rounded down, for unsigned shorts. */
INLINE Lanes quotients(Lanes dividends, Lanes divisors) {
    Lanes parts[2], zero = each_short(0);
    for (int part = 0; part < 2; part++)
        parts[part] = X86(cvttps_epi32)(X86(div_ps)(X86(cvtepi32_ps)(short_pairs(dividends, zero, part)),
                                                        X86(cvtepi32_ps)(short_pairs(divisors, zero, part))));
    return X86(packus_epi32)(parts[0], parts[1]);
}

/* For a factor. Told its value, the compiler would multiply by several shifts and adds. */
INLINE Lanes opaque_shorts(int value) {
    Lanes vector = each_short(value);
    __asm__("" : "+v"(vector));
    return vector;
}

/* tile_color.h's `dimmed`, as the amount below the brightest. */
INLINE Lanes dimming(Lanes depth, Lanes distance) {
    Lanes below = X86(mulhi_epu16)(depth, X86(mullo_epi16)(distance, opaque_shorts(129)));
    return X86(mulhrs_epi16)(below, each_short(1 << 8));
}

/* How far an angle lies outside a channel's own third of the circle, up to 255. `sixths` is the middle of that third,
   or for red, whose third wraps around, the 3 that lies opposite. */
INLINE Lanes distance_from(Lanes angle, int sixths) {
    Lanes away = X86(abs_epi16)(X86(sub_epi16)(angle, each_short(sixths * 255)));
    Lanes distance = sixths == 3 ? X86(subs_epu16)(each_short(2 * 255), away) : X86(subs_epu16)(away, each_short(255));
    return X86(min_epu16)(distance, each_short(255));
}

enum { HUE_PIXELS = 4 * VECTOR_BYTES };

/* What the three stages below hand on: pixels in a vector of bytes, or in two of shorts. */
typedef struct {
    Lanes high, range, scaled_hue[2], angle[2], depth[2];
} Hues;

INLINE void find_hues(Lanes r, Lanes g, Lanes b, Hues *hues) {
    Lanes high = X86(max_epu8)(r, X86(max_epu8)(g, b)), low = X86(min_epu8)(r, X86(min_epu8)(g, b));
    Lanes range = X86(sub_epi8)(high, low);
    /* The hue is (ahead - behind) / range + offset, in sixths of the circle. */
    Lanes ahead = if_equal(r, high, g, if_equal(g, high, b, r));
    Lanes behind = if_equal(r, high, b, if_equal(g, high, r, g));
    Lanes of_red = if_equal(b, low, each_short(0), X86(set1_epi8)(6));
    Lanes of_others = if_equal(g, high, X86(set1_epi8)(2), X86(set1_epi8)(4));
    Lanes offset = if_equal(r, high, of_red, of_others);
    hues->high = high, hues->range = range;
    for (int half = 0; half < 2; half++) {
        Lanes sixths = X86(add_epi16)(differences(paired(ahead, behind, half)),
                                          X86(mullo_epi16)(as_shorts(range, half), as_shorts(offset, half)));
        hues->scaled_hue[half] = X86(add_epi16)(X86(mullo_epi16)(sixths, opaque_shorts(42)), X86(srli_epi16)(sixths, 1));
    }
}

INLINE void turn_angles(Hues *hues, int turn) {
    Lanes divisors = X86(max_epu8)(hues->range, X86(set1_epi8)(1));
    for (int half = 0; half < 2; half++) {
        Lanes highs = as_shorts(hues->high, half);
        Lanes hue = quotients(hues->scaled_hue[half], as_shorts(divisors, half));
        Lanes scaled_range = X86(mullo_epi16)(as_shorts(hues->range, half), opaque_shorts(255));
        hues->depth[half] = X86(mullo_epi16)(highs, quotients(scaled_range, X86(max_epu16)(highs, each_short(1))));
        hues->angle[half] = X86(maddubs_epi16)(X86(add_epi16)(hue, each_short(turn)), each_short(6)); /* of its low byte */
    }
}

INLINE Lanes channel_of(const Hues *hues, int sixths) {
    Lanes below[2];
    for (int half = 0; half < 2; half++) below[half] = dimming(hues->depth[half], distance_from(hues->angle[half], sixths));
    return X86(sub_epi8)(hues->high, X86(packus_epi16)(below[0], below[1]));
}

/* tile_color.h's turn_hue, for HUE_PIXELS. In stages, several vectors' divisions are under way at once. */
INLINE void turn_many_hues(uint8_t *red, uint8_t *green, uint8_t *blue, int turn) {
    Hues hues[HUE_PIXELS / VECTOR_BYTES];
    Lanes ranges = each_short(0);
    for (int at = 0; at < HUE_PIXELS; at += VECTOR_BYTES) {
        find_hues(load(red + at), load(green + at), load(blue + at), &hues[at / VECTOR_BYTES]);
        ranges = X86(max_epu8)(ranges, hues[at / VECTOR_BYTES].range);
    }
    if (is_zero(ranges)) return; /* gray, as padding is */
    for (int at = 0; at < HUE_PIXELS; at += VECTOR_BYTES) turn_angles(&hues[at / VECTOR_BYTES], turn);
    for (int at = 0; at < HUE_PIXELS; at += VECTOR_BYTES) {
        store(red + at, channel_of(&hues[at / VECTOR_BYTES], 3));
        store(green + at, channel_of(&hues[at / VECTOR_BYTES], 2));
        store(blue + at, channel_of(&hues[at / VECTOR_BYTES], 4));
    }
}
