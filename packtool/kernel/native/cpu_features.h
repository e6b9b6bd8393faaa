/* Which x86 instructions this CPU and its system can run. It asks the CPU itself: __builtin_cpu_supports reads a table
   that the compiler's run-time library must fill, and in a module built by Zig that table stays empty. */
#ifndef PACKTOOL_CPU_FEATURES_H
#define PACKTOOL_CPU_FEATURES_H

#include <cpuid.h>

enum { YMM_STATE = 0x06, ZMM_STATE = 0xE6 }; /* bits of XCR0: the registers that the system saves for a thread */

static inline int has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* `in_ebx` and `in_ecx` are bits of CPUID's leaf 7. Every vector path also needs AVX and F16C. */
static inline int cpu_has(unsigned state, unsigned in_ebx, unsigned in_ecx) {
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_F16C)) return 0;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    return has_all(a, state) && __get_cpuid_count(7, 0, &a, &b, &c, &d) && has_all(b, in_ebx) && has_all(c, in_ecx);
}

#endif
