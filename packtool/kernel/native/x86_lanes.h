/* Vectors of either width. avx2.c and avx512.c each set VECTOR_BYTES, and then include the files named x86. */
#if VECTOR_BYTES == 64
typedef __m512i Lanes;
typedef __m512 Floats;
#define X86(name) _mm512_##name
INLINE Lanes if_equal(Lanes one, Lanes other, Lanes then, Lanes otherwise) {
    return _mm512_mask_blend_epi8(_mm512_cmpeq_epi8_mask(one, other), otherwise, then);
}
INLINE int is_zero(Lanes lanes) { return !_mm512_test_epi64_mask(lanes, lanes); }
#else
typedef __m256i Lanes;
typedef __m256 Floats;
#define X86(name) _mm256_##name
INLINE Lanes if_equal(Lanes one, Lanes other, Lanes then, Lanes otherwise) {
    return _mm256_blendv_epi8(otherwise, then, _mm256_cmpeq_epi8(one, other));
}
INLINE int is_zero(Lanes lanes) { return _mm256_testz_si256(lanes, lanes); }
#endif
enum { SHORTS = VECTOR_BYTES / 2, WORDS = VECTOR_BYTES / 4 }; /* in a vector */

INLINE Lanes each_short(int value) { return X86(set1_epi16)((int16_t)value); }
INLINE Lanes paired(Lanes low, Lanes high, int half) { return half ? X86(unpackhi_epi8)(low, high) : X86(unpacklo_epi8)(low, high); }
INLINE Lanes widened(Lanes shorts, int half) {
    return half ? X86(unpackhi_epi16)(shorts, each_short(0)) : X86(unpacklo_epi16)(shorts, each_short(0));
}
