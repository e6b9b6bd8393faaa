/* A warp that gathers nothing. Unless it shrinks the image, sixteen neighbours find their taps within sixteen columns
   of a few rows, and a permute picks them from each of those rows. tile_warp.h includes this, for avx512.c. */

INLINE __m512i as_words(const uint8_t *levels) { return _mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)levels)); }

INLINE __m512i sixteen_words(const uint8_t *red, const uint8_t *green, const uint8_t *blue) {
    return _mm512_or_si512(_mm512_or_si512(as_words(red), _mm512_slli_epi32(as_words(green), 8)), _mm512_slli_epi32(as_words(blue), 16));
}

INLINE __m512i each_word(uint32_t value) { return _mm512_set1_epi32((int)value); }
INLINE __m512i fractions_of(__m512i positions) { return _mm512_and_si512(_mm512_srli_epi32(positions, 16 - WEIGHT_BITS), each_word(WHOLE - 1)); }

/* One channel of two words, as two shorts. */
INLINE __m512i channel_pairs(__m512i first, __m512i second, int channel) {
    __m512i order = _mm512_mullo_epi32(counting(), each_word(0x00040004));
    return _mm512_maskz_permutex2var_epi8(FIRST_OF_TWO_BYTES, first, _mm512_add_epi32(order, each_word(0x00400000 + channel * 0x00010001)), second);
}

/* `found` has each lane's taps, by row and then by column. */
INLINE __m512i level_between(__m512i found[2][2], Taps taps, __m512i xs, __m512i ys, int channel) {
    if (taps.down == 1) return _mm512_srli_epi32(found[0][0], 8 * channel);
    __m512i downs = fractions_of(ys), weights = _mm512_or_si512(_mm512_slli_epi32(downs, 16), _mm512_sub_epi32(each_word(WHOLE), downs));
    __m512i left = _mm512_madd_epi16(channel_pairs(found[0][0], found[1][0], channel), weights);
    if (taps.across == 1) return _mm512_srli_epi32(left, WEIGHT_BITS);
    __m512i right = _mm512_madd_epi16(channel_pairs(found[0][1], found[1][1], channel), weights);
    __m512i change = _mm512_mullo_epi32(_mm512_sub_epi32(right, left), fractions_of(xs));
    return _mm512_srli_epi32(_mm512_add_epi32(_mm512_slli_epi32(left, WEIGHT_BITS), change), 2 * WEIGHT_BITS);
}

/* The least whole part among sixteen positions that have 16 fraction bits. Those past the row's end may lie anywhere. */
INLINE uint32_t least_whole(uint32_t first, int32_t step, int last) { return (step < 0 ? first + (uint32_t)(last * step) : first) >> 16; }

INLINE int32_t short_step(uint64_t step) { return (int32_t)((step + 32768) >> 16); }

/* The taps of sixteen pixels at these positions, which lie in `span` rows from `line` on. */
INLINE void pick_taps(const uint32_t *line, size_t pitch, int span, Taps taps, __m512i columns, __m512i rows, __m512i found[2][2]) {
    __mmask16 was_top = 0;
    for (int tap = 0; tap < taps.across; tap++) found[0][tap] = found[1][tap] = _mm512_permutexvar_epi32(columns, load(line + tap));
    for (int row = 1; row < span; row++) {
        __mmask16 is_top = _mm512_cmpge_epi32_mask(rows, each_word(row));
        for (int tap = 0; tap < taps.across; tap++) {
            __m512i shown = _mm512_permutexvar_epi32(columns, load(line + row * pitch + tap));
            if (taps.down > 1) found[1][tap] = row == 1 ? shown : _mm512_mask_mov_epi32(found[1][tap], was_top, shown);
            if (row <= span - taps.down) found[0][tap] = _mm512_mask_mov_epi32(found[0][tap], is_top, shown);
        }
        was_top = is_top;
    }
}

INLINE void warp_row(const uint32_t *words, size_t pitch, Point point, Point step, Taps taps, int span, size_t count,
                     const Tile *tile, uint8_t *out) {
    int32_t x_step = short_step(step.x), y_step = short_step(step.y), channels = tile->channels;
    size_t apart = pixel_count(tile);
    __m512i across = _mm512_mullo_epi32(counting(), each_word(x_step)), down = _mm512_mullo_epi32(counting(), each_word(y_step));
    for (size_t at = 0; at < count; at += 16) {
        int last = count - at < 16 ? (int)(count - at) - 1 : 15;
        uint32_t x = (uint32_t)(point.x >> 16) + (at & 16) * x_step, y = (uint32_t)(point.y >> 16) + (at & 16) * y_step;
        uint32_t left = least_whole(x, x_step, last), top = least_whole(y, y_step, last);
        __m512i xs = _mm512_add_epi32(each_word(x - (left << 16)), across), ys = _mm512_add_epi32(each_word(y - (top << 16)), down);
        __m512i found[2][2];
        pick_taps(words + top * pitch + left, pitch, span, taps, _mm512_srli_epi32(xs, 16), _mm512_srli_epi32(ys, 16), found);
        for (int channel = 0; channel < 3 && channel < channels; channel++) {
            __m128i levels = _mm512_cvtepi32_epi8(level_between(found, taps, xs, ys, channel));
            if (last == 15) _mm_storeu_si128((void *)(out + channel * apart + at), levels);
            else _mm_mask_storeu_epi8(out + channel * apart + at, (__mmask16)((2u << last) - 1), levels);
        }
        if (at & 16) point.x += 32 * step.x, point.y += 32 * step.y;
    }
}

/* locate and sample_row, straight onto the tile's planes. Gives 0 for a row that it does not take, as a steep one. */
INLINE int warp_by_permutes(const uint32_t *words, size_t pitch, Point point, Point step, Taps taps, size_t count,
                            const Tile *tile, uint8_t *out) {
    int64_t rise = llabs((int64_t)(step.y + 32768) >> 16), crossed = (15 * rise + 65535) >> 16;
    if (taps.down > 2 || taps.across > taps.down || llabs((int64_t)(step.x + 32768) >> 16) > 65536 || crossed > SPARE_ROWS)
        return 0;
    if (crossed <= 2) warp_row(words, pitch, point, step, taps, 2 + taps.down, count, tile, out);
    else if (crossed == 3) warp_row(words, pitch, point, step, taps, 3 + taps.down, count, tile, out);
    else if (crossed <= 5) warp_row(words, pitch, point, step, taps, 5 + taps.down, count, tile, out);
    else warp_row(words, pitch, point, step, taps, SPARE_ROWS + taps.down, count, tile, out);
    return 1;
}
