/* buffers.h: the two buffers that calls are made on, with guard bytes around each. Their memory is kept
 * from call to call, because allocating on a GPU can take milliseconds. */
#ifndef TESTS_COLL_BUFFERS_H
#define TESTS_COLL_BUFFERS_H

#include "memory.h"

enum buffer { SEND, RECEIVE, BUFFERS };

/* Sets the kind of memory for buffers begun from now on. */
void buffers_use(enum memory_kind even_ranks, enum memory_kind odd_ranks);
void buffers_free(void);

/* What this rank fills unused bytes with. Ranks differ, so that a gap copied from a peer shows. */
unsigned char buffers_filler(void);

/* Sizes the buffer, and returns host memory in which to write its contents. */
void *buffer_begin(enum buffer buffer, size_t bytes);

/* Puts those contents in place, and returns the address to give to MPI. */
void *buffer_publish(enum buffer buffer);

/* Checks the guard bytes, and returns the buffer's present contents in host memory. */
const void *buffer_fetch(enum buffer buffer);

#endif
