/* The kernel draws stored images onto the canvases of a batch: crop, resize, flip, normalise, cast and layout. */
#ifndef PACKTOOL_KERNEL_H
#define PACKTOOL_KERNEL_H

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
/* Without the empty asm, GCC takes a function that only prefetches for one that does nothing, and drops its calls. */
#define PREFETCH(address) do { __builtin_prefetch(address); __asm__ volatile(""); } while (0)
#else
#define PREFETCH(address) ((void)(address))
#endif

enum { MAX_SIDE = 1 << 24, MAX_CHANNELS = 64, CACHE_LINE = 64, KEPT_SLOT_BYTES = 64 << 20, SMALL_IMAGE_BYTES = 16384 };

typedef enum { UINT8, FLOAT16, FLOAT32, BFLOAT16, UINT16, INT16 } Type; /* the last two are only read */

/* Pillow's four, and OpenCV's, which don't antialias. Those from OPENCV_CUBIC on are left to OpenCV itself. */
typedef enum { NEAREST, BILINEAR, BICUBIC, LANCZOS, OPENCV_LINEAR, OPENCV_CUBIC } Interpolation;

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

/* The same for any count of interleaved bands. The first `count` are used. A level of `nodata` gives 0. */
enum { BAND_PATTERN = 8 * MAX_CHANNELS };
typedef struct {
    float scale[BAND_PATTERN], bias[BAND_PATTERN];
    size_t count;
    int32_t nodata;
} BandScaling;

/* The size and the format of one output image. */
typedef struct {
    Type source_type, type;
    int channels, height, width;
    int planar, interpolation, clip, stream;
    int is_of_bands; /* for one plane of such an image: see is_of_bands() */
    int32_t nodata;
    float black, white;        /* the stored values that count as 0 and 1 */
    const float *scale, *bias; /* one for each channel */
    Scaling interleaved, planes[3];
} Canvas;

/* Rows from `top` up to `bottom`, and columns from `left` up to `right`. */
typedef struct {
    int top, left, bottom, right;
} Region;

/* One image as a store has encoded it. */
typedef struct {
    const uint8_t *data;
    size_t bytes;
    int height, width, channels;
} Encoded;

/* An image's pixels from (top, left) on. Rows lie `stride` bytes apart. Where `plane_pitch` is not 0, each row has its
   channels one after another, that far apart, and the last row is followed by spare bytes: a plane's and 64 more. */
typedef struct {
    const uint8_t *pixels;
    size_t stride, plane_pitch;
    int top, left;
} Image;

/* The part of a placed image that its canvas shows. */
typedef struct {
    const uint8_t *box;
    size_t stride, plane_pitch; /* as an Image's */
    int box_height, box_width, placed_height, placed_width;
    int first_row, first_column, rows, columns; /* in the placed image */
    int top, left;                              /* on the canvas, after the flip */
    int flip;
    int skipped_rows, skipped_columns; /* of the box, which a decoder left out. `box` points past them */
} Patch;

/* Output i is the sum of length[i] inputs from first[i] on, times weights[i * taps ...], over 2 ** shift. */
typedef struct {
    int count, taps, shift;
    int longest;    /* of the lengths. `taps` is that, made even */
    int is_tent;    /* no weight is negative */
    int is_dense;   /* twelve outputs of two taps lie within sixteen inputs */
    int begin, end; /* the inputs used; first[] counts from begin */
    int32_t *first, *length;
    int16_t *weights;
    void *table; /* the same weights as one instruction set likes them, or NULL */
    int table_kind; /* for AVX-512, which has two and leaves other filters to AVX2 */
} Filter;

/* One thread's working memory, kept from one task to the next. A tile goes back and forth between a pair of slots,
   whose numbers differ in the last bit. The tiles that lie over a sample's own have a pair each. */
enum { MOST_UPPER_TILES = 4 };
typedef enum {
    TILE, NEXT_TILE, NEIGHBOUR_TILE, NEXT_NEIGHBOUR_TILE, LOOKUP, NEXT_LOOKUP, UPPER_TILES,
    COLUMN_FILTER = UPPER_TILES + 2 * MOST_UPPER_TILES, ROW_FILTER, FILTER_TABLE, PLANES, RING, RING_ROWS, RESULT, SPARE, HALFWAY, ENCODED, DECODED,
    MAP, BRANCHES, WINDOW, CURSORS, SLOT_COUNT
} Slot;
typedef struct {
    void *memory[SLOT_COUNT];
    size_t bytes[SLOT_COUNT];
} Scratch;

typedef struct Op Op; /* see tile.h */
typedef struct Tile Tile;
typedef struct Map Map; /* see map.h */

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
    /* A short cut for filter_rows and normalize, onto `count` pixels of each of a canvas's planes. It may be NULL, and
       gives 0 for a row that it does not take. */
    int (*normalize_rows)(const int16_t *const *rows, const int16_t *weights, int taps, int shift, size_t count,
                          const Canvas *canvas, uint8_t *out);
    void (*normalize)(const uint8_t *levels, size_t count, const Scaling *scaling, Type type, int stream, void *out);
    void (*widen)(const void *halves, size_t count, float *out);
    void (*narrow)(const float *values, size_t count, Type type, int stream, void *out);
    int (*change_tile)(const Op *op, Tile *tile, Scratch *scratch);
    void (*change_by_tables)(const Op *first, const Op *end, const Tile *tile);
    void (*map_row)(const Map *map, int row);
    void (*map_nearest)(const Map *map, int row, int32_t *offsets);
    /* A short cut for change_tile with all these ops and then normalize. It may be NULL, and gives 0 for ops
       that it does not take. */
    int (*write_jittered)(const Op *first, const Op *end, const Tile *tile, const Canvas *canvas, uint8_t *out);
    void (*blend)(float *own, const float *other, size_t count, float own_share);
    /* A short cut for a row of one plane, which may be NULL. It gives 0 for a line that it does not take. */
    int (*normalize_blended)(const uint8_t *own, const uint8_t *other, size_t count, float own_share,
                             const Scaling *scaling, Type type, int stream, void *out);
    int (*expand_compact)(const Encoded *encoded, Region wanted, Scratch *scratch, Image *image);
    /* Gives the sum of the squared errors that a reader will get, or -1 when memory runs out. */
    int64_t (*compress_compact)(const uint8_t *pixels, int height, int width, int channels, Scratch *scratch,
                                uint8_t *data);
    void (*widen_bands)(const void *levels, size_t count, Type type, const BandScaling *scaling, float *out);
    /* From interleaved pixels to a padded row for each band. The filter's table has a padded row for each tap. */
    void (*filter_bands)(const Filter *filter, const float *pixels, int channels, float *out);
    /* The weighted sum of `count` values of each row, from its value `first` on. */
    void (*add_rows)(const float *const *rows, const float *weights, int taps, size_t first, size_t count, float *out);
    /* A short cut for add_rows and narrow. It may be NULL, and gives 0 for a row that it does not take. */
    int (*stream_rows)(const float *const *rows, const float *weights, int taps, size_t first, size_t count, Type type,
                       void *out);
    void (*fill_ids)(int64_t *ids, size_t count, int64_t value);
    void (*stream_bytes)(const uint8_t *bytes, size_t count, uint8_t *out);
    void (*finish)(void);
    /* A short cut for a sample with no op, or with one ERASE. It may be NULL, and gives 0 for one that it does not take. */
    int (*write_small)(const Canvas *canvas, const Placement *placement, const Image *image, const Op *erasure, uint8_t *out);
} Path;

extern const Path portable_path;
const Path *avx2_path(void); /* NULL where the CPU or the compiler lacks it */
const Path *avx512_path(void), *neon_path(void); /* likewise */

static inline size_t type_bytes(Type type) { return type == UINT8 ? 1 : type == FLOAT32 ? 4 : 2; }

static inline int overshoots(int interpolation) { return interpolation == BICUBIC || interpolation == LANCZOS; }

/* Whether bands.c draws it. */
static inline int is_of_bands(const Canvas *canvas) {
    return canvas->is_of_bands || canvas->source_type >= UINT16 || (canvas->channels != 1 && canvas->channels != 3);
}

/* Rows in scratch memory are padded to whole vectors. */
static inline size_t padded(size_t count) { return (count + 31) & ~(size_t)31; }

static inline int clamped(int value, int low, int high) {
    value = value < low ? low : value;
    return value > high ? high : value;
}

/* The cells of a grid that hold a region and one more pixel on each side, as far as the image goes. */
static inline Region region_around(Region region, int cell_height, int cell_width, int height, int width) {
    return (Region){clamped(region.top - 1, 0, height) / cell_height * cell_height,
                    clamped(region.left - 1, 0, width) / cell_width * cell_width,
                    clamped((region.bottom / cell_height + 1) * cell_height, 0, height),
                    clamped((region.right / cell_width + 1) * cell_width, 0, width)};
}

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
int make_filters(const Patch *patch, int interpolation, Scratch *scratch, Filter *columns, Filter *rows);
int draw_bytes(const Path *path, const Canvas *canvas, const Patch *patch, Scratch *scratch, uint8_t *out);
int draw_floats(const Path *path, const Canvas *canvas, const Patch *patch, Scratch *scratch, uint8_t *out);

int draw_bands(const Path *path, const Canvas *canvas, const Patch *patch, Scratch *scratch, uint8_t *out);
void write_floats(const Path *path, const Canvas *canvas, const float *values, size_t count, uint8_t *out);
/* The two arrays must outlive the canvas. */
void set_scaling(Canvas *canvas, const float *scale, const float *bias);
/* The pixels that draw_image reads, for a canvas of this size. There may be none. */
Region region_read(const Placement *placement, int canvas_height, int canvas_width);
int draw_image(const Path *path, const Canvas *canvas, const Placement *placement, const Image *image, Scratch *scratch,
               uint8_t *out);
/* Whether a placed image leaves no padding on a canvas of this size. */
int covers(const Placement *placement, int canvas_height, int canvas_width);
/* As draw_image on a canvas of the size of `part`, which the image covers. The rest of `canvas` stays as it is. */
int draw_image_in(const Path *path, const Canvas *canvas, Region part, const Placement *placement, const Image *image,
                  Scratch *scratch, uint8_t *out);

#endif
