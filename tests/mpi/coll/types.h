/* types.h: MPI's predefined types for C. */
#ifndef TESTS_COLL_TYPES_H
#define TESTS_COLL_TYPES_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The standard's groups, which decide the operators that a type takes. */
enum type_group {
    GROUP_INTEGER = 1 << 0,
    GROUP_MULTI_LANGUAGE = 1 << 1,
    GROUP_FLOATING = 1 << 2,
    GROUP_COMPLEX = 1 << 3,
    GROUP_LOGICAL = 1 << 4,
    GROUP_BYTE = 1 << 5,
    GROUP_PAIR = 1 << 6,
    GROUP_TEXT = 1 << 7,
};

/* A value of any type. `second` is the imaginary part or the index, and other types ignore it. */
struct value {
    int64_t first, second;
};

struct type {
    const char *name;
    MPI_Datatype handle;
    enum type_group group;
    bool is_signed;
    int exact_bits; /* whole numbers from 0 to below 2^exact_bits are held exactly */
    size_t bytes, alignment;
    size_t value_bytes; /* less than `bytes` only in a pair, which has an index and perhaps padding too */
    void (*store)(void *place, struct value value); /* integers wrap */
    bool (*are_equal)(const void *left, const void *right);
};

/* Ends with a null name. */
extern const struct type types[];

#endif
