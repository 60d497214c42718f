/* types.h: what the layer needs to know of MPI's datatypes and operators. */
#ifndef TUTTI_MPI_TYPES_H
#define TUTTI_MPI_TYPES_H

#include <mpi.h>

#include "base/log.h"
#include "base/types.h"
#include "mpi/layout.h"

#define TUTTI_MPI_SHARED extern __attribute__((visibility("hidden")))
#define TUTTI_MPI_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

struct tutti_mpi_type {
    MPI_Datatype handle;
    MPI_Aint extent;
    size_t bytes;                    /* when packed */
    bool is_plain;                   /* packing would change nothing */
    uint8_t number;                  /* the ncclDataType_t that reduces it, or TUTTI_TYPE_LIMIT */
    struct tutti_mpi_layout *layout; /* the handle holds it */
};

/* Of a handle, which is an integer in one ABI and a pointer in the other. */
#define TUTTI_MPI_HASH(handle, bits) \
    ((size_t)((uintptr_t)(handle)*UINT64_C(0x9e3779b97f4a7c15) >> (64 - (bits))))

/* A hash table of the predefined types that programs use. Unused entries have no bytes. */
enum { TUTTI_MPI_TYPE_BITS = 8 };
TUTTI_MPI_SHARED struct tutti_mpi_type tutti_mpi_types[1 << TUTTI_MPI_TYPE_BITS];

/* Comes before all else here. */
void tutti_mpi_types_prepare(void);
ncclResult_t tutti_mpi_type_examine(MPI_Datatype handle, struct tutti_mpi_type *type);

/* An entry with no bytes if it is not in the table. */
static inline struct tutti_mpi_type *tutti_mpi_type_find(MPI_Datatype handle)
{
    size_t index = TUTTI_MPI_HASH(handle, TUTTI_MPI_TYPE_BITS);
    while (TUTTI_UNLIKELY(tutti_mpi_types[index].handle != handle) && tutti_mpi_types[index].bytes)
        index = (index + 1) % TUTTI_COUNT_OF(tutti_mpi_types);
    return &tutti_mpi_types[index];
}

static inline ncclResult_t tutti_mpi_type_get(MPI_Datatype handle, struct tutti_mpi_type *type)
{
    *type = *tutti_mpi_type_find(handle);
    return TUTTI_LIKELY(type->bytes) ? ncclSuccess : tutti_mpi_type_examine(handle, type);
}

/* Returns whether Tutti has this reduction. */
static inline bool tutti_mpi_reduction_find(MPI_Datatype handle, MPI_Op op, ncclRedOp_t *ours)
{
    const struct tutti_mpi_type *type = tutti_mpi_type_find(handle);
    *ours = op == MPI_SUM      ? ncclSum
            : op == MPI_MAX    ? ncclMax
            : op == MPI_MIN    ? ncclMin
            : op == MPI_PROD   ? ncclProd
            : op == MPI_LAND   ? TUTTI_LOGICAL_AND
            : op == MPI_LOR    ? TUTTI_LOGICAL_OR
            : op == MPI_LXOR   ? TUTTI_LOGICAL_XOR
            : op == MPI_BAND   ? TUTTI_BITWISE_AND
            : op == MPI_BOR    ? TUTTI_BITWISE_OR
            : op == MPI_BXOR   ? TUTTI_BITWISE_XOR
            : op == MPI_MAXLOC ? TUTTI_MAX_LOC
            : op == MPI_MINLOC ? TUTTI_MIN_LOC
                               : ncclMaxRedOp;
    return *ours != ncclMaxRedOp && type->bytes && type->number != TUTTI_TYPE_LIMIT &&
           tutti_type_takes(type->number, tutti_op_of(*ours));
}

static inline bool tutti_mpi_reduction_rounds(MPI_Datatype handle, MPI_Op op)
{
    uint8_t number = tutti_mpi_type_find(handle)->number;
    return (op == MPI_SUM || op == MPI_PROD) && (number == ncclFloat32 || number == ncclFloat64 ||
                                                 number == TUTTI_COMPLEX64 || number == TUTTI_COMPLEX128);
}

#endif
