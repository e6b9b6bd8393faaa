/* XXH3-64 for long inputs, so that a Reader can check a pack's columns and still import nothing but NumPy.
   Everything else uses the xxhash package, which is also this file's oracle in the tests. */
#include <string.h>

#include "files.h"

enum { LANES = 8, STRIPE_BYTES = 64, BLOCK_STRIPES = 16, SECRET_BYTES = 192 };

/* The constants that the algorithm's specification fixes. */
static const uint8_t secret[SECRET_BYTES + 1] =
    "\xb8\xfe\x6c\x39\x23\xa4\x4b\xbe\x7c\x01\x81\x2c\xf7\x21\xad\x1c\xde\xd4\x6d\xe9\x83\x90\x97\xdb"
    "\x72\x40\xa4\xa4\xb7\xb3\x67\x1f\xcb\x79\xe6\x4e\xcc\xc0\xe5\x78\x82\x5a\xd0\x7d\xcc\xff\x72\x21"
    "\xb8\x08\x46\x74\xf7\x43\x24\x8e\xe0\x35\x90\xe6\x81\x3a\x26\x4c\x3c\x28\x52\xbb\x91\xc3\x00\xcb"
    "\x88\xd0\x65\x8b\x1b\x53\x2e\xa3\x71\x64\x48\x97\xa2\x0d\xf9\x4e\x38\x19\xef\x46\xa9\xde\xac\xd8"
    "\xa8\xfa\x76\x3f\xe3\x9c\x34\x3f\xf9\xdc\xbb\xc7\xc7\x0b\x4f\x1d\x8a\x51\xe0\x4b\xcd\xb4\x59\x31"
    "\xc8\x9f\x7e\xc9\xd9\x78\x73\x64\xea\xc5\xac\x83\x34\xd3\xeb\xc3\xc5\x81\xa0\xff\xfa\x13\x63\xeb"
    "\x17\x0d\xdd\x51\xb7\xf0\xda\x49\xd3\x16\x55\x26\x29\xd4\x68\x9e\x2b\x16\xbe\x58\x7d\x47\xa1\xfc"
    "\x8f\xf8\xb8\xd1\x7a\xd0\x31\xce\x45\xcb\x3a\x8f\x95\x16\x04\x28\xaf\xd7\xfb\xca\xbb\x4b\x40\x7e";
static const uint64_t first_lanes[LANES] = {
    0xC2B2AE3D,         0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9,
    0x85EBCA77C2B2AE63, 0x85EBCA77,         0x27D4EB2F165667C5, 0x9E3779B1,
};
static const uint64_t scramble_factor = 0x9E3779B1, length_factor = 0x9E3779B185EBCA87, last_factor = 0x165667919E3779F9;

/* Little-endian, as packs are. */
static inline uint64_t word(const uint8_t *bytes, int number) {
    uint64_t value;
    memcpy(&value, bytes + 8 * number, sizeof value);
    return value;
}

static inline void add_stripe(uint64_t *lanes, const uint8_t *stripe, const uint8_t *key) {
    for (int lane = 0; lane < LANES; lane++) {
        uint64_t keyed = word(stripe, lane) ^ word(key, lane);
        lanes[lane] += word(stripe, lane ^ 1) + (keyed & 0xFFFFFFFF) * (keyed >> 32);
    }
}

static inline void scramble(uint64_t *lanes) {
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = (lanes[lane] ^ lanes[lane] >> 47 ^ word(secret + SECRET_BYTES - STRIPE_BYTES, lane)) * scramble_factor;
}

/* The two halves of the 128-bit product, joined by exclusive or. */
static uint64_t folded_product(uint64_t a, uint64_t b) {
    uint64_t a_low = a & 0xFFFFFFFF, a_high = a >> 32, b_low = b & 0xFFFFFFFF, b_high = b >> 32;
    uint64_t middle = a_high * b_low + (a_low * b_low >> 32);
    uint64_t carry = (middle >> 32) + (((middle & 0xFFFFFFFF) + a_low * b_high) >> 32);
    return (a * b) ^ (a_high * b_high + carry);
}

uint64_t checksum(const uint8_t *data, size_t bytes) {
    uint64_t lanes[LANES];
    memcpy(lanes, first_lanes, sizeof lanes);
    for (size_t stripe = 0; stripe < (bytes - 1) / STRIPE_BYTES; stripe++) {
        add_stripe(lanes, data + stripe * STRIPE_BYTES, secret + stripe % BLOCK_STRIPES * 8);
        if (stripe % BLOCK_STRIPES == BLOCK_STRIPES - 1) scramble(lanes);
    }
    add_stripe(lanes, data + bytes - STRIPE_BYTES, secret + SECRET_BYTES - STRIPE_BYTES - 7);
    uint64_t sum = bytes * length_factor;
    for (int lane = 0; lane < LANES; lane += 2)
        sum += folded_product(lanes[lane] ^ word(secret + 11, lane), lanes[lane + 1] ^ word(secret + 11, lane + 1));
    sum = (sum ^ sum >> 37) * last_factor;
    return sum ^ sum >> 32;
}
