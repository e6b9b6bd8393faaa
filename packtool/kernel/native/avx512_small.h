/* A small RGB image that is only cropped, padded, flipped and perhaps erased: CIFAR's recipe. Its rows are so short
   that calls and scratch memory would cost more than its pixels. Only avx512.c includes this. */
enum { MOST_SMALL_SIDE = 96 };

/* Which of sixteen columns from `first` on lie between two others, as so many bits for each. */
INLINE uint64_t bits_between(int64_t begin, int64_t end, int first, int bits) {
    int low = clamped((int)(begin - first), 0, 16), high = clamped((int)(end - first), low, 16);
    return (1ull << bits * high) - (1ull << bits * low);
}

/* `chunks` is the width over sixteen. A masked load reads nothing of the padding, wherever that would lie. */
INLINE void write_small_as(const Canvas *canvas, const Placement *p, const Image *image, const Op *erasure, Type type,
                           int chunks, int stream, uint8_t *out) {
    int hole[4] = {0, 0, 0, 0}, top = (int)p->top, bottom = top + (int)p->box_height, height = canvas->height;
    for (int at = 0; erasure && at < 4; at++) hole[at] = (int)erasure->values[at];
    __mmask64 shown[MOST_SMALL_SIDE / 16];
    __mmask16 erased[MOST_SMALL_SIDE / 16];
    for (int chunk = 0; chunk < chunks; chunk++) {
        shown[chunk] = bits_between(p->left, p->left + p->box_width, 16 * (p->flip ? chunks - 1 - chunk : chunk), 3);
        erased[chunk] = (__mmask16)bits_between(hole[1], hole[1] + hole[3], 16 * chunk, 1);
    }
    __m512i columns = p->flip ? _mm512_sub_epi32(each_word(15), counting()) : counting(), orders[3];
    __m512 scales[3], biases[3], fills[3];
    for (int channel = 0; channel < 3; channel++) {
        scales[channel] = _mm512_set1_ps(canvas->scale[channel]), biases[channel] = _mm512_set1_ps(canvas->bias[channel]);
        fills[channel] = _mm512_set1_ps(erasure ? erased_value(canvas, erasure, channel) : 0);
        orders[channel] = _mm512_add_epi32(_mm512_mullo_epi32(columns, each_word(3)), each_word(channel));
    }
    size_t stride = image->stride, plane = (size_t)height * chunks * 16, at = 0, next = p->flip ? -48 : 48;
    uintptr_t line = (uintptr_t)image->pixels + (p->box_top - image->top - p->top) * stride +
                     3 * (p->box_left - image->left - p->left) + (p->flip ? 48 * (chunks - 1) : 0);
    for (int row = 0; row < height; row++, line += stride) {
        int is_shown = row >= top && row < bottom, is_erased = row >= hole[0] && row < hole[0] + hole[2];
        for (int chunk = 0; chunk < chunks; chunk++, at += 16) {
            __m512i pixels = is_shown ? _mm512_maskz_loadu_epi8(shown[chunk], (const void *)(line + chunk * next)) : each_word(0);
            __mmask16 hidden = erased[chunk] & -is_erased;
            for (int channel = 0; channel < 3; channel++) {
                __m512i levels = _mm512_maskz_permutexvar_epi8(FIRST_OF_FOUR_BYTES, orders[channel], pixels);
                __m512 values = _mm512_mask_blend_ps(hidden, scaled_words(levels, scales[channel], biases[channel]), fills[channel]);
                put(out, channel * plane + at, values, type, stream);
            }
        }
    }
}

LOOP int write_small(const Canvas *canvas, const Placement *p, const Image *image, const Op *erasure, uint8_t *out) {
    if (canvas->width > MOST_SMALL_SIDE || canvas->width % 16 || canvas->channels != 3 || canvas->source_type != UINT8 ||
        canvas->type == UINT8 || !canvas->planar || image->plane_pitch || (uintptr_t)out % 64 ||
        p->box_height != p->placed_height || p->box_width != p->placed_width || (erasure && erasure->mode & NOISE))
        return 0;
    if (canvas->type == FLOAT32 && canvas->width == 32 && canvas->stream) write_small_as(canvas, p, image, erasure, FLOAT32, 2, 1, out);
    else write_small_as(canvas, p, image, erasure, canvas->type, canvas->width / 16, canvas->stream, out);
    return 1;
}
