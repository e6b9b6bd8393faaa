/* Crops that are drawn as torchvision's are. */
#include "draws.h"

#include <math.h>

enum { TRIES = 10, MOST_ROUNDS = 100 };
enum { TOP, LEFT, SHARE, RATIO }; /* what a draw is for, which is part of its key */

static inline int64_t up_to(int64_t most, uint64_t key, int64_t position) {
    return (int64_t)(uniform(key, position) * (double)(most + 1));
}

static inline int64_t clipped(double side, int64_t most) { return side >= (double)most ? most : side >= 1 ? (int64_t)side : 1; }

Box resized_crop_box(int64_t height, int64_t width, uint64_t key, int64_t position, Span scale, Span ratio, Span log_ratio) {
    key = splitmix64(key);
    for (int attempt = 0; attempt < TRIES; attempt++) {
        double area = (double)(height * width) * uniform_in(scale, splitmix64(splitmix64(key + SHARE) + attempt), position);
        double aspect = exp(uniform_in(log_ratio, splitmix64(splitmix64(key + RATIO) + attempt), position));
        double tall = rint(sqrt(area / aspect)), wide = rint(sqrt(area * aspect));
        if (tall > 0 && tall <= (double)height && wide > 0 && wide <= (double)width)
            return (Box){up_to(height - (int64_t)tall, splitmix64(key + TOP), position),
                         up_to(width - (int64_t)wide, splitmix64(key + LEFT), position), (int64_t)tall, (int64_t)wide};
    }
    /* The largest centred box of an allowed ratio. */
    int64_t tall = clipped(rint((double)width / ratio.low), height), wide = clipped(rint((double)height * ratio.high), width);
    return (Box){(height - tall) / 2, (width - wide) / 2, tall, wide};
}

/* Whether some object has its centre in the box, and at least this intersection over union with it. */
static int holds_an_object(Box box, const double *objects, int64_t count, double least) {
    double left = (double)box.left, top = (double)box.top, right = left + box.width, bottom = top + box.height;
    for (const double *each = objects; each < objects + 4 * count; each += 4) {
        double x = (each[0] + each[2]) / 2, y = (each[1] + each[3]) / 2;
        if (!(left < x && x < right && top < y && y < bottom)) continue;
        double shared = (fmin(each[2], right) - fmax(each[0], left)) * (fmin(each[3], bottom) - fmax(each[1], top));
        double areas = (each[2] - each[0]) * (each[3] - each[1]) + (right - left) * (bottom - top);
        if (shared >= least * (areas - shared)) return 1;
    }
    return 0;
}

Box iou_crop_box(const IouCrop *crop, int64_t height, int64_t width, const double *objects, int64_t count, uint64_t key) {
    int64_t drawn = 0;
    for (int round = 0; count && round < MOST_ROUNDS; round++) {
        double least = crop->overlaps[up_to(crop->overlap_count - 1, key, drawn++)];
        if (least >= 1) break;
        for (int trial = 0; trial < crop->trials; trial++, drawn += 4) {
            int64_t wide = clipped((double)width * uniform_in(crop->scale, key, drawn), width);
            int64_t tall = clipped((double)height * uniform_in(crop->scale, key, drawn + 1), height);
            if ((double)wide / tall < crop->ratio.low || (double)wide / tall > crop->ratio.high) continue;
            Box box = {up_to(height - tall - 1, key, drawn + 2), up_to(width - wide - 1, key, drawn + 3), tall, wide};
            if (holds_an_object(box, objects, count, least)) return box;
        }
    }
    return (Box){0, 0, 0, 0};
}
