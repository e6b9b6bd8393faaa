/* tile_hsv.h's loop in intrinsics, which take half the time. */
#define HAS_HSV_INTRINSICS

/* The brightest channel's new level, from its old one times 256. */
INLINE Lanes brightened(Lanes high, Lanes brighter) {
    return X86(min_epu16)(X86(mulhrs_epi16)(X86(mulhi_epu16)(high, brighter), each_short(1 << 9)), each_short(255));
}

INLINE Lanes factors_of(Lanes value, Lanes depth, Lanes under) {
    Lanes parts[2], scaled = X86(slli_epi16)(value, 7);
    for (int part = 0; part < 2; part++) {
        Lanes over = X86(madd_epi16)(widened(scaled, part), widened(depth, part));
        parts[part] = X86(cvttps_epi32)(X86(div_ps)(X86(cvtepi32_ps)(over), X86(cvtepi32_ps)(widened(under, part))));
    }
    return X86(packus_epi32)(parts[0], parts[1]);
}

INLINE Lanes darker_by(Lanes below, Lanes sixth, Lanes factor) {
    return X86(mulhrs_epi16)(X86(mulhi_epu16)(X86(slli_epi16)(X86(min_epu16)(below, sixth), 4), factor), each_short(1 << 10));
}

/* Gives how many pixels it has done. */
INLINE size_t scale_many_hsv(uint8_t *red, uint8_t *green, uint8_t *blue, size_t count, int turn, int richer, int brighter) {
    Lanes zero = each_short(0), turns = each_short(turn), richers = each_short(richer), brighters = each_short(brighter);
    size_t at = 0;
    for (; at + VECTOR_BYTES <= count; at += VECTOR_BYTES) {
        Lanes r = load(red + at), g = load(green + at), b = load(blue + at), values[2], below[3][2];
        Lanes high = X86(max_epu8)(r, X86(max_epu8)(g, b)), range = X86(sub_epi8)(high, X86(min_epu8)(r, X86(min_epu8)(g, b)));
        for (int half = 0; half < 2; half++) values[half] = brightened(paired(zero, high, half), brighters);
        Lanes value = X86(packus_epi16)(values[0], values[1]);
        if (is_zero(range)) { /* gray, as padding is */
            store(red + at, value), store(green + at, value), store(blue + at, value);
            continue;
        }
        Lanes ahead = if_equal(r, high, g, if_equal(g, high, b, r)), behind = if_equal(r, high, b, if_equal(g, high, r, g));
        Lanes offset = if_equal(r, high, X86(set1_epi8)(96), if_equal(g, high, X86(set1_epi8)(32), X86(set1_epi8)(64)));
        for (int half = 0; half < 2; half++) {
            Lanes ranges = paired(range, zero, half), highs = paired(high, zero, half), raised = paired(zero, range, half);
            Lanes sixth = X86(slli_epi16)(ranges, 4), third = X86(add_epi16)(sixth, sixth);
            Lanes opposite = X86(add_epi16)(third, sixth), circle = X86(add_epi16)(opposite, opposite);
            Lanes angle = X86(add_epi16)(X86(maddubs_epi16)(paired(ahead, behind, half), each_short(0xf010)),
                                         X86(mullo_epi16)(ranges, paired(offset, zero, half)));
            angle = X86(add_epi16)(angle, X86(mulhi_epu16)(raised, turns));
            for (int wrap = 0; wrap < 2; wrap++) angle = X86(min_epu16)(angle, X86(sub_epi16)(angle, circle));
            Lanes depth = X86(min_epu16)(X86(mulhi_epu16)(raised, richers), X86(slli_epi16)(highs, 6));
            Lanes factor = factors_of(values[half], depth, X86(max_epu16)(X86(mullo_epi16)(highs, ranges), each_short(1)));
            Lanes past_green = X86(sub_epi16)(angle, third), past_blue = X86(sub_epi16)(past_green, third);
            below[0][half] = darker_by(X86(subs_epu16)(third, X86(abs_epi16)(X86(sub_epi16)(angle, opposite))), sixth, factor);
            below[1][half] = darker_by(X86(subs_epu16)(X86(abs_epi16)(past_green), sixth), sixth, factor);
            below[2][half] = darker_by(X86(subs_epu16)(X86(abs_epi16)(past_blue), sixth), sixth, factor);
        }
        store(red + at, X86(sub_epi8)(value, X86(packus_epi16)(below[0][0], below[0][1])));
        store(green + at, X86(sub_epi8)(value, X86(packus_epi16)(below[1][0], below[1][1])));
        store(blue + at, X86(sub_epi8)(value, X86(packus_epi16)(below[2][0], below[2][1])));
    }
    return at;
}
