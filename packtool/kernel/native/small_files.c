/* Many small files in one call. From Python, each system call would hand the GIL to another thread and wait for it. */
#define _GNU_SOURCE
#include "files.h"

#ifdef _WIN32
int64_t read_file(const char *path, uint8_t *out, int64_t room) { return (void)path, (void)out, (void)room, -1; }
FileStamp stamp_of(const char *path) { return (void)path, (FileStamp){-1, 0, 0}; }
#else
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

int64_t read_file(const char *path, uint8_t *out, int64_t room) {
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC); /* or a pipe would wait for ever */
    if (descriptor < 0) return -1;
    int fits = !fstat(descriptor, &status) && S_ISREG(status.st_mode) && status.st_size <= room;
    fits = fits && read(descriptor, out, (size_t)status.st_size) == status.st_size;
    close(descriptor);
    return fits ? status.st_size : -1;
}

static int64_t nanoseconds(struct timespec time) { return (int64_t)((uint64_t)time.tv_sec * 1000000000 + time.tv_nsec); }

FileStamp stamp_of(const char *path) {
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode)) return (FileStamp){-1, 0, 0};
    return (FileStamp){status.st_size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}
#endif
