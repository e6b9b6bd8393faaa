/* What reading needs of a pack's files beside their pixels: mappings and read-ahead. */
#ifndef PACKTOOL_FILES_H
#define PACKTOOL_FILES_H

#include <stddef.h>
#include <stdint.h>

void read_ahead(const uint8_t *start, size_t bytes);
long disk_reads(void); /* a count that grows when this thread reads from a disk */

#ifndef _WIN32 /* Windows lets nobody cut a mapped file short */
typedef struct Mapping {
    uint8_t *volatile start; /* NULL while this entry is unused */
    size_t bytes;
    volatile int64_t *fault;
    int64_t number;
    struct Mapping *next, *next_unused;
} Mapping;

/* Maps a file. If it ever fails to give a page, `number` is written to `fault`, and it reads as zeros from then on.
   Gives NULL, and sets errno, if it can't be mapped. */
Mapping *map_file(int descriptor, size_t bytes, volatile int64_t *fault, int64_t number);
void unmap_file(Mapping *mapping);
#endif
/* Takes SIGBUS back, if another library has claimed it since. */
void watch_mappings(void);

#endif
