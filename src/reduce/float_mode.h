/* float_mode.h: keeps the caller's floating-point mode out of a fold.
 *
 * The default mode rounds to nearest even, keeps subnormals and traps on nothing. */
#ifndef TUTTI_REDUCE_FLOAT_MODE_H
#define TUTTI_REDUCE_FLOAT_MODE_H

#include "base/util.h"
#include "reduce/fold.h"

#include <stdbool.h>

#if defined(__x86_64__)
/* MXCSR. Its low six bits only record exceptions. */
typedef uint32_t tutti_float_mode;
enum { TUTTI_FLOAT_MODE_DEFAULT = 0x1f80, TUTTI_FLOAT_MODE_IGNORED = 0x3f };
#define TUTTI_FLOAT_MODE_READ(mode) __asm__ volatile("stmxcsr %0" : "=m"(mode))
#define TUTTI_FLOAT_MODE_WRITE(mode) __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory")
#elif defined(__aarch64__)
typedef uint64_t tutti_float_mode;
enum { TUTTI_FLOAT_MODE_DEFAULT = 0, TUTTI_FLOAT_MODE_IGNORED = 0 };
#define TUTTI_FLOAT_MODE_READ(mode) __asm__ volatile("mrs %0, fpcr" : "=r"(mode))
#define TUTTI_FLOAT_MODE_WRITE(mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory")
#else
#error "Tutti runs on x86-64 and AArch64"
#endif

TUTTI_INLINE tutti_float_mode tutti_float_mode_get(void)
{
    tutti_float_mode mode;
    TUTTI_FLOAT_MODE_READ(mode);
    return mode;
}

TUTTI_INLINE void tutti_float_mode_set(tutti_float_mode mode)
{
    TUTTI_FLOAT_MODE_WRITE(mode);
}

TUTTI_INLINE bool tutti_float_mode_is_default(tutti_float_mode mode)
{
    return (mode & ~(tutti_float_mode)TUTTI_FLOAT_MODE_IGNORED) == TUTTI_FLOAT_MODE_DEFAULT;
}

/* Gives the mode to restore. */
TUTTI_INLINE tutti_float_mode tutti_float_mode_enter_default(void)
{
    tutti_float_mode callers = tutti_float_mode_get();
    if (!tutti_float_mode_is_default(callers))
        tutti_float_mode_set(TUTTI_FLOAT_MODE_DEFAULT);
    return callers;
}

TUTTI_INLINE void tutti_float_mode_restore(tutti_float_mode callers)
{
    if (!tutti_float_mode_is_default(callers))
        tutti_float_mode_set(callers);
}

/* Switches to the default mode, calls `kernel`, and switches back. Compilers don't know that arithmetic
 * depends on the mode, but they cannot move it out of this call. */
void tutti_fold_in_default_mode(const struct tutti_fold *fold, tutti_fold_fn kernel);

#endif
