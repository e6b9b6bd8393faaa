/* The kernel draws stored images onto the canvases of a batch: crop, resize, flip, normalise, cast and layout. */
#ifndef PACKTOOL_KERNEL_H
#define PACKTOOL_KERNEL_H

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define PREFETCH(address) ((void)(address))
#endif

enum { MAX_SIDE = 1 << 24, CACHE_LINE = 64 };

typedef enum { UINT8, FLOAT16, FLOAT32, BFLOAT16 } Type;

/* One row of canvas.Placement: a box of the image is resized and laid on the canvas, which may cut it. */
typedef struct {
    int64_t height, width;
    int64_t box_top, box_left, box_height, box_width;
    int64_t placed_height, placed_width, top, left;
    int64_t flip;
} Placement;

/* value = level * scale + bias. Eight pixels' worth, so that vectors of 8 fit interleaved RGB. */
enum { PATTERN = 24 };
typedef struct {
    float scale[PATTERN], bias[PATTERN];
} Scaling;

/* The size and the format of one output image. */
typedef struct {
    Type source_type, type;
    int channels, height, width;
    int planar, bicubic, clip, stream;
    Scaling interleaved, planes[3];
} Canvas;

/* The part of a placed image that its canvas shows. */
typedef struct {
    const uint8_t *box;
    size_t stride;
    int box_height, box_width, placed_height, placed_width;
    int first_row, first_column, rows, columns; /* in the placed image */
    int top, left;                              /* on the canvas, after the flip */
    int flip;
} Patch;

/* Output i is the sum of length[i] inputs from first[i] on, times weights[i * taps ...], over 2 ** shift. */
typedef struct {
    int count, taps, shift;
    int begin, end; /* the inputs used; first[] counts from begin */
    int32_t *first, *length;
    int16_t *weights;
    void *table; /* the same weights as one instruction set likes them, or NULL */
} Filter;

/* One thread's working memory, kept from one task to the next. A tile goes back and forth between a pair of slots,
   whose numbers differ in the last bit. */
typedef enum {
    TILE, NEXT_TILE, PARTNER_TILE, NEXT_PARTNER_TILE,
    COLUMN_FILTER, ROW_FILTER, FILTER_TABLE, PLANES, RING, RING_ROWS, RESULT, SPARE, HALFWAY, DECODED, SLOT_COUNT
} Slot;
typedef struct {
    void *memory[SLOT_COUNT];
    size_t bytes[SLOT_COUNT];
} Scratch;

typedef struct Op Op; /* see tile.h */
typedef struct Tile Tile;

/* The steps that an instruction set supplies, most of them over one row. Planes lie `pitch` values apart. */
typedef struct {
    const char *name;
    void (*split)(const uint8_t *pixels, int count, uint8_t *planes, size_t pitch);
    void (*merge)(const uint8_t *planes, size_t pitch, int count, uint8_t *pixels);
    void (*reverse)(const uint8_t *plane, int count, uint8_t *out);
    int (*tabulate)(Filter *filter, Scratch *scratch);
    /* Only the same path's filter_rows reads `out`, so the order of its values is the path's own business. */
    void (*filter_columns)(const Filter *filter, const uint8_t *planes, size_t pitch, int channels, int16_t *out);
    void (*filter_rows)(const int16_t *const *rows, const int16_t *weights, int taps, int shift, size_t count,
                        uint8_t *out);
    void (*normalize)(const uint8_t *levels, size_t count, const Scaling *scaling, Type type, int stream, void *out);
    void (*widen)(const void *halves, size_t count, float *out);
    void (*narrow)(const float *values, size_t count, Type type, int stream, void *out);
    int (*change_tile)(const Op *op, Tile *tile, Scratch *scratch);
    void (*blend)(float *own, const float *other, size_t count, float own_share);
    /* A short cut for a row of one plane, which may be NULL. It gives 0 for a line that it does not take. */
    int (*normalize_blended)(const uint8_t *own, const uint8_t *other, size_t count, float own_share,
                             const Scaling *scaling, Type type, int stream, void *out);
    void (*finish)(void);
} Path;

extern const Path portable_path;
const Path *avx2_path(void); /* NULL where the CPU or the compiler lacks it */

static inline size_t type_bytes(Type type) { return type == UINT8 ? 1 : type == FLOAT32 ? 4 : 2; }

/* Rows in scratch memory are padded to whole vectors. */
static inline size_t padded(size_t count) { return (count + 31) & ~(size_t)31; }

static inline void prefetch_bytes(const uint8_t *start, size_t bytes) {
    for (size_t at = 0; at < bytes; at += CACHE_LINE) PREFETCH(start + at);
    PREFETCH(start + bytes - 1);
}

/* Where channel `channel` of pixel (row, column) lies on a canvas. */
static inline uint8_t *canvas_at(const Canvas *canvas, uint8_t *out, int channel, int row, int column) {
    size_t pixel = (size_t)row * canvas->width + column;
    size_t value = canvas->planar ? (size_t)channel * canvas->height * canvas->width + pixel
                                  : pixel * canvas->channels + channel;
    return out + value * type_bytes(canvas->type);
}

/* Functions that return int give 0 when memory runs out. */
void *scratch_get(Scratch *scratch, Slot slot, size_t bytes);
void scratch_free(Scratch *scratch, size_t kept_bytes); /* each slot of `kept_bytes` or more */
int make_filters(const Patch *patch, int bicubic, Scratch *scratch, Filter *columns, Filter *rows);
int draw_bytes(const Path *path, const Canvas *canvas, const Patch *patch, Scratch *scratch, uint8_t *out);
int draw_floats(const Path *path, const Canvas *canvas, const Patch *patch, Scratch *scratch, uint8_t *out);

void set_scaling(Canvas *canvas, const float *scale, const float *bias);
int draw_image(const Path *path, const Canvas *canvas, const Placement *placement, const uint8_t *image, Scratch *scratch,
               uint8_t *out);

#endif
