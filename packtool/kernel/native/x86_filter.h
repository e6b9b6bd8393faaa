/* Intrinsics for the loops that multiply in 16 bits, which Clang would widen to 32. Each runs to whole vectors. */
#define HAS_FILTER_INTRINSICS

INLINE void weigh_vectors(const uint16_t *const *centre, const uint16_t *weights, int radius, size_t at, int count,
                          uint16_t *sums) {
    Lanes totals[4];
    for (int i = 0; i < count; i++) totals[i] = each_short(radius / 2);
    for (ptrdiff_t distance = 0; distance <= radius; distance++) {
        const uint16_t *before = centre[-distance] + at, *after = centre[distance] + at;
        for (int i = 0; i < count; i++) {
            Lanes pair = X86(add_epi16)(load(before + i * SHORTS), load(after + i * SHORTS));
            totals[i] = X86(add_epi16)(totals[i], X86(mulhi_epu16)(pair, each_short(weights[distance])));
        }
    }
    for (int i = 0; i < count; i++) store(sums + at + i * SHORTS, totals[i]);
}

INLINE void weigh_many(const uint16_t *const *centre, const uint16_t *weights, int radius, size_t count, uint16_t *sums) {
    size_t at = 0;
    for (; at + 4 * SHORTS <= count; at += 4 * SHORTS) weigh_vectors(centre, weights, radius, at, 4, sums);
    if (count - at == 3 * SHORTS) weigh_vectors(centre, weights, radius, at, 3, sums);
    else if (count - at == 2 * SHORTS) weigh_vectors(centre, weights, radius, at, 2, sums);
    else if (count - at == SHORTS) weigh_vectors(centre, weights, radius, at, 1, sums);
}

/* Packing takes the 16-byte lanes of two vectors in turn. */
INLINE Lanes as_bytes_in_order(Lanes front, Lanes back) {
#if VECTOR_BYTES == 64
    return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), _mm512_packus_epi16(front, back));
#else
    return _mm256_permute4x64_epi64(_mm256_packus_epi16(front, back), 0xd8);
#endif
}

INLINE void round_vector(const uint16_t *values, int fraction_bits, uint8_t *out) {
    Lanes halves[2], half = each_short(1 << (fraction_bits - 1));
    for (int at = 0; at < 2; at++) halves[at] = X86(srli_epi16)(X86(add_epi16)(load(values + at * SHORTS), half), fraction_bits);
    store(out, as_bytes_in_order(halves[0], halves[1]));
}

/* tile_filter.h's smooth_run, for one vector. */
INLINE void smooth_vector(const uint8_t *middle, size_t width, uint8_t *out) {
    const uint8_t *above = middle - width, *below = middle + width;
    const uint8_t *around[] = {above - 1, above, above + 1, middle - 1, middle + 1, below - 1, below, below + 1};
    Lanes halves[2];
    for (int half = 0; half < 2; half++) {
        Lanes sum = X86(maddubs_epi16)(paired(load(middle), each_short(0x0101), half), each_short(0x0605));
        for (int at = 0; at < 8; at += 2)
            sum = X86(add_epi16)(sum, X86(maddubs_epi16)(paired(load(around[at]), load(around[at + 1]), half), each_short(0x0101)));
        halves[half] = X86(mulhi_epu16)(sum, each_short(5042));
    }
    store(out, X86(packus_epi16)(halves[0], halves[1]));
}

/* So many WHOLE of the way from one line to another, rounded down. */
INLINE void shift_between(const uint8_t *first, const uint8_t *second, int32_t fraction, size_t count, uint8_t *out) {
    for (size_t at = 0; at < count; at += VECTOR_BYTES) {
        Lanes from = load(first + at), to = load(second + at), halves[2];
        for (int half = 0; half < 2; half++) {
            Lanes change = X86(maddubs_epi16)(paired(to, from, half), each_short(0xe020)); /* 32 times it */
            halves[half] = X86(add_epi16)(as_shorts(from, half), X86(mulhi_epi16)(change, each_short(fraction)));
        }
        store(out + at, X86(packus_epi16)(halves[0], halves[1]));
    }
}
