/* Cuts a part out of a JPEG, without decoding it.

   A JPEG is rows of *units* (MCUs) of 8 or 16 pixels a side. A restart marker makes the units after it independent of
   those before, so if every row is a whole number of such *pieces*, any rectangle of them is a JPEG too. */
#include <string.h>

#include "jpeg_part.h"

enum { BASELINE = 0xc0, FIRST_RESTART = 0xd0, END = 0xd9, SCAN = 0xda, RESTART_INTERVAL = 0xdd };

typedef struct {
    size_t frame, scan; /* where the frame's height lies, and where the first piece begins */
    int piece_height, piece_width;
} Header;

static int number_at(const uint8_t *at) { return at[0] << 8 | at[1]; }

static void put_number(uint8_t *at, int number) { at[0] = (uint8_t)(number >> 8), at[1] = (uint8_t)number; }

/* The side of a unit, for the frames that packtool writes, and 0 for any other. */
static int unit_side(const Encoded *jpeg, const uint8_t *frame, size_t bytes) {
    if (bytes != 6 + 3 * (size_t)jpeg->channels || frame[0] != 8 || number_at(frame + 1) != jpeg->height ||
        number_at(frame + 3) != jpeg->width)
        return 0;
    if (jpeg->channels == 3 && (frame[10] != 0x11 || frame[13] != 0x11)) return 0;
    return frame[7] == 0x11 ? 8 : frame[7] == 0x22 && jpeg->channels == 3 ? 16 : 0;
}

static int read_header(const Encoded *jpeg, Header *header) {
    int side = 0, interval = 0;
    for (size_t at = 2; at + 4 <= jpeg->bytes && jpeg->data[at] == 0xff;) {
        const uint8_t *body = jpeg->data + at + 4;
        int marker = jpeg->data[at + 1], bytes = number_at(jpeg->data + at + 2) - 2;
        if (bytes < 1 || (at += 4 + (size_t)bytes) > jpeg->bytes) return 0;
        if (marker == BASELINE) side = unit_side(jpeg, body, bytes), header->frame = body + 1 - jpeg->data;
        if (marker == RESTART_INTERVAL && bytes == 2) interval = number_at(body);
        if (marker == SCAN) {
            header->scan = at, header->piece_height = side, header->piece_width = side * interval;
            return side && interval && body[0] == jpeg->channels && (jpeg->width + side - 1) / side % interval == 0;
        }
    }
    return 0;
}

/* The next marker, or NULL. Within a piece, a zero follows every 0xff. */
static const uint8_t *next_marker(const uint8_t *at, const uint8_t *end) {
    for (; end - at >= 2 && (at = memchr(at, 0xff, end - at - 1)); at += 2)
        if (at[1]) return at;
    return NULL;
}

size_t cut_jpeg(const Encoded *jpeg, Region wanted, uint8_t *out, Region *part) {
    Header header = {0};
    if (!read_header(jpeg, &header)) return 0;
    /* libjpeg enlarges chroma in another way if a picture is less than 5 pixels wide. */
    if (wanted.left > jpeg->width - 4) wanted.left = jpeg->width - 4;
    *part = region_around(wanted, header.piece_height, header.piece_width, jpeg->height, jpeg->width);
    memcpy(out, jpeg->data, header.scan);
    put_number(out + header.frame, part->bottom - part->top);
    put_number(out + header.frame + 2, part->right - part->left);

    const uint8_t *piece = jpeg->data + header.scan, *end = jpeg->data + jpeg->bytes;
    size_t bytes = header.scan;
    int seen = 0, kept = 0;
    for (int top = 0; top < part->bottom; top += header.piece_height) {
        for (int left = 0; left < jpeg->width; left += header.piece_width, seen++) {
            const uint8_t *marker = next_marker(piece, end);
            int is_last = top + header.piece_height >= jpeg->height && left + header.piece_width >= jpeg->width;
            if (!marker || marker[1] != (is_last ? END : FIRST_RESTART + seen % 8)) return 0;
            if (top >= part->top && left >= part->left && left < part->right) {
                memcpy(out + bytes, piece, marker + 1 - piece);
                bytes += marker + 1 - piece;
                out[bytes++] = (uint8_t)(FIRST_RESTART + kept++ % 8);
            }
            piece = marker + 2;
        }
    }
    out[bytes - 1] = END;
    return bytes;
}
