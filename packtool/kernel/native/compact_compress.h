/* Makes a compact image. Chroma is stored first, and luma is then chosen to suit the chroma that a reader will get.
   Each instruction set includes this after compact_expand.h, and after it has defined `split`. */

/* Chroma is halved with a sharpening filter, which undoes most of the blur of its bilinear enlargement: 1.4 dB better
   than the mean of four. Along each side, the weights are 2 0 -7 0 21 21 0 -7 0 2, over 32. */
enum { CHROMA_MARGIN = 4 };

INLINE int sharpened(int inner, int middle, int outer) { return 21 * inner - 7 * middle + 2 * outer; }

/* The source as planes: R, G and B of each row lie one after another, with their edges repeated on both sides. */
typedef struct {
    uint8_t *levels;
    size_t pitch;
    int height, channels;
} Padded;

INLINE uint8_t *padded_row(const Padded *source, int channel, int row) {
    return source->levels + ((size_t)clamped(row, 0, source->height - 1) * source->channels + channel) * source->pitch;
}

LOOP int pad_source(const uint8_t *pixels, int height, int width, int channels, Scratch *scratch, Padded *source) {
    size_t pitch = window_pitch(whole_bands(width)) + 32;
    *source = (Padded){scratch_get(scratch, HALFWAY, pitch * height * channels), pitch, height, channels};
    for (int row = 0; source->levels && row < height; row++, pixels += (size_t)width * channels) {
        if (channels == 3) split(pixels, width, padded_row(source, 0, row) + CHROMA_MARGIN, pitch);
        else memcpy(padded_row(source, 0, row) + CHROMA_MARGIN, pixels, width);
        for (int channel = 0; channel < channels; channel++) {
            uint8_t *levels = padded_row(source, channel, row) + CHROMA_MARGIN;
            memset(levels - CHROMA_MARGIN, levels[0], CHROMA_MARGIN);
            memset(levels + width, levels[width - 1], pitch - CHROMA_MARGIN - width);
        }
    }
    return source->levels != NULL;
}

/* Both chromas of one row of half the height, from the source's rows `row` and `row + 1` and their neighbours. */
LOOP void halve_rows(const Padded *source, int row, int16_t *__restrict sums) {
    size_t pitch = source->pitch;
    const uint8_t *above[3], *below[3];
    for (int ring = 0; ring < 3; ring++)
        above[ring] = padded_row(source, 0, row - 2 * ring), below[ring] = padded_row(source, 0, row + 1 + 2 * ring);
    for (size_t at = 0; at < 3 * pitch; at++)
        sums[at] = (int16_t)sharpened(above[0][at] + below[0][at], above[1][at] + below[1][at],
                                      above[2][at] + below[2][at]);
    for (size_t at = 0; at < pitch; at++) {
        int16_t red = sums[at], green = sums[pitch + at], blue = sums[2 * pitch + at];
        sums[at] = (int16_t)(red - blue), sums[pitch + at] = (int16_t)(2 * green - red - blue);
    }
}

LOOP void halve_columns(const int16_t *__restrict sums, size_t count, int shift, uint8_t *__restrict out) {
    for (size_t at = 0; at < count; at++) {
        const int16_t *near = sums + 2 * at;
        int sum = sharpened(near[4] + near[5], near[2] + near[7], near[0] + near[9]);
        out[at] = (uint8_t)clamped(128 + ((sum + (1 << (shift - 1))) >> shift), 0, 255);
    }
}

/* The mean of what R, G and B still lack once they have their tints. */
LOOP void choose_luma(const uint8_t *__restrict red, size_t pitch, int16_t *const *tints, size_t pairs,
                      uint16_t *__restrict out) {
    const int16_t *to_red = tints[0], *to_green = tints[1], *to_blue = tints[2];
    for (size_t at = 0; at < pairs; at++) {
        uint16_t lumas[2];
        for (int right = 0; right < 2; right++) {
            int side = 2 * right - 1;
            int sum = red[2 * at + right] + red[pitch + 2 * at + right] + red[2 * pitch + 2 * at + right];
            int16_t lack = (int16_t)(sum - tint_of(to_red + at, side) - tint_of(to_green + at, side) -
                                     tint_of(to_blue + at, side));
            lumas[right] = as_level((int16_t)((uint16_t)((lack < 0 ? 0 : lack) + 1) / 3));
        }
        out[at] = (uint16_t)(lumas[0] | lumas[1] << 8);
    }
}

/* A block's ends are its least and its greatest level, so black and white stay exact. Ends that are closer than 15 are
   moved apart to 15, and then every level between them has a step. */
LOOP void find_ends(const uint8_t *__restrict levels, size_t pitch, size_t blocks, uint32_t *__restrict ends) {
    for (size_t block = 0; block < blocks; block++) {
        int low = 255 - TOP_STEP, high = 0;
        for (int row = 0; row < BLOCK_SIDE; row++)
            for (int shift = 0; shift < 32; shift += 8) {
                int level = word_at(levels + row * pitch, block) >> shift & 255;
                low = level < low ? level : low, high = level > high ? level : high;
            }
        ends[block] = (uint32_t)(low | (high > low + TOP_STEP ? high : low + TOP_STEP) << 8);
    }
}

LOOP void find_steps(const uint8_t *__restrict levels, size_t pitch, size_t blocks, const uint32_t *__restrict ends,
                     uint8_t *__restrict out) {
    for (size_t block = 0; block < blocks; block++) {
        int low = ends[block] & 255, span = (int)(ends[block] >> 8) - low;
        int per_level = (int)((float)(TOP_STEP << 16) / (float)span); /* as whole numbers would divide, but in vectors */
        uint32_t steps = 0;
        for (int row = 0; row < 2; row++)
            for (int shift = 0; shift < 32; shift += 8) {
                int level = word_at(levels + row * pitch, block) >> shift & 255;
                steps |= (uint32_t)(((level - low) * per_level + 0x8000) >> 16) << (shift + 4 * row);
            }
        memcpy(out + 4 * block, &steps, sizeof steps);
    }
}

LOOP void compress_plane(const Window *window, const Layout *layout, int plane, uint8_t *data) {
    size_t blocks = blocks_across(layout, plane), pitch = window->pitch / reduction_of(plane);
    for (int strip = 0; strip < layout->height / reduction_of(plane) / BLOCK_SIDE; strip++) {
        const uint8_t *levels = window_row(window, plane, BLOCK_SIDE * strip);
        uint8_t *out = data + strip_start(layout, plane, strip);
        find_ends(levels, pitch, blocks, window->ends);
        for (size_t block = 0; block < blocks; block++) {
            uint16_t both = (uint16_t)window->ends[block];
            memcpy(out + 2 * block, &both, sizeof both);
        }
        find_steps(levels, pitch, blocks, window->ends, out + 2 * blocks);
        find_steps(levels + 2 * pitch, pitch, blocks, window->ends, out + 6 * blocks);
    }
}

/* It leaves in the window the chroma that a reader will get. */
LOOP int compress_chroma(const Padded *source, const Window *window, const Layout *layout, Scratch *scratch,
                         uint8_t *data) {
    int16_t *sums = scratch_get(scratch, SPARE, 3 * source->pitch * sizeof(int16_t));
    if (!sums) return 0;
    for (int row = 0; row < layout->height / 2; row++) {
        halve_rows(source, 2 * row, sums);
        halve_columns(sums, window->pitch / 2, 11, window_row(window, ORANGE, row));
        halve_columns(sums + source->pitch, window->pitch / 2, 12, window_row(window, GREEN, row));
    }
    for (int plane = ORANGE; plane <= GREEN; plane++) {
        compress_plane(window, layout, plane, data);
        for (int band = 0; band < layout->height / BAND_ROWS; band++) expand_strip(data, layout, window, plane, band);
    }
    return 1;
}

LOOP int64_t squared_difference(const uint8_t *one, const uint8_t *other, size_t count) {
    enum { MOST = 1 << 15 }; /* so many squares fit 32 bits */
    int64_t total = 0;
    for (size_t first = 0; first < count; first += MOST) {
        int32_t sum = 0;
        for (size_t at = first; at < (count < first + MOST ? count : first + MOST); at++)
            sum += (int16_t)(one[at] - other[at]) * (int16_t)(one[at] - other[at]);
        total += sum;
    }
    return total;
}

LOOP int64_t compress_compact(const uint8_t *pixels, int height, int width, int channels, Scratch *scratch,
                              uint8_t *data) {
    Layout layout = layout_of(height, width, channels);
    Padded source;
    Window window;
    if (!pad_source(pixels, height, width, channels, scratch, &source) ||
        !open_window((Region){0, 0, layout.height, layout.width}, scratch, &window) ||
        (channels == 3 && !compress_chroma(&source, &window, &layout, scratch, data)))
        return -1;
    for (int row = 0; row < layout.height; row++) {
        const uint8_t *levels = padded_row(&source, 0, row) + CHROMA_MARGIN;
        if (channels == 3) {
            make_tints(&window, row);
            choose_luma(levels, source.pitch, window.tints[row % 2], window.pitch / 2,
                        (uint16_t *)window_row(&window, LUMA, row));
        } else {
            memcpy(window_row(&window, LUMA, row), levels, window.pitch);
        }
    }
    compress_plane(&window, &layout, LUMA, data);

    Encoded encoded = {data, compact_bytes(&layout), height, width, channels};
    Image read;
    if (!expand_compact(&encoded, (Region){0, 0, height, width}, scratch, &read)) return -1;
    int64_t error = 0;
    for (int row = 0; row < height; row++)
        for (int channel = 0; channel < channels; channel++)
            error += squared_difference(read.pixels + row * read.stride + channel * read.plane_pitch,
                                        padded_row(&source, channel, row) + CHROMA_MARGIN, width);
    return error;
}
