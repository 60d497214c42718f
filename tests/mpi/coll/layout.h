/* layout.h: random nested datatypes, which all carry the same elements but place them differently. */
#ifndef TESTS_COLL_LAYOUT_H
#define TESTS_COLL_LAYOUT_H

#include "element.h"

/* `count` of `type`, at `origin` bytes from the start of a buffer of `span_bytes`, hold the elements. */
struct layout {
    MPI_Datatype type; /* committed */
    bool owns_type;
    int count;
    MPI_Aint origin; /* may lie outside the buffer */
    size_t span_bytes;
    int elements;
    MPI_Aint *offsets; /* of each element in the buffer, in the order that they travel */
    char description[160];
};

/* The offsets are worked out beside the type, from no more than the extents that MPI reports. The span is at
 * most four times the elements' bytes. */
struct layout layout_draw(const struct element *element, int elements, unsigned *random);
void layout_free(struct layout *layout);

#endif
