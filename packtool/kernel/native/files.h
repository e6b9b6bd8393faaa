/* What is done with files beside their pixels: a pack's mappings and read-ahead, and a source's many small files. */
#ifndef PACKTOOL_FILES_H
#define PACKTOOL_FILES_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    int64_t bytes, written_at, changed_at; /* the times are in nanoseconds */
} FileStamp;

/* These give -1 bytes for anything but a regular file that all goes well with, and on Windows. Python then tries. */
int64_t read_file(const char *path, uint8_t *out, int64_t room);
FileStamp stamp_of(const char *path);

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
