/* Crops that are drawn as torchvision's are. */
#include "draws.h"

#include <math.h>

enum { TRIES = 10 };
enum { TOP, LEFT, SHARE, RATIO }; /* what a draw is for, which is part of its key */

static inline double uniform(uint64_t key, int64_t position) {
    return (double)(int64_t)(random_bits(key, position) >> 11) / 9007199254740992.0;
}

static inline double between(Span span, uint64_t key, int64_t position) {
    return span.low + (span.high - span.low) * uniform(key, position);
}

static inline int64_t up_to(int64_t most, uint64_t key, int64_t position) {
    return (int64_t)(uniform(key, position) * (double)(most + 1));
}

static inline int64_t clipped(double side, int64_t most) { return side >= (double)most ? most : side >= 1 ? (int64_t)side : 1; }

Box resized_crop_box(int64_t height, int64_t width, uint64_t key, int64_t position, Span scale, Span ratio, Span log_ratio) {
    key = splitmix64(key);
    for (int attempt = 0; attempt < TRIES; attempt++) {
        double area = (double)(height * width) * between(scale, splitmix64(splitmix64(key + SHARE) + attempt), position);
        double aspect = exp(between(log_ratio, splitmix64(splitmix64(key + RATIO) + attempt), position));
        double tall = rint(sqrt(area / aspect)), wide = rint(sqrt(area * aspect));
        if (tall > 0 && tall <= (double)height && wide > 0 && wide <= (double)width)
            return (Box){up_to(height - (int64_t)tall, splitmix64(key + TOP), position),
                         up_to(width - (int64_t)wide, splitmix64(key + LEFT), position), (int64_t)tall, (int64_t)wide};
    }
    /* The largest centred box of an allowed ratio. */
    int64_t tall = clipped(rint((double)width / ratio.low), height), wide = clipped(rint((double)height * ratio.high), width);
    return (Box){(height - tall) / 2, (width - wide) / 2, tall, wide};
}
