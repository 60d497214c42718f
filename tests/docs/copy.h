/* Copies to or from a rank's memory, once the work on the NULL stream is done. */
#ifndef TUTTI_TESTS_DOCS_COPY_H
#define TUTTI_TESTS_DOCS_COPY_H

#include <string.h>

#ifdef __CUDACC__
#define COPY(to, from, bytes) cudaMemcpy(to, from, bytes, cudaMemcpyDefault)
#else
#define COPY memcpy
#endif

#endif
