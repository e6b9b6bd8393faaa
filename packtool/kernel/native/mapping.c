/* Mapped files. Reading a page that a file no longer has raises SIGBUS, which would end the process without a word. */
#define _GNU_SOURCE
#include "files.h"

#ifdef _WIN32
void read_ahead(const uint8_t *start, size_t bytes) { (void)start, (void)bytes; }
long disk_reads(void) { return 0; }
void watch_mappings(void) {}
#else
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* The handler walks `mappings` without the lock, so entries are reused and never freed. */
static Mapping *volatile mappings;
static Mapping *unused;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sigaction earlier_handler;

/* Gives the signal to whoever had it before. If they give it back, it ends the process as usual. */
static void pass_on(const siginfo_t *info) {
    struct sigaction earlier = earlier_handler;
    earlier_handler = (struct sigaction){.sa_handler = SIG_DFL};
    sigaction(SIGBUS, &earlier, NULL);
    if (info->si_code <= 0) raise(SIGBUS); /* it was sent, so returning would not repeat it */
}

static void on_bus_error(int signal_number, siginfo_t *info, void *context) {
    (void)signal_number, (void)context;
    for (Mapping *mapping = mappings; mapping && info->si_code > 0; mapping = mapping->next) {
        uint8_t *start = mapping->start;
        if (start && (uintptr_t)info->si_addr - (uintptr_t)start < mapping->bytes) {
            *mapping->fault = mapping->number; /* first, so that whoever reads the zeros finds it set */
            if (mmap(start, mapping->bytes, PROT_READ, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0) != MAP_FAILED) return;
        }
    }
    pass_on(info);
}

void watch_mappings(void) {
    struct sigaction ours = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO | SA_ONSTACK}, found;
    if (mappings && !sigaction(SIGBUS, &ours, &found) && found.sa_sigaction != on_bus_error) earlier_handler = found;
}

static Mapping *new_entry(void) {
    pthread_mutex_lock(&lock);
    Mapping *mapping = unused;
    if (mapping) {
        unused = mapping->next_unused;
    } else if ((mapping = calloc(1, sizeof *mapping))) {
        mapping->next = mappings;
        __atomic_store_n(&mappings, mapping, __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&lock);
    return mapping;
}

Mapping *map_file(int descriptor, size_t bytes, volatile int64_t *fault, int64_t number) {
    uint8_t *start = mmap(NULL, bytes, PROT_READ, MAP_SHARED, descriptor, 0);
    if (start == MAP_FAILED) return NULL;
    Mapping *mapping = new_entry();
    if (!mapping) {
        munmap(start, bytes);
        errno = ENOMEM;
        return NULL;
    }
    mapping->bytes = bytes, mapping->fault = fault, mapping->number = number;
    __atomic_store_n(&mapping->start, start, __ATOMIC_RELEASE);
    watch_mappings();
    return mapping;
}

void unmap_file(Mapping *mapping) {
    munmap(__atomic_exchange_n(&mapping->start, NULL, __ATOMIC_ACQ_REL), mapping->bytes);
    pthread_mutex_lock(&lock);
    mapping->next_unused = unused;
    unused = mapping;
    pthread_mutex_unlock(&lock);
}

void read_ahead(const uint8_t *start, size_t bytes) {
    enum { STEP = 128 << 10 }; /* Linux cuts one request at the device's read-ahead size, which can be this small */
    uintptr_t end = (uintptr_t)start + bytes, at = (uintptr_t)start & ~((uintptr_t)sysconf(_SC_PAGESIZE) - 1);
    for (; at < end; at += STEP) madvise((void *)at, end - at < STEP ? end - at : STEP, MADV_WILLNEED);
}

long disk_reads(void) {
    struct rusage usage = {0};
#ifdef RUSAGE_THREAD
    getrusage(RUSAGE_THREAD, &usage);
#else
    getrusage(RUSAGE_SELF, &usage);
#endif
    return usage.ru_majflt + usage.ru_inblock;
}
#endif
