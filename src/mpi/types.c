#include "mpi/types.h"

#include <pthread.h>

#include "mpi/decode.h"
#include "mpi/report.h"

enum { NONE = TUTTI_TYPE_LIMIT };

struct tutti_mpi_type tutti_mpi_types[1 << TUTTI_MPI_TYPE_BITS];
static int keyval = MPI_KEYVAL_INVALID;

/* ---- Any type ---- */

static struct tutti_mpi_type describe(MPI_Datatype handle, struct tutti_mpi_layout *layout)
{
    MPI_Count lower = 0, extent = 0;
    PMPI_Type_get_extent_x(handle, &lower, &extent);
    const struct tutti_mpi_piece *first = layout->pieces;
    bool is_plain = !layout->bytes || (!first->inner && first->offset == 0 && first->bytes == layout->bytes &&
                                       extent == (MPI_Count)layout->bytes);
    return (struct tutti_mpi_type){ handle, (MPI_Aint)extent, layout->bytes, is_plain, NONE, layout };
}

/* Changes whenever a type is freed, since MPI then reuses the handle. */
static _Atomic uint64_t era = 1;

static int forget(MPI_Datatype handle, int key, void *layout, void *context)
{
    (void)handle, (void)key, (void)context;
    era++;
    tutti_mpi_layout_release(layout);
    return MPI_SUCCESS;
}

/* Decoding is slow, so a type keeps its layout in an attribute. */
static ncclResult_t recall(MPI_Datatype handle, struct tutti_mpi_type *type)
{
    struct tutti_mpi_layout *layout;
    int is_known = 0;
    if (handle == MPI_DATATYPE_NULL ||
        PMPI_Type_get_attr(handle, keyval, (void *)&layout, &is_known) != MPI_SUCCESS)
        return TUTTI_MPI_REFUSE(MPI_ERR_TYPE, "a datatype is not valid");
    if (!is_known) {
        TUTTI_TRY(tutti_mpi_type_decode(handle, &layout));
        PMPI_Type_set_attr(handle, keyval, layout);
    }
    *type = describe(handle, layout);
    return ncclSuccess;
}

ncclResult_t tutti_mpi_type_examine(MPI_Datatype handle, struct tutti_mpi_type *type)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static TUTTI_MPI_LOCAL struct lookup {
        struct tutti_mpi_type type;
        uint64_t era;
    } lookups[4];
    struct lookup *known = &lookups[TUTTI_MPI_HASH(handle, 2)], fresh = { .era = era };
    if (known->type.handle != handle || known->era != fresh.era) {
        pthread_mutex_lock(&mutex);
        ncclResult_t result = recall(handle, &fresh.type);
        pthread_mutex_unlock(&mutex);
        TUTTI_TRY(result);
        *known = fresh;
    }
    *type = known->type;
    return ncclSuccess;
}

/* ---- Predefined types ---- */

/* Tutti's types of one sort, for extents of 1, 2, 4, 8 and 16 bytes. */
typedef uint8_t sort[5];
static const sort SIGNED = { ncclInt8, TUTTI_INT16, ncclInt32, ncclInt64, NONE },
                  UNSIGNED = { ncclUint8, TUTTI_UINT16, ncclUint32, ncclUint64, NONE },
                  TRUTH = { TUTTI_BOOL, NONE, NONE, NONE, NONE },
                  REAL = { NONE, NONE, ncclFloat32, ncclFloat64, NONE },
                  COMPLEX = { NONE, NONE, NONE, TUTTI_COMPLEX64, TUTTI_COMPLEX128 },
                  SHORT_PAIR = { NONE, NONE, NONE, TUTTI_INT16_INDEX, NONE },
                  INT_PAIR = { NONE, NONE, NONE, TUTTI_INT32_INDEX, NONE },
                  LONG_PAIR = { NONE, NONE, NONE, TUTTI_INT32_INDEX, TUTTI_INT64_INDEX },
                  REAL_PAIR = { NONE, NONE, NONE, TUTTI_FLOAT32_INDEX, TUTTI_FLOAT64_INDEX },
                  OTHER = { NONE, NONE, NONE, NONE, NONE };

static void add_types(const sort numbers, const MPI_Datatype *handles, size_t count)
{
    for (struct tutti_mpi_layout *layout; count-- > 0; handles++) {
        /* An MPI may have been built without Fortran, and two names may have one handle. */
        if (*handles == MPI_DATATYPE_NULL || tutti_mpi_type_find(*handles)->bytes ||
            tutti_mpi_type_decode(*handles, &layout) != ncclSuccess)
            continue;
        struct tutti_mpi_type type = describe(*handles, layout);
        for (size_t bits = 0; bits < sizeof(sort); bits++)
            type.number = type.extent == 1 << bits ? numbers[bits] : type.number;
        if (type.bytes)
            *tutti_mpi_type_find(*handles) = type;
        else
            tutti_mpi_layout_release(layout);
    }
}

#define ADD_TYPES(numbers, ...)                         \
    add_types(numbers, (MPI_Datatype[]){ __VA_ARGS__ }, \
              sizeof((MPI_Datatype[]){ __VA_ARGS__ }) / sizeof(MPI_Datatype))

void tutti_mpi_types_prepare(void)
{
    PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, forget, &keyval, NULL);
    ADD_TYPES(REAL, MPI_DOUBLE, MPI_FLOAT, MPI_DOUBLE_PRECISION, MPI_REAL);
    ADD_TYPES(SIGNED, MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_SHORT, MPI_SIGNED_CHAR, MPI_INT8_T, MPI_INT16_T,
              MPI_INT32_T, MPI_INT64_T, MPI_AINT, MPI_OFFSET, MPI_COUNT, MPI_INTEGER);
    ADD_TYPES(UNSIGNED, MPI_BYTE, MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UNSIGNED_SHORT,
              MPI_UNSIGNED_CHAR, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T);
    ADD_TYPES(TRUTH, MPI_C_BOOL, MPI_CXX_BOOL);
    ADD_TYPES(COMPLEX, MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_CXX_FLOAT_COMPLEX,
              MPI_CXX_DOUBLE_COMPLEX, MPI_COMPLEX, MPI_DOUBLE_COMPLEX);
    ADD_TYPES(SHORT_PAIR, MPI_SHORT_INT);
    ADD_TYPES(INT_PAIR, MPI_2INT, MPI_2INTEGER);
    ADD_TYPES(LONG_PAIR, MPI_LONG_INT);
    ADD_TYPES(REAL_PAIR, MPI_FLOAT_INT, MPI_DOUBLE_INT);
    ADD_TYPES(OTHER, MPI_CHAR, MPI_PACKED, MPI_CHARACTER, MPI_LOGICAL, MPI_LONG_DOUBLE);
#if defined(MPI_REAL8) && defined(MPI_INTEGER8)
    ADD_TYPES(REAL, MPI_REAL4, MPI_REAL8);
    ADD_TYPES(SIGNED, MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8);
    ADD_TYPES(COMPLEX, MPI_COMPLEX8, MPI_COMPLEX16);
#endif
}
