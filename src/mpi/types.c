#include "mpi/types.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "mpi/report.h"

/* A type with no gaps may turn out to need no packing at all, and so is worth a longer probe. */
enum { MOST_PROBED_BYTES = 1 << 20, MOST_PROBED_GAPPED_BYTES = 4 << 10, NONE = TUTTI_TYPE_LIMIT };

struct tutti_mpi_type tutti_mpi_types[1 << TUTTI_MPI_TYPE_BITS];
MPI_Comm tutti_mpi_self;
static int keyval = MPI_KEYVAL_INVALID;

/* ---- Any type ---- */

static int combiner_of(MPI_Datatype type)
{
    int combiner = MPI_UNDEFINED;
#if MPI_VERSION >= 4 /* where the older call is an error on a type made with large counts */
    MPI_Count integers, addresses, large_counts = 0, types;
    PMPI_Type_get_envelope_c(type, &integers, &addresses, &large_counts, &types, &combiner);
    return large_counts ? MPI_UNDEFINED : combiner;
#else
    int integers, addresses, types;
    PMPI_Type_get_envelope(type, &integers, &addresses, &types, &combiner);
    return combiner;
#endif
}

static bool is_predefined(int combiner)
{
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
           combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER;
}

static bool repeats_a_predefined_type(MPI_Datatype type)
{
    MPI_Datatype outer = type, inner;
    for (int combiner; !is_predefined(combiner = combiner_of(outer)); outer = inner) {
        struct {
            int count, length, stride;
        } vector = { 0 };
        bool has_inner =
            (combiner == MPI_COMBINER_DUP || combiner == MPI_COMBINER_CONTIGUOUS ||
             combiner == MPI_COMBINER_VECTOR) &&
            PMPI_Type_get_contents(outer, 3, 0, 1, (int *)&vector, &(MPI_Aint){ 0 }, &inner) == MPI_SUCCESS;
        if (outer != type)
            PMPI_Type_free(&outer);
        if (has_inner && vector.length == vector.stride)
            continue;
        if (has_inner && !is_predefined(combiner_of(inner)))
            PMPI_Type_free(&inner);
        return false;
    }
    return true;
}

static bool measure(MPI_Datatype handle, struct tutti_mpi_type *type)
{
    MPI_Count bytes = 0, lower = 0, extent = 0, true_lower = 0, true_extent = 0;
    if (handle == MPI_DATATYPE_NULL || PMPI_Type_size_x(handle, &bytes) != MPI_SUCCESS)
        return false;
    PMPI_Type_get_extent_x(handle, &lower, &extent);
    if (extent == bytes)
        PMPI_Type_get_true_extent_x(handle, &true_lower, &true_extent);
    *type = (struct tutti_mpi_type){ handle, (MPI_Aint)extent, (size_t)bytes,
                                     .is_plain = true_lower == 0 && true_extent == bytes, .number = NONE };
    return true;
}

/* ---- Examining is slow, so a type keeps the outcome in an attribute ---- */

/* Changes whenever a type is freed, since MPI then reuses the handle. */
static _Atomic uint64_t era = 1;

struct attribute {
    struct tutti_mpi_type type;
    struct tutti_mpi_layout layout;
};

static int forget(MPI_Datatype handle, int key, void *attribute, void *context)
{
    (void)handle, (void)key, (void)context;
    era++;
    free(attribute);
    return MPI_SUCCESS;
}

/* Until this, `is_plain` says only that the type has no gaps. It may still list its values out of order. */
static void probe(struct tutti_mpi_type *type, struct tutti_mpi_layout *layout)
{
    if (!type->bytes || (type->is_plain && repeats_a_predefined_type(type->handle))) {
        type->is_plain = true;
        return;
    }
    MPI_Count lower = 0, span_bytes = 0;
    PMPI_Type_get_true_extent_x(type->handle, &lower, &span_bytes);
    if (tutti_max(type->bytes, (size_t)span_bytes) <=
            (type->is_plain ? MOST_PROBED_BYTES : MOST_PROBED_GAPPED_BYTES) &&
        tutti_mpi_layout_probe(layout, type->handle, type->bytes, (MPI_Aint)lower, (size_t)span_bytes,
                               tutti_mpi_self))
        type->layout = layout;
    type->is_plain = type->is_plain && type->layout && layout->pieces[0].bytes == type->bytes;
}

static ncclResult_t recall(MPI_Datatype handle, struct tutti_mpi_type *type)
{
    struct attribute *kept;
    int is_known = 0;
    if (handle != MPI_DATATYPE_NULL &&
        PMPI_Type_get_attr(handle, keyval, (void *)&kept, &is_known) == MPI_SUCCESS && is_known) {
        *type = kept->type;
        return ncclSuccess;
    }
    if (!measure(handle, type))
        return TUTTI_MPI_REFUSE(MPI_ERR_TYPE, "a datatype is not valid");
    if (!(kept = malloc(sizeof *kept)))
        return TUTTI_FAIL_ERRNO(ENOMEM, "keep track of a datatype");
    probe(type, &kept->layout);
    type->is_predefined = is_predefined(combiner_of(handle));
    kept->type = *type;
    PMPI_Type_set_attr(handle, keyval, kept);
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

/* MPI_Type_dup would run the program's callbacks. */
ncclResult_t tutti_mpi_type_copy(MPI_Datatype *handle)
{
    return PMPI_Type_contiguous(1, *handle, handle) == MPI_SUCCESS && PMPI_Type_commit(handle) == MPI_SUCCESS
               ? ncclSuccess
               : TUTTI_FAIL(ncclSystemError, "MPI could not copy a datatype");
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
    for (struct tutti_mpi_type type; count-- > 0; handles++) {
        if (!measure(*handles, &type) || !type.bytes) /* an MPI may have been built without Fortran */
            continue;
        for (size_t bits = 0; bits < sizeof(sort); bits++)
            type.number = type.extent == 1 << bits ? numbers[bits] : type.number;
        type.is_predefined = true;
        *tutti_mpi_type_find(*handles) = type;
    }
}

#define ADD_TYPES(numbers, ...)                         \
    add_types(numbers, (MPI_Datatype[]){ __VA_ARGS__ }, \
              sizeof((MPI_Datatype[]){ __VA_ARGS__ }) / sizeof(MPI_Datatype))

void tutti_mpi_types_prepare(void)
{
    PMPI_Comm_split(MPI_COMM_SELF, 0, 0, &tutti_mpi_self); /* which, unlike a duplicate, runs no callback */
    PMPI_Comm_set_errhandler(tutti_mpi_self, MPI_ERRORS_RETURN);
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
