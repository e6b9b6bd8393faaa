/* Ops that change each pixel's colour. They round as Pillow does. See tile_ops.h for how this file is compiled. */

enum { RUN = 2048 }; /* of pixels, for which a loop leaves its results in the first cache for the next */

INLINE size_t run_length(size_t first, size_t count) { return count - first < RUN ? count - first : RUN; }

#ifndef HAS_COLOR_INTRINSICS
INLINE void find_grays(const uint8_t *red, size_t apart, size_t count, uint8_t *__restrict grays) {
    for (size_t at = 0; at < count; at++) grays[at] = (uint8_t)gray_of(red[at], red[apart + at], red[2 * apart + at]);
}

INLINE uint32_t sum_of(const uint8_t *levels, size_t count) {
    uint32_t sum = 0;
    for (size_t at = 0; at < count; at++) sum += levels[at];
    return sum;
}

INLINE void enhance_in_16_bits(const uint8_t *__restrict bases, uint8_t *__restrict levels, size_t count, int32_t ratio) {
    int16_t whole = (int16_t)((ratio + 32768) >> 16), fraction = (int16_t)(ratio - whole * 65536);
    for (size_t at = 0; at < count; at++) {
        int16_t change = levels[at] - bases[at];
        int16_t level = bases[at] + change * whole + (int16_t)(change * fraction >> 16);
        levels[at] = (uint8_t)(level < 0 ? 0 : level > 255 ? 255 : level);
    }
}
#endif

/* Whole numbers are faster than floats. This gives a count of 65536ths that has just the factor's results for every base
   and level, or else 0. There is one unless a multiple of the factor is so near a whole number that floats round it. */
LOOP int32_t exact_ratio(float factor, size_t values) {
    if (values < 16384 || !(factor > 0 && factor < 64)) return 0; /* for few values, the search takes longer */
    for (int32_t ratio = (int32_t)(factor * 65536), end = ratio + 2; ratio < end; ratio++) {
        int is_exact = 1;
        for (int change = 1; change < 256; change++) {
            double beyond = (double)factor * change - (ratio * change >> 16);
            is_exact &= (beyond > 0x1p-15) & (beyond < 1 - 0x1p-15) & ((ratio * change & 0xffff) != 0);
        }
        if (is_exact) return ratio;
    }
    return 0;
}

INLINE void enhance_run(const uint8_t *bases, uint8_t *levels, size_t count, float factor, int32_t ratio) {
    if (ratio) enhance_in_16_bits(bases, levels, count, ratio);
    else enhance(bases, levels, count, factor);
}

LOOP void stretch_from(uint8_t *levels, size_t count, int base, float factor) {
    uint8_t bases[RUN];
#ifdef HAS_QUICK_LOOK_UP
    if (count > RUN) {
        for (int level = 0; level < 256; level++) bases[level] = enhanced(base, level, factor);
        return look_up(levels, count, bases);
    }
#endif
    int32_t ratio = exact_ratio(factor, count);
    memset(bases, base, run_length(0, count));
    for (size_t first = 0; first < count; first += RUN)
        enhance_run(bases, levels + first, run_length(first, count), factor, ratio);
}

LOOP int mean_gray(const Tile *tile) {
    size_t count = pixel_count(tile);
    uint64_t total = 0;
    for (size_t first = 0; first < count; first += RUN) {
        uint8_t grays[RUN];
        size_t length = run_length(first, count);
        find_grays(tile->planes + first, tile->channels == 3 ? count : 0, length, grays);
        total += sum_of(grays, length);
    }
    return (int)((2 * total + count) / (2 * count));
}

LOOP void saturate(uint8_t *planes, size_t count, float factor) {
    uint8_t grays[RUN];
    int32_t ratio = exact_ratio(factor, 3 * count);
    for (size_t first = 0; first < count; first += RUN) {
        size_t length = run_length(first, count);
        find_grays(planes + first, count, length, grays);
        for (size_t channel = 0; channel < 3; channel++)
            enhance_run(grays, planes + channel * count + first, length, factor, ratio);
    }
}

LOOP void make_gray(uint8_t *planes, size_t count) {
    uint8_t grays[RUN];
    for (size_t first = 0; first < count; first += RUN) {
        find_grays(planes + first, count, run_length(first, count), grays);
        for (size_t channel = 0; channel < 3; channel++) memcpy(planes + channel * count + first, grays, run_length(first, count));
    }
}

INLINE int16_t larger(int16_t one, int16_t other) { return one > other ? one : other; }
INLINE int16_t smaller(int16_t one, int16_t other) { return one < other ? one : other; }

/* A channel lies below the brightest by a part of `depth` / 255: none at a `distance` of 0, and all of it from 255 on.
   The factor 129 is 2 ** 23 / 255 ** 2, which leaves 7 fraction bits. */
INLINE uint8_t dimmed(int16_t brightest, uint16_t depth, int16_t distance) {
    uint16_t below = high_half(depth, (uint16_t)(smaller(larger(distance, 0), 255) * 129));
    return (uint8_t)(brightest - ((uint16_t)(below + 64) >> 7));
}

/* Through hue and saturation of 8 bits each, as torchvision goes for a Pillow image. */
LOOP void turn_hue(uint8_t *__restrict red, uint8_t *__restrict green, uint8_t *__restrict blue, size_t count,
                   int turn) {
    size_t at = 0;
#ifdef HAS_COLOR_INTRINSICS
    for (; at + HUE_PIXELS <= count; at += HUE_PIXELS) turn_many_hues(red + at, green + at, blue + at, turn);
#endif
    for (; at < count; at++) {
        int16_t r = red[at], g = green[at], b = blue[at];
        int16_t high = larger(r, larger(g, b)), range = high - smaller(r, smaller(g, b));
        int16_t near_red = g - b + (g < b ? 6 * range : 0), near_green = 2 * range + b - r,
                near_blue = 4 * range + r - g;
        int16_t sixths = g == high ? near_green : near_blue;
        sixths = r == high ? near_red : sixths;
        int16_t hue = (int16_t)(int)((float)sixths * 42.5f / (float)larger(range, 1));
        int16_t saturation = (int16_t)(int)((float)range * 255.0f / (float)larger(high, 1));
        uint16_t depth = (uint16_t)(high * saturation);
        int16_t angle = ((hue + turn) & 255) * 6; /* 255 for each sixth of the circle */
        red[at] = dimmed(high, depth, smaller(angle - 255, 5 * 255 - angle));
        green[at] = dimmed(high, depth, larger(255 - angle, angle - 3 * 255));
        blue[at] = dimmed(high, depth, larger(3 * 255 - angle, angle - 5 * 255));
    }
}

LOOP void solarize(uint8_t *levels, size_t count, uint8_t threshold) {
    for (size_t at = 0; at < count; at++) levels[at] = levels[at] < threshold ? levels[at] : (uint8_t)~levels[at];
}

LOOP void add_to_dark(uint8_t *levels, size_t count, uint8_t addend) {
    for (size_t at = 0; at < count; at++) levels[at] += levels[at] < 128 ? addend : 0;
}

LOOP void keep_bits(uint8_t *levels, size_t count, uint8_t mask) {
    for (size_t at = 0; at < count; at++) levels[at] &= mask;
}

LOOP void autocontrast(uint8_t *plane, size_t count) {
    uint8_t low = 255, high = 0, table[256];
    uint8_t lows[CACHE_LINE], highs[CACHE_LINE] = {0}; /* Clang 14 makes no vectors of one running least */
    size_t whole = count - count % CACHE_LINE;
    memset(lows, 255, sizeof lows);
    for (size_t first = 0; first < whole; first += CACHE_LINE) {
        for (size_t at = 0; at < CACHE_LINE; at++) {
            uint8_t level = plane[first + at];
            lows[at] = level < lows[at] ? level : lows[at], highs[at] = level > highs[at] ? level : highs[at];
        }
    }
    for (size_t at = 0; at < CACHE_LINE; at++) low = lows[at] < low ? lows[at] : low, high = highs[at] > high ? highs[at] : high;
    for (size_t at = whole; at < count; at++) low = plane[at] < low ? plane[at] : low, high = plane[at] > high ? plane[at] : high;
    if (high == low || high - low == 255) return;
    double scale = 255.0 / (high - low), offset = -low * scale;
    for (int level = 0; level < 256; level++) table[level] = (uint8_t)clamped((int)(level * scale + offset), 0, 255);
    look_up(plane, count, table);
}

/* Neighbours are often equal, and each count would wait for the one before. So four histograms take turns. */
LOOP void count_levels(const uint8_t *plane, size_t count, uint32_t *histogram) {
    uint32_t parts[4][256] = {{0}};
    size_t at = 0;
    for (uint64_t eight; at + 8 <= count; at += 8) {
        memcpy(&eight, plane + at, 8);
        for (size_t byte = 0; byte < 8; byte++) parts[byte % 4][(uint8_t)(eight >> 8 * byte)]++;
    }
    for (; at < count; at++) parts[0][plane[at]]++;
    for (size_t level = 0; level < 256; level++)
        histogram[level] = parts[0][level] + parts[1][level] + parts[2][level] + parts[3][level];
}

LOOP void equalize(uint8_t *plane, size_t count) {
    uint32_t histogram[256];
    uint8_t table[256];
    count_levels(plane, count, histogram);
    int highest = 255;
    while (!histogram[highest]) highest--;
    uint32_t step = ((uint32_t)count - histogram[highest]) / 255, below = step / 2;
    if (!step) return;
    for (int level = 0; level < 256; below += histogram[level++])
        table[level] = (uint8_t)(below / step > 255 ? 255 : below / step);
    look_up(plane, count, table);
}
