/* util.h: arithmetic, time, variables and compiler hints that every layer uses. */
#ifndef TUTTI_BASE_UTIL_H
#define TUTTI_BASE_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#define TUTTI_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define TUTTI_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define TUTTI_INLINE static inline __attribute__((always_inline))
#define TUTTI_PRINTF(text_index) __attribute__((format(printf, text_index, (text_index) + 1)))
#define TUTTI_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define TUTTI_KIB ((size_t)1 << 10)
#define TUTTI_MIB ((size_t)1 << 20)
#define TUTTI_LINE_BYTES ((size_t)64)
/* Neighbouring lines are prefetched together, so what different ranks write is kept this far apart. */
#define TUTTI_APART_BYTES 128

#define TUTTI_US_NS UINT64_C(1000)
#define TUTTI_MS_NS UINT64_C(1000000)
#define TUTTI_SECOND_NS UINT64_C(1000000000)

static inline size_t tutti_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t tutti_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t tutti_divide_up(size_t value, size_t divisor)
{
    return (value + divisor - 1) / divisor;
}

static inline bool tutti_overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes)
{
    return (uintptr_t)a - (uintptr_t)b < b_bytes || (uintptr_t)b - (uintptr_t)a < a_bytes;
}

static inline size_t tutti_round_up(size_t value, size_t unit)
{
    return tutti_divide_up(value, unit) * unit;
}

static inline size_t tutti_round_down(size_t value, size_t unit)
{
    return value / unit * unit;
}

/* For counters that may wrap. */
static inline bool tutti_is_before(uint64_t a, uint64_t b)
{
    return (int64_t)(a - b) < 0;
}

/* One to one in each argument while the other is fixed, so two chains of these that differ in a
 * single value never meet again. */
static inline uint64_t tutti_hash_chain(uint64_t chain, uint64_t value)
{
    uint64_t mixed = (chain ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return mixed ^ (mixed >> 29);
}

static inline uint64_t tutti_hash_text(uint64_t chain, const char *text)
{
    for (; text && *text; text++)
        chain = tutti_hash_chain(chain, (unsigned char)*text);
    return chain;
}

/* Ends a text from outside after `length` bytes, and makes it printable. */
static inline void tutti_text_end(char *text, size_t length)
{
    text[length] = '\0';
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == 0x7f)
            *text = '?';
}

static inline struct timespec tutti_timespec_of(uint64_t ns)
{
    struct timespec time = { (time_t)(ns / TUTTI_SECOND_NS), (long)(ns % TUTTI_SECOND_NS) };
    return time;
}

static inline uint64_t tutti_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * TUTTI_SECOND_NS + (uint64_t)now.tv_nsec;
}

/* Of the environment; `otherwise` if it is unset or empty. */
static inline const char *tutti_variable_get(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

#endif
