/* element.h: what bcast's counts count. It is one predefined type, as in MPI_INT, or a struct of arrays of
 * them, as in MPI_INT:4+MPI_DOUBLE:8. */
#ifndef TESTS_COLL_ELEMENT_H
#define TESTS_COLL_ELEMENT_H

#include "types.h"

enum { MOST_FIELDS = 8 };

struct element {
    char name[256];
    bool is_struct;
    size_t bytes, alignment; /* as in C, with padding */
    int field_count;
    struct field {
        const struct type *type;
        int length;
        size_t offset;
    } fields[MOST_FIELDS];
};

/* Bad text is fatal, with a message that names `source`. Does not need MPI. */
struct element element_parse(const char *text, const char *source);

/* Returns an uncommitted type, which the caller frees if the element is a struct. */
MPI_Datatype element_create_type(const struct element *element);

/* Writes the next numbers of 0, 1, 2, ... or, with `is_poison`, values that differ from them. Leaves the
 * padding alone. */
void element_store(const struct element *element, char *place, int64_t *next, bool is_poison);

#endif
